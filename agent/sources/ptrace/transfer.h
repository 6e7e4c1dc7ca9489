// A system call that moves many bytes returns early when its thread is stopped. This makes the call
// that moves the rest. It is always the same system call, which no seccomp filter can then object
// to.
#pragma once

#include "agent/sources/ptrace/tracee.h"

struct transfer {
    struct tracee call; // about to make the whole of it
    enum call kind;
    unsigned long done_bytes;
    unsigned long piece_bytes; // of the last rest, if that was only up to the end of one buffer
};

// Whether it would have gone on to its end, had nothing stopped it.
bool transfer_is_resumable(const struct transfer *transfer);

// Sets the stopped thread's registers for the rest. Fails if nothing remains.
bool transfer_resume(struct transfer *transfer);
