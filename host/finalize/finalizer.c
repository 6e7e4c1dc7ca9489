#include "host/finalize/finalizer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "host/finalize/conversion.h"
#include "host/finalize/draft.h"
#include "host/finalize/prefetch.h"
#include "host/result/frame_file.h"

#define FOLLOW_US (100 * G_TIME_SPAN_MILLISECOND)

struct job {
    char *path;
    int in_fd, out_fd;
    struct fetcher fetcher;
    struct conversion *conversion;
    struct prefetch *prefetch; // until that can begin
    enum head_start head_start;
    bool finished;
    atomic_bool closed, growing;
    GError *error;
};

struct finalizer {
    struct conversion_tools tools;
    GPtrArray *jobs;
    GThread *thread;
    GAsyncQueue *wakeups;
    atomic_bool abandoned;
    int done_fd;
};

static void job_free(void *data)
{
    struct job *job = data;
    conversion_free(job->conversion);
    prefetch_free(job->prefetch);
    if (job->in_fd >= 0)
        close(job->in_fd);
    if (job->out_fd >= 0)
        close(job->out_fd);
    g_clear_error(&job->error);
    g_free(job->path);
    g_free(job);
}

struct finalizer *finalizer_new(struct store *store, char **search_paths)
{
    struct finalizer *finalizer = g_new0(struct finalizer, 1);
    finalizer->tools = (struct conversion_tools){store, unwinder_new(), g_strdupv(search_paths)};
    finalizer->jobs = g_ptr_array_new_with_free_func(job_free);
    finalizer->wakeups = g_async_queue_new();
    finalizer->done_fd = eventfd(0, EFD_CLOEXEC);
    return finalizer;
}

static void join(struct finalizer *finalizer)
{
    if (finalizer->thread)
        g_thread_join(g_steal_pointer(&finalizer->thread));
}

void finalizer_free(struct finalizer *finalizer)
{
    if (!finalizer)
        return;
    finalizer->abandoned = true;
    g_async_queue_push(finalizer->wakeups, finalizer);
    join(finalizer);
    g_ptr_array_unref(finalizer->jobs);
    unwinder_free(finalizer->tools.unwinder);
    store_free(finalizer->tools.store);
    g_strfreev(finalizer->tools.search_paths);
    g_async_queue_unref(finalizer->wakeups);
    close(finalizer->done_fd);
    g_free(finalizer);
}

void finalizer_add(struct finalizer *finalizer, const char *recording_path, struct fetcher fetcher,
                   enum head_start head_start)
{
    struct job *job = g_new0(struct job, 1);
    job->path = g_strdup(recording_path);
    job->in_fd = job->out_fd = -1;
    job->fetcher = fetcher;
    job->head_start = head_start;
    g_ptr_array_add(finalizer->jobs, job);
}

static bool begin(const struct finalizer *finalizer, struct job *job)
{
    if ((job->in_fd = open(job->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) < 0)
        return error_fail(&job->error, "%s.", g_strerror(errno));
    if ((job->out_fd = draft_open(&job->error)) >= 0)
        job->conversion = conversion_new(job->in_fd, job->out_fd, finalizer->tools, job->fetcher);
    return job->conversion;
}

// Returns whether there was anything to do.
static bool advance(const struct finalizer *finalizer, struct job *job)
{
    bool closed = job->closed;
    if (!closed && job->head_start == HEAD_START_FETCH) {
        job->prefetch = job->prefetch ?: prefetch_new(job->path, finalizer->tools, job->fetcher);
        return prefetch_step(job->prefetch);
    }
    g_clear_pointer(&job->prefetch, prefetch_free);
    if (!job->conversion && !job->error && (closed || job->head_start == HEAD_START_CONVERT))
        begin(finalizer, job);
    if (job->conversion && conversion_step(job->conversion, true))
        return true;
    if (!closed)
        return false;
    if (!job->conversion || !conversion_finish(job->conversion, job->growing, &job->error))
        g_prefix_error(&job->error, "cannot finalize %s: ", job->path);
    g_clear_pointer(&job->conversion, conversion_free);
    return job->finished = true;
}

static void *work(void *data)
{
    struct finalizer *finalizer = data;
    for (bool unfinished = true; unfinished && !finalizer->abandoned;) {
        bool busy = unfinished = false;
        for (size_t i = 0; i < finalizer->jobs->len; i++) {
            struct job *job = finalizer->jobs->pdata[i];
            busy |= !job->finished && advance(finalizer, job);
            unfinished |= !job->finished;
        }
        if (unfinished && !busy)
            g_async_queue_timeout_pop(finalizer->wakeups, FOLLOW_US);
    }
    eventfd_write(finalizer->done_fd, 1);
    return NULL;
}

void finalizer_start(struct finalizer *finalizer)
{
    finalizer->thread = g_thread_new("finalize", work, finalizer);
}

void finalizer_close(struct finalizer *finalizer, size_t index, bool growing)
{
    struct job *job = finalizer->jobs->pdata[index];
    job->growing = growing;
    job->closed = true;
    g_async_queue_push(finalizer->wakeups, finalizer);
}

int finalizer_done_fd(const struct finalizer *finalizer)
{
    return finalizer->done_fd;
}

int finalizer_draft(struct finalizer *finalizer, size_t index, GError **error)
{
    join(finalizer);
    const struct job *job = finalizer->jobs->pdata[index];
    if (job->error)
        g_propagate_error(error, g_error_copy(job->error));
    return job->error ? -1 : job->out_fd;
}

char **finalizer_search_paths(const char *recording_path)
{
    int fd = open(recording_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    owned(frame_reader) reader = frame_reader_new(fd, &pb__packet__descriptor);
    const Pb__Packet *packet = frame_reader_next(reader, false);
    size_t count =
        packet && packet->kind_case == PB__PACKET__KIND_HEADER ? packet->header->n_search_paths : 0;
    char **paths = g_new0(char *, count + 1);
    for (size_t i = 0; i < count; i++)
        paths[i] = g_strdup(packet->header->search_paths[i]);
    if (fd >= 0)
        close(fd);
    return paths;
}
