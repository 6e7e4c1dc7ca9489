// Profiles that a test fills in by hand.
#pragma once

#include "host/base/message.h"
#include "host/profile/profile.h"
#include "host/profile/spans.h"

#define MS INT64_C(1000000)

// Each has one frame, of a function of its own.
enum {
    STACK_F = 1,
    STACK_UNSAMPLED,
};

#define APPEND(table, type, ...) g_array_append_vals(table, &(struct type){__VA_ARGS__}, 1)

static inline struct profile *made_profile_new(const char *metric)
{
    struct profile *profile = profile_new();
    APPEND(profile->metrics, metric, .name = metric, .unit = PB__METRIC__UNIT__NANOSECONDS);
    const char *names[] = {"f", FUNCTION_UNSAMPLED};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        APPEND(profile->stacks, profile_stack, .location = profile->locations->len);
        APPEND(profile->locations, profile_location, profile->frames->len, 1);
        APPEND(profile->frames, profile_frame, .function = profile->functions->len);
        APPEND(profile->functions, profile_function, .name = names[i], .full_name = names[i]);
    }
    return profile;
}

// With one thread, which the samples that follow belong to. Returns its pauses.
static inline GArray *made_profile_add_machine(struct profile *profile, uint32_t cpus,
                                               int64_t end_ns)
{
    Pb__Target facts = PB__TARGET__INIT;
    facts.cpu_count = cpus;
    uint32_t row = profile->targets->len;
    APPEND(profile->targets, profile_target, message_copy(&facts.base), "", row, 0, end_ns,
           spans_new(), NULL);
    APPEND(profile->processes, profile_process, .target = row);
    APPEND(profile->threads, profile_thread, .process = row, .end_ns = end_ns);
    return profile_target(profile, row)->pauses;
}

static inline void made_profile_add(struct profile *profile, struct profile_sample sample)
{
    sample.thread = profile->threads->len - 1;
    g_array_append_val(profile->samples, sample);
}
