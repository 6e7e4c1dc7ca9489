#include "host/import/perf_survey.h"

#include <string.h>

#include "host/import/perf_cache.h"

enum {
    FEATURE_BUILD_ID = 2,
    FEATURE_HOSTNAME = 3,
    FEATURE_OS_RELEASE = 4,
    FEATURE_ARCH = 6,
    FEATURE_CPU_COUNT = 7,
    FEATURE_CPU_MODEL = 8,
    FEATURE_MEMORY = 10,
    FEATURE_COMMAND = 11,
    FEATURE_EVENT_NAMES = 12,
    FEATURE_AUXTRACE = 18,
    FEATURE_DIRECTORY = 24,
    FEATURE_HYBRID_TOPOLOGY = 30,
};

enum {
    BUILD_ID_BYTES = 20,
    MISC_HAS_BUILD_ID = 1 << 14,
    MISC_HAS_BUILD_ID_SIZE = 1 << 15,
    UPDATE_NAME = 2,
    MAX_WORDS = 1024,
    MAX_CPUS = 4096,
    MAX_TEXT_BYTES = 4096,
    MAX_BUILD_IDS = 1 << 16,
};

#define AUX_REFUSAL                                                                                \
    "an AUX trace (Intel PT, CoreSight or SPE). Record a sampling event instead, such as "         \
    "-e cpu-clock."

static struct identity make_identity(const uint8_t *bytes, size_t size)
{
    static const uint8_t zeros[BUILD_ID_BYTES];
    struct identity identity = {0};
    if (bytes && size <= BUILD_ID_BYTES && memcmp(bytes, zeros, size) != 0)
        memcpy(identity.bytes, bytes, identity.size = size);
    return identity;
}

bool perf_mapping_read(const struct perf_record *record, struct perf_mapping *mapping)
{
    struct perf_change change;
    if (!perf_record_change(record, &change))
        return false;
    *mapping =
        (struct perf_mapping){change.pid,
                              change.tid,
                              {change.runtime_addr, change.size_bytes, change.file_offset, 0},
                              .path = change.name};
    size_t size = cursor_uint(&change.file, 1);
    cursor_take(&change.file, 3);
    if (record->misc & MISC_HAS_BUILD_ID) {
        mapping->build_id = make_identity(cursor_take(&change.file, BUILD_ID_BYTES), size);
    } else {
        cursor_take(&change.file, 4); // the rest of the device's number
        mapping->inode = cursor_uint(&change.file, 8);
    }
    unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    bool is_code = !(record->misc & PERF_RECORD_MISC_MMAP_DATA);
    mapping->is_user_code = is_code && mode == PERF_RECORD_MISC_USER;
    mapping->is_kernel_code = is_code && mode == PERF_RECORD_MISC_KERNEL;
    return strlen(mapping->path) <= MAX_TEXT_BYTES;
}

static char *keep(struct perf_survey *survey, const char *text)
{
    return g_string_chunk_insert_len(survey->texts, text, strnlen(text, MAX_TEXT_BYTES));
}

static void add_to_cache_keys(struct perf_survey *survey, const struct identity *id)
{
    if (id->size && g_hash_table_size(survey->cache_keys) < MAX_BUILD_IDS)
        g_hash_table_add(survey->cache_keys, perf_cache_key(id));
}

static const char *take_string(struct cursor *in)
{
    size_t size = cursor_uint(in, 4);
    const uint8_t *bytes = cursor_take(in, size);
    struct cursor text = cursor_over(bytes, bytes ? size : 0, false);
    return perf_take_text(&text);
}

// Old versions of perf pad a short ID with zeros, and do not give its size.
static size_t unpadded_size(const uint8_t *bytes)
{
    size_t size = BUILD_ID_BYTES;
    while (bytes && size > 8 && memcmp(bytes + size - 4, "\0\0\0", 4) == 0)
        size -= 4;
    return size;
}

static void take_build_id(struct perf_survey *survey, const struct perf_record *record)
{
    struct cursor in = record->body;
    cursor_take(&in, 4);
    const uint8_t *bytes = cursor_take(&in, BUILD_ID_BYTES);
    size_t size = cursor_uint(&in, 1);
    cursor_take(&in, 3);
    const char *path = perf_take_text(&in);
    struct identity id =
        make_identity(bytes, record->misc & MISC_HAS_BUILD_ID_SIZE ? size : unpadded_size(bytes));
    unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    survey->damaged |= in.failed;
    if (in.failed || !id.size)
        return;
    add_to_cache_keys(survey, &id);
    if (mode == PERF_RECORD_MISC_KERNEL &&
        (g_str_equal(path, PERF_KERNEL_NAME) || strstr(path, "vmlinux")))
        survey->kernel_id = id;
    if (mode == PERF_RECORD_MISC_USER && g_hash_table_size(survey->build_ids) < MAX_BUILD_IDS)
        g_hash_table_insert(survey->build_ids, g_strndup(path, MAX_TEXT_BYTES),
                            g_memdup2(&id, sizeof id));
}

static void take_event_names(struct perf_survey *survey, struct cursor *in)
{
    uint32_t count = cursor_uint(in, 4), attr_bytes = cursor_uint(in, 4);
    for (uint32_t i = 0; i < MIN(count, survey->events->all->len) && !in->failed; i++) {
        cursor_take(in, attr_bytes);
        uint64_t id_count = cursor_uint(in, 4);
        perf_event_rename(survey->events->all->pdata[i], take_string(in));
        cursor_take(in, 8 * id_count);
    }
}

// Each type has a list of CPUs such as "0-7,12".
static void take_core_types(struct perf_survey *survey, struct cursor *in)
{
    uint32_t count = cursor_uint(in, 4);
    for (uint32_t i = 0; i < MIN(count, MAX_WORDS) && !in->failed; i++) {
        char *name = keep(survey, take_string(in));
        for (char *at = keep(survey, take_string(in)); g_ascii_isdigit(*at); at += *at == ',') {
            uint64_t first = g_ascii_strtoull(at, &at, 10),
                     last = *at == '-' ? g_ascii_strtoull(at + 1, &at, 10) : first;
            for (uint64_t cpu = first; cpu <= MIN(last, MAX_CPUS); cpu++) {
                while (survey->core_types->len <= cpu)
                    g_ptr_array_add(survey->core_types, "");
                survey->core_types->pdata[cpu] = name;
            }
        }
    }
}

static void take_feature(void *context, uint64_t feature, struct cursor in)
{
    struct perf_survey *survey = context;
    char **const texts[] = {
        [FEATURE_HOSTNAME] = &survey->hostname,
        [FEATURE_OS_RELEASE] = &survey->kernel,
        [FEATURE_ARCH] = &survey->machine,
        [FEATURE_CPU_MODEL] = &survey->cpu_model,
    };
    struct perf_record record;
    if (feature < G_N_ELEMENTS(texts) && texts[feature] && !**texts[feature] && in.left) {
        const char *text = take_string(&in);
        *texts[feature] = *text ? keep(survey, text) : "";
    } else if (feature == FEATURE_BUILD_ID) {
        while (in.left && perf_record_take(&in, &record))
            take_build_id(survey, &record);
    } else if (feature == FEATURE_CPU_COUNT) {
        cursor_take(&in, 4); // those present
        survey->cpu_count = cursor_uint(&in, 4);
    } else if (feature == FEATURE_MEMORY) {
        survey->memory_bytes = cursor_uint(&in, 8) << 10;
    } else if (feature == FEATURE_COMMAND) {
        for (uint32_t left = cursor_uint(&in, 4);
             left && !in.failed && survey->argv->len < MAX_WORDS; left--)
            g_ptr_array_add(survey->argv, keep(survey, take_string(&in)));
    } else if (feature == FEATURE_EVENT_NAMES) {
        take_event_names(survey, &in);
    } else if (feature == FEATURE_HYBRID_TOPOLOGY) {
        take_core_types(survey, &in);
    } else if (feature == FEATURE_AUXTRACE) {
        survey->refusal = AUX_REFUSAL;
    } else if (feature == FEATURE_DIRECTORY) {
        survey->refusal = "a directory of files. Record without --threads.";
    }
    survey->damaged |= in.failed;
}

static void take_attr(void *context, struct cursor attr, struct cursor ids)
{
    struct perf_survey *survey = context;
    survey->damaged |= !perf_events_add(survey->events, attr, ids);
}

static void take_attr_record(struct perf_survey *survey, struct cursor ids)
{
    struct cursor attr = ids;
    cursor_take(&attr, 4);
    size_t size = cursor_uint(&attr, 4);
    const uint8_t *bytes = cursor_take(&ids, size);
    take_attr(survey, cursor_over(bytes, bytes ? size : 0, ids.big_endian), ids);
}

// The kernel's mapping is named after a symbol, and has that symbol's address for an offset.
static void take_mapping(struct perf_survey *survey, const struct perf_record *record)
{
    struct perf_mapping mapping;
    if (!perf_mapping_read(record, &mapping))
        return;
    add_to_cache_keys(survey, &mapping.build_id);
    if (!mapping.is_kernel_code || *survey->kernel_symbol ||
        !g_str_has_prefix(mapping.path, PERF_KERNEL_NAME "_"))
        return;
    survey->kernel_symbol = keep(survey, mapping.path + strlen(PERF_KERNEL_NAME));
    survey->kernel_addr = mapping.range.file_offset;
    if (mapping.build_id.size)
        survey->kernel_id = mapping.build_id;
}

static const struct architecture *guess_arch(uint64_t register_mask)
{
    const struct architecture *const *each = architectures;
    while (*each && (!register_mask || (*each)->perf.telling_mask != register_mask))
        each++;
    return *each;
}

static void take_record(struct perf_survey *survey, const struct perf_record *record)
{
    struct cursor in = record->body;
    switch (record->type) {
    case RECORD_ATTR:
        take_attr_record(survey, in);
        break;
    case RECORD_FEATURE: {
        uint64_t feature = cursor_uint(&in, 8);
        take_feature(survey, feature, in);
        break;
    }
    case RECORD_BUILD_ID:
        take_build_id(survey, record);
        break;
    case RECORD_EVENT_UPDATE:
        if (cursor_uint(&in, 8) == UPDATE_NAME) {
            struct perf_event *event = perf_events_find(survey->events, cursor_uint(&in, 8));
            perf_event_rename(event, perf_take_text(&in));
        }
        break;
    case RECORD_SIMPLEPERF_EVENT_ID:
        for (cursor_take(&in, 8); in.left && !in.failed;) {
            uint64_t index = cursor_uint(&in, 8);
            perf_events_add_id(survey->events, index, cursor_uint(&in, 8));
        }
        break;
    case PERF_RECORD_SAMPLE:
        perf_events_note_sample(survey->events, record);
        break;
    case RECORD_AUXTRACE_INFO:
    case RECORD_AUXTRACE:
        survey->refusal = AUX_REFUSAL;
        break;
    case RECORD_STAT_CONFIG:
        survey->refusal = "counts from perf stat record, and no samples. Use perf record.";
        break;
    case RECORD_DEFERRED_CALLCHAIN:
        survey->refusal = "deferred call chains. Record with plain --call-graph fp or dwarf.";
        break;
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        take_mapping(survey, record);
        break;
    default:
        break;
    }
    uint64_t time_ns = perf_events_time_ns(survey->events, record);
    if (time_ns && time_ns != UINT64_MAX) {
        survey->first_ns = MIN(survey->first_ns ?: time_ns, time_ns);
        survey->last_ns = MAX(survey->last_ns, time_ns);
    }
}

static bool conclude(struct perf_survey *survey, GError **error)
{
    survey->arch = architecture_of_machine(survey->machine);
    if (*survey->machine && !survey->arch)
        return error_fail(error,
                          "it is from the architecture %s, which sonde does not know. Use perf "
                          "report.",
                          survey->machine);
    for (size_t i = 0; i < survey->events->all->len; i++) {
        const struct perf_event *event = survey->events->all->pdata[i];
        survey->refusal = survey->refusal ?: perf_event_refusal(event);
        survey->arch = survey->arch ?: guess_arch(event->layout.register_mask);
    }
    if (survey->refusal)
        return error_fail(error, "sonde cannot read what it holds: %s", survey->refusal);
    return survey->events->all->len ||
           error_fail(error, "its beginning is missing or damaged. Copy it again.");
}

struct perf_survey *perf_survey_new(struct perf_file *file, GError **error)
{
    owned(perf_survey) survey = g_new0(struct perf_survey, 1);
    survey->events = perf_events_new();
    survey->texts = g_string_chunk_new(MAX_TEXT_BYTES);
    survey->argv = g_ptr_array_new();
    survey->core_types = g_ptr_array_new();
    survey->build_ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    survey->cache_keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    survey->machine = survey->hostname = survey->kernel = survey->cpu_model = "";
    survey->kernel_symbol = "";
    perf_file_read_sections(file, (struct perf_section_listener){take_attr, take_feature, survey});
    for (struct perf_record record; !survey->refusal && perf_file_next(file, &record);)
        take_record(survey, &record);
    perf_file_rewind(file);
    return conclude(survey, error) ? g_steal_pointer(&survey) : NULL;
}

void perf_survey_free(struct perf_survey *survey)
{
    if (!survey)
        return;
    perf_events_free(survey->events);
    g_string_chunk_free(survey->texts);
    g_ptr_array_unref(survey->argv);
    g_ptr_array_unref(survey->core_types);
    g_hash_table_unref(survey->build_ids);
    g_hash_table_unref(survey->cache_keys);
    g_free(survey);
}
