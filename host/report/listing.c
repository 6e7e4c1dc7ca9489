#include "host/report/listing.h"

#include "host/base/choice.h"

static bool refuse_object(const struct report_request *request, GError **error)
{
    const struct filter *object = request->source_object;
    g_autoptr(GPtrArray) groups = query_groups(&request->query, &object->dimension, 1);
    g_autoptr(GPtrArray) names = g_ptr_array_new_null_terminated(1, g_free, true);
    for (size_t i = 0; i < groups->len; i++)
        g_ptr_array_add(names,
                        object->dimension->attributes[0].text(
                            request->query.profile, &((struct group *)groups->pdata[i])->point));
    bool near = false;
    const char *nearest = choice_nearest(object->value, (const char **)names->pdata, &near);
    return error_fail(error, "no selected sample is in the %s '%s'. %s%s%s",
                      object->dimension->name, object->value,
                      near ? "Did you mean '" : "To see the names that exist, use -group-by.",
                      near ? nearest : "", near ? "'?" : "");
}

struct table *listing_tabulate(const struct report_request *request, GError **error)
{
    const char *grouping = request->group_by[0]->name;
    bool by_address = g_str_equal(grouping, "address");
    if (request->group_count > 1 || (!by_address && !g_str_equal(grouping, "function") &&
                                     !g_str_equal(grouping, "source-line"))) {
        error_usage(error, "-source-object goes with -group-by source-line or address only.");
        return NULL;
    }
    owned(inclusive) code =
        inclusive_new(&request->query, request->source_object,
                      dimension_find(by_address ? "address" : "source-line", NULL));
    if (!code->places->len) {
        refuse_object(request, error);
        return NULL;
    }
    return by_address ? listing_of_instructions(request, code) : listing_of_lines(request, code);
}
