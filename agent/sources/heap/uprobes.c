#include "agent/sources/heap/uprobes.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/arch/arch.h"
#include "agent/os/system.h"
#include "agent/sources/perf/source.h"

#define EVENT "sonde/heap_" // and the agent's PID

enum {
    LINE_BYTES = 256,
    TIMED_RETURNS = 16,
    REGISTER_BYTES = 16,
    MAX_CODE_BYTES = 32,
};

// On 32-bit ARM the kernel would put an ARM breakpoint into Thumb code.
static const struct convention {
    const char *arch, *caller, *result, *arguments[3];
    const char *register_prefix, *low_registers[8]; // the second has those without a number
} conventions[] = {
    {"x86_64",
     "$stack0",
     "%ax",
     {"%di", "%si", "%dx"},
     "%r",
     {"%ax", "%cx", "%dx", "%bx", "%sp", "%bp", "%si", "%di"}},
    {"aarch64", "%x30", "%x0", {"%x0", "%x1", "%x2"}, "%x", {NULL}},
};

static const struct convention *own_convention(void)
{
    for (size_t i = 0; i < sizeof conventions / sizeof *conventions; i++)
        if (strcmp(conventions[i].arch, arch.name) == 0)
            return &conventions[i];
    return NULL;
}

// Without O_APPEND, all uprobes of the machine would be removed.
static int open_list(int flags)
{
    int events_fd = tracefs_open(),
        fd = openat(events_fd, "../uprobe_events", flags | O_APPEND | O_CLOEXEC);
    fd_close(&events_fd);
    return fd;
}

enum heap_gap uprobes_obstacle(void)
{
    if (!own_convention())
        return HEAP_GAP_ARCH;
    int fd = open_list(O_WRONLY);
    enum heap_gap gap = fd >= 0 ? HEAP_GAP_NONE : geteuid() ? HEAP_GAP_NOT_ROOT : HEAP_GAP_KERNEL;
    fd_close(&fd);
    return gap;
}

static void remove_event(unsigned pid)
{
    int fd = open_list(O_WRONLY);
    if (fd >= 0)
        dprintf(fd, "-:" EVENT "%u\n", pid);
    fd_close(&fd);
}

// A definition keeps its file system from being unmounted. One that is in use cannot be removed.
static void remove_abandoned(void)
{
    char line[LINE_BYTES];
    uint32_t pids[8], count = 0;
    FILE *list = fdopen(open_list(O_RDONLY), "r");
    while (list && fgets(line, sizeof line, list) && count < sizeof pids / sizeof *pids) {
        uint32_t pid = strncmp(line, "p:" EVENT, strlen("p:" EVENT))
                           ? 0
                           : strtoul(line + strlen("p:" EVENT), NULL, 10);
        if (pid && (!count || pids[count - 1] != pid) &&
            (pid == (uint32_t)getpid() || !procfs_is_alive(pid)))
            pids[count++] = pid;
    }
    if (list)
        file_close(list);
    while (count)
        remove_event(pids[--count]);
}

static const char *register_name(unsigned number, char name[REGISTER_BYTES])
{
    const struct convention *own = own_convention();
    snprintf(name, REGISTER_BYTES, "%s%u", own->register_prefix, number);
    return number < 8 && own->low_registers[number] ? own->low_registers[number] : name;
}

static bool define(int list_fd, int fd, uint64_t base, const Pb__HeapPoint *point)
{
    const struct convention *own = own_convention();
    char names[2][REGISTER_BYTES];
    bool is_store = point->kind == HEAP_AT_STORE;
    const char *first = is_store ? register_name(point->base_register, names[0])
                        : point->kind == HEAP_AT_RETURN ? own->result
                                                        : own->arguments[0];
    const char *second =
        is_store ? register_name(point->value_register, names[1]) : own->arguments[1];
    return dprintf(list_fd,
                   "p:" EVENT "%u /proc/self/fd/%d:0x%" PRIx64
                   " kind=\\%u:u8 sp=%%sp caller=%s a=%s b=%s c=%s at=\\%u:u32\n",
                   getpid(), fd, base + point->offset, point->kind, own->caller, first, second,
                   own->arguments[2], (uint32_t)point->offset) > 0;
}

static bool has_code(int fd, uint64_t base, const Pb__HeapPoint *point)
{
    uint8_t code[MAX_CODE_BYTES];
    ssize_t size = pread(fd, code, MIN(point->code.len, sizeof code), base + point->offset);
    return size > 0 && (size_t)size == point->code.len && memcmp(code, point->code.data, size) == 0;
}

// A breakpoint within an instruction would corrupt the process, and the build ID does not rule that
// out: patchelf keeps it, and moves the code. So the very file that gets the probes is read first.
static enum heap_gap define_file(int list_fd, const struct files *files, const Pb__HeapFile *file)
{
    struct file_extent extent = {0};
    int fd = files_open(files, file->id, &extent);
    enum heap_gap gap = fd < 0 ? HEAP_GAP_UNREADABLE : HEAP_GAP_NONE;
    for (size_t i = 0; i < file->n_points && !gap; i++)
        gap = has_code(fd, extent.base, file->points[i]) ? HEAP_GAP_NONE : HEAP_GAP_OTHER_CODE;
    for (size_t i = 0; i < file->n_points && !gap; i++)
        gap = define(list_fd, fd, extent.base, file->points[i]) ? HEAP_GAP_NONE : HEAP_GAP_REFUSED;
    fd_close(&fd);
    return gap;
}

static void only_return(void)
{
}

static void find_own_offset(void *offset, const struct mapped_file *mapped, uint64_t file_offset)
{
    if ((uintptr_t)only_return - mapped->runtime_addr < mapped->size_bytes)
        *(uint64_t *)offset = (uintptr_t)only_return - mapped->runtime_addr + file_offset;
}

static bool define_own_point(int list_fd)
{
    Pb__HeapPoint point = {.kind = HEAP_AT_RETURN};
    procfs_each_mapping(getpid(), false, find_own_offset, &point.offset);
    int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    bool is_defined = point.offset && define(list_fd, fd, 0, &point);
    fd_close(&fd);
    return is_defined;
}

// The agent has a probe of its own for this, since the cost differs tenfold between machines.
static void time_return(struct uprobes *uprobes)
{
    struct perf_event_attr attr = perf_source_tracepoint_attr();
    attr.config = uprobes->id;
    attr.disabled = attr.sample_period = 0;
    uprobes->own_fd = perf_open(&attr, 0, -1);
    void (*volatile function)(void) = only_return;
    uprobes->return_ns = UINT64_MAX;
    for (int i = 0; i < TIMED_RETURNS; i++) {
        uint64_t began_ns = system_now_ns();
        function();
        uint64_t taken_ns = system_now_ns() - began_ns;
        uprobes->return_ns = MIN(uprobes->return_ns, taken_ns);
    }
}

void uprobes_define(struct uprobes *uprobes, const struct files *files, const Pb__Start *start,
                    enum heap_gap *gaps)
{
    static const char *const names[UPROBE_FIELDS] = {"kind", "sp", "caller", "a", "b", "c", "at"};
    remove_abandoned();
    int list_fd = open_list(O_WRONLY), events_fd = tracefs_open();
    bool is_whole = own_convention() && define_own_point(list_fd), has_points = false;
    for (size_t i = 0; i < start->n_heap_files; i++) {
        const Pb__HeapFile *file = start->heap_files[i];
        gaps[i] = file->gap ?: is_whole ? define_file(list_fd, files, file) : HEAP_GAP_REFUSED;
        // Some of its points may be in the event by now, and they would miscount without the rest.
        is_whole &= gaps[i] != HEAP_GAP_REFUSED;
        has_points |= !gaps[i];
    }
    is_whole &= has_points;
    char event[32];
    snprintf(event, sizeof event, EVENT "%u", getpid());
    for (size_t i = 0; i < UPROBE_FIELDS && is_whole; i++)
        is_whole = tracefs_find_field(events_fd, event, names[i], &uprobes->fields[i]);
    if (!(uprobes->id = is_whole ? tracefs_id(events_fd, event) : 0))
        remove_event(getpid());
    else
        time_return(uprobes);
    for (size_t i = 0; i < start->n_heap_files && !uprobes->id; i++)
        gaps[i] = gaps[i] ?: HEAP_GAP_REFUSED;
    fd_close(&events_fd);
    fd_close(&list_fd);
}

void uprobes_remove(struct uprobes *uprobes)
{
    if (!uprobes->id)
        return;
    fd_close(&uprobes->own_fd);
    remove_event(getpid());
    uprobes->id = 0;
}

struct uprobe_hit uprobes_read(const struct uprobes *uprobes, const struct cursor *raw)
{
    struct trace_record hit = {0};
    tracefs_read_fields(uprobes->fields, UPROBE_FIELDS, raw, &hit);
    const uint64_t *values = hit.values;
    return (struct uprobe_hit){
        values[0], values[1], values[2], {values[3], values[4], values[5]}, values[6]};
}
