#include "agent/sources/io/sums.h"

#include "agent/os/system.h"
#include "proto/clock.h"

#define PERIOD_NS (100 * NS_PER_MS)
#define ADDRESSES_NS (5 * NS_PER_MS) // that a round may spend on sockets

enum {
    MAX_SEARCHED = 64
};

struct io_sum {
    struct io_operation_seen key; // with the bytes of all
    struct time_sum time;
};

void io_sums_add(struct io_sums *sums, struct io_file *file, const struct io_operation_seen *seen)
{
    size_t count = BUFFER_COUNT(&file->sums, struct io_sum);
    if (!count)
        buffer_append(&sums->files, &(struct io_file *){io_file_ref(file)},
                      sizeof(struct io_file *));
    struct io_sum *sum = NULL;
    for (size_t i = count; i-- > 0 && count - i <= MAX_SEARCHED && !sum;) {
        struct io_sum *old = &BUFFER_ITEMS(&file->sums, struct io_sum)[i];
        if (old->key.site == seen->site && old->key.tid == seen->tid &&
            old->key.operation == seen->operation && !old->key.stack)
            sum = old;
    }
    if (sum) {
        sum->key.bytes += seen->bytes;
        sum->key.uncached_bytes += seen->uncached_bytes;
        sum->key.stack = seen->stack;
    } else {
        buffer_append(&file->sums, &(struct io_sum){.key = *seen}, sizeof *sum);
        sum = BUFFER_END(&file->sums, struct io_sum) - 1;
    }
    time_sum_add(&sum->time, seen->length_ns, seen->end_ns);
}

static void send_file(struct io_file *file, struct recorder *recorder)
{
    enum io_file_kind kind = io_file_kind(file);
    for (size_t i = 0; i < BUFFER_COUNT(&file->sums, struct io_sum); i++) {
        struct io_sum *sum = &BUFFER_ITEMS(&file->sums, struct io_sum)[i];
        const struct io_operation_seen *key = &sum->key;
        // Of other files an ioctl mostly asks whether they are terminals.
        if (key->operation % IO_REACHED_DEVICE == IO_CONTROL && kind != IO_OF_DEVICE)
            continue;
        time_sum_send(&sum->time, recorder,
                      &(struct trace_record){
                          TRACE_IO, key->tid, .count = 7,
                          .values = {key->operation | (io_file_is_synced(file) ? IO_IS_SYNCED : 0),
                                     key->stack, key->site, key->bytes, key->uncached_bytes,
                                     file->device ?: key->device, kind},
                          .text = file->name, .text_bytes = file->name ? strlen(file->name) : 0});
        recorder_make_room(recorder);
    }
    buffer_release(&file->sums);
}

void io_sums_send(struct io_sums *sums, struct recorder *recorder, uint64_t until_ns, bool is_last,
                  bool follows_links)
{
    bool is_due = is_last || until_ns >= sums->sent_ns + PERIOD_NS;
    uint64_t addresses_ns = 0;
    struct io_file **files = BUFFER_ITEMS(&sums->files, struct io_file *);
    struct io_dir_cache cache = {0};
    size_t kept = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&sums->files, struct io_file *); i++) {
        struct io_file *file = files[i];
        if (!is_last)
            io_file_ask(file);
        if (file->lacks_address && file->pid && addresses_ns < ADDRESSES_NS) {
            addresses_ns -= system_now_ns();
            io_file_find_address(file);
            addresses_ns += system_now_ns();
        }
        if (!is_last && (!is_due || file->asked_ns >= until_ns)) {
            files[kept++] = file;
            continue;
        }
        io_file_fall_back(file, follows_links ? &cache : NULL);
        file->lacks_address = false; // so that it keeps one name
        send_file(file, recorder);
        io_file_unref(file);
    }
    sums->files.size = kept * sizeof(struct io_file *);
    sums->sent_ns = is_due ? until_ns : sums->sent_ns;
    io_dir_cache_release(&cache);
}

void io_sums_release(struct io_sums *sums)
{
    for (size_t i = 0; i < BUFFER_COUNT(&sums->files, struct io_file *); i++)
        io_file_unref(BUFFER_ITEMS(&sums->files, struct io_file *)[i]);
    buffer_release(&sums->files);
}
