// Wakes the agent once, when another thread has used some CPU time. It costs nothing while that
// thread sleeps. Without perf events it never rings.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// All zeros is not set.
struct side_alarm {
    uint32_t after_ns;
    int fd;
};

// Leaves one that is set as it is. `after_ns` is not 0.
void side_alarm_set(struct side_alarm *alarm, uint32_t tid, uint32_t after_ns);
void side_alarm_clear(struct side_alarm *alarm);

bool side_alarm_has_rung(const struct side_alarm *alarm);
