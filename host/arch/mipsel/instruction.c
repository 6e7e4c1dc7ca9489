// Decodes little-endian MIPS32, up to release 5, as far as instruction.h asks.
//
// The kernel reports a PC in a delay slot as that of the branch, so a branch and its slot are one
// instruction here. A call is two: the first has the slot's effects, which are over by the time
// that the callee runs, and the second is the call.
#include "host/unwind/rules/instruction.h"

enum {
    ZERO = 0,
    T7 = 15,
    T9 = 25,
    SP = 29,
    FP = 30,
    RA = 31
};

enum {
    SPECIAL = 0,
    REGIMM = 1,
    J = 2,
    JAL = 3,
    BEQ = 4,
    ADDIU = 9,
    ORI = 13,
    LUI = 15,
    COP1 = 17,
    SPECIAL2 = 28,
    SPECIAL3 = 31,
    LW = 35,
    SW = 43
};

// Functions of SPECIAL.
enum {
    JR = 8,
    JALR = 9,
    BREAK = 13,
    ADDU = 33,
    SUBU = 35,
    OR = 37
};

enum {
    MOVE_T7_RA = 0x03e07825,
    MAX_LOOK_BACK = 16 // instructions
};

struct word {
    bool valid;
    uint32_t bits;
    unsigned opcode, rs, rt, rd, function;
    int64_t immediate;
};

static struct word word_at(const struct code *code, uint64_t addr)
{
    struct cursor bytes = code_at(code, addr);
    uint32_t bits = cursor_uint(&bytes, 4);
    // An odd address is MIPS16 or microMIPS.
    return (struct word){.valid = !bytes.failed && addr % 4 == 0,
                         .bits = bits,
                         .opcode = bits >> 26,
                         .rs = bits >> 21 & 31,
                         .rt = bits >> 16 & 31,
                         .rd = bits >> 11 & 31,
                         .function = bits & 63,
                         .immediate = sign_extend(bits, 16)};
}

static enum tracked track(unsigned number)
{
    return number == SP   ? TRACKED_SP
           : number == FP ? TRACKED_FP
           : number == RA ? TRACKED_RETURN
                          : TRACKED_OTHER;
}

static bool is_special(struct word word, unsigned function)
{
    return word.opcode == SPECIAL && word.function == function;
}

static bool links(struct word word)
{
    return word.opcode == JAL || is_special(word, JALR) ||
           (word.opcode == REGIMM && (word.rt & 0x1c) == 0x10);
}

// Position-independent code also links to the next instruction, to learn its own address.
static bool is_call(struct word word)
{
    return links(word) && !(word.opcode == REGIMM && (word.immediate == 1 || !word.immediate));
}

static bool is_branch(struct word word)
{
    return (word.opcode & 0x2c) == BEQ || (word.opcode == REGIMM && word.rt < 4) ||
           (word.opcode == COP1 && word.rs == 8);
}

static bool has_delay_slot(struct word word)
{
    return links(word) || is_branch(word) || word.opcode == J || is_special(word, JR);
}

// The general register that it writes, or ZERO.
static unsigned destination(struct word word)
{
    switch (word.opcode) {
    case SPECIAL: // but not syscall or a trap, which keep a code there
        return word.function == 12 || word.function >= 48 ? ZERO : word.rd;
    case SPECIAL2:
        return word.rd;
    case SPECIAL3:
        return word.function == 32 ? word.rd : word.rt;
    case COP1:
        return word.rs < 4 ? word.rt : ZERO;
    case 8 ... 15:  // arithmetic with an immediate
    case 32 ... 38: // loads
    case 48:        // ll
    case 56:        // sc
        return word.rt;
    default:
        return ZERO;
    }
}

// Moves `addr` back to the instruction that last wrote `reg`, within a straight run.
static bool find_writer(const struct code *code, uint64_t *addr, unsigned reg, struct word *word)
{
    for (unsigned i = 0; i < MAX_LOOK_BACK; i++) {
        struct word found = word_at(code, *addr -= 4);
        // A return's delay slot may be what asks.
        if (!found.valid || (has_delay_slot(found) && (i > 0 || !is_special(found, JR))))
            return false;
        if (destination(found) == reg) {
            *word = found;
            return true;
        }
    }
    return false;
}

// The size of a frame past 32 KiB is built in a register.
static bool find_constant(const struct code *code, uint64_t addr, unsigned reg, int64_t *value)
{
    *value = 0;
    for (unsigned steps = 0; reg != ZERO; steps++) {
        struct word word;
        if (steps == 2 || !find_writer(code, &addr, reg, &word) ||
            (word.opcode != LUI && word.opcode != ORI && word.opcode != ADDIU))
            return false;
        *value += word.opcode == LUI   ? word.immediate * 65536
                  : word.opcode == ORI ? word.immediate & 0xffff
                                       : word.immediate;
        reg = word.rs;
    }
    return true;
}

static void decode_transfer(struct instruction *out, const struct code *code, uint64_t addr,
                            struct word word)
{
    struct effect effect = {word.opcode == LW ? EFFECT_LOAD : EFFECT_STORE, track(word.rt),
                            track(word.rs), word.immediate};
    // The lazy binder stores t7 where it will load the return address from.
    if (effect.reg == TRACKED_OTHER && !(word.opcode == SW && word.rt == T7))
        return;
    // clang reaches the far end of a large frame through a sum in a scratch register.
    struct word sum;
    int64_t distance;
    if (effect.base == TRACKED_OTHER && find_writer(code, &addr, word.rs, &sum) &&
        is_special(sum, ADDU) && sum.rs == SP && find_constant(code, addr, sum.rt, &distance)) {
        effect.base = TRACKED_SP;
        effect.offset += distance;
    }
    instruction_add(out, effect);
}

static void decode_data(struct instruction *out, const struct code *code, uint64_t addr)
{
    struct word word = word_at(code, addr);
    enum tracked to = track(destination(word));
    bool adds = is_special(word, ADDU) || (is_special(word, OR) && word.rt == ZERO);
    int64_t amount;
    if (!word.valid || is_special(word, BREAK) || has_delay_slot(word))
        out->flow = FLOW_UNKNOWN;
    else if (word.opcode == LW || word.opcode == SW)
        decode_transfer(out, code, addr, word);
    else if (to == TRACKED_OTHER)
        return;
    else if (word.opcode == ADDIU)
        instruction_set(out, to, track(word.rs), word.immediate);
    else if ((adds || is_special(word, SUBU)) && find_constant(code, addr, word.rt, &amount))
        instruction_set(out, to, track(word.rs), adds ? amount : -amount);
    else
        instruction_clobber(out, to);
}

// A tail call goes through t9. So may a switch, but that adds the table's entry to gp first.
static bool leaves_function(struct word word, struct word previous)
{
    return word.rs == RA || (word.rs == T9 && !(is_special(previous, ADDU) && previous.rd == T9));
}

// Of a branch or jump that takes it from no register.
static uint64_t target_of(uint64_t addr, struct word word)
{
    return word.opcode == J || word.opcode == JAL
               ? ((addr + 4) & 0xf0000000) | (word.bits & 0x3ffffff) << 2
               : addr + 4 + 4 * word.immediate;
}

static void decode_control(struct instruction *out, uint64_t addr, struct word word,
                           struct word previous)
{
    out->size_bytes = 8;
    out->target_addr = target_of(addr, word);
    if (is_special(word, JALR) && previous.bits == MOVE_T7_RA) { // a lazy-binding stub
        out->flow = FLOW_RETURN;
    } else if (is_call(word)) {
        out->size_bytes = 4;
    } else if (links(word)) {
        instruction_clobber(out, TRACKED_RETURN);
    } else if (is_special(word, JR)) {
        out->flow = leaves_function(word, previous) ? FLOW_RETURN : FLOW_UNKNOWN;
        out->is_computed = out->flow == FLOW_UNKNOWN;
    } else if (word.opcode == J) {
        out->flow = FLOW_JUMP;
    } else {
        bool always = (word.opcode == BEQ && word.rs == word.rt) ||
                      (word.opcode == REGIMM && word.rs == ZERO && word.rt == 1);
        // A "likely" branch runs its slot only when it is taken.
        bool likely = word.opcode == REGIMM || word.opcode == COP1 ? word.rt & 2 : word.opcode & 16;
        out->flow = always || (likely && out->effect_count) ? FLOW_JUMP : FLOW_BRANCH;
    }
}

struct instruction instruction_decode_mips(const struct code *code, uint64_t addr)
{
    struct word word = word_at(code, addr), previous = word_at(code, addr - 4);
    struct instruction out = {.size_bytes = 4};
    if (word.valid && is_call(previous)) {
        out.flow = FLOW_CALL;
        out.target_addr = is_special(previous, JALR) ? 0 : target_of(addr - 4, previous);
        instruction_clobber(&out, TRACKED_RETURN);
    } else if (word.valid && has_delay_slot(word)) {
        decode_data(&out, code, addr + 4);
        if (out.flow != FLOW_UNKNOWN)
            decode_control(&out, addr, word, previous);
    } else {
        decode_data(&out, code, addr);
    }
    return out;
}
