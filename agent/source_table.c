#include "agent/sources/source.h"

extern const struct perf_source_kind perf_clock_source, perf_fault_source, perf_task_source,
    perf_switch_source, perf_backup_source, perf_switch_stack_source, perf_wakeup_source,
    perf_counter_source, perf_tracepoint_source, perf_tracepoint_stack_source, perf_machine_source,
    perf_scheduler_source, perf_io_source, perf_io_stack_source, perf_sparse_io_stack_source,
    perf_crash_source, perf_heap_source, perf_heap_stack_source;
extern const struct polled_kind jit_source, file_source, resident_source, task_count_source,
    kernel_log_source, side_stack_source, heap_obstacle_source;

#ifdef SMALL_AGENT
#define RARER(kind) NULL
const bool source_table_is_whole = false;
#else
#define RARER(kind) &(kind)
const bool source_table_is_whole = true;
#endif

// Sampling is switched off in this order and on in the reverse, so that switches surround samples.
const struct source source_table[MAX_SOURCES] = {
    {.perf = &perf_clock_source},
    {.perf = RARER(perf_fault_source)},
    {.perf = RARER(perf_io_stack_source)},
    {.perf = &perf_task_source},
    {.perf = &perf_backup_source},
    {.perf = RARER(perf_counter_source)},
    {.perf = RARER(perf_tracepoint_stack_source)},
    {.perf = RARER(perf_tracepoint_source)},
    {.perf = RARER(perf_sparse_io_stack_source)},
    {.perf = RARER(perf_io_source)},
    {.perf = RARER(perf_crash_source)},
    {.perf = RARER(perf_heap_source)},
    {.perf = RARER(perf_heap_stack_source)},
    {.perf = RARER(perf_switch_stack_source)},
    {.perf = RARER(perf_wakeup_source)},
    {.perf = RARER(perf_machine_source)},
    {.perf = RARER(perf_scheduler_source)},
    {.perf = &perf_switch_source},
    {.polled = &jit_source},
    {.polled = &side_stack_source},
    {.polled = RARER(file_source)},
    {.polled = RARER(resident_source)},
    {.polled = RARER(heap_obstacle_source)},
    {.polled = RARER(task_count_source)},
    {.polled = RARER(kernel_log_source)},
};
