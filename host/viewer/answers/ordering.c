#include "host/viewer/answers/ordering.h"

#include "host/base/choice.h"
#include "host/report/format/value.h"

bool ordering_read(const struct request *request, const char *name, struct ordering *ordering,
                   GError **error)
{
    static const char *const columns[] = {"total", "self", "name", "module", NULL};
    const char *text = request_parameter(request, name) ?: "-total";
    ordering->is_falling = *text == '-';
    int column = choice_find("order", text + ordering->is_falling, columns, error);
    ordering->column = MAX(column, 0);
    return column >= 0;
}

static int compare(const void *a, const void *b, void *context)
{
    const struct ordering *ordering = context;
    const struct listed *first = ordering->is_falling ? b : a,
                        *second = ordering->is_falling ? a : b;
    if (ordering->column == ORDER_BY_TOTAL)
        return (first->total > second->total) - (first->total < second->total);
    if (ordering->column == ORDER_BY_SELF)
        return (first->self > second->self) - (first->self < second->self);
    return value_compare(&(struct value){.text = first->text},
                         &(struct value){.text = second->text});
}

void ordering_apply(const struct ordering *ordering, const struct profile *profile, GArray *list)
{
    for (size_t i = 0; i < list->len; i++) {
        struct listed *one = &g_array_index(list, struct listed, i);
        if (ordering->column == ORDER_BY_NAME)
            one->text = dimension_label(one->dimension, profile, one->point);
        else if (ordering->column == ORDER_BY_MODULE && one->dimension->part == POINT_FRAME)
            one->text = g_strdup(
                profile_module(profile, profile_frame(profile, one->point->frame)->module)->name);
    }
    g_array_sort_with_data(list, compare, (void *)ordering);
    for (size_t i = 0; i < list->len; i++)
        g_clear_pointer(&g_array_index(list, struct listed, i).text, g_free);
}
