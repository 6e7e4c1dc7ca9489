// The share of the CPUs' time that is spent in each idle state.
#include "host/finalize/sources/system/series.h"

#define CPU "/sys/devices/system/cpu/cpu"
#define TIME(state) CPU "%u/cpuidle/state" #state "/time"
#define NAME CPU "0/cpuidle/state"

enum {
    STATES = 8
};

static const char *const files[] = {NAME "%u/name", TIME(0), TIME(1), TIME(2), TIME(3),
                                    TIME(4),        TIME(5), TIME(6), TIME(7), NULL};

// Of the round of readings that is coming in.
struct state {
    char name[32];
    struct source_file round;
    double idle_us;
    unsigned cpu_count;
};

struct idle_states {
    struct series *series;
    struct state states[STATES];
};

static void *idle_states_open(const struct finalize_context *context)
{
    return g_memdup2(&(struct idle_states){.series = series_open(context)},
                     sizeof(struct idle_states));
}

static void idle_states_close(void *self)
{
    series_close(((struct idle_states *)self)->series);
    g_free(self);
}

// The kernel counts a stay when it ends, so one round can have more than its length.
static void end_round(struct idle_states *all, struct state *state)
{
    g_autofree char *subject = g_strconcat("Idle State ", state->name, NULL);
    double offered_us = state->round.span_ns / 1e3 * state->cpu_count;
    double taken_us = MIN(state->idle_us, offered_us);
    if (state->cpu_count)
        series_add(all->series, &state->round, subject, " (%)",
                   offered_us ? 100 * taken_us / offered_us : 0, SERIES_EVEN_IF_0);
    state->idle_us -= taken_us;
    state->cpu_count = 0;
}

static void take_file(void *self, const struct source_file *file)
{
    struct idle_states *all = self;
    const char *number = g_str_has_prefix(file->path, CPU) ? strstr(file->path, "/state") : NULL;
    uint64_t index = number ? g_ascii_strtoull(number + strlen("/state"), NULL, 10) : STATES;
    if (index >= STATES || !file->lines[0])
        return;
    struct state *state = &all->states[index];
    if (g_str_has_suffix(file->path, "/name"))
        g_strlcpy(state->name, file->lines[0], sizeof state->name);
    if (!g_str_has_suffix(file->path, "/time"))
        return;
    if (state->round.time_ns != file->time_ns)
        end_round(all, state);
    state->round = (struct source_file){.time_ns = file->time_ns, .span_ns = file->span_ns};
    state->idle_us +=
        series_rise(all->series, file, file->path, 0, g_ascii_strtoull(file->lines[0], NULL, 10));
    state->cpu_count++;
}

static void finish(void *self, Pb__Target *target)
{
    (void)target;
    struct idle_states *all = self;
    for (size_t i = 0; i < STATES; i++)
        end_round(all, &all->states[i]);
}

const struct source source_idle_states = {
    .name = "idle-states",
    .description = "How much of the time the CPUs spend in each idle state",
    .files = files,
    .poll_ms = SERIES_POLL_MS,
    .open = idle_states_open,
    .close = idle_states_close,
    .take_file = take_file,
    .finish = finish,
};
