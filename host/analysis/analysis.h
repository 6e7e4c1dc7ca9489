// The analysis types: what each collects, and what it concludes from a profile.
#pragma once

#include "host/analysis/findings.h"
#include "host/analysis/knobs.h"
#include "host/base/notifier.h"
#include "host/finalize/sources/source.h"

struct analysis {
    const char *name;
    const char *abbreviation;   // {at} in a result's name
    const char *older_names[3]; // NULL-terminated
    const char *description;
    const char *source; // that it is about. With -with, that brings its knobs and findings along.
    const char *events; // as events_add takes them, or NULL
    const struct knob *const *knobs;                              // NULL-terminated
    void (*find)(const struct query *query, GPtrArray *findings); // may be NULL
};

// NULL-terminated.
extern const struct analysis *const analyses[];

const struct analysis *analysis_find(const char *name, GError **error);

// What a command line asks of an analysis. Both lists are NULL-terminated.
struct analysis_choices {
    char *const *further_sources; // each with commas between names
    char *const *settings;        // NAME=VALUE
};

// Fills in what the sources ask of the agent, and names them in `header`. Applies the knobs'
// defaults, then the settings. `start` must have its argv. Both need analysis_release afterwards.
bool analysis_configure(const struct analysis *analysis, struct analysis_choices choices,
                        Pb__Start *start, Pb__Header *header, const struct notifier *notifier,
                        GError **error);
void analysis_release(Pb__Start *start, Pb__Header *header);

// What the selected samples show, then what limits their truth. An array of struct finding.
GPtrArray *analysis_findings(const struct query *query);
