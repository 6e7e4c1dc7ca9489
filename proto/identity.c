#include "proto/identity.h"

#include <elf.h>
#include <endian.h>
#include <string.h>

enum {
    CHUNK_BYTES = 4096,
    CHUNKS_PER_STEP = 16
};

static bool find_build_id(struct identity_scan *scan, const struct elf_segment *notes)
{
    uint8_t bytes[CHUNK_BYTES];
    size_t size = notes->size_bytes < sizeof bytes ? notes->size_bytes : sizeof bytes;
    struct cursor in = elf_header_read_at(&scan->header, notes->offset, bytes, size);
    uint64_t pad_mask = notes->is_aligned_to_8 ? 7 : 3;
    while (in.left && !in.failed) {
        uint64_t name_size = cursor_uint(&in, 4);
        uint64_t value_size = cursor_uint(&in, 4);
        uint64_t type = cursor_uint(&in, 4);
        const uint8_t *name = cursor_take(&in, name_size);
        cursor_take(&in, -(12 + name_size) & pad_mask);
        const uint8_t *value = cursor_take(&in, value_size);
        if (name && value && type == NT_GNU_BUILD_ID && name_size == 4 && !memcmp(name, "GNU", 4) &&
            value_size > 0 && value_size <= IDENTITY_MAX_BYTES) {
            memcpy(scan->identity.bytes, value, value_size);
            scan->identity.size = value_size;
            return true;
        }
        cursor_take(&in, -value_size & pad_mask);
    }
    return false;
}

bool identity_scan_begin(struct identity_scan *scan, int fd, uint64_t base)
{
    *scan = (struct identity_scan){0};
    if (!elf_header_read(&scan->header, fd, base))
        return false;
    struct elf_segment segment;
    for (unsigned i = 0; i < scan->header.segment_count; i++) {
        if (!elf_header_read_segment(&scan->header, i, &segment))
            return false;
        if (segment.type == PT_NOTE && find_build_id(scan, &segment))
            return false;
    }
    return scan->header.segment_count > 0;
}

// Tells builds apart; it is no defence against a forged file. Each step is a bijection of the
// first lane, so files that differ in one word never collide.
static void mix(uint64_t hash[2], uint64_t word)
{
    hash[0] = (hash[0] ^ word) * 0x9e3779b97f4a7c15 + 1;
    hash[0] ^= hash[0] >> 32;
    hash[1] = (hash[1] << 23 | hash[1] >> 41) + hash[0];
}

static bool hash_chunk(struct identity_scan *scan)
{
    uint64_t words[CHUNK_BYTES / 8] = {0};
    size_t size = scan->left_bytes < sizeof words ? scan->left_bytes : sizeof words;
    if (elf_header_read_at(&scan->header, scan->offset, words, size).left != size)
        return false;
    for (size_t i = 0; i * 8 < size; i++)
        mix(scan->hash, le64toh(words[i]));
    scan->offset += size;
    scan->left_bytes -= size;
    return true;
}

static bool enter_next_segment(struct identity_scan *scan)
{
    struct elf_segment segment;
    if (!elf_header_read_segment(&scan->header, scan->next_segment++, &segment))
        return false;
    uint64_t elf_header_size =
        scan->header.word_size == 8 ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr);
    uint64_t skip = segment.offset < elf_header_size ? elf_header_size - segment.offset : 0;
    if (segment.type == PT_LOAD && segment.size_bytes > skip) {
        scan->offset = segment.offset + skip;
        scan->left_bytes = segment.size_bytes - skip;
        mix(scan->hash, scan->left_bytes);
    }
    return true;
}

bool identity_scan_step(struct identity_scan *scan)
{
    for (int i = 0; i < CHUNKS_PER_STEP; i++) {
        if (!scan->left_bytes && scan->next_segment == scan->header.segment_count) {
            uint64_t hash[2] = {htole64(scan->hash[0]), htole64(scan->hash[1])};
            memcpy(scan->identity.bytes, hash, sizeof hash);
            scan->identity.size = sizeof hash;
            scan->identity.is_hash = true;
            return false;
        }
        if (!(scan->left_bytes ? hash_chunk(scan) : enter_next_segment(scan)))
            return false;
    }
    return true;
}

struct identity identity_of(int fd)
{
    struct identity_scan scan;
    for (bool more = identity_scan_begin(&scan, fd, 0); more;)
        more = identity_scan_step(&scan);
    return scan.identity;
}
