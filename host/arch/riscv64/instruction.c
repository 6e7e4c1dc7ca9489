// Decodes RV64GC as far as instruction.h asks.
#include "host/unwind/rules/instruction.h"

enum {
    ZERO = 0,
    RA = 1,
    SP = 2,
    T1 = 6,
    FP = 8,
    T3 = 28
};

// What a full or a compressed instruction does, in the same terms.
struct operation {
    enum {
        INVALID,
        OTHER,         // it writes `rd`, which may be ZERO
        ADD_IMMEDIATE, // also li and lui
        ADD,
        SUBTRACT,
        ADD_TO_PC,
        LOAD,
        STORE,
        BRANCH,
        JUMP,
        JUMP_REGISTER,
    } kind;
    unsigned size_bytes, rd, rs1, rs2;
    int64_t immediate;
};

// Bits `high` to `low` of the word, moved to start at bit `to`.
static uint32_t bits(uint32_t word, unsigned high, unsigned low, unsigned to)
{
    return (word >> low & ((2U << (high - low)) - 1)) << to;
}

static struct operation parse_full(uint32_t w)
{
    unsigned rd = bits(w, 11, 7, 0), rs1 = bits(w, 19, 15, 0), rs2 = bits(w, 24, 20, 0);
    unsigned minor = bits(w, 14, 12, 0), major = w >> 25;
    int64_t immediate = sign_extend(w >> 20, 12), upper = sign_extend(w & ~0xfffU, 32);
    switch (w & 0x7f) {
    case 0x03:
        return (struct operation){minor == 3 ? LOAD : OTHER, 4, rd, rs1, 0, immediate};
    case 0x1b: // addiw, which is the same as addi only on the constants that lui makes
        return (struct operation){
            !minor && rd == rs1 ? ADD_IMMEDIATE : OTHER, 4, rd, rs1, 0, immediate};
    case 0x13:
        return (struct operation){minor ? OTHER : ADD_IMMEDIATE, 4, rd, rs1, 0, immediate};
    case 0x17:
        return (struct operation){ADD_TO_PC, 4, rd, 0, 0, upper};
    case 0x23:
        immediate = sign_extend(major << 5 | rd, 12);
        return (struct operation){minor == 3 ? STORE : OTHER, 4, ZERO, rs1, rs2, immediate};
    case 0x33:
        if (minor || (major && major != 32))
            break;
        return (struct operation){major ? SUBTRACT : ADD, 4, rd, rs1, rs2, 0};
    case 0x37:
        return (struct operation){ADD_IMMEDIATE, 4, rd, ZERO, 0, upper};
    case 0x63:
        immediate =
            bits(w, 31, 31, 12) | bits(w, 30, 25, 5) | bits(w, 11, 8, 1) | bits(w, 7, 7, 11);
        return (struct operation){BRANCH, 4, ZERO, rs1, rs2, sign_extend(immediate, 13)};
    case 0x67:
        return (struct operation){JUMP_REGISTER, 4, rd, rs1, 0, immediate};
    case 0x6f:
        immediate =
            bits(w, 31, 31, 20) | bits(w, 30, 21, 1) | bits(w, 20, 20, 11) | bits(w, 19, 12, 12);
        return (struct operation){JUMP, 4, rd, 0, 0, sign_extend(immediate, 21)};
    case 0x73: // ebreak and unimp
        if (w == 0x00100073 || w == 0xc0001073)
            return (struct operation){.kind = INVALID, .size_bytes = 4};
        break;
    case 0x2f: // atomics
    case 0x3b:
        break;
    case 0x53: // of floating point, only comparisons, conversions and moves to integers
        rd = major >> 2 == 0x14 || major >> 2 == 0x18 || major >> 2 == 0x1c ? rd : ZERO;
        break;
    default:
        rd = ZERO;
    }
    return (struct operation){.kind = OTHER, .size_bytes = 4, .rd = rd};
}

// c.jr, c.mv, c.ebreak, c.jalr and c.add.
static struct operation parse_compressed_register(bool second, unsigned rd, unsigned rs2)
{
    if (rs2)
        return (struct operation){ADD, 2, rd, second ? rd : rs2, second ? rs2 : ZERO, 0};
    return (struct operation){rd ? JUMP_REGISTER : INVALID, 2, second ? RA : ZERO, rd, 0, 0};
}

static struct operation parse_compressed(uint32_t w)
{
    unsigned rd = bits(w, 11, 7, 0), rs2 = bits(w, 6, 2, 0);
    unsigned high = 8 + (rd & 7), low = 8 + (rs2 & 7);
    int64_t small = sign_extend(bits(w, 12, 12, 5) | rs2, 6);
    uint32_t n = bits(w, 12, 10, 3) | bits(w, 6, 5, 6);
    switch (bits(w, 1, 0, 4) | w >> 13) { // the quadrant, then the function
    case 0x00:
        n = bits(w, 12, 11, 4) | bits(w, 10, 7, 6) | bits(w, 6, 6, 2) | bits(w, 5, 5, 3);
        return (struct operation){n ? ADD_IMMEDIATE : INVALID, 2, low, SP, 0, n};
    case 0x02:
        return (struct operation){OTHER, 2, low, 0, 0, 0};
    case 0x03:
        return (struct operation){LOAD, 2, low, high, 0, n};
    case 0x07:
        return (struct operation){STORE, 2, ZERO, high, low, n};
    case 0x10:
    case 0x11:
        return (struct operation){ADD_IMMEDIATE, 2, rd, rd, 0, small};
    case 0x12:
        return (struct operation){ADD_IMMEDIATE, 2, rd, ZERO, 0, small};
    case 0x13:
        if (rd != SP)
            return (struct operation){ADD_IMMEDIATE, 2, rd, ZERO, 0, small * 4096};
        n = bits(w, 12, 12, 9) | bits(w, 6, 6, 4) | bits(w, 5, 5, 6) | bits(w, 4, 3, 7) |
            bits(w, 2, 2, 5);
        return (struct operation){ADD_IMMEDIATE, 2, SP, SP, 0, sign_extend(n, 10)};
    case 0x14:
        return (struct operation){OTHER, 2, high, 0, 0, 0};
    case 0x15:
        n = bits(w, 12, 12, 11) | bits(w, 11, 11, 4) | bits(w, 10, 9, 8) | bits(w, 8, 8, 10) |
            bits(w, 7, 7, 6) | bits(w, 6, 6, 7) | bits(w, 5, 3, 1) | bits(w, 2, 2, 5);
        return (struct operation){JUMP, 2, ZERO, 0, 0, sign_extend(n, 12)};
    case 0x16:
    case 0x17:
        n = bits(w, 12, 12, 8) | bits(w, 11, 10, 3) | bits(w, 6, 5, 6) | bits(w, 4, 3, 1) |
            bits(w, 2, 2, 5);
        return (struct operation){BRANCH, 2, ZERO, high, ZERO, sign_extend(n, 9)};
    case 0x20:
    case 0x22:
        return (struct operation){OTHER, 2, rd, 0, 0, 0};
    case 0x23:
        n = bits(w, 12, 12, 5) | bits(w, 6, 5, 3) | bits(w, 4, 2, 6);
        return (struct operation){LOAD, 2, rd, SP, 0, n};
    case 0x24:
        return parse_compressed_register(bits(w, 12, 12, 0), rd, rs2);
    case 0x27:
        return (struct operation){STORE, 2, ZERO, SP, rs2, bits(w, 12, 10, 3) | bits(w, 9, 7, 6)};
    default:
        return (struct operation){.kind = OTHER, .size_bytes = 2};
    }
}

static struct operation operation_at(const struct code *code, uint64_t addr)
{
    struct cursor bytes = code_at(code, addr);
    uint32_t word = cursor_uint(&bytes, 2);
    bool full = (word & 3) == 3;
    if (full)
        word |= cursor_uint(&bytes, 2) << 16;
    if (bytes.failed)
        return (struct operation){.kind = INVALID, .size_bytes = 2};
    return full ? parse_full(word) : parse_compressed(word);
}

static enum tracked track(unsigned number)
{
    return number == SP   ? TRACKED_SP
           : number == FP ? TRACKED_FP
           : number == RA ? TRACKED_RETURN
                          : TRACKED_OTHER;
}

// The size of a frame past 2 KiB is built in a register, right before it is used.
static bool find_constant(const struct code *code, uint64_t addr, unsigned reg, int64_t *value)
{
    *value = 0;
    for (unsigned steps = 0; reg != ZERO; steps++) {
        struct operation op = operation_at(code, addr - 4);
        if (op.size_bytes != 4 || op.kind != ADD_IMMEDIATE || op.rd != reg) {
            op = operation_at(code, addr - 2);
            if (op.size_bytes != 2)
                return false;
        }
        if (steps == 2 || op.kind != ADD_IMMEDIATE || op.rd != reg)
            return false;
        *value += op.immediate;
        addr -= op.size_bytes;
        reg = op.rs1;
    }
    return true;
}

static void decode_jump(struct instruction *out, const struct code *code, uint64_t addr,
                        struct operation op)
{
    struct operation previous = operation_at(code, addr - 4);
    bool far = op.kind == JUMP_REGISTER && previous.kind == ADD_TO_PC && previous.rd == op.rs1;
    if (far)
        out->target_addr += previous.immediate - 4;
    // A PLT entry links in t1, and jumps through t3 as the PLT's header does.
    bool in_plt = op.rs1 == T3 && (op.rd == T1 || code_matches(code, addr - 4, "83b28200"));
    // glibc's lazy binder pops its frame and jumps through t1: addi sp,sp,N; jr t1.
    bool binds = op.rs1 == T1 &&
                 (code_matches(code, addr - 2, "??61") && operation_at(code, addr - 2).rd == SP);
    if (op.rd == RA) {
        out->flow = FLOW_CALL;
        instruction_clobber(out, TRACKED_RETURN);
    } else if (op.kind == JUMP || far) {
        // A link in t0 calls the shared prologues of -msave-restore, which move SP.
        out->flow = op.rd == ZERO ? FLOW_JUMP : FLOW_UNKNOWN;
    } else {
        out->flow =
            (op.rd == ZERO && (op.rs1 == RA || binds)) || in_plt ? FLOW_RETURN : FLOW_UNKNOWN;
        out->is_computed = out->flow == FLOW_UNKNOWN && op.rd == ZERO;
    }
}

struct instruction instruction_decode_riscv64(const struct code *code, uint64_t addr)
{
    struct operation op = operation_at(code, addr);
    struct instruction out = {.size_bytes = op.size_bytes, .target_addr = addr + op.immediate};
    enum tracked to = track(op.rd), base = track(op.rs1);
    int64_t amount;
    if (op.kind == INVALID) {
        out.flow = FLOW_UNKNOWN;
    } else if (op.kind == JUMP || op.kind == JUMP_REGISTER) {
        decode_jump(&out, code, addr, op);
    } else if (op.kind == BRANCH) {
        out.flow = FLOW_BRANCH;
        // It closes a stack-probing loop, which moves SP an unknown number of times.
        if (op.rs1 == SP || op.rs2 == SP)
            instruction_clobber(&out, TRACKED_SP);
    } else if (op.kind == STORE && track(op.rs2) != TRACKED_OTHER) {
        instruction_add(&out, (struct effect){EFFECT_STORE, track(op.rs2), base, op.immediate});
    } else if (to == TRACKED_OTHER) {
        return out;
    } else if (op.kind == LOAD) {
        instruction_add(&out, (struct effect){EFFECT_LOAD, to, base, op.immediate});
    } else if (op.kind == ADD_IMMEDIATE) {
        instruction_set(&out, to, base, op.immediate);
    } else if ((op.kind == ADD || op.kind == SUBTRACT) &&
               find_constant(code, addr, op.rs2, &amount)) {
        instruction_set(&out, to, base, op.kind == ADD ? amount : -amount);
    } else {
        instruction_clobber(&out, to);
    }
    return out;
}
