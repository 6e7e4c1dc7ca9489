// Rust's older symbols: a C++ nested name that ends in a hash, with escapes for punctuation.
#include <stdlib.h>
#include <string.h>

#include "host/symbols/languages/rust.h"

enum {
    HASH_DIGITS = 16,
    LEAST_DISTINCT_DIGITS = 5, // fewer suggest a C++ name that only looks like a hash
};

static bool is_hash(const char *text, size_t length)
{
    if (length != 1 + HASH_DIGITS || *text != 'h' ||
        strspn(text + 1, "0123456789abcdef") < HASH_DIGITS)
        return false;
    unsigned seen = 0;
    for (size_t i = 1; i < length; i++)
        seen |= 1u << g_ascii_xdigit_value(text[i]);
    return __builtin_popcount(seen) >= LEAST_DISTINCT_DIGITS;
}

// The character that the text between two dollar signs stands for, or 0.
static gunichar unescape(const char *code, size_t length)
{
    static const char *const escapes[] = {"@SP", "*BP", "&RF", "<LT", ">GT", "(LP", ")RP", ",C"};
    for (size_t i = 0; i < G_N_ELEMENTS(escapes); i++)
        if (strlen(escapes[i] + 1) == length && memcmp(escapes[i] + 1, code, length) == 0)
            return *escapes[i];
    if (*code != 'u' || length > 7 || strspn(code + 1, "0123456789abcdef") + 1 != length)
        return 0;
    gunichar character = strtoul(code + 1, NULL, 16);
    return g_unichar_validate(character) && !g_unichar_iscntrl(character) ? character : 0;
}

static void append_part(GString *out, const char *at, const char *end)
{
    at += end - at > 1 && at[0] == '_' && at[1] == '$';
    while (at < end) {
        const char *close = *at == '$' ? memchr(at + 1, '$', end - at - 1) : NULL;
        gunichar character = close ? unescape(at + 1, close - at - 1) : 0;
        if (character) {
            g_string_append_unichar(out, character);
            at = close + 1;
        } else if (end - at > 1 && at[0] == '.' && at[1] == '.') {
            g_string_append(out, "::");
            at += 2;
        } else {
            g_string_append_c(out, *at++);
        }
    }
}

bool rust_demangle_legacy(const char *symbol, GString *out)
{
    if (!g_str_has_prefix(symbol, "_ZN") || !strstr(symbol, "17h"))
        return false;
    const char *at = symbol + 3;
    for (bool is_first = true; g_ascii_isdigit(*at); is_first = false) {
        char *part;
        size_t length = strtoul(at, &part, 10);
        if (!length || strnlen(part, length) < length)
            return false;
        at = part + length;
        if (*at == 'E')
            return !is_first && is_hash(part, length) && (!at[1] || at[1] == '.');
        append_part(g_string_append(out, is_first ? "" : "::"), part, at);
    }
    return false;
}
