#include "host/result/frame_file.h"

#include <errno.h>
#include <unistd.h>

enum {
    READ_BYTES = 256 << 10
};

bool frame_file_write(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR)
            return false;
        done += MAX(written, 0);
    }
    return true;
}

bool frame_file_append(int fd, struct framer *framer, const ProtobufCMessage *message)
{
    struct buffer frame = {0};
    errno = EMSGSIZE;
    bool written =
        framer_pack(framer, 0, 0, message, &frame) && frame_file_write(fd, frame.bytes, frame.size);
    buffer_release(&frame);
    return written;
}

struct frame_reader {
    int fd;
    const ProtobufCMessageDescriptor *type;
    struct framer *framer;
    struct frame frame;
    struct buffer input;
    size_t used;
    uint64_t offset, damage_bytes;
};

struct frame_reader *frame_reader_new(int fd, const ProtobufCMessageDescriptor *type)
{
    struct frame_reader *reader = g_new0(struct frame_reader, 1);
    reader->fd = fd;
    reader->type = type;
    reader->framer = framer_new();
    return reader;
}

void frame_reader_free(struct frame_reader *reader)
{
    if (!reader)
        return;
    framer_free(reader->framer);
    buffer_release(&reader->input);
    g_free(reader);
}

static bool read_more(struct frame_reader *reader)
{
    buffer_splice(&reader->input, 0, reader->used, 0);
    reader->used = 0;
    ssize_t got =
        pread(reader->fd, buffer_reserve(&reader->input, READ_BYTES), READ_BYTES, reader->offset);
    reader->input.size += MAX(got, 0);
    reader->offset += MAX(got, 0);
    return got > 0;
}

const void *frame_reader_next(struct frame_reader *reader, bool growing)
{
    for (;;) {
        size_t left = reader->input.size - reader->used;
        enum frame_status status = FRAME_SHORT;
        if (left)
            status = framer_parse(reader->framer, reader->input.bytes + reader->used, left,
                                  &reader->frame);
        if (status == FRAME_SHORT && read_more(reader))
            continue;
        if (status == FRAME_SHORT && (growing || !left))
            return NULL;
        size_t size = status == FRAME_WHOLE
                          ? reader->frame.size
                          : frame_skip_damage(reader->input.bytes + reader->used, left);
        reader->used += size;
        const void *message = status == FRAME_WHOLE
                                  ? framer_unpack(reader->framer, &reader->frame, reader->type)
                                  : NULL;
        if (message)
            return message;
        reader->damage_bytes += size;
    }
}

uint64_t frame_reader_skip(struct frame_reader *reader, uint64_t size)
{
    uint64_t left = reader->input.size - reader->used, offset = reader->offset - left;
    reader->used += MIN(size, left);
    reader->offset += size - MIN(size, left);
    return offset;
}

const struct frame *frame_reader_frame(const struct frame_reader *reader)
{
    return &reader->frame;
}

uint64_t frame_reader_damage(const struct frame_reader *reader)
{
    return reader->damage_bytes;
}
