#include "host/link/ssh/patterns.h"

#include <glib.h>

bool patterns_match(char *const *patterns, const char *text)
{
    g_autofree char *folded_text = g_ascii_strdown(text, -1);
    bool matched = false;
    for (; *patterns; patterns++) {
        bool negated = **patterns == '!';
        g_autofree char *pattern = g_ascii_strdown(*patterns + negated, -1);
        if (!g_pattern_match_simple(pattern, folded_text))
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
