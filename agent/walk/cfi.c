#include "agent/walk/cfi.h"

enum {
    // With an operand in their low six bits.
    CFA_ADVANCE = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,

    CFA_NOP = 0x00,
    CFA_ADVANCE_1 = 0x02,
    CFA_ADVANCE_2 = 0x03,
    CFA_ADVANCE_4 = 0x04,
    CFA_OFFSET_EXTENDED = 0x05,
    CFA_RESTORE_EXTENDED = 0x06,
    CFA_UNDEFINED = 0x07,
    CFA_REGISTER = 0x09,
    CFA_REMEMBER = 0x0a,
    CFA_RECALL = 0x0b,
    CFA_DEFINE = 0x0c,
    CFA_DEFINE_REGISTER = 0x0d,
    CFA_DEFINE_OFFSET = 0x0e,
    CFA_SIGN_RETURN = 0x2d, // arm64's
    CFA_ARGUMENTS_SIZE = 0x2e,

    RELATIVE_4_BYTES = 0x1b, // how every toolchain writes a function's address
    MAX_REMEMBERED = 4,
    MAX_FRAME_BYTES = 1 << 26,
};

static void set_slot(const struct cfi_common *common, struct frame_rule *rule, uint64_t column,
                     int16_t return_slot, int16_t fp_slot)
{
    if (column == common->return_column)
        rule->return_slot = return_slot;
    if (column == common->fp_column)
        rule->fp_slot = fp_slot;
    if (column == common->sp_column)
        rule->kind = FRAME_OTHER;
}

// Gives the rule that holds `left_bytes` on.
static struct frame_rule run(const struct cfi_common *common, struct cursor in, int64_t left_bytes)
{
    struct frame_rule rule = common->first, remembered[MAX_REMEMBERED];
    for (unsigned depth = 0; in.left && !in.failed && left_bytes >= 0;) {
        unsigned byte = cursor_uint(&in, 1), code = byte & CFA_RESTORE ?: byte;
        bool has_number = (code >= CFA_OFFSET_EXTENDED && code <= CFA_REGISTER) ||
                          (code >= CFA_DEFINE && code <= CFA_DEFINE_OFFSET) ||
                          code == CFA_ARGUMENTS_SIZE;
        uint64_t number = has_number ? cursor_varint(&in) : byte & ~CFA_RESTORE;
        int64_t slot = SLOT_UNDEFINED;
        switch (code) {
        case CFA_ADVANCE_1:
        case CFA_ADVANCE_2:
        case CFA_ADVANCE_4:
            number = cursor_uint(&in, 1 << (code - CFA_ADVANCE_1));
            // fall through
        case CFA_ADVANCE:
            left_bytes -= (int64_t)number * common->code_unit;
            break;
        case CFA_OFFSET:
        case CFA_OFFSET_EXTENDED:
        case CFA_REGISTER:
            slot = (int64_t)(cursor_varint(&in) * common->data_unit);
            slot = code != CFA_REGISTER && slot < 0 && slot >= INT16_MIN ? slot : SLOT_ELSEWHERE;
            // fall through
        case CFA_UNDEFINED:
            set_slot(common, &rule, number, slot, slot);
            break;
        case CFA_RESTORE:
        case CFA_RESTORE_EXTENDED:
            set_slot(common, &rule, number, common->first.return_slot, common->first.fp_slot);
            break;
        case CFA_REMEMBER:
            if (!(in.failed = depth == MAX_REMEMBERED))
                remembered[depth++] = rule;
            break;
        case CFA_RECALL:
            if (!(in.failed = !depth))
                rule = remembered[--depth];
            break;
        case CFA_DEFINE:
        case CFA_DEFINE_REGISTER:
            rule.kind = number == common->sp_column   ? FRAME_BY_SP
                        : number == common->fp_column ? FRAME_BY_FP
                                                      : FRAME_OTHER;
            if (code == CFA_DEFINE_REGISTER)
                break;
            number = cursor_varint(&in);
            // fall through
        case CFA_DEFINE_OFFSET:
            in.failed |= number > MAX_FRAME_BYTES;
            rule.size_bytes = number;
            break;
        default:
            in.failed |= code != CFA_NOP && code != CFA_SIGN_RETURN && code != CFA_ARGUMENTS_SIZE;
        }
    }
    if (in.failed || !rule.kind)
        rule.kind = FRAME_OTHER;
    return rule;
}

// "zR", or with exceptions "zPLR". The data for the R comes last in both.
struct cfi_common cfi_read_common(struct arch_frames frames, struct cursor in)
{
    if (cursor_uint(&in, 4) != 0 || (cursor_uint(&in, 2) | 2) != ('z' << 8 | 3))
        return (struct cfi_common){0};
    cursor_take_if(&in, 2, 'L' << 8 | 'P');
    uint64_t fields = cursor_uint(&in, 6), size = fields >> 40;
    const uint8_t *data = cursor_take(&in, size);
    // Each is a LEB128 number of one byte.
    if (!data || (fields & 0x80808080ffff) != 'R' || !size || data[size - 1] != RELATIVE_4_BYTES)
        return (struct cfi_common){0};
    struct cfi_common common = {fields >> 16,
                                fields >> 32,
                                frames.sp_column,
                                frames.fp_column,
                                (int8_t)(fields >> 24 << 1) / 2,
                                {0}};
    common.first = run(&common, in, 0);
    return common;
}

struct frame_rule cfi_find_rule(const struct cfi_common *common, struct cursor in,
                                uint32_t offset_in_function)
{
    cursor_take(&in, 4); // its address
    in.failed |= offset_in_function >= cursor_uint(&in, 4) || !common->code_unit;
    cursor_take(&in, cursor_varint(&in));
    struct frame_rule rule = run(common, in, offset_in_function);
    if (rule.return_slot == SLOT_UNDEFINED && rule.kind != FRAME_OTHER)
        rule.kind = FRAME_ROOT;
    return rule;
}
