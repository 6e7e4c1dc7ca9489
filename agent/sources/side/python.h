// Reads the frames of a thread of CPython 3.8 to 3.11, while it runs.
#pragma once

#include "agent/os/elf_layout.h"
#include "agent/sources/side/python_code.h"

enum {
    PYTHON_ANCHORS = 64,
    // The next instruction is past the running one and its inline cache.
    PYTHON_INSTRUCTION_BYTES = 24,
};

// All zeros at first, but for `python`.
struct python_thread {
    struct python python;
    uintptr_t state_addr; // its PyThreadState, or 0
    uint64_t search_ns;
    // Where on the native stack the interpreter was last seen to keep its next instruction, by
    // callers.
    uintptr_t anchors[PYTHON_ANCHORS];
};

// If the file is such an interpreter, gives its version and its own addresses of the symbols.
bool python_identify(int fd, const struct elf_layout *layout, struct python *python);

// Learns from a sample which state is the thread's, and returns whether it has one. `near` is a
// reading at about its time, or all zeros.
bool python_learn(const struct side_reader *reader, struct python_thread *thread,
                  const struct sample *sample, struct cursor stack,
                  const struct side_reading *near);

// The state of the thread that is running Python's code, or 0.
uintptr_t python_find_holder(const struct side_reader *reader, const struct python *python);

void python_read(const struct side_reader *reader, const struct python_thread *thread,
                 struct side_reading *reading);
