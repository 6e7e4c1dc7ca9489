// What `perf record` writes, to a file or a pipe.
#include <inttypes.h>
#include <sys/stat.h>

#include "host/import/import.h"
#include "host/import/perf_binaries.h"
#include "host/import/perf_cache.h"
#include "host/import/perf_kernel.h"
#include "host/import/perf_order.h"
#include "host/import/perf_stack.h"
#include "host/import/perf_tasks.h"
#include "proto/channel.h"
#include "proto/clock.h"
#include "proto/format.h"

struct translation {
    struct perf_survey *survey;
    const struct perf_event *clock; // NULL if no metric is CPU time
    GPtrArray *metrics;
    struct batcher *batcher;
    struct perf_tasks *tasks;
    struct perf_binaries *binaries;
    struct perf_kernel *kernel;
    uint64_t lost_records, lost_samples, throttled, idle_samples;
    bool damaged;
    struct perf_stack stack;
    struct timespec written; // the file, which was when the run ended
};

static void translation_free(struct translation *translation)
{
    perf_kernel_free(translation->kernel);
    perf_binaries_free(translation->binaries);
    perf_tasks_free(translation->tasks);
    batcher_free(translation->batcher);
    g_ptr_array_unref(translation->metrics);
    g_free(translation);
}
DEFINE_OWNED(translation)

static void use_code(struct translation *translation, const struct address_space *code,
                     uint64_t addr)
{
    const struct mapping *mapping = address_space_find(code, addr);
    if (mapping)
        perf_binaries_use(translation->binaries, mapping->file);
}

static bool take_sample(struct translation *translation, const struct perf_record *record)
{
    struct perf_sample read;
    if (!perf_events_read_sample(translation->survey->events, record, &read))
        return false;
    // The clock ticks on an idle CPU too.
    if (!read.fields.pid && read.event->layout.sample_type & PERF_SAMPLE_TID &&
        translation->clock && !read.event->metric) {
        translation->idle_samples++;
        return true;
    }
    const struct address_space *code =
        perf_tasks_code(translation->tasks, read.fields.pid, read.fields.tid);
    perf_stack_read(&translation->stack, &read, record->misc & PERF_RECORD_MISC_CPUMODE_MASK,
                    translation->survey->arch, code);
    struct sample *sample = &translation->stack.sample;
    struct imported_sample *imported = &translation->stack.imported;
    sample->time_ns = MAX(read.fields.time_ns, translation->survey->first_ns);
    sample->tid = read.fields.tid;
    sample->cpu = read.fields.cpu;
    imported->metric = read.event->metric;
    imported->weight = read.fields.period;
    for (uint32_t i = 0; i < sample->kernel_count; i++)
        perf_kernel_use(translation->kernel, sample->kernel_addrs[i] - (i > 0));
    for (uint32_t i = 0; i < imported->frame_count; i++)
        use_code(translation, code, imported->frame_addrs[i] - (i > 0));
    for (uint32_t i = 0; sample->user.word_size && i < sample->user.word_count; i++)
        use_code(translation, code, sample->user.words[i].value);
    batcher_add_sample(translation->batcher, sample, imported);
    return true;
}

static bool take_mapping(struct translation *translation, const struct perf_record *record,
                         uint64_t time_ns)
{
    struct perf_mapping mapping;
    if (!perf_mapping_read(record, &mapping))
        return false;
    if (mapping.is_kernel_code)
        perf_kernel_add_mapping(translation->kernel, &mapping);
    if (!mapping.is_user_code)
        return true;
    // The vDSO has no file, and its offset may be an address.
    if (*mapping.path == '[')
        mapping.range.file_offset = 0;
    mapping.range.file = perf_binaries_number(translation->binaries, &mapping);
    perf_tasks_map(translation->tasks, &mapping, time_ns);
    return true;
}

static void take_record(void *context, const struct perf_record *record, uint64_t time_ns)
{
    struct translation *translation = context;
    switch (record->type) {
    case PERF_RECORD_SAMPLE:
        translation->damaged |= !take_sample(translation, record);
        break;
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        translation->damaged |= !take_mapping(translation, record, time_ns);
        break;
    case PERF_RECORD_COMM:
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        translation->damaged |= !perf_tasks_take(translation->tasks, record, time_ns);
        break;
    case PERF_RECORD_LOST:
        translation->lost_records += perf_record_lost(record);
        break;
    case PERF_RECORD_LOST_SAMPLES:
        translation->lost_samples += perf_record_lost(record);
        break;
    case PERF_RECORD_THROTTLE:
        translation->throttled++;
        break;
    default:
        break;
    }
}

static uint64_t interval_ns(const struct perf_event *clock)
{
    return clock ? perf_event_period(clock) : 0;
}

static struct recording *start_recording(const struct translation *translation,
                                         const struct result *result, Pb__Header header,
                                         GError **error)
{
    static const char *const cached_names[] = {"elf", "vdso", "debug"};
    const struct perf_survey *survey = translation->survey;
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < header.n_search_paths; i++)
        g_ptr_array_add(paths, g_strdup(header.search_paths[i]));
    GHashTableIter keys;
    g_hash_table_iter_init(&keys, survey->cache_keys);
    for (void *key; g_hash_table_iter_next(&keys, &key, NULL);)
        for (size_t i = 0; i < G_N_ELEMENTS(cached_names); i++) {
            char *path = perf_cache_find(key, cached_names[i]);
            if (path)
                g_ptr_array_add(paths, path);
        }
    header.search_paths = (char **)paths->pdata;
    header.n_search_paths = paths->len;
    header.analysis = "hotspots";
    header.target = *survey->hostname ? survey->hostname : "perf";
    header.argv = (char **)survey->argv->pdata;
    header.n_argv = survey->argv->len;
    header.interval_ns = interval_ns(translation->clock);
    uint64_t written_ns = translation->written.tv_sec * NS_PER_S;
    header.host_ns = survey->first_ns;
    header.host_wall_ns = written_ns - MIN(written_ns, survey->last_ns - survey->first_ns);
    return recording_new(result, &header, error);
}

static bool write_opening(const struct translation *translation, struct recording *recording,
                          GError **error)
{
    struct perf_survey *survey = translation->survey;
    Pb__Hello hello = PB__HELLO__INIT;
    hello.protocol = PROTOCOL_VERSION;
    hello.arch = survey->arch ? (char *)survey->arch->name : "";
    hello.hostname = survey->hostname;
    hello.kernel = survey->kernel;
    hello.cpu_model = survey->cpu_model;
    hello.cpu_count = survey->cpu_count;
    hello.core_types = (char **)survey->core_types->pdata;
    hello.n_core_types = survey->core_types->len;
    hello.memory_bytes = survey->memory_bytes;
    hello.code_addr_mask = ~(survey->arch ? survey->arch->pointer_tag_bits : 0);
    hello.kernel_build_id = (ProtobufCBinaryData){survey->kernel_id.size, survey->kernel_id.bytes};
    hello.kernel_text_addr = survey->kernel_addr;
    hello.kernel_text_symbol = survey->kernel_symbol;
    Pb__Started started = PB__STARTED__INIT;
    started.time_ns = survey->first_ns;
    started.sampler = "perf record";
    started.interval_ns = interval_ns(translation->clock);
    started.metrics = (char **)translation->metrics->pdata;
    started.n_metrics = translation->metrics->len;
    for (size_t i = 0; i < survey->events->all->len; i++) {
        const struct perf_event *event = survey->events->all->pdata[i];
        started.kernel_sampled |= event->sees_kernel;
        started.stack_bytes = MAX(started.stack_bytes, event->stack_bytes);
    }
    return recording_add_packet(recording, PACKET(HELLO, hello, &hello), error) &&
           recording_add_packet(recording, PACKET(STARTED, started, &started), error);
}

static bool write_closing(const struct translation *translation, struct recording *recording,
                          uint64_t late_records, const struct notifier *notifier, GError **error)
{
    g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
    char *warning = perf_binaries_warning(translation->binaries);
    if (warning) {
        notifier_say(notifier, NOTICE_WARNING, "%s", warning);
        g_ptr_array_add(notes, warning);
    }
    if (perf_kernel_problem(translation->kernel))
        g_ptr_array_add(notes, g_strdup(perf_kernel_problem(translation->kernel)));
    const GPtrArray *events = translation->survey->events->all;
    if (events->len &&
        !(((struct perf_event *)events->pdata[0])->layout.sample_type & PERF_SAMPLE_TIME))
        g_ptr_array_add(notes, g_strdup("perf recorded no times, so the elapsed time, the timeline "
                                        "and -time-filter mean nothing. Record with -T."));
    if (translation->idle_samples)
        g_ptr_array_add(notes, g_strdup_printf("%" PRIu64 " samples of idle CPUs were left out.",
                                               translation->idle_samples));
    if (late_records)
        g_ptr_array_add(notes, g_strdup_printf("%" PRIu64 " records were too far out of order, so "
                                               "some samples may lack names. Record with a "
                                               "smaller --mmap-pages.",
                                               late_records));
    Pb__Losses losses = PB__LOSSES__INIT;
    // perf ends with each event's total of what the kernel has already reported.
    losses.ring = MAX(translation->lost_records, translation->lost_samples);
    losses.throttled = translation->throttled;
    Pb__End end = PB__END__INIT;
    end.time_ns = translation->survey->last_ns;
    Pb__Footer footer = PB__FOOTER__INIT;
    footer.notes = (char **)notes->pdata;
    footer.n_notes = notes->len;
    if (translation->damaged)
        footer.fault = "the imported file is cut short or damaged";
    return batcher_finish(translation->batcher, &losses, error) &&
           recording_add_packet(recording, PACKET(END, end, &end), error) &&
           recording_add_packet(recording, PACKET(FOOTER, footer, &footer), error);
}

// Returns how many records were too far out of order.
static uint64_t translate(struct translation *translation, struct perf_file *file,
                          const Pb__Header *header, struct recording *recording)
{
    const struct perf_survey *survey = translation->survey;
    translation->batcher = batcher_new(recording, survey->first_ns);
    translation->tasks = perf_tasks_new(translation->batcher);
    translation->binaries =
        perf_binaries_new(survey, header, translation->batcher, translation->written);
    translation->kernel = perf_kernel_new(survey, translation->batcher);
    owned(perf_order) order = perf_order_new(take_record, translation);
    for (struct perf_record record; perf_file_next(file, &record);)
        perf_order_add(order, &record, perf_events_time_ns(survey->events, &record));
    translation->damaged |= survey->damaged || perf_file_is_damaged(file);
    return perf_order_finish(order);
}

static struct recording *convert(int fd, const struct result *result, Pb__Header *header,
                                 const struct notifier *notifier, GError **error)
{
    owned(perf_file) file = perf_file_new(fd, error);
    owned(perf_survey) survey = file ? perf_survey_new(file, error) : NULL;
    if (!survey)
        return NULL;
    owned(translation) translation = g_new0(struct translation, 1);
    translation->survey = survey;
    struct stat status;
    if (fstat(fd, &status) == 0)
        translation->written = status.st_mtim;
    translation->metrics = perf_events_assign_metrics(survey->events, &translation->clock);
    if (translation->metrics->len > MAX_IMPORTED_METRICS) {
        error_fail(error, "it has %u events, and a result holds at most %d. Record fewer.",
                   translation->metrics->len, MAX_IMPORTED_METRICS);
        return NULL;
    }
    struct recording *recording = start_recording(translation, result, *header, error);
    if (!recording)
        return NULL;
    if (!write_opening(translation, recording, error) ||
        !write_closing(translation, recording, translate(translation, file, header, recording),
                       notifier, error)) {
        recording_remove(recording);
        g_clear_pointer(&recording, recording_free);
    }
    return recording;
}

const struct import_format import_perf = {"PERFILE2", convert};
const struct import_format import_perf_big_endian = {"2ELIFREP", convert};
