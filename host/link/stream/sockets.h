// Sockets and threads as every transport needs them.
#pragma once

#include <glib.h>
#include <stdbool.h>

// Connected close-on-exec stream sockets. Only `*near_fd` is non-blocking.
bool sockets_socket_pair(int *near_fd, int *far_fd, GError **error);

// A thread with all signals blocked, so that they keep going to the thread that expects them.
GThread *sockets_thread_new(const char *name, GThreadFunc function, void *data, GError **error);

// The monotonic time that lies `duration_ms` ahead.
gint64 sockets_deadline_us(gint64 duration_ms);

// The time left as a timeout for poll: rounded up, and 0 once it has passed.
int sockets_left_ms(gint64 deadline_us);
