#include "host/analysis/foreign.h"

#include <glib.h>

// clang-format off
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
const struct foreign foreign_options[] = {
    {"allow-multiple-runs", false, 0, 0},
    {"auto-finalize", false, 0, 0},
    {"discard-raw-data", false, 0, 0},
    {"finalization-mode", true, 0, 0},
    {"log-to", true, 0, 0},
    {"mrte-mode", true, 0, 0},
    {"report-width", true, 0, 0},
    {"run-pass-thru", true, 0, 0},
    {"strategy", true, .remark = ". Every child is sampled, unless you give -no-follow-child. To leave some out of a report, use -filter process!=NAME."},
    {"target-duration-type", true, 0, 0},
    {"target-install-dir", true, 0, 0},
    {"unplugged-mode", false, 0, 0},
    {"analyze-kvm-guest", false, "Name the guest itself with -t.", "false"},
    {"collect-with", true, "Use collect hotspots, with -knob sampling-mode.", 0},
    {"cumulative-threshold-percent", true, "Use -limit.", 0},
    {"custom-collector", true, "Run the collector from a script that sonde launches.", 0},
    {"loop-mode", true, "Use -source-object to see a function's lines.", "function-only"},
    {"option-file", true, "Put its options on the command line.", 0},
    {"show-as", true, "The Share column has percentages, and hw-events has samples.", "values"},
    {0},
};

const struct foreign foreign_knobs[] = {
    {"analyze-mem-objects", true, 0, 0},
    {"collect-memory-bandwidth", true, .remark = ". sonde does not measure memory bandwidth."},
    {"dram-bandwidth-limits", true, 0, 0},
    {"enable-characterization-insights", true, 0, 0},
    {"fast-frames-threshold", true, 0, 0},
    {"gpu-profiling-mode", true, .remark = ". sonde times each computing task, but does not look inside it."},
    {"mem-object-size-min-thres", true, .remark = " unless the analysis is memory-consumption or has -with heap."},
    {"run-pass-thru", true, 0, 0},
    {"sampling-and-waits", true, 0, 0},
    {"slow-frames-threshold", true, 0, 0},
    {"stack-type", true, 0, 0},
    {"collection-detail", true, "Use enable-stack-collection.", "stack-sampling"},
    {"enable-call-counts", true, "Sampling cannot count calls. Leave it out.", "false"},
    {"enable-trip-counts", true, "Sampling cannot count loop trips. Leave it out.", "false"},
    {0},
};
// clang-format on

static const struct foreign *find(const struct foreign *table, const char *name)
{
    while (table->name && !g_str_equal(table->name, name))
        table++;
    return table->name ? table : NULL;
}

const struct foreign *foreign_option(const char *name)
{
    return find(foreign_options, name);
}

const struct foreign *foreign_knob(const char *name)
{
    return find(foreign_knobs, name);
}

const char *foreign_remark(const struct foreign *foreign)
{
    return foreign->remark ?: ", which has no meaning here.";
}

bool foreign_is_harmless(const struct foreign *foreign, const char *value)
{
    return !foreign->remedy || (value && foreign->harmless_value &&
                                g_ascii_strcasecmp(value, foreign->harmless_value) == 0);
}
