// Which processes a run is about, as they fork and change their names.
#pragma once

#include "agent/os/problem.h"
#include "proto/buffer.h"
#include "proto/trace_kind.h"
#include "proto/wire.pb-c.h"

struct scope;

// `start` is borrowed. `app_pid` is 0 if nothing is launched.
struct scope *scope_new(const Pb__Start *start, uint32_t app_pid);
void scope_free(struct scope *scope);

// Says that the sampler sees the whole machine, not just the processes that it was opened on. The
// agent and its SSH connection are then left out.
void scope_see_everything(struct scope *scope);

// Appends to `pids` the running processes that were asked for by number or name and are not yet in
// scope, and adds them to it. Fails if one must be there and is not.
bool scope_find(struct scope *scope, struct buffer *pids, struct problem *problem);

void scope_fork(struct scope *scope, uint32_t pid, uint32_t parent_pid);
void scope_forget(struct scope *scope, uint32_t pid); // it has ended, and its number is free
void scope_rename(struct scope *scope, uint32_t pid, const char *name);

// Whether a process's samples are wanted.
bool scope_has(const struct scope *scope, uint32_t pid);

// Where the sampler sees everything.
enum thread_role scope_role(const struct scope *scope, uint32_t pid);

// Whether a process was asked for, or is a followed child of one.
bool scope_chose(const struct scope *scope, uint32_t pid);
