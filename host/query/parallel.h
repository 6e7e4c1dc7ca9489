// Sums of OpenMP regions and of MPI ranks.
#pragma once

#include "host/query/query.h"

// Of all its instances. What is not known is NAN.
struct region {
    uint32_t label, most_threads;
    uint64_t instances;
    double elapsed_ns, imbalance_ns, gain_ns, spin_ns;
    double judged_ns;           // the part of its elapsed time whose imbalance was measured
    double share, judged_share; // of an instance that is selected, summed
};

// Of the largest machine.
uint32_t parallel_cpu_count(const struct profile *profile);

// As far as they lie in the selected time, longest first. An array of struct region.
GArray *parallel_regions(const struct query *query);

// The selected time that a process with regions spent outside them, as the mean of such processes.
// NAN if there is none.
double parallel_serial_ns(const struct query *query);

struct rank {
    struct point point;
    double cpu_ns, mpi_ns;
};

// By rising number; none unless some time was spent in MPI. An array of struct rank.
GArray *parallel_ranks(const struct query *query);

// By how much the rank that computes longest exceeds the mean. Sets it, unless there are none.
double parallel_rank_imbalance_ns(const GArray *ranks, const struct rank **busiest);
