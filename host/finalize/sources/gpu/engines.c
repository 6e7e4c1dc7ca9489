#include "host/finalize/sources/gpu/engines.h"

#include "host/base/pair_map.h"

#define ENGINE "drm-engine-"

enum {
    MAX_ENGINES = 32
};

struct engines {
    char *names[MAX_ENGINES];
    uint64_t busy_ns[MAX_ENGINES];
    size_t count;
    struct pair_map clients;  // by probe and descriptor, since several can be of one client
    struct pair_map readings; // by client and engine
    GArray *last_ns;
};

struct engines *engines_new(void)
{
    struct engines *engines = g_new0(struct engines, 1);
    engines->last_ns = g_array_new(false, false, sizeof(uint64_t));
    return engines;
}

void engines_free(struct engines *engines)
{
    if (!engines)
        return;
    for (size_t i = 0; i < engines->count; i++)
        g_free(engines->names[i]);
    pair_map_release(&engines->clients);
    pair_map_release(&engines->readings);
    g_array_unref(engines->last_ns);
    g_free(engines);
}

// A line reads like "drm-engine-render:\t123 ns", after "drm-client-id:\t7".
void engines_take(struct engines *engines, const struct trace_record *record)
{
    g_autofree char *key = g_strndup(record->text, record->text_bytes);
    char *value = strchr(key, ':');
    if (!value)
        return;
    *value++ = '\0';
    uint64_t number = g_ascii_strtoull(value, NULL, 10);
    bool added;
    uint32_t *client =
        pair_map_slot(&engines->clients, record->values[0], record->values[1], &added);
    *client = g_str_equal(key, "drm-client-id") ? number
              : added                           ? ~(uint32_t)record->values[0]
                                                : *client;
    if (!g_str_has_prefix(key, ENGINE) || !g_str_has_suffix(value, " ns"))
        return;
    size_t engine = 0;
    while (engine < engines->count && !g_str_equal(engines->names[engine], key + strlen(ENGINE)))
        engine++;
    if (engine == MAX_ENGINES)
        return;
    if (engine == engines->count)
        engines->names[engines->count++] = g_strdup(key + strlen(ENGINE));
    uint32_t *row = pair_map_slot(&engines->readings, *client, engine, &added);
    *row = added ? g_array_append_val(engines->last_ns, number)->len - 1 : *row;
    uint64_t *last_ns = &g_array_index(engines->last_ns, uint64_t, *row);
    engines->busy_ns[engine] += number - MIN(*last_ns, number);
    *last_ns = MAX(*last_ns, number);
}

void engines_finish(const struct engines *engines, struct builder *builder, Pb__Gpu *facts)
{
    Pb__Gpu__Engine *all[MAX_ENGINES] = {0};
    for (size_t i = 0; i < engines->count; i++) {
        Pb__Gpu__Engine engine = PB__GPU__ENGINE__INIT;
        engine.name = builder_text(builder, engines->names[i]);
        engine.busy_ns = engines->busy_ns[i];
        all[i] = builder_bytes(builder, &engine, sizeof engine);
    }
    facts->engines = builder_bytes(builder, all, sizeof all);
    facts->n_engines = engines->count;
}
