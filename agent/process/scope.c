#include "agent/process/scope.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/os/prefix.h"
#include "agent/os/procfs.h"
#include "proto/format.h"

enum {
    PID_LIMIT = 1 << 22, // the kernel's
    MAX_WRAPPERS = 4,
    SEARCHES_PER_FULL_ONE = 16,
};

enum set {
    SET_CHOSEN,
    SET_SONDE,
    SET_OLD, // it ran at the first search
    SET_COUNT,
};

struct scope {
    const Pb__Start *start;
    bool sees_everything;
    unsigned searches;
    uint8_t bits[SET_COUNT][PID_LIMIT / 8]; // only the pages in use take memory
};

static bool is_in(const struct scope *scope, enum set set, uint32_t pid)
{
    return pid < PID_LIMIT && scope->bits[set][pid / 8] >> pid % 8 & 1;
}

static void put(struct scope *scope, enum set set, uint32_t pid, bool member)
{
    if (pid && pid < PID_LIMIT && is_in(scope, set, pid) != member)
        scope->bits[set][pid / 8] ^= 1 << pid % 8;
}

struct scope *scope_new(const Pb__Start *start, uint32_t app_pid)
{
    struct scope *scope = must_alloc(sizeof *scope);
    scope->start = start;
    put(scope, SET_CHOSEN, app_pid, true);
    return scope;
}

void scope_free(struct scope *scope)
{
    free(scope);
}

// An agent's link is served by its nearest ancestor that is no mere wrapper.
static void add_agent(struct scope *scope, uint32_t pid)
{
    put(scope, SET_SONDE, pid, true);
    for (int i = 0; i < MAX_WRAPPERS && (pid = procfs_status(pid, "PPid")); i++) {
        char name[TASK_NAME_BYTES];
        procfs_read_name(pid, pid, name);
        if (starts_with(name, "sshd") || starts_with(name, "dropbear") ||
            starts_with(name, "sonde"))
            put(scope, SET_SONDE, pid, true);
        if (strcmp(name, "sh") != 0 && strcmp(name, "sudo") != 0)
            return;
    }
}

static bool is_wanted_name(const struct scope *scope, uint32_t pid, const char *name)
{
    for (size_t i = 0; i < scope->start->n_process_names; i++)
        if (procfs_is_named(pid, name, scope->start->process_names[i]))
            return true;
    return false;
}

static void look_for_agent(struct scope *scope, uint32_t pid, const char *name)
{
    if (strcmp(name, "sonde-agent") == 0 && !is_in(scope, SET_CHOSEN, pid))
        add_agent(scope, pid);
}

void scope_see_everything(struct scope *scope)
{
    scope->sees_everything = true;
    struct buffer all = procfs_list(0);
    for (size_t i = 0; i < BUFFER_COUNT(&all, uint32_t); i++) {
        uint32_t pid = BUFFER_ITEMS(&all, uint32_t)[i];
        char name[TASK_NAME_BYTES];
        procfs_read_name(pid, pid, name);
        look_for_agent(scope, pid, name);
    }
    buffer_release(&all);
}

static void choose(struct scope *scope, uint32_t pid, struct buffer *pids)
{
    if (!is_in(scope, SET_CHOSEN, pid))
        buffer_append(pids, &pid, sizeof pid);
    put(scope, SET_CHOSEN, pid, true);
}

static bool find_by_name(struct scope *scope, const char *wanted, struct buffer *pids)
{
    bool found = false;
    struct buffer all = procfs_list(0);
    for (size_t i = 0; i < BUFFER_COUNT(&all, uint32_t); i++) {
        uint32_t pid = BUFFER_ITEMS(&all, uint32_t)[i];
        // An old process seldom calls exec, and reading every name keeps a small board busy.
        if (!scope->searches)
            put(scope, SET_OLD, pid, true);
        else if (scope->searches % SEARCHES_PER_FULL_ONE && is_in(scope, SET_OLD, pid))
            continue;
        char name[TASK_NAME_BYTES];
        procfs_read_name(pid, pid, name);
        if (procfs_is_named(pid, name, wanted) && procfs_is_alive(pid) && (int)pid != getpid()) {
            choose(scope, pid, pids);
            found = true;
        }
    }
    buffer_release(&all);
    return found;
}

bool scope_find(struct scope *scope, struct buffer *pids, struct problem *problem)
{
    const Pb__Start *start = scope->start;
    for (size_t i = 0; i < start->n_process_names; i++)
        if (!find_by_name(scope, start->process_names[i], pids) && !start->observes)
            return problem_set(problem,
                               "no process is named %s. Check the name with ps, or start "
                               "it first.",
                               start->process_names[i]);
    scope->searches++;
    for (size_t i = 0; i < start->n_pids; i++) {
        // A thread's number stands for its process.
        uint32_t pid = procfs_status(start->pids[i], "Tgid");
        if (!procfs_is_alive(pid))
            return problem_set(problem, "there is no process %u. Check the number with ps.",
                               start->pids[i]);
        choose(scope, pid, pids);
    }
    return true;
}

// Every bit is set afresh here, because the number may have been another process's.
void scope_fork(struct scope *scope, uint32_t pid, uint32_t parent_pid)
{
    put(scope, SET_CHOSEN, pid,
        scope->start->follow_children && is_in(scope, SET_CHOSEN, parent_pid));
    put(scope, SET_SONDE, pid, (pid_t)parent_pid == getpid());
}

void scope_forget(struct scope *scope, uint32_t pid)
{
    for (enum set set = 0; set < SET_COUNT; set++)
        put(scope, set, pid, false);
}

void scope_rename(struct scope *scope, uint32_t pid, const char *name)
{
    if (!scope->sees_everything)
        return;
    look_for_agent(scope, pid, name);
    if (scope->start->observes && is_wanted_name(scope, pid, name))
        put(scope, SET_CHOSEN, pid, true);
}

bool scope_has(const struct scope *scope, uint32_t pid)
{
    const Pb__Start *start = scope->start;
    // Inherited events reach only descendants, so there even a lost record costs no samples.
    bool all = scope->sees_everything ? start->system_wide || start->sources & AGENT_BYSTANDERS
                                      : start->follow_children;
    return pid && (all || is_in(scope, SET_CHOSEN, pid)) && !is_in(scope, SET_SONDE, pid);
}

enum thread_role scope_role(const struct scope *scope, uint32_t pid)
{
    return is_in(scope, SET_SONDE, pid)                                 ? ROLE_SONDE
           : scope->start->system_wide || is_in(scope, SET_CHOSEN, pid) ? ROLE_CHOSEN
                                                                        : ROLE_BYSTANDER;
}

bool scope_chose(const struct scope *scope, uint32_t pid)
{
    return is_in(scope, SET_CHOSEN, pid);
}
