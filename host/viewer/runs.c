#include "host/viewer/runs.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/report/format/page.h"

enum {
    KEPT_BYTES = 8192,
    MAX_RUNNING = 16,
};

struct run {
    GPid pid; // 0 once it has ended
    int fd, status;
    GString *messages; // the last of them
    struct result *result;
};

struct runs {
    GArray *all;
    size_t running;
};

struct runs *runs_new(void)
{
    struct runs *runs = g_new0(struct runs, 1);
    runs->all = g_array_new(false, false, sizeof(struct run));
    return runs;
}

void runs_free(struct runs *runs)
{
    if (!runs)
        return;
    for (size_t i = 0; i < runs->all->len; i++)
        if (g_array_index(runs->all, struct run, i).pid)
            kill(g_array_index(runs->all, struct run, i).pid, SIGTERM);
    for (; runs->running; g_usleep(10 * G_TIME_SPAN_MILLISECOND))
        runs_work(runs);
    for (size_t i = 0; i < runs->all->len; i++)
        g_string_free(g_array_index(runs->all, struct run, i).messages, true);
    g_array_unref(runs->all);
    g_free(runs);
}

static void leave_terminal(void *unused)
{
    (void)unused;
    setsid();
}

static int spawn(struct runs *runs, char **argv, GError **error)
{
    if (runs->running >= MAX_RUNNING)
        return error_fail(error, "%d commands are still running. Stop one first.", MAX_RUNNING) - 1;
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    g_strv_builder_add(builder, program);
    g_strv_builder_addv(builder, (const char **)argv);
    g_auto(GStrv) words = g_strv_builder_end(builder);
    struct run run = {0};
    if (!g_spawn_async_with_pipes(NULL, words, NULL,
                                  G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDOUT_TO_DEV_NULL,
                                  leave_terminal, NULL, &run.pid, NULL, NULL, &run.fd, error))
        return -1;
    fcntl(run.fd, F_SETFL, O_NONBLOCK);
    run.messages = g_string_new("");
    runs->running++;
    return g_array_append_val(runs->all, run)->len - 1;
}

static void let_go(struct result *result)
{
    if (result)
        result_abandon(result);
    result_free(result);
}

int runs_start(struct runs *runs, char **argv, struct result *result, GError **error)
{
    int number = spawn(runs, argv, error);
    if (number < 0)
        let_go(result);
    else
        g_array_index(runs->all, struct run, number).result = result;
    return number;
}

// Bounded, since an application can write without end.
static void read_messages(struct run *run)
{
    char bytes[65536];
    ssize_t got;
    for (int i = 0; i < 64 && (got = read(run->fd, bytes, sizeof bytes)) > 0; i++) {
        g_string_append_len(run->messages, bytes, got);
        g_string_erase(run->messages, 0, run->messages->len - MIN(run->messages->len, KEPT_BYTES));
    }
}

void runs_work(struct runs *runs)
{
    for (size_t i = 0; i < runs->all->len; i++) {
        struct run *run = &g_array_index(runs->all, struct run, i);
        if (!run->pid)
            continue;
        bool has_ended = waitpid(run->pid, &run->status, WNOHANG) != 0;
        read_messages(run);
        if (has_ended) {
            close(run->fd);
            let_go(g_steal_pointer(&run->result));
            run->pid = 0;
            runs->running--;
        }
    }
}

json_t *runs_describe(struct runs *runs, size_t number)
{
    if (number >= runs->all->len)
        return NULL;
    runs_work(runs);
    const struct run *run = &g_array_index(runs->all, struct run, number);
    g_auto(GStrv) lines = g_strsplit(run->messages->str, "\n", -1);
    json_t *messages = json_array();
    for (char **line = lines; *line; line++)
        if (**line)
            json_array_append_new(messages, page_text(*line));
    return json_pack("{sb si so}", "running", run->pid != 0, "status",
                     WIFEXITED(run->status) ? WEXITSTATUS(run->status)
                                            : 128 + WTERMSIG(run->status),
                     "messages", messages);
}
