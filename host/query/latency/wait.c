#include "host/query/latency/wait.h"

#include "host/query/latency/distribution.h"
#include "proto/format.h"

int wait_compare(const void *a, const void *b)
{
    const struct wait *first = a, *second = b;
    return distribution_compare(&first->begin_ns, &second->begin_ns)
               ?: distribution_compare(&first->end_ns, &second->end_ns);
}

bool sync_object_is(const struct profile *profile, uint32_t label, const char *kind)
{
    return g_str_equal(profile_label(profile, label)->detail, kind);
}

bool sync_object_is_lock(const struct profile *profile, uint32_t label)
{
    return sync_object_is(profile, label, "Mutex") ||
           sync_object_is(profile, label, "Read-Write Lock");
}

bool wait_is_unheard(const struct profile *profile, const struct state_row *row)
{
    uint32_t waker = profile_tags(profile, row->tags)->labels[PB__TAGS__KIND__WAKER];
    return g_str_equal(profile_label(profile, waker)->name, FUNCTION_UNKNOWN);
}

const char *wait_function_at(const struct profile *profile, uint32_t stack)
{
    const struct profile_location *location =
        profile_location(profile, profile_stack(profile, stack)->location);
    return profile_function(profile, profile_frame(profile, location->first_frame)->function)->name;
}
