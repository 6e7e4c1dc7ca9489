// Finds out whether a process maps a device's registers, as a driver in user space does. Reading
// those can take data from a queue, or crash the machine.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/inotify.h>

// By rising danger.
enum device_use {
    DEVICES_UNUSED,
    DEVICES_USED,        // the stack of its next thread may be put directly below registers
    DEVICES_ABOVE_STACK, // a copy of a thread's stack may run on into them
};

// With `counts_open`, having such a device open is enough to use it.
enum device_use device_memory_use(uint32_t pid, bool counts_open);

#define DEVICE_APPEARS (IN_CREATE | IN_ATTRIB)

struct device_watch {
    int fd;     // of inotify
    int newest; // of its watches on devices
};

// Asks for an event whenever such a device is opened or closed, and for one of DEVICE_APPEARS when
// there may be another, after which it should be called again. Returns whether it found a new one.
bool device_memory_watch(struct device_watch *devices);
