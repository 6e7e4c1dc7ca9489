// The settings of -knob. Analyses share most of them.
#pragma once

#include <stdbool.h>

#include "proto/wire.pb-c.h"

struct knob {
    const char *name;
    const char *values;   // what it takes, as a phrase
    const char *fallback; // the default
    const char *help;
    bool (*set)(Pb__Start *start, const char *value); // fails for a value that it does not take
};

// Its help, values and default, for g_free.
char *knob_describe(const struct knob *knob, const char *fallback);

// What `set` does for a knob that is true or false.
bool knobs_set_flag(protobuf_c_boolean *flag, const char *value);

extern const struct knob knob_sampling_interval, knob_enable_stack_collection, knob_stack_size,
    knob_stack_data, knob_sampling_mode, knob_sampler, knob_enable_user_tasks, knob_tracepoints,
    knob_analyze_openmp;
