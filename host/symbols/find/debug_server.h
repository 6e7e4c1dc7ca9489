// Downloads files by build ID from the debuginfod servers in DEBUGINFOD_URLS.
#pragma once

#include "host/base/notifier.h"
#include "host/symbols/elf/elf_file.h"

struct debug_server;

enum served_file {
    SERVED_CODE,
    SERVED_DEBUG,
};

// Does nothing until the first question. `notifier` must outlive the result.
struct debug_server *debug_server_new(const struct notifier *notifier);
void debug_server_free(struct debug_server *server);

// The verified file, or NULL. Blocks. A NULL `server` has no files. After a failure other than
// "not found" it warns, and asks no more.
struct elf_file *debug_server_get(struct debug_server *server, enum served_file kind,
                                  const struct identity *identity);
