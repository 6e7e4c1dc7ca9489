// Which resource of the whole machine is saturated, and who uses it.
#include <inttypes.h>

#include "host/analysis/advice.h"
#include "host/analysis/analysis.h"
#include "host/base/text.h"
#include "host/query/activity.h"
#include "host/query/journal.h"
#include "host/query/programs.h"

// Shares of one CPU, or of the run.
#define WHOLE_CPU 0.8
#define NOTABLE_INTERRUPTS 0.05
#define NOTABLE_STARTUP 0.02
#define STUCK_S 1.0

enum {
    FULL_PERCENT = 85,
    BUSY_DISK_PERCENT = 40,
    SCARCE_PERCENT = 5, // of the memory
    PRESSURE_PERCENT = 5,
    SWAPPED_PER_S = 100,
    STALLS_PER_S = 5,
    INTERRUPTS_PER_S = 10000,
    MANY_STARTS = 20,
    STARTS_PER_S = 5,
};

struct top {
    char *name; // NULL if nothing has any of the metric
    double weight, total, longest_ns;
    struct point point;
};

static void top_clear(struct top *top)
{
    g_free(top->name);
}

#define OWNED_TOP __attribute__((cleanup(top_clear))) struct top

// The group at a rank, from 0.
static struct top top_of(const struct query *query, const char *metric, const char *grouping,
                         size_t rank)
{
    struct query ranked = *query;
    ranked.metric = profile_find_metric(query->profile, metric) + 1;
    const struct dimension *by = dimension_find(grouping, NULL);
    g_autoptr(GPtrArray) groups = query_groups(&ranked, &by, 1);
    const struct group *group = ranked.metric && rank < groups->len ? groups->pdata[rank] : NULL;
    if (!group || !group->weights[ranked.metric - 1])
        return (struct top){0};
    return (struct top){dimension_label(by, query->profile, &group->point),
                        group->weights[ranked.metric - 1], query_total(query, ranked.metric - 1),
                        group->longest_ns[ranked.metric - 1], group->point};
}

// A brief process or a kernel thread is nothing to attach to.
static char *advise(const struct query *query, const char *analysis, const struct top *user)
{
    const struct profile *profile = query->profile;
    const struct profile_thread *thread = profile_thread(profile, user->point.thread);
    const struct profile_process *process = profile_process(profile, thread->process);
    bool lasts = process->pid && !process->is_kernel &&
                 thread->end_ns >= profile_target(profile, process->target)->end_ns;
    g_autofree char *whole = g_strconcat(analysis, lasts ? "" : " -analyze-system", NULL);
    const Pb__Target *target = profile_target(profile, 0)->facts;
    if (!lasts && target->n_argv &&
        (process->was_started || g_str_has_suffix(target->argv[0], process->name)))
        return advice_collect(profile, analysis, true, NULL);
    return advice_collect(profile, whole, false, lasts ? process->name : NULL);
}

static void find_cpu(const struct query *query, double elapsed_s, GPtrArray *findings)
{
    OWNED_TOP user = top_of(query, METRIC_CPU_TIME, "process-name", 0),
              waiter = top_of(query, METRIC_RUN_DELAY, "thread", 0);
    double percent = activity_cpu_use(query, user.total).percent;
    bool is_full = percent >= FULL_PERCENT, is_crowded = waiter.total / 1e9 > elapsed_s / 2;
    if (!user.name || (!is_full && !is_crowded && user.weight / 1e9 < WHOLE_CPU * elapsed_s))
        return;
    g_autofree char *command = advise(query, "hotspots", &user);
    g_autofree char *waits =
        is_crowded ? g_strdup_printf(" Threads waited %.3f s for a CPU, %s the longest.",
                                     waiter.total / 1e9, waiter.name)
                   : NULL;
    findings_add(
        findings, is_full || is_crowded ? "cpu-saturated" : "cpu-busy",
        "%s: the CPUs were %.0f%% busy, and %s used %.0f%% of that time.%s To see where, run: %s",
        is_full      ? "CPU time is saturated"
        : is_crowded ? "A CPU is saturated"
                     : "One program keeps a CPU busy",
        percent, user.name, 100 * user.weight / user.total, waits ?: "", command);
}

static void find_interrupts(const struct query *query, double elapsed_s, GPtrArray *findings)
{
    bool is_timed = query_is_measured(query->profile, METRIC_INTERRUPT_TIME);
    const char *metric = is_timed ? METRIC_INTERRUPT_TIME : METRIC_INTERRUPT_COUNT;
    OWNED_TOP first = top_of(query, metric, "interrupt", 0),
              second = top_of(query, metric, "interrupt", 1),
              cpu = top_of(query, metric, "cpuid", 0);
    if (!first.name ||
        first.weight < (is_timed ? NOTABLE_INTERRUPTS * 1e9 : INTERRUPTS_PER_S) * elapsed_s)
        return;
    g_autofree char *load =
        is_timed ? g_strdup_printf("take %.0f%% of a CPU", first.total / 1e7 / elapsed_s)
                 : g_strdup_printf("come %.0f times a second", first.total / elapsed_s);
    g_autofree char *next = second.name ? g_strdup_printf(" and %s %.0f%%", second.name,
                                                          100 * second.weight / second.total)
                                        : NULL;
    findings_add(findings, "interrupt-load",
                 "Interrupts %s, most of all on %s. %s has %.0f%% of that%s. Lower the rate at its "
                 "source, or give the interrupt a CPU of its own in /proc/irq.",
                 load, cpu.name, first.name, 100 * first.weight / first.total, next ?: "");
}

// The series of this figure with the highest mean. Returns the name before that, or NULL.
static char *find_highest(const struct query *query, const char *figure,
                          struct journal_range *highest)
{
    g_autoptr(GArray) levels = journal_list_levels(query->profile);
    const char *title = NULL;
    for (size_t i = 0; i < levels->len; i++) {
        const struct journal_level *level = &g_array_index(levels, struct journal_level, i);
        struct journal_range range = level->label && g_str_has_suffix(level->title, figure)
                                         ? journal_series_range(query, level->label)
                                         : (struct journal_range){0};
        if (range.count && range.mean > highest->mean) {
            *highest = range;
            title = level->title;
        }
    }
    return title ? g_strndup(title, strlen(title) - strlen(figure)) : NULL;
}

static void find_disk(const struct query *query, GPtrArray *findings)
{
    struct journal_range busy = {0};
    g_autofree char *disk = find_highest(query, SERIES_OF_DISK_BUSY, &busy);
    if (busy.mean < BUSY_DISK_PERCENT)
        return;
    OWNED_TOP writer = top_of(query, METRIC_STORAGE_WRITE_BYTES, "process-name", 0),
              reader = top_of(query, METRIC_STORAGE_READ_BYTES, "process-name", 0),
              waiter = top_of(query, METRIC_UNINTERRUPTIBLE_TIME, "process-name", 0);
    const struct top *user = writer.weight >= reader.weight ? &writer : &reader;
    g_autoptr(GString) text = g_string_new("");
    g_autofree char *size = text_of_bytes(user->weight);
    if (user->name)
        g_string_append_printf(text, " %s %s most, %s.", user->name,
                               user == &writer ? "wrote" : "read", size);
    if (waiter.name)
        g_string_append_printf(text, " %s waited longest, %.3f s.", waiter.name,
                               waiter.weight / 1e9);
    g_autofree char *command =
        user->name ? advise(query, "io", user)
                   : advice_collect(query->profile, "io -analyze-system", false, NULL);
    findings_add(findings, "disk-saturated",
                 "The disk %s was busy for %.0f%% of the time.%s To see which files, run: %s", disk,
                 busy.mean, text->str, command);
}

static void find_memory(const struct query *query, GPtrArray *findings)
{
    const struct profile *profile = query->profile;
    struct journal_range available = journal_titled_range(query, SERIES_AVAILABLE),
                         swapped = journal_titled_range(query, SERIES_SWAPPED),
                         kills = journal_titled_range(query, SERIES_KILLS);
    g_autoptr(GString) victims = g_string_new("");
    g_autoptr(GArray) markers = journal_select(query, PB__JOURNAL__KIND__MARKER, true),
                      sizes = journal_select(query, PB__JOURNAL__KIND__RSS_BYTES, false);
    for (size_t i = 0; i < markers->len && !victims->len; i++) {
        const struct profile_entry *marker = &g_array_index(markers, struct profile_entry, i);
        const char *name = profile_label(profile, marker->label)->name;
        if (g_str_has_prefix(name, MARKER_KILLED))
            g_string_printf(victims, ", first %s at %.3f s", name + strlen(MARKER_KILLED),
                            marker->time_ns / 1e9);
    }
    if (kills.most || victims->len)
        findings_add(findings, "out-of-memory",
                     "Memory ran out, and the kernel killed %" PRIu64 " process%s%s.",
                     MAX(kills.most, 1), kills.most > 1 ? "es" : "", victims->str);
    if (!(available.count &&
          available.least * 1024.0 <
              profile_target(profile, 0)->facts->memory_bytes / 100.0 * SCARCE_PERCENT) &&
        swapped.mean < SWAPPED_PER_S &&
        journal_titled_range(query, SERIES_STALLS).mean < STALLS_PER_S &&
        journal_titled_range(query, SERIES_MEMORY_PRESSURE).mean < PRESSURE_PERCENT && !kills.most)
        return;
    const struct profile_entry *largest = NULL;
    for (size_t i = 0; i < sizes->len; i++) {
        const struct profile_entry *size = &g_array_index(sizes, struct profile_entry, i);
        largest = !largest || size->value > largest->value ? size : largest;
    }
    g_autofree char *least = text_of_bytes(available.count ? available.least * 1024.0 : 0),
                    *held = text_of_bytes(largest ? largest->value : 0);
    g_autofree char *swapping =
        swapped.most ? g_strdup_printf(", and %.0f pages a second were swapped", swapped.mean)
                     : NULL;
    g_autofree char *user =
        largest ? g_strdup_printf(" The largest process that was seen is %s, with %s.",
                                  profile_process_of(profile, largest->thread)->name, held)
                : NULL;
    findings_add(findings, "memory-saturated",
                 "Memory is short: as little as %s was available%s.%s", least, swapping ?: "",
                 user ?: "");
}

static void find_drops(const struct query *query, GPtrArray *findings)
{
    struct journal_range drops = {0};
    g_autofree char *interface = find_highest(query, SERIES_OF_DROPS, &drops);
    if (drops.mean >= 1)
        findings_add(findings, "network-drops",
                     "%s dropped %.0f packets a second, and at times %" PRIu64 ".", interface,
                     drops.mean, drops.most);
}

static void find_starts(const struct query *query, double elapsed_s, GPtrArray *findings)
{
    const struct profile *profile = query->profile;
    owned(programs) programs = programs_by_lineage(query);
    g_autofree uint32_t *starts = g_new0(uint32_t, programs->all->len); // of each one's children
    uint32_t most = 0;
    for (size_t i = 1; i < programs->all->len; i++) {
        uint32_t parent = programs_at(programs, i)->parent;
        starts[parent] += parent ? programs_at(programs, i)->starts : 0;
        most = starts[parent] > starts[most] ? parent : most;
    }
    int cpu = profile_find_metric(profile, METRIC_CPU_TIME),
        startup = profile_find_metric(profile, METRIC_STARTUP_TIME);
    if (cpu < 0 || startup < 0 || starts[most] < MANY_STARTS)
        return;
    const struct program *parent = programs_at(programs, most);
    if (starts[most] < STARTS_PER_S * elapsed_s &&
        parent->total[startup] / 1e9 < NOTABLE_STARTUP * elapsed_s)
        return;
    g_autofree char *loading =
        g_strdup_printf(", of which %.3f s went into loading programs. One long-running process "
                        "would save most of that loading",
                        parent->total[startup] / 1e9);
    findings_add(findings, "many-starts",
                 "%s started %u processes. With them it used %.3f s of CPU time%s.", parent->name,
                 starts[most], parent->total[cpu] / 1e9,
                 parent->total[startup] >= 1e6 ? loading : "");
}

static void find_stuck(const struct query *query, GPtrArray *findings)
{
    OWNED_TOP waiter = {0};
    size_t rank = 0;
    do {
        top_clear(&waiter);
        waiter = top_of(query, METRIC_UNINTERRUPTIBLE_TIME, "thread", rank++);
    } while (waiter.longest_ns / 1e9 < STUCK_S && waiter.weight / 1e9 >= STUCK_S);
    if (waiter.longest_ns / 1e9 < STUCK_S)
        return;
    g_autofree char *command = profile_report_command(query->profile, "callstacks");
    findings_add(findings, "long-uninterruptible",
                 "%s was blocked in the kernel for %.3f s at a stretch. To see where, run: %s "
                 "-metric uninterruptible-time -filter thread=%u",
                 waiter.name, waiter.longest_ns / 1e9, command,
                 profile_thread(query->profile, waiter.point.thread)->tid);
}

static void find(const struct query *query, GPtrArray *findings)
{
    double elapsed_s = activity_unpaused_ns(query) / 1e9;
    size_t first = findings->len;
    if (!(elapsed_s > 0) || query->filter_count)
        return;
    // A program's own CPU time is for its own analysis to judge.
    bool is_of_machine =
        g_str_equal(profile_target(query->profile, 0)->facts->analysis, "system-overview");
    find_memory(query, findings);
    find_disk(query, findings);
    find_interrupts(query, elapsed_s, findings);
    if (is_of_machine)
        find_cpu(query, elapsed_s, findings);
    find_drops(query, findings);
    find_starts(query, elapsed_s, findings);
    find_stuck(query, findings);
    if (findings->len > first || !is_of_machine)
        return;
    OWNED_TOP waker = top_of(query, METRIC_IDLE_WAKEUPS, "thread", 0);
    g_autofree char *wakes =
        waker.name ? g_strdup_printf(" An idle CPU is woken most by %s, %.1f times a second.",
                                     waker.name, waker.weight / elapsed_s)
                   : NULL;
    findings_add(findings, "nothing-saturated",
                 "Nothing was saturated: not the CPUs, memory or a disk.%s", wakes ?: "");
}

const struct analysis analysis_overview = {
    .name = "system-overview",
    .abbreviation = "so",
    .description = "Finds which resource of the whole machine is saturated, and who uses it",
    .source = "system",
    .knobs =
        (const struct knob *const[]){&knob_sampling_interval, &knob_enable_stack_collection,
                                     &knob_stack_size, &knob_stack_data, &knob_tracepoints, NULL},
    .find = find,
    .interval_ms = "10",
    .subject = OF_MACHINE,
};
