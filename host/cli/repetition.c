#include "host/cli/repetition.h"

#include "host/base/text.h"
#include "host/link/stream/target.h"
#include "proto/secrets.h"

// The shell that runs the command has to supply a secret, and a variable's value, which may be one.
static void append_value(GString *text, enum option_id option, char *value)
{
    bool is_plain = option == OPTION_TARGET_SYSTEM && !target_may_hold_secret(value);
    g_autofree char **masked = secrets_mask(&value, 1);
    g_autofree char *name = g_strcanon(g_strndup(value, strcspn(value, "=")),
                                       G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
    g_autofree char *quoted =
        option == OPTION_ENV ? g_strdup_printf("%s=\"${ENV_%s:?}\"", name, name)
        : is_plain || g_str_equal(value, *masked)
            ? text_quote(value)
            : g_strdup(option == OPTION_TARGET_SYSTEM ? "\"${TARGET:?}\"" : "\"${VALUE:?}\"");
    g_string_append_printf(text, " -%s %s",
                           option == OPTION_TARGET_SYSTEM ? "t" : options[option].name, quoted);
}

static GString *spell(const struct arguments *arguments, const enum option_id *ids, size_t count)
{
    GString *text = g_string_new("");
    for (const enum option_id *id = ids; id < ids + count; id++) {
        for (char **value = arguments_all(arguments, *id); *value && options[*id].value; value++)
            append_value(text, *id, *value);
        if (!options[*id].value && arguments_text(arguments, *id))
            g_string_append_printf(text, " -%s%s",
                                   arguments_flag(arguments, *id, false) ? "" : "no-",
                                   options[*id].name);
    }
    return text;
}

char *repetition_of_target(const struct arguments *arguments)
{
    static const enum option_id ids[] = {
        OPTION_PROJECT_FILE,      OPTION_TARGET_SYSTEM, OPTION_SSH_CONFIG,
        OPTION_IDENTITY,          OPTION_LEGACY_SSH,    OPTION_SUDO,
        OPTION_TARGET_TMP_DIR,    OPTION_AGENT,         OPTION_SEARCH_DIR,
        OPTION_SOURCE_SEARCH_DIR, OPTION_DEBUGINFOD,    OPTION_USER_DATA_DIR};
    return g_string_free(spell(arguments, ids, G_N_ELEMENTS(ids)), false);
}

char *repetition_of_subject(const struct arguments *arguments, const Pb__Start *start)
{
    static const enum option_id ids[] = {OPTION_TARGET_PID,   OPTION_TARGET_PROCESS,
                                         OPTION_UPLOAD,       OPTION_APP_WORKING_DIR,
                                         OPTION_ENV,          OPTION_TTY,
                                         OPTION_FOLLOW_CHILD, OPTION_WAIT_FOR,
                                         OPTION_DURATION,     OPTION_LEAVE_RUNNING,
                                         OPTION_KILL_AFTER};
    GString *text = spell(arguments, ids, G_N_ELEMENTS(ids));
    g_string_append(text, start->system_wide ? " -analyze-system" : "");
    g_string_append(
        text, start->n_argv || arguments_text(arguments, OPTION_DURATION) ? "" : " -duration 10");
    return g_string_free(text, false);
}
