// delicate MODE SECONDS: does what a stop by ptrace could disturb, and counts what went wrong.
//
//   epoll   waits often and briefly, and must never get EINTR
//   write   writes large blocks to a child through a pipe, which must never be short or garbled
//   ignored the same, while the child sends it signals that it ignores
//   limit   writes past RLIMIT_FSIZE, which must be short and raise no signal
//   signal  is interrupted by timers, and must get every one of those EINTRs
//   seccomp sleeps often and briefly, under a filter that ends it at a restart_syscall
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    BLOCK_WORDS = 1 << 18
};

static unsigned block[BLOCK_WORDS];
static int epoll_fd;

static double now_s(void)
{
    struct timeval now;
    gettimeofday(&now, NULL);
    return now.tv_sec + now.tv_usec / 1e6;
}

static int wait_ms(int timeout_ms)
{
    return epoll_wait(epoll_fd, &(struct epoll_event){0}, 1, timeout_ms);
}

static int bounce(int fd, int back_fd, double end_s)
{
    epoll_ctl(epoll_fd, EPOLL_CTL_ADD, back_fd, &(struct epoll_event){.events = EPOLLIN});
    int faults = 0;
    for (char byte = 0; now_s() < end_s;) {
        faults += write(fd, &byte, 1) != 1;
        faults += wait_ms(10000) != 1;
        faults += read(back_fd, &byte, 1) != 1;
    }
    return faults;
}

static int echo(int fd, int back_fd)
{
    for (char byte; read(fd, &byte, 1) == 1 && write(back_fd, &byte, 1) == 1;)
        continue;
    return 0;
}

static int send_blocks(int fd, double end_s)
{
    for (unsigned i = 0; i < BLOCK_WORDS; i++)
        block[i] = i;
    int faults = 0;
    while (now_s() < end_s)
        faults += write(fd, block, sizeof block) != sizeof block;
    return faults;
}

static int check_blocks(int fd, int number)
{
    unsigned next = 0, faults = 0;
    for (ssize_t got; (got = read(fd, block, sizeof block)) > 0; next += got / 4)
        faults |= block[0] != next % BLOCK_WORDS || (next % 7 == 0 && kill(getppid(), number) != 0);
    return faults || next % BLOCK_WORDS;
}

static int write_past_limit(double end_s)
{
    int fd = fileno(tmpfile()), faults = 0;
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){sizeof block / 2, sizeof block / 2});
    while (now_s() < end_s)
        faults += lseek(fd, 0, SEEK_SET) != 0 || write(fd, block, sizeof block) != sizeof block / 2;
    return faults;
}

static void ignore(int number)
{
    (void)number;
}

static int be_interrupted(double end_s)
{
    sigset_t alarm, none;
    sigemptyset(&none);
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    sigprocmask(SIG_BLOCK, &alarm, NULL);
    signal(SIGALRM, ignore);
    int faults = 0;
    // Some signals come while the thread is stopped.
    for (int us = 20; now_s() < end_s; us = us * 3 % 257) {
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = us}, NULL);
        faults +=
            epoll_pwait(epoll_fd, &(struct epoll_event){0}, 1, 3000, &none) != -1 || errno != EINTR;
    }
    return faults;
}

static int sleep_confined(double end_s)
{
    static struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_restart_syscall, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    int faults = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
                 prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules});
    // On an emulator the briefest are over before they can be interrupted.
    for (int us = 20; now_s() < end_s; us = us * 3 % 1001) {
        double start_s = now_s();
        faults += usleep(us) != 0 || now_s() < start_s + (us - 1) * 1e-6;
    }
    return faults;
}

int main(int argc, char **argv)
{
    int out[2], back[2], faults, status = 0;
    if (argc != 3 || pipe(out) != 0 || pipe(back) != 0)
        return 2;
    double end_s = now_s() + strtod(argv[2], NULL);
    int sends = argv[1][0] == 'w' || argv[1][0] == 'i';
    if (fork() == 0) {
        close(out[1]);
        _exit(sends ? check_blocks(out[0], argv[1][0] == 'i' ? SIGWINCH : 0)
                    : echo(out[0], back[1]));
    }
    epoll_fd = epoll_create1(0);
    if (strcmp(argv[1], "epoll") == 0)
        faults = bounce(out[1], back[0], end_s);
    else if (strcmp(argv[1], "seccomp") == 0)
        faults = sleep_confined(end_s);
    else if (strcmp(argv[1], "limit") == 0)
        faults = write_past_limit(end_s);
    else
        faults = sends ? send_blocks(out[1], end_s) : be_interrupted(end_s);
    close(out[1]);
    wait(&status);
    printf("faults %d\n", faults + (status != 0));
    return 0;
}
