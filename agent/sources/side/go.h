// Finds the frames of a goroutine for which its thread works on the system stack: in the runtime,
// or in C. Only x86-64 and arm64 have the frame pointers for it.
#pragma once

#include "agent/sources/side/reader.h"

// What is known of a thread's calls into C. All zeros at first.
struct go_call {
    uintptr_t saved_addr;  // on the system stack, of the goroutine and how deep it was
    uintptr_t record_addr; // the runtime's record of the thread
    // A hash of that record, which differs for each call, and the time in which it was the same.
    uint32_t stamp;
    uint64_t since_ns, until_ns;
    uint32_t frame; // the innermost of the call in that time; 0 until it is read
    uint64_t search_ns;
};

bool go_identify(int fd);

// Whether a sample has what might be those two saved words. Reads nothing.
bool go_may_call_c(const struct sample *sample, struct cursor stack);

// Notes whether the stamp is still the same, with one read.
void go_look(const struct side_reader *reader, struct go_call *call);

// The frames of the call that a sample was in. 0 unless it lies between two looks at that call.
uint32_t go_read_call(const struct side_reader *reader, struct go_call *call,
                      const struct sample *sample, struct cursor stack);

// The frames of a sample's `user_chain` from where it may have left the sample's stack, or 0.
// `*addr` is then that of the first one's record. Reads nothing.
uint32_t go_take_chain(const struct side_reader *reader, const struct sample *sample,
                       struct cursor stack, uint64_t *addr);

// Whether the sample's call into C was made from the frame with that record. C may have used the
// register for something else, and the goroutine's stack may have moved during a callback.
bool go_is_caller(const struct side_reader *reader, const struct go_call *call,
                  const struct sample *sample, struct cursor stack, uint64_t addr);
