#include "host/finalize/tables/clock_fit.h"

#include <math.h>
#include <stdbool.h>

#include "proto/clock.h"

// An exchange is dropped when a quicker one, carried over at this drift, says more than it does.
#define DRIFT 50e-6

enum {
    MAX_ANCHORS = 100000,
    NEIGHBOURS = 4,
    TIME_RESOLUTION_NS = 1000, // of samples
};

struct clock_fit {
    GArray *anchors_ns, *offsets_ns, *errors_ns; // of 64-bit numbers
    GArray *fitted_ns;                           // the offsets that were last described
    bool is_steady;                              // they are all the same
};

struct clock_fit *clock_fit_new(void)
{
    struct clock_fit *fit = g_new0(struct clock_fit, 1);
    fit->anchors_ns = g_array_new(false, false, sizeof(uint64_t));
    fit->offsets_ns = g_array_new(false, false, sizeof(int64_t));
    fit->errors_ns = g_array_new(false, false, sizeof(uint64_t));
    fit->fitted_ns = g_array_copy(fit->offsets_ns);
    return fit;
}

void clock_fit_free(struct clock_fit *fit)
{
    if (!fit)
        return;
    g_array_unref(fit->anchors_ns);
    g_array_unref(fit->offsets_ns);
    g_array_unref(fit->errors_ns);
    g_array_unref(fit->fitted_ns);
    g_free(fit);
}

static void keep_first(struct clock_fit *fit, size_t count)
{
    g_array_set_size(fit->anchors_ns, count);
    g_array_set_size(fit->offsets_ns, count);
    g_array_set_size(fit->errors_ns, count);
}

void clock_fit_add(struct clock_fit *fit, const Pb__Clock *exchange)
{
    if (exchange->host_received_ns < exchange->host_sent_ns)
        return;
    uint64_t error_ns = (exchange->host_received_ns - exchange->host_sent_ns) / 2;
    size_t count = fit->anchors_ns->len;
    for (; count; count--) {
        uint64_t last_ns = g_array_index(fit->anchors_ns, uint64_t, count - 1);
        uint64_t last_error_ns = g_array_index(fit->errors_ns, uint64_t, count - 1);
        double slack_ns = DRIFT * (exchange->target_ns - last_ns);
        if (exchange->target_ns <= last_ns || last_error_ns + slack_ns <= error_ns)
            return;
        if (error_ns + slack_ns > last_error_ns)
            break;
    }
    // After a day and more, the last anchor moves on instead of being followed by another.
    keep_first(fit, MIN(count, MAX_ANCHORS - 1));
    int64_t offset_ns = exchange->host_sent_ns + error_ns - exchange->target_ns;
    g_array_append_val(fit->anchors_ns, exchange->target_ns);
    g_array_append_val(fit->offsets_ns, offset_ns);
    g_array_append_val(fit->errors_ns, error_ns);
}

// Where one offset suits every exchange, their differences are only jitter. Following that would
// stretch and shrink what happened between them.
static int64_t *fit_offsets(struct clock_fit *fit)
{
    const int64_t *offsets_ns = &g_array_index(fit->offsets_ns, int64_t, 0);
    double least_ns = -INFINITY, most_ns = INFINITY; // beside the first
    for (size_t i = 0; i < fit->offsets_ns->len; i++) {
        double offset_ns = (int64_t)((uint64_t)offsets_ns[i] - offsets_ns[0]);
        least_ns = MAX(least_ns, offset_ns - g_array_index(fit->errors_ns, uint64_t, i));
        most_ns = MIN(most_ns, offset_ns + g_array_index(fit->errors_ns, uint64_t, i));
    }
    fit->is_steady = least_ns <= most_ns;
    int64_t *fitted_ns = (void *)g_array_set_size(fit->fitted_ns, fit->offsets_ns->len)->data;
    for (size_t i = 0; i < fit->offsets_ns->len; i++)
        fitted_ns[i] = fit->is_steady
                           ? (int64_t)(offsets_ns[0] + (uint64_t)llround((least_ns + most_ns) / 2))
                           : offsets_ns[i];
    return fitted_ns;
}

// How far the true offset at an anchor may lie above (side 1) or below (-1) the fitted one. The
// exchanges next to it may limit that better than its own, unless the clocks drift apart.
static double error_toward(const struct clock_fit *fit, size_t anchor, int side)
{
    const uint64_t *anchors_ns = &g_array_index(fit->anchors_ns, uint64_t, 0);
    uint64_t fitted_ns = g_array_index(fit->fitted_ns, int64_t, anchor);
    double error_ns = INFINITY;
    size_t reach = fit->is_steady ? NEIGHBOURS : 0;
    for (size_t i = anchor - MIN(anchor, reach); i < MIN(anchor + reach + 1, fit->anchors_ns->len);
         i++) {
        double above_ns = (int64_t)(g_array_index(fit->offsets_ns, int64_t, i) - fitted_ns);
        double drift_ns = DRIFT * fabs((double)anchors_ns[i] - (double)anchors_ns[anchor]);
        error_ns =
            MIN(error_ns, side * above_ns + g_array_index(fit->errors_ns, uint64_t, i) + drift_ns);
    }
    return error_ns;
}

void clock_fit_describe(struct clock_fit *fit, Pb__Target *target)
{
    size_t count = fit->anchors_ns->len;
    if (!count)
        return;
    target->n_clock_anchor_ns = target->n_clock_offset_ns = count;
    target->clock_anchor_ns = &g_array_index(fit->anchors_ns, uint64_t, 0);
    target->clock_offset_ns = fit_offsets(fit);
    double error_ns = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t anchor_ns = target->clock_anchor_ns[i];
        // Before the first anchor and after the last, the offset is held, and drift adds to the
        // error.
        uint64_t held_ns = MAX(i == 0 ? anchor_ns - MIN(anchor_ns, target->start_ns) : 0,
                               i == count - 1 ? MAX(anchor_ns, target->end_ns) - anchor_ns : 0);
        error_ns =
            MAX(error_ns, MAX(error_toward(fit, i, 1), error_toward(fit, i, -1)) + DRIFT * held_ns);
    }
    target->clock_error_ns = MIN(error_ns, (double)INT64_MAX) + TIME_RESOLUTION_NS;
}
