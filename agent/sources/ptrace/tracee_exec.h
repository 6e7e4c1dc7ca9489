// A program that is started while its thread is traced gets neither its setuid or setgid privilege
// nor its file's capabilities, unless the tracer is root.
#pragma once

#include "agent/sources/ptrace/tracee.h"

// Takes a thread that is returning from exec. If its program should have had such a privilege,
// makes it call exec again as soon as it is let go, and returns true.
bool tracee_exec_again(struct tracee *tracee);
