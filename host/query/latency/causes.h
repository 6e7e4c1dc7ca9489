// Names the largest part of a critical path's excess over the usual ones.
#pragma once

#include "host/query/latency/step.h"

enum cause {
    CAUSE_UNKNOWN,
    CAUSE_OWN_WORK,
    CAUSE_PREEMPTED,
    CAUSE_LOCK,
    CAUSE_INVERSION,
    CAUSE_WAITING,
    CAUSE_INTERRUPT,
    CAUSE_LATE_TIMER,
    CAUSE_IO,
    CAUSE_PAGE_FAULT,
    CAUSE_THROTTLED,
    CAUSES,
};

#define NO_FRAME UINT32_MAX

// As reports spell it.
const char *cause_name(enum cause cause);

// Whom and what a step is charged to.
struct blame {
    enum cause cause;
    uint32_t thread, frame; // or NO_THREAD and NO_FRAME
    const char *name;       // as in the step, or NULL
};

struct blame causes_blame(const struct profile *profile, const struct step *step);

// The frame that a step's own thread is charged with, or NO_FRAME.
uint32_t causes_frame(const struct profile *profile, const struct step *step);

// Joins the neighbours that differ only in their stacks below that frame. The longest gives its
// own.
void causes_join_steps(const struct profile *profile, GArray *steps);

// The time of some paths, by what it is charged to.
struct tally;

struct tally *tally_new(void);
void tally_free(struct tally *tally);
DEFINE_OWNED(tally)

void tally_add(struct tally *tally, const struct profile *profile, const GArray *steps);

struct explanation {
    struct blame blame;
    struct step step;              // the longest that is charged so
    int64_t excess_ns;             // of the cause and the thread, over the usual
    int64_t function_ns, cause_ns; // the same of only that function, and of the whole cause
    int64_t sonde_ns;              // for which sonde's own threads were on the path
};

struct explanation causes_explain(const struct profile *profile, const GArray *steps,
                                  const struct tally *usual);
