// Carries a remote application's standard streams over the link: byte-exact, with back-pressure,
// end of file and broken pipes. Output that the host cannot take goes to a spool.
#pragma once

#include "agent/os/system.h"
#include "proto/channel.h"

struct relay;

// Makes the pipes, or a terminal if `window` is given. `app_fds` gets the application's ends,
// which the caller closes. Fails with errno.
struct relay *relay_new(struct channel *channel, const Pb__Window *window, char *spool_path,
                        int app_fds[3]);

// Also spools the last of the output if the host may not have had it, unless that `is_heard`.
void relay_free(struct relay *relay, bool is_heard);

// That of the spool's process. 0 for NULL.
pid_t relay_spool_session(const struct relay *relay);

void relay_watch(const struct relay *relay, struct poll_set *set);
void relay_move(struct relay *relay, const struct poll_set *set);

// From the host: input for the application, or that nobody reads one of its outputs any more. With
// STDIO_DIVERT, that both are to be spooled.
void relay_take_input(struct relay *relay, const Pb__Stdio *input);
void relay_close_output(struct relay *relay, uint32_t fd);
void relay_resize(const struct relay *relay, const Pb__Window *window);

// The run has ended: sends what was written, then end of file. What is written later is spooled.
void relay_finish(struct relay *relay);
