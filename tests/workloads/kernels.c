// kernels [timed|copies|images]: an OpenCL program that asks for no events. `timed` does, and
// prints each kernel's time by them. `copies` mostly transfers. `images` only copies and fills
// images and shared memory.
#define CL_TARGET_OPENCL_VERSION 200
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    ITEMS = 1 << 18
};

static const char *source = "kernel void heavy(global uint *all) {"
                            "  uint x = all[get_global_id(0)];"
                            "  for (int i = 0; i < 200; i++) x = x * x + i;"
                            "  all[get_global_id(0)] = x; }"
                            "kernel void light(global uint *all) { all[get_global_id(0)] += 1; }";

static cl_uint numbers[ITEMS];
static cl_command_queue queue;
static int is_timed;

__attribute__((noinline)) static void launch(cl_program program, const char *name, cl_mem buffer,
                                             int count, size_t global, const size_t *local)
{
    cl_kernel kernel = clCreateKernel(program, name, NULL);
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    double total_s = 0;
    for (int i = 0; i < count; i++) {
        cl_event event;
        cl_ulong begin_ns, end_ns;
        clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, local, 0, NULL,
                               is_timed ? &event : NULL);
        if (!is_timed)
            continue;
        clWaitForEvents(1, &event);
        clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof begin_ns, &begin_ns,
                                NULL);
        clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end_ns, &end_ns, NULL);
        clReleaseEvent(event);
        total_s += (end_ns - begin_ns) / 1e9;
    }
    clFinish(queue);
    if (is_timed)
        printf("%s %.9f\n", name, total_s);
}

// Copies 4,096, 2,048 and 1,024 bytes, fills 4,096 and 512, and copies 256 of shared memory.
static int move_images(cl_context context)
{
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 32, .image_height = 32};
    cl_mem first = clCreateImage(context, 0, &format, &shape, NULL, NULL),
           second = clCreateImage(context, 0, &format, &shape, NULL, NULL),
           buffer = clCreateBuffer(context, 0, 4096, NULL, NULL);
    void *shared = clSVMAlloc(context, CL_MEM_READ_WRITE, 512, 0);
    size_t at[3] = {0}, whole[] = {32, 32, 1}, half[] = {32, 16, 1}, quarter[] = {32, 8, 1};
    return clEnqueueFillImage(queue, first, numbers, at, whole, 0, NULL, NULL) ||
           clEnqueueCopyImage(queue, first, second, at, at, whole, 0, NULL, NULL) ||
           clEnqueueCopyImageToBuffer(queue, first, buffer, at, half, 0, 0, NULL, NULL) ||
           clEnqueueCopyBufferToImage(queue, buffer, second, 0, at, quarter, 0, NULL, NULL) ||
           clEnqueueSVMMemFill(queue, shared, numbers, 4, 512, 0, NULL, NULL) ||
           clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_READ, shared, 512, 0, NULL, NULL) ||
           clEnqueueSVMMemcpy(queue, CL_TRUE, numbers, shared, 256, 0, NULL, NULL) ||
           clFinish(queue);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL) ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
        return 1;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    is_timed = strcmp(mode, "timed") == 0;
    queue = is_timed ? clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL)
                     : clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    if (strcmp(mode, "images") == 0)
        return move_images(context);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    if (clBuildProgram(program, 1, &device, "", NULL, NULL))
        return 1;
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof numbers, NULL, NULL);
    for (size_t i = 0; i < ITEMS; i++)
        numbers[i] = i;
    int copies = strcmp(mode, "copies") == 0;
    // A short run gets no findings.
    usleep(copies ? 500000 : 0);
    for (int i = 0; i < (copies ? 2000 : 3); i++)
        clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, sizeof numbers, numbers, 0, NULL, NULL);
    launch(program, "heavy", buffer, copies ? 0 : 5, ITEMS, &(size_t){64});
    launch(program, "light", buffer, 100, 3000, &(size_t){3});
    clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof numbers, numbers, 0, NULL, NULL);
    cl_uint sum = 0;
    for (size_t i = 0; i < ITEMS; i++)
        sum = sum * 31 + numbers[i];
    printf("sum %u\n", sum);
    return 0;
}
