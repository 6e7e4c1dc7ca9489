#include "host/collect/downloads.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct downloads {
    const struct plan *plan;
    struct peer *const *peers;
    int wake_fd;
    GThread *thread;
    atomic_bool done, failed;
};

// Several sources each get a directory.
static char *directory_for(const struct plan *plan, const struct target *target)
{
    g_autofree char *source = NULL;
    if (plan->header.rank && *plan->header.rank)
        source = g_strconcat("rank-", plan->header.rank, NULL);
    else if (plan->target_count > 1u + plan->header.offload)
        source = g_strdelimit(g_strdup(target->name), "/", '_');
    return g_build_filename(result_path(plan->result), "downloads", source, NULL);
}

static bool download(struct peer *peer, const char *path, const char *directory, GError **error)
{
    g_autofree char *name = g_path_get_basename(path);
    g_autofree char *copy = g_build_filename(directory, name, NULL);
    g_mkdir_with_parents(directory, 0700);
    int fd = open(copy, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_fail(error, "cannot create %s: %s.", copy, g_strerror(errno));
    bool fetched =
        fetch_file(peer_fetch(peer), PACKET(DOWNLOAD, download, (char *)path), fd, error);
    close(fd);
    if (!fetched)
        unlink(copy);
    return fetched;
}

static void *work(void *data)
{
    struct downloads *downloads = data;
    const struct plan *plan = downloads->plan;
    EACH_PEER (peer, downloads->peers) {
        const struct target *target = peer_status(peer)->target;
        g_autofree char *directory = directory_for(plan, target);
        bool wanted = peer_status(peer)->started && target->host_launch == plan->header.offload;
        for (char *const *path = plan->downloads; wanted && *path; path++) {
            g_autoptr(GError) error = NULL;
            if (download(peer, *path, directory, &error))
                notifier_say(&plan->listener.notifier, NOTICE_STATUS, "downloaded %s into %s",
                             *path, directory);
            else
                notifier_say(&plan->listener.notifier, NOTICE_WARNING,
                             "cannot download %s from %s: %s", *path, target->name, error->message);
            downloads->failed |= error != NULL;
        }
    }
    downloads->done = true;
    eventfd_write(downloads->wake_fd, 1);
    return NULL;
}

struct downloads *downloads_new(const struct plan *plan, struct peer *const *peers, int wake_fd)
{
    struct downloads *downloads = g_new0(struct downloads, 1);
    downloads->plan = plan;
    downloads->peers = peers;
    downloads->wake_fd = wake_fd;
    downloads->thread = g_thread_new("download", work, downloads);
    return downloads;
}

void downloads_free(struct downloads *downloads)
{
    if (downloads)
        g_thread_join(downloads->thread);
    g_free(downloads);
}

bool downloads_done(const struct downloads *downloads)
{
    return downloads->done;
}

bool downloads_failed(const struct downloads *downloads)
{
    return downloads->failed;
}
