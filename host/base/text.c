#include "host/base/text.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_FILE_BYTES = 256 << 20 // since a device may have no end
};

static bool is_printable(gunichar character)
{
    GUnicodeType type = g_unichar_type(character);
    // XML allows neither of the last two characters of a plane.
    return (character & 0xfffe) != 0xfffe && type != G_UNICODE_CONTROL &&
           type != G_UNICODE_FORMAT && type != G_UNICODE_LINE_SEPARATOR &&
           type != G_UNICODE_PARAGRAPH_SEPARATOR;
}

size_t text_plain_length(const char *text)
{
    size_t length = 0;
    while (text[length] >= ' ' && text[length] <= '~')
        length++;
    return length;
}

char *text_printable(const char *text)
{
    if (!text[text_plain_length(text)])
        return g_strdup(text);
    GString *out = g_string_sized_new(strlen(text));
    while (*text) {
        gunichar character = g_utf8_get_char_validated(text, -1);
        if (g_unichar_validate(character) && is_printable(character)) {
            g_string_append_unichar(out, character);
            text = g_utf8_next_char(text);
        } else {
            g_string_append_printf(out, "\\x%02x", (unsigned char)*text++);
        }
    }
    return g_string_free(out, false);
}

bool text_contains(const char *text, const char *part)
{
    g_autofree char *shown = text_printable(text);
    return strcasestr(shown, part);
}

static size_t character_width(const char *text)
{
    gunichar character = g_utf8_get_char(text);
    return g_unichar_iszerowidth(character) ? 0 : 1 + g_unichar_iswide(character);
}

size_t text_width(const char *text)
{
    size_t width = text_plain_length(text);
    for (text += width; *text; text = g_utf8_next_char(text))
        width += character_width(text);
    return width;
}

char *text_shorten(const char *text, size_t width)
{
    size_t left = text_width(text);
    if (left <= width)
        return g_strdup(text);
    size_t room = width - MIN(width, 3), used = 0;
    const char *head_end = text;
    for (; used + character_width(head_end) <= room / 2; head_end = g_utf8_next_char(head_end))
        used += character_width(head_end);
    const char *tail = text;
    for (; left > room - used; tail = g_utf8_next_char(tail))
        left -= character_width(tail);
    return g_strdup_printf("%.*s...%s", (int)(head_end - text), text, tail);
}

void text_wrap(GString *out, const char *text, const char *first, const char *rest, size_t width)
{
    g_auto(GStrv) words = g_strsplit(text, " ", -1);
    g_string_append(out, first);
    size_t used = text_width(first);
    for (char **word = words; *word; word++) {
        size_t size = text_width(*word);
        if (word != words && used + 1 + size > width) {
            g_string_append_printf(out, "\n%s", rest);
            used = text_width(rest);
        } else if (word != words) {
            g_string_append_c(out, ' ');
            used++;
        }
        g_string_append(out, *word);
        used += size;
    }
    g_string_append_c(out, '\n');
}

// Not g_format_size, which puts a no-break space before the unit.
char *text_quote(const char *word)
{
    bool is_plain =
        *word && !word[strspn(word, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "+,-./:=@_")];
    return is_plain ? g_strdup(word) : g_shell_quote(word);
}

char *text_of_bytes(double bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    for (; fabs(bytes) >= 1024 && unit + 1 < G_N_ELEMENTS(units); unit++)
        bytes /= 1024;
    return g_strdup_printf("%.*f %s", unit > 0, bytes, units[unit]);
}

bool text_to_number(const char *text, double *number)
{
    char *end;
    *number = g_ascii_strtod(text, &end);
    return end != text && !*end && isfinite(*number);
}

bool text_to_bool(const char *text, bool *value)
{
    static const char *const words[] = {"false", "true", "off", "on", "no", "yes", "0", "1"};
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        if (g_ascii_strcasecmp(text, words[i]) == 0) {
            *value = i % 2;
            return true;
        }
    return false;
}

char **text_split_lines(const char *text)
{
    text += g_str_has_prefix(text, "\xef\xbb\xbf") ? 3 : 0;
    g_autoptr(GString) plain = g_string_new(NULL);
    for (; *text; text++)
        if (*text != '\r' || text[1] != '\n')
            g_string_append_c(plain, *text == '\r' ? '\n' : *text);
    g_string_truncate(plain, plain->len - g_str_has_suffix(plain->str, "\n"));
    return g_strsplit_set(plain->str, "\n", -1);
}

char **text_read_lines(const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    size_t count = 0;
    bool is_cut = false;
    for (int byte; (byte = getc(file)) != EOF && ++count <= MAX_FILE_BYTES;) {
        is_cut = byte != '\n' && byte != '\r' && (is_cut || !byte);
        if (!is_cut)
            g_string_append_c(text, (char)byte);
    }
    int failure = ferror(file) ? errno : count > MAX_FILE_BYTES ? EFBIG : 0;
    fclose(file);
    errno = failure;
    return failure ? NULL : text_split_lines(text->str);
}
