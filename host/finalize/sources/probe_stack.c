#include "host/finalize/sources/probe_stack.h"

#include "host/base/runtime.h"

struct probe_stack probe_stack_of(const struct finalize_context *context,
                                  const struct sample *sample, const struct unwind_stack *user)
{
    unsigned first = 0;
    while (first < user->count &&
           (user->frames[first].place.module == user->frames[0].place.module ||
            runtime_is_openmp(modules_name(context->modules, user->frames[first].place.module))))
        first++;
    return (struct probe_stack){
        sample->time_ns, sample->tid,
        first < user->count ? stacks_intern_user(context->stacks, user, first) : 0};
}
