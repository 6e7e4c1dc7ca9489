// The part of printf that the agent uses, in a fifth of musl's size, for cross/sysroot: %s, %c, %d,
// %u and %x, with a width for numbers and .* for texts.
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct output {
    char *text;
    size_t size, length;
};

static void put(struct output *out, char byte)
{
    if (++out->length < out->size)
        out->text[out->length - 1] = byte;
}

static void put_number(struct output *out, unsigned long long number, unsigned base, int width,
                       char padding)
{
    if (number >= base)
        put_number(out, number / base, base, width - 1, padding);
    else
        while (--width > 0)
            put(out, padding);
    put(out, "0123456789abcdef"[number % base]);
}

int vsnprintf(char *text, size_t size, const char *format, va_list arguments)
{
    struct output out = {text, size, 0};
    for (; *format; format++) {
        if (*format != '%' || *++format == '%') {
            put(&out, *format);
            continue;
        }
        char padding = *format == '0' ? '0' : ' ';
        int width = 0, longs = 0;
        size_t most = -1;
        for (; strchr("0123456789.*lz", *format); format++)
            if (*format == '*')
                most = va_arg(arguments, int);
            else if (*format > '9')
                longs++;
            else if (*format != '.')
                width = 10 * width + *format - '0';
        if (*format == 's') {
            for (const char *at = va_arg(arguments, const char *); most-- && *at; at++)
                put(&out, *at);
            continue;
        }
        int is_wide = longs > (sizeof(long) == 4), is_signed = *format == 'd';
        long long number = is_wide ? va_arg(arguments, long long) : va_arg(arguments, int);
        if (is_signed && number < 0)
            put(&out, '-');
        if (*format == 'c')
            put(&out, number);
        else
            put_number(&out,
                       is_signed && number < 0 ? 0ull - number
                       : is_wide               ? (unsigned long long)number
                                               : (unsigned)number,
                       *format == 'x' ? 16 : 10, width, padding);
    }
    if (size)
        text[out.length < size ? out.length : size - 1] = '\0';
    return out.length;
}

int vdprintf(int fd, const char *format, va_list arguments)
{
    char text[8192];
    vsnprintf(text, sizeof text, format, arguments);
    return write(fd, text, strlen(text));
}
