#include "host/analysis/knobs.h"

#include <math.h>

#include "host/base/choice.h"
#include "host/base/text.h"
#include "proto/clock.h"
#include "proto/format.h"
#include "proto/snapshot.h"

char *knob_describe(const struct knob *knob, const char *fallback)
{
    return g_strdup_printf("%s Takes %s (%s).", knob->help, knob->values,
                           *fallback ? fallback : "none");
}

bool knobs_set_flag(protobuf_c_boolean *flag, const char *value)
{
    bool is_on = false, valid = text_to_bool(value, &is_on);
    *flag = is_on;
    return valid;
}

static bool set_interval(Pb__Start *start, const char *value)
{
    double interval_ms;
    if (!text_to_number(value, &interval_ms) || interval_ms < 0.01 || interval_ms > 1000)
        return false;
    start->interval_is_chosen = start->interval_ns != 0; // the default is set first
    start->interval_ns = llround(interval_ms * NS_PER_MS);
    return true;
}

const struct knob knob_sampling_interval = {
    "sampling-interval", "milliseconds from 0.01 to 1000", "1",
    "The CPU time between a thread's samples. The ptrace sampler's default is 10.", set_interval};

static bool set_stacks(Pb__Start *start, const char *value)
{
    return knobs_set_flag(&start->stacks, value);
}

const struct knob knob_enable_stack_collection = {"enable-stack-collection", "true or false",
                                                  "true", "Whether samples have call stacks.",
                                                  set_stacks};

static bool set_stack_size(Pb__Start *start, const char *value)
{
    guint64 bytes = 0;
    bool valid = g_ascii_string_to_unsigned(value, 10, 0, SNAPSHOT_MAX_STACK_BYTES, &bytes, NULL);
    start->stack_bytes = bytes;
    return valid;
}

const struct knob knob_stack_size = {
    "stack-size", "bytes from 0 to 65536", "0",
    "How much of a stack the kernel copies; 0 is as much as the target affords.", set_stack_size};

static bool set_stack_data(Pb__Start *start, const char *value)
{
    start->full_stack_data = g_ascii_strcasecmp(value, "full") == 0;
    return start->full_stack_data || g_ascii_strcasecmp(value, "scrubbed") == 0;
}

const struct knob knob_stack_data = {
    "stack-data", "scrubbed or full", "scrubbed",
    "Scrubbed sends only addresses of code and stack. Full sends the application's data too.",
    set_stack_data};

static bool set_sampling_mode(Pb__Start *start, const char *value)
{
    start->hardware = g_ascii_strcasecmp(value, "hw") == 0;
    return start->hardware || g_ascii_strcasecmp(value, "sw") == 0;
}

const struct knob knob_sampling_mode = {"sampling-mode", "sw or hw", "sw",
                                        "Whether the kernel's clock or the CPU's cycle counter "
                                        "drives sampling. Without a usable counter, "
                                        "the clock does.",
                                        set_sampling_mode};

static bool set_sampler(Pb__Start *start, const char *value)
{
    static const char *const names[] = {"auto", "perf", "ptrace", NULL};
    int index = choice_find("sampler", value, names, NULL);
    start->sampler = MAX(index, 0);
    return index >= 0;
}

const struct knob knob_sampler = {"sampler", "auto, perf or ptrace", "auto",
                                  "Auto uses perf events, and ptrace where those are refused.",
                                  set_sampler};

static bool set_annotations(Pb__Start *start, const char *value)
{
    return knobs_set_flag(&start->annotations, value);
}

const struct knob knob_enable_user_tasks = {
    "enable-user-tasks", "true or false", "true",
    "Whether a launched application's ITT calls are followed: tasks, frames, markers and pauses.",
    set_annotations};

static bool set_openmp(Pb__Start *start, const char *value)
{
    bool is_on = false, valid = text_to_bool(value, &is_on);
    start->sources = is_on ? start->sources | AGENT_OPENMP : start->sources & ~AGENT_OPENMP;
    return valid;
}

const struct knob knob_analyze_openmp = {"analyze-openmp", "true or false", "true",
                                         "Whether the probe is preloaded to time OpenMP regions.",
                                         set_openmp};
