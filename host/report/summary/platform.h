// The summary's last section: the command, the machines, and what collecting cost them.
#pragma once

#include "host/report/format/outline.h"

void platform_describe(struct outline *outline, const struct profile *profile);
