// The finalizer, for the fuzzers whose input is or becomes a recording.
#pragma once

#include <unistd.h>

#include "host/finalize/conversion.h"
#include "host/query/latency/latency.h"
#include "host/query/states.h"
#include "tests/fuzz/fuzz.h"

// Returns the profile's descriptor, or -1 if the recording is refused. Whatever a recording says,
// its profile must be one that can be read.
static inline int finalize_checked(int in_fd)
{
    char *search_paths[] = {(char *)fuzz_binaries(), NULL};
    owned(store) store = store_new(&(struct store_options){
        .search_paths = (const char **)search_paths, .debug_dir = fuzz_scratch()});
    owned(unwinder) unwinder = unwinder_new();
    int out_fd = fuzz_file(NULL, 0);
    owned(conversion) conversion =
        conversion_new(in_fd, out_fd, (struct conversion_tools){store, unwinder, search_paths},
                       (struct fetcher){0});
    g_autoptr(GError) error = NULL;
    if (!conversion_finish(conversion, false, &error)) {
        FUZZ_CHECK(error);
        close(out_fd);
        return -1;
    }
    owned(profile) profile = profile_new();
    FUZZ_CHECK(profile_read(profile, out_fd, NULL));
    g_array_unref(states_select(&(struct query){.profile = profile}));
    latency_of(&(struct query){.profile = profile});
    FUZZ_CHECK(states_check(profile, NULL));
    return out_fd;
}
