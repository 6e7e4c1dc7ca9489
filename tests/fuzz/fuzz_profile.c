// A stored profile's parts, read and then presented in three ways, or in SONDE_FUZZ_ROUNDS. A
// checksum of the input chooses them, since trying all would leave time for few inputs.
#include <unistd.h>
#include <zlib.h>

#include "host/export/export.h"
#include "host/query/latency/cycle_filter.h"
#include "host/report/report.h"
#include "host/viewer/answers/answers.h"
#include "tests/fuzz/fuzz.h"

const ProtobufCMessageDescriptor *const fuzz_message_type = &pb__profile_part__descriptor;

static unsigned choose(unsigned *seed, size_t count)
{
    return (unsigned)rand_r(seed) % count;
}

static bool seldom(unsigned *seed)
{
    return !choose(seed, 5);
}

static const struct dimension *choose_dimension(unsigned *seed)
{
    size_t count = 1;
    while (dimensions[count].key)
        count++;
    return &dimensions[choose(seed, count)];
}

static char *find_source(void *context, const char *path)
{
    (void)context, (void)path;
    return NULL;
}

static struct binary *find_binary(void *context, const struct profile_module *module,
                                  GError **error)
{
    (void)context;
    error_fail(error, "there is no %s.", module->name);
    return NULL;
}

static void write_report(unsigned *seed, const struct report *report, struct report_request request)
{
    static const enum report_format formats[] = {FORMAT_TEXT, FORMAT_TEXT, FORMAT_CSV,
                                                 FORMAT_JSON, FORMAT_HTML, FORMAT_PAGE};
    struct filter object = {DIMENSION_FUNCTION, .value = "main"};
    request.style.format = formats[choose(seed, G_N_ELEMENTS(formats))];
    request.style.width = choose(seed, 3) * 40;
    request.style.delimiter = ",";
    request.code = (struct code_finder){find_source, find_binary, NULL};
    request.baseline_count = report->compares && seldom(seed);
    request.source_object = g_str_equal(report->name, "hotspots") && seldom(seed) ? &object : NULL;
    g_autoptr(GString) out = g_string_new("");
    g_autoptr(GError) error = NULL;
    FUZZ_CHECK(report_write(report, &request, out, &error) == !error);
}

static void write_export(const struct export_format *format, const struct query *query)
{
    g_autoptr(GString) out = g_string_new("");
    g_autoptr(GError) error = NULL;
    FUZZ_CHECK(format->write(query, out, &(struct spillway){0}, &error) == !error);
}

static json_t *answer(unsigned *seed, struct report_request *report)
{
    static answer_function *const functions[] = {answer_tree,   answer_tree,  answer_stack,
                                                 answer_calls,  answer_lanes, answer_stages,
                                                 answer_cycles, answer_path};
    static const char *const optional[][2] = {
        {"inverted", "1"}, {"open", "0:3"},     {"reveal", "1"}, {"function", "main"},
        {"sort", "name"},  {"resolution", "9"}, {"cycle", "3"}};
    if (seldom(seed))
        return answer_overview(report->query.profile, false);
    g_autofree char *bins = g_strdup_printf("%u", 1 + choose(seed, 20));
    g_autoptr(GPtrArray) parameters = g_ptr_array_new();
    g_ptr_array_add(parameters, "bins");
    g_ptr_array_add(parameters, bins);
    for (size_t i = 0; i < G_N_ELEMENTS(optional); i++)
        for (size_t j = 2 * choose(seed, 2); j < 2; j++)
            g_ptr_array_add(parameters, (char *)optional[i][j]);
    report->baseline_count = seldom(seed);
    report->search = seldom(seed) ? "a" : NULL;
    report->limit = choose(seed, 3);
    return functions[choose(seed, G_N_ELEMENTS(functions))](
        &(struct request){.parameters = parameters}, report, NULL);
}

static void present(unsigned *seed, const struct profile *profile, const struct profile *baseline)
{
    const struct dimension *by[] = {choose_dimension(seed), choose_dimension(seed)};
    struct filter filter = {choose_dimension(seed), "main", .excludes = choose(seed, 2)};
    struct report_request request = {
        {profile, &filter, .filter_count = seldom(seed)}, .group_by = by, .baselines = &baseline};
    request.group_count = choose(seed, 2 + (by[0] != by[1]));
    request.query.stack_mode = choose(seed, 3);
    request.query.hides_inlines = seldom(seed);
    request.query.metric = seldom(seed) ? 1 + choose(seed, profile->metrics->len) : 0;
    if (seldom(seed))
        request.query.end_ns = 4 * (request.query.begin_ns = 2000000);
    struct filter of_cycles = {dimension_find("cycle", NULL), .value = seldom(seed) ? "3" : "late"};
    if (profile_target(profile, 0)->facts->latency && choose(seed, 2)) {
        request.group_count = 0;
        request.query.filters = &of_cycles;
        request.query.deadline_ns = choose(seed, 2) * 1000000;
        if (!cycle_filter_apply(&request.query, NULL))
            return;
    }
    size_t report_count = 1, export_count = 1;
    while (reports[report_count])
        report_count++;
    while (export_formats[export_count])
        export_count++;
    // The summary, which is the first, has the most code.
    unsigned kind = choose(seed, 8);
    if (kind < 5)
        write_report(seed, reports[kind < 2 ? 0 : choose(seed, report_count)], request);
    else if (kind == 5)
        write_export(export_formats[choose(seed, export_count)], &request.query);
    else
        json_decref(answer(seed, &request));
}

// Twice, as two ranks and as the two sides of an offload run.
static bool read_pair(struct profile *profile, int fd)
{
    for (uint32_t i = 0; i < 2; i++) {
        if (!profile_read(profile, fd, NULL))
            return false;
        Pb__Target *facts = profile_target(profile, i)->facts;
        facts->launched = !i;
        if (*facts->rank)
            *facts->rank = '0' + i;
    }
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = fuzz_frame_file(0, data, size);
    unsigned seed = crc32(0, data, size);
    owned(profile) single = profile_new();
    owned(profile) merged = seldom(&seed) ? profile_new() : NULL;
    if (profile_read(single, fd, NULL) && (!merged || read_pair(merged, fd)))
        for (long left = strtol(getenv("SONDE_FUZZ_ROUNDS") ?: "3", NULL, 10); left > 0; left--)
            present(&seed, merged ?: single, single);
    close(fd);
    return 0;
}
