#include "agent/sources/heap/survey.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/os/elf_layout.h"
#include "agent/os/system.h"
#include "agent/process/scope.h"
#include "agent/sources/heap/uprobes.h"
#include "agent/sources/source.h"

enum {
    MAX_FILES = 64
};

struct survey {
    struct files *files;
    uint32_t ids[MAX_FILES];
    size_t count;
};

// A program may have an allocator that only the host knows the name of.
static bool is_program(const struct mapped_file *mapped, int fd)
{
    char path[32];
    struct stat own, program;
    snprintf(path, sizeof path, "/proc/%u/exe", procfs_living_thread(mapped->pid));
    return fstat(fd, &own) == 0 && stat(path, &program) == 0 && own.st_ino == program.st_ino;
}

// Such a library may export its functions with a prefix, as in je_malloc.
static bool is_named_as_allocator(const char *path)
{
    return strstr(strrchr(path, '/') ?: path, "malloc");
}

static void consider(void *context, const struct mapped_file *mapped, uint64_t file_offset)
{
    struct survey *survey = context;
    struct elf_layout layout;
    int fd = files_open_mapped(mapped);
    bool is_wanted = elf_layout_read(fd, 0, &layout) &&
                     (is_program(mapped, fd) ||
                      (layout.word_size == 8 && (is_named_as_allocator(mapped->path) ||
                                                 elf_layout_find_symbol(fd, &layout, "malloc"))));
    fd_close(&fd);
    uint32_t id = is_wanted ? files_intern(survey->files, mapped, &file_offset) : 0;
    for (size_t i = 0; i < survey->count; i++)
        id = id == survey->ids[i] ? 0 : id;
    if (id && survey->count < MAX_FILES)
        survey->ids[survey->count++] = id;
}

int heap_survey(struct files *files, const Pb__Start *start)
{
    struct survey survey = {.files = files};
    struct scope *scope = scope_new(start, 0);
    struct buffer pids = {0};
    if (!uprobes_obstacle())
        scope_find(scope, &pids, &(struct problem){0});
    for (size_t i = 0; i < BUFFER_COUNT(&pids, uint32_t); i++)
        procfs_each_mapping(BUFFER_ITEMS(&pids, uint32_t)[i], false, consider, &survey);
    buffer_release(&pids);
    scope_free(scope);
    while (files_busy(files))
        files_work(files);

    Pb__File described[MAX_FILES], *list[MAX_FILES];
    Pb__Batch batch = PB__BATCH__INIT;
    for (batch.files = list; batch.n_files < survey.count; batch.n_files++)
        *(list[batch.n_files] = &described[batch.n_files]) =
            files_describe(files, survey.ids[batch.n_files]);
    uint8_t *bytes = must_alloc(pb__batch__get_packed_size(&batch) + 1);
    int fd = memfd_create("survey", MFD_CLOEXEC);
    if (write(fd, bytes, pb__batch__pack(&batch, bytes)) < 0)
        fd_close(&fd);
    free(bytes);
    return fd;
}

// Where the survey had to be empty, the recording says why.
static int tell_obstacle(void *state, const struct poll_context *context)
{
    (void)state;
    enum heap_gap gap = context->is_boundary && FOLLOWS_RUNNING_HEAP(context->start)
                            ? uprobes_obstacle()
                            : HEAP_GAP_NONE;
    if (gap)
        recorder_trace(context->recorder, &(struct trace_record){TRACE_UPROBES, 0, system_now_ns(),
                                                                 4, .values = {0, 0, 0, gap}});
    return POLL_IDLE_MS;
}

const struct polled_kind heap_obstacle_source = {1, .precedes_samples = true,
                                                 .poll = tell_obstacle};
