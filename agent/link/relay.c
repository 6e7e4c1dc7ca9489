#include "agent/link/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "agent/link/spool.h"
#include "proto/clock.h"

// The host speaks every second. When it has been silent for longer than that, output goes into the
// outbox. When that is full and the link has been silent for too long, it goes to the spool.
#define QUIET_NS (1500 * NS_PER_MS)
#define GONE_NS (CHANNEL_SILENCE_LIMIT_S * NS_PER_S)

enum {
    MAX_OUTBOX_BYTES = 4 << 20,
    RECENT_BYTES = 64 << 10,
};

struct relay {
    struct channel *channel;
    int fds[3];
    struct buffer input;
    size_t input_used;
    bool input_ended, is_terminal;
    int spool_fd;
    pid_t spool_session;
    bool is_spooling;
    struct buffer recent; // the end of the output that the host has not acknowledged
};

static bool open_pipes(struct relay *relay, int app_fds[3])
{
    for (int fd = 0; fd < 3; fd++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) != 0)
            return false;
        app_fds[fd] = ends[fd != 0];
        relay->fds[fd] = ends[fd == 0];
    }
    return true;
}

static bool open_terminal(struct relay *relay, int app_fds[3])
{
    int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (master < 0 || unlockpt(master) != 0)
        return false;
    for (int fd = 0; fd < 3; fd++) {
        relay->fds[fd] = fd ? fcntl(master, F_DUPFD_CLOEXEC, 0) : master;
        if ((app_fds[fd] = open(ptsname(master), O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0)
            return false;
    }
    return true;
}

struct relay *relay_new(struct channel *channel, const Pb__Window *window, char *spool_path,
                        int app_fds[3])
{
    struct relay *relay = must_alloc(sizeof *relay);
    *relay = (struct relay){
        .channel = channel, .fds = {-1, -1, -1}, .is_terminal = window, .spool_fd = -1};
    if (!(window ? open_terminal : open_pipes)(relay, app_fds)) {
        relay_free(relay, true);
        return NULL;
    }
    for (int fd = 0; fd < 3; fd++)
        fd_set_nonblocking(relay->fds[fd]);
    relay->spool_fd = spool_start(relay->fds[1], relay->fds[2], spool_path, &relay->spool_session);
    if (window) {
        relay_resize(relay, window);
        relay_close_output(relay, 2);
    }
    return relay;
}

void relay_resize(const struct relay *relay, const Pb__Window *window)
{
    ioctl(relay->fds[1], TIOCSWINSZ, &(struct winsize){window->rows, window->columns, 0, 0});
}

pid_t relay_spool_session(const struct relay *relay)
{
    return relay ? relay->spool_session : 0;
}

static void tell_spool(const struct relay *relay, const void *bytes, size_t size)
{
    send(relay->spool_fd, bytes, size, MSG_NOSIGNAL | MSG_DONTWAIT);
}

// In one message, so that the recent output comes before what is still in the pipes.
static void start_spooling(struct relay *relay, bool repeats)
{
    struct buffer message = {0};
    buffer_append(&message, "", !relay->is_spooling);
    if (repeats && channel_backlog(relay->channel, STREAM_STDIO))
        buffer_append(&message, relay->recent.bytes, relay->recent.size);
    tell_spool(relay, message.bytes, message.size);
    buffer_release(&message);
    relay->recent.size *= !repeats;
    relay->is_spooling = true;
}

void relay_free(struct relay *relay, bool is_heard)
{
    if (!relay)
        return;
    start_spooling(relay, !is_heard);
    for (int fd = 0; fd < 3; fd++)
        fd_close(&relay->fds[fd]);
    fd_close(&relay->spool_fd);
    buffer_release(&relay->input);
    buffer_release(&relay->recent);
    free(relay);
}

static size_t output_room(const struct relay *relay)
{
    size_t room = channel_room(relay->channel, STREAM_STDIO);
    return room || channel_silent_ns(relay->channel) < QUIET_NS ||
                   channel_backlog(relay->channel, STREAM_STDIO) >=
                       MIN(MAX_OUTBOX_BYTES, system_memory_bytes() / 64)
               ? room
               : CHANNEL_MAX_CHUNK_BYTES;
}

static size_t waiting_input(const struct relay *relay)
{
    return relay->input.size - relay->input_used;
}

void relay_watch(const struct relay *relay, struct poll_set *set)
{
    if (waiting_input(relay))
        poll_set_add(set, relay->fds[0], POLLOUT);
    for (int fd = 1; fd < 3 && output_room(relay); fd++)
        poll_set_add(set, relay->fds[fd], POLLIN);
}

static void refuse_input(struct relay *relay)
{
    if (relay->fds[0] >= 0)
        channel_send(relay->channel, STREAM_CONTROL, PACKET(STDIO_CLOSED, stdio_closed, 0));
    fd_close(&relay->fds[0]);
    relay->input.size = relay->input_used = 0;
    channel_hold(relay->channel, STREAM_STDIO, false);
}

static void write_input(struct relay *relay)
{
    if (waiting_input(relay)) {
        ssize_t written =
            write(relay->fds[0], relay->input.bytes + relay->input_used, waiting_input(relay));
        if (written < 0 && errno != EAGAIN)
            refuse_input(relay);
        relay->input_used += MAX(written, 0);
    }
    if (relay->input_used > waiting_input(relay)) {
        buffer_splice(&relay->input, 0, relay->input_used, 0);
        relay->input_used = 0;
    }
    if (relay->input_ended && !waiting_input(relay))
        fd_close(&relay->fds[0]);
    channel_hold(relay->channel, STREAM_STDIO, waiting_input(relay) > CHANNEL_MAX_CHUNK_BYTES);
}

static void send_output(struct relay *relay, int fd, uint8_t *bytes, size_t size)
{
    struct buffer *recent = &relay->recent;
    if (!channel_backlog(relay->channel, STREAM_STDIO))
        recent->size = 0;
    buffer_append(recent, bytes, size);
    if (recent->size > 2 * RECENT_BYTES)
        buffer_splice(recent, 0, recent->size - RECENT_BYTES, 0);
    Pb__Stdio output = PB__STDIO__INIT;
    output.fd = fd;
    output.data = (ProtobufCBinaryData){size, bytes};
    output.is_diverted = relay->is_spooling;
    channel_send(relay->channel, STREAM_STDIO, PACKET(STDIO, stdio, &output));
}

static void end_output(struct relay *relay, int fd)
{
    if (relay->fds[fd] >= 0)
        send_output(relay, fd, NULL, 0);
    fd_close(&relay->fds[fd]);
}

void relay_close_output(struct relay *relay, uint32_t fd)
{
    if (fd == STDIO_DIVERT)
        start_spooling(relay, true);
    else if ((fd == 1 || fd == 2) && !relay->is_spooling)
        tell_spool(relay, &(uint8_t){fd}, 1);
    for (unsigned own = 1; own < 3; own++)
        if (fd == own || fd == STDIO_DIVERT)
            end_output(relay, own);
}

static size_t read_output(struct relay *relay, int fd, size_t most_bytes)
{
    uint8_t bytes[CHANNEL_MAX_CHUNK_BYTES];
    ssize_t got = read(relay->fds[fd], bytes, MIN(most_bytes, sizeof bytes));
    if (got > 0)
        send_output(relay, fd, bytes, got);
    else if (got == 0 || errno != EAGAIN)
        end_output(relay, fd);
    return MAX(got, 0);
}

void relay_move(struct relay *relay, const struct poll_set *set)
{
    if (poll_set_ready(set, relay->fds[0], POLLOUT))
        write_input(relay);
    // Both get the same room, so that a flood on one does not shut out the other.
    size_t room = output_room(relay);
    if (!room && channel_silent_ns(relay->channel) >= GONE_NS)
        relay_close_output(relay, STDIO_DIVERT);
    for (int fd = 1; fd < 3 && room; fd++)
        if (poll_set_ready(set, relay->fds[fd], POLLIN))
            read_output(relay, fd, room);
}

void relay_take_input(struct relay *relay, const Pb__Stdio *input)
{
    if (relay->fds[0] < 0)
        return;
    buffer_append(&relay->input, input->data.data, input->data.len);
    relay->input_ended |= !input->data.len;
    // A terminal's input ends with Ctrl-D: one for a partial line, and one for the end.
    if (!input->data.len && relay->is_terminal)
        buffer_append(&relay->input, "\4\4", 2);
    write_input(relay);
}

void relay_finish(struct relay *relay)
{
    refuse_input(relay);
    for (int fd = 1; fd < 3; fd++) {
        // A terminal holds more than it admits to.
        int left = 2 * CHANNEL_MAX_CHUNK_BYTES;
        if (!relay->is_terminal && ioctl(relay->fds[fd], FIONREAD, &left) != 0)
            left = 0;
        for (size_t got = 1; left > 0 && got; left -= got)
            got = read_output(relay, fd, left);
        end_output(relay, fd);
    }
    start_spooling(relay, false);
}
