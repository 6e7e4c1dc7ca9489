// A process that keeps a remote application's output flowing once the agent no longer relays it,
// even if that is because the agent was killed. It holds the reading ends from the start, and later
// copies them into a file of bounded size, until the last writer has gone.
//
// Its first input is a socket from the agent. A byte 1 or 2 closes that output, and a byte 0 or the
// socket's end starts the copying. What follows the 0 goes first into the file.
#pragma once

#include <sys/types.h>

#define SPOOL_OPTION "--spool"

// Returns the socket, or -1, and sets `*session` to the process's. It is no child of the agent.
int spool_start(int out_fd, int error_fd, char *path, pid_t *session);

// The process itself.
void spool_serve(const char *path);
