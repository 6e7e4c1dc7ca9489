// A recording's packets, through the finalizer. With SONDE_FUZZ_PROFILES naming a directory, each
// profile is left there as a seed for fuzz_profile.
#include "host/result/frame_file.h"
#include "proto/channel.h"
#include "tests/fuzz/finalize.h"

const ProtobufCMessageDescriptor *const fuzz_message_type = &pb__packet__descriptor;

static void append_message(struct buffer *seed, const ProtobufCMessage *message)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    buffer_append_varint(seed, size);
    seed->size += protobuf_c_message_pack(message, buffer_reserve(seed, size));
}

// The fuzzer makes frames of its own, whose size the block must give.
static void take_block(int fd, uint64_t offset, Pb__StateBlock *block, struct buffer *rows)
{
    g_autofree uint8_t *bytes = g_malloc(block->frame_bytes);
    struct framer *framer = framer_new();
    struct frame frame;
    FUZZ_CHECK(pread(fd, bytes, block->frame_bytes, offset) == block->frame_bytes &&
               framer_parse(framer, bytes, block->frame_bytes, &frame) == FRAME_WHOLE);
    append_message(rows, framer_unpack(framer, &frame, &pb__states__descriptor));
    struct buffer again = {0};
    fuzz_frame(0, 0, cursor_over(rows->bytes + rows->size - frame.raw_size, frame.raw_size, false),
               &again);
    block->frame_bytes = again.size;
    buffer_release(&again);
    framer_free(framer);
}

static void leave_seed(int fd, const char *dir)
{
    struct buffer seed = {0};
    owned(frame_reader) reader = frame_reader_new(fd, &pb__profile_part__descriptor);
    for (const Pb__ProfilePart *part; (part = frame_reader_next(reader, false));) {
        if (part->target) // they differ between machines
            part->target->n_search_paths = 0;
        struct buffer rows = {0};
        for (size_t i = 0; i < part->n_state_blocks; i++)
            take_block(fd, frame_reader_skip(reader, part->state_blocks[i]->frame_bytes),
                       part->state_blocks[i], &rows);
        append_message(&seed, &part->base);
        if (rows.size)
            buffer_append(&seed, rows.bytes, rows.size);
        buffer_release(&rows);
    }
    g_autofree char *name = g_compute_checksum_for_data(G_CHECKSUM_SHA1, seed.bytes, seed.size);
    g_autofree char *path = g_build_filename(dir, name, NULL);
    FUZZ_CHECK(g_file_set_contents_full(path, (char *)seed.bytes, seed.size, 0, 0644, NULL));
    buffer_release(&seed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int in_fd = fuzz_frame_file(STREAM_SAMPLES, data, size), out_fd = finalize_checked(in_fd);
    const char *dir = getenv("SONDE_FUZZ_PROFILES");
    if (out_fd >= 0 && dir)
        leave_seed(out_fd, dir);
    if (out_fd >= 0)
        close(out_fd);
    close(in_fd);
    return 0;
}
