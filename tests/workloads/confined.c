// confined HOW [WHAT]: confines itself with seccomp, allocates 100 blocks of 2 MiB and 50,000 small
// ones in `allocate`, and prints "done". Any call that this does not need ends it.
//
//   HOW   prctl, syscall, instruction (its own, on x86-64), or strict. With exec or
//         instruction-exec, WHAT is a command.
//   WHAT  fork: in a child. thread: in a thread. large: it keeps the large blocks.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define RULE(name, verdict)                                                                        \
    BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##name, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_##verdict)
#define ALLOW(name) RULE(name, ALLOW)
#define NUMBER BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))

static struct sock_filter needed[] = {
    NUMBER,           ALLOW(brk),        ALLOW(mmap),
    ALLOW(munmap),    ALLOW(mprotect),   ALLOW(write),
    ALLOW(clone),     ALLOW(wait4),      ALLOW(set_robust_list),
    ALLOW(getrandom), ALLOW(exit_group), BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS)};

// What a loader and a plain program never call.
static struct sock_filter unusual[] = {NUMBER,
                                       RULE(socket, KILL_PROCESS),
                                       RULE(memfd_create, KILL_PROCESS),
                                       RULE(madvise, KILL_PROCESS),
                                       RULE(faccessat, KILL_PROCESS),
                                       BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};

static char **words;

static long confine(const char *how)
{
    struct sock_fprog program = {sizeof needed / sizeof *needed, needed};
    long result = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (strstr(how, "exec"))
        program = (struct sock_fprog){sizeof unusual / sizeof *unusual, unusual};
    if (strcmp(how, "strict") == 0)
        return prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
    if (strcmp(how, "syscall") == 0)
        return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program);
    if (!strstr(how, "instruction"))
        return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
    __asm__ volatile("syscall"
                     : "=a"(result)
                     : "a"(SYS_seccomp), "D"(SECCOMP_SET_MODE_FILTER), "S"(0), "d"(&program)
                     : "rcx", "r11", "memory");
    return result;
}

__attribute__((noinline)) void allocate(int count, size_t size, int keeps)
{
    for (int i = 0; i < count; i++) {
        void *volatile block = malloc(size);
        if (!keeps)
            free(block);
    } // NOLINT(clang-analyzer-unix.Malloc)
}

static void *run(void *unused)
{
    const char *how = words[0], *what = words[1] ?: "";
    int is_strict = strcmp(how, "strict") == 0, status = 0;
    allocate(1, 100, 0);
    if (confine(how) != 0)
        exit(9);
    if (strstr(how, "exec"))
        execv(what, words + 1);
    if (strcmp(what, "fork") == 0 && fork() != 0)
        exit(wait(&status) < 0 || status);
    allocate(is_strict ? 0 : 100, 2 << 20, strcmp(what, "large") == 0);
    allocate(50000, 100, 0);
    status = write(1, "done\n", 5) != 5;
    if (is_strict)
        syscall(SYS_exit, status);
    exit(status);
    return unused;
}

int main(int argc, char **argv)
{
    words = argv + 1;
    pthread_t thread;
    if (argc > 2 && strcmp(argv[2], "thread") == 0 && pthread_create(&thread, NULL, run, NULL) == 0)
        pthread_join(thread, NULL);
    return argc < 2 || run(NULL);
}
