#include "host/viewer/routes.h"

#include "host/analysis/analysis.h"
#include "host/base/choice.h"
#include "host/profile/states.h"
#include "host/query/select/counterparts.h"
#include "host/request/report_request.h"
#include "host/result/mailbox.h"
#include "host/viewer/answers/answers.h"
#include "host/viewer/answers/names.h"
#include "host/viewer/result_list.h"

// A request, with what its parameters have led to.
struct call {
    struct viewing *viewing;
    const struct request *request;
    struct opened *opened;
    const struct profile *baseline;
    struct report_request report;
    json_t *notices;
};

static const char *parameter(const struct call *call, const char *name)
{
    return request_parameter(call->request, name);
}

static struct opened *open_result(const struct call *call, const char *name, GError **error)
{
    owned(result) result = result_list_open(call->viewing->named, name ?: "", error);
    return result ? view_cache_get(call->viewing->cache, result,
                                   g_str_equal(call->request->route, "overview"), error)
                  : NULL;
}

static json_t *get_results(struct call *call, GError **error)
{
    (void)error;
    return json_pack("{so}", "results", result_list_describe(call->viewing->named));
}

static json_t *get_analyses(struct call *call, GError **error)
{
    (void)call, (void)error;
    return answer_analyses();
}

static json_t *get_overview(struct call *call, GError **error)
{
    (void)error;
    json_t *overview = answer_overview(call->opened->profile, call->opened->is_running);
    json_object_set_new(overview, "silent", result_list_silences(call->opened->path));
    return overview;
}

static bool open_baseline(struct call *call, GError **error)
{
    const char *name = parameter(call, "baseline");
    const struct opened *baseline = name ? open_result(call, name, error) : NULL;
    call->baseline = baseline ? baseline->profile : NULL;
    call->report.baselines = &call->baseline;
    call->report.baseline_count = baseline != NULL;
    return baseline || !name;
}

// Any of the function's frames.
static bool find_function(const struct profile *profile, const struct wanted_function *wanted,
                          struct point *point, GError **error)
{
    g_autofree bool *is_tried = g_new0(bool, profile->functions->len);
    for (point->frame = 0; point->frame < profile->frames->len; point->frame++) {
        bool *tried = &is_tried[profile_frame(profile, point->frame)->function];
        if (!*tried && names_is_wanted(profile, point, wanted))
            return true;
        *tried = true;
    }
    return error_fail(error, "the result has no function %s.", wanted->name);
}

// As the page writes them.
static json_t *spell_baseline_filters(const struct call *call)
{
    json_t *texts = json_array();
    g_autofree struct filter *filters =
        counterparts_of_filters(&call->report.query, call->baseline);
    for (size_t i = 0; i < call->report.query.filter_count; i++) {
        g_autofree char *text = filter_describe(&filters[i]);
        json_array_append_new(texts, page_text(text));
    }
    return texts;
}

static json_t *get_report(struct call *call, GError **error)
{
    const struct report *report = report_find(parameter(call, "name") ?: "", error);
    struct wanted_function wanted = names_read_wanted(call->request);
    struct point point = {0};
    if (!report || (wanted.name && !find_function(call->opened->profile, &wanted, &point, error)))
        return NULL;
    struct report_request request = call->report;
    struct filter object = {DIMENSION_FUNCTION, wanted.name, .like = &point};
    request.source_object = wanted.name ? &object : request.source_object;
    request.code = code_files_finder(call->opened->code_files);
    request.style = (struct style){.format = FORMAT_PAGE};
    g_autoptr(GString) out = g_string_new("");
    json_t *answer =
        report_write(report, &request, out, error) ? json_loadb(out->str, out->len, 0, NULL) : NULL;
    if (answer && call->baseline)
        json_object_set_new(answer, "baseline_filters", spell_baseline_filters(call));
    return answer;
}

static json_t *get_run(struct call *call, GError **error)
{
    guint64 number = 0;
    json_t *run =
        g_ascii_string_to_unsigned(parameter(call, "id") ?: "", 10, 0, INT_MAX, &number, NULL)
            ? runs_describe(call->viewing->runs, number)
            : NULL;
    if (!run)
        error_usage(error, "there is no such run.");
    return run;
}

static json_t *post_command(struct call *call, GError **error)
{
    int verb = choice_find("command", parameter(call, "name") ?: "", command_names, error);
    owned(result) result =
        verb < 0 ? NULL : result_list_open(call->viewing->named, parameter(call, "r") ?: "", error);
    if (!result)
        return NULL;
    char *words[] = {"command", (char *)command_names[verb], "-r", (char *)result_path(result),
                     NULL};
    int number = runs_start(call->viewing->runs, words, NULL, error);
    return number < 0 ? NULL : json_pack("{si}", "id", number);
}

// The result's directory is made here, since only then is its name known.
static json_t *start_collection(const struct call *call, char **words,
                                const struct arguments *arguments, GError **error)
{
    const struct analysis *analysis = analysis_find(arguments->name ?: "", error);
    const char *pattern = arguments_text(arguments, OPTION_RESULT_DIR) ?: RESULT_DEFAULT_NAME;
    struct result *result =
        analysis ? result_create(pattern, analysis->abbreviation, NULL, error) : NULL;
    if (!result)
        return NULL;
    g_autofree char *option = g_strconcat("-result-dir=", result_path(result), NULL),
                    *name = result_list_add(call->viewing->named, result_path(result));
    g_autoptr(GPtrArray) line = g_ptr_array_new_null_terminated(1, NULL, true);
    for (char **word = words + 1; *word; word++)
        g_ptr_array_add(line, *word);
    char **options_end = arguments->application - g_str_equal(arguments->application[-1], "--");
    g_ptr_array_insert(line, options_end - words - 1, option);
    int number = runs_start(call->viewing->runs, (char **)line->pdata, result, error);
    return number < 0 ? NULL : json_pack("{si so}", "id", number, "result", page_text(name));
}

// The line is split at blanks and quotes as a shell would, and nothing in it is expanded.
static json_t *post_collect(struct call *call, GError **error)
{
    g_auto(GStrv) words = NULL;
    if (!g_shell_parse_argv(parameter(call, "line") ?: "", NULL, &words, NULL) ||
        g_strcmp0(words[1], "collect") != 0) {
        error_usage(error, words ? "write a sonde collect command." : "a quote is not closed.");
        return NULL;
    }
    owned(arguments) checked = arguments_parse(words, error);
    return checked ? start_collection(call, words, checked, error) : NULL;
}

// Has either function.
static const struct route {
    const char *name;
    json_t *(*serve)(struct call *call, GError **error);
    answer_function *answer;
    bool is_post, queries;
} routes[] = {
    {"results", .serve = get_results},
    {"analyses", .serve = get_analyses},
    {"overview", get_overview, .queries = true},
    {"report", get_report, .queries = true},
    {"tree", .answer = answer_tree, .queries = true},
    {"stack", .answer = answer_stack, .queries = true},
    {"calls", .answer = answer_calls, .queries = true},
    {"lanes", .answer = answer_lanes, .queries = true},
    {"stages", .answer = answer_stages, .queries = true},
    {"cycles", .answer = answer_cycles, .queries = true},
    {"path", .answer = answer_path, .queries = true},
    {"run", .serve = get_run},
    {"command", post_command, .is_post = true},
    {"collect", post_collect, .is_post = true},
};

// Only options that select and arrange: none that names a file.
static GStrv as_command_line(const struct request *request)
{
    static const enum option_id allowed[] = {
        OPTION_FILTER,          OPTION_TIME_FILTER, OPTION_GROUP_BY,      OPTION_METRIC,
        OPTION_CALL_STACK_MODE, OPTION_INLINE_MODE, OPTION_SOURCE_OBJECT, OPTION_LIMIT,
        OPTION_COLUMN,          OPTION_SORT_DESC,   OPTION_SORT_ASC,      OPTION_REPORT_KNOB};
    GPtrArray *words = g_ptr_array_new_null_terminated(2, NULL, true);
    g_ptr_array_add(words, g_strdup("sonde"));
    g_ptr_array_add(words, g_strdup("-report=summary"));
    for (size_t i = 0; i < request->parameters->len; i += 2)
        for (size_t j = 0; j < G_N_ELEMENTS(allowed); j++)
            if (g_str_equal(request->parameters->pdata[i], options[allowed[j]].name))
                g_ptr_array_add(words, g_strdup_printf("-%s=%s", options[allowed[j]].name,
                                                       (char *)request->parameters->pdata[i + 1]));
    return (GStrv)g_ptr_array_free(words, false);
}

static void take_notice(void *notices, enum notice_level level, const char *text)
{
    if (level == NOTICE_WARNING)
        json_array_append_new(notices, page_text(text));
}

static json_t *query(struct call *call, const struct route *route, GError **error)
{
    g_auto(GStrv) words = as_command_line(call->request);
    owned(arguments) arguments = arguments_parse(words, error);
    owned(selection) selection = arguments ? selection_new(arguments, error) : NULL;
    if (!selection || !report_request_read(arguments, selection, &call->report, error) ||
        !(call->opened = open_result(call, parameter(call, "r"), error)) ||
        !selection_aim(arguments, &call->report.query, call->opened->profile, error) ||
        !open_baseline(call, error))
        return NULL;
    call->report.search = parameter(call, "search");
    call->report.notifier = (struct notifier){take_notice, call->notices};
    json_auto_t *answer = route->answer ? route->answer(call->request, &call->report, error)
                                        : route->serve(call, error);
    return answer && states_check(call->opened->profile, error) &&
                   (!call->baseline || states_check(call->baseline, error))
               ? json_incref(answer)
               : NULL;
}

unsigned routes_answer(void *context, const struct request *request, GString *out, GError **error)
{
    const struct route *route = routes;
    while (route < routes + G_N_ELEMENTS(routes) && !g_str_equal(route->name, request->route))
        route++;
    if (route == routes + G_N_ELEMENTS(routes))
        return error_usage(error, "there is no such route.") + HTTP_NOT_FOUND;
    if (route->is_post != request->is_post)
        return error_usage(error, "this route takes %s.", route->is_post ? "POST" : "GET") +
               HTTP_WRONG_METHOD;
    json_auto_t *notices = json_array();
    struct call call = {context, request, .notices = notices};
    json_t *answer = route->queries ? query(&call, route, error) : route->serve(&call, error);
    if (!answer && !*error)
        error_fail(error, "the answer does not fit in memory. Select less.");
    if (!answer)
        return HTTP_BAD_REQUEST;
    json_object_set(answer, "notices", notices);
    value_append_json(out, answer, false);
    return 0;
}
