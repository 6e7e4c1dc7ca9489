// What takes the samples: perf events where the kernel allows them, and otherwise ptrace.
#pragma once

#include "agent/os/system.h"
#include "agent/process/scope.h"
#include "agent/sources/probes.h"

// All is borrowed.
struct sampler_setup {
    struct recorder *recorder;
    struct scope *scope;
    const Pb__Start *start;
    uint32_t app_pid;          // if not 0, it waits to call exec, and its sampling starts then
    const struct buffer *pids; // to attach to; they are sampled once that is switched on
    struct probes *probes;     // may be NULL; the sampler drains them among its own records
};

enum {
    SAMPLER_MAX_NOTES = 6,
    LOOK_OFTEN_MS = 5,
    OVERVIEW_MS = 500, // for which the agent may sleep, where it is to leave an idle machine alone
};

// The first member of each kind of sampler.
struct sampler {
    const struct sampler_kind *kind;
    Pb__Started started; // what was really opened, and what had to be given up
    char *notes[SAMPLER_MAX_NOTES];
    bool sees_crashes;
    bool is_flushing; // the next drain is to send all sums, though sampling goes on
    bool looks_often; // the next drain is due in LOOK_OFTEN_MS at the latest
};

struct sampler_kind {
    void (*release)(struct sampler *sampler);
    void (*watch)(const struct sampler *sampler, struct poll_set *set);
    // Hands everything up to now to the recorder, in the order in which it happened. Returns how
    // many milliseconds may pass until the next call.
    int (*drain)(struct sampler *sampler);
    // Starts or stops taking samples. Threads and mappings are followed regardless.
    void (*set_on)(struct sampler *sampler, bool on);
    // After stopping: drains, and settles the losses.
    void (*finish)(struct sampler *sampler);
};

struct sampler *sampler_new(const struct sampler_setup *setup, struct problem *problem);
void sampler_free(struct sampler *sampler);

// For the kinds.
void sampler_init(struct sampler *sampler, const struct sampler_kind *kind, char *name);
__attribute__((format(printf, 2, 3))) void sampler_note(struct sampler *sampler, const char *format,
                                                        ...);
bool sampler_wants_cpu(const Pb__Start *start, uint32_t cpu);

struct sampler *perf_sampler_new(const struct sampler_setup *setup, struct problem *problem);
struct sampler *ptrace_sampler_new(const struct sampler_setup *setup, struct problem *problem);

// With 0, whether ptrace is allowed at all.
bool ptrace_may_trace(uint32_t pid, struct problem *problem);
