#include "agent/probe/system.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "agent/probe/lookup.h"
#include "agent/probe/machine.h"

#ifdef SYS_clock_gettime32
#define SYS_clock_gettime SYS_clock_gettime32
#endif

#ifndef MADV_WIPEONFORK
#define MADV_WIPEONFORK 18
#endif

enum {
    MONOTONIC = 1,
    NAP_NS = 100000,
    MAX_NAPS = 1000,
    SMALLEST_PAGE_BYTES = 4096,
    // What lies this near below the top of a stack can be nothing else.
    MAIN_STACK_BYTES = 8 << 20,
    THREAD_STACK_BYTES = 16 << 10,
    AUXV_WORDS = 128,
};

// Declared here, since the headers rename some where time_t was widened.
extern char **environ;
__attribute__((weak)) unsigned long getauxval(unsigned long type);
__attribute__((weak)) int read_clock(int clock, long time[4]) __asm__("clock_gettime");
__attribute__((weak)) unsigned long own_thread(void) __asm__("pthread_self");
__attribute__((weak)) int find_thread_clock(unsigned long, int *) __asm__("pthread_getcpuclockid");
__attribute__((weak)) int glibc_on_fork(void (*)(void), void (*)(void), void (*)(void),
                                        void *) __asm__("__register_atfork");
__attribute__((weak)) int posix_on_fork(void (*)(void), void (*)(void),
                                        void (*)(void)) __asm__("pthread_atfork");

// The C library's. The probe has one of that name too.
static long (*library_call)(long number, ...);
static volatile uint32_t confinements, calls_under_way;
static const volatile uint32_t *agents_verdict;
static bool has_atomics; // on ARM, only once the processor is known

size_t system_page_bytes;
uintptr_t system_stack_top;
#ifdef __arm__
bool machine_is_armv7;

// Named by the unwind tables, but it is the unwinder's own that runs.
void personality_0(void) __asm__("__aeabi_unwind_cpp_pr0");
void personality_1(void) __asm__("__aeabi_unwind_cpp_pr1")
    __attribute__((alias("__aeabi_unwind_cpp_pr0")));
void personality_0(void)
{
}
#endif

// Returns the size, which is 0 on failure.
static size_t read_file(const char *path, void *bytes, size_t size)
{
    long fd = SYSTEM_CALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    long got = SYSTEM_CALL(read, fd, bytes, size);
    SYSTEM_CALL(close, fd);
    return got > 0 ? got : 0;
}

// uClibc has no getauxval.
static unsigned long auxiliary_value(unsigned long type)
{
    if (getauxval)
        return getauxval(type);
    unsigned long words[AUXV_WORDS];
    size_t count = read_file("/proc/self/auxv", words, sizeof words) / sizeof *words;
    for (size_t i = 0; i + 1 < count; i += 2)
        if (words[i] == type)
            return words[i + 1];
    return 0;
}

void system_init(void)
{
    library_call = lookup_last("syscall");
    system_page_bytes = auxiliary_value(AT_PAGESZ) ?: SMALLEST_PAGE_BYTES;
    system_stack_top = auxiliary_value(AT_RANDOM);
#ifdef __arm__
    const char *platform = (const char *)auxiliary_value(AT_PLATFORM); // as in "v7l"
    machine_is_armv7 = platform && platform[1] >= '7';
#endif
    has_atomics = true;
}

bool system_is_confined(void)
{
    return confinements || (agents_verdict && *agents_verdict);
}

void system_heed(const volatile uint32_t *verdict)
{
    agents_verdict = verdict;
}

// A filter can be set for all threads at once.
void system_confine(void)
{
    bool may_nap = !system_is_confined();
    MACHINE_ADD(&confinements, 1);
    for (int i = 0; i < MAX_NAPS && calls_under_way && may_nap; i++)
        library_call(SYS_nanosleep, (long[2]){0, NAP_NS}, NULL);
}

void system_release(void)
{
    MACHINE_ADD(&confinements, -1);
}

static unsigned number_after(const char *text, const char *end, const char *key)
{
    for (const char *wanted = key; text < end; text++) {
        wanted = *text == *wanted ? wanted + 1 : key + (*text == *key);
        if (*wanted)
            continue;
        unsigned number = 0;
        while (++text < end && *text >= '0' && *text <= '9')
            number = 10 * number + *text - '0';
        return number;
    }
    return 0;
}

unsigned system_read_confinement(void)
{
    char text[4096];
    const char *end = text + read_file("/proc/self/status", text, sizeof text);
    if (end == text)
        return UINT32_MAX;
    return number_after(text, end, "\nSeccomp:\t") +
           number_after(text, end, "\nSeccomp_filters:\t");
}

long system_call(long number, long a, long b, long c, long d, long e, long f)
{
    int saved = errno;
    bool counts = has_atomics;
    if (counts)
        MACHINE_ADD(&calls_under_way, 1);
    errno = EPERM;
    long result =
        library_call && !system_is_confined() ? library_call(number, a, b, c, d, e, f) : -1;
    result = result == -1 ? -errno : result;
    if (counts)
        MACHINE_ADD(&calls_under_way, -1);
    errno = saved;
    return result;
}

// A thread's clock is numbered after it.
long system_thread_id(void)
{
    int clock;
    if (own_thread && find_thread_clock && find_thread_clock(own_thread(), &clock) == 0)
        return ~(clock >> 3);
    long tid = SYSTEM_CALL(gettid, 0);
    return tid > 0 ? tid : 0;
}

void *system_map(size_t size_bytes, int fd)
{
    long flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
#ifdef SYS_mmap2
    unsigned long result = SYSTEM_CALL(mmap2, 0, size_bytes, PROT_READ | PROT_WRITE, flags, fd);
#else
    long arguments[] = {0, size_bytes, PROT_READ | PROT_WRITE, flags, fd, 0};
    unsigned long result = arch.maps_by_array
                               ? SYSTEM_CALL(mmap, arguments)
                               : SYSTEM_CALL(mmap, 0, size_bytes, arguments[2], flags, fd);
#endif
    if (result > -4096ul)
        return NULL;
    SYSTEM_CALL(madvise, result, size_bytes, MADV_NOHUGEPAGE);
    return (void *)result;
}

void *system_map_own(size_t size_bytes)
{
    void *memory = system_map(size_bytes, -1);
    if (memory)
        SYSTEM_CALL(madvise, memory, size_bytes, MADV_WIPEONFORK);
    return memory;
}

void system_on_fork(void (*handler)(void))
{
    if (glibc_on_fork)
        glibc_on_fork(NULL, NULL, handler, NULL);
    else if (posix_on_fork)
        posix_on_fork(NULL, NULL, handler);
}

// uClibc may be built with 64 bits of seconds under the old name.
uint64_t system_now_ns(void)
{
    long time[4] = {0, 0, -1, -1};
    if (read_clock)
        read_clock(MONOTONIC, time);
    else
        SYSTEM_CALL(clock_gettime, MONOTONIC, time);
    return time[0] * UINT64_C(1000000000) + time[time[2] == -1 ? 1 : 2];
}

void system_nap(void)
{
    long time[2] = {0, NAP_NS};
    SYSTEM_CALL(nanosleep, time);
}

int system_is_ready(void)
{
    return environ != NULL;
}

const char *system_variable(const char *prefix)
{
    for (char **entry = environ; entry && *entry; entry++) {
        size_t i = 0;
        while (prefix[i] && (*entry)[i] == prefix[i])
            i++;
        if (!prefix[i])
            return *entry + i;
    }
    return NULL;
}

void system_copy(void *to, const void *from, size_t size_bytes)
{
    for (size_t i = 0; i < size_bytes; i++)
        ((char *)to)[i] = ((const char *)from)[i];
}

static size_t copy_words(void *to, uintptr_t from, size_t size_bytes)
{
    for (size_t i = 0; i < size_bytes / sizeof(long); i++)
        ((long *)to)[i] = ((const volatile long *)from)[i];
    return size_bytes & -sizeof(long);
}

// Both C libraries keep a thread's own data just above its stack. A coroutine's ends anywhere.
size_t system_known_stack_bytes(uintptr_t from)
{
    return system_stack_top - from < MAIN_STACK_BYTES     ? system_stack_top - from
           : machine_thread() - from < THREAD_STACK_BYTES ? machine_thread() - from
                                                          : 0;
}

size_t system_copy_stack(void *to, uintptr_t from, size_t size_bytes, long pid)
{
    size_t known_bytes = system_known_stack_bytes(from);
    if (known_bytes)
        return copy_words(to, from, known_bytes < size_bytes ? known_bytes : size_bytes);
    struct iovec here = {to, size_bytes}, there = {(void *)from, size_bytes};
    long got = SYSTEM_CALL(process_vm_readv, pid, &here, 1, &there, 1);
    if (got >= 0)
        return got;
    // Small kernels leave that call out. This one reads its argument before it refuses the request.
    size_t done = 0;
    while (done < size_bytes) {
        uintptr_t addr = from + done;
        size_t part = SMALLEST_PAGE_BYTES - addr % SMALLEST_PAGE_BYTES;
        if (done && SYSTEM_CALL(rt_sigprocmask, -1, addr, NULL, arch.signal_count / 8) != -EINVAL)
            break;
        part = part < size_bytes - done ? part : size_bytes - done;
        copy_words((char *)to + done, addr, part);
        done += part;
    }
    return done;
}

bool system_protect(const void *begin, const void *end, int rights)
{
    uintptr_t page = (uintptr_t)begin & -system_page_bytes;
    return SYSTEM_CALL(mprotect, page, (uintptr_t)end - page, rights) >= 0;
}
