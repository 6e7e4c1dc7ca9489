// How well OpenMP threads and MPI ranks share the work.
#include "host/analysis/analysis.h"
#include "host/analysis/events.h"
#include "host/analysis/runtimes.h"
#include "host/base/runtime.h"
#include "host/query/activity.h"
#include "host/query/parallel.h"
#include "proto/format.h"

#define NOTABLE_SHARE 0.1

enum {
    NOTABLE_MIGRATIONS_PER_S = 100
};

static void find_in_regions(const struct query *query, const GArray *regions, double elapsed_ns,
                            GPtrArray *findings)
{
    const struct profile *profile = query->profile;
    for (size_t i = 0; i < regions->len; i++) {
        const struct region *region = &g_array_index(regions, struct region, i);
        const char *name = profile_label(profile, region->label)->name;
        double per_process = 1e9 * profile->targets->len;
        if (region->imbalance_ns > NOTABLE_SHARE * elapsed_ns * profile->targets->len)
            findings_add(findings, "openmp-imbalance",
                         "In %s the threads wait %.3f s on average for the slowest. Dividing the "
                         "work evenly, as schedule(dynamic) may, would save up to that.",
                         name, region->imbalance_ns / per_process);
        else if (region->gain_ns > NOTABLE_SHARE * 2 * elapsed_ns * profile->targets->len)
            findings_add(findings, "openmp-overhead",
                         "%s loses %.3f s to starting and stopping its threads. Open it less "
                         "often, or with fewer threads.",
                         name, region->gain_ns / per_process);
    }
    double serial_ns = parallel_serial_ns(query);
    if (serial_ns > 3 * NOTABLE_SHARE * elapsed_ns)
        findings_add(findings, "serial-time",
                     "%.0f%% of the run is outside parallel regions, so no number of threads can "
                     "make it more than %.1f times as fast.",
                     100 * serial_ns / elapsed_ns, elapsed_ns / serial_ns);
}

// These explain figures that are missing, however short the run.
static void find_unmeasured(const struct query *query, const GArray *regions, GPtrArray *findings)
{
    const struct profile *profile = query->profile;
    uint32_t most_threads = 0;
    for (size_t i = 0; i < regions->len; i++)
        most_threads = MAX(most_threads, g_array_index(regions, struct region, i).most_threads);
    uint32_t cpus = parallel_cpu_count(profile);
    if (most_threads > cpus)
        findings_add(findings, "oversubscribed",
                     "A region has %u threads for %u CPUs. They take turns, so its imbalance "
                     "cannot be measured. Lower OMP_NUM_THREADS.",
                     most_threads, cpus);
    bool uses_openmp = false;
    g_autofree struct own_code *own = findings_own_code(profile);
    for (size_t i = 0; i < profile->modules->len; i++)
        uses_openmp |= own->has_module[i] && runtime_is_openmp(profile_module(profile, i)->name);
    if (uses_openmp && !regions->len && !query_is_partial(query))
        findings_add(findings, "no-regions",
                     "OpenMP was used, but no region was timed. sonde must launch the program, "
                     "and gives way to another OMPT tool. If the program loads libgomp only later, "
                     "add -env LD_PRELOAD=libgomp.so.1");
}

static void find_in_ranks(const struct query *query, double elapsed_ns, GPtrArray *findings)
{
    g_autoptr(GArray) ranks = parallel_ranks(query);
    const struct rank *busiest = NULL;
    double imbalance_ns = parallel_rank_imbalance_ns(ranks, &busiest);
    double mpi_ns = query_named_total(query, METRIC_MPI_TIME),
           cpu_ns = query_named_total(query, METRIC_CPU_TIME);
    if (imbalance_ns > NOTABLE_SHARE * elapsed_ns)
        findings_add(findings, "mpi-imbalance",
                     "Rank %s computes %.3f s longer than the mean, while the others wait in MPI. "
                     "Dividing the work evenly would save up to that.",
                     profile_target_of(query->profile, busiest->point.thread)->facts->rank,
                     imbalance_ns / 1e9);
    else if (mpi_ns > 3 * NOTABLE_SHARE * cpu_ns)
        findings_add(findings, "mpi-bound",
                     "%.0f%% of the CPU time is in MPI. Send fewer and larger messages, or compute "
                     "while they travel.",
                     100 * mpi_ns / cpu_ns);
}

static void find(const struct query *query, GPtrArray *findings)
{
    g_autoptr(GArray) regions = parallel_regions(query);
    find_unmeasured(query, regions, findings);
    double elapsed_ns = activity_unpaused_ns(query);
    if (elapsed_ns < FINDINGS_MIN_S * 1e9)
        return;
    find_in_regions(query, regions, elapsed_ns, findings);
    find_in_ranks(query, elapsed_ns, findings);
    double cpu_s = query_named_total(query, METRIC_CPU_TIME) / 1e9,
           migrations = query_named_total(query, "cpu-migrations");
    if (cpu_s > FINDINGS_MIN_S && migrations > NOTABLE_MIGRATIONS_PER_S * cpu_s)
        findings_add(findings, "migrations",
                     "Threads moved to another CPU %.0f times, and lose their caches each time. "
                     "OMP_PROC_BIND=true pins them.",
                     migrations);
}

const struct analysis analysis_hpc = {
    .name = "hpc-performance",
    .abbreviation = "hpc",
    .description = "Finds serial time and imbalance in OpenMP regions and between MPI ranks",
    .source = "parallel",
    .events = "cycles,instructions,cpu-migrations",
    .knobs = (const struct knob *const[]){&knob_sampling_interval, &knob_enable_stack_collection,
                                          &knob_stack_size, &knob_stack_data, &knob_analyze_openmp,
                                          &knob_sampler, &knob_enable_user_tasks, &knob_runtimes,
                                          &knob_event_config, &knob_tracepoints, NULL},
    .find = find,
};
