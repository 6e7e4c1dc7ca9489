// The summary of files and devices.
#include "host/report/summary/sections.h"

static void add_totals(struct outline *outline, const struct query *query)
{
    section_add_total(outline, query, METRIC_IO_TIME, "io_wait_s");
    section_add_total(outline, query, METRIC_IO_OPERATIONS, "io_operations");
    section_add_total(outline, query, METRIC_READ_BYTES, "read_bytes");
    section_add_total(outline, query, METRIC_UNCACHED_BYTES, "uncached_read_bytes");
    section_add_total(outline, query, METRIC_WRITE_BYTES, "write_bytes");
}

static void add_files(struct outline *outline, const struct query *query, size_t limit)
{
    section_add_resources(outline, query, "file", "Top Files", "top_files", limit);
    section_add_resources(outline, query, "operation", "Operations", "operations", limit);
}

static void add_devices(struct outline *outline, const struct query *query, size_t limit)
{
    section_add_resources(outline, query, "device", "Devices", "devices", limit);
}

const struct section section_io = {add_totals, add_files, METRIC_UNCACHED_BYTES, true};
const struct section section_devices = {NULL, add_devices, METRIC_IO_OPERATIONS, true};
