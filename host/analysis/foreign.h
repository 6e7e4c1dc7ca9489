// VTune's options and knobs that have no meaning here.
#pragma once

#include <stdbool.h>

struct foreign {
    const char *name;
    bool takes_value;
    // What to do instead of one that would change the answer, and is refused. NULL for one that is
    // harmless, and is ignored with a warning.
    const char *remedy;
    const char *harmless_value; // with which even that one is harmless, or NULL
    const char *remark;         // what ends the warning, or NULL
};

// Each ends with a row that has no name.
extern const struct foreign foreign_options[], foreign_knobs[];

// By exact name. NULL if it is not one.
const struct foreign *foreign_option(const char *name);
const struct foreign *foreign_knob(const char *name);

// What follows its name in the warning that it is ignored.
const char *foreign_remark(const struct foreign *foreign);

// `value` may be NULL.
bool foreign_is_harmless(const struct foreign *foreign, const char *value);
