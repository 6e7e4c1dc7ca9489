#include "host/report/gate.h"

#include "host/query/activity.h"
#include "host/query/spread.h"
#include "host/report/baseline.h"

// Of starting and ending a program, and of waiting for a CPU where too few runs show that.
#define ELAPSED_NOISE_NS 1e7
#define UNMEASURED_ELAPSED_NOISE_NS 1e8

struct gate {
    const struct report_request *request;
    double percent;
    char *doubt; // the first growth past the threshold that runs may differ by anyway
};

// The first recording whose application ended badly by itself, or NULL.
static const Pb__Target *find_failure(const struct profile *profile)
{
    for (size_t i = 0; i < profile->targets->len; i++)
        if (profile_target(profile, i)->facts->exit_code &&
            !profile_target(profile, i)->facts->stopped)
            return profile_target(profile, i)->facts;
    return NULL;
}

// Whether the run ended before an application that it launched did so by itself.
static bool was_stopped(const struct profile *profile)
{
    for (size_t i = 0; i < profile->targets->len; i++) {
        const Pb__Target *target = profile_target(profile, i)->facts;
        if (target->launched && (target->stopped || !target->exited))
            return true;
    }
    return false;
}

// Whether the application decided how long the run took.
static bool ran_to_its_end(const struct profile *profile)
{
    bool launched = false;
    for (size_t i = 0; i < profile->targets->len; i++)
        launched |= profile_target(profile, i)->facts->launched;
    return launched && !was_stopped(profile);
}

// Run 0 is the result, and the baselines follow.
static struct query run_query(const struct report_request *request, size_t run)
{
    return run ? baseline_query(request, run - 1) : request->query;
}

static const char *run_name(size_t run)
{
    return run ? "a baseline" : "the result";
}

static bool check_complete(const struct report_request *request, GError **error)
{
    for (size_t run = 0; run <= request->baseline_count; run++)
        if (!profile_is_complete(run_query(request, run).profile))
            return error_fail(error,
                              "cannot judge a regression: %s is incomplete. Collect it again.",
                              run_name(run));
    return true;
}

// A program that fails does less. One that always ends with the same status has not failed.
static bool check_statuses(const struct report_request *request, GError **error)
{
    const Pb__Target *failure = NULL;
    const char *which = NULL;
    bool is_usual = true;
    for (size_t run = 0; run <= request->baseline_count; run++) {
        const Pb__Target *own = find_failure(run_query(request, run).profile);
        if (!failure) {
            failure = own;
            which = run_name(run);
        }
        is_usual &= own && !own->killed && own->exit_code == failure->exit_code;
    }
    return !failure || is_usual ||
           error_fail(error,
                      "cannot judge a regression: in %s the application %s %u, so it may not have "
                      "done its work. Mend that, and collect it again.",
                      which, failure->killed ? "was ended by signal" : "exited with status",
                      failure->exit_code - (failure->killed ? 128 : 0));
}

// A program that hangs does less too. One that always has to be stopped has not hung.
static bool check_endings(const struct report_request *request, GError **error)
{
    const char *stopped = NULL, *ended = NULL;
    for (size_t run = 0; run <= request->baseline_count; run++) {
        const struct profile *profile = run_query(request, run).profile;
        if (!stopped && was_stopped(profile))
            stopped = run_name(run);
        if (!ended && ran_to_its_end(profile))
            ended = run_name(run);
    }
    return !stopped || !ended ||
           error_fail(error,
                      "cannot judge a regression: in %s the application was still running when the "
                      "collection ended, but in %s it exited by itself. Check whether it hangs, or "
                      "give it more time with -d.",
                      stopped, ended);
}

// Its last seconds use no more time however much more work it has done before them.
static bool check_whole(const struct report_request *request, GError **error)
{
    for (size_t run = 0; run <= request->baseline_count; run++) {
        const struct profile *profile = run_query(request, run).profile;
        for (size_t i = 0; i < profile->targets->len; i++)
            if (profile_target(profile, i)->facts->is_trimmed)
                return error_fail(error,
                                  "cannot judge a regression: %s holds only the end of its run. "
                                  "Collect it without -ring-buffer.",
                                  run_name(run));
    }
    return true;
}

// A metric may be zero, as waits are in a program that only computes. But there must be something.
static bool check_selection(const struct report_request *request, GError **error)
{
    for (size_t run = 0; run <= request->baseline_count; run++) {
        struct query query = run_query(request, run);
        g_autoptr(GPtrArray) all = query_groups(&query, NULL, 0);
        if (!all->len)
            return error_fail(error,
                              "cannot judge a regression: %s has no samples that match. Collect it "
                              "again, or check the filters.",
                              run_name(run));
    }
    return true;
}

static bool check_growth(struct gate *gate, const struct difference *difference, const char *name,
                         const struct metric *metric, double total, GError **error)
{
    double growth = difference->after - difference->before;
    if (100 * growth <= gate->percent * total)
        return true;
    struct value amount = value_of_metric(metric, growth);
    g_autofree char *shown = value_for_people(&amount);
    g_autofree char *news =
        total ? g_strdup_printf("%s grew by %s, which is %.1f%% of the baseline's %s", name, shown,
                                100 * growth / total, metric->name)
              : g_strdup_printf("%s grew by %s, and the baseline has no %s", name, shown,
                                metric->name);
    if (growth > MAX(difference->noise, difference->sampling_noise))
        return error_fail(error, "regression: %s. The threshold is %g%%.", news, gate->percent);
    gate->doubt = gate->doubt ?: g_steal_pointer(&news);
    return true;
}

// `by` labels the rows, and is NULL for the total.
static bool check_rows(struct gate *gate, const GArray *rows, const struct dimension *by,
                       double total, GError **error)
{
    for (size_t i = 0; i < rows->len; i++) {
        const struct difference *difference = &g_array_index(rows, struct difference, i);
        g_autofree char *name = by ? by->attributes[0].text(difference->profile, &difference->point)
                                   : g_strdup("the total");
        if (!difference->unmatched &&
            !check_growth(gate, difference, name, query_lead_metric(&gate->request->query), total,
                          error))
            return false;
    }
    return true;
}

static bool check_weights(struct gate *gate, GError **error)
{
    const struct report_request *request = gate->request;
    const struct dimension *module = dimension_find("module", NULL);
    g_autoptr(GArray) totals = baseline_compare(request, NULL, 0),
                      rows = baseline_compare(request, request->group_by, request->group_count),
                      modules = baseline_worst_unmatched(rows)
                                    ? baseline_compare(request, &module, 1)
                                    : NULL;
    double total = totals->len ? g_array_index(totals, struct difference, 0).before : 0;
    return check_rows(gate, rows, request->group_by[0], total, error) &&
           (!modules || check_rows(gate, modules, module, total, error)) &&
           check_rows(gate, totals, NULL, total, error);
}

static bool check_elapsed(struct gate *gate, GError **error)
{
    const struct report_request *request = gate->request;
    if (query_is_partial(&request->query) || !ran_to_its_end(request->query.profile))
        return true;
    struct spread spread = {0};
    for (size_t run = 0; run < request->baseline_count; run++) {
        struct query query = baseline_query(request, run);
        if (!ran_to_its_end(query.profile))
            return true;
        spread_add(&spread, activity_elapsed_ns(&query));
    }
    struct difference elapsed = {
        .before = spread_mean(&spread),
        .after = (double)activity_elapsed_ns(&request->query) / MAX(request->run_count, 1),
        .noise = spread_rare(&spread, true),
        .sampling_noise = request->baseline_count < SPREAD_MIN_RUNS ? UNMEASURED_ELAPSED_NOISE_NS
                                                                    : ELAPSED_NOISE_NS,
    };
    return check_growth(gate, &elapsed, "the elapsed time",
                        &(struct metric){"Elapsed Time", .unit = PB__METRIC__UNIT__NANOSECONDS},
                        elapsed.before, error);
}

bool gate_check(const struct report_request *request, double percent, GError **error)
{
    if (!check_complete(request, error) || !check_statuses(request, error) ||
        !check_endings(request, error) || !check_whole(request, error) ||
        !check_selection(request, error))
        return false;
    struct gate gate = {request, percent, NULL};
    bool passed = check_weights(&gate, error) && check_elapsed(&gate, error);
    g_autofree char *doubt = gate.doubt;
    size_t runs = request->baseline_count;
    if (passed && doubt)
        notifier_say(&request->notifier, NOTICE_WARNING,
                     "%s. That passes, since runs of one program may differ by as much.", doubt);
    if (runs == 1)
        notifier_say(
            &request->notifier, NOTICE_WARNING,
            "one baseline cannot show how much runs differ on that machine, so times are "
            "taken to vary by up to %d%%. Repeat -baseline with %d or more runs to measure it.",
            SPREAD_ASSUMED_PERCENT, SPREAD_MIN_RUNS);
    else if (runs < SPREAD_MIN_RUNS)
        notifier_say(&request->notifier, NOTICE_WARNING,
                     "two baselines say little about how much runs differ on that machine, so the "
                     "noise is a rough guess. Repeat -baseline with %d or more runs to measure it.",
                     SPREAD_MIN_RUNS);
    return passed;
}
