// Names a socket by its addresses.
#pragma once

#include <stdint.h>

// As in "TCP 10.0.2.15:22 to 10.0.2.2:5555" or "UNIX /run/app", for free(). NULL if it is gone, or
// has no address. `protocol` is what the socket calls it.
char *io_socket_name(uint32_t pid, uint64_t inode, const char *protocol);
