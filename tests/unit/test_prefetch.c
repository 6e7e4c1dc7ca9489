// Fetching ahead keeps to the limit on memory within a batch.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cmocka.h>

#include "host/base/memory_limit.h"
#include "host/finalize/prefetch.h"
#include "host/result/frame_file.h"
#include "proto/channel.h"
#include "tests/unit/made_events.h"

static void append(int fd, uint32_t sequence, const Pb__Packet *packet)
{
    struct framer *framer = framer_new();
    struct buffer frame = {0};
    assert_true(framer_pack(framer, STREAM_SAMPLES, sequence, &packet->base, &frame));
    assert_true(frame_file_write(fd, frame.bytes, frame.size));
    buffer_release(&frame);
    framer_free(framer);
}

// Each child would get a copy of its parent's mappings: about 1 GB in all.
static void test_forks_of_a_process_with_many_mappings(void **state)
{
    (void)state;
    g_autoptr(GPtrArray) events = g_ptr_array_new_with_free_func(g_free);
    made_events_add(events, PB__EVENT__KIND__PROCESS, 1, 0);
    for (uint64_t i = 1; i <= 30000; i++) {
        Pb__Event *map = made_events_add(events, PB__EVENT__KIND__MAP, 1, 0);
        map->runtime_addr = i << 16;
        map->size_bytes = 4096;
    }
    for (uint32_t pid = 2; pid < 1000; pid++)
        made_events_add(events, PB__EVENT__KIND__FORK, pid, 1);
    Pb__Batch batch = made_events_batch(events);
    batch.segment_start_ns = 1;
    int fd = memfd_create("recording", 0);
    append(fd, 0, PACKET(HELLO, hello, &(Pb__Hello)PB__HELLO__INIT));
    append(fd, 1, PACKET(BATCH, batch, &batch));

    g_setenv(MEMORY_LIMIT_VARIABLE, "150", true);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    struct prefetch *prefetch =
        prefetch_new(path, (struct conversion_tools){0}, (struct fetcher){0});
    for (int step = 0; step < 3; step++)
        assert_true(prefetch_step(prefetch));
    assert_false(prefetch_step(prefetch));
    prefetch_free(prefetch);
    close(fd);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    assert_in_range(usage.ru_maxrss, 100000, 500000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_forks_of_a_process_with_many_mappings)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
