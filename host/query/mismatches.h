// The code that two profiles name differently, so that its weights cannot be compared.
#pragma once

#include "host/base/autoptr.h"
#include "host/query/query.h"

enum mismatch_reach {
    MISMATCH_LEAVES,
    MISMATCH_CALLERS_TOO,
};

// Of what the two queries select. It must not outlive their profiles.
struct mismatches;

struct mismatches *mismatches_new(const struct query *one, const struct query *other,
                                  const struct dimension *const *by, size_t count,
                                  enum mismatch_reach reach);
void mismatches_free(struct mismatches *mismatches);
DEFINE_OWNED(mismatches)

// The module at fault if the point's label may be another in the other profile, or may stand for
// other code there. Otherwise NULL.
const char *mismatches_find(const struct mismatches *mismatches, const struct dimension *dimension,
                            const struct profile *profile, const struct point *point);
