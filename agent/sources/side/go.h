// Reads the stack of a goroutine that has called C. The C code runs on the thread's own stack,
// where Go has saved the goroutine and how deep it was. Only x86-64 and arm64 have the frame
// pointers for it.
#pragma once

#include "agent/sources/side/reader.h"

bool go_identify(int fd);

// Whether a sample has what might be those two words. Reads nothing.
bool go_may_call_c(const struct sample *sample, struct cursor stack);

// Where a sample has them, or 0.
uintptr_t go_find_call(const struct side_reader *reader, const struct sample *sample,
                       struct cursor stack);

// Returns whether the thread is still in the call of `reading`, which then lasts until now.
bool go_extend(const struct side_reader *reader, struct side_reading *reading);

// The same, but replaces `reading` if the thread is in another call that was saved at `call_addr`.
void go_read(const struct side_reader *reader, uintptr_t call_addr, struct side_reading *reading);
