// Events as a PMU's driver names them in /sys.
#pragma once

#include <linux/perf_event.h>

// Sets the type and the configuration for a Counter's `sysfs`. Returns what its counts must be
// multiplied by, or 0 if there is no such event.
unsigned perf_sysfs_find(const char *name, struct perf_event_attr *attr);
