// The options that another collection would need to be about the same thing. They are stored, so
// they hold no secret. Each begins with a blank, and is quoted for a shell.
#pragma once

#include "host/request/arguments.h"
#include "proto/wire.pb-c.h"

// How to reach the target, and where its symbols are.
char *repetition_of_target(const struct arguments *arguments);

// What to profile there, but for the application's command line.
char *repetition_of_subject(const struct arguments *arguments, const Pb__Start *start);
