#include "host/analysis/recorder.h"

#include <inttypes.h>

#include "host/query/select/triggers.h"
#include "proto/flight.h"

enum {
    MAX_CRASHES = 5
};

static bool is_crash_of_thread(const Pb__Recorder__Trigger *trigger)
{
    return trigger->kind == PB__TRIGGER_RULE__KIND__CRASH && trigger->tid;
}

static void tell_crash(const struct profile *profile, const struct trigger *trigger,
                       GPtrArray *findings)
{
    uint32_t stack = trigger->facts->stack;
    if (!stack) {
        findings_add(
            findings, "crash",
            "Trigger %u is a crash whose stack cannot be unwound, as after it was overwritten: %s.",
            trigger->number, trigger->facts->detail);
        return;
    }
    struct query query = {.profile = profile};
    const char *top =
        profile_function(profile, profile_frame(profile, query_leaf_frame(&query, stack))->function)
            ->name;
    bool is_wild = g_str_equal(top, FUNCTION_INVALID) && profile_stack(profile, stack)->caller;
    query.stack_mode = STACK_USER_ONLY;
    const struct profile_frame *frame = profile_frame(
        profile, query_leaf_frame(&query, is_wild ? profile_stack(profile, stack)->caller : stack));
    g_autofree char *file = g_path_get_basename(profile->source_files->pdata[frame->source_file]),
                    *line = frame->line ? g_strdup_printf(" (%s:%u)", file, frame->line) : NULL;
    findings_add(findings, "crash", "Trigger %u is a crash in %s%s%s: %s.", trigger->number,
                 profile_function(profile, frame->function)->name, line ?: "",
                 is_wild ? ", which called an invalid address" : "", trigger->facts->detail);
}

static void tell_window(const struct profile *profile, const struct profile_target *window,
                        GPtrArray *findings)
{
    const Pb__Recorder *facts = window->facts->recorder;
    g_autofree char *where = triggers_name_window(profile, window);
    if (facts->is_unfinished)
        findings_add(findings, "unfinished-window",
                     "%sThe moment after the last trigger was not saved. Either the recorder was "
                     "still taking it, and another fetch will bring it, or the target went down.",
                     where);
    if (facts->lacked_memory)
        findings_add(findings, "short-window",
                     "%sThe recorder's memory did not hold all the seconds of -ring-buffer. For "
                     "more of them, raise -knob sampling-interval or record fewer sources.",
                     where);
}

// Each window knows how many had fired since its recorder began.
static void tell_missing(const struct profile *profile, GPtrArray *findings)
{
    uint64_t fired = 0, listed = 0;
    for (size_t i = 0; i < profile->targets->len; i++) {
        const Pb__Target *own = profile_target(profile, i)->facts,
                         *next = i + 1 < profile->targets->len
                                     ? profile_target(profile, i + 1)->facts
                                     : NULL;
        listed += own->recorder ? own->recorder->n_triggers : 0;
        fired +=
            own->recorder && (!next || next->host_ns != own->host_ns) ? own->recorder->fired : 0;
    }
    if (fired <= listed)
        return;
    findings_add(findings, "missing-triggers",
                 "Of the %" PRIu64 " triggers up to the last window, %" PRIu64
                 " %s not here. The target keeps only as many windows as -trigger-count says. And "
                 "a trigger that keeps firing is listed only a few times in a window, and then "
                 "opens one window a minute. If yours does, raise its limit, so that only the "
                 "worst cases fire.",
                 fired, fired - listed, fired - listed == 1 ? "is" : "are");
    findings_mark_whole_run(findings, findings->len - 1);
}

bool recorder_find(const struct query *query, GPtrArray *findings)
{
    const struct profile *profile = query->profile;
    g_autoptr(GArray) triggers = triggers_select(query);
    for (size_t i = triggers->len, count = 0; i-- > 0 && count < MAX_CRASHES;)
        if (is_crash_of_thread(g_array_index(triggers, struct trigger, i).facts) && ++count)
            tell_crash(profile, &g_array_index(triggers, struct trigger, i), findings);
    bool has_data = false;
    for (size_t i = 0; i < profile->targets->len; i++) {
        const struct profile_target *target = profile_target(profile, i);
        has_data |= !profile_awaits_window(target);
        if (profile_has_window(target) && query_overlaps(query, target))
            tell_window(profile, target, findings);
    }
    tell_missing(profile, findings);
    if (!has_data)
        findings_add(
            findings, "no-window",
            "The result has no samples, because it has no window: no trigger has fired, or "
            "its window could not be saved, or it has yet to be brought here with sonde command "
            "fetch.");
    return has_data;
}
