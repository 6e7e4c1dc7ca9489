// Carries the probe into a program that is started with other variables, as by a start script that
// sets LD_PRELOAD anew. That program then sees the variables that it was meant to have, so a script
// that checks them and starts itself again does not loop. Keeps the probe from a program whose
// loader could not use it, and would say so on the application's standard error.
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>

#include "agent/probe/link.h"
#include "agent/probe/lookup.h"
#include "agent/probe/next.h"
#include "agent/probe/program.h"

#define READABLE 4 // R_OK. Its header would declare the functions that are wrapped here.
#define PRELOAD "LD_PRELOAD="
#define SANITIZER "ASAN_OPTIONS="
#define SANITIZER_OPTION "verify_asan_link_order=0"
// Comes first in such an environment, and later takes the places of what was added.
#define MARK "SONDE_ADDED=1"

// All is built on the stack, since this may be a child of vfork.
enum {
    MAX_VARIABLES = 1024,
    MAX_VALUE_BYTES = 4096,
};

extern char **environ;

static const char *own_path;
static bool has_other_rights; // its user or its root directory may have changed

// What follows the prefix, or NULL.
static const char *after(const char *text, const char *prefix)
{
    while (text && *prefix)
        text = *text == *prefix++ ? text + 1 : NULL;
    return text;
}

static const char *value_of(char *const *variables, const char *name)
{
    for (; variables && *variables; variables++)
        if (after(*variables, name))
            return after(*variables, name);
    return "";
}

static bool contains(const char *text, const char *part)
{
    while (*text && !after(text, part))
        text++;
    return *text;
}

static size_t length_of(const char *text)
{
    size_t length = 0;
    while (text[length])
        length++;
    return length;
}

static char *join(char *room, const char *name, const char *first, const char *others)
{
    const char *parts[] = {name, first, *others ? ":" : "", others};
    char *end = room;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        for (const char *at = parts[i]; *at;)
            *end++ = *at++;
    *end = '\0';
    return room;
}

// Every way to start a program takes its variables last.
typedef long starter(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

struct start {
    starter *function;
    enum {
        BY_PATH,
        BY_NAME,
        BY_DESCRIPTOR
    } lookup;
    uintptr_t program;
    unsigned count;
    uintptr_t words[6];
    starter *general; // for other variables, if `function` can take only the process's own
};

static bool has_probe(char *const *variables)
{
    return own_path && contains(value_of(variables, PRELOAD), own_path);
}

// NULL unless allocations are being tracked.
static struct link *heap_link(void)
{
    struct link *link = link_root ? link_root->ready : NULL;
    return link && link->heap && link->shared->mode ? link : NULL;
}

static bool lacks_probe(char *const *variables)
{
    return (heap_link() || *value_of(variables, JAVA_VARIABLE "=")) && own_path && *link_setting &&
           (!has_probe(variables) || !*value_of(variables, PROBE_VARIABLE "="));
}

// The process may have confined itself unseen. To ask the agent would hold up each start, so
// without a heap the probe looks for itself, by calls that the new program's loader makes too.
static bool can_use_probe(const struct start *start, bool checks_rights)
{
    struct link *link = heap_link();
    if (link)
        link_ask(link);
    else if (link_finds_confinement())
        return false;
    long result = checks_rights ? SYSTEM_CALL(faccessat, AT_FDCWD, own_path, READABLE) : 0;
    return result != -EACCES && result != -ENOENT &&
           !(start->lookup == BY_DESCRIPTOR
                 ? program_file_is_foreign(start->program)
                 : program_is_foreign((const char *)start->program, start->lookup == BY_NAME));
}

static int call(struct start *start, char *const *variables)
{
    uintptr_t *words = start->words;
    starter *function = start->general && variables != environ ? start->general : start->function;
    if (!function)
        return -1;
    words[start->count] = (uintptr_t)variables;
    return function(words[0], words[1], words[2], words[3], words[4], words[5]);
}

static size_t count_of(char *const *variables)
{
    size_t count = 0;
    while (variables && variables[count])
        count++;
    return count;
}

static int start_without_probe(struct start *start, char *const *variables)
{
    const char *preloads = value_of(variables, PRELOAD);
    size_t count = count_of(variables);
    if (count > MAX_VARIABLES || length_of(preloads) > MAX_VALUE_BYTES)
        return call(start, variables);
    char preload[sizeof PRELOAD + length_of(preloads)];
    char *first = join(preload, PRELOAD, "", "") + length_of(PRELOAD), *end = first;
    while (*preloads) {
        const char *rest = after(preloads, own_path);
        if (rest)
            preloads = rest + (*rest == ':');
        else
            *end++ = *preloads++;
    }
    *end = '\0';
    char *all[count + 2], **next_one = all;
    for (size_t i = 0; i < count; i++)
        if (!after(variables[i], PRELOAD))
            *next_one++ = variables[i];
    *next_one++ = *first ? preload : NULL;
    *next_one = NULL;
    return call(start, all);
}

static int start_with_probe(struct start *start, char *const *variables)
{
    bool is_lacking = lacks_probe(variables);
    if ((is_lacking || has_probe(variables)) &&
        !can_use_probe(start, is_lacking || has_other_rights))
        return has_probe(variables) ? start_without_probe(start, variables)
                                    : call(start, variables);
    if (!is_lacking || system_is_confined())
        return call(start, variables);
    const char *preloads = value_of(variables, PRELOAD), *options = value_of(variables, SANITIZER);
    size_t count = count_of(variables);
    if (count > MAX_VARIABLES || length_of(preloads) + length_of(options) > MAX_VALUE_BYTES)
        return call(start, variables);
    char preload[sizeof PRELOAD + length_of(own_path) + 1 + length_of(preloads)];
    char sanitizer[sizeof SANITIZER SANITIZER_OPTION + 1 + length_of(options)];
    char setting[sizeof PROBE_VARIABLE + PROBE_SETTING_BYTES + 1];
    char *all[count + 6], **next_one = all;
    *next_one++ = MARK;
    *next_one++ = join(sanitizer, SANITIZER, SANITIZER_OPTION, options);
    *next_one++ = join(setting, PROBE_VARIABLE "=", link_setting, "");
    *next_one++ = join(preload, PRELOAD, own_path, preloads);
    for (size_t i = 0; i < count; i++)
        if (!after(variables[i], MARK) && !after(variables[i], PROBE_VARIABLE "="))
            *next_one++ = variables[i];
    *next_one++ = preload; // musl's loader takes the first, and glibc's the last
    *next_one = NULL;
    return call(start, all);
}

#define START(name, variables, ...)                                                                \
    start_with_probe(&(struct start){NEXT_OPTIONAL(name), __VA_ARGS__}, variables)

// The array keeps its length, since some runtimes look for the auxiliary vector behind it.
__attribute__((constructor)) static void restore_variables(void)
{
    next_find();
    own_path = next.is_preloaded ? lookup_own_path() : NULL;
    if (!own_path || !environ || !after(*environ, MARK))
        return;
    for (char **variable = environ; *variable; variable++)
        if (after(after(*variable, PRELOAD), own_path) ||
            (variable == environ + 1 && after(*variable, SANITIZER SANITIZER_OPTION)))
            *variable = *environ;
}

static int refuse(void)
{
    return -1;
}

#define WRAP_RIGHTS(name)                                                                          \
    WRAPPER(int, name, #name, uintptr_t a, uintptr_t b, uintptr_t c)                               \
    {                                                                                              \
        has_other_rights = true;                                                                   \
        return NEXT(name, refuse)(a, b, c);                                                        \
    }

WRAP_RIGHTS(setuid)
WRAP_RIGHTS(setreuid)
WRAP_RIGHTS(setresuid)
WRAP_RIGHTS(chroot)

#define WRAP_EXEC(name, lookup)                                                                    \
    WRAPPER(int, name, #name, uintptr_t program, uintptr_t arguments, char *const *variables)      \
    {                                                                                              \
        return START(name, variables, lookup, program, 2, {program, arguments}, NULL);             \
    }

WRAP_EXEC(execve, BY_PATH)
WRAP_EXEC(execvpe, BY_NAME)
WRAP_EXEC(fexecve, BY_DESCRIPTOR)

#define WRAP_SPAWN(name, lookup)                                                                   \
    WRAPPER(int, name, #name, uintptr_t pid, uintptr_t program, uintptr_t actions,                 \
            uintptr_t attributes, uintptr_t arguments, char *const *variables)                     \
    {                                                                                              \
        return START(name, variables, lookup, program, 5,                                          \
                     {pid, program, actions, attributes, arguments}, NULL);                        \
    }

WRAP_SPAWN(posix_spawn, BY_PATH)
WRAP_SPAWN(posix_spawnp, BY_NAME)

#define WRAP_WITH_OWN_VARIABLES(name, general, lookup)                                             \
    WRAPPER(int, name, #name, uintptr_t program, uintptr_t arguments)                              \
    {                                                                                              \
        return START(name, environ, lookup, program, 2, {program, arguments},                      \
                     NEXT_OPTIONAL(general));                                                      \
    }

WRAP_WITH_OWN_VARIABLES(execv, execve, BY_PATH)
WRAP_WITH_OWN_VARIABLES(execvp, execvpe, BY_NAME)

#define WRAP_LISTED(name, call)                                                                    \
    WRAPPER(int, name, #name, uintptr_t program, const char *first, ...)                           \
    {                                                                                              \
        va_list rest;                                                                              \
        size_t count = 1;                                                                          \
        va_start(rest, first);                                                                     \
        for (const char *word = first; word; word = va_arg(rest, const char *))                    \
            count++;                                                                               \
        va_end(rest);                                                                              \
        const char *words[count];                                                                  \
        va_start(rest, first);                                                                     \
        for (size_t i = 0; i < count; i++)                                                         \
            words[i] = i ? va_arg(rest, const char *) : first;                                     \
        int result = call;                                                                         \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }

WRAP_LISTED(execl, wrap_execv(program, (uintptr_t)words))
WRAP_LISTED(execlp, wrap_execvp(program, (uintptr_t)words))
WRAP_LISTED(execle, wrap_execve(program, (uintptr_t)words, va_arg(rest, char *const *)))
