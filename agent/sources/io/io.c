#include "agent/sources/io/io.h"

#include <fcntl.h>
#include <linux/net.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "agent/os/system.h"
#include "proto/clock.h"
#include "proto/format.h"

#define POLICY_NS NS_PER_S // for which a thread's policy is believed

enum {
    READ,
    WRITTEN,
};

#define EACH_THREAD(thread, process)                                                               \
    for (struct io_thread * (thread) = BUFFER_ITEMS(&(process)->threads, struct io_thread);        \
         (thread) != BUFFER_END(&(process)->threads, struct io_thread); (thread)++)

struct io *io_new(void)
{
    struct io *io = must_alloc(sizeof *io);
    io->stand_ins[IO_ANY_FILE] = io_file_new(NULL, IO_OF_UNKNOWN);
    io->stand_ins[IO_ANY_SOCKET] = io_file_new(NULL, IO_OF_SOCKET);
    io->stand_ins[IO_ALL_FILES] = io_file_new("[all files]", IO_OF_OTHER);
    io->stand_ins[IO_ASYNC] = io_file_new(FILE_ASYNC, IO_OF_OTHER);
    return io;
}

void io_free(struct io *io)
{
    if (!io)
        return;
    io_forget(io, 0, false);
    io_sums_release(&io->sums);
    for (size_t i = 0; i < IO_STAND_INS; i++)
        io_file_unref(io->stand_ins[i]);
    free(io);
}

static struct io_process **link_of(struct io *io, uint32_t pid)
{
    struct io_process **link = &io->processes[pid % IO_BUCKETS];
    while (*link && (*link)->pid != pid)
        link = &(*link)->next;
    return link;
}

static struct io_process *add_process(struct io_process **link, uint32_t pid)
{
    *link = must_alloc(sizeof **link);
    **link = (struct io_process){.pid = pid, .cpu = -1};
    return *link;
}

struct io_process *io_process_of(struct io *io, uint32_t pid)
{
    struct io_process **link = link_of(io, pid);
    if (!*link)
        io->has_other_roots |= !io_process_read(add_process(link, pid));
    return *link;
}

struct io_thread *io_thread_of(struct io_process *process, uint32_t tid)
{
    struct io_thread *all = BUFFER_ITEMS(&process->threads, struct io_thread);
    size_t low = 0;
    for (size_t high = BUFFER_COUNT(&process->threads, struct io_thread); low < high;) {
        size_t middle = (low + high) / 2;
        if (all[middle].tid == tid)
            return &all[middle];
        if (all[middle].tid > tid)
            high = middle;
        else
            low = middle + 1;
    }
    struct io_thread *new = buffer_splice(&process->threads, low * sizeof *new, 0, sizeof *new);
    *new = (struct io_thread){.tid = tid};
    return new;
}

// A policy that was read before the operation still holds, unless a thread has set one since.
static void count(struct io *io, struct io_thread *thread, struct io_file *file,
                  const struct io_attempt *attempt, struct io_operation_seen seen)
{
    bool is_real_time = thread->is_real_time && thread->policy_ns > io->rescheduled_ns &&
                        thread->policy_ns < seen.end_ns;
    seen.operation |= (seen.device ? IO_REACHED_DEVICE : 0) | (is_real_time ? IO_IS_REAL_TIME : 0);
    seen.tid = thread->tid;
    seen.site = attempt->site;
    seen.stack = attempt->stack;
    thread->has_worked = true;
    if (!io->launched_pid)
        io_sums_add(&io->sums, file, &seen);
}

// One that strikes within a call has its time there.
void io_settle_fault(struct io *io, struct io_thread *thread)
{
    const struct io_attempt *fault = &thread->of_fault;
    if (!thread->faulted)
        return;
    count(io, thread, thread->faulted, fault,
          (struct io_operation_seen){.operation = IO_FAULT,
                                     .device = fault->device,
                                     .length_ns = fault->begin_ns && !thread->call
                                                      ? thread->fault_end_ns - fault->begin_ns
                                                      : 0,
                                     .end_ns = thread->fault_end_ns,
                                     .uncached_bytes = fault->uncached_bytes});
    io_file_unref(thread->faulted);
    thread->faulted = NULL;
    thread->of_fault = (struct io_attempt){0};
}

// The kernel reads ahead, so the reads after one that reached a device get that device's data too.
static uint32_t device_of_read(struct io_file *file, const struct io_attempt *call, uint64_t bytes)
{
    file->ahead_bytes += call->uncached_bytes;
    file->ahead_device = call->uncached_bytes ? call->device : file->ahead_device;
    uint32_t device = file->ahead_bytes ? file->ahead_device : 0;
    file->ahead_bytes -= MIN(file->ahead_bytes, bytes);
    return device;
}

static bool moves_bytes(const struct io_thread *thread)
{
    if (thread->call == IO_CALL_RECEIVE || thread->call == IO_CALL_RECEIVE_MESSAGE)
        return !(thread->arguments[thread->call == IO_CALL_RECEIVE ? 3 : 2] & MSG_PEEK);
    return thread->call < IO_CALL_IOCTL && thread->call != IO_CALL_MESSAGES;
}

// A call that moves data from one file to another has its time with the second.
static void count_call(struct io *io, struct io_thread *thread, int64_t result, uint64_t time_ns)
{
    const struct io_attempt *call = &thread->of_call;
    bool is_sync = thread->call >= IO_CALL_SYNC;
    bool is_unsized = thread->call == IO_CALL_MESSAGES || thread->call == IO_CALL_ASYNC;
    bool is_control = thread->call == IO_CALL_IOCTL;
    uint64_t bytes = result > 0 && moves_bytes(thread) ? result : 0;
    for (int side = READ; side <= WRITTEN && (!is_control || result >= 0); side++) {
        if (!thread->files[side])
            continue;
        bool has_reads = side == READ || !thread->files[READ];
        count(io, thread, thread->files[side], call,
              (struct io_operation_seen){
                  .operation = is_sync      ? IO_SYNC
                               : is_unsized ? IO_UNSIZED
                               : is_control ? IO_CONTROL
                               : side       ? IO_WRITE
                                            : IO_READ,
                  .device = side == READ ? device_of_read(thread->files[READ], call, bytes)
                                         : call->device,
                  .length_ns =
                      side == WRITTEN || !thread->files[WRITTEN] ? time_ns - call->begin_ns : 0,
                  .end_ns = time_ns,
                  .bytes = bytes,
                  .uncached_bytes = has_reads ? call->uncached_bytes : 0});
    }
}

static void end_call(struct io_thread *thread)
{
    for (int side = READ; side <= WRITTEN; side++) {
        io_file_unref(thread->files[side]);
        thread->files[side] = NULL;
    }
    free(thread->path);
    thread->path = NULL;
    thread->call = IO_CALL_NONE;
    thread->of_call = (struct io_attempt){0};
}

static void end_thread(struct io *io, struct io_thread *thread, uint64_t time_ns, bool is_timed)
{
    io_settle_fault(io, thread);
    if (is_timed && thread->call && thread->of_call.begin_ns < time_ns)
        count_call(io, thread, 0, time_ns);
    end_call(thread);
}

static void end_process(struct io *io, struct io_process **link, uint64_t time_ns, bool is_timed)
{
    struct io_process *process = *link;
    EACH_THREAD (thread, process)
        end_thread(io, thread, time_ns, is_timed);
    io_process_release(process, time_ns);
    buffer_release(&process->threads);
    *link = process->next;
    free(process);
}

void io_fork(struct io *io, struct task_id child, uint32_t parent_pid, uint64_t time_ns)
{
    const struct io_process *parent = io_process_of(io, parent_pid);
    if (child.pid != parent_pid && *link_of(io, child.pid))
        end_process(io, link_of(io, child.pid), time_ns, false);
    if (child.pid != parent_pid)
        io_process_copy(add_process(link_of(io, child.pid), child.pid), parent);
    io_thread_of(io_process_of(io, child.pid), child.tid);
}

void io_exec(struct io *io, uint32_t pid, uint64_t time_ns)
{
    struct io_process *process = io_process_of(io, pid);
    EACH_THREAD (thread, process)
        end_thread(io, thread, time_ns, false);
    process->threads.size = 0;
    io_thread_of(process, pid);
    io_process_exec(process, time_ns);
    io->launched_pid = io->launched_pid == pid ? 0 : io->launched_pid;
}

void io_exit(struct io *io, struct task_id id, bool is_last, uint64_t time_ns)
{
    struct io_process **link = link_of(io, id.pid), *process = *link;
    if (!process)
        return;
    struct io_thread *thread = io_thread_of(process, id.tid);
    end_thread(io, thread, time_ns, false);
    buffer_splice(&process->threads, (uint8_t *)thread - process->threads.bytes, sizeof *thread, 0);
    if (is_last)
        end_process(io, link, time_ns, false);
}

static struct io_file *take_file(struct io_process *process, uint64_t fd)
{
    const struct io_slot *slot = (int)fd == AT_FDCWD ? NULL : io_process_slot(process, fd);
    return slot ? io_file_ref(slot->file) : NULL;
}

// Returns which side of a call it is, or -1.
static int side_of_socketcall(uint64_t which)
{
    return which == SYS_RECV || which == SYS_RECVFROM || which == SYS_RECVMSG ? READ
           : which == SYS_SEND || which == SYS_SENDTO || which == SYS_SENDMSG ? WRITTEN
                                                                              : -1;
}

// A descriptor ends somewhere within its call, so it counts as gone from the beginning.
void io_enter(struct io *io, struct io_process *process, struct io_thread *thread)
{
    const uint64_t *arguments = thread->arguments;
    uint64_t time_ns = thread->of_call.begin_ns;
    struct io_file **files = thread->files;
    for (int side = READ; side <= WRITTEN; side++) {
        io_file_unref(files[side]);
        files[side] = NULL;
    }
    switch (thread->call) {
    case IO_CALL_SPLICE:
    case IO_CALL_SENDFILE:
        files[READ] = take_file(process, arguments[thread->call == IO_CALL_SENDFILE]);
        files[WRITTEN] = take_file(process, arguments[thread->call == IO_CALL_SPLICE ? 2 : 0]);
        break;
    case IO_CALL_READ:
    case IO_CALL_RECEIVE:
    case IO_CALL_RECEIVE_MESSAGE:
    case IO_CALL_WRITE:
    case IO_CALL_MESSAGES:
    case IO_CALL_IOCTL:
    case IO_CALL_SYNC:
        files[thread->call >= IO_CALL_WRITE] = take_file(process, arguments[0]);
        break;
    case IO_CALL_SOCKETCALL:
        if (side_of_socketcall(arguments[0]) >= 0)
            files[side_of_socketcall(arguments[0])] = io_file_ref(io->stand_ins[IO_ANY_SOCKET]);
        break;
    case IO_CALL_ASYNC:
    case IO_CALL_SYNC_ALL:
        files[WRITTEN] =
            io_file_ref(io->stand_ins[thread->call == IO_CALL_ASYNC ? IO_ASYNC : IO_ALL_FILES]);
        break;
    case IO_CALL_MSYNC:
        files[WRITTEN] =
            io_file_ref(io_process_mapped_at(process, arguments[0]) ?: io->stand_ins[IO_ANY_FILE]);
        break;
    case IO_CALL_CLOSE:
    case IO_CALL_CLOSE_RANGE:
        io_process_close(process, arguments[0], arguments[thread->call == IO_CALL_CLOSE_RANGE],
                         time_ns);
        break;
    case IO_CALL_DUP2:
    case IO_CALL_DUP3:
        if ((int)arguments[0] != (int)arguments[1])
            io_process_close(process, arguments[1], arguments[1], time_ns);
        break;
    case IO_CALL_CHDIR:
    case IO_CALL_FCHDIR:
        io_file_leave(io_process_slot(process, AT_FDCWD)->file, process->pid, AT_FDCWD, time_ns);
        break;
    default:
        break;
    }
}

static void duplicate(struct io_process *process, int from, int to, bool survives_exec,
                      uint64_t time_ns)
{
    if (from != to)
        io_process_set(process, to, (struct io_slot){take_file(process, from), survives_exec},
                       time_ns);
}

static void set_survival(struct io_process *process, int fd, bool survives_exec)
{
    struct io_slot *slot = io_process_slot(process, fd);
    if (slot)
        slot->survives_exec = survives_exec;
}

// The path of a file that never has a name is that of its directory.
static struct io_file *open_path(struct io_process *process, const struct io_thread *thread,
                                 int dir_fd, unsigned flags)
{
    struct io_file *file = io_file_new(NULL, IO_OF_UNKNOWN);
    bool is_relative = thread->path && *thread->path != '/';
    const struct io_slot *dir = is_relative ? io_process_slot(process, dir_fd) : NULL;
    if (dir)
        io_file_ask(dir->file);
    // Under openat2, an absolute path may count from the directory.
    bool may_have_other_root =
        thread->call == IO_CALL_OPENAT2 && !is_relative && dir_fd != AT_FDCWD;
    if (thread->path && !(flags & O_TMPFILE & ~O_DIRECTORY) && !may_have_other_root)
        io_file_set_path(file, dir ? dir->file : NULL, thread->path, thread->of_call.begin_ns);
    file->is_synced = flags & O_DSYNC;
    return file;
}

static void take_change(struct io *io, struct io_process *process, const struct io_thread *thread,
                        int64_t result, uint64_t time_ns)
{
    const uint64_t *arguments = thread->arguments;
    bool is_at = thread->call == IO_CALL_OPENAT || thread->call == IO_CALL_OPENAT2;
    unsigned second = arguments[1], flags = thread->call == IO_CALL_CREAT ? 0
                                            : thread->call == IO_CALL_OPENAT2
                                                ? O_CLOEXEC
                                                : arguments[1 + is_at];
    switch (thread->call) {
    case IO_CALL_OPEN:
    case IO_CALL_CREAT:
    case IO_CALL_OPENAT:
    case IO_CALL_OPENAT2:
        io_process_set(process, result,
                       (struct io_slot){
                           open_path(process, thread, is_at ? (int)arguments[0] : AT_FDCWD, flags),
                           !(flags & O_CLOEXEC)},
                       time_ns);
        break;
    case IO_CALL_SOCKET:
        io_process_set(process, result, (struct io_slot){io_file_new(NULL, IO_OF_SOCKET), false},
                       time_ns);
        break;
    case IO_CALL_DUP:
    case IO_CALL_DUP2:
    case IO_CALL_DUP3:
        duplicate(process, arguments[0], result,
                  thread->call != IO_CALL_DUP3 || !(arguments[2] & O_CLOEXEC), time_ns);
        break;
    case IO_CALL_FCNTL:
        if (second == F_DUPFD || second == F_DUPFD_CLOEXEC)
            duplicate(process, arguments[0], result, second == F_DUPFD, time_ns);
        if (second == F_SETFD)
            set_survival(process, arguments[0], !(arguments[2] & FD_CLOEXEC));
        break;
    case IO_CALL_IOCTL:
        if (second == FIOCLEX || second == FIONCLEX)
            set_survival(process, arguments[0], second == FIONCLEX);
        break;
    case IO_CALL_CHDIR:
        io_process_set(process, AT_FDCWD,
                       (struct io_slot){open_path(process, thread, AT_FDCWD, 0), true}, time_ns);
        io_file_ask(io_process_slot(process, AT_FDCWD)->file);
        break;
    case IO_CALL_FCHDIR:
        duplicate(process, arguments[0], AT_FDCWD, true, time_ns);
        break;
    case IO_CALL_CHROOT:
        io->has_other_roots = true;
        io_process_set(process, AT_FDCWD, (struct io_slot){0}, thread->of_call.begin_ns);
        break;
    case IO_CALL_MREMAP:
        io_process_remap(process, arguments[0], result & thread->mask, arguments[2]);
        break;
    case IO_CALL_SCHEDULE:
        io->rescheduled_ns = time_ns;
        break;
    default:
        break;
    }
}

void io_leave(struct io *io, struct io_process *process, struct io_thread *thread, int64_t result,
              uint64_t time_ns)
{
    enum {
        MAX_ERRNO = 4095
    };
    if (thread->call)
        count_call(io, thread, result, time_ns);
    if (result >= 0 || result < -MAX_ERRNO)
        take_change(io, process, thread, result, time_ns);
    end_call(thread);
}

void io_review(struct io *io, uint64_t until_ns)
{
    for (size_t i = 0; i < IO_BUCKETS; i++)
        for (struct io_process *process = io->processes[i]; process; process = process->next)
            EACH_THREAD (thread, process) {
                if (thread->fault_end_ns + NS_PER_MS < until_ns)
                    io_settle_fault(io, thread);
                // A call that is under way may end only when its file can no longer be asked for.
                for (int side = READ; side <= WRITTEN; side++)
                    if (thread->files[side])
                        io_file_ask(thread->files[side]);
                struct procfs_stat stat;
                if (thread->policy_ns > io->rescheduled_ns &&
                    (!thread->has_worked || until_ns < thread->policy_ns + POLICY_NS))
                    continue;
                thread->is_real_time =
                    procfs_read_stat(process->pid, thread->tid, &stat) && stat.is_real_time;
                thread->policy_ns = system_now_ns();
                thread->has_worked = false;
            }
}

void io_forget(struct io *io, uint64_t time_ns, bool is_timed)
{
    for (size_t i = 0; i < IO_BUCKETS; i++)
        while (io->processes[i])
            end_process(io, &io->processes[i], time_ns, is_timed);
    io->launched_pid = 0;
}
