// Faulting in the heap's small pages is a fifth of the work of finalizing a short recording.
#pragma once

// Asks for huge pages for the next few dozen megabytes of the heap, which all threads then share.
// That takes a few megabytes more, so it is left undone where memory is limited.
void huge_heap_start(void);
