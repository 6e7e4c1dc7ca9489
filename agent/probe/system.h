// The little that the probe takes from the process. It links no C library, so that one file loads
// into glibc, musl and uClibc programs, and calls only what has one ABI in all and allocates
// nothing.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

#define EXPORT __attribute__((visibility("default")))
#define CALLER ((uintptr_t)__builtin_return_address(0))

// Returns minus the errno on failure, and leaves the application's errno alone. In a confined
// process it fails without trying.
long system_call(long number, long a, long b, long c, long d, long e, long f);
#define SYSTEM_CALL(name, ...) SYSTEM_CALL_(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define SYSTEM_CALL_(number, a, b, c, d, e, f, ...)                                                \
    system_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

extern size_t system_page_bytes;
extern uintptr_t system_stack_top; // of the first thread

void system_init(void);

// Whether the process has a seccomp filter that the agent lacks, which may punish any call with
// death. The probe learns that from the application's calls, or from the agent's `verdict`.
bool system_is_confined(void);
void system_heed(const volatile uint32_t *verdict);

// Returns once no thread is in a call of the probe's. The second takes it back.
void system_confine(void);
void system_release(void);

// The process's seccomp mode plus its number of filters. It takes only calls that a loader makes.
// Without /proc, the most that there can be.
unsigned system_read_confinement(void);

// Without a system call, where the C library knows it. 0 if it cannot be had.
long system_thread_id(void);

// Zeroed memory, or NULL. With `fd` -1 it is private.
void *system_map(size_t size_bytes, int fd);

// The same, for what a child of fork must not inherit: there it is zero again, from Linux 4.14.
// A signal handler may fork at any point, so nothing in it may be read twice and trusted.
void *system_map_own(size_t size_bytes);

bool system_protect(const void *begin, const void *end, int rights);

// For older kernels: calls `handler` in the child of each fork.
void system_on_fork(void (*handler)(void));

uint64_t system_now_ns(void);
void system_nap(void);

// The value of an environment variable, given as "NAME=", or NULL.
const char *system_variable(const char *prefix);

// Whether the C library has set the environment up.
int system_is_ready(void);

// How much of the caller's own stack is sure to be readable, from an address in it up.
size_t system_known_stack_bytes(uintptr_t from);

// Copies as much of the caller's own stack as is readable, and returns that size.
size_t system_copy_stack(void *to, uintptr_t from, size_t size_bytes, long pid);

void system_copy(void *to, const void *from, size_t size_bytes);
