// memcpy for MIPS, which has instructions for unaligned words, for cross/sysroot.
#include <string.h>

typedef unsigned __attribute__((aligned(1), may_alias)) loose_word;

void *memcpy(void *restrict to, const void *restrict from, size_t size)
{
    char *out = to;
    const char *in = from;
    for (; size >= 8; size -= 8, out += 8, in += 8) {
        ((loose_word *)out)[0] = ((const loose_word *)in)[0];
        ((loose_word *)out)[1] = ((const loose_word *)in)[1];
    }
    while (size--)
        *out++ = *in++;
    return to;
}
