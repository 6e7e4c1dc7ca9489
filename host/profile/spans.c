#include "host/profile/spans.h"

#include <stdbool.h>

static struct span *span_at(const GArray *spans, size_t index)
{
    return &g_array_index(spans, struct span, index);
}

GArray *spans_new(void)
{
    return g_array_new(false, false, sizeof(struct span));
}

void spans_add(GArray *spans, int64_t begin_ns, int64_t end_ns)
{
    struct span span = {begin_ns, end_ns};
    if (begin_ns < end_ns)
        g_array_append_val(spans, span);
}

static int compare_spans(const void *a, const void *b)
{
    const struct span *first = a, *second = b;
    return (first->begin_ns > second->begin_ns) - (first->begin_ns < second->begin_ns);
}

void spans_merge(GArray *spans)
{
    g_array_sort(spans, compare_spans);
    size_t count = 0;
    for (size_t i = 0; i < spans->len; i++) {
        struct span *last = count ? span_at(spans, count - 1) : NULL;
        if (last && span_at(spans, i)->begin_ns <= last->end_ns)
            last->end_ns = MAX(last->end_ns, span_at(spans, i)->end_ns);
        else
            *span_at(spans, count++) = *span_at(spans, i);
    }
    g_array_set_size(spans, count);
}

int64_t spans_length_ns(const GArray *spans)
{
    int64_t length_ns = 0;
    for (size_t i = 0; i < spans->len; i++)
        length_ns += span_at(spans, i)->end_ns - span_at(spans, i)->begin_ns;
    return length_ns;
}

GArray *spans_intersect(const GArray *a, const GArray *b)
{
    GArray *common = spans_new();
    for (size_t i = 0, j = 0; i < a->len && j < b->len;) {
        const struct span *first = span_at(a, i), *second = span_at(b, j);
        spans_add(common, MAX(first->begin_ns, second->begin_ns),
                  MIN(first->end_ns, second->end_ns));
        if (first->end_ns < second->end_ns)
            i++;
        else
            j++;
    }
    return common;
}

size_t spans_find(const GArray *spans, int64_t time_ns)
{
    size_t low = 0, size = g_array_get_element_size((GArray *)spans);
    for (size_t high = spans->len, middle; low < high;)
        if (((struct span *)(void *)(spans->data + size * (middle = (low + high) / 2)))->end_ns <=
            time_ns)
            low = middle + 1;
        else
            high = middle;
    return low;
}
