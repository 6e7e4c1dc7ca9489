#include "agent/sources/blocked_poll.h"

#include <stdlib.h>
#include <sys/syscall.h>

#include "agent/os/process_memory.h"
#include "agent/os/procfs.h"
#include "agent/os/system.h"
#include "agent/sources/affinity.h"

bool blocked_poll_is_futex(long number, unsigned word_size)
{
    // i386 and ARM have the same numbers, also under a 64-bit kernel.
    if (word_size < sizeof(long))
        return number == 240 || number == 422;
#ifdef SYS_futex_time64
    if (number == SYS_futex_time64)
        return true;
#endif
    return number == SYS_futex;
}

bool blocked_poll_locate(struct recorder *recorder, struct task_id id, size_t stack_bytes)
{
    static uint8_t stack[SNAPSHOT_MAX_STACK_BYTES];
    uint64_t begin_ns = system_now_ns(), sp = 0, pc = 0, argument = 0;
    // "running", or the call's number and arguments unless that is -1, and then SP and the PC.
    char text[256], *at = text;
    procfs_read_thread_file(id, "syscall", text, sizeof text);
    long number = strtol(text, &at, 10);
    if (text[0] == 'r')
        return false;
    for (int i = 0; *at == ' '; i++) {
        sp = pc;
        pc = strtoull(at, &at, 16);
        argument = i == 0 && number >= 0 ? pc : argument;
    }
    // That file may be forbidden, and a first thread that has ended stays as a zombie without SP.
    struct procfs_stat stat;
    if (!sp && !(procfs_read_stat(id.pid, id.tid, &stat) && procfs_is_blocked(&stat)))
        return false;
    unsigned word_size = !sp ? 0 : sp >> 32 ? 8 : 4;
    // Any other call's argument may be the application's data.
    bool is_at_futex = blocked_poll_is_futex(number, word_size);
    stack_bytes = process_memory_read(id.tid, sp, stack, stack_bytes);
    struct trace_record role = {
        TRACE_STACK, id.tid, system_now_ns(), 4,
        .values = {STACK_OF_WAIT, pc, is_at_futex ? argument : 0, is_at_futex}};
    recorder_bare_stack(recorder, &role, id.pid, begin_ns, sp, word_size, stack, stack_bytes);
    return true;
}

struct sweep {
    struct recorder *recorder;
    size_t stack_bytes;
};

static void sweep_thread(void *context, struct thread *thread)
{
    const struct sweep *sweep = context;
    if (thread->notes.state != THREAD_UNTOLD || thread->role >= ROLE_BYSTANDER)
        return;
    affinity_follow(sweep->recorder, thread, 0);
    thread->notes.state = blocked_poll_locate(sweep->recorder, thread->id, sweep->stack_bytes)
                              ? THREAD_LOCATED
                              : THREAD_RUNNING;
}

void blocked_poll_sweep(struct recorder *recorder, size_t stack_bytes)
{
    tasks_each(recorder_tasks(recorder), sweep_thread, &(struct sweep){recorder, stack_bytes});
}
