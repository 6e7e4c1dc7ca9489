#include "host/link/ssh/patterns.h"

#include <glib.h>

// GLib aborts on what is no UTF-8.
bool patterns_match_one(const char *pattern, const char *text)
{
    g_autofree char *valid_pattern = g_utf8_make_valid(pattern, -1),
                    *valid_text = g_utf8_make_valid(text, -1);
    return g_pattern_match_simple(valid_pattern, valid_text);
}

bool patterns_match(char *const *patterns, const char *text)
{
    g_autofree char *folded_text = g_ascii_strdown(text, -1);
    bool matched = false;
    for (; *patterns; patterns++) {
        bool negated = **patterns == '!';
        g_autofree char *pattern = g_ascii_strdown(*patterns + negated, -1);
        if (!patterns_match_one(pattern, folded_text))
            continue;
        if (negated)
            return false;
        matched = true;
    }
    return matched;
}

bool patterns_match_list(const char *comma_separated, const char *text)
{
    g_auto(GStrv) patterns = g_strsplit(comma_separated, ",", -1);
    return patterns_match(patterns, text);
}
