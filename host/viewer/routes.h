// The viewer's JSON routes. Those that query a result take the reports' options as parameters.
#pragma once

#include "host/viewer/runs.h"
#include "host/viewer/server.h"
#include "host/viewer/view_cache.h"

struct viewing {
    GPtrArray *named; // the paths of results from -r, and of those that were started elsewhere
    struct view_cache *cache;
    struct runs *runs;
};

// The context is a struct viewing.
server_handler routes_answer;
