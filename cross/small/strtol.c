// The strtol family in a fifth of musl's size, for cross/sysroot. A number that is too large gives
// the largest of its type, and errno is left alone. Base 0 knows no octal.
#include <limits.h>
#include <stdlib.h>

static unsigned long long parse(const char *text, char **end, int base, unsigned long long most)
{
    const char *at = text;
    while (*at == ' ' || (*at >= '\t' && *at <= '\r'))
        at++;
    int is_negative = *at == '-';
    at += is_negative || *at == '+';
    if (base != 10 && at[0] == '0' && (at[1] | ' ') == 'x') {
        at += 2;
        base = 16;
    }
    unsigned radix = base ? base : 10;
    unsigned long long number = 0;
    for (;; text = ++at) {
        unsigned digit = *at <= '9' ? *at - '0' : *at < 'A' ? radix : (*at | ' ') - 'a' + 10;
        if (digit >= radix)
            break;
        if (__builtin_mul_overflow(number, radix, &number) ||
            __builtin_add_overflow(number, digit, &number) || number > most)
            number = most;
    }
    if (end)
        *end = (char *)text;
    return is_negative ? -number : number;
}

unsigned long long strtoull(const char *text, char **end, int base)
{
    return parse(text, end, base, ULLONG_MAX);
}

long long strtoll(const char *text, char **end, int base)
{
    return parse(text, end, base, LLONG_MAX);
}

unsigned long strtoul(const char *text, char **end, int base)
{
    return parse(text, end, base, ULONG_MAX);
}

long strtol(const char *text, char **end, int base)
{
    return parse(text, end, base, LONG_MAX);
}
