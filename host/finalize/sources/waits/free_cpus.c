#include "host/finalize/sources/waits/free_cpus.h"

#include <string.h>

enum {
    MAX_SETS = 256, // further ones count as all CPUs
    MAX_CPUS = 64 * TRACE_MAX_VALUES,
};

struct cpu_set {
    uint64_t bits[TRACE_MAX_VALUES];
    int size, taken;
    uint64_t free_ns;
};

struct free_cpus {
    struct cpu_set sets[MAX_SETS];
    uint32_t count;
    int takers[MAX_CPUS];
};

struct free_cpus *free_cpus_new(uint32_t cpu_count)
{
    struct free_cpus *cpus = g_new0(struct free_cpus, 1);
    cpus->sets[cpus->count++].size = cpu_count;
    return cpus;
}

void free_cpus_free(struct free_cpus *cpus)
{
    g_free(cpus);
}

static bool holds(const struct cpu_set *set, uint32_t number)
{
    return number < MAX_CPUS && set->bits[number / 64] >> number % 64 & 1;
}

uint32_t free_cpus_set(struct free_cpus *cpus, const struct trace_record *affinity)
{
    for (uint32_t i = 1; i < cpus->count; i++)
        if (memcmp(cpus->sets[i].bits, affinity->values, sizeof affinity->values) == 0)
            return i;
    struct cpu_set set = {0};
    memcpy(set.bits, affinity->values, sizeof set.bits);
    for (uint32_t number = 0; number < MAX_CPUS; number++) {
        set.size += holds(&set, number);
        set.taken += holds(&set, number) && cpus->takers[number];
    }
    if (!set.size || set.size >= cpus->sets[FREE_CPUS_ALL].size || cpus->count == MAX_SETS)
        return FREE_CPUS_ALL;
    cpus->sets[cpus->count] = set;
    return cpus->count++;
}

void free_cpus_change(struct free_cpus *cpus, uint32_t cpu, int change)
{
    // Only its first thread takes a CPU, and only its last frees it.
    if (cpu - 1 < MAX_CPUS && (cpus->takers[cpu - 1] += change) != (change > 0))
        return;
    for (uint32_t i = 0; i < cpus->count; i++)
        cpus->sets[i].taken += i == FREE_CPUS_ALL || holds(&cpus->sets[i], cpu - 1) ? change : 0;
}

void free_cpus_advance(struct free_cpus *cpus, uint64_t step_ns)
{
    for (uint32_t i = 0; i < cpus->count; i++)
        cpus->sets[i].free_ns += cpus->sets[i].taken < cpus->sets[i].size ? step_ns : 0;
}

uint64_t free_cpus_time_ns(const struct free_cpus *cpus, uint32_t set)
{
    return cpus->sets[set].free_ns;
}
