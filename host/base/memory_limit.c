#include "host/base/memory_limit.h"

#include <glib.h>
#include <sys/resource.h>
#include <unistd.h>

static uint64_t chosen_bytes(void)
{
    guint64 megabytes = 0;
    g_ascii_string_to_unsigned(g_getenv(MEMORY_LIMIT_VARIABLE) ?: "", 10, 1, UINT32_MAX, &megabytes,
                               NULL);
    return megabytes * 1000000;
}

bool memory_limit_is_well_set(void)
{
    return !*(g_getenv(MEMORY_LIMIT_VARIABLE) ?: "") || chosen_bytes();
}

// The rest is for tables that double, and for other programs.
uint64_t memory_limit_bytes(void)
{
    struct rlimit space, data;
    getrlimit(RLIMIT_AS, &space);
    getrlimit(RLIMIT_DATA, &data);
    uint64_t machine_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize();
    return chosen_bytes() ?: MIN(machine_bytes, MIN(space.rlim_cur, data.rlim_cur)) / 4;
}

uint64_t memory_limit_used_bytes(void)
{
    // In pages: the virtual size, what is resident, and the part of that which files back.
    g_autofree char *text = NULL;
    uint64_t pages[3] = {0};
    g_file_get_contents("/proc/self/statm", &text, NULL, NULL);
    char *at = text;
    for (size_t i = 0; at && i < G_N_ELEMENTS(pages); i++)
        pages[i] = g_ascii_strtoull(at, &at, 10);
    return (pages[1] - pages[2]) * getpagesize();
}

bool memory_limit_allows(uint64_t size_bytes)
{
    uint64_t limit_bytes = memory_limit_bytes();
    return size_bytes <= limit_bytes && memory_limit_used_bytes() <= limit_bytes - size_bytes;
}
