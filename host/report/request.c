#include "host/report/request.h"

#include "host/report/format/arrange.h"

bool report_arrange(struct table *table, const struct report_request *request, GError **error)
{
    if ((request->columns && !arrange_columns(table, request->columns, error)) ||
        (request->sort_by &&
         !arrange_rows(table, request->sort_by, request->sorts_descending, error)))
        return false;
    if (request->search)
        table_search(table, request->search);
    table_limit(table, request->limit);
    return true;
}
