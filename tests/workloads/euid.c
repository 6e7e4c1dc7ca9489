// euid COPY COUNT: starts a privileged copy of itself that many times, and prints how often that
// lacked its privilege, arguments or environment. Long arguments make each exec last.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char long_word[100000];

static int is_as_started(int argc, char **argv, char **envp)
{
    return argc == 4 && strcmp(argv[0], "child") == 0 && !*argv[1] &&
           strcmp(argv[2], long_word) == 0 && strcmp(envp[0], "ONLY=this") == 0 && !envp[1];
}

int main(int argc, char **argv, char **envp)
{
    memset(long_word, 'x', sizeof long_word - 1);
    if (geteuid() != getuid() || getegid() != getgid())
        return !is_as_started(argc, argv, envp);
    if (argc != 3)
        return 1;
    int faults = 0;
    for (long count = strtol(argv[2], NULL, 10); count > 0; count--) {
        if (fork() == 0) {
            execle(argv[1], "child", "", long_word, long_word, NULL, (char *[]){"ONLY=this", NULL});
            _exit(2);
        }
        int status;
        faults += wait(&status) < 0 || status != 0;
    }
    printf("faults %d\n", faults);
    return 0;
}
