#include "agent/os/procfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/os/system.h"
#include "proto/clock.h"

enum {
    PF_EXITING = 4,
    POLICY_DEADLINE = 6,
};

bool procfs_adopt(struct problem *problem)
{
    // A task has a number in each PID namespace from that of /proc down to its own.
    char numbers[64];
    system_read_field("/proc/self/status", "NSpid", numbers, sizeof numbers);
    return !strchr(numbers, '\t') ||
           (syscall(SYS_unshare, CLONE_NEWNS) == 0 &&
            syscall(SYS_mount, "", "/", "", MS_REC | MS_SLAVE, NULL) == 0 &&
            syscall(SYS_mount, "proc", "/proc", "proc", 0, NULL) == 0) ||
           problem_set(problem, "its /proc belongs to another PID namespace. Mount the login's own "
                                "there, as unshare --mount-proc does.");
}

uint32_t procfs_living_thread(uint32_t pid)
{
    struct procfs_stat stat;
    if (!procfs_read_stat(pid, pid, &stat) || !stat.is_exiting)
        return pid;
    struct buffer tids = procfs_list(pid);
    uint32_t living = pid;
    for (size_t i = 0; i < BUFFER_COUNT(&tids, uint32_t) && living == pid; i++)
        if (procfs_read_stat(pid, BUFFER_ITEMS(&tids, uint32_t)[i], &stat) && !stat.is_exiting)
            living = BUFFER_ITEMS(&tids, uint32_t)[i];
    buffer_release(&tids);
    return living;
}

// /proc adds what a kernel's worker last worked for, as in kworker/0:1-events.
static void trim_worker_name(char *name)
{
    char *colon = strncmp(name, "kworker/", strlen("kworker/")) ? NULL : strchr(name, ':');
    if (colon)
        colon[strcspn(colon, "-+")] = '\0';
}

void procfs_read_name(uint32_t pid, uint32_t tid, char name[TASK_NAME_BYTES])
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%u/task/%u/comm", pid, tid);
    system_read_field(path, "", name, TASK_NAME_BYTES);
    trim_worker_name(name);
}

// Parses "START-END rwxp OFFSET MAJOR:MINOR INODE PATH".
static bool parse_mapping(char *at, bool with_data, struct mapped_file *mapped,
                          uint64_t *file_offset)
{
    mapped->runtime_addr = strtoull(at, &at, 16);
    mapped->size_bytes = strtoull(at + 1, &at, 16) - mapped->runtime_addr;
    if (strlen(at) < 6 || (at[3] != 'x' && !with_data))
        return false;
    *file_offset = strtoull(at + 5, &at, 16);
    mapped->device = strtoull(at, &at, 16) << 32;
    mapped->device |= strtoull(at + 1, &at, 16);
    mapped->inode = strtoull(at, &at, 10);
    at[strcspn(at, "\n")] = '\0';
    mapped->path = at + strspn(at, " ");
    return true;
}

void procfs_each_mapping(uint32_t pid, bool with_data,
                         void (*visit)(void *context, const struct mapped_file *mapped,
                                       uint64_t file_offset),
                         void *context)
{
    char line[PATH_MAX + 128];
    snprintf(line, sizeof line, "/proc/%u/maps", procfs_living_thread(pid));
    FILE *maps = fopen(line, "re");
    if (!maps)
        return;
    struct mapped_file mapped = {.pid = pid, .time_ns = system_now_ns()};
    uint64_t file_offset;
    while (fgets(line, sizeof line, maps))
        if (parse_mapping(line, with_data, &mapped, &file_offset))
            visit(context, &mapped, file_offset);
    fclose(maps);
}

struct buffer procfs_list(uint32_t pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%u/task", pid);
    DIR *dir = opendir(pid ? path : "/proc");
    struct buffer numbers = {0};
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        uint32_t number = strtoul(entry->d_name, NULL, 10);
        if (number)
            buffer_append(&numbers, &number, sizeof number);
    }
    if (dir)
        closedir(dir);
    return numbers;
}

static bool read_field(uint32_t pid, const char *file, const char *key, char *text, size_t size)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%u/%s", pid, file);
    return system_read_field(path, key, text, size);
}

uint32_t procfs_status(uint32_t pid, const char *key)
{
    char text[64];
    read_field(pid, "status", key, text, sizeof text);
    return strtoul(strrchr(text, '\t') ?: text, NULL, 10);
}

bool procfs_is_alive(uint32_t pid)
{
    char state[4];
    return read_field(pid, "status", "State", state, sizeof state) &&
           (!strchr("ZX", state[0]) || procfs_status(pid, "Threads") > 1);
}

static bool has_base_name(const char *path, const char *name)
{
    const char *slash = strrchr(path, '/');
    return strcmp(slash ? slash + 1 : path, name) == 0;
}

bool procfs_is_named(uint32_t pid, const char *own_name, const char *name)
{
    bool begins_alike = strncmp(own_name, name, TASK_NAME_BYTES - 1) == 0;
    if (begins_alike && strlen(name) < TASK_NAME_BYTES)
        return true;
    char path[64], text[PATH_MAX] = "";
    pid = procfs_living_thread(pid);
    snprintf(path, sizeof path, "/proc/%u/exe", pid);
    // Without a program to read, the process is gone or in exec, and the short name must do.
    if (readlink(path, text, sizeof text - 1) <= 0)
        return begins_alike;
    return has_base_name(text, name) ||
           (read_field(pid, "cmdline", "", text, sizeof text) ? has_base_name(text, name)
                                                              : begins_alike);
}

int procfs_open_thread_file(struct task_id id, const char *name)
{
    char path[64];
    if (id.tid)
        snprintf(path, sizeof path, "/proc/%u/task/%u/%s", id.pid, id.tid, name);
    else
        snprintf(path, sizeof path, "/proc/%u/%s", id.pid, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

// Not by lines, since a name may hold a newline, and not through stdio, since this is frequent.
bool procfs_read_thread_file(struct task_id id, const char *name, char *text, size_t size)
{
    int fd = procfs_open_thread_file(id, name);
    ssize_t got = read(fd, text, size - 1);
    fd_close(&fd);
    text[got > 0 ? got : 0] = '\0';
    return got > 0;
}

bool procfs_read_stat(uint32_t pid, uint32_t tid, struct procfs_stat *stat)
{
    char text[1024];
    procfs_read_thread_file((struct task_id){pid, tid}, "stat", text, sizeof text);
    char *name = strchr(text, '('), *at = strrchr(text, ')');
    if (!name || !at || strlen(at) < 4)
        return false;
    snprintf(stat->name, sizeof stat->name, "%.*s", (int)(at - name - 1), name + 1);
    trim_worker_name(stat->name);
    stat->state = at[2] == 'X' ? 'Z' : at[2];
    uint64_t fields[42]; // numbered as in proc(5)
    at += 3;
    for (int i = 4; i < 42; i++)
        fields[i] = strtoull(at, &at, 10);
    stat->is_exiting = fields[9] & PF_EXITING;
    stat->ticks = fields[14] + fields[15];
    stat->faults = fields[10] + fields[12];
    stat->parent_pid = fields[4];
    stat->group = fields[5];
    stat->session = fields[6];
    stat->start_ticks = fields[22];
    stat->vsize = fields[23];
    stat->layout = fields[26] && fields[28] ? fields[26] + fields[27] + fields[28] : 0;
    stat->stack_addr = fields[28];
    stat->has_exit_signal = fields[38];
    stat->cpu = fields[39];
    stat->major_faults = fields[12];
    stat->children_faults = fields[11];
    stat->thread_count = fields[20];
    stat->children_ticks = fields[16] + fields[17];
    stat->resident_pages = fields[24];
    stat->is_real_time =
        fields[41] == SCHED_FIFO || fields[41] == SCHED_RR || fields[41] == POLICY_DEADLINE;
    return true;
}

uint64_t procfs_start_ticks(uint32_t pid)
{
    struct procfs_stat stat;
    return procfs_read_stat(pid, pid, &stat) ? stat.start_ticks + 1 : 0;
}

uint64_t procfs_ticks_ns(uint64_t ticks)
{
    return ticks * (NS_PER_S / getauxval(AT_CLKTCK));
}

uint64_t procfs_stolen_ns(void)
{
    char text[256], *at = text;
    system_read_field("/proc/stat", "cpu", text, sizeof text);
    uint64_t ticks = 0;
    for (int field = 0; field < 8; field++)
        ticks = strtoull(at, &at, 10);
    return procfs_ticks_ns(ticks);
}

uint64_t procfs_scheduler_ns(struct task_id id)
{
    char text[96];
    procfs_read_thread_file(id, "schedstat", text, sizeof text);
    return strtoull(text, NULL, 10);
}

uint64_t procfs_cpu_ns(uint32_t pid, uint32_t tid, const struct procfs_stat *stat)
{
    return procfs_scheduler_ns((struct task_id){pid, tid}) ?: procfs_ticks_ns(stat->ticks);
}

uint64_t procfs_waited_ns(uint32_t pid, uint32_t tid)
{
    char text[96];
    procfs_read_thread_file((struct task_id){pid, tid}, "schedstat", text, sizeof text);
    return strtoull(strchr(text, ' ') ?: "0", NULL, 10);
}
