#include "host/collect/relay.h"

#include <errno.h>
#include <unistd.h>

enum {
    HOLD_BYTES = 256 << 10,
    MAX_PENDING_BYTES = 256 << 20, // a full window from each of many targets
};

// In the background, reading the terminal would stop us.
static bool may_read_input(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    return foreground <= 0 || foreground == getpgrp();
}

bool relay_wants_input(const struct relay *relay)
{
    return relay->takes_input && !relay->ended[0] && channel_room(relay->channel, STREAM_STDIO) &&
           may_read_input();
}

static void send_input(struct relay *relay, uint8_t *bytes, size_t size)
{
    Pb__Stdio input = PB__STDIO__INIT;
    input.data = (ProtobufCBinaryData){size, bytes};
    channel_send(relay->channel, STREAM_STDIO, PACKET(STDIO, stdio, &input));
    relay->ended[0] = !size;
}

void relay_release(struct relay *relay)
{
    terminal_restore(&relay->terminal);
}

static void follow_terminal(struct relay *relay)
{
    terminal_make_raw(&relay->terminal);
    Pb__Window window = terminal_window();
    if (window.rows != relay->window.rows || window.columns != relay->window.columns)
        channel_send(relay->channel, STREAM_CONTROL, PACKET(WINDOW, window, &window));
    relay->window = window;
}

void relay_work(struct relay *relay, bool input_ready, const struct notifier *notifier)
{
    if (relay->has_terminal && relay->takes_input)
        follow_terminal(relay);
    if (!relay->takes_input && !relay->ended[0])
        send_input(relay, NULL, 0);
    if (input_ready && relay_wants_input(relay)) {
        uint8_t bytes[CHANNEL_MAX_CHUNK_BYTES];
        ssize_t got = read(STDIN_FILENO, bytes, channel_room(relay->channel, STREAM_STDIO));
        if (got >= 0 || (errno != EAGAIN && errno != EINTR))
            send_input(relay, bytes, MAX(got, 0));
    }
    for (int fd = 1; fd < 3; fd++) {
        int cause = output_error(relay->output, fd);
        if (!cause || relay->refused[fd])
            continue;
        relay->refused[fd] = true;
        channel_send(relay->channel, STREAM_CONTROL,
                     PACKET(STDIO_CLOSED, stdio_closed, cause == EPIPE ? fd : STDIO_DIVERT));
        if (cause != EPIPE)
            notifier_say(notifier, NOTICE_WARNING, "cannot write the application's output: %s.",
                         g_strerror(cause));
    }
    channel_hold(relay->channel, STREAM_STDIO, output_pending_bytes(relay->output) > HOLD_BYTES);
}

bool relay_take(struct relay *relay, const Pb__Stdio *stdio)
{
    if (stdio->fd < 1 || stdio->fd > 2 || output_pending_bytes(relay->output) > MAX_PENDING_BYTES)
        return false;
    if (stdio->data.len)
        output_add(relay->output, stdio->fd, stdio->data.data, stdio->data.len);
    else
        relay->ended[stdio->fd] = true;
    return true;
}

bool relay_output_ended(const struct relay *relay)
{
    return relay->ended[1] && relay->ended[2];
}
