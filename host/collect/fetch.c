#include "host/collect/fetch.h"

#include <errno.h>
#include <sys/eventfd.h>

#include "host/base/memory_limit.h"
#include "host/result/frame_file.h"

#define MAX_FILE_BYTES (UINT64_C(2) << 30)

struct request {
    const Pb__Packet *question;
    int fd;
    bool sent, done;
    uint64_t size_bytes;
    char *problem;
};

struct fetch {
    struct channel *channel;
    int wake_fd;
    uint64_t received_bytes;
    GMutex lock; // over what follows
    GCond changed;
    struct request *request;
    const char *closed;
};

struct fetch *fetch_new(struct channel *channel, int wake_fd)
{
    struct fetch *fetch = g_new0(struct fetch, 1);
    fetch->channel = channel;
    fetch->wake_fd = wake_fd;
    g_mutex_init(&fetch->lock);
    g_cond_init(&fetch->changed);
    return fetch;
}

void fetch_free(struct fetch *fetch)
{
    if (!fetch)
        return;
    g_mutex_clear(&fetch->lock);
    g_cond_clear(&fetch->changed);
    g_free(fetch);
}

bool fetch_file(struct fetch *fetch, const Pb__Packet *question, int fd, GError **error)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&fetch->lock);
    while (fetch->request)
        g_cond_wait(&fetch->changed, &fetch->lock);
    struct request request = {.question = question, .fd = fd};
    fetch->request = &request;
    eventfd_write(fetch->wake_fd, 1);
    while (!request.done && !fetch->closed)
        g_cond_wait(&fetch->changed, &fetch->lock);
    fetch->request = NULL;
    g_cond_broadcast(&fetch->changed);
    g_autofree char *problem = request.problem;
    return (request.done && !problem) || error_fail(error, "%s.", problem ?: fetch->closed);
}

void fetch_work(struct fetch *fetch)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&fetch->lock);
    struct request *request = fetch->request;
    if (request && !request->sent && !fetch->closed) {
        channel_send(fetch->channel, STREAM_CONTROL, request->question);
        request->sent = true;
    }
}

void fetch_take(struct fetch *fetch, const Pb__Chunk *chunk)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&fetch->lock);
    struct request *request = fetch->request;
    if (!request || !request->sent || request->done || fetch->closed)
        return;
    fetch->received_bytes += chunk->data.len;
    request->size_bytes += chunk->data.len;
    // The rest of that file is on its way, and could not be told from the next one.
    if (request->size_bytes > MAX_FILE_BYTES)
        fetch->closed = "the target sent a file of more than 2 GiB";
    // Binaries come before any download. They go to memory, and stay if they cannot be cached.
    else if (request->question->kind_case == PB__PACKET__KIND_FETCH &&
             fetch->received_bytes > memory_limit_bytes())
        fetch->closed =
            "the target's binaries need more memory than " MEMORY_LIMIT_VARIABLE " allows";
    else if (!request->problem && *chunk->error)
        request->problem = g_strdup(chunk->error);
    else if (!request->problem && !frame_file_write(request->fd, chunk->data.data, chunk->data.len))
        request->problem = g_strdup(g_strerror(errno));
    request->done = chunk->last && !fetch->closed;
    g_cond_broadcast(&fetch->changed);
}

void fetch_close(struct fetch *fetch, const char *reason)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&fetch->lock);
    fetch->closed = fetch->closed ?: reason;
    g_cond_broadcast(&fetch->changed);
}

uint64_t fetch_received_bytes(const struct fetch *fetch)
{
    return fetch->received_bytes;
}
