// Opens a target's link, and later opens and closes it on a thread, since both can take seconds.
#pragma once

#include "host/link/link.h"

struct link_thread;

// `target` and `token` are borrowed. The eventfd `wake_fd` is written to when a link is ready.
struct link_thread *link_thread_new(const struct target *target, const struct link_options *options,
                                    const char *token, int wake_fd);
void link_thread_free(struct link_thread *link_thread);

// Blocks. What the user answers is remembered for later logins, which ask nothing.
struct link *link_thread_first(struct link_thread *link_thread, int cancel_fd, GError **error);

// Takes over a broken link, and keeps trying to open one that resumes it.
void link_thread_again(struct link_thread *link_thread, struct link *broken);

// The new link, or NULL if there is none yet.
struct link *link_thread_take(struct link_thread *link_thread);

// Why the last attempt failed, or NULL.
char *link_thread_problem(struct link_thread *link_thread);

// Takes over the last link, which may be NULL, and stops trying.
void link_thread_hang_up(struct link_thread *link_thread, struct link *link);
