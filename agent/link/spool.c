#include "agent/link/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/statfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/os/sudo_user.h"
#include "agent/os/system.h"

#define NAME "sonde-output"

enum {
    // A file is at most this large, and takes at most this part of the free room.
    MAX_FILE_BYTES = 256 << 10,
    ROOM_SHIFT = 6,
};

// The exec drops the agent's memory and its link.
int spool_start(int out_fd, int error_fd, char *path, pid_t *session)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    if ((*session = fork()) == 0) {
        setsid();
        dup2(ends[1], 0);
        dup2(out_fd, 1);
        dup2(error_fd, 2);
        if (fork() == 0)
            execv("/proc/self/exe", (char *[]){NAME, SPOOL_OPTION, path, NULL});
        _exit(0);
    }
    if (*session > 0)
        waitpid(*session, NULL, 0);
    close(ends[1]);
    return ends[0];
}

struct spool {
    const char *path;
    int fd, old_fd; // locked, so that no later run clears them
    long left_bytes;
};

// A full file replaces the one before it.
static void store(struct spool *spool, const void *bytes, long size)
{
    if (spool->left_bytes <= 0) {
        char old_path[PATH_MAX + 8];
        snprintf(old_path, sizeof old_path, "%s.old", spool->path);
        rename(spool->path, old_path);
        fd_close(&spool->old_fd);
        spool->old_fd = spool->fd;
        spool->fd = open(spool->path, O_WRONLY | O_CREAT | O_EXCL, 0600);
        flock(spool->fd, LOCK_EX);
        struct statfs room = {0};
        statfs(spool->path, &room);
        spool->left_bytes = MIN(MAX_FILE_BYTES, room.f_bavail * room.f_bsize >> ROOM_SHIFT);
    }
    // What finds no room is dropped, since the application must not wait.
    spool->left_bytes -= size;
    if (write(spool->fd, bytes, size) < 0)
        return;
}

void spool_serve(const char *path)
{
    prctl(PR_SET_NAME, NAME);
    sudo_user_become();
    struct pollfd inputs[3] = {{0, POLLIN, 0}, {1, POLLIN, 0}, {2, POLLIN, 0}};
    for (uint8_t order; read(0, &order, 1) == 1 && (order == 1 || order == 2);)
        fd_close(&inputs[order].fd);
    struct spool spool = {path, -1, -1, 0};
    while ((inputs[0].fd & inputs[1].fd & inputs[2].fd) >= 0 && poll(inputs, 3, -1) > 0)
        for (int i = 0; i < 3; i++) {
            if (!inputs[i].revents)
                continue;
            char bytes[4096];
            ssize_t got = read(inputs[i].fd, bytes, sizeof bytes);
            if (got > 0)
                store(&spool, bytes, got);
            else if (got == 0 || errno != EAGAIN)
                fd_close(&inputs[i].fd);
            if (i == 0)
                break;
        }
}
