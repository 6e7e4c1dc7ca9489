// Makes and frees the tables.
#include "host/base/message.h"
#include "host/profile/merge.h"
#include "host/profile/states.h"

#define TABLE_OF(type) g_array_new(false, false, sizeof(struct type))

struct profile *profile_new(void)
{
    struct profile *profile = g_new0(struct profile, 1);
    profile->metrics = TABLE_OF(metric);
    profile->targets = TABLE_OF(profile_target);
    profile->processes = TABLE_OF(profile_process);
    profile->threads = TABLE_OF(profile_thread);
    profile->modules = TABLE_OF(profile_module);
    profile->functions = TABLE_OF(profile_function);
    profile->frames = TABLE_OF(profile_frame);
    profile->locations = TABLE_OF(profile_location);
    profile->stacks = TABLE_OF(profile_stack);
    profile->samples = TABLE_OF(profile_sample);
    profile->bystander_samples = TABLE_OF(profile_sample);
    profile->lineages = TABLE_OF(profile_lineage);
    profile->labels = TABLE_OF(profile_label);
    profile->tags = TABLE_OF(profile_tags);
    profile->journal = TABLE_OF(profile_entry);
    profile->source_files = g_ptr_array_new();
    profile->result_paths = g_ptr_array_new_null_terminated(1, g_free, true);
    profile->texts = g_string_chunk_new(64 << 10);
    profile->merge = merge_new(profile);
    profile->cache = g_new0(struct profile_cache, 1);
    return profile;
}

void profile_free(struct profile *profile)
{
    if (!profile)
        return;
    if (profile->cache->data)
        profile->cache->free(profile->cache->data);
    g_free(profile->cache);
    for (size_t i = 0; i < profile->targets->len; i++) {
        message_free(profile_target(profile, i)->facts);
        g_array_unref(profile_target(profile, i)->pauses);
        states_free(profile_target(profile, i)->states);
    }
    GArray *tables[] = {
        profile->metrics, profile->targets,           profile->processes, profile->threads,
        profile->modules, profile->functions,         profile->frames,    profile->locations,
        profile->stacks,  profile->samples,           profile->labels,    profile->tags,
        profile->journal, profile->bystander_samples, profile->lineages};
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        g_array_unref(tables[i]);
    g_ptr_array_unref(profile->source_files);
    g_ptr_array_unref(profile->result_paths);
    g_string_chunk_free(profile->texts);
    merge_free(profile->merge);
    g_free(profile);
}
