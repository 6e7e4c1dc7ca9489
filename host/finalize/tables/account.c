#include "host/finalize/tables/account.h"

#include "host/base/message.h"
#include "host/finalize/tables/clock_fit.h"
#include "proto/format.h"

struct account *account_new(void)
{
    struct account *account = g_new0(struct account, 1);
    account->clock = clock_fit_new();
    account->pauses_ns = g_array_new(false, false, sizeof(uint64_t));
    account->marks_host_ns = g_array_copy(account->pauses_ns);
    account->notes = g_ptr_array_new();
    account->windows = g_ptr_array_new_with_free_func(message_free);
    return account;
}

void account_free(struct account *account)
{
    if (!account)
        return;
    message_free(account->header);
    message_free(account->hello);
    message_free(account->started);
    message_free(account->losses);
    message_free(account->end);
    message_free(account->footer);
    clock_fit_free(account->clock);
    g_array_unref(account->pauses_ns);
    g_array_unref(account->marks_host_ns);
    g_ptr_array_unref(account->notes);
    g_ptr_array_unref(account->windows);
    g_free(account->refusal);
    g_free(account);
}

#define KEEP(place, message) (message_free(place), (place) = message_copy(&(message)->base))

// The times alternate between pausing and resuming.
static void set_paused(struct account *account, bool paused, uint64_t time_ns)
{
    if (paused != account->pauses_ns->len % 2)
        g_array_append_val(account->pauses_ns, time_ns);
}

static const Pb__SavedWindow *first_window(const struct account *account)
{
    return account->windows->len ? account->windows->pdata[0] : NULL;
}

// It stands in a flight recorder's result until there is a window.
static bool is_placeholder(const struct account *account)
{
    return account->header && account->header->has_triggers && !account->windows->len;
}

static void take_window(struct account *account, ProtobufCBinaryData packed)
{
    Pb__SavedWindow *window = pb__saved_window__unpack(NULL, packed.len, packed.data);
    if (window)
        g_ptr_array_add(account->windows, window);
    account->damaged |= !window;
}

// The agent's totals run from its start, and those of a window from its own. All fields are counts.
static void take_losses(struct account *account, const Pb__Losses *losses)
{
    KEEP(account->losses, losses);
    const Pb__Losses *before = first_window(account) ? first_window(account)->losses_before : NULL;
    for (size_t i = 0; before && i < pb__losses__descriptor.n_fields; i++) {
        size_t offset = pb__losses__descriptor.fields[i].offset;
        uint64_t *count = G_STRUCT_MEMBER_P(account->losses, offset);
        *count -= MIN(*count, G_STRUCT_MEMBER(uint64_t, before, offset));
    }
}

static void take_end(struct account *account, const Pb__End *end)
{
    // A recorder that detaches ends only its link.
    if (is_placeholder(account) && !end->time_ns)
        return;
    KEEP(account->end, end);
    if (first_window(account))
        account->end->agent_cpu_ns -=
            MIN(end->agent_cpu_ns, first_window(account)->agent_cpu_before_ns);
    if (is_placeholder(account))
        account->end->time_ns = account->end->rusage_cpu_ns = 0;
}

void account_take(struct account *account, const Pb__Packet *packet)
{
    switch (packet->kind_case) {
    case PB__PACKET__KIND_HEADER:
        KEEP(account->header, packet->header);
        break;
    case PB__PACKET__KIND_HELLO:
        KEEP(account->hello, packet->hello);
        break;
    case PB__PACKET__KIND_STARTED:
        // The sources point into the first.
        if (account->started) {
            account->damaged = true;
            break;
        }
        KEEP(account->started, packet->started);
        set_paused(account, packet->started->paused, packet->started->time_ns);
        break;
    case PB__PACKET__KIND_PAUSE:
        set_paused(account, packet->pause->paused, packet->pause->time_ns);
        break;
    case PB__PACKET__KIND_MARK_HOST_NS:
        g_array_append_val(account->marks_host_ns, packet->mark_host_ns);
        break;
    case PB__PACKET__KIND_BATCH:
        if (packet->batch->losses)
            take_losses(account, packet->batch->losses);
        break;
    case PB__PACKET__KIND_FLIGHT:
        take_window(account, packet->flight);
        break;
    case PB__PACKET__KIND_END:
        take_end(account, packet->end);
        break;
    case PB__PACKET__KIND_FOOTER:
        KEEP(account->footer, packet->footer);
        break;
    case PB__PACKET__KIND_CLOCK:
        clock_fit_add(account->clock, packet->clock);
        account->last_time_ns = MAX(account->last_time_ns, packet->clock->target_ns);
        break;
    default:
        break;
    }
}

void account_note_gap(struct account *account, const Pb__Batch *batch)
{
    if (account->header && account->header->ring_ns && !account->samples)
        account->kept_from_ns = batch->segment_start_ns;
    else
        account->damaged = true;
}

bool account_is_usable(const struct account *account)
{
    return account->header &&
           (account->started ? account->hello != NULL
                             : account->footer && *account->footer->fault && !account->samples);
}

static char *find_fault(const struct account *account, bool growing)
{
    if (account->refusal)
        return account->refusal;
    if (account->footer && *account->footer->fault)
        return account->footer->fault;
    if (!account->footer && growing)
        return FAULT_STILL_RUNNING;
    if (!account->footer || (!account->end && !is_placeholder(account)))
        return "the recording ends early: sonde was killed, or could not write it";
    return account->damaged ? "part of the recording is damaged and was left out" : "";
}

static void describe_machine(const Pb__Hello *hello, Pb__Target *target)
{
    target->arch = hello->arch;
    target->hostname = hello->hostname;
    target->kernel = hello->kernel;
    target->os = hello->os;
    target->cpu_model = hello->cpu_model;
    target->cpu_count = hello->cpu_count;
    target->memory_bytes = hello->memory_bytes;
    target->cpu_packages = hello->cpu_packages;
    target->n_cpu_packages = hello->n_cpu_packages;
    target->core_types = hello->core_types;
    target->n_core_types = hello->n_core_types;
}

// From a value of TZ. One that is not understood means UTC. GLib would read a path as a file.
static void set_zone(Pb__Target *target, const char *rule)
{
    if (target->n_start_offsets_ns <= OFFSET_OF_ZONE || *rule == '/' || strstr(rule, ".."))
        return;
    g_autoptr(GTimeZone) zone = g_time_zone_new_identifier(rule);
    int64_t wall_s =
        (int64_t)(target->start_ns + target->start_offsets_ns[OFFSET_OF_WALL]) / 1000000000;
    target->start_offsets_ns[OFFSET_OF_ZONE] =
        zone ? g_time_zone_get_offset(
                   zone, g_time_zone_find_interval(zone, G_TIME_TYPE_UNIVERSAL, wall_s)) *
                   INT64_C(1000000000)
             : 0;
}

static void describe_start(const Pb__Started *started, Pb__Target *target)
{
    target->sampler = started->sampler;
    target->interval_ns = started->interval_ns;
    target->stack_bytes = started->stack_bytes;
    target->kernel_sampled = started->kernel_sampled;
    target->launched = started->pid != 0;
    target->tick_ns = started->tick_ns;
    target->start_ns = started->time_ns;
    target->start_offsets_ns = started->clock_offsets_ns;
    target->n_start_offsets_ns = started->n_clock_offsets_ns;
    set_zone(target, started->zone);
}

static void describe_end(const Pb__End *end, Pb__Target *target)
{
    target->ended = true;
    target->end_ns = MAX(end->time_ns, target->start_ns);
    target->end_offsets_ns = end->clock_offsets_ns;
    target->n_end_offsets_ns = end->n_clock_offsets_ns;
    target->exited = end->exited;
    target->killed = end->killed;
    target->stopped = end->stopped;
    target->exit_code = end->exit_code;
    target->survivors = end->survivors;
    target->n_survivors = end->n_survivors;
    target->agent_cpu_ns = end->agent_cpu_ns;
    target->agent_peak_rss_bytes = end->agent_peak_rss_bytes;
}

static void describe_control(struct account *account, Pb__Target *target)
{
    set_paused(account, false, target->end_ns);
    target->pauses_ns = (uint64_t *)(void *)account->pauses_ns->data;
    target->n_pauses_ns = account->pauses_ns->len;
    target->marks_host_ns = (uint64_t *)(void *)account->marks_host_ns->data;
    target->n_marks_host_ns = account->marks_host_ns->len;
    for (size_t i = 0; account->started && i < account->started->n_notes; i++)
        g_ptr_array_add(account->notes, account->started->notes[i]);
    for (size_t i = 0; account->footer && i < account->footer->n_notes; i++)
        g_ptr_array_add(account->notes, account->footer->notes[i]);
    if (account->kept_from_ns && !account->header->has_triggers)
        g_ptr_array_add(account->notes, "Only the end of the run was kept, as -ring-buffer asked.");
    target->notes = (char **)account->notes->pdata;
    target->n_notes = account->notes->len;
}

Pb__Target account_describe(struct account *account, bool growing)
{
    const Pb__Header *header = account->header;
    Pb__Target target = PB__TARGET__INIT;
    target.format = RESULT_FORMAT;
    target.sonde_version = header->sonde_version;
    target.analysis = header->analysis;
    target.argv = header->argv;
    target.n_argv = header->n_argv;
    target.host_ns = header->host_ns;
    target.host_wall_ns = header->host_wall_ns;
    target.name = header->target;
    target.source_paths = header->source_paths;
    target.n_source_paths = header->n_source_paths;
    target.sources = header->sources;
    target.n_sources = header->n_sources;
    target.target_options = header->target_options;
    target.subject_options = header->subject_options;
    target.rank = header->rank;
    target.offload = header->offload;
    if (account->hello)
        describe_machine(account->hello, &target);
    // A bundle does not know where it will run.
    if (!*target.name && header->has_triggers)
        target.name = target.hostname;
    if (account->started)
        describe_start(account->started, &target);
    target.start_ns = MAX(target.start_ns, account->kept_from_ns);
    target.is_trimmed = account->kept_from_ns != 0;
    target.end_ns = MAX(account->last_time_ns, target.start_ns);
    if (account->end)
        describe_end(account->end, &target);
    if (is_placeholder(account)) {
        target.host_ns = target.end_ns = target.start_ns;
        g_array_set_size(account->pauses_ns, 0);
    }
    clock_fit_describe(account->clock, &target);
    describe_control(account, &target);

    target.samples = account->samples;
    target.asked_interval_ns = header->interval_ns;
    target.guessed_stacks = account->guessed_stacks;
    target.whole_stacks = account->whole_stacks;
    if (account->losses) {
        target.lost_in_ring = account->losses->ring;
        target.lost_on_link = account->losses->link;
        target.lost_metadata = account->losses->metadata;
        target.throttled = account->losses->throttled;
        target.taken = account->losses->taken ? account->losses->taken + account->losses->ring : 0;
        target.taken -= MIN(target.taken, account->bystander_samples);
        target.backup_samples = account->losses->backup;
        target.uncopied_samples = account->losses->uncopied;
        target.lost_tracepoints = account->losses->tracepoints;
        target.thinned = account->losses->thinned;
    }
    target.stream_bytes = account->footer ? account->footer->stream_bytes : account->stream_bytes;
    target.fault = find_fault(account, growing);
    return target;
}

void account_add_note(struct account *account, Pb__Target *target, const char *note)
{
    g_ptr_array_add(account->notes, (char *)note);
    target->notes = (char **)account->notes->pdata;
    target->n_notes = account->notes->len;
}
