// The probe libraries on this machine, and the environment that loads them.
//
// A host appends them to the agent that it uploads, so that they are cached and checked with it:
// the 64-bit one, the 32-bit one, their sizes in 4 bytes each, and PROBE_TRAILER_MAGIC. An agent
// without that looks for sonde-probe-ARCH.so beside itself.
#pragma once

#include "proto/wire.pb-c.h"

// In the child that is about to run `program`. `setting` is from probes_setting.
void probe_file_arrange(const Pb__Start *start, const char *setting, const char *program);
