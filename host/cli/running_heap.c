#include "host/cli/running_heap.h"

#include <sys/mman.h>
#include <unistd.h>

#include "host/finalize/sources/heap/points.h"

enum {
    MAX_FILES = 64,
    MAX_ANSWER_BYTES = 512 << 10,
};

static Pb__Batch *survey(struct fetch *fetch, const Pb__Start *start)
{
    g_autofree uint8_t *bytes = g_malloc(MAX_ANSWER_BYTES);
    int fd = memfd_create("sonde-survey", MFD_CLOEXEC);
    ssize_t size =
        fd >= 0 && fetch_file(fetch, PACKET(SURVEY, survey, (Pb__Start *)start), fd, NULL)
            ? pread(fd, bytes, MAX_ANSWER_BYTES, 0)
            : -1;
    if (fd >= 0)
        close(fd);
    return size > 0 ? pb__batch__unpack(NULL, size, bytes) : NULL;
}

void running_heap_find_points(struct fetch *fetch, const Pb__Start *start, const char *target_name,
                              struct store *store, struct fetcher fetcher, GPtrArray *files)
{
    Pb__Batch *batch = survey(fetch, start);
    struct modules *modules = modules_new(store, fetcher);
    modules_take_header(modules, &(Pb__Header){.target = (char *)target_name});
    for (size_t i = 0; batch && i < MIN(batch->n_files, MAX_FILES); i++) {
        modules_add_file(modules, batch->files[i]);
        struct binary *binary =
            modules_find_binary(modules, modules_of_file(modules, batch->files[i]->id));
        Pb__HeapFile *file = heap_points_find(binary, batch->files[i]->id, batch->files[i]->path);
        if (file)
            g_ptr_array_add(files, file);
    }
    modules_free(modules);
    pb__batch__free_unpacked(batch, NULL);
}
