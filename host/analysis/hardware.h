// What any analysis with counters says about them, and about the CPU's frequency and temperature.
#pragma once

#include "host/analysis/findings.h"

void hardware_find(const struct query *query, GPtrArray *findings);
