// memmove in a tenth of musl's size, for cross/sysroot. Where nothing overlaps, memcpy is as fast.
#include <stdint.h>
#include <string.h>

typedef unsigned long __attribute__((aligned(1), may_alias)) loose_word;

#define PLAIN_LOOP _Pragma("clang loop vectorize(disable) unroll(disable)")

void *memmove(void *to, const void *from, size_t size)
{
    char *out = to;
    const char *in = from;
    uintptr_t ahead = (uintptr_t)out - (uintptr_t)in;
    if (ahead >= size && -ahead >= size)
        return memcpy(to, from, size);
    size_t done = 0, last = size - sizeof(loose_word);
    PLAIN_LOOP
    for (; size - done >= sizeof(loose_word); done += sizeof(loose_word)) {
        size_t at = ahead < size ? last - done : done;
        *(loose_word *)(out + at) = *(const loose_word *)(in + at);
    }
    PLAIN_LOOP
    for (; done < size; done++) {
        size_t at = ahead < size ? size - 1 - done : done;
        out[at] = in[at];
    }
    return to;
}
