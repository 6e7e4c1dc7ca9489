#include "agent/probe/link.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>

enum {
    SPIN_MS = 32,        // a little more than the agent's round
    CONFINED_SPINS = 32, // times as long, where there is no other way to wait
    TRIAL_SPINS = 1 << 13,
    MAX_TEXT_BYTES = 255,
    FRAME_BYTES = 512, // at most, between a local variable of link_send and SP
};

struct link_root *link_root;
char link_setting[PROBE_SETTING_BYTES];

long link_send_datagram(int fd)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    system_copy(address.sun_path + 1, link_setting, PROBE_NAME_BYTES);
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof fd)];
    } rights = {.header = {.cmsg_len = CMSG_LEN(sizeof fd),
                           .cmsg_level = SOL_SOCKET,
                           .cmsg_type = SCM_RIGHTS}};
    system_copy(CMSG_DATA(&rights.header), &fd, sizeof fd);
    struct iovec token = {link_setting + PROBE_NAME_BYTES, PROBE_TOKEN_BYTES};
    struct msghdr datagram = {
        .msg_name = &address,
        .msg_namelen = offsetof(struct sockaddr_un, sun_path) + 1 + PROBE_NAME_BYTES,
        .msg_iov = &token,
        .msg_iovlen = 1,
        .msg_control = &rights,
        .msg_controllen = fd < 0 ? 0 : sizeof rights,
    };
    long socket_fd = SYSTEM_CALL(socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC);
    if (socket_fd < 0)
        return socket_fd;
    long result = SYSTEM_CALL(sendmsg, socket_fd, &datagram, MSG_DONTWAIT | MSG_NOSIGNAL);
    SYSTEM_CALL(close, socket_fd);
    return result;
}

// Fails if the agent is gone.
static bool rouse(void)
{
    return link_send_datagram(-1) != -ECONNREFUSED;
}

// Waits until the agent has read up to `position`. Fails if it makes no progress for so many turns.
__attribute__((noinline)) static bool spin(const struct probe_shared *shared, uint32_t position,
                                           uint32_t turns)
{
    uint32_t tail = shared->tail;
    for (uint32_t left = turns; (int32_t)(tail - position) < 0; left--) {
        if (!left)
            return false;
        if (shared->tail != tail) {
            tail = shared->tail;
            left = turns;
        }
    }
    return true;
}

// By doubling, since some processors would need a library to divide.
uint32_t link_count_spins(const struct probe_shared *shared)
{
    uint64_t least_ns = UINT64_MAX;
    for (int i = 0; i < 3; i++) {
        uint64_t begin_ns = system_now_ns();
        spin(shared, shared->tail + 1, TRIAL_SPINS);
        uint64_t took_ns = system_now_ns() - begin_ns;
        least_ns = took_ns < least_ns ? took_ns : least_ns;
    }
    // A clock that moves in ticks shows nothing.
    least_ns = least_ns ?: 8 * TRIAL_SPINS;
    uint32_t spins = TRIAL_SPINS;
    for (; least_ns < SPIN_MS * UINT64_C(1000000) && spins < 1u << 27; least_ns *= 2)
        spins *= 2;
    return spins;
}

// Until the agent has read up to `position`.
static bool await(struct link *link, uint32_t position)
{
    const struct probe_shared *shared = link->shared;
    if (link->stalled_tail == shared->tail + 1)
        return false;
    if (link->heap && !link->starves_agent && spin(shared, position, link->spins))
        return true;
    link->starves_agent = link->heap;
    for (int i = 0; i < CONFINED_SPINS && system_is_confined(); i++)
        if (spin(shared, position, link->spins))
            return true;
    uint32_t tail = shared->tail;
    if (system_is_confined()) {
        link->stalled_tail = tail + 1;
        return false;
    }
    // If the agent lives, in another network namespace, it switches the probe on again.
    if (!rouse()) {
        link->shared->mode = 0;
        MACHINE_ADD(&link->shared->drops, 1);
        return false;
    }
    uint64_t end_ns = system_now_ns() + LINK_PATIENCE_NS;
    for (; (int32_t)(shared->tail - position) < 0; system_nap()) {
        if (shared->tail != tail) {
            tail = shared->tail;
            end_ns = system_now_ns() + LINK_PATIENCE_NS;
        } else if (system_now_ns() > end_ns) {
            link->stalled_tail = tail + 1;
            return false;
        }
    }
    return true;
}

void link_own(struct link *link, size_t size_bytes)
{
    MACHINE_ADD(&link->shared->own_kib, size_bytes >> 10);
}

static struct probe_record *reserve(struct link *link, uint32_t size_bytes, uint32_t *position)
{
    struct probe_shared *shared = link->shared;
    uint32_t head, used, quarter = link->ring_bytes / 4;
    for (;;) {
        uint32_t tail = shared->tail;
        machine_fence();
        head = shared->head;
        used = head - tail;
        if (used + size_bytes > link->ring_bytes) {
            if (!await(link, head - 2 * quarter))
                return NULL;
        } else if (MACHINE_SWAP(&shared->head, head, head + size_bytes)) {
            break;
        }
    }
    struct probe_record *record = (void *)(shared->ring + (head & (link->ring_bytes - 1)));
    record->size_bytes = size_bytes;
    if (head < link->ring_bytes && shared->tail < link->ring_bytes)
        link_own(link, ((head + size_bytes) & -1024) - (head & -1024));
    if (used < quarter && used + size_bytes >= quarter && (!link->heap || link->starves_agent))
        rouse();
    *position = head;
    return record;
}

// Both C libraries keep a thread's own data just above its stack.
size_t link_stack_bytes_from(const struct link *link, uintptr_t addr)
{
    size_t size = link->shared->stack_bytes;
    size = system_stack_top - addr < size ? system_stack_top - addr : size;
    return machine_thread() - addr < size ? machine_thread() - addr : size;
}

size_t link_text_bytes(const char *text)
{
    size_t size = 0;
    while (text && size < MAX_TEXT_BYTES && text[size])
        size++;
    return size;
}

__attribute__((noinline)) void link_send(struct link *link, const struct message *message)
{
    // This puts the callers' frame pointers on the stack, where the unwinder finds them.
    __asm__ volatile("" ::: ARCH_FRAME_REGISTERS);
    uint32_t position;
    size_t payload_bytes = message->with_stack
                               ? link_stack_bytes_from(link, (uintptr_t)&position - FRAME_BYTES)
                               : link_text_bytes(message->text);
    uint32_t size_bytes = (sizeof(struct probe_record) + payload_bytes + 7) & -8;
    struct probe_record *record = reserve(link, size_bytes, &position);
    if (!record) {
        MACHINE_ADD(&link->shared->drops, 1);
        return;
    }
    uintptr_t pc, sp;
    __asm__ volatile(ARCH_HERE : "=&r"(pc), "=&r"(sp)::"memory");
    if (message->with_stack)
        payload_bytes = system_copy_stack(record + 1, sp, payload_bytes, link->pid);
    else
        system_copy(record + 1, message->text, payload_bytes);
    bool is_foreign = message->kind == TRACE_PROBE && message->values[0] == PROBE_LOST_CHILD;
    record->tid = is_foreign                               ? link->pid
                  : machine_thread() == link->first_thread ? link->first_tid
                                                           : system_thread_id() ?: link->pid;
    record->payload_bytes = payload_bytes;
    record->kind = message->kind;
    record->count = message->count;
    record->word_size = message->with_stack ? sizeof(long) : 0;
    record->pc = pc;
    record->sp = sp;
    for (unsigned i = 0; i < PROBE_MAX_VALUES; i++)
        record->values[i] = message->values[i];
    // Reading the clock is a system call on some machines.
    record->time_ns = link->heap && system_is_confined() ? UINT64_MAX : system_now_ns();
    machine_fence();
    *(volatile uint32_t *)&record->seal = PROBE_SEAL(position);
    if (message->is_awaited)
        await(link, position + size_bytes);
}

void link_ask(struct link *link)
{
    if (!system_is_confined())
        link_send(link, &(struct message){TRACE_CONTROL, .is_awaited = true});
}
