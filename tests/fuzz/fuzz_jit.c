// Perf maps and jitdumps, from their bytes to the names in a profile. The input is a trace, in
// which TRACE_RUN forks a process and any kind that is not of generated code samples its value.
#include <unistd.h>

#include "host/finalize/jit.h"
#include "tests/fuzz/fuzz.h"

static bool locate(void *context, uint64_t runtime_addr, struct code_place *place)
{
    (void)context;
    *place = (struct code_place){.addr = runtime_addr, .module = MODULE_ANONYMOUS};
    return runtime_addr;
}

static void fork_process(struct jit *jit, struct finalize_context *context,
                         const struct trace_record *record)
{
    Pb__Event event = PB__EVENT__INIT;
    event.kind = PB__EVENT__KIND__FORK;
    event.pid = event.tid = record->values[0];
    event.parent_pid = event.parent_tid = record->tid;
    threads_take_event(context->threads, &event);
    jit_take_event(jit, &event);
}

static void sample(struct jit *jit, struct finalize_context *context,
                   const struct trace_record *record)
{
    struct unwind_process plain = {.locate = locate};
    struct unwind_process process =
        jit_enter(jit, &plain, threads_find(context->threads, record->tid), record->time_ns);
    struct unwind_frame frame = {.runtime_addr = record->values[0]};
    if (process.locate(process.context, frame.runtime_addr, &frame.place))
        stacks_push_user(context->stacks, 0, &frame);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int out_fd = fuzz_file(NULL, 0);
    struct finalize_context context = {builder_new(out_fd),
                                       .modules = modules_new(NULL, (struct fetcher){0})};
    context.threads = threads_new(context.builder);
    context.stacks = stacks_new(context.builder, context.modules);
    struct jit *jit = jit_new(&context);
    struct cursor in = cursor_over(data, size, false);
    struct trace_state state = {0};
    for (struct trace_record record; trace_decode(&state, &in, &record);) {
        // A copy, so that ASan sees a read beyond the text.
        g_autofree char *text = g_memdup2(record.text, record.text_bytes);
        record.text = text ?: "";
        if (record.kind == TRACE_CODE || record.kind >= TRACE_PERF_MAP)
            jit_take_record(jit, &record);
        else if (record.kind == TRACE_RUN)
            fork_process(jit, &context, &record);
        else
            sample(jit, &context, &record);
    }
    jit_finish(jit);
    FUZZ_CHECK(builder_finish(context.builder, &(Pb__Target)PB__TARGET__INIT));
    jit_free(jit);
    stacks_free(context.stacks);
    threads_free(context.threads);
    builder_free(context.builder);
    modules_free(context.modules);
    close(out_fd);
    return 0;
}
