#include "host/viewer/answers/names.h"

#include <inttypes.h>

#include "host/base/hash.h"
#include "host/base/text.h"

static char *start_of(const struct profile_function *function)
{
    return g_strdup_printf("0x%" PRIx64, function->start_addr);
}

static uint64_t function_key(const struct profile *profile, const struct profile_function *function)
{
    const struct profile_module *module = profile_module(profile, function->module);
    uint64_t key = hash_text(function->start_addr, function->full_name);
    key = hash_text(hash_text(key, module->name), module->identity);
    return hash_text(key, profile->source_files->pdata[function->source_file]);
}

json_t *names_spell_id(uint64_t id)
{
    return json_sprintf("%" PRIx64, id);
}

uint64_t names_read_id(const char *text)
{
    return text ? g_ascii_strtoull(text, NULL, 16) : 0;
}

json_t *names_describe(const struct profile *profile, const struct dimension *dimension,
                       const struct point *point)
{
    g_autofree char *label =
        dimension ? dimension_label(dimension, profile, point) : g_strdup("Total");
    json_t *name = json_pack("{so ss}", "name", page_text(label), "dimension",
                             dimension ? dimension->name : "");
    if (!dimension || dimension->part != POINT_FRAME)
        return name;
    const struct profile_frame *frame = profile_frame(profile, point->frame);
    const struct profile_function *function = profile_function(profile, frame->function);
    const struct profile_module *module = profile_module(profile, frame->module);
    // A file or a line can belong to several functions and modules.
    bool is_module = g_str_equal(dimension->name, "module");
    bool is_function = dimension == DIMENSION_FUNCTION || g_str_equal(dimension->name, "address");
    bool is_system = is_module ? module->is_system : function->is_system;
    json_object_set_new(name, "origin",
                        json_string(!frame->addr || !(is_module || is_function) ? "none"
                                    : module->is_kernel                         ? "kernel"
                                    : is_system                                 ? "system"
                                                                                : "user"));
    if (is_module || is_function)
        json_object_set_new(name, "module", page_text(module->name));
    g_autofree char *start = start_of(function);
    if (is_function)
        json_object_update_new(
            name,
            json_pack("{so ss so so}", "function", page_text(function->full_name), "start", start,
                      "file", page_text(profile->source_files->pdata[function->source_file]), "key",
                      names_spell_id(function_key(profile, function))));
    return name;
}

uint64_t names_key(const struct profile *profile, const struct dimension *dimension,
                   const struct point *point)
{
    if (dimension == DIMENSION_FUNCTION)
        return function_key(
            profile, profile_function(profile, profile_frame(profile, point->frame)->function));
    g_autofree char *label = dimension_label(dimension, profile, point);
    uint64_t key = hash_text(0, label);
    if (dimension->naming == NAMED_BY_ADDRESS)
        return hash_text(
            key, profile_module(profile, profile_frame(profile, point->frame)->module)->name);
    if (dimension->naming == NAMED_BY_LINES)
        return hash_text(
            key, profile->source_files->pdata[profile_frame(profile, point->frame)->source_file]);
    if (g_str_equal(dimension->name, "thread") || g_str_equal(dimension->name, "process")) {
        const struct profile_process *process =
            profile_process(profile, profile_thread(profile, point->thread)->process);
        return hash_number(hash_number(key, process->target), process->pid);
    }
    g_autofree char *detail = dimension->namesake ? dimension->namesake(profile, point) : NULL;
    return hash_text(key, detail ?: "");
}

bool names_match(const struct profile *profile, const struct dimension *dimension,
                 const struct point *point, const char *text)
{
    g_autofree char *label = dimension_label(dimension, profile, point);
    if (text_contains(label, text))
        return true;
    if (dimension != DIMENSION_FUNCTION && !g_str_equal(dimension->name, "address"))
        return false;
    const struct profile_frame *frame = profile_frame(profile, point->frame);
    // Otherwise the name of a type would find every function that takes one.
    return (strchr(text, '(') &&
            text_contains(profile_function(profile, frame->function)->full_name, text)) ||
           text_contains(profile_module(profile, frame->module)->name, text);
}

struct wanted_function names_read_wanted(const struct request *request)
{
    return (struct wanted_function){
        request_parameter(request, "function"), request_parameter(request, "module"),
        request_parameter(request, "start"), request_parameter(request, "key")};
}

static bool shows_as(const char *text, const char *wanted)
{
    g_autofree char *shown = text_printable(text);
    return g_str_equal(shown, wanted);
}

bool names_is_wanted(const struct profile *profile, const struct point *point,
                     const struct wanted_function *wanted)
{
    const struct profile_frame *frame = profile_frame(profile, point->frame);
    const struct profile_function *function = profile_function(profile, frame->function);
    return wanted->name &&
           (!wanted->start || names_read_id(wanted->start) == function->start_addr) &&
           (shows_as(function->full_name, wanted->name) ||
            shows_as(function->name, wanted->name)) &&
           (!wanted->module ||
            shows_as(profile_module(profile, frame->module)->name, wanted->module)) &&
           (!wanted->key || names_read_id(wanted->key) == function_key(profile, function));
}
