#include "host/finalize/side_stacks.h"

#include "host/base/pair_map.h"
#include "host/unwind/rules/arch.h"
#include "host/unwind/rules/registers.h"
#include "proto/format.h"

enum {
    // How many other samples may borrow a matching one's native frames, and how many samples that
    // lost their own are remembered. More would let a few samples stand for a long time. In calls
    // of 0.2 ms, about one sample in 25 matches.
    LOANS = 128,
    SPARES = 32,
    ANY_CALL = 1 << 16, // in place of a call's number: the line's latest
    MAX_GO_WORDS = 4096,
    GO_STACK_ADDR = 1 << 30, // any will do
};

struct side_frame {
    uint32_t stack; // 0 for a function
    bool is_python, is_truncated;
    struct source_frame function;
    // Go's. One with a distance gets its stack when a sample first needs it.
    uint64_t return_addr;
    uint32_t caller, distance_words;
    bool calls_clock;
};

// The native function that the interpreter has called.
struct entry {
    uint32_t module;
    const char *name; // NULL in the kernel, and if it has none
};

// The last sample that was known to be in one call to native code.
struct call {
    uint32_t stack, loans;
    struct entry entry;
};

struct side_stacks {
    const struct finalize_context *context;
    struct side_frame *frames; // by number
    struct pair_map call_rows;
    GArray *calls;
    struct pair_map spares; // by entry: samples in it that were not shown with their native frames
    struct unwinder *unwinder;
    struct trace_record next; // the TRACE_SIDE_STACK of the next sample, or zeros
};

struct side_stacks *side_stacks_new(const struct finalize_context *context,
                                    struct unwinder *unwinder)
{
    struct side_stacks *side = g_new0(struct side_stacks, 1);
    side->context = context;
    side->unwinder = unwinder;
    side->calls = g_array_new(false, true, sizeof(struct call));
    return side;
}

void side_stacks_free(struct side_stacks *side)
{
    if (!side)
        return;
    pair_map_release(&side->call_rows);
    pair_map_release(&side->spares);
    g_array_unref(side->calls);
    g_free(side->frames);
    g_free(side);
}

static struct side_frame *frame_at(struct side_stacks *side, uint64_t number)
{
    side->frames = side->frames ?: g_new0(struct side_frame, SIDE_FRAMES + 1);
    return &side->frames[number <= SIDE_FRAMES ? number : 0];
}

// Before Python 3.11 a method's name lacks its class, so only the line tells two apart. Many files
// are named __init__.py.
static struct side_frame read_function(const struct side_stacks *side,
                                       const struct trace_record *record)
{
    struct builder *builder = side->context->builder;
    g_autofree char *text = g_strndup(record->text, record->text_bytes);
    char *newline = strchrnul(text, '\n');
    const char *file = builder_text(builder, newline + !!*newline);
    *newline = '\0';
    g_autofree char *name = g_strconcat(FUNCTION_PYTHON, text, NULL),
                    *full_name =
                        g_strdup_printf("%s (%s:%u)", name, file, (uint32_t)record->values[1]);
    return (struct side_frame){
        .function = {builder_text(builder, name), builder_text(builder, full_name), file, file}};
}

static bool find_go(const struct code_place *place, struct go_frame *frame)
{
    return place->binary && binary_go_frame(place->binary, place->addr, frame);
}

// Go reads the clock on the system stack, through one of these, which has only one caller.
static bool is_clock(const char *name)
{
    return g_str_equal(name, "runtime.nanotime1") || g_str_equal(name, "time.now") ||
           g_str_has_prefix(name, "runtime.walltime");
}

static bool calls_clock(const struct code_place *place)
{
    struct source_frame frames[BINARY_MAX_INLINE_DEPTH];
    return place->binary && binary_resolve(place->binary, place->addr, frames) &&
           (g_strcmp0(frames->name, "runtime.nanotime") == 0 ||
            g_strcmp0(frames->name, "time.Now") == 0);
}

static struct side_frame truncated(const struct side_stacks *side)
{
    return (struct side_frame){stacks_push_marker(side->context->stacks, 0, FUNCTION_TRUNCATED),
                               .is_truncated = true};
}

static struct side_frame read_go_frame(struct side_stacks *side, const struct trace_record *record,
                                       const struct unwind_process *process)
{
    struct side_frame result = {.return_addr =
                                    record->values[3] & ((UINT64_C(1) << SIDE_DISTANCE_SHIFT) - 1),
                                .caller = record->values[1],
                                .distance_words = record->values[3] >> SIDE_DISTANCE_SHIFT};
    if (result.distance_words)
        return result;
    struct unwind_frame frame = {0};
    if (!result.return_addr ||
        !process->locate(process->context, result.return_addr - 1, &frame.place))
        return truncated(side);
    struct go_frame go;
    bool is_cut =
        !result.caller && !(find_go(&frame.place, &go) && g_str_equal(go.name, "runtime.goexit"));
    struct side_frame caller = is_cut ? truncated(side) : *frame_at(side, result.caller);
    result.stack = stacks_push_user(side->context->stacks, caller.stack, &frame);
    result.is_truncated = caller.is_truncated;
    result.calls_clock = calls_clock(&frame.place);
    return result;
}

static struct side_frame read_frame(struct side_stacks *side, const struct trace_record *record,
                                    const struct unwind_process *process)
{
    struct stacks *stacks = side->context->stacks;
    const struct side_frame *caller = frame_at(side, record->values[1]);
    struct source_frame function = frame_at(side, record->values[2])->function;
    function.line = record->values[3];
    if (!function.name)
        return read_go_frame(side, record, process);
    return (struct side_frame){
        stacks_push_script(stacks, caller->stack, MODULE_NAME_PYTHON, &function), .is_python = true,
        .is_truncated = caller->is_truncated};
}

void side_stacks_take_record(struct side_stacks *side, const struct trace_record *record,
                             const struct unwind_process *process)
{
    bool is_numbered = record->values[0] - 1 < SIDE_FRAMES;
    if (record->kind == TRACE_SIDE_FUNCTION && is_numbered)
        *frame_at(side, record->values[0]) = read_function(side, record);
    if (record->kind == TRACE_SIDE_FRAME && is_numbered)
        *frame_at(side, record->values[0]) = read_frame(side, record, process);
    if (record->kind == TRACE_SIDE_STACK)
        side->next = *record;
}

static bool is_interpreter(const struct code_place *place)
{
    const char *name = place->binary ? binary_symbol_at(place->binary, place->addr) : NULL;
    return name && g_str_has_prefix(name, "_PyEval_EvalFrameDefault");
}

// The sample's frames below `count`, less those of a module, and then the kernel's.
static uint32_t push_native(const struct side_stacks *side, uint32_t stack,
                            const struct sample *sample, const struct unwind_stack *user,
                            unsigned count, uint32_t hidden_module)
{
    while (count-- > 0)
        if (user->frames[count].place.module != hidden_module)
            stack = stacks_push_user(side->context->stacks, stack, &user->frames[count]);
    for (uint32_t i = sample->kernel_count; i-- > 0;)
        stack = stacks_push_kernel(side->context->stacks, stack, sample->kernel_addrs[i] - (i > 0));
    return stack;
}

static struct call *call_of(struct side_stacks *side, uint32_t stack, uint64_t number)
{
    bool added;
    uint32_t *row = pair_map_slot(&side->call_rows, stack, number, &added);
    if (added)
        *row = g_array_set_size(side->calls, side->calls->len + 1)->len - 1;
    return &g_array_index(side->calls, struct call, *row);
}

// The count of frames up to the first that `is_border` accepts, or 0 if there is none.
static unsigned count_native(const struct unwind_stack *user,
                             bool (*is_border)(const struct code_place *place))
{
    for (unsigned i = 0; i < user->count; i++)
        if (is_border(&user->frames[i].place))
            return i + 1;
    return 0;
}

// `count` frames end with the interpreter's.
static struct entry find_entry(const struct sample *sample, const struct unwind_stack *user,
                               unsigned count)
{
    uint32_t own = user->frames[count - 1].place.module;
    while (count-- > 0) {
        const struct code_place *place = &user->frames[count].place;
        if (place->module != own)
            return (struct entry){
                place->module, place->binary ? binary_symbol_at(place->binary, place->addr) : NULL};
    }
    return (struct entry){sample->kernel_count ? UINT32_MAX : own, NULL};
}

static uint32_t *spares_of(struct side_stacks *side, struct entry entry)
{
    bool added;
    uint32_t *count = pair_map_slot(&side->spares, entry.module, (uintptr_t)entry.name, &added);
    if (added)
        *count = 0;
    return count;
}

// Few samples match in a call that is shorter than the time between readings, so its other readings
// borrow from those. Each loan uses up a sample that really was in that native function, which
// therefore never gets more time than it took.
static uint32_t join_python(struct side_stacks *side, const struct trace_record *record,
                            const struct sample *sample, const struct unwind_stack *user)
{
    uint32_t stack = frame_at(side, record->values[0])->stack;
    unsigned count = count_native(user, is_interpreter);
    if (!count)
        return 0;
    struct entry entry = find_entry(sample, user, count);
    // Such a reading is of a moment when the lock was held, which native code may give up.
    if (record->values[1] == SIDE_OF_STAND_IN)
        return entry.module == user->frames[count - 1].place.module ? stack : 0;
    uint32_t matched = frame_at(side, record->values[2])->stack;
    if (record->values[2] && matched) {
        uint32_t hidden = user->frames[count - 1].place.module;
        struct call own = {push_native(side, matched, sample, user, count, hidden), LOANS, entry};
        *call_of(side, matched, record->values[3]) = own;
        *call_of(side, matched, ANY_CALL) = own;
        if (matched == stack)
            return own.stack;
    }
    uint32_t *spares = spares_of(side, entry);
    *spares = MIN(*spares + 1, SPARES);
    struct call *call = call_of(side, stack, record->values[1]);
    // The interpreter makes one call by different instructions, as it tunes the code.
    if (!call->stack && record->values[1])
        call = call_of(side, stack, ANY_CALL);
    spares = spares_of(side, call->entry);
    if (!call->loans || !*spares)
        return stack;
    call->loans--;
    --*spares;
    return call->stack;
}

// The kernel's chain may begin with some frames of the system stack, the last of which returns to
// the function that changed stacks.
static struct side_frame *skip_own(struct side_stacks *side, struct side_frame *first,
                                   const struct unwind_stack *user)
{
    struct side_frame *frame = first;
    for (unsigned i = 0; i <= user->count; i++, frame = frame_at(side, frame->caller))
        if (frame->return_addr - 1 == user->frames[user->count - 1].runtime_addr)
            return frame_at(side, frame->caller);
    return first;
}

// Before Go 1.21, runtime.systemstack has no frame record, so the chain lacks its caller. That is
// the function that the closure was written in. Returns 0 if it runs something else.
static uint32_t push_switcher(const struct side_stacks *side, uint32_t stack,
                              const struct unwind_stack *user)
{
    struct unwind_frame frame = user->frames[user->count - 2];
    frame.place.addr =
        frame.place.binary ? binary_go_parent(frame.place.binary, frame.place.addr) : 0;
    return frame.place.addr ? stacks_push_user(side->context->stacks, stack, &frame) : 0;
}

// The first word is where runtime.asmcgocall, or else its caller, returns to. With a link register,
// that lies at the bottom of the former's frame.
static void walk_words(struct side_stacks *side, struct side_frame *first,
                       const struct unwind_process *process, uint32_t switch_bytes)
{
    uint64_t addr = GO_STACK_ADDR;
    g_autofree struct stack_word *words = g_new(struct stack_word, MAX_GO_WORDS);
    struct snapshot snapshot = {8, addr + (process->arch->link == REGISTER_NONE ? 8 : switch_bytes),
                                .words = words};
    const struct side_frame *word = first;
    for (unsigned i = 0; word->distance_words && i < MAX_GO_WORDS; i++) {
        if (addr >= snapshot.sp)
            words[snapshot.word_count++] = (struct stack_word){addr, word->return_addr};
        addr += UINT64_C(8) * word->distance_words;
        word = frame_at(side, word->caller);
    }
    arch_set_pc(process->arch, &snapshot, first->return_addr - 1);
    g_autofree struct unwind_stack *walked = g_new(struct unwind_stack, 1);
    unwinder_walk(side->unwinder, process, &snapshot, walked);
    first->stack = stacks_intern_user(side->context->stacks, walked, 0);
    first->is_truncated = !walked->whole;
}

// Go's own unwinding ends where the thread has changed stacks. `frame` may be NULL.
static uint32_t join_go(struct side_stacks *side, const struct trace_record *record,
                        struct side_frame *frame, const struct sample *sample,
                        const struct unwind_process *process, struct unwind_stack *user)
{
    struct go_frame last;
    if (!user->count || !find_go(&user->frames[user->count - 1].place, &last))
        return 0;
    user->whole &= !last.hides_callers;
    bool is_chain = !record->values[2];
    uint32_t stack = 0;
    if (g_str_equal(last.name, "runtime.asmcgocall")) {
        if (frame && frame->distance_words && !frame->stack && process->arch)
            walk_words(side, frame, process, last.size_bytes);
        stack = frame && (!is_chain || record->values[1]) ? frame->stack : 0;
    } else if (is_clock(last.name)) {
        frame = frame && is_chain ? skip_own(side, frame, user) : NULL;
        stack = frame && frame->calls_clock ? frame->stack : 0;
    } else if (g_str_equal(last.name, "runtime.systemstack") && frame && is_chain &&
               user->count > 1) {
        frame = skip_own(side, frame, user);
        stack = frame->stack && !last.size_bytes ? push_switcher(side, frame->stack, user)
                                                 : frame->stack;
    }
    if (!stack)
        return 0;
    user->whole = !frame->is_truncated;
    return push_native(side, stack, sample, user, user->count, UINT32_MAX);
}

uint32_t side_stacks_join(struct side_stacks *side, const struct sample *sample,
                          const struct unwind_process *process, struct unwind_stack *user)
{
    struct trace_record record = side->next;
    side->next.kind = 0;
    struct side_frame *frame = record.kind == TRACE_SIDE_STACK && record.tid == sample->tid
                                   ? frame_at(side, record.values[0])
                                   : NULL;
    if (frame && frame->is_python) {
        uint32_t stack = join_python(side, &record, sample, user);
        user->whole = stack ? !frame->is_truncated : user->whole;
        return stack;
    }
    return join_go(side, &record, frame, sample, process, user);
}
