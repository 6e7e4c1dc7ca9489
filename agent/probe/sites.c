#include "agent/probe/sites.h"

#include "agent/probe/reserve.h"

enum {
    // A site's interval is its total shifted down by this much, and by one bit less each time that
    // the process's samples double.
    FINEST_SHIFT = 10,
    COARSEST_SHIFT = 5,
    FINE_SAMPLES = 4096,
};

struct site *sites_look_further(struct sites *sites, uint32_t key, struct link *link)
{
    for (unsigned i = 0; i < SITE_MORE_TABLES; i++) {
        unsigned bits = SITE_FIRST_BITS + (i + 1) * SITE_GROWTH_BITS;
        if (!sites->more[i] &&
            (sites->more[i] = reserve_take(link, sizeof(struct site) << bits, false)))
            link_own(link, sizeof(struct site) << (bits - SITE_GROWTH_BITS));
        struct site *site = sites->more[i] ? sites_look(sites->more[i], bits, key) : NULL;
        if (site)
            return site;
    }
    return &sites->first[key >> (32 - SITE_FIRST_BITS)];
}

static uint32_t choose_interval(const struct site *site, uint32_t samples, uint32_t max_bytes)
{
    unsigned shift = FINEST_SHIFT;
    for (samples /= FINE_SAMPLES; samples && shift > COARSEST_SHIFT; samples /= 2)
        shift--;
    uint32_t total_kib =
        site->total_bytes >> 10 < UINT32_MAX >> 6 ? site->total_bytes >> 10 : UINT32_MAX >> 6;
    uint32_t bytes = total_kib << (FINEST_SHIFT - shift);
    return bytes > max_bytes ? max_bytes : bytes ?: 1;
}

// It begins after `gap_bytes`.
static void start_interval(struct sites *sites, struct site *site, uint32_t gap_bytes,
                           uint32_t interval_bytes)
{
    sites->random ^= sites->random << 13;
    sites->random ^= sites->random >> 17;
    sites->random ^= sites->random << 5;
    uint32_t chosen = ((uint64_t)sites->random * interval_bytes >> 32) + 1;
    site->interval_bytes = interval_bytes;
    site->left_bytes = gap_bytes + chosen;
    site->rest_bytes = interval_bytes - chosen;
}

size_t sites_weigh(struct sites *sites, struct site *site, size_t size_bytes, uint32_t samples,
                   uint32_t max_interval_bytes)
{
    uint32_t interval_bytes = choose_interval(site, samples, max_interval_bytes);
    if (size_bytes >= site->interval_bytes) {
        if (interval_bytes > size_bytes)
            start_interval(sites, site, 0, interval_bytes);
        return size_bytes;
    }
    // Never shorter, or one block could hold any number of them.
    interval_bytes = interval_bytes > site->interval_bytes ? interval_bytes : site->interval_bytes;
    size_t weight_bytes = 0;
    while (size_bytes >= site->left_bytes) {
        size_bytes -= site->left_bytes;
        weight_bytes += site->interval_bytes;
        start_interval(sites, site, site->rest_bytes, interval_bytes);
    }
    site->left_bytes -= size_bytes;
    return weight_bytes;
}
