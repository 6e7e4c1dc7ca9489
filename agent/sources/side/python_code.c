#include "agent/sources/side/python_code.h"

#include <sys/param.h>

enum {
    MAX_CHARACTERS = 255, // of a name or a path
    MAX_TABLE_BYTES = 64 << 10,
    CODE_BYTES = 184,
    // In words.
    OBJECT_TYPE = 1,
    OBJECT_LENGTH = 2,
    BYTES_DATA = 4,
    TEXT_STATE = 4,
    ASCII_DATA = 6,
    WIDE_DATA = 9,
};

// Byte offsets in a PyCodeObject.
struct layout {
    unsigned first_line, instructions, file, name, lines;
};

static struct layout layout_of(const struct python *python, unsigned word)
{
    unsigned old = roundup(2 * word + 28, word), new = 6 * word + 48;
    return python->minor < 11
               ? (struct layout){2 * word + 24, old, old + 7 * word, old + 8 * word, old + 9 * word}
               : (struct layout){6 * word + 24, new + 11 * word, new + 2 * word, new + 4 * word,
                                 new + 5 * word};
}

static char *put_utf8(char *out, uint32_t code)
{
    int more = (code > 0x7f) + (code > 0x7ff) + (code > 0xffff);
    *out++ = more ? 0xff80 >> more | code >> 6 * more : code < ' ' ? '?' : code;
    while (more--)
        *out++ = 0x80 | (code >> 6 * more & 0x3f);
    return out;
}

// Returns the end of what it wrote, or NULL if there is no string.
static char *read_text(const struct side_reader *reader, const struct python *python,
                       uintptr_t addr, char *out)
{
    size_t word = reader->word_size;
    uint8_t bytes[8 * WIDE_DATA + 4 * MAX_CHARACTERS];
    struct {
        unsigned interned : 2, kind : 3, is_compact : 1, is_ascii : 1;
    } state;
    side_read(reader, addr, bytes, sizeof bytes);
    memcpy(&state, bytes + TEXT_STATE * word, sizeof state);
    if (side_word(reader, bytes, OBJECT_TYPE * word) != python->text_type_addr ||
        !state.is_compact || state.kind - 1u > 3)
        return NULL;
    struct cursor in =
        cursor_over(bytes + (state.is_ascii ? ASCII_DATA : WIDE_DATA) * word,
                    4 * (size_t)MAX_CHARACTERS, __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
    size_t length = side_word(reader, bytes, OBJECT_LENGTH * word);
    for (size_t left = MIN(length, MAX_CHARACTERS); left--;)
        out = put_utf8(out, cursor_uint(&in, state.kind));
    return out;
}

// Pairs of steps, in bytes of code and in lines. From 3.10 on a line's step comes before its
// code's.
static int32_t line_by_pairs(struct cursor table, uint32_t offset, bool is_new)
{
    int32_t line = 0;
    for (uint32_t end = 0; table.left >= 2 && end <= offset;) {
        end += cursor_uint(&table, 1);
        int8_t step = (int8_t)cursor_uint(&table, 1);
        line += (is_new ? step != INT8_MIN : end <= offset) ? step : 0;
    }
    return line;
}

// Each entry begins with a byte that has its top bit set, and has its kind and its length.
static int32_t line_by_locations(struct cursor table, uint32_t offset)
{
    int32_t line = 0;
    for (uint32_t end = 0; table.left && end <= offset;) {
        unsigned head = cursor_uint(&table, 1), kind = head >> 3 & 15;
        end += 2 * ((head & 7) + 1);
        line += kind >= 10 && kind <= 12 ? kind - 10 : 0;
        uint32_t step = 0;
        for (unsigned shift = 0, byte = 64; (kind == 13 || kind == 14) && byte & 64 && shift < 30;
             shift += 6)
            step |= ((byte = cursor_uint(&table, 1)) & 63) << shift;
        line += step & 1 ? -(step >> 1) : step >> 1;
        while (table.left && *table.next < 0x80)
            cursor_take(&table, 1);
    }
    return line;
}

static int32_t read_line_step(const struct side_reader *reader, const struct python *python,
                              uintptr_t table_addr, uint32_t offset)
{
    static uint8_t bytes[MAX_TABLE_BYTES];
    size_t word = reader->word_size;
    size_t size = side_read_word(reader, table_addr + OBJECT_LENGTH * word);
    size = MIN(size, sizeof bytes);
    struct cursor table =
        cursor_over(bytes, side_read(reader, table_addr + BYTES_DATA * word, bytes, size), false);
    return python->minor < 11 ? line_by_pairs(table, offset, python->minor == 10)
                              : line_by_locations(table, offset);
}

bool python_code_read(const struct side_reader *reader, const struct python *python,
                      uintptr_t code_addr, uintptr_t position, struct python_place *place)
{
    size_t word = reader->word_size;
    struct layout layout = layout_of(python, word);
    uint8_t code[CODE_BYTES], again[CODE_BYTES];
    side_read(reader, code_addr, code, sizeof code);
    if (side_word(reader, code, OBJECT_TYPE * word) != python->code_type_addr)
        return false;
    char text[2 * (4 * MAX_CHARACTERS + 1)];
    char *end = read_text(reader, python, side_word(reader, code, layout.name), text);
    if (!end)
        return false;
    *end++ = '\n';
    if (!(end = read_text(reader, python, side_word(reader, code, layout.file), end)))
        return false;
    *end = '\0';
    uintptr_t first_addr = python->minor < 11
                               ? side_word(reader, code, layout.instructions) + BYTES_DATA * word
                               : code_addr + layout.instructions;
    int32_t offset = python->minor < 11 ? position << (python->minor == 10) : position - first_addr;
    uint32_t first_line;
    memcpy(&first_line, code + layout.first_line, sizeof first_line);
    int32_t step =
        offset < 0 ? 0
                   : read_line_step(reader, python, side_word(reader, code, layout.lines), offset);
    // Had it been freed meanwhile, its strings' memory could hold the program's data by now.
    side_read(reader, code_addr, again, sizeof again);
    intptr_t references = side_word(reader, again, 0);
    if (references <= 0 || references > INT32_MAX ||
        memcmp(code + layout.file, again + layout.file, layout.lines - layout.file) != 0)
        return false;
    *place = (struct python_place){side_frames_function(reader->frames, text, first_line),
                                   first_line + step, first_addr + offset};
    return place->function;
}
