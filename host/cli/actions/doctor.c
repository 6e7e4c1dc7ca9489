// The doctor action.
#include <stdio.h>

#include "host/base/text.h"
#include "host/cli/actions/actions.h"
#include "host/cli/targets.h"
#include "host/collect/doctor.h"
#include "host/collect/recorder_client.h"
#include "host/collect/request_link.h"
#include "host/collect/signals.h"
#include "proto/format.h"

static void add_line(GString *out, const char *capability, const char *problem)
{
    g_autofree char *shown = text_printable(problem);
    g_autofree char *text = g_strconcat(capability, *problem ? ": " : "", shown, NULL);
    text_wrap(out, text, *problem ? "  no   " : "  yes  ", "       ",
              MIN(console_width(1) ?: SIZE_MAX, 100));
}

#define OF_CALLS "raw_syscalls/sys_enter"

// What latency needs of a kernel's tracepoints, each with one that stands for its kind. Then io's.
static const char *const tracepoints[] = {"sched/sched_waking",
                                          "sched/sched_switch",
                                          "timer/hrtimer_expire_entry",
                                          "irq/irq_handler_entry",
                                          OF_CALLS,
                                          NULL};
static const char *const without_each[] = {"who ends a wait", "priorities", "late timers",
                                           "interrupts"};

static char *check_latency(const Pb__Checkup *checkup)
{
    if (*checkup->system_sampling)
        return g_strdup("it takes sampling every process. Without that, latency finds late cycles "
                        "and fewer of their causes.");
    g_autoptr(GString) losses = g_string_new("");
    for (size_t i = 0; i < G_N_ELEMENTS(without_each); i++)
        for (size_t j = 0; j < checkup->n_tracepoints; j++)
            if (g_str_equal(checkup->tracepoints[j], tracepoints[i]))
                g_string_append_printf(losses, "%s%s (%s)", losses->len ? ", " : "",
                                       without_each[i], tracepoints[i]);
    return !losses->len
               ? g_strdup("")
               : g_strdup_printf("latency cannot see %s. Those tracepoints take root, and a "
                                 "kernel with " TRACEPOINT_OPTIONS ".",
                                 losses->str);
}

static const char *check_io(const Pb__Checkup *checkup)
{
    for (size_t i = 0; i < checkup->n_tracepoints; i++)
        if (g_str_equal(checkup->tracepoints[i], OF_CALLS))
            return "it takes root, and a kernel with " TRACEPOINT_OPTIONS ".";
    return "";
}

// Returns whether anything can be sampled there.
static bool describe(GString *out, const char *name, const struct doctor *doctor)
{
    const Pb__Hello *hello = doctor->hello;
    const Pb__Checkup *checkup = doctor->checkup;
    g_autofree char *memory = text_of_bytes(hello->memory_bytes);
    g_autofree char *facts =
        g_strdup_printf("%s: %s, Linux %s, %u CPUs, %s, round trip %.1f ms", name, hello->arch,
                        hello->kernel, hello->cpu_count, memory, doctor->round_trip_ns / 1e6);
    g_autofree char *shown = text_printable(facts);
    g_string_append_printf(out, "%s\n", shown);
    add_line(out, "Logging in and running the agent", "");
    add_line(out, "Sampling with perf events", checkup->user_sampling);
    // These would only repeat that cause.
    const char *without_perf = *checkup->user_sampling ? "it takes perf events." : NULL;
    add_line(out, "Stacks of up to 64 KiB with perf events", without_perf ?: checkup->whole_stacks);
    add_line(out, "Sampling the kernel", without_perf ?: checkup->kernel_sampling);
    add_line(out, "Naming kernel functions", checkup->kernel_names);
    add_line(out, "Sampling every process", without_perf ?: checkup->system_sampling);
    g_autofree char *latency = check_latency(checkup);
    add_line(out, "Telling every cause of a late cycle", without_perf ?: latency);
    add_line(out, "Following I/O", without_perf ?: check_io(checkup));
    add_line(out, "Sampling by cycles", without_perf ?: checkup->hardware_sampling);
    add_line(out, "Sampling with ptrace", checkup->ptrace);
    g_string_append_printf(out, "A collection there would %s.\n",
                           !without_perf       ? "use perf events"
                           : !*checkup->ptrace ? "use ptrace"
                                               : "fail");
    return !without_perf || !*checkup->ptrace;
}

// That takes the whole agent, which a target with a recorder has already.
static bool list_recorders(GString *out, const struct target *target,
                           const struct link_options *link_options, GError **error)
{
    owned(request_link) link = request_link_new(target, link_options, NULL, NULL, error);
    struct recorder_client client = {link ? request_link_fetch(link) : NULL, .name = target->name};
    g_autoptr(recorder_answer) answer =
        link ? recorder_ask(&client, PB__FLIGHT_REQUEST__VERB__STATUS, error) : NULL;
    if (!answer || !answer->n_recorders)
        return answer;
    g_string_append(out, "Flight recorders that run there:\n");
    for (size_t i = 0; i < answer->n_recorders; i++) {
        g_autofree char *text = recorder_describe(answer->recorders[i]),
                        *shown = text_printable(text);
        g_string_append_printf(out, "  %s\n", shown);
    }
    g_string_append(
        out, "To stop one, give this command's options to: sonde command stop -recorder ID\n");
    return true;
}

int action_doctor(const struct arguments *arguments, struct console *console, GError **error)
{
    owned(targets) targets = targets_new(arguments, console, error);
    if (!targets)
        return 1;
    // A console must be left as it was found, also after Ctrl-C.
    owned(signals) signals = signals_new();
    targets->link.cancel_fd = signals_fd(signals);
    bool all_fit = true;
    for (size_t i = 0; i < targets->list->len; i++) {
        const struct target *target = targets->list->pdata[i];
        g_autoptr(GError) problem = NULL;
        owned(doctor) doctor = doctor_new(target, &targets->link, tracepoints, &problem);
        g_autoptr(GString) out = g_string_new("");
        all_fit &= doctor && describe(out, target->name, doctor);
        if (doctor && doctor->checkup->has_recorders)
            all_fit &= list_recorders(out, target, &targets->link, &problem);
        if (problem)
            notifier_say(&targets->link.notifier, NOTICE_WARNING, "%s", problem->message);
        fputs(out->str, stdout);
    }
    return !all_fit;
}
