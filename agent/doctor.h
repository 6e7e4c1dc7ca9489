// Tries each thing that a collection may need, for `sonde doctor`.
#pragma once

#include "proto/channel.h"

void doctor_send(struct channel *channel, const Pb__Checkup *question);
