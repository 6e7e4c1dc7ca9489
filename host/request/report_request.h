// The report that the command line asks for.
#pragma once

#include "host/report/report.h"
#include "host/request/selection.h"

// Fills in all but the profile, the baseline, the code finder and the notifier. The style keeps its
// width and colour.
bool report_request_read(const struct arguments *arguments, const struct selection *selection,
                         struct report_request *request, GError **error);
