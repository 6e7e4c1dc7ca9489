#include "host/symbols/languages/demangle.h"

#include <string.h>

#include "host/symbols/languages/cxx.h"
#include "host/symbols/languages/rust.h"

// Copies and fragments of a function. Outlined bodies that a programmer thinks of as separate
// code, such as "._omp_fn.0" and a coroutine's ".resume", keep their suffix.
static const char *const clone_words[] = {
    "constprop",  "isra", "part",   "cold",   "clone",       "lto_priv",
    "localalias", "llvm", "__uniq", "__part", "specialized",
};

static bool is_clone_word(const char *word, size_t length)
{
    for (size_t i = 0; i < G_N_ELEMENTS(clone_words); i++)
        if (strlen(clone_words[i]) == length && memcmp(clone_words[i], word, length) == 0)
            return true;
    return false;
}

size_t demangle_length_without_clone(const char *symbol)
{
    size_t kept = strlen(symbol);
    // Go's "main.part" is a function of its own; a compiler's words, but for these, are numbered.
    bool numbered = false;
    for (size_t end = kept;;) {
        const char *dot = memrchr(symbol, '.', end);
        if (!dot || dot == symbol)
            return kept;
        const char *word = dot + 1;
        size_t length = symbol + end - word;
        bool is_number = length && strspn(word, "0123456789") == length;
        bool stands_alone = g_str_has_prefix(word, "cold") || g_str_has_prefix(word, "localalias");
        end = dot - symbol;
        if (is_clone_word(word, length) && (numbered || stands_alone))
            kept = end;
        else if (!is_number)
            return kept;
        numbered = is_number;
    }
}

static bool demangle_rust(const char *symbol, GString *name, GString *full_name)
{
    if (!rust_demangle_v0(symbol, name) &&
        !rust_demangle_legacy(symbol, g_string_truncate(name, 0)))
        return false;
    g_string_assign(full_name, name->str);
    return true;
}

static bool demangle_cxx(const char *symbol, GString *name, GString *full_name)
{
    const char *suffix = strchrnul(symbol, '.');
    g_autofree char *mangled = g_strndup(symbol, suffix - symbol);
    if (!cxx_demangle(mangled, name, full_name))
        return false;
    // LLVM tells apart local functions of one name by a bare number when it merges modules.
    if (suffix[strspn(suffix, ".0123456789")]) {
        g_string_append(name, suffix);
        g_string_append(full_name, suffix);
    }
    return true;
}

// gfortran's "__heat_MOD_solve" is the procedure solve of the module heat.
static bool demangle_fortran(const char *symbol, GString *name, GString *full_name)
{
    const char *middle = strstr(symbol, "_MOD_");
    if (!g_str_has_prefix(symbol, "__") || !g_ascii_islower(symbol[2]) || !middle ||
        g_ascii_isupper(middle[5]) || !middle[5])
        return false;
    g_string_printf(name, "%.*s::%s", (int)(middle - symbol - 2), symbol + 2, middle + 5);
    g_string_assign(full_name, name->str);
    return true;
}

bool demangle(GStringChunk *strings, const char *symbol, struct function_name *result)
{
    const char *plt = g_str_has_suffix(symbol, "@plt") ? "@plt" : "";
    g_autofree char *bare = g_strndup(symbol, strlen(symbol) - strlen(plt));
    bare[demangle_length_without_clone(bare)] = '\0';

    g_autoptr(GString) name = g_string_new(NULL);
    g_autoptr(GString) full_name = g_string_new(NULL);
    // Rust first: its legacy symbols are valid C++ ones too.
    bool mangled = demangle_rust(bare, name, full_name) || demangle_cxx(bare, name, full_name) ||
                   demangle_fortran(bare, name, full_name);
    if (!mangled) {
        g_string_assign(name, bare);
        g_string_assign(full_name, bare);
    }
    result->name = g_string_chunk_insert_const(strings, g_string_append(name, plt)->str);
    result->full_name = g_string_chunk_insert_const(strings, g_string_append(full_name, plt)->str);
    return mangled;
}
