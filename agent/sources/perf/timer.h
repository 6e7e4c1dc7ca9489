// What the kernel's sampling timer can do on this machine.
#pragma once

#include <stdint.h>

// The step by which timers move on a kernel without high-resolution timers, and otherwise 0.
uint64_t timer_tick_ns(void);

// The shortest mean period that the kernel allows without suspending the event now and then.
uint64_t timer_min_period_ns(void);

// How long a sample's interrupt holds a thread up. Measuring it takes about a millisecond.
uint64_t timer_cost_ns(void);
