#include "host/base/runtime.h"

#include <glib.h>
#include <string.h>

#include "proto/format.h"

bool runtime_has_module(const char *name)
{
    static const char *const prefixes[] = {"[vdso]", "ld-linux", "ld-musl", "ld-uClibc",
                                           PROBE_PREFIX};
    // Each is followed by ".so" or by a version, as in libc-2.31.so.
    static const char *const stems[] = {
        "ld",        "ld64",   "libc",      "libuClibc",  "libm",        "libmvec",
        "libdl",     "librt",  "libgcc_s",  "libpthread", "libgomp",     "libomp",
        "libstdc++", "libc++", "libc++abi", "libiomp5",   "libgfortran",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (g_str_has_prefix(name, prefixes[i]))
            return true;
    size_t length = strcspn(name, ".-");
    if (name[length] == '-' ? !g_ascii_isdigit(name[length + 1]) : !name[length])
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(stems); i++)
        if (strncmp(name, stems[i], length) == 0 && !stems[i][length])
            return true;
    return false;
}

bool runtime_has_function(const char *name)
{
    static const char *const prefixes[] = {"std::",
                                           "__gnu_cxx::",
                                           "__gthread_",
                                           "core::",
                                           "alloc::",
                                           "_IO_",
                                           "__stdio_",
                                           "__libc_do_syscall",
                                           "__syscall_cancel",
                                           "__internal_syscall_cancel"};
    // A static program has the C library's ways to a file within it.
    static const char *const of_files[] = {
        "read",     "write",  "pread",     "pwrite",       "readv", "writev", "preadv",
        "pwritev",  "recv",   "recvfrom",  "recvmsg",      "send",  "sendto", "sendmsg",
        "sendfile", "fsync",  "fdatasync", "msync",        "fread", "fwrite", "fgets",
        "fputs",    "fflush", "fclose",    "new_do_write", NULL};
    if (g_strv_contains(of_files, name))
        return true;
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (g_str_has_prefix(name, prefixes[i]))
            return true;
    return false;
}

bool runtime_is_openmp(const char *module)
{
    return g_str_has_prefix(module, "libgomp") || g_str_has_prefix(module, "libomp") ||
           g_str_has_prefix(module, "libiomp5");
}
