// The unwinder's part of an architecture's descriptor. Registers go by their DWARF numbers.
#pragma once

#include "host/base/architecture.h"
#include "host/unwind/rules/instruction.h"
#include "host/unwind/rules/process.h"

enum {
    REGISTER_COUNT = 64,
    REGISTER_CFA = 62,  // not a real one: the canonical frame address, while a rule runs
    REGISTER_NONE = 63, // never known
};

struct arch_register {
    uint8_t dwarf;
    uint8_t perf;            // its index in a snapshot
    uint16_t context_offset; // from SP in the signal trampoline to its saved value; 0: not saved
};

enum landmark_kind {
    LANDMARK_ROOT,         // the outermost function of a thread
    LANDMARK_PLANTED_ROOT, // the same, but only as a return address that follows no call
    // The trampoline that a signal handler returns to. Where signal frames have several layouts,
    // `reg` is how many words beyond their `context_offset` this one has the registers.
    LANDMARK_SIGRETURN,
    // Both threads run these: the parent has a caller and the child has none. The system call's
    // result is scrubbed, so they are told apart by an argument that points into a stack.
    LANDMARK_CLONE,  // `reg` holds the child's SP
    LANDMARK_CLONE3, // `reg` points at the arguments, on the parent's stack
};

// Code whose CFI is missing or misleading, recognised by its bytes so that it may be stripped.
struct landmark {
    const char *pattern; // see code_matches
    enum landmark_kind kind;
    uint8_t first, last; // the offsets into the pattern that the PC may have
    uint8_t reg;
};

// How the entry point of a program or a dynamic loader begins.
struct entry_code {
    const char *pattern;
    bool calls_return; // it goes on after its calls, up to a jump
};

struct arch {
    unsigned word_size;
    uint8_t sp, fp;
    uint8_t link;                // where a call leaves the return address; REGISTER_NONE: the stack
    uint8_t pc;                  // how expressions name the PC
    uint64_t constant_registers; // the same in all frames of a thread
    // Whether a frame record (saved FP, then return address) ends where the caller's frame begins.
    bool record_ends_frame;
    // What a caller leaves above its SP for the callee to save registers in. The CFA is past it.
    unsigned save_area_bytes;
    bool lacks_frame_records;    // FP does not point at one
    unsigned generated_fp_bytes; // but in generated code it points this far above one, if not 0
    unsigned call_alignment;     // of SP, if entry_scan.h can rely on it
    bool has_plain_prologues;    // backscan.h can read them
    bool splits_prologues;       // a frame can be made in two steps, and the second saves `link`
    bool pads_thunks;            // Python's take one word to align the stack, with no frame record
    unsigned go_push_bytes;      // by which Go's runtime pushes the link register, if not a word
    unsigned min_signal_frame_bytes;
    const struct arch_register *registers; // including `pc`
    unsigned register_count;
    const struct landmark *landmarks;     // ends with a NULL pattern
    const struct entry_code *entry_codes; // likewise
    const char *const *paddings;          // likewise: what linkers put between functions
    unsigned instruction_alignment, max_call_size;
    instruction_decoder *decode;
    const struct arch_quirks *quirks; // what only one architecture needs, or NULL
};
