#include "host/symbols/languages/cxx.h"

#include <stdlib.h>
#include <string.h>

#include "host/base/on_demand.h"
#include "host/symbols/languages/guarded_call.h"

#define LIBRARY "libstdc++.so.6"

enum {
    MAX_SYMBOL_BYTES = 1024, // libstdc++ refuses longer ones
    MAX_TEXT_BYTES = GUARDED_MAX_BYTES / 2 - 1,
    MAX_SAFE_DOUBLINGS = 14,
};

// NOLINTNEXTLINE(bugprone-reserved-identifier): <cxxabi.h> is for C++ only
char *__cxa_demangle(const char *symbol, char *buffer, size_t *size, int *status);

static char *expand(const char *symbol, size_t length)
{
    g_autofree char *start = g_strndup(symbol, length);
    g_autofree char *text = ON_DEMAND(LIBRARY, __cxa_demangle)(start, NULL, NULL, NULL);
    return text && strlen(text) <= MAX_TEXT_BYTES ? g_steal_pointer(&text) : NULL;
}

// A function's symbol without its parameters is a valid symbol too, and demangles to its name.
static char *expand_name(const char *symbol)
{
    bool ends_in_e = symbol[2] == 'N';
    for (size_t length = 3, whole = strlen(symbol); length <= whole; length++) {
        g_autofree char *name =
            !ends_in_e || symbol[length - 1] == 'E' ? expand(symbol, length) : NULL;
        if (name && symbol[length] != 'I' && symbol[length] != 'B') // template arguments, ABI tags
            return g_steal_pointer(&name);
        ends_in_e |= name && symbol[length] == 'I';
    }
    return NULL;
}

static size_t length_without_qualifiers(const char *name)
{
    static const char *const words[] = {" const", " volatile", " restrict", " &", " &&"};
    size_t length = strlen(name);
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
        size_t size = strlen(words[i]);
        // The last of "operator char const" belongs to the type, but then no qualifier is mangled.
        if (length > size && memcmp(name + length - size, words[i], size) == 0) {
            length -= size;
            i = -1;
        }
    }
    return length;
}

// The return type stands before the name, or around it: "void (*find<int>(int))(char)".
static const char *find_parameters(const char *text, const char *name, size_t *length)
{
    for (const char *at = text; (at = strstr(at, name)); at++) {
        const char *start = at + strlen(name), *end = start;
        if (*start != '(' || (at > text && !strchr(" *&", at[-1])))
            continue;
        for (int depth = 0; *end && (end == start || depth); end++)
            depth += (*end == '(') - (*end == ')');
        *length = end - start;
        return start;
    }
    return NULL;
}

// Appends both names, with a NUL between them, or else nothing.
static void write_names(const char *symbol, GString *out)
{
    g_autofree char *text = expand(symbol, strlen(symbol));
    bool is_special = symbol[2] == 'T' || symbol[2] == 'G'; // a thunk, a table or a guard
    g_autofree char *qualified = is_special ? g_strdup(text) : text ? expand_name(symbol) : NULL;
    if (!qualified)
        return;
    // The name alone has the qualifiers of a member function after it. Its own end may look alike.
    size_t shortest = is_special ? strlen(qualified) : length_without_qualifiers(qualified);
    for (size_t end = shortest; end <= strlen(qualified); end++) {
        g_autofree char *name = g_strndup(qualified, end);
        size_t length;
        const char *parameters = is_special ? NULL : find_parameters(text, name, &length);
        if (parameters) {
            g_string_append_printf(out, "%s%c%s%.*s%s", name, 0, name, (int)length, parameters,
                                   qualified + end);
            return;
        }
    }
    g_string_append_printf(out, "%s%c%s", qualified, 0, text);
}

// Each reference to an earlier part, such as S0_ or T_, can double the text, and the expansion of a
// pack can do more. This counts whatever looks like one, even within an identifier.
static unsigned count_doublings(const char *symbol)
{
    unsigned count = 0;
    for (const char *at = symbol; *at; at++) {
        if (*at == 'S' || *at == 'T')
            count += at[1 + strspn(at + 1, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")] == '_';
        else if (*at == 'D' || *at == 's')
            count += at[1] == 'p' ? 5 : 0;
    }
    return count;
}

bool cxx_demangle(const char *symbol, GString *name, GString *full_name)
{
    if (!g_str_has_prefix(symbol, "_Z") || strlen(symbol) > MAX_SYMBOL_BYTES)
        return false;
    g_autoptr(GString) both = g_string_new("");
    // A short symbol can stand for terabytes, and nothing stops __cxa_demangle once it has begun.
    if (count_doublings(symbol) <= MAX_SAFE_DOUBLINGS) {
        write_names(symbol, both);
    } else {
        free(expand("", 0)); // loads the library, which is not safe after a fork
        guarded_call(write_names, symbol, both);
    }
    if (!both->len)
        return false;
    g_string_assign(name, both->str);
    g_string_assign(full_name, both->str + name->len + 1);
    return true;
}
