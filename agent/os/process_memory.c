#include "agent/os/process_memory.h"

#include <errno.h>
#include <sys/uio.h>
#include <unistd.h>

#include "agent/os/device_memory.h"
#include "agent/os/page.h"
#include "agent/os/procfs.h"
#include "agent/os/system.h"

size_t process_memory_read(uint32_t tid, uint64_t addr, void *bytes, size_t size)
{
    ssize_t got = addr > UINTPTR_MAX
                      ? -1
                      : process_vm_readv(tid, &(struct iovec){bytes, size}, 1,
                                         &(struct iovec){(void *)(uintptr_t)addr, size}, 1, 0);
    // A kernel can lack that call, and a container can forbid it. /proc does not stop at a device.
    if (got < 0 && (addr > UINTPTR_MAX || errno != EFAULT)) {
        if (size > PAGE_BYTES && device_memory_use(tid, false) == DEVICES_ABOVE_STACK)
            size = PAGE_BYTES - addr % PAGE_BYTES;
        int fd = procfs_open_thread_file((struct task_id){tid, tid}, "mem");
        got = pread(fd, bytes, size, addr);
        fd_close(&fd);
    }
    return got > 0 ? got : 0;
}
