#include "agent/sources/ptrace/stop.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "agent/os/procfs.h"
#include "agent/os/system.h"
#include "agent/sources/ptrace/tracee_exec.h"

enum {
    CAUSE_INTERRUPT = SIGTRAP | PTRACE_EVENT_STOP << 8,
    CAUSE_IN_EXEC = SIGTRAP | PTRACE_EVENT_EXEC << 8,
    CAUSE_IN_CALL = SIGTRAP | 0x80,
    SIGNAL_FRAME_BYTES = 8192,
};

bool stop_begin(struct stop *stop, pid_t pid, pid_t tid)
{
    if (stop->is_spared ||
        tracee_request(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC) != 0)
        return false;
    tracee_request(PTRACE_INTERRUPT, tid, 0, 0);
    stop->state = STOP_INTERRUPTED;
    stop->is_hurried = false;
    stop->pid = pid;
    stop->tid = tid;
    return true;
}

void stop_hurry(struct stop *stop)
{
    stop->is_hurried = true;
    if (stop->state >= STOP_ENTERING)
        tracee_request(PTRACE_INTERRUPT, stop->tid, 0, 0);
}

static uint64_t signal_set(pid_t tid, const char *key)
{
    char path[40], text[40];
    snprintf(path, sizeof path, "/proc/%d/status", tid);
    system_read_field(path, key, text, sizeof text);
    size_t length = strlen(text);
    return strtoull(text + (length > 16 ? length - 16 : 0), NULL, 16);
}

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

// These would never reach a thread that is not traced.
static uint64_t ignored_signals(pid_t tid)
{
    uint64_t by_default =
        SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGWINCH) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGCONT);
    return signal_set(tid, "SigIgn") | (by_default & ~signal_set(tid, "SigCgt"));
}

static uint64_t waiting_signals(pid_t tid)
{
    return (signal_set(tid, "SigPnd") | signal_set(tid, "ShdPnd")) & ~signal_set(tid, "SigBlk");
}

// Whether a signal explains how the call ended: one that is waiting, or one whose handler has just
// returned, which leaves this PC in its frame below SP.
static bool signal_explains(const struct tracee *tracee)
{
    pid_t tid = tracee->tid;
    if (waiting_signals(tid) & ~ignored_signals(tid))
        return true;
    if (arch.ptrace.marks_calls || tracee_result(tracee) == -LAST_RESTART_CODE)
        return false;
    uint8_t below[SIGNAL_FRAME_BYTES];
    uint64_t pc = tracee->slots[tracee->layout->pc];
    size_t size =
        tracee_read(tracee, tracee->slots[tracee->layout->sp] - sizeof below, below, sizeof below);
    return memmem(below, size, &pc, tracee->layout->word_size);
}

static bool is_confined(const struct stop *stop)
{
    return procfs_status(stop->tid, "Seccomp");
}

// A call such as epoll_pwait unblocks signals until the thread is back in its own code. One that
// came now would run its handler before the call is made again, which would then sleep on. Since
// Linux 5.1 these requests are about the mask from before the call, and bring that back at once.
static void end_temporary_mask(pid_t tid)
{
    sigset_t mask;
    if (tracee_request(PTRACE_GETSIGMASK, tid, _NSIG / 8, (unsigned long)&mask) == 0)
        tracee_request(PTRACE_SETSIGMASK, tid, _NSIG / 8, (unsigned long)&mask);
}

// Returns whether the thread stays traced, to complete a transfer.
static bool repair(struct stop *stop, const struct tracee *stopped)
{
    int64_t result = tracee_result(stopped);
    if (result <= 0 && result != -EINTR && !(result == -LAST_RESTART_CODE && is_confined(stop)))
        return false;
    struct transfer *transfer = &stop->transfer;
    *transfer = (struct transfer){*stopped, .done_bytes = result};
    int kind = tracee_rewind(&transfer->call);
    transfer->kind = kind;
    // A close that fails has still closed.
    if (kind < 0 || kind == CALL_CLOSE || (result > 0 && !transfer_is_resumable(transfer)) ||
        signal_explains(stopped))
        return false;
    stop->after_call = *stopped;
    if (result > 0)
        return transfer_resume(transfer);
    tracee_store(&transfer->call);
    end_temporary_mask(stop->tid);
    return false;
}

// Adds a part to the transfer, and returns whether another is to follow: because this one was only
// a piece, or an ignored signal cut it short.
static bool take_part(struct stop *stop, const struct tracee *now)
{
    struct transfer *transfer = &stop->transfer;
    int64_t result = tracee_result(now);
    transfer->done_bytes += result > 0 ? result : 0;
    // A socket tells of these only once, so the application must hear of them now.
    bool is_broken = result == -ECONNRESET || result == -ETIMEDOUT || result == -EHOSTUNREACH ||
                     result == -ENETUNREACH;
    tracee_set_result(&stop->after_call, is_broken ? result : (int64_t)transfer->done_bytes);
    uint64_t waiting = waiting_signals(now->tid);
    bool failed = result <= 0 && result != -EINTR && result > -FIRST_RESTART_CODE;
    return !failed && (waiting || (unsigned long)result == transfer->piece_bytes) &&
           !(waiting & ~ignored_signals(now->tid)) && transfer_resume(transfer);
}

// Returns the next state.
static enum stop_state advance(struct stop *stop, int cause,
                               void (*look)(void *context, const struct tracee *tracee),
                               void *context)
{
    struct tracee tracee;
    if (!tracee_load(&tracee, stop->tid))
        return STOP_NONE;
    // ARM does not report the end of a call that it was not tracing from the start.
    if (cause == CAUSE_IN_EXEC) {
        tracee_request(PTRACE_INTERRUPT, stop->tid, 0, 0);
        return STOP_LEAVING_EXEC;
    }
    if (stop->state == STOP_LEAVING_EXEC) {
        stop->is_spared = tracee_exec_again(&tracee);
        return STOP_NONE;
    }
    // An ignored signal can stop the thread before the interrupt does, which then stays pending.
    bool is_ours = cause == CAUSE_INTERRUPT
                       ? !stop->is_hurried || stop->state == STOP_INTERRUPTED
                       : cause <= 64 && ignored_signals(stop->tid) & SIGNAL_BIT(cause);
    if (stop->state == STOP_INTERRUPTED && is_ours) {
        look(context, &tracee);
        if (repair(stop, &tracee))
            return STOP_ENTERING;
        if (!arch.ptrace.restarts_late || !tracee_load(&stop->after_call, stop->tid))
            return STOP_NONE;
        // A transfer has no restart_syscall, and must not be interrupted again.
        bool sleeps =
            tracee_was_asleep(stop->after_call) &&
            tracee_find_call(&tracee, stop->after_call.slots[tracee.layout->number]) == CALL_COUNT;
        return sleeps && is_confined(stop) ? STOP_RESTARTING : STOP_NONE;
    }
    // Letting go of a thread interrupts it once more. So its call is made to end at once, and it is
    // let go only then, to make that call afresh.
    if (arch.ptrace.restarts_late && stop->state == STOP_RESTARTING) {
        if (cause != CAUSE_IN_CALL)
            return is_ours ? STOP_RESTARTING : STOP_NONE;
        tracee_set_call(&tracee, stop->after_call.slots[tracee.layout->number]);
        tracee_request(PTRACE_INTERRUPT, stop->tid, 0, 0);
        return STOP_RESTARTED;
    }
    if (arch.ptrace.restarts_late && stop->state == STOP_RESTARTED) {
        int64_t result = tracee_result(&tracee);
        if ((result == -LAST_RESTART_CODE || result == -EINTR) &&
            !(waiting_signals(stop->tid) & ~ignored_signals(stop->tid)))
            tracee_store(&stop->after_call);
        return STOP_NONE;
    }
    if (stop->state == STOP_ENTERING && cause == CAUSE_IN_CALL)
        return STOP_TRANSFERRING;
    if (stop->state == STOP_ENTERING ? is_ours
                                     : stop->state == STOP_TRANSFERRING && take_part(stop, &tracee))
        return STOP_ENTERING;
    // The application must see one call, and its registers as they were.
    if (stop->state != STOP_INTERRUPTED)
        tracee_store(&stop->after_call);
    return STOP_NONE;
}

void stop_work(struct stop *stop, pid_t own_child,
               void (*look)(void *context, const struct tracee *tracee), void *context)
{
    siginfo_t info = {0};
    int flags = WEXITED | WSTOPPED | WNOHANG | __WALL;
    // A thread that calls exec takes its process's number.
    if (waitid(P_PID, stop->tid, &info, flags | WNOWAIT) != 0)
        *stop = (struct stop){.state = STOP_INTERRUPTED, .pid = stop->pid, .tid = stop->pid};
    // Asking again tells whether it is ours at all.
    if (!info.si_pid && stop->state == STOP_INTERRUPTED &&
        tracee_request(PTRACE_INTERRUPT, stop->tid, 0, 0) != 0)
        stop->state = STOP_NONE;
    if (!info.si_pid)
        return;
    if (info.si_code != CLD_TRAPPED && info.si_code != CLD_STOPPED) {
        if (stop->tid != own_child)
            waitid(P_PID, stop->tid, &info, flags);
        stop->state = STOP_NONE;
        return;
    }
    stop->state = advance(stop, info.si_status, look, context);
    bool is_signal =
        info.si_code == CLD_TRAPPED && info.si_status < 0x100 && info.si_status != CAUSE_IN_CALL;
    // If this fails the thread was killed meanwhile, and its exit must still be collected.
    if (tracee_request(stop->state ? PTRACE_SYSCALL : PTRACE_DETACH, stop->tid, 0,
                       is_signal ? info.si_status : 0) != 0)
        stop->state = info.si_code == CLD_TRAPPED ? STOP_INTERRUPTED : STOP_NONE;
}
