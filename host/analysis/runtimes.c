#include "host/analysis/runtimes.h"

#include "host/base/choice.h"
#include "proto/clock.h"
#include "proto/format.h"

static bool is_mentioned(const Pb__Start *start, const char *pattern)
{
    for (size_t i = 0; i < start->n_argv; i++)
        if (g_regex_match_simple(pattern, start->argv[i], G_REGEX_RAW, 0))
            return true;
    return false;
}

static bool set_runtimes(Pb__Start *start, const char *value)
{
    enum {
        NONE,
        JAVA,
        PYTHON,
        ALL,
        AUTO
    };
    int choice = choice_find("runtime", value,
                             (const char *[]){"none", "java", "python", "all", "auto", NULL}, NULL);
    start->java = choice == AUTO ? is_mentioned(start, "(^|[/ ])java( |$)") : choice & JAVA;
    start->python = choice == AUTO ? is_mentioned(start, "(^|[/ ])python[0-9.]*( |$)|\\.py( |$)")
                                   : choice & PYTHON;
    start->side_stacks = choice != NONE;
    // Then the maps are the user's own, and stay.
    for (size_t i = 1; i < start->n_argv; i++)
        start->python &=
            !g_str_equal(start->argv[i], "-Xperf") &&
            !(g_str_equal(start->argv[i], "perf") && g_str_equal(start->argv[i - 1], "-X"));
    return choice >= 0;
}

const struct knob knob_runtimes = {
    "runtimes", "auto, java, python, all or none", "auto",
    "Which runtimes of a launched application are told to name their code. Auto goes by the "
    "command line. None also leaves Python's frames unread, so that the interpreter shows.",
    set_runtimes};

static bool has_module(const struct profile *profile, const char *name)
{
    g_autofree struct own_code *own = findings_own_code(profile);
    for (size_t i = 0; i < profile->modules->len; i++)
        if (own->has_module[i] && g_str_equal(profile_module(profile, i)->name, name))
            return true;
    return false;
}

static bool has_function(const struct profile *profile, const char *prefix)
{
    g_autofree struct own_code *own = findings_own_code(profile);
    for (size_t i = 0; i < profile->functions->len; i++)
        if (own->has_function[i] && g_str_has_prefix(profile_function(profile, i)->name, prefix))
            return true;
    return false;
}

static const char *first_process_name(const struct profile *profile)
{
    for (size_t i = 0; i < profile->processes->len; i++)
        if (!profile_process(profile, i)->is_bystander)
            return profile_process(profile, i)->name;
    return "";
}

void runtimes_find(const struct query *query, GPtrArray *findings)
{
    const struct profile *profile = query->profile;
    bool was_launched = profile_target(profile, 0)->facts->launched;
    uint64_t total_ns = query_named_total(query, METRIC_CPU_TIME);
    double nameless =
        total_ns
            ? (double)findings_cpu_ns_where(query, "function", MODULE_NAME_ANONYMOUS) / total_ns
            : 0;
    if (nameless > 0.05)
        findings_add(
            findings, "nameless-jit-code",
            "%.0f%% of the CPU time is in generated code without names. %s", 100 * nameless,
            !has_module(profile, "libjvm.so") &&
                    !g_regex_match_simple("^java", first_process_name(profile), G_REGEX_RAW, 0)
                ? "Have its runtime write a perf map or a jitdump, as node --perf-prof does."
            : was_launched ? "For Java, add -knob runtimes=java."
                           : "For Java, run jcmd PID Compiler.perfmap before attaching. Callers "
                             "also need it to be started with -XX:+PreserveFramePointer.");
    if (total_ns > NS_PER_S / 10 && has_function(profile, "_PyEval_EvalFrameDefault") &&
        !has_function(profile, "py::"))
        findings_add(
            findings, "nameless-python",
            "Python's own functions have no names here. Python 3.8 to 3.11 needs the right "
            "to read its memory, which -sudo gives. Python 3.12 or later needs x86-64 or "
            "arm64, %s.",
            was_launched ? "and -knob runtimes=python if a script starts it"
                         : "and to be started with -X perf or PYTHONPERFSUPPORT=1");
}
