#include "agent/link/handover.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "agent/os/system.h"

// An abstract name leaves no file behind, whatever ends the agent.
static struct sockaddr_un address_of(const char *token)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "sonde-%s", token);
    return address;
}

static bool is_same_user(int fd)
{
    struct ucred peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.uid == geteuid();
}

// Sends or receives two descriptors.
static bool pass(int fd, int fds[2], bool sends)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(2 * sizeof(int))];
    } control = {.header = {.cmsg_len = CMSG_LEN(2 * sizeof(int)),
                            .cmsg_level = SOL_SOCKET,
                            .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), fds, 2 * sizeof(int));
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t size = sends ? sendmsg(fd, &message, MSG_NOSIGNAL)
                         : recvmsg(fd, &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
    memcpy(fds, CMSG_DATA(&control.header), 2 * sizeof(int));
    return size == 1 && message.msg_controllen == sizeof control;
}

int handover_listen(const char *token)
{
    struct sockaddr_un address = address_of(token);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && (bind(fd, (void *)&address, sizeof address) != 0 || listen(fd, 4) != 0))
        fd_close(&fd);
    return fd;
}

bool handover_accept(int listen_fd, int fds[3])
{
    fds[0] = fds[1] = -1;
    fds[2] = accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC);
    if (fds[2] >= 0 && is_same_user(fds[2]) &&
        poll(&(struct pollfd){fds[2], POLLIN, 0}, 1, 500) > 0 && pass(fds[2], fds, false))
        return true;
    fd_close(&fds[2]);
    return false;
}

bool handover_give(const char *token)
{
    struct sockaddr_un address = address_of(token);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    bool given = fd >= 0 && connect(fd, (void *)&address, sizeof address) == 0 &&
                 is_same_user(fd) && pass(fd, (int[]){0, 1}, true);
    if (given)
        poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1);
    fd_close(&fd);
    return given;
}
