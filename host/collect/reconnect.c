#include "host/collect/reconnect.h"

#include <errno.h>
#include <sys/socket.h>

#include "host/collect/link_thread.h"
#include "proto/clock.h"

struct reconnect {
    const struct target *target;
    struct notifier notifier;
    struct channel *channel;
    struct clock_sync clock_sync;
    struct link_thread *link_thread;
    struct link *link; // NULL before connecting, while reconnecting and after closing
    bool is_open, is_direct;
    char *token;
    double grace_s;
    char *cause;         // of an outage, which lasts until the agent is heard again
    uint64_t give_up_ns; // for that outage
    uint64_t received_bytes;
};

struct reconnect *reconnect_new(const struct target *target, const struct link_options *options,
                                int wake_fd)
{
    struct reconnect *reconnect = g_new0(struct reconnect, 1);
    reconnect->target = target;
    reconnect->is_direct = link_is_direct(target, options);
    reconnect->notifier = options->notifier;
    reconnect->channel = channel_new();
    reconnect->token = g_uuid_string_random();
    reconnect->link_thread = link_thread_new(target, options, reconnect->token, wake_fd);
    return reconnect;
}

void reconnect_free(struct reconnect *reconnect)
{
    if (!reconnect)
        return;
    reconnect_close(reconnect);
    link_thread_free(reconnect->link_thread);
    channel_free(reconnect->channel);
    g_free(reconnect->token);
    g_free(reconnect->cause);
    g_free(reconnect);
}

bool reconnect_connect(struct reconnect *reconnect, int cancel_fd, GError **error)
{
    reconnect->link = link_thread_first(reconnect->link_thread, cancel_fd, error);
    return reconnect->is_open = reconnect->link;
}

void reconnect_close(struct reconnect *reconnect)
{
    if (reconnect->link) {
        channel_send(reconnect->channel, STREAM_CONTROL, PACKET(GOODBYE, goodbye, true));
        channel_write(reconnect->channel, link_fd(reconnect->link));
    }
    if (reconnect->is_open)
        link_thread_hang_up(reconnect->link_thread, g_steal_pointer(&reconnect->link));
    reconnect->is_open = false;
}

struct channel *reconnect_channel(const struct reconnect *reconnect)
{
    return reconnect->channel;
}

struct clock_sync *reconnect_clock_sync(struct reconnect *reconnect)
{
    return &reconnect->clock_sync;
}

char *reconnect_token(const struct reconnect *reconnect)
{
    return reconnect->token;
}

void reconnect_set_grace(struct reconnect *reconnect, double grace_s)
{
    reconnect->grace_s = grace_s;
}

struct pollfd reconnect_watch(const struct reconnect *reconnect)
{
    short events = POLLIN | (channel_wants_write(reconnect->channel) ? POLLOUT : 0);
    return (struct pollfd){reconnect->link ? link_fd(reconnect->link) : -1, events, 0};
}

static bool break_link(struct reconnect *reconnect, const char *cause, GError **error)
{
    const char *name = reconnect->target->name;
    if (!reconnect->grace_s)
        return error_fail(error, "lost the agent on %s: %s.", name, cause);
    if (!reconnect->cause) {
        reconnect->cause = g_strdup(cause);
        reconnect->give_up_ns = clock_now_ns() + reconnect->grace_s * NS_PER_S;
        notifier_say(&reconnect->notifier, NOTICE_WARNING,
                     "lost the link to %s: %s. Reconnecting for up to %g s.", name, cause,
                     reconnect->grace_s);
    }
    link_thread_again(reconnect->link_thread, g_steal_pointer(&reconnect->link));
    return true;
}

static bool says_gone(int fd)
{
    char first;
    return recv(fd, &first, 1, MSG_PEEK) == 1 && first == *CHANNEL_AGENT_GONE;
}

bool reconnect_receive(struct reconnect *reconnect, GError **error)
{
    int fd = link_fd(reconnect->link);
    if (reconnect->cause && says_gone(fd))
        return error_fail(error,
                          "lost the agent on %s: %s. It is no longer running: it was killed, the "
                          "target restarted, or it heard nothing for longer than -reconnect-grace.",
                          reconnect->target->name, reconnect->cause);
    ssize_t got = channel_read(reconnect->channel, fd);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return true;
    if (got <= 0) {
        g_autofree char *cause = link_explain_end(reconnect->link);
        return break_link(reconnect, cause, error);
    }
    if (reconnect->cause)
        notifier_say(&reconnect->notifier, NOTICE_STATUS, "reconnected to %s",
                     reconnect->target->name);
    g_clear_pointer(&reconnect->cause, g_free);
    clock_sync_heard(&reconnect->clock_sync);
    reconnect->received_bytes += got;
    return true;
}

bool reconnect_send(struct reconnect *reconnect, GError **error)
{
    if (!reconnect->link && (reconnect->link = link_thread_take(reconnect->link_thread))) {
        channel_rewind(reconnect->channel);
        reconnect->clock_sync = (struct clock_sync){0};
    }
    if (!reconnect->link && clock_now_ns() >= reconnect->give_up_ns) {
        g_autofree char *problem = link_thread_problem(reconnect->link_thread);
        return error_fail(error,
                          "lost the agent on %s: %s, and it could not be reached again in %g s%s%s",
                          reconnect->target->name, reconnect->cause, reconnect->grace_s,
                          problem ? ": " : ".", problem ?: "");
    }
    if (!reconnect->link)
        return true;
    if (!clock_sync_work(&reconnect->clock_sync, reconnect->channel) && !reconnect->is_direct) {
        g_autofree char *cause = g_strdup_printf("silent for %d s", CHANNEL_SILENCE_LIMIT_S);
        return break_link(reconnect, cause, error);
    }
    // A broken link is left for reading to find, after whatever the agent sent last.
    channel_write(reconnect->channel, link_fd(reconnect->link));
    return true;
}

bool reconnect_is_open(const struct reconnect *reconnect)
{
    return reconnect->is_open;
}

bool reconnect_is_reconnecting(const struct reconnect *reconnect)
{
    return reconnect->is_open && reconnect->cause;
}

uint64_t reconnect_received_bytes(const struct reconnect *reconnect)
{
    return reconnect->received_bytes;
}
