#include "host/result/job.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "host/result/frame_file.h"

// The file has the line "job ID on HOST", then "rank N" for each that joins and "left" or "done"
// for each that ends. It is read and appended to under a lock.
struct process_heap {
    char *path;
    int fd;
    GString *text;
};

static struct process_heap *process_heap_new(const char *directory, int flags)
{
    struct process_heap *process_heap = g_new(struct process_heap, 1);
    process_heap->path = g_build_filename(directory, "job", NULL);
    process_heap->fd = open(process_heap->path, O_RDWR | O_APPEND | O_CLOEXEC | flags, 0600);
    process_heap->text = g_string_new("");
    flock(process_heap->fd, LOCK_EX);
    char bytes[4096];
    for (ssize_t got; (got = read(process_heap->fd, bytes, sizeof bytes)) > 0;)
        g_string_append_len(process_heap->text, bytes, got);
    return process_heap;
}

static void process_heap_free(struct process_heap *process_heap)
{
    if (process_heap->fd >= 0)
        close(process_heap->fd);
    g_string_free(process_heap->text, true);
    g_free(process_heap->path);
    g_free(process_heap);
}
DEFINE_OWNED(process_heap)

static bool append(struct process_heap *process_heap, const char *line)
{
    g_string_append(process_heap->text, line);
    return frame_file_write(process_heap->fd, line, strlen(line));
}

static size_t count(const struct process_heap *process_heap, const char *text)
{
    size_t found = 0;
    for (const char *at = process_heap->text->str; (at = strstr(at, text)); at++)
        found++;
    return found;
}

static bool is_empty(const char *directory)
{
    g_autoptr(GDir) dir = g_dir_open(directory, 0, NULL);
    return dir && !g_dir_read_name(dir);
}

bool job_join(const char *directory, const struct job *job, bool may_claim)
{
    owned(process_heap) process_heap =
        process_heap_new(directory, may_claim && is_empty(directory) ? O_CREAT : 0);
    g_autofree char *first = g_strdup_printf("job %s on %s\n", job->id, g_get_host_name());
    g_autofree char *own = g_strdup_printf("\nrank %s\n", job->rank);
    if (process_heap->fd < 0 ||
        (!process_heap->text->len && (!may_claim || !append(process_heap, first))))
        return false;
    // A rank that is there already means an earlier job that could not be told from this one.
    return g_str_has_prefix(process_heap->text->str, first) &&
           (!*job->rank || !count(process_heap, own)) && append(process_heap, own + 1);
}

void job_leave(const char *directory)
{
    owned(process_heap) process_heap = process_heap_new(directory, 0);
    if (append(process_heap, "left\n") &&
        count(process_heap, "\nleft") == count(process_heap, "\nrank "))
        unlink(process_heap->path);
}

bool job_finish(const char *directory)
{
    owned(process_heap) process_heap = process_heap_new(directory, 0);
    return append(process_heap, "done\n") &&
           count(process_heap, "\nleft") + count(process_heap, "\ndone") ==
               count(process_heap, "\nrank ");
}

bool job_host_is(const char *directory, const char *host)
{
    g_autofree char *path = g_build_filename(directory, "job", NULL), *text = NULL;
    g_autofree char *ending = g_strdup_printf(" on %s\n", host);
    return g_file_get_contents(path, &text, NULL, NULL) && strstr(text, ending);
}
