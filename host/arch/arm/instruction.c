#include "host/arch/arm/instruction.h"

enum {
    MOV_LR_PC = 0x01a0e00f
};

void arm_move(struct arm_instruction *instruction, struct arm_access access, unsigned first,
              unsigned second)
{
    uint32_t step = access.up ? access.bytes : -access.bytes;
    instruction->loads = access.loads;
    instruction->base = access.base;
    instruction->offset = access.before ? (int32_t)step : 0;
    if (first != ARM_NONE)
        instruction->moved[instruction->moved_count++] = first;
    if (second != ARM_NONE)
        instruction->moved[instruction->moved_count++] = second;
    if (access.writes_back)
        arm_add(instruction, access.base, access.base, step);
}

void arm_move_list(struct arm_instruction *instruction, struct arm_access access, uint32_t list)
{
    access.bytes = 4 * __builtin_popcount(list);
    arm_move(instruction, access, ARM_NONE, ARM_NONE);
    instruction->offset =
        (access.up ? 0 : -(int32_t)access.bytes) + (access.before == access.up ? 4 : 0);
    for (unsigned reg = 0; reg < ARM_REGISTERS; reg++)
        if (arm_flag(list, reg))
            instruction->moved[instruction->moved_count++] = reg;
    if (!list || access.base == ARM_PC || (access.writes_back && arm_flag(list, ARM_SP)))
        instruction->flow = ARM_FLOW_STOP;
}

static struct arm_access access_of(uint32_t word, uint32_t bytes)
{
    return (struct arm_access){.loads = arm_flag(word, 20),
                               .before = arm_flag(word, 24),
                               .up = arm_flag(word, 23),
                               .writes_back = arm_flag(word, 21),
                               .base = arm_field(word, 19, 16),
                               .bytes = bytes};
}

void arm_decode_coprocessor(uint32_t word, struct arm_instruction *instruction)
{
    unsigned unit = arm_field(word, 11, 8), reg = arm_field(word, 15, 12);
    if (unit != 10 && unit != 11 && (unit != 15 || !arm_flag(word, 25))) {
        instruction->flow = ARM_FLOW_STOP;
    } else if (arm_field(word, 27, 21) == 0x62) { // to or from two registers
        if (arm_flag(word, 20))
            instruction->clobbered = 1U << reg | 1U << arm_field(word, 19, 16);
    } else if (!arm_flag(word, 25)) { // vpush, vpop and their kin
        arm_move(instruction, access_of(word, 4 * (word & 0xff)), ARM_NONE, ARM_NONE);
    } else if (arm_flag(word, 4) && arm_flag(word, 20) && reg != ARM_PC) {
        arm_clobber(instruction, reg);
    }
}

static void decode_arithmetic(uint32_t word, uint32_t addr, struct arm_instruction *instruction)
{
    enum {
        SUB = 2,
        ADD = 4,
        TST = 8,
        CMN = 11,
        MOV = 13
    };
    unsigned operation = arm_field(word, 24, 21), rotation = 2 * arm_field(word, 11, 8);
    unsigned source = arm_field(word, 19, 16), result = arm_field(word, 15, 12);
    uint32_t constant = (word & 0xff) >> rotation | (word & 0xff) << (-rotation & 31);
    if (operation >= TST && operation <= CMN) {
        if (!arm_flag(word, 20) && !arm_flag(word, 21)) // movw, movt, mrs
            arm_clobber(instruction, result);
    } else if (arm_flag(word, 25) && (operation == ADD || operation == SUB)) {
        arm_add(instruction, result, source, operation == ADD ? constant : -constant);
        if (result == ARM_PC) // to one of the kernel's helpers
            instruction->flow = ARM_FLOW_STUB;
    } else if (!arm_flag(word, 25) && operation == MOV && !arm_field(word, 11, 4)) {
        arm_add(instruction, result, word & 15, 0);
    } else if ((word & 0x0ffffff0) == 0x008ff100) { // add pc,pc,rN,lsl #2
        arm_go(instruction, ARM_FLOW_TABLE, addr + 8);
        instruction->entry_bytes = 4;
    } else if ((word & 0x0ffff010) == 0x008ff000) { // into an unrolled loop, as in memcpy
        arm_go(instruction, ARM_FLOW_JUMP, addr + 8);
    } else {
        arm_clobber(instruction, result);
    }
}

// Of halfwords, signed bytes and pairs.
static void decode_extra_access(uint32_t word, struct arm_instruction *instruction)
{
    unsigned reg = arm_field(word, 15, 12);
    struct arm_access access = access_of(word, arm_field(word, 11, 8) << 4 | (word & 15));
    access.writes_back |= !access.before;
    bool is_pair = !access.loads && arm_flag(word, 6);
    if (is_pair)
        access.loads = !arm_flag(word, 5);
    if (is_pair && reg % 2) {
        instruction->flow = ARM_FLOW_STOP;
    } else if (is_pair && arm_flag(word, 22)) {
        arm_move(instruction, access, reg, reg + 1);
    } else {
        instruction->clobbered = access.loads ? (is_pair ? 3U : 1U) << reg : 0;
        if (access.writes_back)
            arm_clobber(instruction, access.base);
    }
}

static void decode_data(uint32_t word, uint32_t addr, struct arm_instruction *instruction)
{
    if ((word & 0x0ffffff0) == 0x012fff10) // bx
        arm_add(instruction, ARM_PC, word & 15, 0);
    else if ((word & 0x0ffffff0) == 0x012fff30) // blx
        instruction->flow = ARM_FLOW_CALL;
    else if (!word || (word & 0x0ff000f0) == 0x01200070) // padding, bkpt
        instruction->flow = ARM_FLOW_STOP;
    else if ((word & 0x0e0000f0) == 0x00000090) // multiplications, exclusive access
        arm_clobber(instruction, arm_field(word, 19, 12) >> (arm_flag(word, 24) ? 0 : 4) & 15);
    else if ((word & 0x0e000090) == 0x00000090)
        decode_extra_access(word, instruction);
    else
        decode_arithmetic(word, addr, instruction);
}

static void decode_access(uint32_t word, uint32_t addr, struct arm_instruction *instruction)
{
    unsigned reg = arm_field(word, 15, 12);
    struct arm_access access = access_of(word, word & 0xfff);
    access.writes_back |= !access.before;
    if (arm_flag(word, 25) && arm_flag(word, 4)) { // media instructions
        if (arm_field(word, 24, 20) == 31 && arm_field(word, 7, 5) == 7)
            instruction->flow = ARM_FLOW_STOP;
        else
            arm_clobber(instruction, arm_field(word, 24, 23) == 2 ? access.base : reg);
    } else if (arm_flag(word, 25) || arm_flag(word, 22)) { // indexed, or of a byte
        instruction->clobbered = access.loads << reg | access.writes_back << access.base;
    } else {
        arm_move(instruction, access, reg, ARM_NONE);
        if (access.base == ARM_PC)
            instruction->literal_addr = addr + 8 + instruction->offset;
        if (access.loads && reg == ARM_PC && (access.base == ARM_IP || access.base == ARM_PC))
            instruction->flow = ARM_FLOW_STUB;
    }
}

static void decode_unconditional(uint32_t word, uint32_t target_addr,
                                 struct arm_instruction *instruction)
{
    unsigned group = arm_field(word, 27, 24);
    instruction->condition = ARM_ALWAYS;
    if (group == 10 || group == 11)
        arm_go(instruction, ARM_FLOW_CALL, target_addr + 2 * (group & 1) + ARM_THUMB);
    else if (group == 4 && !arm_flag(word, 20) && (word & 15) != ARM_PC) // vld and vst
        arm_clobber(instruction, arm_field(word, 19, 16));
    else if ((group < 2 || group > 7) && group != 14)
        instruction->flow = ARM_FLOW_STOP;
}

static void decode_word(uint32_t word, uint32_t addr, struct arm_instruction *instruction)
{
    uint32_t target_addr = addr + 8 + 4 * sign_extend(word, 24);
    unsigned group = arm_field(word, 27, 25);
    instruction->condition = word >> 28;
    if (instruction->condition > ARM_ALWAYS)
        decode_unconditional(word, target_addr, instruction);
    else if (group < 2)
        decode_data(word, addr, instruction);
    else if (group < 4)
        decode_access(word, addr, instruction);
    else if (group == 4 && !arm_flag(word, 22))
        arm_move_list(instruction, access_of(word, 0), word & 0xffff);
    else if (group == 5)
        arm_go(instruction, arm_flag(word, 24) ? ARM_FLOW_CALL : ARM_FLOW_JUMP, target_addr);
    else if (group > 5 && arm_field(word, 27, 24) != 15)
        arm_decode_coprocessor(word, instruction);
    else if ((word & 0x0fffffff) != 0x0f000000) // svc #0
        instruction->flow = ARM_FLOW_STOP;
}

struct arm_instruction arm_decode(const struct code *code, uint32_t addr)
{
    struct arm_instruction instruction = {
        .size_bytes = 4, .condition = ARM_ALWAYS, .sum = ARM_NONE};
    struct cursor bytes = code_at(code, addr & ~ARM_THUMB);
    if (addr & ARM_THUMB) {
        arm_decode_thumb(&bytes, addr, &instruction);
    } else {
        decode_word(cursor_uint(&bytes, 4), addr, &instruction);
        // Before blx, and for the kernel's helpers, a call is `mov lr,pc` and any jump.
        struct cursor before = code_at(code, addr - 4);
        if ((cursor_uint(&before, 4) & 0x0fffffff) == MOV_LR_PC)
            instruction.flow = ARM_FLOW_CALL;
    }
    if (bytes.failed || addr % 4 == 2)
        instruction.flow = ARM_FLOW_STOP;
    return instruction;
}

uint32_t arm_find_call(const struct code *code, uint32_t return_addr)
{
    for (unsigned size = 4; size >= (return_addr & ARM_THUMB ? 2 : 4); size -= 2) {
        struct arm_instruction instruction = arm_decode(code, return_addr - size);
        if (instruction.flow == ARM_FLOW_CALL && instruction.size_bytes == size)
            return return_addr - size;
    }
    return 0;
}
