#include "host/symbols/find/debug_server.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

// Loaded on demand: with libcurl and all that it needs, it would slow every start of sonde.
#define LIBRARY "libdebuginfod.so.1"
#define URLS "DEBUGINFOD_URLS"

// Returns a descriptor or a negated errno.
typedef int find_function(void *client, const unsigned char *build_id, int size, char **path);

struct debug_server {
    const struct notifier *notifier;
    bool started;
    void *client; // NULL unless the servers are worth asking
    void (*end)(void *client);
    find_function *find[SERVED_DEBUG + 1];
};

struct debug_server *debug_server_new(const struct notifier *notifier)
{
    struct debug_server *server = g_new0(struct debug_server, 1);
    server->notifier = notifier;
    return server;
}

static void stop(struct debug_server *server)
{
    if (server->client)
        server->end(g_steal_pointer(&server->client));
}

void debug_server_free(struct debug_server *server)
{
    if (!server)
        return;
    stop(server);
    g_free(server);
}

static void start(struct debug_server *server)
{
    server->started = true;
    const char *urls = g_getenv(URLS);
    if (!urls || !*urls) {
        notifier_say(server->notifier, NOTICE_WARNING,
                     "cannot use -debuginfod: " URLS " is empty. Set it to a server's URL.");
        return;
    }
    void *library = dlopen(LIBRARY, RTLD_NOW); // never closed: libcurl cannot be unloaded safely
    if (library) {
        void *(*begin)(void) = dlsym(library, "debuginfod_begin");
        server->end = dlsym(library, "debuginfod_end");
        server->find[SERVED_CODE] = dlsym(library, "debuginfod_find_executable");
        server->find[SERVED_DEBUG] = dlsym(library, "debuginfod_find_debuginfo");
        if (begin && server->end && server->find[SERVED_CODE] && server->find[SERVED_DEBUG])
            server->client = begin();
    }
    if (!server->client)
        notifier_say(server->notifier, NOTICE_WARNING,
                     "cannot use -debuginfod: " LIBRARY " cannot be loaded. Install it; Debian's "
                     "package is libdebuginfod1.");
}

struct elf_file *debug_server_get(struct debug_server *server, enum served_file kind,
                                  const struct identity *identity)
{
    if (!server || identity->is_hash)
        return NULL;
    if (!server->started)
        start(server);
    if (!server->client)
        return NULL;

    g_autofree char *path = NULL, *build_id = identity_to_text(identity);
    int fd = server->find[kind](server->client, identity->bytes, identity->size, &path);
    if (fd == -ENOENT) {
        notifier_say(server->notifier, NOTICE_DETAIL, "debuginfod has no %s for build ID %s",
                     kind == SERVED_CODE ? "code" : "debug data", build_id);
        return NULL;
    }
    if (fd < 0) {
        notifier_say(server->notifier, NOTICE_WARNING,
                     "cannot download from debuginfod: %s. Going on without it; check " URLS ".",
                     g_strerror(-fd));
        stop(server);
        return NULL;
    }
    owned(elf_file) file = elf_file_new(fd, path);
    if (file && elf_file_matches(file, identity))
        return g_steal_pointer(&file);
    notifier_say(server->notifier, NOTICE_WARNING,
                 "ignoring %s: debuginfod sent it for build ID %s, which it does not have. Delete "
                 "it and check the server.",
                 path, build_id);
    return NULL;
}
