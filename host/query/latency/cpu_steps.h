// Divides a time on one CPU into steps: who ran there and in what code, interrupts, and idling.
#pragma once

#include "host/base/pair_map.h"
#include "host/query/latency/history.h"
#include "host/query/latency/step.h"

struct tracing {
    const struct profile *profile;
    const struct profile_target *target;
    struct history *history;
    uint32_t thread;                  // whose path it is
    struct pair_map *usual_megahertz; // by that thread and a CPU
    GArray *steps;                    // so far
};

// Appends a step, or lengthens the last if that is alike.
void cpu_steps_add(const struct tracing *tracing, const struct step *step);

// Each appends steps that cover the time of `like`, and are otherwise like it.

// Of a thread that runs, in that row.
void cpu_steps_running(const struct tracing *tracing, struct step like,
                       const struct state_row *row);

// Of one that is ready. With a row of a wait, that is only inferred.
void cpu_steps_ready(const struct tracing *tracing, struct step like, const struct state_row *row);

// Of one whose timer is due, and has yet to fire.
void cpu_steps_late_timer(const struct tracing *tracing, struct step like,
                          const struct state_row *wait);
