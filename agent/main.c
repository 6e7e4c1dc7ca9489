// sonde-agent: samples on the target and sends what it sees to the host, which starts it.
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "agent/link/handover.h"
#include "agent/link/spool.h"
#include "agent/offline.h"
#include "agent/os/sudo_user.h"
#include "agent/session.h"
#include "agent/sources/source.h"
#include "agent/standalone.h"
#include "proto/channel.h"

// Lets the host verify an upload on a target that has no checksum tool.
static int print_own_crc(const char *path)
{
    int fd = open(path, O_RDONLY);
    if (fd < 0) {
        dprintf(STDERR_FILENO, "%s: %s\n", path, strerror(errno));
        return 1;
    }
    struct framer *framer = framer_new();
    uint8_t bytes[16384];
    uint32_t crc = 0;
    for (ssize_t got; (got = read(fd, bytes, sizeof bytes)) > 0;)
        crc = framer_crc(framer, crc, bytes, got);
    framer_free(framer);
    close(fd);
    dprintf(STDOUT_FILENO, "%08x\n", (unsigned)crc);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--check") == 0)
        return print_own_crc(argv[0]);

    if (argc == 3 && strcmp(argv[1], SPOOL_OPTION) == 0) {
        spool_serve(argv[2]);
        return 0;
    }
    prctl(PR_SET_NAME, "sonde-agent");
    if (argc > 2 && strcmp(argv[1], "--as-invoker") == 0) {
        char **rest = sudo_user_adopt(argv + 2) - 1;
        *rest = *argv;
        argc -= rest - argv;
        argv = rest;
    }
    if (source_table_is_whole && argc >= 2 && strcmp(argv[1], "--record") == 0)
        return offline_record(argv + 2);
    int status = source_table_is_whole ? standalone_run(argv + 1) : -1;
    if (status >= 0)
        return status;
    if (argc == 3 && strcmp(argv[1], "--resume") == 0)
        return !handover_give(argv[2]) && dprintf(STDOUT_FILENO, CHANNEL_AGENT_GONE) >= 0;

    struct session_options options;
    if (argc == 2 && strcmp(argv[1], "--serve") == 0) {
        const char *dir = dirname(must_strdup(argv[0]));
        options = (struct session_options){0, 1, .work_dir = dir, .cache_dir = dir};
    } else if (argc == 4 && strcmp(argv[1], "--serve-fd") == 0) {
        int fd = strtol(argv[2], NULL, 10);
        options = (struct session_options){fd, fd, true, .work_dir = getenv("TMPDIR") ?: "/tmp",
                                           .cache_dir = argv[3]};
    } else {
        dprintf(STDERR_FILENO, "This is sonde's agent. `sonde collect` on the host starts it.%s",
                source_table_is_whole ? " Without a link:\n" OFFLINE_USAGE STANDALONE_USAGE : "\n");
        return 2;
    }
    session_serve(&options);
    return 0;
}
