// Reads another process's memory, without stopping it.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Returns how many bytes there were. A stack's reading stops before a device's registers.
size_t process_memory_read(uint32_t tid, uint64_t addr, void *bytes, size_t size);
