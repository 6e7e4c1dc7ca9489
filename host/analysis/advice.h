// The commands that findings advise.
#pragma once

#include "host/profile/profile.h"

// "sonde collect" for the same target. With a `process` it attaches to that. Otherwise it is about
// what the profile is about, if `keeps_subject` says so.
char *advice_collect(const struct profile *profile, const char *analysis, bool keeps_subject,
                     const char *process);
