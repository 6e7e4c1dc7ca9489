// Relates a target's clock to the host's, from exchanges made throughout the collection.
//
// The target read its clock at some moment of an exchange, so the exchange gives the offset to
// within half its round trip. Offsets are interpolated between the exchanges that are kept, which
// follows drift and its changes. Where they show no drift, the offset is constant.
#pragma once

#include <glib.h>

#include "proto/profile.pb-c.h"
#include "proto/wire.pb-c.h"

struct clock_fit;

struct clock_fit *clock_fit_new(void);
void clock_fit_free(struct clock_fit *fit);

void clock_fit_add(struct clock_fit *fit, const Pb__Clock *exchange);

// Sets the target's anchors, which belong to the fit, and its error.
void clock_fit_describe(struct clock_fit *fit, Pb__Target *target);
