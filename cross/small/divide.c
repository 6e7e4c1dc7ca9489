// 64-bit division for MIPS, in a tenth of libgcc's size, for cross/sysroot.
#include <stdint.h>

uint64_t divide(uint64_t dividend, uint64_t divisor) __asm__("__udivdi3");
__attribute__((noinline)) uint64_t divide(uint64_t dividend, uint64_t divisor)
{
    if (!((dividend | divisor) >> 32))
        return (uint32_t)dividend / (uint32_t)divisor;
    uint64_t quotient = 0, bit = 1;
    for (; divisor < dividend && !(divisor >> 63); bit <<= 1)
        divisor <<= 1;
    for (; bit; bit >>= 1, divisor >>= 1)
        if (dividend >= divisor) {
            dividend -= divisor;
            quotient |= bit;
        }
    return quotient;
}

uint64_t take_remainder(uint64_t dividend, uint64_t divisor) __asm__("__umoddi3");
uint64_t take_remainder(uint64_t dividend, uint64_t divisor)
{
    return dividend - divide(dividend, divisor) * divisor;
}
