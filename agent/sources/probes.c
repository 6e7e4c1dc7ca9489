#include "agent/sources/probes.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "agent/os/procfs.h"
#include "agent/sources/probe_ring.h"
#include "proto/clock.h"

// A probe of the heap makes no system call to wake the agent, so after any sign that it may wait
// again the agent looks often for a while.
#define ALERT_NS (40 * NS_PER_MS)

enum {
    SETTLE_MS = 20,
    ALERT_MS = 1,
    SETTLES_PER_CHECK = 16, // of the confinement of a process that has not asked
    IDLE_MS = 1000,
    SMALL_RING_SHIFT = 18,
    LARGE_RING_SHIFT = 21,
};

_Static_assert((int)PROBE_HEAP == AGENT_HEAP && (int)PROBE_OPENMP == AGENT_OPENMP &&
                   (int)PROBE_OPENCL == AGENT_OPENCL,
               "a probe's mode is made of the sources");

struct probes {
    struct recorder *recorder;
    const Pb__Start *start;
    int fd;
    unsigned ring_shift;
    uint32_t app_pid, last_id;
    char setting[PROBE_SETTING_BYTES + 1];
    struct buffer all;
    uint64_t next_ns; // no record is earlier
    uint64_t due_ns, alert_ns;
    unsigned settles, confinement;
    unsigned control;
    bool wants_sizes;
};

#define EACH_PROBE(probe, probes)                                                                  \
    for (struct probe_ring * (probe) = BUFFER_ITEMS(&(probes)->all, struct probe_ring),            \
                             *end = BUFFER_END(&(probes)->all, struct probe_ring);                 \
         (probe) != end; (probe)++)

static unsigned read_confinement(uint32_t tid)
{
    unsigned mode = procfs_status(tid, "Seccomp:");
    return MIN(mode ? mode + procfs_status(tid, "Seccomp_filters") : 0, PROBE_MAX_CONFINEMENT);
}

struct probes *probes_new(struct recorder *recorder, const Pb__Start *start)
{
    if (!start->n_argv || !(start->annotations || start->sources & AGENT_PRELOADS || start->java))
        return NULL;
    struct probes *probes = must_alloc(sizeof *probes);
    *probes = (struct probes){
        recorder, start, socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
        .ring_shift = SMALL_RING_SHIFT, .confinement = read_confinement(getpid())};
    while (start->sources & AGENT_PRELOADS && probes->ring_shift < LARGE_RING_SHIFT &&
           system_memory_bytes() >> 9 >> probes->ring_shift)
        probes->ring_shift++;
    // Anyone can see the name, so it is the token that shows a process to be the application's.
    uint32_t secret[4];
    memcpy(secret, (void *)getauxval(AT_RANDOM), sizeof secret);
    snprintf(probes->setting, sizeof probes->setting, "sonde-%08x%08x%08x%08x%c%c", secret[0],
             secret[1], secret[2], secret[3], 'A' + probes->ring_shift, 'A' + probes->confinement);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path + 1, probes->setting, PROBE_NAME_BYTES);
    if (bind(probes->fd, (struct sockaddr *)&address,
             offsetof(struct sockaddr_un, sun_path) + 1 + PROBE_NAME_BYTES) == 0 &&
        setsockopt(probes->fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) == 0)
        return probes;
    probes_free(probes);
    return NULL;
}

void probes_free(struct probes *probes)
{
    if (!probes)
        return;
    fd_close(&probes->fd);
    EACH_PROBE(probe, probes)
    probe_ring_unmap(probe);
    buffer_release(&probes->all);
    free(probes);
}

const char *probes_setting(const struct probes *probes)
{
    return probes ? probes->setting : NULL;
}

void probes_begin(struct probes *probes, uint32_t app_pid)
{
    if (probes)
        probes->app_pid = app_pid;
}

void probes_watch(const struct probes *probes, struct poll_set *set)
{
    if (probes)
        poll_set_add(set, probes->fd, POLLIN);
}

static void adopt(struct probes *probes, uint32_t pid, int fd)
{
    const Pb__Start *start = probes->start;
    struct probe_ring ring = {
        .id = ++probes->last_id, .pid = pid, .size_bytes = 1u << probes->ring_shift};
    if (!probe_ring_map(&ring, fd))
        return;
    // An exec has ended the earlier one.
    EACH_PROBE(probe, probes)
    probe->has_ended |= probe->pid == pid;
    ring.is_ignored = !start->follow_children && pid != probes->app_pid;
    ring.shared->exact_bytes = start->exact_bytes;
    ring.shared->stack_bytes =
        start->stacks ? MAX(start->stack_bytes ?: PROBE_MAX_PAYLOAD_BYTES, 2048) : 0;
    buffer_append(&probes->all, &ring, sizeof ring);
}

static bool receive(struct probes *probes)
{
    char token[PROBE_TOKEN_BYTES] = "";
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(sizeof(int))];
    } control;
    struct msghdr datagram = {.msg_iov = &(struct iovec){token, sizeof token},
                              .msg_iovlen = 1,
                              .msg_control = &control,
                              .msg_controllen = sizeof control};
    if (recvmsg(probes->fd, &datagram, MSG_CMSG_CLOEXEC) < 0)
        return false;
    // The kernel puts the sender first, and room is left for two descriptors at most.
    struct ucred sender;
    memcpy(&sender, CMSG_DATA(&control.header), sizeof sender);
    struct cmsghdr *rights = (void *)(control.bytes + CMSG_SPACE(sizeof sender));
    int fds[2] = {-1, -1};
    if (datagram.msg_controllen > CMSG_SPACE(sizeof sender))
        memcpy(fds, CMSG_DATA(rights), MIN(rights->cmsg_len - CMSG_LEN(0), sizeof fds));
    if (fds[0] >= 0 && memcmp(token, probes->setting + PROBE_NAME_BYTES, sizeof token) == 0)
        adopt(probes, sender.pid, fds[0]);
    fd_close(&fds[0]);
    fd_close(&fds[1]);
    return true;
}

void probes_refresh(struct probes *probes)
{
    // Bounded, since anyone can send.
    for (int i = 0; probes && i < 256 && receive(probes); i++)
        continue;
    if (probes)
        probes->next_ns = 0;
}

void probes_drain(struct probes *probes, uint64_t until_ns)
{
    if (!probes || until_ns < probes->next_ns)
        return;
    probes->next_ns = UINT64_MAX;
    EACH_PROBE(probe, probes)
    {
        uint64_t next_ns = probe_ring_drain(probe, probes->recorder, until_ns);
        probes->next_ns = MIN(probes->next_ns, next_ns);
        probes->control = probe->control > 1 ? probe->control - 1 : probes->control;
        probes->wants_sizes |= probe->control;
        probe->control = 0;
    }
}

void probes_each_busy(struct probes *probes,
                      void (*visit)(void *context, uint32_t pid, bool is_new), void *context)
{
    if (probes)
        EACH_PROBE(probe, probes)
    if (probe->tail != probe->shared->head && !probe->has_ended && !probe->is_ignored)
        visit(context, probe->pid, !probe->tail);
}

unsigned probes_take_control(struct probes *probes)
{
    unsigned control = probes ? probes->control : 0;
    if (control)
        probes->control = 0;
    return control;
}

int probes_settle(struct probes *probes, bool paused, bool is_last)
{
    if (!probes)
        return IDLE_MS;
    unsigned mode =
        PROBE_ON | (paused ? PROBE_PAUSED : 0) | (probes->start->sources & AGENT_PRELOADS);
    uint64_t now_ns = system_now_ns();
    bool is_due = now_ns >= probes->due_ns || is_last;
    probes->due_ns = is_due ? now_ns + (SETTLE_MS - 1) * NS_PER_MS : probes->due_ns;
    probes->wants_sizes = false;
    bool checks = is_due && ++probes->settles % SETTLES_PER_CHECK == 0;
    for (size_t i = BUFFER_COUNT(&probes->all, struct probe_ring); i-- > 0;) {
        struct probe_ring *probe = &BUFFER_ITEMS(&probes->all, struct probe_ring)[i];
        probe->shared->mode = probe->is_ignored ? 0 : mode;
        if (probe->asker || (probe->tail && !probe->shared->tail) ||
            probe->tail - probe->shared->tail > probe->size_bytes / 16)
            probes->alert_ns = now_ns + ALERT_NS;
        if (probe->asker || checks)
            probe->shared->is_confined |=
                read_confinement(probe->asker ?: probe->pid) > probes->confinement;
        probe->asker = 0;
        probe_ring_release(probe);
        // It is found to have ended in one round, and read to its end in the next.
        bool is_over = probe->has_ended && (probe->tail == probe->shared->head || probe->is_stuck);
        if (is_due || is_over)
            probe_ring_report(probe, probes->recorder, is_over || is_last);
        probe->has_ended |= is_due && kill(probe->pid, 0) != 0 && errno == ESRCH;
        if (is_over) {
            probe_ring_unmap(probe);
            buffer_splice(&probes->all, i * sizeof *probe, sizeof *probe, 0);
        }
    }
    return !probes->all.size                                ? IDLE_MS
           : now_ns < probes->alert_ns && mode & PROBE_HEAP ? ALERT_MS
                                                            : SETTLE_MS;
}

struct probe_size probes_own_size(const struct probes *probes, uint32_t pid)
{
    if (probes)
        EACH_PROBE(probe, probes)
    if (probe->pid == pid && !probe->has_ended)
        return (struct probe_size){(uint64_t)probe->shared->own_kib << 10,
                                   (uint64_t)probe->shared->own_kib_at_peak << 10};
    return (struct probe_size){0};
}

bool probes_want_sizes(const struct probes *probes)
{
    return probes && probes->wants_sizes;
}
