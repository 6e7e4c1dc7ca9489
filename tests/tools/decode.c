// decode RECORDING: prints all that it holds, in hexadecimal. A line is "packet BYTES" for a packet
// as it was before compression, or what the columns in it stand for: "sample", "register VALUE",
// "word VALUE ADDRESS" and "value VALUE".
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "host/finalize/replay.h"
#include "host/result/frame_file.h"

static void print_trace(void *context, const struct trace_record *record,
                        const struct unwind_process *process, const struct address_space *code)
{
    (void)context, (void)process, (void)code;
    for (unsigned i = 0; record && i < record->count; i++)
        printf("value %" PRIx64 "\n", record->values[i]);
}

static void print_sample(void *context, const Pb__Batch *batch, const struct sample *sample,
                         const struct unwind_process *process, const struct address_space *code)
{
    (void)batch;
    const struct snapshot *user = &sample->user;
    puts("sample");
    print_trace(NULL, replay_role(*(struct replay **)context), process, code);
    for (uint64_t left = user->word_size ? user->known_registers : 0; left; left &= left - 1)
        printf("register %" PRIx64 "\n", user->registers[__builtin_ctzll(left)]);
    for (uint32_t i = 0; user->word_size && i < user->word_count; i++)
        printf("word %" PRIx64 " %" PRIx64 "\n", user->words[i].value, user->words[i].addr);
    for (uint32_t i = 0; i < user->chain_count; i++)
        printf("frame %" PRIx64 "\n", user->chain[i]);
}

static void print_packet(const Pb__Packet *packet)
{
    g_autofree uint8_t *bytes = g_malloc(pb__packet__get_packed_size(packet) + 1);
    fputs("packet ", stdout);
    for (size_t i = 0, size = pb__packet__pack(packet, bytes); i < size; i++)
        printf("%02x", bytes[i]);
    putchar('\n');
}

int main(int argc, char **argv)
{
    int fd = argc == 2 ? open(argv[1], O_RDONLY) : -1;
    if (fd < 0)
        return 2;
    g_autofree char *cache_dir = g_build_filename(g_get_user_cache_dir(), "sonde", NULL);
    owned(store) store = store_new(
        &(struct store_options){.search_paths = (const char *[]){NULL}, .cache_dir = cache_dir});
    owned(frame_reader) reader = frame_reader_new(fd, &pb__packet__descriptor);
    struct modules *modules = modules_new(store, (struct fetcher){0});
    struct replay *replay = NULL;
    bool intact = true;
    for (const Pb__Packet *packet; (packet = frame_reader_next(reader, false));) {
        print_packet(packet);
        if (packet->kind_case == PB__PACKET__KIND_HELLO)
            replay = replay_new(modules, packet->hello,
                                (struct replay_listener){NULL, print_sample, &replay, print_trace});
        else if (packet->kind_case == PB__PACKET__KIND_BATCH)
            intact &= replay && replay_batch(replay, packet->batch);
    }
    replay_free(replay);
    modules_free(modules);
    close(fd);
    return !intact;
}
