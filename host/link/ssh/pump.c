#include "host/link/ssh/pump.h"

#include <errno.h>
#include <glib-unix.h>
#include <libssh/callbacks.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "host/link/stream/sockets.h"
#include "host/link/stream/stderr_tail.h"

#define PIECE_BYTES ((size_t)64 * 1024)
// Beyond this much unread output the channel's window is left to run out.
#define BACKLOG_BYTES ((size_t)256 * 1024)
// Standard error reopens the window too, and a peer may ignore it: beyond this, nothing is read.
#define BACKLOG_LIMIT_BYTES ((size_t)8 * 1024 * 1024)
// libssh reads its socket 4 KiB at a time.
#define READS_PER_TURN 32
#define EXIT_GRACE_MS 1000
// The exit status and the last of standard error may follow end of file.
#define LAST_WORDS_MS 200

// Bytes on their way, of which the first `done` have gone.
struct queue {
    GByteArray *bytes;
    size_t done;
};

struct pump {
    ssh_session session;
    ssh_channel channel;
    ssh_event event;
    struct ssh_channel_callbacks_struct callbacks;
    char *command; // until the server has accepted it
    int fd;
    GThread *thread;

    struct queue inbound, outbound;
    uint32_t held_bytes; // already in `inbound`, but left in libssh to keep the window shut
    bool input_ended;    // our side has no more to send
    bool abandoned;      // nor will it read
    bool output_ended;
    bool closed;        // the channel or the connection is gone
    gint64 deadline_us; // 0, or when to stop waiting for the channel to close

    struct stderr_tail stderr_tail;
    char *_Atomic cause; // set once
};

static size_t queue_length(const struct queue *queue)
{
    return queue->bytes->len - queue->done;
}

static void queue_advance(struct queue *queue, size_t length)
{
    queue->done += length;
    if (queue->done >= queue_length(queue)) {
        g_byte_array_remove_range(queue->bytes, 0, queue->done);
        queue->done = 0;
    }
}

// Takes `cause`.
static void note_cause(struct pump *pump, char *cause)
{
    if (!pump->cause)
        pump->cause = printable_line(cause, strlen(cause));
    g_free(cause);
}

static void note_failure(struct pump *pump)
{
    if (!pump->closed)
        note_cause(pump, g_strdup_printf("SSH failed: %s", ssh_get_error(pump->session)));
    pump->closed = true;
}

// `data` is all that libssh has buffered, and the result is how much of it to drop. Bytes are
// copied even when held, because libssh does not give them up once the connection has failed.
static int on_data(G_GNUC_UNUSED ssh_session session, G_GNUC_UNUSED ssh_channel channel, void *data,
                   uint32_t length, int is_stderr, void *context)
{
    struct pump *pump = context;
    if (is_stderr) {
        stderr_tail_append(&pump->stderr_tail, data, length);
        return length;
    }
    g_byte_array_append(pump->inbound.bytes, (guint8 *)data + pump->held_bytes,
                        length - pump->held_bytes);
    pump->held_bytes = queue_length(&pump->inbound) > BACKLOG_BYTES ? length : 0;
    return length - pump->held_bytes;
}

static void on_eof(G_GNUC_UNUSED ssh_session session, G_GNUC_UNUSED ssh_channel channel,
                   void *context)
{
    struct pump *pump = context;
    pump->output_ended = true;
    if (!pump->deadline_us)
        pump->deadline_us = sockets_deadline_us(LAST_WORDS_MS);
}

static void on_close(G_GNUC_UNUSED ssh_session session, G_GNUC_UNUSED ssh_channel channel,
                     void *context)
{
    ((struct pump *)context)->closed = true;
}

static void on_exit_status(G_GNUC_UNUSED ssh_session session, G_GNUC_UNUSED ssh_channel channel,
                           int status, void *context)
{
    note_cause(context, g_strdup_printf("the remote process exited with status %d", status));
}

static void on_exit_signal(G_GNUC_UNUSED ssh_session session, G_GNUC_UNUSED ssh_channel channel,
                           const char *signal_name, G_GNUC_UNUSED int dumped_core,
                           G_GNUC_UNUSED const char *message, G_GNUC_UNUSED const char *language,
                           void *context)
{
    note_cause(context, g_strdup_printf("the remote process was killed by SIG%s", signal_name));
}

static bool may_read_session(const struct pump *pump)
{
    return !pump->closed && queue_length(&pump->inbound) < BACKLOG_LIMIT_BYTES;
}

// Input may follow the request without waiting for its answer, which saves a round trip.
static void request_command(struct pump *pump)
{
    int status = pump->command ? ssh_channel_request_exec(pump->channel, pump->command) : SSH_AGAIN;
    if (status == SSH_ERROR)
        note_failure(pump);
    if (status != SSH_AGAIN)
        g_clear_pointer(&pump->command, g_free);
}

static void read_session(struct pump *pump)
{
    int status = SSH_OK;
    for (int i = 0; i < READS_PER_TURN && status == SSH_OK && !pump->closed; i++)
        status = ssh_event_dopoll(pump->event, 0);
}

static void deliver(struct pump *pump)
{
    struct queue *queue = &pump->inbound;
    if (!queue_length(queue))
        return;
    ssize_t sent =
        send(pump->fd, queue->bytes->data + queue->done, queue_length(queue), MSG_NOSIGNAL);
    if (sent >= 0)
        queue_advance(queue, sent);
    else if (errno != EAGAIN)
        queue_advance(queue, queue_length(queue));
}

// Any read reopens the whole window, so nothing is read until the backlog is small.
static void release_held(struct pump *pump)
{
    while (pump->held_bytes && queue_length(&pump->inbound) <= BACKLOG_BYTES && !pump->closed) {
        char discarded[PIECE_BYTES];
        int length =
            ssh_channel_read(pump->channel, discarded, MIN(pump->held_bytes, PIECE_BYTES), false);
        if (length <= 0)
            note_failure(pump);
        else
            pump->held_bytes -= length;
    }
}

// libssh would queue without limit whatever the network has not taken yet.
static size_t room_to_send(struct pump *pump)
{
    if (!may_read_session(pump) || pump->input_ended || queue_length(&pump->outbound) ||
        ssh_get_status(pump->session) & SSH_WRITE_PENDING)
        return 0;
    uint32_t window_bytes = ssh_channel_window_size(pump->channel);
    return MIN(window_bytes, PIECE_BYTES);
}

static void forward(struct pump *pump)
{
    struct queue *queue = &pump->outbound;
    size_t room = room_to_send(pump);
    if (room) {
        g_byte_array_set_size(queue->bytes, room);
        ssize_t length = recv(pump->fd, queue->bytes->data, room, 0);
        pump->input_ended = length == 0 || (length < 0 && errno != EAGAIN);
        g_byte_array_set_size(queue->bytes, MAX(length, 0));
        if (pump->input_ended)
            ssh_channel_send_eof(pump->channel);
    }
    if (!queue_length(queue) || pump->closed)
        return;
    // Writes nothing during a key exchange.
    int written =
        ssh_channel_write(pump->channel, queue->bytes->data + queue->done, queue_length(queue));
    if (written < 0)
        note_failure(pump);
    else
        queue_advance(queue, written);
}

static bool is_finished(struct pump *pump)
{
    if (pump->deadline_us && sockets_left_ms(pump->deadline_us) == 0)
        pump->closed = true;
    if (pump->abandoned)
        return pump->closed || pump->output_ended;
    return pump->closed && !queue_length(&pump->inbound);
}

// Returns whether the session has something to do.
static bool await_work(struct pump *pump)
{
    short socket_events =
        (room_to_send(pump) ? POLLIN : 0) | (queue_length(&pump->inbound) ? POLLOUT : 0);
    bool wants_write = ssh_get_poll_flags(pump->session) & SSH_WRITE_PENDING;
    struct pollfd fds[] = {
        // A hang-up is reported whatever is asked for, and for ever.
        {.fd = pump->abandoned && !socket_events ? -1 : pump->fd, .events = socket_events},
        {.fd = may_read_session(pump) ? ssh_get_fd(pump->session) : -1,
         .events = POLLIN | (wants_write ? POLLOUT : 0)},
    };
    poll(fds, 2, pump->deadline_us && !pump->closed ? sockets_left_ms(pump->deadline_us) : -1);
    if (fds[0].revents & POLLHUP && !pump->abandoned) {
        pump->abandoned = true;
        pump->deadline_us = sockets_deadline_us(EXIT_GRACE_MS);
    }
    return fds[1].revents;
}

static void *run(void *context)
{
    struct pump *pump = context;
    request_command(pump);
    while (!is_finished(pump)) {
        if (await_work(pump))
            read_session(pump);
        request_command(pump);
        deliver(pump);
        release_held(pump);
        forward(pump);
        // Any libssh call may have read the socket, and closed it.
        if (ssh_get_status(pump->session) & (SSH_CLOSED | SSH_CLOSED_ERROR))
            note_failure(pump);
    }
    shutdown(pump->fd, SHUT_RDWR);
    return NULL;
}

struct pump *pump_new(ssh_channel channel, const char *command, int *fd, GError **error)
{
    int near_fd, far_fd;
    if (!sockets_socket_pair(&near_fd, &far_fd, error))
        return NULL;
    g_unix_set_fd_nonblocking(far_fd, true, NULL);

    struct pump *pump = g_new0(struct pump, 1);
    pump->session = ssh_channel_get_session(channel);
    pump->channel = channel;
    pump->command = g_strdup(command);
    pump->fd = far_fd;
    pump->inbound.bytes = g_byte_array_new();
    pump->outbound.bytes = g_byte_array_new();
    pump->callbacks = (struct ssh_channel_callbacks_struct){
        .size = sizeof pump->callbacks,
        .userdata = pump,
        .channel_data_function = on_data,
        .channel_eof_function = on_eof,
        .channel_close_function = on_close,
        .channel_exit_status_function = on_exit_status,
        .channel_exit_signal_function = on_exit_signal,
    };
    ssh_add_channel_callbacks(channel, &pump->callbacks);
    pump->event = ssh_event_new();
    ssh_event_add_session(pump->event, pump->session);

    pump->thread = sockets_thread_new("link-pump", run, pump, error);
    if (!pump->thread) {
        close(near_fd);
        pump_free(pump);
        return NULL;
    }
    *fd = near_fd;
    return pump;
}

void pump_free(struct pump *pump)
{
    if (!pump)
        return;
    if (pump->thread)
        g_thread_join(pump->thread);
    ssh_remove_channel_callbacks(pump->channel, &pump->callbacks);
    ssh_event_remove_session(pump->event, pump->session);
    ssh_event_free(pump->event);
    close(pump->fd);
    g_byte_array_unref(pump->inbound.bytes);
    g_byte_array_unref(pump->outbound.bytes);
    g_free(pump->command);
    g_free(pump->cause);
    g_free(pump);
}

char *pump_explain_end(struct pump *pump)
{
    const char *cause = pump->cause;
    if (!cause)
        cause = "the remote process closed its output";
    g_autofree char *last_words = stderr_tail_text(&pump->stderr_tail);
    return last_words ? g_strdup_printf("%s, after writing: %s", cause, last_words)
                      : g_strdup(cause);
}
