#include "host/collect/leftovers.h"

void leftovers_release(struct leftovers *leftovers)
{
    g_free(leftovers->output_path);
    g_free(leftovers->run_dir);
    g_free(leftovers->survivors);
}

void leftovers_take_start(struct leftovers *leftovers, const Pb__Started *started)
{
    leftovers->pid = started->pid;
    leftovers->output_path = *started->output_path ? g_strdup(started->output_path) : NULL;
    leftovers->run_dir = *started->run_dir ? g_strdup(started->run_dir) : NULL;
}

void leftovers_take_end(struct leftovers *leftovers, const Pb__End *end, bool was_signalled)
{
    leftovers->has_ended = true;
    leftovers->is_unheeding = was_signalled && !end->exited;
    GString *names = g_string_new("");
    for (size_t i = 0; i < end->n_survivors; i++)
        g_string_append_printf(names, "%s%s", i ? ", " : "", end->survivors[i]);
    leftovers->survivors = g_string_free(names, !names->len);
    if (!end->keeps_run_dir)
        g_clear_pointer(&leftovers->run_dir, g_free);
}

void leftovers_tell(const struct leftovers *leftovers, const char *where,
                    const struct notifier *notifier)
{
    if (!leftovers->pid)
        return;
    enum notice_level level =
        !leftovers->has_ended || leftovers->is_unheeding ? NOTICE_WARNING : NOTICE_STATUS;
    if (!leftovers->has_ended)
        notifier_say(notifier, level, "sonde has not ended the application, process %u on %s.",
                     leftovers->pid, where);
    else if (leftovers->survivors)
        notifier_say(notifier, level, "%sleft running on %s: %s.",
                     leftovers->is_unheeding ? "the application has not exited after its signal, "
                                               "which -kill-after would enforce. It is "
                                             : "",
                     where, leftovers->survivors);
    if (leftovers->output_path && (leftovers->survivors || !leftovers->has_ended))
        notifier_say(notifier, level,
                     "the last of any further output is in %s there, until a later collection "
                     "finds the program gone.",
                     leftovers->output_path);
    if (leftovers->run_dir)
        notifier_say(notifier, level,
                     "files that the application writes beside its uploads stay in %s on %s.",
                     leftovers->run_dir, where);
}
