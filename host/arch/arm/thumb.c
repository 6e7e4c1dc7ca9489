// Decodes Thumb and Thumb-2. A wide instruction has its first halfword on top, as in the manual.
#include "host/arch/arm/instruction.h"

static uint32_t literal_base(uint32_t addr)
{
    return (addr + 4) & ~3U;
}

static void decode_high_registers(uint32_t half, uint32_t addr, struct arm_instruction *instruction)
{
    unsigned result = arm_flag(half, 7) << 3 | (half & 7), source = arm_field(half, 6, 3);
    unsigned operation = arm_field(half, 9, 8);
    if (operation == 0)
        arm_clobber(instruction, result);
    else if (operation == 2)
        arm_add(instruction, result, source, 0);
    else if (operation == 3 && half & 7)
        instruction->flow = ARM_FLOW_STOP;
    else if (operation == 3 && arm_flag(half, 7))
        instruction->flow = ARM_FLOW_CALL;
    else if (operation == 3 && source == ARM_PC)
        arm_go(instruction, ARM_FLOW_JUMP, literal_base(addr));
    else if (operation == 3)
        arm_add(instruction, ARM_PC, source, 0);
}

static void decode_miscellaneous(uint32_t half, uint32_t addr, struct arm_instruction *instruction)
{
    unsigned group = arm_field(half, 11, 8);
    if (group == 0) {
        uint32_t bytes = 4 * (half & 0x7f);
        arm_add(instruction, ARM_SP, ARM_SP, arm_flag(half, 7) ? -bytes : bytes);
    } else if ((group & 5) == 1) { // cbz, cbnz
        arm_go(instruction, ARM_FLOW_BRANCH,
               addr + 4 + 64 * arm_flag(half, 9) + 2 * arm_field(half, 7, 3));
    } else if ((group & 6) == 4) {
        bool pops = arm_flag(half, 11);
        struct arm_access access = {
            .loads = pops, .before = !pops, .up = pops, .writes_back = true, .base = ARM_SP};
        arm_move_list(instruction, access,
                      (half & 0xff) | arm_flag(half, 8) << (pops ? ARM_PC : ARM_LR));
    } else if (group == 2 || group == 10) {
        arm_clobber(instruction, half & 7);
    } else if (group != 15) {
        instruction->flow = ARM_FLOW_STOP;
    } else if (half & 15) {
        instruction->if_then = half & 0xff;
    }
}

static void decode_narrow(uint32_t half, uint32_t addr, struct arm_instruction *instruction)
{
    unsigned low = half & 7, high = arm_field(half, 10, 8), byte = half & 0xff;
    bool loads = arm_flag(half, 11);
    if (!half || half >> 8 == 0xde) { // padding, udf
        instruction->flow = ARM_FLOW_STOP;
    } else if (half >= 0xe000) {
        arm_go(instruction, ARM_FLOW_JUMP, addr + 4 + 2 * sign_extend(half, 11));
    } else if (half >= 0xdf00) { // svc
        arm_clobber(instruction, 0);
    } else if (half >= 0xd000) {
        arm_go(instruction, ARM_FLOW_JUMP, addr + 4 + 2 * sign_extend(half, 8));
        instruction->condition = arm_field(half, 11, 8);
    } else if (half >= 0xc000) { // ldm, stm
        instruction->clobbered = 1U << high | (loads ? byte : 0);
    } else if (half >= 0xb000) {
        decode_miscellaneous(half, addr, instruction);
    } else if (half >= 0xa000) {
        arm_add(instruction, high, arm_flag(half, 11) ? ARM_SP : ARM_PC, 4 * byte);
    } else if (half >= 0x9000) {
        struct arm_access access = {loads, true, true, false, ARM_SP, 4 * byte};
        arm_move(instruction, access, high, ARM_NONE);
    } else if (half >= 0x5000) {
        instruction->clobbered = (loads || half >> 9 == 0x2b) << low;
    } else if (half >= 0x4800) {
        arm_clobber(instruction, high);
        instruction->literal_addr = literal_base(addr) + 4 * byte;
    } else if (half >= 0x4400) {
        decode_high_registers(half, addr, instruction);
    } else if (half >= 0x4000) { // of which tst, cmp and cmn have no result
        instruction->clobbered = !arm_flag(0x0d00, arm_field(half, 9, 6)) << low;
    } else if (half >= 0x3000) {
        arm_add(instruction, high, high, arm_flag(half, 11) ? -byte : byte);
    } else if (half >= 0x2000) { // mov, cmp
        instruction->clobbered = !arm_flag(half, 11) << high;
    } else if (half >= 0x1c00) {
        uint32_t constant = arm_field(half, 8, 6);
        arm_add(instruction, low, arm_field(half, 5, 3), arm_flag(half, 9) ? -constant : constant);
    } else {
        arm_clobber(instruction, low);
    }
}

// Of lists and pairs, and what shares their encoding.
static void decode_multiple(uint32_t word, uint32_t addr, struct arm_instruction *instruction)
{
    struct arm_access access = {arm_flag(word, 20), arm_flag(word, 24),      arm_flag(word, 23),
                                arm_flag(word, 21), arm_field(word, 19, 16), 4 * (word & 0xff)};
    if (!arm_flag(word, 22)) {
        arm_move_list(instruction, access, word & 0xffff);
        if (access.before == access.up)
            instruction->flow = ARM_FLOW_STOP;
    } else if (access.before || access.writes_back) {
        arm_move(instruction, access, arm_field(word, 15, 12), arm_field(word, 11, 8));
    } else if ((word & 0xffffffe0) == 0xe8dff000) { // tbb, tbh
        arm_go(instruction, ARM_FLOW_TABLE, addr + 4);
        instruction->entry_bytes = 1 + arm_flag(word, 4);
    } else if (access.loads) {
        arm_clobber(instruction, arm_field(word, 15, 12));
    }
}

static void decode_single(uint32_t word, uint32_t addr, struct arm_instruction *instruction)
{
    unsigned reg = arm_field(word, 15, 12);
    struct arm_access access = {arm_flag(word, 20),      true,        true, false,
                                arm_field(word, 19, 16), word & 0xfff};
    bool is_indexed = false;
    if (access.base == ARM_PC) {
        access.up = arm_flag(word, 23);
        instruction->literal_addr = literal_base(addr) + (access.up ? access.bytes : -access.bytes);
    } else if (!arm_flag(word, 23)) {
        is_indexed = !arm_flag(word, 11);
        access.before = arm_flag(word, 10);
        access.up = arm_flag(word, 9);
        access.writes_back = arm_flag(word, 8);
        access.bytes = word & 0xff;
    }
    bool is_word = arm_field(word, 22, 21) == 2;
    if (arm_flag(word, 24) && !access.loads) // vld and vst
        instruction->clobbered = ((word & 15) != ARM_PC) << access.base;
    else if (is_word && !is_indexed)
        arm_move(instruction, access, reg, ARM_NONE);
    else if (is_word || reg != ARM_PC) // or it is a preload
        instruction->clobbered = access.loads << reg | access.writes_back << access.base;
    if (is_word && reg == ARM_PC && access.base == ARM_PC)
        instruction->flow = ARM_FLOW_STUB;
}

static void decode_branch(uint32_t word, uint32_t addr, struct arm_instruction *instruction)
{
    uint32_t sign = arm_flag(word, 26), first = arm_flag(word, 13), second = arm_flag(word, 11);
    uint32_t low = (word & 0x7ff) << 1;
    if (word & 0x5000) {
        uint32_t offset = sign << 24 | (first == sign) << 23 | (second == sign) << 22 |
                          arm_field(word, 25, 16) << 12 | low;
        uint32_t from = arm_flag(word, 12) ? addr + 4 : literal_base(addr);
        arm_go(instruction, arm_flag(word, 14) ? ARM_FLOW_CALL : ARM_FLOW_JUMP,
               from + sign_extend(offset, 25));
    } else if (arm_field(word, 25, 22) < ARM_ALWAYS) {
        uint32_t offset =
            sign << 20 | second << 19 | first << 18 | arm_field(word, 21, 16) << 12 | low;
        arm_go(instruction, ARM_FLOW_JUMP, addr + 4 + sign_extend(offset, 21));
        instruction->condition = arm_field(word, 25, 22);
    } else if (sign) { // udf
        instruction->flow = ARM_FLOW_STOP;
    }
}

static uint32_t expand_constant(uint32_t packed)
{
    static const uint32_t spreads[] = {1, 0x00010001, 0x01000100, 0x01010101};
    if (packed < 0x400)
        return (packed & 0xff) * spreads[packed >> 8];
    return (0x80 | (packed & 0x7f)) << (32 - (packed >> 7));
}

static void decode_constant(uint32_t word, struct arm_instruction *instruction)
{
    unsigned result = arm_field(word, 11, 8), source = arm_field(word, 19, 16);
    uint32_t packed = arm_flag(word, 26) << 11 | arm_field(word, 14, 12) << 8 | (word & 0xff);
    unsigned operation = arm_field(word, 25, 21);
    if (result == ARM_PC) // a comparison
        return;
    if (operation == 8 || operation == 13)
        arm_add(instruction, result, source,
                operation == 8 ? expand_constant(packed) : -expand_constant(packed));
    else if (operation == 16 || operation == 21) // addw, subw
        arm_add(instruction, result, source, operation == 16 ? packed : -packed);
    else
        arm_clobber(instruction, result);
}

static void decode_wide(uint32_t word, uint32_t addr, struct arm_instruction *instruction)
{
    unsigned group = arm_field(word, 28, 25), result = arm_field(word, 11, 8);
    if (group == 4) {
        decode_multiple(word, addr, instruction);
    } else if ((word & 0xffeff0f0) == 0xea4f0000) { // mov.w
        arm_add(instruction, result, word & 15, 0);
    } else if (group == 5 || group == 13) {
        instruction->clobbered = (result != ARM_PC) << result;
    } else if (group == 12) {
        decode_single(word, addr, instruction);
    } else if (group >= 8 && group < 12) {
        if (arm_flag(word, 15))
            decode_branch(word, addr, instruction);
        else
            decode_constant(word, instruction);
    } else if (arm_field(word, 25, 24) != 3) { // or it is vector arithmetic
        arm_decode_coprocessor(word, instruction);
    }
}

void arm_decode_thumb(struct cursor *bytes, uint32_t addr, struct arm_instruction *instruction)
{
    uint32_t half = cursor_uint(bytes, 2);
    if (half >= 0xe800) {
        decode_wide(half << 16 | cursor_uint(bytes, 2), addr, instruction);
    } else {
        instruction->size_bytes = 2;
        decode_narrow(half, addr, instruction);
    }
}
