// What a program reads and writes, and how that could cost less.
#include <inttypes.h>

#include "host/analysis/analysis.h"
#include "host/analysis/runtimes.h"
#include "host/base/text.h"
#include "host/query/journal.h"
#include "proto/trace_kind.h"

#define NOTABLE_WORST_NS 1e6

enum {
    MANY_OPERATIONS = 1000,
    TINY_BYTES = 256,
    MANY_SYNCS = 20,
    FEW_WRITES = 16, // for each sync
    SMALL_SYNC_BYTES = 256 << 10,
    REAL_TIME_OPERATIONS = 10,
    NOTABLE_BYTES = 1 << 20,
    AMPLIFICATION = 2,
};

// The figures of one group.
struct sums {
    uint64_t operations, bytes, time_ns;
};

static uint64_t weight_of(const struct profile *profile, const struct group *group,
                          const char *metric)
{
    int index = profile_find_metric(profile, metric);
    return index < 0 ? 0 : group->weights[index];
}

static void add_group(struct sums *sums, const struct profile *profile, const struct group *group)
{
    sums->operations += weight_of(profile, group, METRIC_IO_OPERATIONS);
    sums->bytes += weight_of(profile, group, METRIC_READ_BYTES) +
                   weight_of(profile, group, METRIC_WRITE_BYTES);
    sums->time_ns += weight_of(profile, group, METRIC_IO_TIME);
}

static const struct profile_label *label_of(const struct profile *profile,
                                            const struct group *group, Pb__Tags__Kind kind)
{
    return profile_label(profile, profile_tags(profile, group->point.tags)->labels[kind]);
}

// Of a file that is split by operation. `served` may be NULL for any.
static struct sums sum_parts(const struct profile *profile, const struct group *file,
                             const char *operation, const char *served)
{
    struct sums sums = {0};
    for (size_t i = 0; i < file->parts->len; i++) {
        const struct profile_label *label =
            label_of(profile, file->parts->pdata[i], PB__TAGS__KIND__OPERATION);
        if (g_str_equal(label->name, operation) && (!served || g_str_equal(label->detail, served)))
            add_group(&sums, profile, file->parts->pdata[i]);
    }
    return sums;
}

// As in ", mostly in save_row. To see the stacks, run: ...", with the program's own function that
// does most of it.
static char *point_at(const struct query *query, const char *file, const char *operation,
                      const char *remedy)
{
    const struct profile *profile = query->profile;
    g_autoptr(GArray) filters = g_array_new(false, false, sizeof(struct filter));
    g_array_append_vals(filters, query->filters, query->filter_count);
    g_array_append_vals(filters,
                        (struct filter[]){{dimension_find("file", NULL), .value = file},
                                          {dimension_find("operation", NULL), .value = operation}},
                        2);
    struct query own = *query;
    own.filters = (struct filter *)(void *)filters->data;
    own.filter_count = filters->len;
    own.stack_mode = STACK_USER_ONLY;
    own.hides_unsampled = true;
    const struct dimension *by = DIMENSION_FUNCTION;
    g_autoptr(GPtrArray) functions = query_groups(&own, &by, 1);
    g_autofree char *function =
        functions->len ? dimension_label(by, profile, &((struct group *)functions->pdata[0])->point)
                       : NULL;
    g_autofree char *report = profile_report_command(profile, "callstacks"),
                    *filter = g_strconcat("file=", file, NULL), *quoted = text_quote(filter);
    return g_strdup_printf("%s%s. %s To see the stacks, run: %s -filter %s -filter operation=%s",
                           function ? ", mostly in " : "", function ?: "", remedy, report, quoted,
                           operation);
}

// A pipe's reader gets only what has been written.
static bool find_tiny(const struct query *query, const struct group *file, const char *operation,
                      GPtrArray *findings)
{
    const struct profile_label *label = label_of(query->profile, file, PB__TAGS__KIND__FILE);
    struct sums sums = sum_parts(query->profile, file, operation, NULL);
    bool is_read = g_str_equal(operation, OPERATION_READ),
         is_pipe = g_str_equal(label->detail, FILE_KIND_PIPE);
    uint64_t most_bytes = is_pipe && is_read ? 2 : TINY_BYTES;
    if ((!is_pipe && !g_str_equal(label->detail, FILE_KIND_REGULAR)) ||
        sums.operations < MANY_OPERATIONS || sums.bytes / sums.operations >= most_bytes ||
        sums.bytes < sums.operations / 2)
        return false;
    g_autofree char *rest =
        point_at(query, label->name, operation, "A buffer would save nearly all of those calls.");
    findings_add(findings, is_read ? "tiny-reads" : "tiny-writes",
                 "%s is %s in %" PRIu64 " calls of %.0f bytes on average, which take %.3f s%s",
                 label->name, is_read ? "read" : "written", sums.operations,
                 (double)sums.bytes / sums.operations, sums.time_ns / 1e9, rest);
    return true;
}

static bool find_syncs(const struct query *query, const struct group *file, GPtrArray *findings)
{
    const struct profile *profile = query->profile;
    const char *name = label_of(profile, file, PB__TAGS__KIND__FILE)->name;
    struct sums syncs = sum_parts(profile, file, OPERATION_SYNC, NULL),
                writes = sum_parts(profile, file, OPERATION_WRITE, NULL),
                synced = sum_parts(profile, file, OPERATION_WRITE, SERVED_SYNCED);
    bool is_by_flag = synced.operations > syncs.operations;
    syncs = is_by_flag ? synced : syncs;
    if (syncs.operations < MANY_SYNCS || !writes.operations ||
        writes.operations / syncs.operations >= FEW_WRITES ||
        writes.bytes / syncs.operations >= SMALL_SYNC_BYTES)
        return false;
    g_autofree char *size = text_of_bytes((double)writes.bytes / syncs.operations);
    g_autofree char *rest = point_at(
        query, name, is_by_flag ? OPERATION_WRITE : OPERATION_SYNC,
        "Sync once for many writes, as a database does with one transaction for many rows.");
    findings_add(findings, "frequent-syncs",
                 "%s is synced %" PRIu64 " times%s, each time for only %s. That takes %.3f s%s",
                 name, syncs.operations,
                 is_by_flag ? ", because it is opened with O_SYNC or O_DSYNC" : "", size,
                 syncs.time_ns / 1e9, rest);
    return true;
}

// Each is told for the file that costs most.
static void find_in_files(const struct query *query, GPtrArray *findings)
{
    g_autoptr(GPtrArray) files =
        query_groups_split(query, (const struct dimension *[]){dimension_find("file", NULL)}, 1,
                           dimension_find("operation", NULL));
    bool has_syncs = false, has_reads = false, has_writes = false;
    for (size_t i = 0; i < files->len; i++) {
        has_syncs = has_syncs || find_syncs(query, files->pdata[i], findings);
        has_reads = has_reads || find_tiny(query, files->pdata[i], OPERATION_READ, findings);
        has_writes = has_writes || find_tiny(query, files->pdata[i], OPERATION_WRITE, findings);
    }
}

static uint64_t policy_key(const struct profile *profile, const struct point *point)
{
    return profile_tags(profile, point->tags)->labels[PB__TAGS__KIND__POLICY];
}

// Its devices, sockets and timers are what it is there for.
static void find_real_time(const struct query *query, GPtrArray *findings)
{
    static const struct dimension policy = {"policy", POINT_TAGS, .key = policy_key};
    const struct profile *profile = query->profile;
    const struct dimension *by[] = {&policy, dimension_find("thread", NULL),
                                    dimension_find("file", NULL)};
    g_autoptr(GPtrArray) groups = query_groups(query, by, G_N_ELEMENTS(by));
    for (size_t i = 0; i < groups->len; i++) {
        const struct group *group = groups->pdata[i];
        const struct profile_label *file = label_of(profile, group, PB__TAGS__KIND__FILE);
        uint64_t worst_ns = group->longest_ns[query_lead(query)];
        if (!policy_key(profile, &group->point) || !g_str_equal(file->detail, FILE_KIND_REGULAR) ||
            (weight_of(profile, group, METRIC_IO_OPERATIONS) < REAL_TIME_OPERATIONS &&
             worst_ns < NOTABLE_WORST_NS))
            continue;
        g_autofree char *thread = dimension_label(by[1], profile, &group->point);
        findings_add(
            findings, "real-time-io",
            "%s is a real-time thread, and does I/O on %s. The longest operation took %.3f ms, and "
            "storage can stall for far longer. Leave that file to a thread of ordinary priority.",
            thread, file->name, worst_ns / 1e6);
        return;
    }
}

static bool has_async_calls(const struct query *query)
{
    const struct dimension *by = dimension_find("file", NULL);
    g_autoptr(GPtrArray) files = query_groups(query, &by, 1);
    for (size_t i = 0; i < files->len; i++)
        if (g_str_equal(label_of(query->profile, files->pdata[i], PB__TAGS__KIND__FILE)->name,
                        FILE_ASYNC))
            return true;
    return false;
}

static void find_wear(const struct query *query, GPtrArray *findings)
{
    const struct profile *profile = query->profile;
    const struct dimension *by = dimension_find("device", NULL);
    g_autoptr(GPtrArray) devices = query_groups(query, &by, 1);
    struct journal_range unwritten = journal_titled_range(query, SERIES_UNWRITTEN);
    for (size_t i = 0; i < devices->len && !query->filter_count; i++) {
        const struct group *group = devices->pdata[i];
        const char *name = label_of(profile, group, PB__TAGS__KIND__DEVICE)->name;
        uint64_t own = weight_of(profile, group, METRIC_WRITE_BYTES),
                 all = weight_of(profile, group, METRIC_OF_DEVICE METRIC_WRITE_BYTES);
        g_autofree char *asked = text_of_bytes(own), *done = text_of_bytes(all);
        if (*name && own && all >= NOTABLE_BYTES && all / AMPLIFICATION >= own &&
            own >= SECTOR_BYTES && !has_async_calls(query))
            findings_add(findings, "write-amplification",
                         "%s took %s of writes, %.0f times the %s that the application wrote to "
                         "it. The rest is whole blocks, the file system's journal, writes through "
                         "mappings, or other "
                         "programs. Flash wears with each: write less often, and in larger pieces.",
                         name, done, (double)all / own, asked);
        else if (*name && own >= NOTABLE_BYTES && all < own / AMPLIFICATION && unwritten.count)
            findings_add(findings, "writes-pending",
                         "The application wrote %s for %s, which has so far taken only %s. The "
                         "rest is still in the page cache, or was overwritten or deleted there.",
                         asked, name, done);
    }
}

static void find(const struct query *query, GPtrArray *findings)
{
    struct query ranked = *query;
    if (!(ranked.metric = profile_find_metric(query->profile, METRIC_IO_TIME) + 1))
        return;
    find_in_files(&ranked, findings);
    find_real_time(&ranked, findings);
    find_wear(&ranked, findings);
}

const struct analysis analysis_io = {
    .name = "io",
    .abbreviation = "io",
    .description = "Finds which files, sockets and devices a program waits for, and from where",
    .source = "io",
    .knobs = (const struct knob *const[]){&knob_sampling_interval, &knob_enable_stack_collection,
                                          &knob_stack_size, &knob_stack_data, &knob_runtimes,
                                          &knob_tracepoints, NULL},
    .find = find,
};
