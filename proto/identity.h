// What makes two ELF files the same binary. Agent and host compute it with this one code.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/elf_header.h"

enum {
    IDENTITY_MAX_BYTES = 64
};

// The GNU build ID or, without one, a hash of the loadable segments less the ELF header, which
// strip leaves unchanged. Unused bytes are zero, so identities compare with memcmp.
struct identity {
    uint8_t bytes[IDENTITY_MAX_BYTES];
    uint8_t size; // 0: unknown
    bool is_hash;
};

// Computes an identity in short steps, so that the agent can drain its rings between them.
struct identity_scan {
    struct identity identity;
    struct elf_header header;
    unsigned next_segment;
    uint64_t offset, left_bytes; // of the segment being hashed
    uint64_t hash[2];
};

// Starts on the file that begins at `base` in `fd`, which stays the caller's and whose position is
// not used. Returns true when steps are still needed. A file that is not ELF gets an unknown
// identity.
bool identity_scan_begin(struct identity_scan *scan, int fd, uint64_t base);

// Hashes up to 64 KiB more. Returns true when steps are still needed.
bool identity_scan_step(struct identity_scan *scan);

// The whole scan in one call.
struct identity identity_of(int fd);
