// Random allocations and mappings, against a model that keeps each block and each page.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/unit/made_recording.h"

enum {
    THREADS = 4, // each stands for a call site
    SLOTS = 64,  // blocks, and then as many pages
    PAGE_BYTES = 4096,
    STEPS = 3000,
};

struct model {
    struct made_recording made;
    uint64_t now_ns;
    struct {
        uint64_t size_bytes;
        uint32_t thread;
    } slots[2 * SLOTS];
    uint64_t allocated[THREADS], freed[THREADS], allocations[THREADS], at_peak[THREADS], peak_bytes;
};

static uint64_t sum(const uint64_t by_thread[THREADS])
{
    uint64_t total = 0;
    for (int i = 0; i < THREADS; i++)
        total += by_thread[i];
    return total;
}

static void empty_slots(struct model *model, unsigned first, unsigned count)
{
    for (unsigned i = first; i < first + count; i++) {
        model->freed[model->slots[i].thread] += model->slots[i].size_bytes;
        model->slots[i].size_bytes = 0;
    }
}

// Returns whether the heap is now larger than ever.
static bool fill_slots(struct model *model, unsigned first, unsigned count, uint32_t thread,
                       uint64_t size_bytes)
{
    for (unsigned i = first; i < first + count; i++) {
        model->allocated[thread] += model->slots[i].size_bytes = size_bytes;
        model->slots[i].thread = thread;
    }
    model->allocations[thread]++;
    if (sum(model->allocated) - sum(model->freed) <= model->peak_bytes)
        return false;
    model->peak_bytes = sum(model->allocated) - sum(model->freed);
    for (int i = 0; i < THREADS; i++)
        model->at_peak[i] = model->allocated[i] - model->freed[i];
    return true;
}

// A mapping may cover parts of others, and a block may replace one whose freeing went unreported.
static void step(struct model *model, GRand *random)
{
    unsigned first = g_rand_int_range(random, 0, 2 * SLOTS), thread = g_rand_int(random) % THREADS;
    bool is_mapping = first >= SLOTS;
    unsigned count = is_mapping ? g_rand_int_range(random, 0, MIN(2 * SLOTS - first, 9)) + 1 : 1;
    uint64_t each_bytes = is_mapping ? PAGE_BYTES : g_rand_int_range(random, 1, 50000);
    struct trace_record record = {TRACE_FREE, MADE_TID + thread, model->now_ns += 1000, 5,
                                  .values = {1, (first + UINT64_C(1)) * PAGE_BYTES,
                                             is_mapping ? HEAP_IS_MAPPING : 0, count * each_bytes,
                                             count * each_bytes}};
    empty_slots(model, first, count);
    if (g_rand_boolean(random)) {
        record.kind = TRACE_ALLOCATE;
        record.values[2] |=
            fill_slots(model, first, count, thread, each_bytes) ? HEAP_PEAKS_NOW : 0;
    }
    made_recording_add(&model->made, record);
}

static void test_each_site_has_its_bytes(void **unused)
{
    (void)unused;
    for (unsigned seed = 1; seed <= 20; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        struct model model = {made_recording_begin("heap", 1, THREADS), .now_ns = MADE_START_NS};
        for (int i = 0; i < STEPS; i++)
            step(&model, random);
        made_recording_add(
            &model.made, (struct trace_record){TRACE_TOTALS, MADE_TID, model.now_ns, 6,
                                               .values = {1, sum(model.allocated), sum(model.freed),
                                                          sum(model.allocations), model.peak_bytes,
                                                          HEAP_IS_FINAL}});
        made_recording_cut(&model.made, MADE_START_NS, false);
        owned(profile) profile = made_recording_end(&model.made, model.now_ns + 1000);
        for (int i = 0; i < THREADS; i++) {
            assert_int_equal(made_thread_total(profile, METRIC_ALLOCATED, i), model.allocated[i]);
            assert_int_equal(made_thread_total(profile, METRIC_FREED, i), model.freed[i]);
            assert_int_equal(made_thread_total(profile, METRIC_ALLOCATIONS, i),
                             model.allocations[i]);
            assert_int_equal(made_thread_total(profile, METRIC_LIVE_AT_PEAK, i), model.at_peak[i]);
            assert_int_equal(made_thread_total(profile, METRIC_LIVE_AT_EXIT, i),
                             model.allocated[i] - model.freed[i]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_site_has_its_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
