// Each function with its callers and callees, by the lead metric. A stack counts once for a
// function or a call, however often recursion repeats it.
#pragma once

#include "host/query/query.h"

struct call {
    struct graph_node *caller, *callee;
    uint64_t self, total; // the callee's, when called from there
    uint32_t last_stack;  // that counted, so that recursion counts once
};

struct graph_node {
    struct point point;
    size_t index; // in the result
    uint64_t self, total;
    GPtrArray *callers, *callees; // of struct call, heaviest first
    uint32_t last_stack;          // that counted, so that recursion counts once
};

// Returns the nodes, heaviest total first. `dimension` is one of frames.
GPtrArray *call_graph_new(const struct query *query, const struct dimension *dimension);
