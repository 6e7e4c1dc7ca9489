#include "host/result/job.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "host/result/frame_file.h"

// The file has the line "job ID on HOST", then "rank N" for each that joins and "left" or "done"
// for each that ends. It is read and appended to under a lock.
struct job_file {
    char *path;
    int fd;
    GString *text;
};

static struct job_file *job_file_new(const char *directory, int flags)
{
    struct job_file *job_file = g_new(struct job_file, 1);
    job_file->path = g_build_filename(directory, "job", NULL);
    job_file->fd = open(job_file->path, O_RDWR | O_APPEND | O_CLOEXEC | flags, 0600);
    job_file->text = g_string_new("");
    flock(job_file->fd, LOCK_EX);
    char bytes[4096];
    for (ssize_t got; (got = read(job_file->fd, bytes, sizeof bytes)) > 0;)
        g_string_append_len(job_file->text, bytes, got);
    return job_file;
}

static void job_file_free(struct job_file *job_file)
{
    if (job_file->fd >= 0)
        close(job_file->fd);
    g_string_free(job_file->text, true);
    g_free(job_file->path);
    g_free(job_file);
}
DEFINE_OWNED(job_file)

static bool append(struct job_file *job_file, const char *line)
{
    g_string_append(job_file->text, line);
    return frame_file_write(job_file->fd, line, strlen(line));
}

static size_t count(const struct job_file *job_file, const char *text)
{
    size_t found = 0;
    for (const char *at = job_file->text->str; (at = strstr(at, text)); at++)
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
    owned(job_file) job_file =
        job_file_new(directory, may_claim && is_empty(directory) ? O_CREAT : 0);
    g_autofree char *first = g_strdup_printf("job %s on %s\n", job->id, g_get_host_name());
    g_autofree char *own = g_strdup_printf("\nrank %s\n", job->rank);
    if (job_file->fd < 0 || (!job_file->text->len && (!may_claim || !append(job_file, first))))
        return false;
    // A rank that is there already means an earlier job that could not be told from this one.
    return g_str_has_prefix(job_file->text->str, first) && (!*job->rank || !count(job_file, own)) &&
           append(job_file, own + 1);
}

void job_leave(const char *directory)
{
    owned(job_file) job_file = job_file_new(directory, 0);
    if (append(job_file, "left\n") && count(job_file, "\nleft") == count(job_file, "\nrank "))
        unlink(job_file->path);
}

bool job_finish(const char *directory)
{
    owned(job_file) job_file = job_file_new(directory, 0);
    return append(job_file, "done\n") &&
           count(job_file, "\nleft") + count(job_file, "\ndone") == count(job_file, "\nrank ");
}

bool job_host_is(const char *directory, const char *host)
{
    g_autofree char *path = g_build_filename(directory, "job", NULL), *text = NULL;
    g_autofree char *ending = g_strdup_printf(" on %s\n", host);
    return g_file_get_contents(path, &text, NULL, NULL) && strstr(text, ending);
}
