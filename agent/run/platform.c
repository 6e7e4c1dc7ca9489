#include "agent/run/platform.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "agent/arch/arch.h"
#include "agent/os/cores.h"
#include "agent/os/system.h"
#include "agent/record/kallsyms.h"
#include "proto/cursor.h"

static void read_cpu_model(char *text, size_t size)
{
    static const char *const keys[] = {"model name", "cpu model", "uarch", "Processor"};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        if (system_read_field("/proc/cpuinfo", keys[i], text, size))
            return;
    // An arm64 kernel gives only numbers in cpuinfo, but the device tree names the core.
    system_read_field("/sys/devices/system/cpu/cpu0/of_node/compatible", "", text, size);
}

static ProtobufCBinaryData read_kernel_build_id(uint8_t *notes, size_t size)
{
    int fd = open("/sys/kernel/notes", O_RDONLY | O_CLOEXEC);
    ssize_t got = read(fd, notes, size);
    fd_close(&fd);
    struct cursor in =
        cursor_over(notes, got > 0 ? got : 0, __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
    while (!in.failed) {
        uint32_t name_size = cursor_uint(&in, 4), id_size = cursor_uint(&in, 4),
                 type = cursor_uint(&in, 4);
        const uint8_t *name = cursor_take(&in, (name_size + 3) & ~3u),
                      *id = cursor_take(&in, (id_size + 3) & ~3u);
        if (id && type == NT_GNU_BUILD_ID && name_size == 4 && name[0] == 'G')
            return (ProtobufCBinaryData){id_size, (uint8_t *)id};
    }
    return (ProtobufCBinaryData){0};
}

// A machine without packages says -1.
static struct buffer read_packages(const struct buffer *cpus)
{
    struct buffer packages = {0};
    for (int cpu = 0; cpu <= BUFFER_END(cpus, int)[-1]; cpu++) {
        char path[80];
        snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/topology/physical_package_id",
                 cpu);
        long long number = system_read_number(path, "", -2);
        buffer_append(&packages,
                      &(uint32_t){number == -1 ? 1
                                  : number < 0 ? 0
                                               : number + 1},
                      sizeof(uint32_t));
    }
    return packages;
}

// Returns a name for each CPU. There are none if all CPUs are alike.
static struct buffer read_core_types(size_t count)
{
    struct buffer types = {0};
    bool differ = false;
    for (size_t cpu = 0; cpu < count; cpu++) {
        const char *name = cores_pmu(cpu);
        buffer_append(&types, &name, sizeof name);
        differ |= *name && strcmp(name, cores_pmu(0)) != 0;
    }
    types.size *= differ;
    return types;
}

void platform_send_hello(struct channel *channel)
{
    struct utsname names;
    char os[128], cpu_model[128], boot_id[64];
    uname(&names);
    system_read_field("/etc/os-release", "PRETTY_NAME", os, sizeof os);
    system_read_field("/proc/sys/kernel/random/boot_id", "", boot_id, sizeof boot_id);
    read_cpu_model(cpu_model, sizeof cpu_model);
    struct buffer cpus = system_list_cpus(SYSTEM_ONLINE_CPUS);

    Pb__Hello hello = PB__HELLO__INIT;
    hello.protocol = PROTOCOL_VERSION;
    hello.arch = (char *)arch.name;
    hello.hostname = names.nodename;
    hello.kernel = names.release;
    hello.os = os;
    hello.cpu_model = cpu_model;
    hello.cpu_count = BUFFER_COUNT(&cpus, int);
    struct buffer packages = read_packages(&cpus);
    hello.cpu_packages = BUFFER_ITEMS(&packages, uint32_t);
    hello.n_cpu_packages = BUFFER_COUNT(&packages, uint32_t);
    struct buffer types = read_core_types(hello.n_cpu_packages);
    hello.core_types = BUFFER_ITEMS(&types, char *);
    hello.n_core_types = BUFFER_COUNT(&types, char *);
    hello.memory_bytes = system_memory_bytes();
    hello.boot_id = boot_id;
    hello.code_addr_mask = arch_code_addr_mask();
    uint8_t notes[1024];
    hello.kernel_build_id = read_kernel_build_id(notes, sizeof notes);
    hello.kernel_text_addr = kallsyms_text_addr();
    channel_send(channel, STREAM_SAMPLES, PACKET(HELLO, hello, &hello));
    buffer_release(&cpus);
    buffer_release(&packages);
    buffer_release(&types);
}
