// Decodes x86-64 and i386 as far as instruction.h asks: the length of everything, the meaning of
// little.
#include "host/unwind/rules/instruction.h"

#include <string.h>

#include "host/unwind/guess/listing.h"

enum {
    MAX_SIZE = 15,
    RSP = 4,
    RBP = 5,
    NO_BASE = 16
};
enum {
    REX_B = 1,
    REX_X = 2,
    REX_R = 4,
    REX_W = 8
};

// What follows each opcode, sixteen to a row:
//   .  nothing        b  1 byte        w  2 bytes       e  3 bytes    d  4 bytes     q  8 bytes
//   m  ModRM          B  ModRM, 1      z  2 or 4 bytes  Z  ModRM, z   v  2, 4 or 8   x  invalid
static const char one_byte_forms[] = "mmmmbzxxmmmmbzxx"
                                     "mmmmbzxxmmmmbzxx"
                                     "mmmmbzxxmmmmbzxx"
                                     "mmmmbzxxmmmmbzxx"
                                     "xxxxxxxxxxxxxxxx"
                                     "................"
                                     "xxxmxxxxzZbB...."
                                     "bbbbbbbbbbbbbbbb"
                                     "BZxBmmmmmmmmmmmm"
                                     "..........x....."
                                     "qqqq....bz......"
                                     "bbbbbbbbvvvvvvvv"
                                     "BBw.xxBZe.w..bx."
                                     "mmmmxxx.mmmmmmmm"
                                     "bbbbbbbbddxb...."
                                     "x.xx..mm......mm";
static const char two_byte_forms[] = "mmmmx.....x.xmxx"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmxxxxmmmmmmmm"
                                     "......x.xxxxxxxx"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "BBBBmmm.mmxxmmmm"
                                     "dddddddddddddddd"
                                     "mmmmmmmmmmmmmmmm"
                                     "xx.mBmxxxx.mBmmm"
                                     "mmmmmmmmmxBmmmmm"
                                     "mmBmBBBm........"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmx";

struct parts {
    int word_size;
    unsigned rex, map, opcode; // maps 1 to 3 are 0f, 0f38 and 0f3a
    bool short_operand;
    bool is_pc_relative;
    bool direct;      // ModRM names a register, not memory
    unsigned reg, rm; // `rm` is the register, or the base of an address that has no index
    int64_t displacement, immediate;
};

static int64_t read_signed(struct cursor *bytes, unsigned size)
{
    return sign_extend(cursor_uint(bytes, size), 8 * size);
}

static void read_opcode(struct cursor *bytes, struct parts *parts)
{
    unsigned byte = cursor_uint(bytes, 1);
    for (; byte && strchr("\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3", byte);
         byte = cursor_uint(bytes, 1))
        parts->short_operand |= byte == 0x66;
    if (byte >> 4 == 4 && parts->word_size == 8) {
        parts->rex = byte;
        byte = cursor_uint(bytes, 1);
    }
    if (byte == 0x0f) {
        byte = cursor_uint(bytes, 1);
        parts->map = byte == 0x38 ? 2 : byte == 0x3a ? 3 : 1;
        if (parts->map > 1)
            byte = cursor_uint(bytes, 1);
    } else if (byte == 0xc5 || byte == 0xc4 || byte == 0x62) { // VEX and EVEX
        unsigned payload = cursor_uint(bytes, byte == 0xc5 ? 1 : byte == 0xc4 ? 2 : 3);
        parts->map = byte == 0xc5 ? 1 : payload & 7;
        bytes->failed |= parts->map == 0;
        byte = cursor_uint(bytes, 1);
    }
    parts->opcode = byte;
}

static void read_modrm(struct cursor *bytes, struct parts *parts)
{
    unsigned modrm = cursor_uint(bytes, 1), mode = modrm >> 6, base = modrm & 7;
    bool indexed = false;
    parts->direct = mode == 3;
    parts->reg = (modrm >> 3 & 7) | (parts->rex & REX_R ? 8 : 0);
    if (!parts->direct && base == RSP) {
        unsigned sib = cursor_uint(bytes, 1);
        indexed = (sib >> 3 & 7) != RSP || parts->rex & REX_X;
        base = sib & 7;
    }
    bool baseless = mode == 0 && base == RBP;
    parts->is_pc_relative = (modrm & 0xc7) == RBP && parts->word_size == 8;
    if (mode == 1 || mode == 2 || baseless)
        parts->displacement = read_signed(bytes, mode == 1 ? 1 : 4);
    parts->rm = indexed || baseless ? NO_BASE : base | (parts->rex & REX_B ? 8 : 0);
}

static void read_operands(struct cursor *bytes, struct parts *parts)
{
    int form = parts->map == 0   ? one_byte_forms[parts->opcode]
               : parts->map == 1 ? two_byte_forms[parts->opcode]
               : parts->map == 3 ? 'B'
                                 : 'm';
    // On i386 REX prefixes are inc and dec, and an absolute address is shorter.
    if (parts->word_size == 4 && parts->map == 0)
        form = parts->opcode >> 4 == 4 ? '.' : form == 'q' ? 'd' : form;
    bytes->failed |= form == 'x';
    if (strchr("mBZ", form))
        read_modrm(bytes, parts);
    if (parts->map == 0 && (parts->opcode | 1) == 0xf7 && (parts->reg & 7) < 2) // test
        form = parts->opcode == 0xf6 ? 'b' : 'z';

    unsigned z = parts->short_operand && !(parts->rex & REX_W) ? 2 : 4;
    const unsigned sizes[] = {1, 1, 2, 3, 4, 8, z, z, parts->rex & REX_W ? 8 : z};
    const char *forms = "bBwedqzZv", *found = strchr(forms, form);
    if (found)
        parts->immediate = read_signed(bytes, sizes[found - forms]);
}

static enum tracked track(unsigned number)
{
    return number == RSP ? TRACKED_SP : number == RBP ? TRACKED_FP : TRACKED_OTHER;
}

static void add_push(struct instruction *out, const struct parts *parts, enum tracked reg)
{
    instruction_set(out, TRACKED_SP, TRACKED_SP, -parts->word_size);
    if (reg != TRACKED_OTHER)
        instruction_add(out, (struct effect){EFFECT_STORE, reg, TRACKED_SP, 0});
}

static void add_pop(struct instruction *out, const struct parts *parts, enum tracked reg)
{
    instruction_set(out, TRACKED_SP, TRACKED_SP, parts->word_size);
    instruction_add(out, (struct effect){EFFECT_LOAD, reg, TRACKED_SP, -parts->word_size});
}

static void add_call(struct instruction *out)
{
    out->flow = FLOW_CALL;
    // A function that calls has aligned SP, so its return address is not on top. Spoiling that word
    // rejects a path that runs off a call that never returns and into the next function.
    instruction_add(out, (struct effect){EFFECT_STORE, TRACKED_OTHER, TRACKED_SP, 0});
}

static void add_return(struct instruction *out, const struct parts *parts)
{
    out->flow = FLOW_RETURN;
    add_pop(out, parts, TRACKED_RETURN);
}

// i386 code learns its own address by calling the next instruction, or a thunk that returns it.
static void decode_call(struct instruction *out, const struct code *code, const struct parts *parts)
{
    if (parts->word_size == 4 && parts->immediate == 0)
        add_push(out, parts, TRACKED_OTHER);
    else if (parts->word_size == 4 && code_matches(code, out->target_addr, "8b??24 c3"))
        out->flow = FLOW_CALL;
    else
        add_call(out);
}

// Whether a push or a jump through the GOT is there. On i386 that may be relative to ebx.
static bool uses_got(const struct code *code, uint64_t addr, const struct parts *parts, bool push)
{
    return code_matches(code, addr, push ? "ff35" : "ff25") ||
           (parts->word_size == 4 && code_matches(code, addr, push ? "ffb3" : "ffa3"));
}

static void decode_group_ff(struct instruction *out, const struct code *code, uint64_t addr,
                            const struct parts *parts)
{
    unsigned operation = parts->reg & 7;
    if (operation == 2) {
        add_call(out);
    } else if (operation == 6) {
        add_push(out, parts, TRACKED_OTHER);
    } else if (operation == 4 && uses_got(code, addr + out->size_bytes - 6, parts, false)) {
        // A jump through the GOT. In the PLT's header it follows a push, and one in the entry.
        if (addr % 16 != 0 && uses_got(code, addr - 6, parts, true))
            instruction_set(out, TRACKED_SP, TRACKED_SP, 2 * (int64_t)parts->word_size);
        add_return(out, parts);
        out->is_tail_call = true;
    } else if (operation > 1) {
        out->flow = FLOW_UNKNOWN;
        out->is_computed = operation == 4;
    }
}

// Moves and arithmetic on whole registers. Other writes to FP go unnoticed, which is harmless: a
// function that uses it as a general register saves and restores it.
static void decode_data(struct instruction *out, const struct parts *parts)
{
    unsigned opcode = parts->opcode, operation = parts->reg & 7;
    enum tracked reg = track(parts->reg), rm = track(parts->rm);
    bool with_immediate = parts->direct && (opcode == 0x81 || opcode == 0x83);
    bool with_register = opcode < 0x40 && (opcode & 5) == 1;
    if (opcode == 0x8d) { // lea
        instruction_set(out, reg, rm, parts->displacement);
        out->takes_addr = parts->is_pc_relative;
        out->target_addr += parts->displacement;
    } else if (opcode == 0x89 && parts->direct) {
        instruction_set(out, rm, reg, 0);
    } else if (opcode == 0x89 && reg == TRACKED_FP) {
        instruction_add(out, (struct effect){EFFECT_STORE, reg, rm, parts->displacement});
    } else if (opcode == 0x8b) {
        instruction_add(out, (struct effect){parts->direct ? EFFECT_SET : EFFECT_LOAD, reg, rm,
                                             parts->displacement});
    } else if (with_immediate && (operation == 0 || operation == 5)) { // add, sub
        instruction_set(out, rm, rm, operation ? -parts->immediate : parts->immediate);
    } else if (with_immediate || with_register || opcode == 0x87) {
        // Even cmp: it closes a stack-probing loop, which moves SP an unknown number of times.
        if ((parts->direct && rm == TRACKED_SP) || (!with_immediate && reg == TRACKED_SP))
            instruction_clobber(out, TRACKED_SP);
    }
}

static void decode_one_byte(struct instruction *out, const struct code *code, uint64_t addr,
                            const struct parts *parts)
{
    enum tracked in_opcode = track((parts->opcode & 7) | (parts->rex & REX_B ? 8 : 0));
    switch (parts->opcode) {
    case 0x50 ... 0x57:
        add_push(out, parts, in_opcode);
        break;
    case 0x58 ... 0x5f:
        add_pop(out, parts, in_opcode);
        break;
    case 0x68:
    case 0x6a:
    case 0x9c:
        add_push(out, parts, TRACKED_OTHER);
        break;
    case 0x8f:
    case 0x9d:
        add_pop(out, parts, TRACKED_OTHER);
        break;
    case 0x70 ... 0x7f:
    case 0xe0 ... 0xe3:
        out->flow = FLOW_BRANCH;
        break;
    case 0xc3:
        add_return(out, parts);
        break;
    case 0xc9: // leave
        instruction_set(out, TRACKED_SP, TRACKED_FP, 0);
        add_pop(out, parts, TRACKED_FP);
        break;
    case 0xe8:
        decode_call(out, code, parts);
        break;
    case 0xe9:
    case 0xeb:
        out->flow = FLOW_JUMP;
        break;
    case 0xc2:
    case 0xc8:
    case 0xca ... 0xcf:
    case 0xf4:
        out->flow = FLOW_UNKNOWN;
        break;
    case 0xff:
        decode_group_ff(out, code, addr, parts);
        break;
    default:
        if (parts->opcode >> 3 == 0xb8 >> 3 || parts->opcode == 0xc7) { // mov of a constant
            out->takes_addr = true;
            out->target_addr = parts->immediate;
        } else if (parts->word_size == 4 ? !parts->short_operand : parts->rex & REX_W) {
            decode_data(out, parts);
        }
    }
}

static struct instruction decode(const struct code *code, uint64_t addr, int word_size)
{
    struct cursor bytes = code_at(code, addr);
    size_t available = bytes.left = bytes.left < MAX_SIZE ? bytes.left : MAX_SIZE;
    struct parts parts = {.word_size = word_size, .rm = NO_BASE};
    read_opcode(&bytes, &parts);
    read_operands(&bytes, &parts);
    if (bytes.failed)
        return (struct instruction){.size_bytes = 1, .flow = FLOW_UNKNOWN};

    struct instruction out = {.size_bytes = available - bytes.left};
    out.target_addr = addr + out.size_bytes + parts.immediate;
    if (parts.map == 0)
        decode_one_byte(&out, code, addr, &parts);
    else if (parts.map == 1 && parts.opcode >> 4 == 8)
        out.flow = FLOW_BRANCH;
    else if (parts.map == 1 && parts.opcode == 0x0b) // ud2
        out.flow = FLOW_UNKNOWN;
    return out;
}

struct instruction instruction_decode_x86_64(const struct code *code, uint64_t addr)
{
    return decode(code, addr, 8);
}

// Whether SP rises in the next few instructions, before any branch. What follows padding is the
// target of a jump, and pops that path's arguments.
static bool pops_arguments(const struct code *code, uint64_t addr)
{
    for (unsigned i = 0; i < 4; i++) {
        struct instruction next = decode(code, addr, 4);
        if (next.flow != FLOW_NEXT ||
            listing_is_padding(architecture_named("i386")->unwinding, code, addr))
            return false;
        if (next.effect_count && next.effects[0].reg == TRACKED_SP)
            return next.effects[0].offset > 0;
        addr += next.size_bytes;
    }
    return false;
}

struct instruction instruction_decode_i386(const struct code *code, uint64_t addr)
{
    struct instruction out = decode(code, addr, 4);
    // The arguments of a call that never returns stay pushed, and what follows it expects another
    // SP.
    if (out.flow == FLOW_CALL && out.effect_count && !pops_arguments(code, addr + out.size_bytes))
        instruction_clobber(&out, TRACKED_SP);
    return out;
}
