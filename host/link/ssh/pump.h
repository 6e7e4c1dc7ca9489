// A thread that makes an SSH channel look like a socket, with back-pressure in both directions.
#pragma once

#include <glib.h>
#include <libssh/libssh.h>

struct pump;

// Runs `command` on the open `channel`, whose non-blocking session belongs to the pump's thread
// until pump_free. The caller owns `*fd`, a non-blocking socket to the command's standard input and
// output, and may write to it at once.
struct pump *pump_new(ssh_channel channel, const char *command, int *fd, GError **error);

// Close the socket first. Gives the command up to a second to see end of file and exit.
void pump_free(struct pump *pump);

// After end of file on the socket: the cause. The caller frees it.
char *pump_explain_end(struct pump *pump);
