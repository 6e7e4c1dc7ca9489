#include "host/analysis/offload.h"

#include "host/query/activity.h"

void offload_find(const struct query *query, GPtrArray *findings)
{
    struct offload_times times;
    if (!activity_offload(query, &times))
        return;
    double total_ns = times.host_ns + times.target_ns + times.both_ns + times.neither_ns;
    // They are of all threads, and the silence of a side that was cut short is no evidence.
    if (query->filter_count || !profile_is_complete(query->profile))
        return;
    for (size_t i = 0; i < query->profile->targets->len; i++) {
        const struct profile_target *target = profile_target(query->profile, i);
        if (!profile_observes(target) || target->facts->samples)
            continue;
        findings_add(findings, "target-idle",
                     "%s has no samples: nothing ran there, or nothing that -target-process names. "
                     "Check the name with ps.",
                     target->name);
        return;
    }
    if (total_ns < FINDINGS_MIN_S * 1e9)
        return;
    if (times.target_ns > total_ns / 2)
        findings_add(
            findings, "host-waits",
            "The host mostly waits for the target: for %.0f%% of the run only the target is "
            "busy. Speed up the target's hotspots, or give the host work to do meanwhile.",
            100 * times.target_ns / total_ns);
    if (times.host_ns > total_ns / 2)
        findings_add(
            findings, "target-waits",
            "The target mostly waits for the host: for %.0f%% of the run only the host is "
            "busy. Offload more of the host's hotspots, or send the target its work sooner.",
            100 * times.host_ns / total_ns);
    if (times.neither_ns > total_ns / 3)
        findings_add(findings, "neither-busy",
                     "For %.0f%% of the run neither side is busy. If they wait for the link, send "
                     "fewer and larger messages, or compute while they travel.",
                     100 * times.neither_ns / total_ns);
}
