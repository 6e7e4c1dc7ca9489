#include "agent/sources/ptrace/tracee_exec.h"

#include <elf.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

// The auxiliary vector follows the environment.
static unsigned long find_path(const struct tracee *tracee, unsigned long addr)
{
    while (tracee_take_word(tracee, &addr))
        continue;
    for (unsigned long key; (key = tracee_take_word(tracee, &addr));) {
        unsigned long value = tracee_take_word(tracee, &addr);
        if (key == AT_EXECFN)
            return value;
    }
    return 0;
}

static bool is_privileged(const struct tracee *tracee, unsigned long path_addr)
{
    char name[PATH_MAX] = "", path[PATH_MAX + 32];
    tracee_read(tracee, path_addr, name, sizeof name - 1);
    snprintf(path, sizeof path, "/proc/%d/%s/%s", tracee->tid, *name == '/' ? "root" : "cwd", name);
    struct stat status;
    if (!*name || stat(path, &status) != 0)
        return false;
    if (!(status.st_mode & (S_ISUID | S_ISGID)) &&
        getxattr(path, "security.capability", NULL, 0) <= 0)
        return false;
    // The arguments of a script's interpreter are no longer those that were given.
    struct stat running;
    snprintf(path, sizeof path, "/proc/%d/exe", tracee->tid);
    return stat(path, &running) == 0 && running.st_ino == status.st_ino;
}

bool tracee_exec_again(struct tracee *tracee)
{
    const struct ptrace_layout *layout = tracee->layout;
    unsigned long argv = tracee->slots[layout->sp], count = tracee_take_word(tracee, &argv);
    unsigned long envp = argv + (count + 1) * layout->word_size, path = find_path(tracee, envp);
    // The call replaces the program's own copy of its first instruction, which the exec discards.
    if (!geteuid() || !is_privileged(tracee, path) || !tracee_plant_call(tracee))
        return false;
    tracee->slots[layout->number] = layout->calls[CALL_EXECVE];
    tracee->slots[layout->arguments[0]] = path;
    tracee->slots[layout->arguments[1]] = argv;
    tracee->slots[layout->arguments[2]] = envp;
    return tracee_store(tracee);
}
