// OpenMP regions, and the CPU time that is spent spinning or in MPI.
#include <inttypes.h>

#include "host/base/pair_map.h"
#include "host/base/runtime.h"
#include "host/finalize/sources/probe_stack.h"
#include "host/finalize/sources/source.h"
#include "host/finalize/sources/wait_sites.h"

#define NOTABLE_HELD_UP_SHARE 0.1

// A process's open region.
struct team {
    const struct thread *master;
    uint32_t label, opener, thread_row;
    uint64_t begin_ns;
    uint64_t held_ns; // the longest that one of its threads was preempted, in all
};

// A thread that was seen in a region.
struct member {
    uint64_t begin_ns, held_ns; // of the instance in which it was last preempted
};

struct regions {
    const struct finalize_context *context;
    struct wait_sites *sites;
    GHashTable *teams;       // by process row
    GHashTable *members;     // by thread row
    struct pair_map labels;  // by process row and address
    struct pair_map openers; // the last stack, by process row and the probe's key
    struct pair_map in_mpi;  // by stack
    struct probe_stack held;
    uint32_t spin_metric;        // which MPI's follows
    bool is_confined;            // a team was kept to too few of the machine's CPUs
    uint64_t all_ns, held_up_ns; // the length of all instances, and of those that were held up
};

static void *regions_open(const struct finalize_context *context)
{
    struct regions regions = {context, wait_sites_new(context),
                              .teams = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                              .members = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    static const struct metric_row metrics[] = {{METRIC_SPIN_TIME, .unit = UNIT_TIME},
                                                {METRIC_MPI_TIME, UNIT_TIME, .is_minor = true}};
    regions.spin_metric = metrics_add(context->builder, metrics, G_N_ELEMENTS(metrics));
    return g_memdup2(&regions, sizeof regions);
}

static void regions_close(void *self)
{
    struct regions *regions = self;
    wait_sites_free(regions->sites);
    g_hash_table_unref(regions->teams);
    g_hash_table_unref(regions->members);
    pair_map_release(&regions->labels);
    pair_map_release(&regions->openers);
    pair_map_release(&regions->in_mpi);
    g_free(regions);
}

// As in "solve (heat.c:42)".
static uint32_t name_region(const struct finalize_context *context,
                            const struct unwind_process *process, uint64_t runtime_addr)
{
    struct code_place place = {0};
    struct source_frame frames[BINARY_MAX_INLINE_DEPTH] = {{.name = FUNCTION_UNKNOWN}};
    unsigned count =
        process->locate(process->context, runtime_addr & process->code_addr_mask, &place) &&
                place.binary
            ? binary_resolve(place.binary, place.addr, frames)
            : 1;
    // The first line of a body can be that of something inlined into it.
    const struct source_frame *frame =
        strstr(frames[count - 1].name, "._omp_fn") ? &frames[count - 1] : frames;
    const char *suffix = strstr(frame->name, "._omp_fn");
    int length = suffix ? (int)(suffix - frame->name) : (int)strlen(frame->name);
    g_autofree char *file = frame->file && frame->line ? g_path_get_basename(frame->file) : NULL;
    g_autofree char *name =
        file ? g_strdup_printf("%.*s (%s:%u)", length, frame->name, file, frame->line)
             : g_strdup_printf("%.*s (0x%" PRIx64 ")", length, frame->name, place.addr);
    return builder_detailed_label(context->builder, name, "");
}

static void add_member(struct regions *regions, const struct thread *thread)
{
    if (!g_hash_table_contains(regions->members, GUINT_TO_POINTER(thread->row)))
        g_hash_table_insert(regions->members, GUINT_TO_POINTER(thread->row),
                            g_new0(struct member, 1));
}

static void begin(struct regions *regions, const struct thread *thread,
                  const struct trace_record *record, uint32_t stack,
                  const struct unwind_process *process)
{
    uint32_t row = threads_row(regions->context->threads, thread)->process;
    add_member(regions, thread);
    bool added;
    uint32_t *label = pair_map_slot(&regions->labels, row, record->values[1], &added);
    *label = added ? name_region(regions->context, process, record->values[1]) : *label;
    uint32_t *opener = pair_map_slot(&regions->openers, row, record->values[2], &added);
    *opener = stack || added ? stack : *opener;
    g_hash_table_insert(
        regions->teams, GUINT_TO_POINTER(row),
        g_memdup2(&(struct team){thread, *label, *opener, thread->row, record->time_ns, 0},
                  sizeof(struct team)));
}

static void hold_up(struct regions *regions, const struct thread *thread,
                    const struct trace_record *record)
{
    struct team *team = g_hash_table_lookup(
        regions->teams, GUINT_TO_POINTER(threads_row(regions->context->threads, thread)->process));
    struct member *member = g_hash_table_lookup(regions->members, GUINT_TO_POINTER(thread->row));
    if (!team || !member || record->time_ns <= team->begin_ns)
        return;
    if (member->begin_ns != team->begin_ns)
        *member = (struct member){team->begin_ns, 0};
    member->held_ns += MIN(record->values[0], record->time_ns - team->begin_ns);
    team->held_ns = MAX(team->held_ns, member->held_ns);
}

// With perfect balance and no overhead it would have taken its threads' mean work.
static void end(struct regions *regions, const struct thread *thread,
                const struct trace_record *record)
{
    void *key = GUINT_TO_POINTER(threads_row(regions->context->threads, thread)->process);
    const struct team *team = g_hash_table_lookup(regions->teams, key);
    uint64_t threads = MAX(record->values[1], 1), length_ns = record->values[5];
    const uint64_t values[] = {length_ns, threads, record->values[3] / threads,
                               length_ns - MIN(record->values[2] / threads, length_ns)};
    const Pb__Hello *hello = regions->context->account->hello;
    regions->is_confined |=
        record->values[4] & REGION_LACKS_CPUS && hello && threads <= hello->cpu_count;
    bool is_held_up = record->values[4]
                          ? record->values[4] == REGION_HELD_UP
                          : team && region_is_held_up(team->held_ns, length_ns, values[2]);
    regions->all_ns += length_ns;
    regions->held_up_ns += is_held_up ? length_ns : 0;
    size_t known = record->values[4] || is_held_up ? 2 : G_N_ELEMENTS(values);
    for (size_t i = 0; team && i < known; i++)
        builder_add_entry(regions->context->builder, PB__JOURNAL__KIND__REGION + i,
                          record->time_ns - MIN(length_ns, record->time_ns), thread->row,
                          team->label, values[i]);
    g_hash_table_remove(regions->teams, key);
}

// Ends the regions that are still open, of which only the length is known.
static void finish(void *self, Pb__Target *target)
{
    struct regions *regions = self;
    struct builder *builder = regions->context->builder;
    if (regions->is_confined)
        account_add_note(regions->context->account, target,
                         "A region has more threads than the CPUs that they may use. They take "
                         "turns, so its imbalance cannot be measured. Widen the CPU affinity, as "
                         "with mpirun --bind-to none, or lower OMP_NUM_THREADS.");
    if (regions->held_up_ns > NOTABLE_HELD_UP_SHARE * regions->all_ns)
        account_add_note(regions->context->account, target,
                         "Other work kept the threads of a region from their CPUs. That would pass "
                         "for imbalance, so those runs of it are not judged. Profile while the "
                         "machine is quiet, or leave a CPU free with OMP_NUM_THREADS.");
    GHashTableIter all;
    g_hash_table_iter_init(&all, regions->teams);
    for (void *value; g_hash_table_iter_next(&all, NULL, &value);) {
        const struct team *team = value;
        uint64_t last_ns =
            ((Pb__Thread *)builder_row(builder, TABLE_THREADS, team->thread_row))->end_ns
                ?: target->end_ns;
        builder_add_entry(builder, PB__JOURNAL__KIND__REGION, team->begin_ns, team->thread_row,
                          team->label, last_ns - MIN(team->begin_ns, last_ns));
    }
}

static void take_record(void *self, const struct source_record *seen)
{
    struct regions *regions = self;
    const struct trace_record *record = seen->record;
    struct threads *threads = regions->context->threads;
    if (record->kind == TRACE_REGION_BEGIN)
        begin(regions, threads_find(threads, record->tid), record,
              probe_stack_for(&regions->held, record), seen->process);
    else if (record->kind == TRACE_REGION_END)
        end(regions, threads_find(threads, record->tid), record);
    else if (record->kind == TRACE_HELD_UP)
        hold_up(regions, threads_find(threads, record->tid), record);
}

// A thread that is working for a region has its stack as if the code that opened the region had
// called it.
static uint32_t join_stack(void *self, const struct unwound *unwound, uint32_t *label)
{
    struct regions *regions = self;
    const struct thread *thread = unwound->thread;
    const struct unwind_stack *user = unwound->user;
    const struct finalize_context *context = regions->context;
    const struct team *team = g_hash_table_lookup(
        regions->teams, GUINT_TO_POINTER(threads_row(context->threads, thread)->process));
    if (!team)
        return 0;
    *label = thread == team->master || !team->opener ? team->label : 0;
#define MODULE_AT(index) modules_name(context->modules, user->frames[index].place.module)
    int entry = (int)user->count - 1;
    bool is_own = false; // the application started the thread
    for (; entry >= 0 && !runtime_is_openmp(MODULE_AT(entry)); entry--)
        is_own |= !runtime_has_module(MODULE_AT(entry));
    if (entry >= 0 && !is_own)
        add_member(regions, thread);
    // libomp leaves untouched pages near the top of a worker's stack, where the kernel's copy ends.
    if (!team->opener || entry < 0 || (thread == team->master ? !user->whole : is_own))
        return 0;
    int body = entry;
    while (body >= 0 && runtime_has_module(MODULE_AT(body)))
        body--;
    uint32_t stack = team->opener;
    for (int i = body < 0 ? entry : body; i >= 0; i--)
        if (!i || !g_str_has_prefix(MODULE_AT(i), PROBE_PREFIX))
            stack = stacks_push_user(context->stacks, stack, &user->frames[i]);
#undef MODULE_AT
    *label = team->label;
    return stack;
}

static bool is_in_mpi(const struct finalize_context *context, const struct unwind_stack *user)
{
    for (unsigned i = 0; i < user->count; i++) {
        const struct code_place *place = &user->frames[i].place;
        const char *symbol =
            (place->binary ? binary_symbol_at(place->binary, place->addr) : NULL) ?: "";
        if (g_str_has_prefix(modules_name(context->modules, place->module), "libmpi") ||
            g_str_has_prefix(symbol + (*symbol == 'P'), "MPI_"))
            return true;
    }
    return false;
}

// Adds one of CPU time again as spinning or as MPI's, if it is.
static void take_sample(void *self, const struct unwound *unwound)
{
    struct regions *regions = self;
    const struct unwind_stack *user = unwound->user;
    uint32_t user_stack = unwound->role ? 0 : unwound->user_stack;
    if (unwound_is(unwound, STACK_OF_PROBE))
        regions->held = probe_stack_of(regions->context, unwound->sample, user);
    if (!user_stack)
        return;
    bool added;
    uint32_t *in_mpi = pair_map_slot(&regions->in_mpi, user_stack, 0, &added);
    *in_mpi = added ? is_in_mpi(regions->context, user) : *in_mpi;
    struct sample_row sample = unwound->place;
    sample.metric = regions->spin_metric + *in_mpi;
    if (*in_mpi || wait_sites_find(regions->sites, user, user_stack).spins)
        builder_add_sample(regions->context->builder, &sample);
}

const struct source source_parallel = {
    .name = "parallel",
    .description = "OpenMP regions, and time spent spinning or in MPI",
    .needs_cpu = true,
    .agent_sources = AGENT_OPENMP,
    .open = regions_open,
    .close = regions_close,
    .take_record = take_record,
    .join_stack = join_stack,
    .take_sample = take_sample,
    .finish = finish,
};
