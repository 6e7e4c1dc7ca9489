#include "host/finalize/sources/disk_stats.h"

#include <string.h>

#include "proto/trace_kind.h"

// As sda1 is of sda, and mmcblk0p1 of mmcblk0. But loop10 is not of loop1.
static bool is_partition_of(const char *name, const char *disk)
{
    if (!*disk || !g_str_has_prefix(name, disk))
        return false;
    const char *rest = name + strlen(disk);
    if (g_ascii_isdigit(rest[-1]) && *rest++ != 'p')
        return false;
    return *rest && !rest[strspn(rest, "0123456789")];
}

// A disk's partitions follow it.
GArray *disk_stats_parse(char *const *lines)
{
    GArray *all = g_array_new(false, false, sizeof(struct disk_line));
    for (struct disk_line line = {0}; *lines; lines++) {
        char *at = *lines;
        line.device = g_ascii_strtoull(at, &at, 10) << MINOR_BITS;
        line.device |= g_ascii_strtoull(at, &at, 10);
        at += strspn(at, " ");
        g_autofree char *name = g_strndup(at, strcspn(at, " "));
        at += strlen(name);
        if (!(line.is_partition = is_partition_of(name, line.disk)))
            g_strlcpy(line.disk, name, sizeof line.disk);
        for (size_t i = 0; i < DISK_COUNTS; i++)
            line.counts[i] = g_ascii_strtoull(at, &at, 10);
        g_array_append_val(all, line);
    }
    return all;
}
