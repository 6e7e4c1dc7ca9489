// Runs a function on untrusted text in a child process, which dies if the function takes too long.
#pragma once

#include <glib.h>

enum {
    GUARDED_MAX_BYTES = 1 << 17
};

// It must depend on its argument alone, and append at most GUARDED_MAX_BYTES.
typedef void guarded_function(const char *text, GString *out);

// Appends what `function` does, or nothing if it failed. One child serves all calls, from any
// thread, and ends with this process.
void guarded_call(guarded_function *function, const char *text, GString *out);
