// Decodes A64 as far as instruction.h asks.
#include "host/unwind/rules/instruction.h"

static unsigned field(uint32_t word, unsigned low, unsigned bits)
{
    return word >> low & ((1U << bits) - 1);
}

// For operands where 31 is the zero register.
static enum tracked general(unsigned number)
{
    return number == 29 ? TRACKED_FP : number == 30 ? TRACKED_RETURN : TRACKED_OTHER;
}

static enum tracked general_or_sp(unsigned number)
{
    return number == 31 ? TRACKED_SP : general(number);
}

static void decode_register_branch(struct instruction *out, const struct code *code, uint64_t addr,
                                   uint32_t word)
{
    unsigned operation = field(word, 21, 3), reg = field(word, 5, 5);
    if (operation == 1) { // blr, blraa
        out->flow = FLOW_CALL;
        instruction_clobber(out, TRACKED_RETURN);
    } else if (operation == 2 && reg >= 30) { // ret, retaa
        out->flow = FLOW_RETURN;
    } else if (operation == 0 && (reg == 16 || reg == 17)) { // br in a PLT entry or a veneer
        out->flow = FLOW_RETURN;
        // The PLT's header leaves two words for the dynamic loader: stp x16,x30,[sp,#-16]!
        if (code_matches(code, addr - 16, "f07bbfa9"))
            instruction_set(out, TRACKED_SP, TRACKED_SP, 16);
    } else {
        out->flow = FLOW_UNKNOWN;
        out->is_computed = operation == 0;
    }
}

static void decode_control(struct instruction *out, const struct code *code, uint64_t addr,
                           uint32_t word)
{
    if ((word & 0xfc000000) == 0x14000000) { // b
        out->flow = FLOW_JUMP;
        out->target_addr = addr + 4 * sign_extend(word, 26);
    } else if ((word & 0xfc000000) == 0x94000000) { // bl
        out->flow = FLOW_CALL;
        out->target_addr = addr + 4 * sign_extend(word, 26);
        instruction_clobber(out, TRACKED_RETURN);
    } else if ((word & 0xff000000) == 0x54000000 ||
               (word & 0x7e000000) == 0x34000000) { // b.cc, cbz
        out->flow = FLOW_BRANCH;
        out->target_addr = addr + 4 * sign_extend(word >> 5, 19);
    } else if ((word & 0x7e000000) == 0x36000000) { // tbz
        out->flow = FLOW_BRANCH;
        out->target_addr = addr + 4 * sign_extend(word >> 5, 14);
    } else if ((word & 0xfe000000) == 0xd6000000) {
        decode_register_branch(out, code, addr, word);
    } else if ((word & 0xff000000) == 0xd4000000 && word != 0xd4000001) { // brk, but not svc
        out->flow = FLOW_UNKNOWN;
    }
}

struct transfer {
    unsigned registers[2], count; // general registers; none for a vector transfer
    bool load, whole_words;
    int64_t offset;
    enum {
        PLAIN,
        POST_INDEX,
        PRE_INDEX
    } indexing;
};

static void add_transfer(struct instruction *out, enum tracked base,
                         const struct transfer *transfer)
{
    int64_t offset = transfer->indexing == POST_INDEX ? 0 : transfer->offset;
    for (unsigned i = 0; i < transfer->count; i++) {
        // A load into the base register comes last, so that both use its old value.
        unsigned n = general(transfer->registers[0]) == base ? transfer->count - 1 - i : i;
        enum tracked reg = general(transfer->registers[n]);
        if (reg != TRACKED_OTHER)
            instruction_add(out, (struct effect){transfer->load ? EFFECT_LOAD : EFFECT_STORE, reg,
                                                 transfer->whole_words ? base : TRACKED_OTHER,
                                                 offset + 8 * n});
    }
    if (transfer->indexing != PLAIN)
        instruction_set(out, base, base, transfer->offset);
}

static void decode_memory(struct instruction *out, uint32_t word)
{
    bool vector = field(word, 26, 1);
    unsigned size = field(word, 30, 2);
    enum tracked base = general_or_sp(field(word, 5, 5));
    struct transfer transfer = {.registers = {field(word, 0, 5), field(word, 10, 5)}};
    unsigned mode = 0;
    if ((word & 0x38000000) == 0x28000000) { // ldp, stp
        transfer.count = vector ? 0 : 2;
        transfer.load = field(word, 22, 1);
        transfer.whole_words = size == 2;
        transfer.offset = sign_extend(word >> 15, 7) * (4 << (vector ? size : size / 2));
        mode = field(word, 23, 2);
    } else if ((word & 0x38000000) == 0x38000000) { // ldr, str
        transfer.count = vector ? 0 : 1;
        transfer.load = field(word, 22, 2) != 0;
        transfer.whole_words = size == 3;
        if (field(word, 24, 1)) {
            transfer.offset = field(word, 10, 12) << size;
        } else if (!field(word, 21, 1)) {
            transfer.offset = sign_extend(word >> 12, 9);
            mode = field(word, 10, 2);
        } else {
            base = TRACKED_OTHER; // indexed by a register
        }
    }
    transfer.indexing = mode == 1 ? POST_INDEX : mode == 3 ? PRE_INDEX : PLAIN;
    add_transfer(out, base, &transfer);
}

static void decode_arithmetic(struct instruction *out, uint32_t word)
{
    unsigned to = field(word, 0, 5), from = field(word, 5, 5);
    bool sets_flags = field(word, 29, 1);
    if ((word & 0xbf800000) == 0x91000000) { // add, sub with an immediate; mov to or from sp
        int64_t amount = (int64_t)field(word, 10, 12) << 12 * field(word, 22, 1);
        instruction_set(out, general_or_sp(to), general_or_sp(from),
                        field(word, 30, 1) ? -amount : amount);
    } else if ((word & 0x1fe00000) == 0x0b200000) { // add, sub, cmp with an extended register
        // `cmp sp` closes a stack-probing loop, which moves SP an unknown number of times.
        instruction_clobber(out, sets_flags && from != 31 ? general(to) : general_or_sp(to));
    } else if ((word & 0x7f800000) == 0x12000000) { // and with an immediate
        instruction_clobber(out, general_or_sp(to));
    } else {
        instruction_clobber(out, general(to));
    }
}

// adrp gives the page of an address, and an add soon after it gives the rest.
static void find_taken_addr(struct instruction *out, const struct code *code, uint64_t addr,
                            uint32_t add)
{
    for (uint64_t at = addr - 4; addr - at <= 16 && !out->takes_addr; at -= 4) {
        struct cursor bytes = code_at(code, at);
        uint32_t word = cursor_uint(&bytes, 4);
        out->takes_addr = (word & 0x9f00001f) == (0x90000000 | field(add, 5, 5));
        int64_t pages = sign_extend(field(word, 5, 19) << 2 | field(word, 29, 2), 21);
        out->target_addr = (at & ~UINT64_C(0xfff)) + 4096 * pages + field(add, 10, 12);
    }
}

struct instruction instruction_decode_aarch64(const struct code *code, uint64_t addr)
{
    struct cursor bytes = code_at(code, addr);
    uint32_t word = cursor_uint(&bytes, 4);
    struct instruction out = {.size_bytes = 4};
    if (word >> 16 == 0) // udf, or no code
        out.flow = FLOW_UNKNOWN;
    else if ((word & 0x1c000000) == 0x14000000)
        decode_control(&out, code, addr, word);
    else if ((word & 0x0a000000) == 0x08000000)
        decode_memory(&out, word);
    else if ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000)
        decode_arithmetic(&out, word);
    else if ((word & 0xffa0f800) == 0x04205000) // SVE's addvl and addpl
        instruction_clobber(&out, general_or_sp(field(word, 0, 5)));
    if ((word & 0xffc00000) == 0x91000000 && field(word, 5, 5) != 31)
        find_taken_addr(&out, code, addr, word);
    return out;
}
