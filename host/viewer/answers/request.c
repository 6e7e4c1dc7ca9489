#include "host/viewer/answers/request.h"

const char *request_parameter(const struct request *request, const char *name)
{
    for (size_t i = request->parameters->len; i >= 2; i -= 2)
        if (g_str_equal(request->parameters->pdata[i - 2], name))
            return request->parameters->pdata[i - 1];
    return NULL;
}

bool request_count(const struct request *request, const char *name, size_t least, size_t most,
                   size_t *count, GError **error)
{
    const char *text = request_parameter(request, name);
    guint64 number = *count;
    if ((text && !g_ascii_string_to_unsigned(text, 10, least, most, &number, NULL)) ||
        number < least)
        return error_usage(error, "%s takes a number from %zu to %zu.", name, least, most);
    *count = number;
    return true;
}
