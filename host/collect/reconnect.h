// The channel to one agent, over a link that is watched for silence and made again when it breaks.
#pragma once

#include <poll.h>

#include "host/base/error.h"
#include "host/collect/clock_sync.h"
#include "host/link/link.h"

struct reconnect;

// `target` is borrowed. The eventfd `wake_fd` is written to when there is work for reconnect_send.
struct reconnect *reconnect_new(const struct target *target, const struct link_options *options,
                                int wake_fd);
void reconnect_free(struct reconnect *reconnect);

// Blocks.
bool reconnect_connect(struct reconnect *reconnect, int cancel_fd, GError **error);

// Tells the agent to end, if it can be reached, and closes the link.
void reconnect_close(struct reconnect *reconnect);

struct channel *reconnect_channel(const struct reconnect *reconnect);
struct clock_sync *reconnect_clock_sync(struct reconnect *reconnect);

// What the agent must be told in order to be found again.
char *reconnect_token(const struct reconnect *reconnect);

// How long to try to get a broken link back. It is 0 at first.
void reconnect_set_grace(struct reconnect *reconnect, double grace_s);

struct pollfd reconnect_watch(const struct reconnect *reconnect);

// Each fails when the agent is lost for good. Packets are then taken with channel_next.
bool reconnect_receive(struct reconnect *reconnect, GError **error);
bool reconnect_send(struct reconnect *reconnect, GError **error);

bool reconnect_is_open(const struct reconnect *reconnect);
bool reconnect_is_reconnecting(const struct reconnect *reconnect);
uint64_t reconnect_received_bytes(const struct reconnect *reconnect);
