#include "host/profile/lineage.h"

#include "host/profile/merge.h"

enum {
    MAX_DEPTH = 64 // further ancestors are left out, which also ends a circle
};

static const struct profile_process *parent_of(const struct profile *profile, uint32_t first,
                                               const struct profile_process *process)
{
    return process->parent > first && process->parent <= profile->processes->len
               ? profile_process(profile, process->parent - 1)
               : NULL;
}

void lineage_settle(struct profile *profile, uint32_t first)
{
    struct profile_process *all = (struct profile_process *)(void *)profile->processes->data;
    for (size_t i = first; i < profile->processes->len; i++) {
        const struct profile_process *parent = parent_of(profile, first, &all[i]);
        all[i].is_prelude =
            all[i].was_started && all[i].is_replaced && parent && parent->name == all[i].name;
    }
    for (size_t i = first; i < profile->processes->len; i++) {
        const char *names[MAX_DEPTH];
        size_t count = 0, steps = 0;
        for (const struct profile_process *at = &all[i]; at && steps++ < MAX_DEPTH;
             at = parent_of(profile, first, at))
            if (!at->is_prelude && (!count || (*at->name && !at->is_bystander)))
                names[count++] = at->name;
        for (all[i].lineage = 0; count--;)
            all[i].lineage = merge_lineage(profile->merge,
                                           (struct profile_lineage){all[i].lineage, names[count]});
    }
}

char *lineage_spell(const struct profile *profile, uint32_t lineage)
{
    GString *text = g_string_new(lineage ? "" : FUNCTION_UNKNOWN);
    for (; lineage; lineage = profile_lineage(profile, lineage)->parent) {
        const char *name = profile_lineage(profile, lineage)->name;
        g_string_prepend(g_string_prepend(text, text->len ? " > " : ""),
                         *name ? name : FUNCTION_UNKNOWN);
    }
    return g_string_free(text, false);
}
