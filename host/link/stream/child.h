// A process of ours at the far end of a socket: a proxy, an exec: command or the local agent.
#pragma once

#include <glib.h>
#include <stdbool.h>

struct child;

// Starts `argv`, found through PATH, with `*fd` leading to its standard input and output, and keeps
// the tail of its standard error. It gets a process group of its own, so that Ctrl-C does not cut
// the link before the last samples are through. The caller owns `*fd`, which is non-blocking.
struct child *child_new_command(const char *const *argv, int *fd, GError **error);

// Starts `PATH --serve-fd N CACHE-DIR` in our process group and with our standard streams.
struct child *child_new_agent(const char *path, int *fd, GError **error);

// Gives the process `grace_ms` to exit, then terminates it. Close its socket first.
void child_free(struct child *child, int grace_ms);

// A command outside the foreground process group stops when it prompts for a password. If it has,
// this hands it the terminal. True for as long as it has the terminal or is waiting for it.
bool child_lend_terminal(struct child *child);
void child_reclaim_terminal(struct child *child);

// After end of file: its last words, or else how it ended. The caller frees the text.
char *child_explain_end(struct child *child);
