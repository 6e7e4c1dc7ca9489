// Random thread states, written in blocks and queried, against sums of the rows themselves.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "host/finalize/sources/metrics.h"
#include "host/finalize/tables/context.h"
#include "host/finalize/tables/state_blocks.h"
#include "host/query/query.h"
#include "host/query/states.h"
#include "proto/clock.h"

#define START_NS NS_PER_S

enum {
    THREADS = 5,
    ROWS = 60000,
    BINS = 9,
};

// Each thread's follow each other. A few are long, and a few end between microseconds.
static GArray *make_rows(GRand *random)
{
    GArray *rows = g_array_new(false, false, sizeof(struct state_row));
    int64_t ends_ns[THREADS] = {0};
    while (rows->len < ROWS) {
        uint32_t thread = 0;
        for (uint32_t i = 1; i < THREADS; i++)
            thread = ends_ns[i] < ends_ns[thread] ? i : thread;
        int64_t length_ns = g_rand_int_range(random, 0, 2000)
                                ? 1000 * g_rand_int_range(random, 0, 300)
                                : g_rand_int_range(random, 0, 90000000);
        struct state_row row = {
            ends_ns[thread], ends_ns[thread] + length_ns, length_ns, .thread = thread,
            .state = g_rand_int_range(random, STATE_RUNNING, STATE_BLOCKED + 1)};
        ends_ns[thread] = row.end_ns;
        g_array_append_val(rows, row);
    }
    return rows;
}

static int write_profile(const GArray *rows)
{
    static const struct metric_row metrics[] = {{METRIC_WAIT_TIME, .unit = UNIT_TIME},
                                                {METRIC_WAIT_COUNT, .unit = UNIT_COUNT},
                                                {METRIC_IDLE_WAIT_TIME, .unit = UNIT_TIME},
                                                {METRIC_PREEMPTED_TIME, .unit = UNIT_TIME}};
    int fd = memfd_create("profile", 0);
    struct builder *builder = builder_new(fd);
    struct modules *modules = modules_new(NULL, (struct fetcher){0});
    struct stacks *stacks = stacks_new(builder, modules);
    struct threads *threads = threads_new(builder);
    struct state_blocks *blocks =
        state_blocks_new(builder, metrics_add(builder, metrics, WAIT_METRICS));
    Pb__Target target = PB__TARGET__INIT;
    target.start_ns = START_NS;
    for (size_t i = 0; i < rows->len; i++) {
        struct state_row row = g_array_index(rows, struct state_row, i);
        row.begin_ns += START_NS;
        row.end_ns += START_NS;
        row.thread = threads_find(threads, 100 + row.thread)->row;
        row.stack = stacks_push_marker(stacks, 0, i % 2 ? "odd" : "even");
        state_blocks_add(blocks, &row, false);
        target.end_ns = MAX(target.end_ns, (uint64_t)row.end_ns);
    }
    state_blocks_flush(blocks);
    assert_true(builder_finish(builder, &target));
    state_blocks_free(blocks);
    threads_free(threads);
    stacks_free(stacks);
    modules_free(modules);
    builder_free(builder);
    return fd;
}

static uint64_t expected(const GArray *rows, enum wait_metric metric, int64_t begin_ns,
                         int64_t end_ns)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < rows->len; i++) {
        const struct state_row *row = &g_array_index(rows, struct state_row, i);
        if (row->state != (metric == WAIT_METRIC_PREEMPTED_TIME ? STATE_READY : STATE_BLOCKED))
            continue;
        sum += metric == WAIT_METRIC_COUNT
                   ? row->end_ns >= begin_ns && row->end_ns < end_ns
                   : MAX(MIN(row->end_ns, end_ns) - MAX(row->begin_ns, begin_ns), 0);
    }
    return sum;
}

// The recording is there `copies` times.
static void check_bins(const struct query *query, const GArray *rows, unsigned copies)
{
    static const enum wait_metric metrics[] = {WAIT_METRIC_TIME, WAIT_METRIC_COUNT,
                                               WAIT_METRIC_PREEMPTED_TIME};
    uint64_t weights[BINS][WAIT_METRICS] = {0};
    g_autoptr(GArray) cells = query_cells(query, POINT_THREAD);
    for (size_t i = 0; i < cells->len; i++) {
        const struct cell *cell = &g_array_index(cells, struct cell, i);
        weights[cell->point.bin][cell->metric] += cell->weight;
    }
    int64_t width_ns = query->bin_ns ?: query->end_ns - query->begin_ns;
    for (int64_t bin = 0, begin_ns = query->begin_ns; begin_ns < query->end_ns;
         bin++, begin_ns += width_ns)
        for (size_t i = 0; i < G_N_ELEMENTS(metrics); i++)
            assert_int_equal(weights[bin][metrics[i]],
                             copies * expected(rows, metrics[i], begin_ns, begin_ns + width_ns));
}

static void test_any_range_is_exact(void **unused)
{
    (void)unused;
    for (unsigned seed = 1; seed <= 4; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autoptr(GArray) rows = make_rows(random);
        int fd = write_profile(rows);
        owned(profile) profile = profile_new();
        unsigned copies = 1 + seed % 2;
        for (unsigned i = 0; i < copies; i++)
            assert_true(profile_read(profile, fd, NULL));
        close(fd);
        assert_true(profile_target(profile, 0)->states->blocks->len > 10);
        for (int round = 0; round < 20; round++) {
            int64_t bin_ns =
                1 + (g_rand_int_range(random, 0, 400000000) >> g_rand_int_range(random, 0, 4) * 5);
            // Half begin just where a row ends.
            int64_t begin_ns =
                g_array_index(rows, struct state_row, g_rand_int_range(random, 0, ROWS)).end_ns +
                round % 2 * 77;
            check_bins(&(struct query){profile, .begin_ns = begin_ns,
                                       .end_ns = begin_ns + BINS * bin_ns,
                                       .bin_ns = round % 3 ? bin_ns : 0},
                       rows, copies);
        }
        g_autoptr(GArray) all = states_select(&(struct query){.profile = profile});
        assert_int_equal(all->len, copies * ROWS);
        assert_true(states_check(profile, NULL));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_any_range_is_exact)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
