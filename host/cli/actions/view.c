// The view action: serves the page until it is interrupted.
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "host/cli/actions/actions.h"
#include "host/request/results.h"
#include "host/request/symbols.h"
#include "host/viewer/routes.h"

enum {
    ROUND_MS = 50
};

static volatile sig_atomic_t is_interrupted;

static void interrupt(int number)
{
    is_interrupted = true;
    signal(number, SIG_DFL);
}

// Through a private file, since any user can read the token in a command line.
static char *open_browser(const char *url, const struct notifier *notifier)
{
    g_autofree char *path =
        g_build_filename(g_get_user_cache_dir(), "sonde-view-XXXXXX.html", NULL);
    g_mkdir_with_parents(g_get_user_cache_dir(), 0700);
    int fd = g_mkstemp(path);
    dprintf(fd,
            "<!DOCTYPE html><meta http-equiv=\"refresh\" content=\"0;url=%s\"><a "
            "href=\"%s\">sonde</a>\n",
            url, url);
    char *words[] = {"xdg-open", path, NULL};
    if (close(fd) != 0 || !g_spawn_async(NULL, words, NULL,
                                         G_SPAWN_SEARCH_PATH | G_SPAWN_STDOUT_TO_DEV_NULL |
                                             G_SPAWN_STDERR_TO_DEV_NULL,
                                         NULL, NULL, NULL, NULL))
        notifier_say(notifier, NOTICE_WARNING,
                     "cannot start a browser with xdg-open. Open the address yourself.");
    return g_steal_pointer(&path);
}

int action_view(const struct arguments *arguments, struct console *console, GError **error)
{
    size_t port = 0;
    g_autoptr(GPtrArray) sources = symbols_source_paths(arguments, error);
    g_autoptr(GPtrArray) binaries = sources ? symbols_search_paths(arguments, error) : NULL;
    if (!binaries || !arguments_count(arguments, OPTION_PORT, 0, UINT16_MAX, &port, error))
        return 1;
    g_autoptr(GPtrArray) given = arguments_text(arguments, OPTION_RESULT_DIR)
                                     ? results_open(arguments, console_notifier(console), error)
                                     : g_ptr_array_new();
    if (!given)
        return 1;
    g_autoptr(GPtrArray) named = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < given->len; i++)
        g_ptr_array_add(named, g_strdup(result_path(given->pdata[i])));
    owned(view_cache) cache = view_cache_new(arguments, console_notifier(console));
    owned(runs) runs = runs_new();
    struct viewing viewing = {named, cache, runs};
    owned(server) server = server_new(port, routes_answer, &viewing, error);
    if (!server)
        return 1;
    signal(SIGINT, interrupt);
    signal(SIGTERM, interrupt);
    signal(SIGHUP, interrupt);
    puts(server_url(server));
    fflush(stdout);
    const struct notifier *notifier = console_notifier(console);
    notifier_say(notifier, NOTICE_STATUS, "serving this folder's results. Ctrl-C stops.");
    bool has_display = g_getenv("DISPLAY") || g_getenv("WAYLAND_DISPLAY");
    g_autofree char *door = has_display && arguments_flag(arguments, OPTION_BROWSER, true)
                                ? open_browser(server_url(server), notifier)
                                : NULL;
    for (; !is_interrupted; runs_work(runs))
        server_work(server, ROUND_MS);
    if (door)
        unlink(door);
    return 0;
}
