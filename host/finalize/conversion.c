#include "host/finalize/conversion.h"

#include <errno.h>
#include <inttypes.h>

#include "host/base/memory_limit.h"
#include "host/finalize/bare_stack.h"
#include "host/finalize/dispatch.h"
#include "host/finalize/jit.h"
#include "host/finalize/replay.h"
#include "host/finalize/side_stacks.h"
#include "host/finalize/stack_gap.h"
#include "host/finalize/tables/account.h"
#include "host/result/frame_file.h"
#include "host/unwind/guess/landmark.h"
#include "proto/channel.h"
#include "proto/clock.h"
#include "proto/format.h"

struct conversion {
    struct conversion_tools tools;
    struct frame_reader *reader;
    uint32_t next_sequence;
    bool has_gap; // since the last batch
    struct account *account;
    struct replay *replay; // NULL until the agent's greeting
    struct finalize_context context;
    struct dispatch *dispatch; // NULL until it is known what was recorded
    struct jit *jit;
    struct side_stacks *side;
    struct pair_map calls;
    uint64_t checked_ns;
    struct unwind_stack user;
    struct stack_gap gap;
};

struct conversion *conversion_new(int in_fd, int out_fd, struct conversion_tools tools,
                                  struct fetcher fetcher)
{
    struct conversion *conversion = g_new0(struct conversion, 1);
    conversion->tools = tools;
    conversion->reader = frame_reader_new(in_fd, &pb__packet__descriptor);
    conversion->context.account = conversion->account = account_new();
    conversion->context.modules = modules_new(tools.store, fetcher);
    conversion->context.builder = builder_new(out_fd);
    conversion->context.threads = threads_new(conversion->context.builder);
    conversion->context.stacks =
        stacks_new(conversion->context.builder, conversion->context.modules);
    conversion->jit = jit_new(&conversion->context);
    conversion->side = side_stacks_new(&conversion->context, conversion->tools.unwinder);
    return conversion;
}

void conversion_free(struct conversion *conversion)
{
    if (!conversion)
        return;
    dispatch_free(conversion->dispatch);
    side_stacks_free(conversion->side);
    jit_free(conversion->jit);
    pair_map_release(&conversion->calls);
    pair_map_release(&conversion->gap.calls);
    stacks_free(conversion->context.stacks);
    threads_free(conversion->context.threads);
    builder_free(conversion->context.builder);
    replay_free(conversion->replay);
    modules_free(conversion->context.modules);
    account_free(conversion->account);
    frame_reader_free(conversion->reader);
    g_free(conversion);
}

static void ensure_sources(struct conversion *conversion)
{
    conversion->dispatch = conversion->dispatch ?: dispatch_new(&conversion->context);
}

// What was converted so far is kept.
static void refuse_rest(struct conversion *conversion, char *reason)
{
    g_free(conversion->account->refusal);
    conversion->account->refusal = reason;
    if (conversion->replay)
        replay_break(conversion->replay);
}

// Once in each tick of the kernel's clock, in which memory can grow by only some megabytes.
static void check_memory(struct conversion *conversion)
{
    uint64_t now_ns = clock_read_ns(CLOCK_MONOTONIC_COARSE);
    if (now_ns == conversion->checked_ns)
        return;
    conversion->checked_ns = now_ns;
    if (!memory_limit_allows(builder_memory_bytes(conversion->context.builder)))
        refuse_rest(
            conversion,
            g_strdup_printf(
                "the rest of the recording would take more than %" PRIu64
                " MB of memory. If this machine has more to spare, set " MEMORY_LIMIT_VARIABLE
                " and run sonde finalize",
                memory_limit_bytes() / 1000000));
}

static void take_event(void *context, const Pb__Event *event)
{
    struct conversion *conversion = context;
    dispatch_event(conversion->dispatch, event);
    jit_take_event(conversion->jit, event);
    check_memory(conversion);
    if (replay_mapping_count(conversion->replay, event->pid) > REPLAY_MAX_MAPPINGS)
        refuse_rest(conversion, g_strdup_printf("process %u has more than %d executable mappings, "
                                                "which is more than sonde follows",
                                                event->pid, REPLAY_MAX_MAPPINGS));
}

static void take_trace(void *context, const struct trace_record *record,
                       const struct unwind_process *process, const struct address_space *code)
{
    struct conversion *conversion = context;
    if (record->kind == TRACE_STACK_GAP)
        stack_gap_take(&conversion->gap, record);
    jit_take_record(conversion->jit, record);
    side_stacks_take_record(conversion->side, record, process);
    dispatch_record(conversion->dispatch, &(struct source_record){record, process, .code = code});
    check_memory(conversion);
}

static bool is_in_exit(const struct code_place *place)
{
    const char *name = place->binary ? binary_symbol_at(place->binary, place->addr) : NULL;
    return name && (g_str_has_suffix(name, "_exit") || g_str_equal(name, "_Exit"));
}

// Kernel threads have no user stack. Nor has a task that the kernel is loading a program into, or
// whose memory it is freeing, although its old registers are still there.
static bool is_kernel_only(const struct sample *sample, const struct thread *thread,
                           const struct unwind_stack *user)
{
    if (!sample->kernel_count || user->whole)
        return false;
    if (!user->count)
        return !sample->user.word_size || thread->in_exec;
    return !sample->user.word_count && is_in_exit(&user->frames[0].place);
}

// Generated code is known to keep frame pointers instead of tables.
static bool has_guess(const struct unwind_stack *user)
{
    for (unsigned i = 0; i < user->count; i++)
        if (user->frames[i].guessed && (!i || user->frames[i - 1].place.module != MODULE_JIT))
            return true;
    return false;
}

// For a stack that the kernel walked by frame pointers, or of which only the PC is known.
static void take_imported_frames(const struct imported_sample *imported,
                                 const struct unwind_process *process, struct unwind_stack *user)
{
    unwind_follow_chain(process, imported->frame_addrs, imported->frame_count, user);
    const struct code_place *last = user->count ? &user->frames[user->count - 1].place : NULL;
    user->whole =
        last && last->binary && landmark_is_root_name(binary_symbol_at(last->binary, last->addr));
}

static void take_sample(void *context, const Pb__Batch *batch, const struct sample *sample,
                        const struct unwind_process *plain, const struct address_space *code)
{
    struct conversion *conversion = context;
    const struct imported_sample *imported = replay_imported(conversion->replay);
    const struct trace_record *role = replay_role(conversion->replay);
    if (imported && imported->metric >= builder_count(conversion->context.builder, TABLE_METRICS)) {
        conversion->account->damaged = true;
        return;
    }
    struct thread *thread = threads_find(conversion->context.threads, sample->tid);
    struct unwind_process named = jit_enter(conversion->jit, plain, thread, sample->time_ns),
                          *process = &named;
    struct unwind_stack *user = &conversion->user;
    user->count = user->whole = user->met_missing = 0;
    user->helper = NULL;
    if (process->arch)
        stack_gap_walk(&conversion->gap, conversion->tools.unwinder, process, &sample->user, user);
    else if (imported)
        take_imported_frames(imported, process, user);
    conversion->gap.offset = 0;
    if (role && role->values[0] == STACK_OF_CRASH && process->arch && !user->count)
        unwinder_walk_from_wild_call(conversion->tools.unwinder, process, &sample->user, user);
    if (role && role->values[0] == STACK_OF_WAIT)
        bare_stack_complete(conversion->tools.unwinder, process, &sample->user, &conversion->calls,
                            user);
    thread->in_exec &= !user->whole;
    bool kernel_only = is_kernel_only(sample, thread, user);
    bool is_whole = dispatch_sample(
        conversion->dispatch,
        &(struct unwound){batch, sample, imported, role, thread, user, code,
                          .is_kernel_only = kernel_only,
                          .side_stack = side_stacks_join(conversion->side, sample, process, user)});
    struct account *account = conversion->account;
    bool counts = !threads_is_bystander(conversion->context.threads, thread);
    account->samples += counts;
    account->bystander_samples += !counts;
    account->guessed_stacks += counts && !kernel_only && has_guess(user);
    account->whole_stacks += counts && is_whole;
    account->last_time_ns = MAX(account->last_time_ns, sample->time_ns);
    check_memory(conversion);
}

// What threads did since the last record is unknown.
static void end_gap(struct conversion *conversion, uint64_t time_ns)
{
    struct trace_record record = {TRACE_RESUME, .time_ns = time_ns, .text = ""};
    dispatch_record(conversion->dispatch, &(struct source_record){.record = &record});
}

static void take_batch(struct conversion *conversion, const Pb__Batch *batch)
{
    if (conversion->has_gap && conversion->replay) {
        replay_break(conversion->replay);
        account_note_gap(conversion->account, batch);
    }
    if (conversion->replay)
        ensure_sources(conversion);
    if (conversion->has_gap && conversion->replay && batch->segment_start_ns)
        end_gap(conversion, batch->segment_start_ns);
    for (size_t i = 0; i < batch->n_kernel_symbols; i++)
        stacks_add_kernel_symbol(conversion->context.stacks, batch->kernel_symbols[i]);
    conversion->has_gap = !conversion->replay || !replay_batch(conversion->replay, batch);
    conversion->account->damaged |= conversion->has_gap;
}

bool conversion_step(struct conversion *conversion, bool growing)
{
    const Pb__Packet *packet = frame_reader_next(conversion->reader, growing);
    if (!packet)
        return false;
    const struct frame *frame = frame_reader_frame(conversion->reader);
    if (frame->stream == STREAM_SAMPLES) {
        conversion->has_gap |= frame->sequence != conversion->next_sequence;
        conversion->next_sequence = frame->sequence + 1;
        conversion->account->stream_bytes += frame->size;
    }
    if (conversion->account->refusal && packet->kind_case != PB__PACKET__KIND_END &&
        packet->kind_case != PB__PACKET__KIND_FOOTER)
        return true;
    account_take(conversion->account, packet);
    if (packet->kind_case == PB__PACKET__KIND_HEADER)
        modules_take_header(conversion->context.modules, packet->header);
    if (packet->kind_case == PB__PACKET__KIND_HELLO && !conversion->replay)
        conversion->replay =
            replay_new(conversion->context.modules, packet->hello,
                       (struct replay_listener){take_event, take_sample, conversion, take_trace});
    if (packet->kind_case == PB__PACKET__KIND_BATCH)
        take_batch(conversion, packet->batch);
    if (conversion->account->started)
        check_memory(conversion);
    return true;
}

bool conversion_finish(struct conversion *conversion, bool growing, GError **error)
{
    while (conversion_step(conversion, growing))
        continue;
    struct account *account = conversion->account;
    account->damaged |= frame_reader_damage(conversion->reader) > 0;
    if (account->header && account->header->format > RESULT_FORMAT)
        return error_fail(error,
                          "it has format %u, from sonde %s. Use that version or a later one.",
                          account->header->format, account->header->sonde_version);
    if (!account_is_usable(account))
        return error_fail(error, "%s",
                          growing ? "the collection has not started yet. Try again in a moment."
                                  : "its beginning is missing or damaged. Collect it again.");
    Pb__Target target = account_describe(account, growing);
    target.search_paths = conversion->tools.search_paths;
    target.n_search_paths = g_strv_length(target.search_paths);
    ensure_sources(conversion);
    if (conversion->has_gap)
        end_gap(conversion, target.end_ns);
    stacks_name_kernel(conversion->context.stacks, conversion->tools.store, account->hello);
    jit_finish(conversion->jit);
    dispatch_finish(conversion->dispatch, &target);
    stacks_note_gaps(conversion->context.stacks);
    return builder_finish(conversion->context.builder, &target) ||
           error_fail(error, "cannot write its profile: %s.", g_strerror(errno));
}
