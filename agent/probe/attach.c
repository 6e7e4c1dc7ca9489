// Connects each process to the agent: at its start, and again after a fork.
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "agent/probe/heap.h"

enum {
    UNTRIED,
    ATTACHING,
    SETTLED,
};

static struct link *inherited;

// The seals let the agent trust the size.
static bool share(struct link *link)
{
    link->ring_bytes = 1u << ((link_setting[PROBE_SETTING_BYTES - 2] - 'A') & 31);
    size_t size_bytes = PROBE_SHARED_BYTES(link->ring_bytes);
    // Growing a file past the limit would raise SIGXFSZ.
    uint64_t limits[2] = {UINT64_MAX};
    SYSTEM_CALL(prlimit64, 0, RLIMIT_FSIZE, NULL, limits);
    long fd = limits[0] < size_bytes
                  ? -1
                  : SYSTEM_CALL(memfd_create, "sonde-probe", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return false;
    long sent = -EINVAL;
    if (SYSTEM_CALL(ftruncate, fd, size_bytes) == 0 &&
        SYSTEM_CALL(fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0 &&
        (link->shared = system_map(size_bytes, fd))) {
        link->shared->own_pid = link->pid;
        for (uint64_t end_ns = system_now_ns() + LINK_PATIENCE_NS;
             (sent = link_send_datagram(fd)) == -EAGAIN && system_now_ns() < end_ns;)
            system_nap();
    }
    SYSTEM_CALL(close, fd);
    return sent >= 0;
}

static struct link *open_link(void)
{
    // A child has the filters of the thread that forked it.
    bool has_parent = inherited && inherited->heap && inherited->shared->mode;
    if (has_parent)
        link_ask(inherited);
    struct link *link = link_setting[0] ? system_map(sizeof *link, -1) : NULL;
    if (link) {
        link->pid = SYSTEM_CALL(getpid, 0);
        link->first_tid = SYSTEM_CALL(gettid, 0);
        link->first_thread = machine_thread();
    }
    if (!link || !share(link)) {
        // Confined, without a free descriptor, or in another network namespace, this is the only
        // way out.
        if (has_parent)
            link_send(inherited, &(struct message){TRACE_PROBE, 1, .values = {PROBE_LOST_CHILD}});
        return NULL;
    }
    link->spins = inherited ? inherited->spins : link_count_spins(link->shared);
    link->starves_agent = inherited && inherited->starves_agent;
    bool is_first = !inherited;
    inherited = link;
    system_heed(&link->shared->is_confined);
    unsigned facts = next.is_preloaded ? next.is_bypassed ? PROBE_IS_BYPASSED | PROBE_TRACKS_HEAP
                                                          : PROBE_TRACKS_HEAP
                                       : 0;
    link_send(link, &(struct message){TRACE_PROBE, 1, {facts}, .is_awaited = true});
    if (link->shared->mode & PROBE_HEAP && next.is_preloaded)
        link->heap = heap_new(link);
    if (link->heap && is_first)
        next_redirect();
    return link;
}

static void forget_parent(void)
{
    link_root->ready = NULL;
    link_root->state = UNTRIED;
    // At once, since the child may confine itself before it allocates.
    if (inherited && inherited->heap && inherited->shared->mode)
        link_attach();
}

bool link_finds_confinement(void)
{
    return link_setting[0] &&
           system_read_confinement() > link_setting[PROBE_SETTING_BYTES - 1] - (unsigned)'A';
}

// The first call comes from the loader, before there are threads.
static bool start_up(void)
{
    if (!system_is_ready())
        return false;
    const char *text = system_variable(PROBE_VARIABLE "=");
    if (link_text_bytes(text) == sizeof link_setting)
        system_copy(link_setting, text, sizeof link_setting);
    // A filter outlasts exec.
    static struct link_root aside = {NULL, SETTLED};
    if (link_finds_confinement()) {
        system_confine();
        link_root = &aside;
        return false;
    }
    link_root = system_map_own(sizeof *link_root);
    return link_root;
}

struct link *link_attach(void)
{
    if (link_root && link_root->state == SETTLED)
        return link_root->ready;
    next_find();
    if (!link_root && !start_up())
        return NULL;
    if (MACHINE_SWAP(&link_root->state, UNTRIED, ATTACHING)) {
        struct link *link = open_link();
        machine_fence();
        link_root->ready = link;
        machine_fence();
        link_root->state = SETTLED;
    }
    if (link_root->state == ATTACHING && !system_is_confined())
        for (uint64_t end_ns = system_now_ns() + LINK_PATIENCE_NS;
             link_root->state == ATTACHING && system_now_ns() < end_ns;)
            system_nap();
    return link_root->ready;
}

__attribute__((constructor)) static void begin(void)
{
    // musl allocates for the handler, which is not the application's doing.
    struct heap_thread *thread = heap_enter();
    if (link_root)
        system_on_fork(forget_parent);
    heap_leave(thread);
}

// So that the agent can still read the process's mappings and size.
__attribute__((destructor)) static void end(void)
{
    struct link *link = link_root ? link_root->ready : NULL;
    if (link && link->heap && link->shared->mode)
        link_send(link, &(struct message){TRACE_CONTROL, .is_awaited = true});
}
