// Chrome's trace JSON, for Perfetto: each thread's stacks over time, as nested slices.
#include <jansson.h>

#include "host/base/pair_map.h"
#include "host/export/export.h"
#include "host/query/activity.h"
#include "host/query/journal.h"
#include "host/query/select/triggers.h"
#include "host/query/states.h"
#include "proto/format.h"

enum {
    STATES_TO_NEXT_RUN = 4 // at most, unless records were lost
};

struct tracer {
    const struct query *query;
    const struct profile *profile;
    GString *out;
    const struct spillway *spillway;
    uint32_t thread;
    GArray *open;   // frames, outermost first
    bool *is_named; // by thread
    uint64_t last_id;
    struct pair_map cpu_tracks; // by machine and CPU
};

static json_t *text_of(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_string(valid);
}

// Takes over `event`.
static void write_on_track(const struct tracer *tracer, uint32_t pid, uint32_t tid,
                           const char *phase, const char *name, json_t *event)
{
    json_object_update_new(event, json_pack("{ss so sI sI}", "ph", phase, "name", text_of(name),
                                            "pid", (json_int_t)pid, "tid", (json_int_t)tid));
    g_autofree char *text =
        json_dumps(event, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    bool is_first = tracer->out->str[tracer->out->len - 1] == '[';
    spillway_drain(tracer->spillway, tracer->out);
    g_string_append(g_string_append(tracer->out, is_first ? "\n" : ",\n"), text);
    json_decref(event);
}

// Rows stand in for process and thread IDs, which several targets or an exec would repeat.
static void write_event(const struct tracer *tracer, const char *phase, const char *name,
                        json_t *event)
{
    write_on_track(tracer, profile_thread(tracer->profile, tracer->thread)->process + 1,
                   tracer->thread + 1, phase, name, event);
}

static void enter_thread(struct tracer *tracer, uint32_t index)
{
    tracer->thread = index;
    if (tracer->is_named[index])
        return;
    tracer->is_named[index] = true;
    const struct profile_thread *thread = profile_thread(tracer->profile, tracer->thread);
    const struct profile_process *process = profile_process(tracer->profile, thread->process);
    g_autofree char *process_name =
        g_strdup_printf("%s (PID: %u) on %s", process->name, process->pid,
                        profile_target(tracer->profile, process->target)->name);
    g_autofree char *thread_name = g_strdup_printf("%s (TID: %u)", thread->name, thread->tid);
    write_event(tracer, "M", "process_name",
                json_pack("{s{so}}", "args", "name", text_of(process_name)));
    write_event(tracer, "M", "thread_name",
                json_pack("{s{so}}", "args", "name", text_of(thread_name)));
}

static uint32_t function_of(const struct tracer *tracer, uint32_t frame)
{
    return profile_frame(tracer->profile, frame)->function;
}

static void close_slices(struct tracer *tracer, size_t kept, int64_t time_ns)
{
    for (size_t i = tracer->open->len; i-- > kept;) {
        uint32_t function = function_of(tracer, g_array_index(tracer->open, uint32_t, i));
        write_event(tracer, "E", profile_function(tracer->profile, function)->name,
                    json_pack("{sf}", "ts", time_ns / 1e3));
    }
    g_array_set_size(tracer->open, kept);
}

// `frames` is innermost first.
static void move_to(struct tracer *tracer, const GArray *frames, int64_t time_ns)
{
    size_t kept = 0;
    while (kept < MIN(tracer->open->len, frames->len) &&
           function_of(tracer, g_array_index(tracer->open, uint32_t, kept)) ==
               function_of(tracer, g_array_index(frames, uint32_t, frames->len - 1 - kept)))
        kept++;
    close_slices(tracer, kept, time_ns);
    for (size_t i = frames->len - kept; i-- > 0;) {
        const struct profile_frame *frame =
            profile_frame(tracer->profile, g_array_index(frames, uint32_t, i));
        g_array_append_val(tracer->open, g_array_index(frames, uint32_t, i));
        write_event(tracer, "B", profile_function(tracer->profile, frame->function)->name,
                    json_pack("{sf so}", "ts", time_ns / 1e3, "cat",
                              text_of(profile_module(tracer->profile, frame->module)->name)));
    }
}

static void write_stacks(struct tracer *tracer)
{
    g_autoptr(GArray) stretches = activity_stretches(tracer->query),
                      frames = g_array_copy(tracer->open);
    int64_t end_ns = 0;
    for (size_t i = 0; stretches && i < stretches->len; i++) {
        const struct stretch *stretch = &g_array_index(stretches, struct stretch, i);
        if (stretch->thread != tracer->thread || stretch->span.begin_ns != end_ns)
            close_slices(tracer, 0, end_ns);
        enter_thread(tracer, stretch->thread);
        query_frames(tracer->query, stretch->stack, frames);
        move_to(tracer, frames, stretch->span.begin_ns);
        end_ns = stretch->span.end_ns;
    }
    close_slices(tracer, 0, end_ns);
}

// As a pair of asynchronous events, which need not nest. Takes over `details`.
static void write_span(struct tracer *tracer, const char *category, const char *name,
                       struct span span, json_t *details)
{
    json_int_t id = ++tracer->last_id;
    write_event(tracer, "b", name,
                json_pack("{sf ss sI so*}", "ts", span.begin_ns / 1e3, "cat", category, "id", id,
                          "args", details));
    write_event(tracer, "e", name,
                json_pack("{sf ss sI}", "ts", span.end_ns / 1e3, "cat", category, "id", id));
}

static void write_wait(void *context, const struct profile_sample *sample)
{
    struct tracer *tracer = context;
    const struct profile *profile = tracer->profile;
    const char *metric = profile_metric(profile, sample->metric)->name;
    bool is_wait = g_str_equal(metric, METRIC_WAIT_TIME);
    if (!is_wait && !g_str_equal(metric, METRIC_PREEMPTED_TIME))
        return;
    enter_thread(tracer, sample->thread);
    const uint32_t *labels = profile_tags(profile, sample->tags)->labels;
    write_span(tracer, is_wait ? "wait" : "preempted",
               is_wait ? profile_label(profile, labels[PB__TAGS__KIND__SYNC_OBJECT])->name
                       : "Preempted",
               (struct span){sample->time_ns - sample->span_ns, sample->time_ns},
               json_pack("{sf so so}", "seconds", sample->weight / 1e9, "thread",
                         text_of(profile_thread(profile, sample->thread)->name), "waker",
                         text_of(profile_label(profile, labels[PB__TAGS__KIND__WAKER])->name)));
}

// A machine's CPUs are the threads of a process of their own, numbered after the real ones.
static void write_on_cpu(struct tracer *tracer, const struct state_row *run, const char *phase,
                         const char *name, json_t *event)
{
    const struct profile_target *target = profile_target_of(tracer->profile, run->thread);
    uint32_t pid = tracer->profile->processes->len + 1 + target->machine;
    bool added;
    uint32_t *tid = pair_map_slot(&tracer->cpu_tracks, target->machine, run->cpu, &added);
    if (added) {
        *tid = tracer->profile->threads->len + tracer->cpu_tracks.count;
        g_autofree char *machine = g_strconcat("CPUs of ", target->name, NULL),
                        *cpu = g_strdup_printf("CPU %u", run->cpu - 1);
        write_on_track(tracer, pid, *tid, "M", "process_name",
                       json_pack("{s{so}}", "args", "name", text_of(machine)));
        write_on_track(tracer, pid, *tid, "M", "thread_name",
                       json_pack("{s{so}}", "args", "name", text_of(cpu)));
    }
    write_on_track(tracer, pid, *tid, phase, name, event);
}

// The thread's first run on a known CPU that ends no sooner than that, or NULL.
static const struct state_row *find_run(const GArray *rows, uint32_t thread, int64_t time_ns)
{
    const struct state_row *low = (void *)rows->data, *end = low + rows->len;
    for (const struct state_row *high = end; low < high;) {
        const struct state_row *middle = low + (high - low) / 2;
        if (middle->thread < thread || (middle->thread == thread && middle->end_ns < time_ns))
            low = middle + 1;
        else
            high = middle;
    }
    for (const struct state_row *row = low; row < end && row < low + STATES_TO_NEXT_RUN; row++)
        if (row->thread == thread && row->cpu)
            return row;
    return NULL;
}

// From the waker, as it runs, to where the woken thread next does.
static void write_arrow(struct tracer *tracer, const GArray *rows, const struct state_row *wait)
{
    const struct state_row *from = find_run(rows, wait->waker - 1, wait->end_ns),
                           *to = find_run(rows, wait->thread, wait->end_ns + 1);
    if (!from || !to || from->begin_ns > wait->end_ns)
        return;
    json_int_t id = ++tracer->last_id;
    write_on_cpu(tracer, from, "s", "wake-up",
                 json_pack("{sf ss sI}", "ts", MIN(wait->end_ns, from->end_ns - 1) / 1e3, "cat",
                           "wake-up", "id", id));
    write_on_cpu(tracer, to, "f", "wake-up",
                 json_pack("{sf ss sI ss}", "ts", to->begin_ns / 1e3, "cat", "wake-up", "id", id,
                           "bp", "e"));
}

static void write_cpus(struct tracer *tracer)
{
    g_autoptr(GArray) rows = states_select(tracer->query);
    for (size_t i = 0; i < rows->len; i++) {
        const struct state_row *row = &g_array_index(rows, struct state_row, i);
        const struct profile_thread *thread = profile_thread(tracer->profile, row->thread);
        g_autofree char *name =
            row->cpu ? g_strdup_printf("%s (TID: %u)", thread->name, thread->tid) : NULL;
        if (name)
            write_on_cpu(tracer, row, "X", name,
                         json_pack("{sf sf ss}", "ts", row->begin_ns / 1e3, "dur",
                                   (row->end_ns - row->begin_ns) / 1e3, "cat", "running"));
    }
    for (size_t i = 0; i < rows->len; i++)
        if (g_array_index(rows, struct state_row, i).waker)
            write_arrow(tracer, rows, &g_array_index(rows, struct state_row, i));
    pair_map_release(&tracer->cpu_tracks);
}

static void write_command(void *context, const struct profile_sample *sample)
{
    struct tracer *tracer = context;
    const struct profile_label *task = profile_label(
        tracer->profile,
        profile_tags(tracer->profile, sample->tags)->labels[PB__TAGS__KIND__COMPUTING_TASK]);
    if (!*task->name || !sample->span_ns)
        return;
    enter_thread(tracer, sample->thread);
    write_span(tracer, "device", task->name,
               (struct span){sample->time_ns - sample->span_ns, sample->time_ns},
               json_pack("{so so}", "queue",
                         text_of(profile_thread(tracer->profile, sample->thread)->name), "size",
                         text_of(task->detail)));
}

// Of what the agent has summed, only the longest of each sum has its own time.
static void write_stretch(void *context, const struct profile_sample *sample)
{
    static const char *const kinds[][2] = {{METRIC_IO_TIME, "io"},
                                           {METRIC_INTERRUPT_TIME, "interrupt"},
                                           {METRIC_RUN_DELAY, "run-queue"},
                                           {METRIC_UNINTERRUPTIBLE_TIME, "uninterruptible"}};
    struct tracer *tracer = context;
    const struct profile *profile = tracer->profile;
    for (size_t i = 0; i < G_N_ELEMENTS(kinds) && (uint64_t)sample->span_ns == sample->weight;
         i++) {
        if (!g_str_equal(profile_metric(profile, sample->metric)->name, kinds[i][0]))
            continue;
        const uint32_t *labels = profile_tags(profile, sample->tags)->labels;
        uint32_t subject = labels[PB__TAGS__KIND__FILE] ?: labels[PB__TAGS__KIND__INTERRUPT];
        uint32_t function = function_of(tracer, query_leaf_frame(tracer->query, sample->stack));
        enter_thread(tracer, sample->thread);
        write_span(
            tracer, kinds[i][1], subject ? profile_label(profile, subject)->name : kinds[i][0],
            (struct span){sample->time_ns - sample->span_ns, sample->time_ns},
            json_pack("{so so}", "operation",
                      text_of(profile_label(profile, labels[PB__TAGS__KIND__OPERATION])->name),
                      "function", text_of(profile_function(profile, function)->name)));
    }
}

static void write_journal(struct tracer *tracer, Pb__Journal__Kind kind, const char *title)
{
    g_autoptr(GArray) entries = journal_select(tracer->query, kind, true);
    for (size_t i = 0; i < entries->len; i++) {
        const struct profile_entry *entry = &g_array_index(entries, struct profile_entry, i);
        const char *name = profile_label(tracer->profile, entry->label)->name;
        double scale = journal_scale(tracer->profile, entry->label);
        enter_thread(tracer, entry->thread);
        if (kind == PB__JOURNAL__KIND__TASK || kind == PB__JOURNAL__KIND__FRAME ||
            kind == PB__JOURNAL__KIND__REGION)
            write_span(tracer, title, name,
                       (struct span){entry->time_ns, entry->time_ns + entry->value}, NULL);
        else if (kind == PB__JOURNAL__KIND__MARKER)
            write_event(tracer, "i", name,
                        json_pack("{sf ss}", "ts", entry->time_ns / 1e3, "s", "t"));
        else
            write_event(tracer, "C", kind == PB__JOURNAL__KIND__SERIES ? name : title,
                        json_pack("{sf s{so}}", "ts", entry->time_ns / 1e3, "args",
                                  kind <= PB__JOURNAL__KIND__RSS_BYTES ? "bytes" : "value",
                                  scale < 1 ? json_real(entry->value * scale)
                                            : json_integer(entry->value)));
    }
}

static bool write_trace(const struct query *query, GString *out, const struct spillway *spillway,
                        GError **error)
{
    static const char *const titles[] = {"task",
                                         "frame",
                                         "marker",
                                         "Heap Size",
                                         "Resident Size",
                                         "CPU Frequency (MHz)",
                                         "Temperature (C)",
                                         "Allowed Frequency (%)",
                                         "region"};
    const struct profile *profile = query->profile;
    if (profile_find_metric(profile, METRIC_CPU_TIME) < 0 &&
        !profile_target(profile, 0)->facts->memory &&
        profile_find_metric(profile, METRIC_IO_TIME) < 0)
        return error_fail(error,
                          "a trace needs CPU time, which this result lacks. Use another format.");
    g_autoptr(GArray) open = g_array_new(false, false, sizeof(uint32_t));
    g_autofree bool *is_named = g_new0(bool, profile->threads->len);
    struct tracer tracer = {query, profile, out, spillway, 0, open, .is_named = is_named};
    g_string_append(out, "{\"displayTimeUnit\":\"ms\",\"traceEvents\":[");
    write_stacks(&tracer);
    query_each_sample(query, true, write_wait, &tracer);
    write_cpus(&tracer);
    query_each_sample(query, false, write_command, &tracer);
    query_each_sample(query, false, write_stretch, &tracer);
    for (size_t kind = 0; kind < G_N_ELEMENTS(titles); kind++)
        write_journal(&tracer, kind, titles[kind]);
    write_journal(&tracer, PB__JOURNAL__KIND__SERIES, NULL);
    g_autoptr(GArray) marks = activity_marks(profile);
    for (size_t i = 0; i < marks->len && profile->threads->len; i++)
        write_event(&tracer, "i", "mark",
                    json_pack("{sf ss}", "ts", g_array_index(marks, int64_t, i) / 1e3, "s", "g"));
    g_autoptr(GArray) triggers = triggers_select(query);
    for (size_t i = 0; i < triggers->len && profile->threads->len; i++) {
        const struct trigger *trigger = &g_array_index(triggers, struct trigger, i);
        g_autofree char *name = trigger_describe(trigger);
        write_event(&tracer, "i", name,
                    json_pack("{sf ss}", "ts", trigger->time_ns / 1e3, "s", "g"));
    }
    g_string_append(out, "\n]}\n");
    return true;
}

const struct export_format export_trace = {
    "trace", "Chrome's trace JSON, for Perfetto: each thread's stacks over time", false,
    write_trace, .has_states = true};
