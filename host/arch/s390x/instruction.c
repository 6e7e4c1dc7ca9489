// Decodes z/Architecture as far as instruction.h asks. Only the usual writes to r11 and r14 are
// noticed, which is harmless: a function that uses them otherwise saves and restores them.
#include "host/unwind/rules/instruction.h"

enum {
    FP = 11,
    LINK = 14,
    SP = 15,
    ALWAYS = 15 // as a branch's mask
};

// An instruction is left-aligned in 48 bits, and its bits are numbered from the left.
static unsigned field(uint64_t word, unsigned first, unsigned bits)
{
    return word >> (48 - first - bits) & ((UINT64_C(1) << bits) - 1);
}

static int64_t signed_field(uint64_t word, unsigned first, unsigned bits)
{
    return sign_extend(field(word, first, bits), bits);
}

static int64_t long_displacement(uint64_t word)
{
    return signed_field(word, 32, 8) * 4096 + field(word, 20, 12);
}

static enum tracked track(unsigned number)
{
    return number == SP     ? TRACKED_SP
           : number == FP   ? TRACKED_FP
           : number == LINK ? TRACKED_RETURN
                            : TRACKED_OTHER;
}

static enum tracked unindexed_base(uint64_t word)
{
    return field(word, 12, 4) ? TRACKED_OTHER : track(field(word, 16, 4));
}

// The first byte, then the rest of the opcode from wherever its format has that.
static unsigned opcode_of(uint64_t word)
{
    unsigned first = field(word, 0, 8);
    switch (first) {
    case 0xa5:
    case 0xa7:
    case 0xc0:
    case 0xc2:
        return first << 8 | field(word, 12, 4);
    case 0xb3:
    case 0xb9:
        return field(word, 0, 16);
    case 0xe3:
    case 0xeb:
    case 0xec:
        return first << 8 | field(word, 40, 8);
    default:
        return first << 8;
    }
}

static void add_branch(struct instruction *out, unsigned mask, uint64_t target_addr)
{
    out->flow = mask == ALWAYS ? FLOW_JUMP : mask ? FLOW_BRANCH : FLOW_NEXT;
    out->target_addr = target_addr;
}

static void add_call(struct instruction *out, unsigned link)
{
    out->flow = link == LINK ? FLOW_CALL : FLOW_UNKNOWN;
    instruction_clobber(out, TRACKED_RETURN);
}

// Returns false when it is no branch.
static bool decode_control(struct instruction *out, const struct code *code, uint64_t addr,
                           uint64_t word)
{
    unsigned r1 = field(word, 8, 4), r2 = field(word, 12, 4);
    uint64_t near_addr = addr + 2 * signed_field(word, 16, 16);
    uint64_t far_addr = addr + 2 * signed_field(word, 16, 32);
    switch (opcode_of(word)) {
    case 0x0000:
        out->flow = FLOW_UNKNOWN;
        return true;
    case 0x0700: // bcr. In the PLT it follows lg %r1,N(%r1).
        if (r1 && (r2 == LINK || (r2 == 1 && code_matches(code, addr - 6, "e31010?00004"))))
            out->flow = FLOW_RETURN;
        else if (r1 == ALWAYS && r2)
            out->flow = FLOW_UNKNOWN;
        out->may_go_on = r1 != ALWAYS;
        out->is_computed = out->flow == FLOW_UNKNOWN;
        return true;
    case 0x4700: // bc
        out->flow = r1 == ALWAYS ? FLOW_UNKNOWN : FLOW_NEXT;
        out->is_computed = r1 == ALWAYS;
        return true;
    case 0x0d00: // basr, which without a target only gives the PC
        if (r2)
            add_call(out, r1);
        return r2;
    case 0x4d00: // bas
        add_call(out, r1);
        return true;
    case 0xa705: // bras
        add_call(out, r1);
        out->target_addr = near_addr;
        return true;
    case 0xc005: // brasl
        add_call(out, r1);
        out->target_addr = far_addr;
        return true;
    case 0xa704: // brc
        add_branch(out, r1, near_addr);
        return true;
    case 0xc004: // brcl
        add_branch(out, r1, far_addr);
        return true;
    case 0xa706 ... 0xa707: // branch on count
    case 0xec64 ... 0xec65: // compare and branch
    case 0xec76 ... 0xec77:
    case 0xec7c ... 0xec7f:
        add_branch(out, 1, near_addr);
        if (r1 == SP) // see clgr below
            instruction_clobber(out, TRACKED_SP);
        return true;
    default:
        return false;
    }
}

// stmg and lmg. Register N is saved 8 * N bytes above the caller's SP, which gives that SP without
// a load.
static void decode_multiple(struct instruction *out, uint64_t word, bool load)
{
    unsigned first = field(word, 8, 4), last = field(word, 12, 4), base = field(word, 16, 4);
    int64_t origin = long_displacement(word) - 8 * (int64_t)first;
    // The base register changes last.
    const unsigned order[] = {LINK, base == FP ? SP : FP, base == FP ? FP : SP};
    for (unsigned i = 0; i < 3; i++) {
        unsigned reg = order[i];
        if (reg < first || reg > last)
            continue;
        if (reg != SP)
            instruction_add(out, (struct effect){load ? EFFECT_LOAD : EFFECT_STORE, track(reg),
                                                 track(base), origin + 8 * (int64_t)reg});
        else if (load)
            instruction_set(out, TRACKED_SP, track(base), origin);
    }
}

static void decode_data(struct instruction *out, uint64_t word)
{
    enum tracked r1 = track(field(word, 8, 4)), late_r1 = track(field(word, 24, 4));
    unsigned opcode = opcode_of(word);
    switch (opcode) {
    case 0x4100: // la
        instruction_set(out, r1, unindexed_base(word), field(word, 20, 12));
        break;
    case 0xe371: // lay
        instruction_set(out, r1, unindexed_base(word), long_displacement(word));
        break;
    case 0xa70b: // aghi
    case 0xc208: // agfi
        instruction_set(out, r1, r1, signed_field(word, 16, opcode == 0xa70b ? 16 : 32));
        break;
    case 0xb904: // lgr
        instruction_set(out, late_r1, track(field(word, 28, 4)), 0);
        break;
    case 0xe304: // lg
    case 0xe324: // stg
        if (r1 != TRACKED_OTHER)
            instruction_add(out, (struct effect){opcode == 0xe304 ? EFFECT_LOAD : EFFECT_STORE, r1,
                                                 unindexed_base(word), long_displacement(word)});
        break;
    case 0xeb04:
    case 0xeb24:
        decode_multiple(out, word, opcode == 0xeb04);
        break;
    case 0xb920 ... 0xb921: // cgr and clgr close a probing loop, which moves SP many times
        if (late_r1 == TRACKED_SP)
            instruction_clobber(out, TRACKED_SP);
        break;
    case 0xb3cd:            // lgdr
    case 0xb908 ... 0xb90b: // add and subtract
    case 0xb980:            // ngr
    case 0xb9e4 ... 0xb9eb: // the same with three operands
        instruction_clobber(out, late_r1);
        break;
    case 0xa504 ... 0xa507: // and with an immediate
    case 0xc00b:
    case 0xecd9: // aghik
        instruction_clobber(out, r1);
        break;
    }
}

struct instruction instruction_decode_s390x(const struct code *code, uint64_t addr)
{
    struct cursor bytes = code_at(code, addr);
    bytes.big_endian = true;
    uint64_t word = cursor_uint(&bytes, 2) << 32;
    struct instruction out = {.size_bytes = word >> 46 == 0 ? 2 : word >> 46 == 3 ? 6 : 4};
    for (unsigned read = 2; read < out.size_bytes; read += 2)
        word |= cursor_uint(&bytes, 2) << (32 - 8 * read);
    if (bytes.failed)
        out.flow = FLOW_UNKNOWN;
    else if (!decode_control(&out, code, addr, word))
        decode_data(&out, word);
    return out;
}
