// The OpenCL functions that the probe stands in front of.
#include "agent/probe/next.h"
#include "agent/probe/opencl.h"

enum {
    QUEUE_PROPERTIES = 0x1093,
    QUEUE_PROFILING_ENABLE = 2,
    MAX_PROPERTIES = 32,
};

#define WRAP(type, name, ...) WRAPPER(type, name, #name, __VA_ARGS__)
// How each command's arguments end.
#define EVENTS unsigned count, void *const *awaited, void **event
#define BEGIN count, awaited, command_begin(&command, queue, event)

static void *give_nothing(void)
{
    return NULL;
}

static uint64_t profiling(void)
{
    const struct link *link = link_get();
    return link && link->shared->mode & PROBE_OPENCL ? QUEUE_PROFILING_ENABLE : 0;
}

WRAP(void *, clCreateCommandQueue, void *context, void *device, uint64_t flags, int *status)
{
    void *queue =
        NEXT(clCreateCommandQueue, give_nothing)(context, device, flags | profiling(), status);
    opencl_report_queue(queue, device);
    return queue;
}

// Properties are pairs, up to a 0.
WRAP(void *, clCreateCommandQueueWithProperties, void *context, void *device, const uint64_t *given,
     int *status)
{
    uint64_t own[MAX_PROPERTIES + 3] = {QUEUE_PROPERTIES, profiling()};
    size_t count = 0, used = 2;
    for (; given && given[count] && count < MAX_PROPERTIES; count += 2)
        if (given[count] == QUEUE_PROPERTIES) {
            own[1] |= given[count + 1];
        } else {
            own[used++] = given[count];
            own[used++] = given[count + 1];
        }
    void *queue = NEXT(clCreateCommandQueueWithProperties, give_nothing)(
        context, device, profiling() && count < MAX_PROPERTIES ? own : given, status);
    opencl_report_queue(queue, device);
    return queue;
}

WRAP(int, clEnqueueNDRangeKernel, void *queue, void *kernel, unsigned dimensions,
     const size_t *offset, const size_t *global, const size_t *local, EVENTS)
{
    struct command command;
    int status = NEXT(clEnqueueNDRangeKernel, opencl_refuse)(queue, kernel, dimensions, offset,
                                                             global, local, BEGIN);
    return command_end_kernel(&command, status, kernel, dimensions, global, local);
}

WRAP(int, clEnqueueTask, void *queue, void *kernel, EVENTS)
{
    struct command command;
    int status = NEXT(clEnqueueTask, opencl_refuse)(queue, kernel, BEGIN);
    return command_end_kernel(&command, status, kernel, 1, &(size_t){1}, NULL);
}

static int end_image_transfer(struct command *command, int status, enum gpu_command kind,
                              void *image, const size_t *box, bool was_blocking)
{
    return command_end_transfer(
        command, status, kind,
        status || !command->link ? 0 : box[0] * box[1] * box[2] * opencl_pixel_bytes(image),
        was_blocking);
}

#define WRAP_TRANSFERS(way, kind)                                                                  \
    WRAP(int, clEnqueue##way##Buffer, void *queue, void *buffer, unsigned blocks, size_t offset,   \
         size_t size, void *host, EVENTS)                                                          \
    {                                                                                              \
        struct command command;                                                                    \
        int status = NEXT(clEnqueue##way##Buffer, opencl_refuse)(queue, buffer, blocks, offset,    \
                                                                 size, host, BEGIN);               \
        return command_end_transfer(&command, status, kind, size, blocks);                         \
    }                                                                                              \
    WRAP(int, clEnqueue##way##BufferRect, void *queue, void *buffer, unsigned blocks,              \
         const size_t *at, const size_t *host_at, const size_t *box, size_t a, size_t b, size_t c, \
         size_t d, void *host, EVENTS)                                                             \
    {                                                                                              \
        struct command command;                                                                    \
        int status = NEXT(clEnqueue##way##BufferRect, opencl_refuse)(                              \
            queue, buffer, blocks, at, host_at, box, a, b, c, d, host, BEGIN);                     \
        return command_end_transfer(&command, status, kind, status ? 0 : box[0] * box[1] * box[2], \
                                    blocks);                                                       \
    }                                                                                              \
    WRAP(int, clEnqueue##way##Image, void *queue, void *image, unsigned blocks, const size_t *at,  \
         const size_t *box, size_t a, size_t b, void *host, EVENTS)                                \
    {                                                                                              \
        struct command command;                                                                    \
        int status = NEXT(clEnqueue##way##Image, opencl_refuse)(queue, image, blocks, at, box, a,  \
                                                                b, host, BEGIN);                   \
        return end_image_transfer(&command, status, kind, image, box, blocks);                     \
    }

WRAP_TRANSFERS(Read, GPU_READ)
WRAP_TRANSFERS(Write, GPU_WRITE)

WRAP(int, clEnqueueCopyBuffer, void *queue, void *from, void *to, size_t from_offset,
     size_t to_offset, size_t size, EVENTS)
{
    struct command command;
    int status = NEXT(clEnqueueCopyBuffer, opencl_refuse)(queue, from, to, from_offset, to_offset,
                                                          size, BEGIN);
    return command_end_transfer(&command, status, GPU_COPY, size, false);
}

WRAP(int, clEnqueueCopyBufferRect, void *queue, void *from, void *to, const size_t *from_at,
     const size_t *to_at, const size_t *box, size_t a, size_t b, size_t c, size_t d, EVENTS)
{
    struct command command;
    int status = NEXT(clEnqueueCopyBufferRect, opencl_refuse)(queue, from, to, from_at, to_at, box,
                                                              a, b, c, d, BEGIN);
    return command_end_transfer(&command, status, GPU_COPY, status ? 0 : box[0] * box[1] * box[2],
                                false);
}

WRAP(int, clEnqueueFillBuffer, void *queue, void *buffer, const void *pattern, size_t pattern_size,
     size_t offset, size_t size, EVENTS)
{
    struct command command;
    int status = NEXT(clEnqueueFillBuffer, opencl_refuse)(queue, buffer, pattern, pattern_size,
                                                          offset, size, BEGIN);
    return command_end_transfer(&command, status, GPU_FILL, size, false);
}

// The two places, which are offsets or lists of them, and the box come in any order.
#define WRAP_IMAGE_COPY(name, image, box)                                                          \
    WRAP(int, name, void *queue, void *from, void *to, uintptr_t a, uintptr_t b, uintptr_t c,      \
         EVENTS)                                                                                   \
    {                                                                                              \
        struct command command;                                                                    \
        int status = NEXT(name, opencl_refuse)(queue, from, to, a, b, c, BEGIN);                   \
        return end_image_transfer(&command, status, GPU_COPY, image, (const size_t *)(box),        \
                                  false);                                                          \
    }

WRAP_IMAGE_COPY(clEnqueueCopyImage, from, c)
WRAP_IMAGE_COPY(clEnqueueCopyImageToBuffer, from, b)
WRAP_IMAGE_COPY(clEnqueueCopyBufferToImage, to, c)

WRAP(int, clEnqueueFillImage, void *queue, void *image, const void *colour, const size_t *at,
     const size_t *box, EVENTS)
{
    struct command command;
    int status = NEXT(clEnqueueFillImage, opencl_refuse)(queue, image, colour, at, box, BEGIN);
    return end_image_transfer(&command, status, GPU_FILL, image, box, false);
}

WRAP(int, clEnqueueSVMMemcpy, void *queue, unsigned blocks, void *to, const void *from, size_t size,
     EVENTS)
{
    struct command command;
    int status = NEXT(clEnqueueSVMMemcpy, opencl_refuse)(queue, blocks, to, from, size, BEGIN);
    return command_end_transfer(&command, status, GPU_SHARED_COPY, size, blocks);
}

WRAP(int, clEnqueueSVMMemFill, void *queue, void *to, const void *pattern, size_t pattern_size,
     size_t size, EVENTS)
{
    struct command command;
    int status =
        NEXT(clEnqueueSVMMemFill, opencl_refuse)(queue, to, pattern, pattern_size, size, BEGIN);
    return command_end_transfer(&command, status, GPU_FILL, size, false);
}

// Mapping need not move a byte, so it has no size.
WRAP(void *, clEnqueueMapBuffer, void *queue, void *buffer, unsigned blocks, uint64_t flags,
     size_t offset, size_t size, EVENTS, int *status)
{
    struct command command;
    void *host = NEXT(clEnqueueMapBuffer, give_nothing)(queue, buffer, blocks, flags, offset, size,
                                                        BEGIN, status);
    command_end_transfer(&command, !host, GPU_MAP, 0, blocks);
    return host;
}

WRAP(void *, clEnqueueMapImage, void *queue, void *image, unsigned blocks, uint64_t flags,
     const size_t *at, const size_t *box, size_t *a, size_t *b, EVENTS, int *status)
{
    struct command command;
    void *host = NEXT(clEnqueueMapImage, give_nothing)(queue, image, blocks, flags, at, box, a, b,
                                                       BEGIN, status);
    command_end_transfer(&command, !host, GPU_MAP, 0, blocks);
    return host;
}

WRAP(int, clEnqueueSVMMap, void *queue, unsigned blocks, uint64_t flags, void *at, size_t size,
     EVENTS)
{
    struct command command;
    int status = NEXT(clEnqueueSVMMap, opencl_refuse)(queue, blocks, flags, at, size, BEGIN);
    return command_end_transfer(&command, status, GPU_MAP, 0, blocks);
}

#define WRAP_WAIT(name)                                                                            \
    WRAP(int, name, uintptr_t a, uintptr_t b)                                                      \
    {                                                                                              \
        struct link *link = link_for(PROBE_OPENCL);                                                \
        uint64_t begin_ns = link ? system_now_ns() : 0;                                            \
        int status = NEXT(name, opencl_refuse)(a, b);                                              \
        if (link)                                                                                  \
            opencl_report_wait(link, begin_ns);                                                    \
        return status;                                                                             \
    }

WRAP_WAIT(clFinish)
WRAP_WAIT(clWaitForEvents)
