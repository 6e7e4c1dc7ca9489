#include "agent/sources/side/reader.h"

#include "agent/os/process_memory.h"

size_t side_read(const struct side_reader *reader, uintptr_t addr, void *bytes, size_t size)
{
    size_t got = addr ? process_memory_read(reader->thread->id.tid, addr, bytes, size) : 0;
    memset((char *)bytes + got, 0, size - got);
    return got;
}

uintptr_t side_word(const struct side_reader *reader, const void *bytes, size_t offset)
{
    struct cursor in = cursor_over((const char *)bytes + offset, reader->word_size,
                                   __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
    return cursor_uint(&in, reader->word_size);
}

uintptr_t side_read_word(const struct side_reader *reader, uintptr_t addr)
{
    uint8_t bytes[8];
    side_read(reader, addr, bytes, reader->word_size);
    return side_word(reader, bytes, 0);
}
