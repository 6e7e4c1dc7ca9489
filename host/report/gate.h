// The verdict of -fail-above.
#pragma once

#include "host/report/request.h"

// Fails if a run cannot be trusted, or if the total, a group or the elapsed time grew beyond noise
// and by more than `percent` of the baseline's. Modules stand in for unmatched groups.
bool gate_check(const struct report_request *request, double percent, GError **error);
