#include "host/profile/time_axis.h"

uint64_t time_axis_wall_ns(const Pb__Target *target, uint64_t time_ns, size_t *anchor)
{
    size_t count = MIN(target->n_clock_anchor_ns, target->n_clock_offset_ns), i = *anchor;
    const uint64_t *anchors_ns = target->clock_anchor_ns;
    while (i + 1 < count && anchors_ns[i + 1] <= time_ns)
        i++;
    while (i && anchors_ns[i] > time_ns)
        i--;
    *anchor = i;
    uint64_t offset_ns = count ? target->clock_offset_ns[i] : 0;
    if (i + 1 < count && anchors_ns[i] < time_ns && time_ns < anchors_ns[i + 1]) {
        double part = (double)(time_ns - anchors_ns[i]) / (anchors_ns[i + 1] - anchors_ns[i]);
        double step_ns = (int64_t)(target->clock_offset_ns[i + 1] - offset_ns);
        offset_ns += (int64_t)CLAMP(part * step_ns, -1e18, 1e18);
    }
    return time_ns + offset_ns - target->host_ns + target->host_wall_ns;
}

int64_t time_axis_ns(const struct profile *profile, const Pb__Target *target, uint64_t time_ns,
                     size_t *anchor)
{
    int64_t converted_ns = time_axis_wall_ns(target, time_ns, anchor) - profile->start_wall_ns;
    return CLAMP(converted_ns, 0, MAX_TIME_NS);
}
