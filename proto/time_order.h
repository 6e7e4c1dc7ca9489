// Gives items back in order of time. The agent merges its rings with it, and the importer sorts.
#pragma once

#include <stdbool.h>

#include "proto/buffer.h"

struct timed {
    uint64_t time_ns;
    size_t rank; // decides between equal times
    void *item;
};

// `heap` is empty at first.
void time_order_add(struct buffer *heap, struct timed timed);

// Removes the first, unless there is none until that time.
bool time_order_take(struct buffer *heap, uint64_t until_ns, struct timed *first);
