// The analysis types: what each collects, and what it concludes from a profile.
#pragma once

#include "host/analysis/findings.h"
#include "host/analysis/knobs.h"
#include "host/base/notifier.h"
#include "host/finalize/sources/source.h"

struct analysis {
    const char *name;
    const char *abbreviation;   // {at} in a result's name
    const char *older_names[4]; // NULL-terminated
    const char *description;
    const char *source; // that it is about. With -with, that brings its knobs and findings along.
    const char *events; // as events_add takes them, or NULL
    const struct knob *const *knobs;                              // NULL-terminated
    void (*find)(const struct query *query, GPtrArray *findings); // may be NULL
    const char *interval_ms; // in place of the knob's default, or NULL
    // With no application and nothing to attach to it takes the whole machine, or always does.
    enum {
        OF_PROGRAM,
        OF_PROGRAM_OR_MACHINE,
        OF_MACHINE
    } subject;
    unsigned duration_s; // unless it launches an application; 0 is unlimited
};

// The default of one of its knobs.
const char *analysis_fallback(const struct analysis *analysis, const struct knob *knob);

bool analysis_takes_knob(const struct analysis *analysis, const char *name);

// All that it accepts without -with. The default of analyze-openmp holds only if it is its own.
GPtrArray *analysis_knobs(const struct analysis *analysis);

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
