// A loop's cycles over time, and one cycle's critical path with what each CPU did meanwhile.
#include "host/analysis/late_cycle_text.h"
#include "host/query/latency/history.h"
#include "host/report/latency.h"
#include "host/viewer/answers/answers.h"
#include "host/viewer/answers/names.h"

enum {
    BINS = 600,
    MAX_STEPS = 1000, // the longest
    MAX_CPUS = 64,
    MARGIN_SHARE = 20, // of a cycle, on each side
};

static json_t *page_value(struct value value)
{
    json_t *json = page_text(value.text);
    if (!value.is_borrowed)
        g_free(value.text);
    return json;
}

// The one that `thread` names, or else the first.
static const struct loop *choose_loop(const struct request *request, const struct profile *profile,
                                      const GPtrArray *loops)
{
    struct filter named = {dimension_find("thread", NULL),
                           .value = request_parameter(request, "thread") ?: ""};
    for (size_t i = 0; i < loops->len; i++) {
        const struct loop *loop = loops->pdata[i];
        if (filter_matches(&named, profile, &(struct point){.thread = loop->thread}))
            return loop;
    }
    return loops->len ? loops->pdata[0] : NULL;
}

// In each bin of time, the longest late cycle or else the longest.
static json_t *describe_points(const struct query *query, const struct loop *loop, int64_t end_ns)
{
    const struct cycle *longest[BINS] = {0};
    for (size_t i = 0; i < loop->cycles->len; i++) {
        const struct cycle *cycle = loop_cycle(loop, i);
        double place =
            (double)(cycle->begin_ns - query->begin_ns) / MAX(end_ns - query->begin_ns, 1);
        const struct cycle **best = &longest[(size_t)CLAMP(place * BINS, 0, BINS - 1)];
        if (!cycle->is_unmeasured && latency_admits_cycle(query, loop, i) &&
            (!*best || cycle->is_late > (*best)->is_late ||
             (cycle->is_late == (*best)->is_late && cycle_ns(cycle) > cycle_ns(*best))))
            *best = cycle;
    }
    json_t *points = json_array();
    for (size_t i = 0; i < BINS; i++)
        if (longest[i])
            json_array_append_new(points, json_pack("[ffIb]", longest[i]->begin_ns / 1e9,
                                                    cycle_ns(longest[i]) / 1e9,
                                                    (json_int_t)(longest[i] - loop_cycle(loop, 0)),
                                                    longest[i]->is_late));
    return points;
}

json_t *answer_cycles(const struct request *request, const struct report_request *report,
                      GError **error)
{
    const struct query *query = &report->query;
    if (!latency_check_request(report, error))
        return NULL;
    g_autoptr(GPtrArray) loops = latency_select_loops(query);
    const struct loop *loop = choose_loop(request, query->profile, loops);
    if (!loop)
        return json_pack("{sn}", "loop");
    owned(loop_figures) figures = loop_figures_new(query, loop);
    g_autoptr(GArray) bins = loop_figures_histogram(figures);
    json_t *histogram = json_array();
    for (size_t i = 0; i < bins->len; i++) {
        const struct latency_bin *bin = &g_array_index(bins, struct latency_bin, i);
        json_array_append_new(histogram,
                              json_pack("[fII]", bin->limit_ns / 1e9, (json_int_t)bin->wake_ups,
                                        (json_int_t)bin->cycles));
    }
    int64_t end_ns = MIN(query->end_ns ?: INT64_MAX, profile_end_ns(query->profile));
    return json_pack("{s{so sf sf sf so so}}", "loop", "thread",
                     page_value(latency_thread_value(query->profile, loop->thread)), "limit_s",
                     loop->limit_ns / 1e9, "begin_s", query->begin_ns / 1e9, "end_s", end_ns / 1e9,
                     "points", describe_points(query, loop, end_ns), "histogram", histogram);
}

static json_t *describe_stack(const struct query *query, uint32_t stack)
{
    json_t *frames = json_array();
    g_autoptr(GArray) shown = g_array_new(false, false, sizeof(uint32_t));
    if (stack)
        query_frames(query, stack, shown);
    for (size_t i = 0; i < shown->len; i++) {
        struct point point = {.frame = g_array_index(shown, uint32_t, i)};
        const struct profile_frame *own = profile_frame(query->profile, point.frame);
        json_t *frame = names_describe(query->profile, DIMENSION_FUNCTION, &point);
        g_autofree char *place =
            dimension_label(dimension_find("source-line", NULL), query->profile, &point);
        json_object_set_new(frame, "guessed", json_boolean(own->guessed));
        if (own->line)
            json_object_set_new(frame, "line", page_text(place));
        json_array_append_new(frames, frame);
    }
    return frames;
}

static int compare_lengths(const void *a, const void *b)
{
    const struct step *first = a, *second = b;
    int64_t difference_ns = (second->end_ns - second->begin_ns) - (first->end_ns - first->begin_ns);
    return (difference_ns > 0) - (difference_ns < 0);
}

static json_t *describe_steps(const struct query *query, GArray *steps)
{
    const struct profile *profile = query->profile;
    json_t *all = json_array(), *stacks = json_object();
    int64_t rest_ns = 0;
    g_array_sort(steps, compare_lengths);
    for (size_t i = 0; i < steps->len; i++) {
        const struct step *step = &g_array_index(steps, struct step, i);
        rest_ns += i < MAX_STEPS ? 0 : step->end_ns - step->begin_ns;
        g_autofree char *stack = i < MAX_STEPS ? g_strdup_printf("%u", step->stack) : NULL;
        if (!stack)
            continue;
        if (!json_object_get(stacks, stack))
            json_object_set_new(stacks, stack, describe_stack(query, step->stack));
        json_array_append_new(
            all, json_pack("{sf sf so ss so so si ss}", "begin_s", step->begin_ns / 1e9, "end_s",
                           step->end_ns / 1e9, "thread",
                           page_value(latency_thread_value(profile, step->thread)), "state",
                           step_state_name(step->state), "function",
                           page_value(latency_function_value(profile, causes_frame(profile, step),
                                                             step->name)),
                           "object", page_text(profile_label(profile, step->object)->name), "cpu",
                           (int)step->cpu - 1, "stack", stack));
    }
    return json_pack("{so so s{si sf}}", "steps", all, "stacks", stacks, "more", "count",
                     (int)(steps->len - json_array_size(all)), "time_s", rest_ns / 1e9);
}

// Each is thinned by itself, so that a bystander cannot hide a brief run of the path.
enum layer {
    LAYER_BYSTANDERS,
    LAYER_PATH,
    LAYER_INTERRUPTS,
    LAYERS,
};

struct drawing {
    const struct profile *profile;
    const bool *is_on_path; // by thread
    struct history *history;
    int64_t begin_ns, end_ns; // of the part that is in view
    int64_t bin_ns;
    json_t *runs, *arrows;
    int64_t free_ns[MAX_CPUS][LAYERS];
};

// Of those that end in one bin, the first is enough to draw.
static void add_run(struct drawing *drawing, uint32_t cpu, const struct slice *run,
                    enum layer layer)
{
    bool is_interrupt = layer == LAYER_INTERRUPTS;
    int64_t *free_ns = &drawing->free_ns[cpu - 1][layer];
    if (run->end_ns < *free_ns)
        return;
    *free_ns = run->end_ns + drawing->bin_ns;
    json_t *name = is_interrupt ? page_text(profile_label(drawing->profile, run->label)->name)
                                : page_value(latency_thread_value(drawing->profile, run->thread));
    json_array_append_new(drawing->runs, json_pack("[iffob]", cpu - 1, run->begin_ns / 1e9,
                                                   run->end_ns / 1e9, name, is_interrupt));
}

static void add_cpu(struct drawing *drawing, uint32_t cpu)
{
    const GArray *rows = history_of_cpu(drawing->history, cpu);
    for (size_t i = spans_find(rows, drawing->begin_ns); i < rows->len; i++) {
        const struct state_row *row = &g_array_index(rows, struct state_row, i);
        if (row->begin_ns < drawing->end_ns)
            add_run(drawing, cpu,
                    &(struct slice){row->begin_ns, row->end_ns, .thread = row->thread},
                    drawing->is_on_path[row->thread] ? LAYER_PATH : LAYER_BYSTANDERS);
    }
    static const Pb__Journal__Kind kinds[] = {PB__JOURNAL__KIND__INTERRUPT,
                                              PB__JOURNAL__KIND__SOFTIRQ};
    for (size_t kind = 0; kind < G_N_ELEMENTS(kinds); kind++) {
        const GArray *slices = history_slices(drawing->history, kinds[kind], cpu);
        drawing->free_ns[cpu - 1][LAYER_INTERRUPTS] = 0;
        for (size_t i = spans_find(slices, drawing->begin_ns);
             i < slices->len && g_array_index(slices, struct slice, i).begin_ns < drawing->end_ns;
             i++)
            add_run(drawing, cpu, &g_array_index(slices, struct slice, i), LAYER_INTERRUPTS);
    }
}

static const struct state_row *next_run(const struct drawing *drawing, uint32_t thread,
                                        int64_t time_ns)
{
    const GArray *rows = history_of_thread(drawing->history, thread);
    for (size_t i = spans_find(rows, time_ns); i < rows->len; i++)
        if (g_array_index(rows, struct state_row, i).cpu)
            return &g_array_index(rows, struct state_row, i);
    return NULL;
}

// From where each thread of the path was woken to where it then ran.
static void add_arrows(struct drawing *drawing)
{
    const GArray *rows = history_rows(drawing->history);
    for (size_t i = 0; i < rows->len && json_array_size(drawing->arrows) < BINS; i++) {
        const struct state_row *wait = &g_array_index(rows, struct state_row, i);
        if (wait->state != STATE_BLOCKED || !drawing->is_on_path[wait->thread] ||
            wait->end_ns < drawing->begin_ns || wait->end_ns >= drawing->end_ns)
            continue;
        const struct state_row *from = wait->waker
                                           ? next_run(drawing, wait->waker - 1, wait->end_ns - 1)
                                           : NULL,
                               *to = next_run(drawing, wait->thread, wait->end_ns);
        uint32_t from_cpu = from ? from->cpu : wait->timer_us ? wait->other_cpu : 0;
        if (from_cpu && to)
            json_array_append_new(drawing->arrows,
                                  json_pack("[fifi]", wait->end_ns / 1e9, from_cpu - 1,
                                            to->begin_ns / 1e9, to->cpu - 1));
    }
}

static json_t *describe_cpus(const struct query *query, const struct loop *loop,
                             const struct cycle *cycle, const GArray *steps)
{
    const struct profile *profile = query->profile;
    g_autofree bool *is_on_path = g_new0(bool, profile->threads->len);
    for (size_t i = 0; i < steps->len; i++)
        is_on_path[g_array_index(steps, struct step, i).delayed] = true;
    int64_t margin_ns = cycle_ns(cycle) / MARGIN_SHARE + 1;
    int64_t begin_ns = MAX(cycle->begin_ns - margin_ns, 0), end_ns = cycle->end_ns + margin_ns;
    struct drawing drawing = {profile,
                              is_on_path,
                              paths_history(latency_of(query)->paths, loop->thread),
                              .end_ns = begin_ns,
                              .bin_ns = (end_ns - begin_ns) / (2 * BINS) + 1,
                              .runs = json_array(),
                              .arrows = json_array()};
    uint32_t cpu_count = MIN(profile_target_of(profile, loop->thread)->facts->cpu_count, MAX_CPUS);
    for (size_t i = 0; i < steps->len; i++)
        cpu_count = MIN(MAX(cpu_count, g_array_index(steps, struct step, i).cpu), MAX_CPUS);
    while ((drawing.begin_ns = drawing.end_ns) < end_ns) {
        drawing.end_ns = history_look(drawing.history, drawing.begin_ns, end_ns);
        for (uint32_t cpu = 1; cpu <= cpu_count; cpu++)
            add_cpu(&drawing, cpu);
        add_arrows(&drawing);
    }
    return json_pack("{sf sf si so so}", "begin_s", begin_ns / 1e9, "end_s", end_ns / 1e9,
                     "cpu_count", cpu_count, "runs", drawing.runs, "arrows", drawing.arrows);
}

static json_t *tell_story(const struct query *query, const struct loop *loop, size_t number)
{
    const GArray *all = latency_of(query)->late;
    for (size_t i = 0; i < all->len; i++) {
        const struct late_cycle *late = &g_array_index(all, struct late_cycle, i);
        g_autofree char *story = late->loop == loop && late->number == number
                                     ? late_cycle_explain(query->profile, late)
                                     : NULL;
        if (story)
            return page_text(story);
    }
    return json_null();
}

json_t *answer_path(const struct request *request, const struct report_request *report,
                    GError **error)
{
    const struct query *query = &report->query;
    size_t number = 0;
    if (!latency_check_request(report, error) ||
        !request_count(request, "cycle", 0, UINT32_MAX, &number, error))
        return NULL;
    g_autoptr(GPtrArray) loops = latency_select_loops(query);
    const struct loop *loop = choose_loop(request, query->profile, loops);
    if (!loop || number >= loop->cycles->len) {
        error_usage(error, "there is no cycle %zu.", number);
        return NULL;
    }
    g_autoptr(GArray) steps = late_cycles_trace(latency_of(query)->paths, loop, number);
    json_t *answer = describe_cpus(query, loop, loop_cycle(loop, number), steps);
    causes_join_steps(query->profile, steps);
    json_object_update_new(answer, describe_steps(query, steps));
    json_object_set_new(answer, "story", tell_story(query, loop, number));
    return answer;
}
