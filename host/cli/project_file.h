// sonde.ini, which keeps a project's target, search directories and knobs.
#pragma once

#include "host/base/notifier.h"
#include "host/request/arguments.h"

// Looks for it here and in the directories above, and fills in what the command line leaves out.
bool project_file_apply(struct arguments *arguments, const struct notifier *notifier,
                        GError **error);
