#include "host/link/stream/stderr_tail.h"

#include <stdbool.h>
#include <string.h>

void stderr_tail_append(struct stderr_tail *stderr_tail, const void *bytes, size_t length)
{
    size_t added = MIN(length, sizeof stderr_tail->bytes);
    g_mutex_lock(&stderr_tail->lock);
    size_t kept = MIN(stderr_tail->length, sizeof stderr_tail->bytes - added);
    memmove(stderr_tail->bytes, stderr_tail->bytes + stderr_tail->length - kept, kept);
    memcpy(stderr_tail->bytes + kept, (const char *)bytes + length - added, added);
    stderr_tail->length = kept + added;
    g_mutex_unlock(&stderr_tail->lock);
}

char *stderr_tail_text(struct stderr_tail *stderr_tail)
{
    g_mutex_lock(&stderr_tail->lock);
    // A full tail starts in the middle of a line.
    const char *cut = stderr_tail->length == sizeof stderr_tail->bytes
                          ? memchr(stderr_tail->bytes, '\n', sizeof stderr_tail->bytes / 2)
                          : NULL;
    size_t start = cut ? cut - stderr_tail->bytes : 0;
    g_autofree char *text = printable_line(stderr_tail->bytes + start, stderr_tail->length - start);
    g_mutex_unlock(&stderr_tail->lock);
    return *text ? g_steal_pointer(&text) : NULL;
}

char *printable_line(const char *bytes, size_t length)
{
    g_autofree char *valid = g_utf8_make_valid(bytes, length);
    g_auto(GStrv) lines = g_strsplit_set(valid, "\r\n", -1);
    GString *text = g_string_new(NULL);
    for (char **line = lines; *line; line++) {
        if (*g_strstrip(*line) && text->len)
            g_string_append(text, "; ");
        for (const char *at = *line; *at; at = g_utf8_next_char(at)) {
            gunichar character = g_utf8_get_char(at);
            g_string_append_unichar(text, g_unichar_isprint(character) ? character : '?');
        }
        if (g_str_has_suffix(text->str, "."))
            g_string_truncate(text, text->len - 1);
    }
    return g_string_free(text, false);
}
