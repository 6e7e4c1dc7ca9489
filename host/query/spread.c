#include "host/query/spread.h"

#include <glib.h>
#include <math.h>

// Student's t at 99.5% and 90%, from one degree of freedom. The last serves for more.
static const double rare_t[] = {63.66, 9.925, 5.841, 4.604, 4.032,
                                3.707, 3.499, 3.355, 3.250, 3.169};
static const double usual_t[] = {3.078, 1.886, 1.638, 1.533, 1.476,
                                 1.440, 1.415, 1.397, 1.383, 1.372};

// With two or three runs t is so large that nothing could ever count.
#define MOST_DEVIATIONS 4

void spread_add(struct spread *spread, double value)
{
    spread->count++;
    spread->sum += value;
    spread->squares += value * value;
}

double spread_mean(const struct spread *spread)
{
    return spread->count ? spread->sum / spread->count : 0;
}

// Of a new run's distance from the mean.
static double deviation(const struct spread *spread)
{
    double variance = (spread->squares - spread->sum * spread_mean(spread)) / (spread->count - 1);
    return sqrt(MAX(variance, 0) * (1 + 1.0 / spread->count));
}

static size_t row_of(const struct spread *spread)
{
    return MIN(spread->count - 2, G_N_ELEMENTS(rare_t) - 1);
}

static double assumed(const struct spread *spread)
{
    return spread_mean(spread) * SPREAD_ASSUMED_PERCENT / 100;
}

double spread_rare(const struct spread *spread, bool is_timed)
{
    if (spread->count < 2)
        return is_timed ? assumed(spread) : 0;
    return MIN(rare_t[row_of(spread)] * deviation(spread),
               MAX(MOST_DEVIATIONS * deviation(spread), assumed(spread)));
}

double spread_usual(const struct spread *spread, bool is_timed)
{
    return spread->count < 2 ? spread_rare(spread, is_timed) / 2
                             : usual_t[row_of(spread)] * deviation(spread);
}
