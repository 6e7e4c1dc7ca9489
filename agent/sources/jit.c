// What JIT compilers have written about their code.
#include "agent/sources/source.h"

static int poll_files(void *state, const struct poll_context *context)
{
    (void)state;
    tasks_follow_code(recorder_tasks(context->recorder), context->is_last);
    return POLL_IDLE_MS;
}

const struct polled_kind jit_source = {.precedes_samples = true, .poll = poll_files};
