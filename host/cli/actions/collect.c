// The collect action: wires a collection to a finalizer, and prints the summary.
#include "host/cli/recorder/collect.h"
#include "host/base/message.h"
#include "host/cli/actions/actions.h"
#include "host/cli/conclusion.h"
#include "host/cli/planning.h"
#include "host/cli/running_heap.h"
#include "host/cli/status_line.h"
#include "host/collect/collection.h"
#include "host/finalize/draft.h"
#include "host/request/results.h"
#include "host/request/symbols.h"
#include "proto/format.h"

enum {
    RANK_POLL_US = 20000,
    RANK_POLLS = 1750, // a little over the 30 s that a stop may take
};

struct wiring {
    struct console *console;
    struct finalizer *finalizer;
    bool shows_status;
    const struct arguments *arguments;
    const struct planning *planning;
    struct fetch_source *sources;
};

struct fetch_source {
    struct collection *collection;
    size_t index;
    struct speed_test speed_test;
    GPtrArray *heap_files;
};

static bool fetch(void *context, uint32_t file_id, int fd, GError **error)
{
    const struct fetch_source *source = context;
    return collection_fetch(source->collection, source->index, file_id, fd, error);
}

static bool fetch_in_part(void *context, uint32_t file_id, struct parts_request *request,
                          GError **error)
{
    const struct fetch_source *source = context;
    return collection_fetch_parts(source->collection, source->index, file_id, request, error);
}

static struct link_speed measure_link(void *context, bool is_brief)
{
    struct fetch_source *source = context;
    return collection_link_speed(source->collection, source->index, &source->speed_test, is_brief);
}

static struct fetcher fetcher_of(struct fetch_source *source)
{
    return (struct fetcher){fetch, source, {measure_link, fetch_in_part, source}};
}

static void find_heap_points(void *context, size_t index, Pb__Start *start)
{
    const struct wiring *wiring = context;
    struct fetch_source *source = &wiring->sources[index];
    if (!FOLLOWS_RUNNING_HEAP(start) || start->system_wide)
        return;
    // The finalizer says what is wrong with a binary.
    owned(store) store =
        symbols_store(wiring->arguments, wiring->planning->search_paths, &(struct notifier){0});
    running_heap_find_points(peer_fetch(collection_peer(source->collection, index)), start,
                             wiring->planning->plan.targets[index]->name, store, fetcher_of(source),
                             source->heap_files);
    start->heap_files = (Pb__HeapFile **)source->heap_files->pdata;
    start->n_heap_files = source->heap_files->len;
}

static void close_recording(void *context, size_t index)
{
    finalizer_close(((struct wiring *)context)->finalizer, index, false);
}

static void show_progress(void *context, const struct progress *progress)
{
    const struct wiring *wiring = context;
    g_autofree char *text = status_line_text(progress, false);
    if (text && wiring->shows_status)
        console_status(wiring->console, text);
}

// A profile that cannot be stored is still shown, and a later report makes it again.
static struct profile *gather(const struct collection *collection, size_t count,
                              struct finalizer *finalizer, const struct notifier *notifier,
                              GError **error)
{
    owned(profile) profile = profile_new();
    for (size_t i = 0; i < count; i++) {
        int fd = finalizer_draft(finalizer, i, error);
        if (fd < 0 || !profile_read(profile, fd, error))
            return NULL;
        g_autoptr(GError) problem = NULL;
        if (!draft_store(fd, collection_recording_path(collection, i), &problem))
            notifier_say(notifier, NOTICE_WARNING, "%s", problem->message);
    }
    return g_steal_pointer(&profile);
}

static struct profile *collect(const struct arguments *arguments, struct planning *planning,
                               struct console *console, bool *lacks_data, GError **error)
{
    struct plan *plan = &planning->plan;
    owned(finalizer) finalizer =
        symbols_finalizer(arguments, planning->search_paths, console_notifier(console));
    struct wiring wiring = {console,   finalizer, !plan->start.terminal && !planning->launcher,
                            arguments, planning,  NULL};
    plan->listener = (struct collect_listener){
        *console_notifier(console), show_progress, close_recording,
        .prepare =
            plan->start.sources & AGENT_HEAP && !plan->start.n_argv ? find_heap_points : NULL,
        .context = &wiring};
    owned(collection) collection = collection_new(plan, error);
    if (!collection)
        return NULL;
    g_autofree struct fetch_source *sources = wiring.sources =
        g_new(struct fetch_source, plan->target_count);
    for (size_t i = 0; i < plan->target_count; i++) {
        sources[i] = (struct fetch_source){
            collection, .index = i, .heap_files = g_ptr_array_new_with_free_func(message_free)};
        // On the same machine, finalizing would cause the waits or the imbalance being measured.
        bool disturbs = plan->targets[i]->transport == TARGET_LOCAL &&
                        plan->start.sources & (AGENT_WAITS | AGENT_OPENMP);
        finalizer_add(finalizer, collection_recording_path(collection, i), fetcher_of(&sources[i]),
                      disturbs               ? HEAD_START_NONE
                      : plan->header.ring_ns ? HEAD_START_FETCH
                                             : HEAD_START_CONVERT);
    }
    finalizer_start(finalizer);
    bool ran = collection_run(collection, finalizer_done_fd(finalizer), error);
    for (size_t i = 0; i < plan->target_count; i++)
        g_ptr_array_unref(sources[i].heap_files);
    console_status(console, NULL);
    *lacks_data = ran && collection_lacks_data(collection);
    return ran ? gather(collection, plan->target_count, finalizer, &plan->listener.notifier, error)
               : NULL;
}

// A launcher kills the other ranks as soon as one has ended badly, and they are being stopped too.
static void await_other_ranks(const struct result *result)
{
    for (int i = 0; i < RANK_POLLS && recording_any_is_growing(result); i++)
        g_usleep(RANK_POLL_US);
}

// Of a host's ranks, the last to finish speaks for all.
static bool conclude_job(const struct arguments *arguments, const struct result *result,
                         bool was_stopped, struct console *console, GError **error)
{
    if (!job_finish(result_path(result))) {
        if (was_stopped)
            await_other_ranks(result);
        return true;
    }
    owned(profile) all = results_load_one(arguments, result, console_notifier(console), error);
    return all && conclusion_print(arguments, result, all, console, error);
}

int action_collect(const struct arguments *arguments, struct console *console, GError **error)
{
    owned(planning) planning = planning_new(arguments, console, error);
    if (!planning)
        return 1;
    const struct job *job = planning->launcher ? &planning->launcher->job : NULL;
    const char *pattern = arguments_text(arguments, OPTION_RESULT_DIR) ?: RESULT_DEFAULT_NAME;
    owned(result) result = result_create(pattern, planning->analysis->abbreviation, job, error);
    if (!result)
        return 1;
    planning->plan.result = result;
    if (planning->plan.flight)
        return recorder_collect(arguments, &planning->plan, console, error);
    bool lacks_data = false;
    owned(profile) profile = collect(arguments, planning, console, &lacks_data, error);
    if (!profile) {
        result_abandon(result);
        return 1;
    }
    g_ptr_array_add(profile->result_paths, g_strdup(result_path(result)));
    bool concluded = job ? conclude_job(arguments, result,
                                        profile_target(profile, 0)->facts->stopped, console, error)
                         : conclusion_print(arguments, result, profile, console, error);
    return concluded ? conclusion_status(arguments, profile) ?: lacks_data * EXIT_CUT_SHORT : 1;
}
