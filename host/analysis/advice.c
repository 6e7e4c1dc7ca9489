#include "host/analysis/advice.h"

#include "host/base/text.h"
#include "proto/secrets.h"

char *advice_collect(const struct profile *profile, const char *analysis, bool keeps_subject,
                     const char *process)
{
    const Pb__Target *target = profile_target(profile, 0)->facts;
    GString *command = g_string_new("sonde collect ");
    g_string_append(g_string_append(command, analysis), target->target_options);
    if (process) {
        g_autofree char *quoted = text_quote(process);
        g_string_append_printf(command, " -target-process %s", quoted);
    }
    g_string_append(command, keeps_subject ? target->subject_options : " -duration 10");
    for (size_t i = 0; i < target->n_argv && keeps_subject; i++) {
        // Run with the mask for a password, the command could do harm.
        g_autofree char *quoted = strstr(target->argv[i], SECRETS_MASK)
                                      ? g_strdup_printf("\"${ARG_%zu:?}\"", i)
                                      : text_quote(target->argv[i]);
        g_string_append_printf(command, "%s %s", i ? "" : " --", quoted);
    }
    return g_string_free(command, false);
}
