#include "host/symbols/elf/compressed.h"

#include <libdeflate.h>
#include <lzma.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include "host/base/memory_limit.h"

enum {
    COMPRESSED_BY_ZSTD = 2, // ELFCOMPRESS_ZSTD, which glibc 2.36 lacks
    CHUNK_BYTES = 1 << 16,
    HUGE_PAGE_BYTES = 2 << 20,
    LEAST_CACHED_BYTES = 128 << 10,
    MAX_MINI_DEBUG_BYTES = 1 << 28,
    MAX_MINI_DEBUG_RATIO = 64, // a symbol table's is under 10
};

struct unpacking {
    struct elf_section section;
    GElf_Chdr header;
    struct cursor packed; // empty until it is needed
    char *cache_name;     // or NULL
    GBytes *bytes; // the contents and then their CRC-32, or NULL if that failed or is yet to come
    bool was_cached;
};

static bool inflate_whole(struct cursor in, void *bytes, size_t size)
{
    // Over twice as fast as zlib, which libelf would use.
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    bool is_whole = inflater && libdeflate_zlib_decompress(inflater, in.next, in.left, bytes, size,
                                                           NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    return is_whole;
}

static void clear_unpacking(void *data)
{
    struct unpacking *unpacking = data;
    g_free(unpacking->cache_name);
    g_bytes_unref(unpacking->bytes);
}

// Faulting in small pages would add a third to the time of unpacking.
static void *allocate(size_t size)
{
    if (size < HUGE_PAGE_BYTES)
        return g_try_malloc(size);
    void *bytes = NULL;
    if (posix_memalign(&bytes, HUGE_PAGE_BYTES, size) == 0)
        madvise(bytes, size, MADV_HUGEPAGE);
    return bytes;
}

// Uses no libelf, so that it can run on any thread.
static void *unpack(void *data)
{
    struct unpacking *unpacking = data;
    struct cursor in = unpacking->packed;
    size_t size = unpacking->header.ch_size;
    uint32_t crc;
    g_autofree char *bytes = unpacking->bytes ? NULL : allocate(size + sizeof crc);
    if (!bytes || (unpacking->header.ch_type == COMPRESSED_BY_ZSTD
                       ? ZSTD_decompress(bytes, size, in.next, in.left) != size
                       : !inflate_whole(in, bytes, size)))
        return NULL;
    crc = libdeflate_crc32(0, bytes, size);
    memcpy(bytes + size, &crc, sizeof crc);
    unpacking->bytes = g_bytes_new_take(g_steal_pointer(&bytes), size + sizeof crc);
    return NULL;
}

// libelf would read the whole section.
static struct cursor peek(const struct elf_file *file, uint64_t offset, void *bytes, size_t size)
{
    ssize_t got =
        sparse_file_need(file->sparse, offset, size) ? pread(file->fd, bytes, size, offset) : 0;
    return cursor_over(bytes, MAX(got, 0), file->header.e_ident[EI_DATA] == ELFDATA2MSB);
}

static size_t header_bytes(const struct elf_file *file)
{
    return gelf_fsize(file->elf, ELF_T_CHDR, 1, EV_CURRENT);
}

static bool read_header(const struct elf_file *file, const struct elf_section *section,
                        GElf_Chdr *header)
{
    uint8_t bytes[sizeof(Elf64_Chdr)];
    struct cursor in = peek(file, section->header.sh_offset, bytes,
                            MIN(header_bytes(file), section->header.sh_size));
    header->ch_type = cursor_uint(&in, 4);
    cursor_take(&in, file->word_size - 4);
    header->ch_size = cursor_uint(&in, file->word_size);
    return cursor_take(&in, file->word_size);
}

static void read_packed(const struct elf_file *file, struct unpacking *unpacking)
{
    unpacking->packed = elf_file_read_section(file, &unpacking->section);
    cursor_take(&unpacking->packed, header_bytes(file));
}

// zlib ends with a checksum of the contents, which spares reading the rest.
static uint32_t checksum_of(const struct elf_file *file, struct unpacking *unpacking)
{
    if (unpacking->header.ch_type == COMPRESSED_BY_ZSTD) {
        read_packed(file, unpacking);
        return libdeflate_crc32(0, unpacking->packed.next, unpacking->packed.left);
    }
    const GElf_Shdr *header = &unpacking->section.header;
    uint8_t tail[64];
    size_t size = MIN(sizeof tail, header->sh_size);
    struct cursor in = peek(file, header->sh_offset + header->sh_size - size, tail, size);
    return libdeflate_crc32(0, in.next, in.left);
}

// The name says what was packed, since files with one build ID may have different debug data.
static void look_in_cache(struct unpacking *unpacking, const struct elf_file *file,
                          struct section_cache cache)
{
    size_t size = unpacking->header.ch_size;
    if (!cache.get || size < LEAST_CACHED_BYTES)
        return;
    struct identity identity = elf_file_build_id(file);
    g_autofree char *build_id = identity_to_text(&identity);
    unpacking->cache_name = g_strdup_printf("%s-%08x-%zx", build_id, checksum_of(file, unpacking),
                                            (size_t)unpacking->section.header.sh_size);
    g_autoptr(GBytes) bytes = cache.get(cache.context, unpacking->cache_name);
    uint32_t crc;
    if (!bytes || g_bytes_get_size(bytes) != size + sizeof crc)
        return;
    const char *contents = g_bytes_get_data(bytes, NULL);
    crc = libdeflate_crc32(0, contents, size);
    if ((unpacking->was_cached = memcmp(contents + size, &crc, sizeof crc) == 0))
        unpacking->bytes = g_steal_pointer(&bytes);
}

// libelf does not free a buffer that it is handed, so the file does.
static bool replace_section(const struct elf_file *file, struct unpacking *unpacking)
{
    struct elf_section *section = &unpacking->section;
    section->header.sh_size = header_bytes(file); // libelf reads what it is to replace
    if (!unpacking->bytes || !gelf_update_shdr(section->handle, &section->header) ||
        !elf_section_replace(section->handle, g_bytes_get_data(unpacking->bytes, NULL),
                             unpacking->header.ch_size))
        return false;
    g_ptr_array_add(file->buffers, g_bytes_ref(unpacking->bytes));
    section->header.sh_size = unpacking->header.ch_size;
    section->header.sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
    return gelf_update_shdr(section->handle, &section->header);
}

bool compressed_sections_fit(const struct elf_file *file)
{
    uint64_t total_bytes = 0;
    for (struct elf_section section = {0}; elf_file_next_section(file, &section);) {
        GElf_Chdr header = {0};
        if (elf_section_is_unused(&section))
            continue;
        if (section.header.sh_flags & SHF_COMPRESSED) {
            read_header(file, &section, &header);
        } else if (g_str_has_prefix(section.name, ".zdebug_")) {
            // The older form: "ZLIB", and the size as a big-endian number.
            struct cursor in = elf_file_read_section(file, &section);
            in.big_endian = true;
            cursor_take(&in, 4);
            header.ch_size = cursor_uint(&in, 8);
        }
        if (!g_uint64_checked_add(&total_bytes, total_bytes, header.ch_size))
            return false;
    }
    return !total_bytes || memory_limit_allows(total_bytes);
}

static bool list_packed(const struct elf_file *file, GArray *unpackings)
{
    for (struct elf_section section = {0}; elf_file_next_section(file, &section);) {
        if (elf_section_is_unused(&section))
            elf_section_hide(&section);
        if (!(section.header.sh_flags & SHF_COMPRESSED) || section.header.sh_type == SHT_NOBITS ||
            !g_str_has_prefix(section.name, ".debug_"))
            continue;
        struct unpacking each = {.section = section};
        if (!read_header(file, &section, &each.header) || each.header.ch_size > UINT32_MAX)
            return false;
        g_array_append_val(unpackings, each);
    }
    return true;
}

static int compare_largest_first(const void *a, const void *b)
{
    uint64_t first = ((const struct unpacking *)a)->header.ch_size,
             second = ((const struct unpacking *)b)->header.ch_size;
    return (first < second) - (first > second);
}

bool compressed_unpack_sections(const struct elf_file *file, struct section_cache cache)
{
    g_autoptr(GArray) list = g_array_new(false, false, sizeof(struct unpacking));
    g_array_set_clear_func(list, clear_unpacking);
    if (!list_packed(file, list))
        return false;
    if (!list->len)
        return true;
    g_array_sort(list, compare_largest_first);
    struct unpacking *all = (void *)list->data;
    for (size_t i = 0; i < list->len; i++) {
        look_in_cache(&all[i], file, cache);
        if (!all[i].was_cached)
            read_packed(file, &all[i]);
    }
    // The largest, .debug_info, takes longer than all the others together.
    GThread *thread = !all->bytes && all->header.ch_size >= LEAST_CACHED_BYTES
                          ? g_thread_try_new("unpack", unpack, all, NULL)
                          : NULL;
    for (size_t i = thread != NULL; i < list->len; i++)
        unpack(&all[i]);
    if (thread)
        g_thread_join(thread);
    for (size_t i = 0; i < list->len; i++) {
        if (!replace_section(file, &all[i]))
            return false;
        if (all[i].cache_name && !all[i].was_cached)
            cache.put(cache.context, all[i].cache_name, all[i].bytes);
    }
    return true;
}

static bool write_unpacked_xz(struct cursor in, int fd)
{
    g_autofree uint8_t *chunk = g_malloc(CHUNK_BYTES);
    lzma_stream stream = {.next_in = in.next, .avail_in = in.left};
    lzma_ret state = lzma_stream_decoder(&stream, MAX_MINI_DEBUG_BYTES, 0);
    while (state == LZMA_OK && stream.total_out < MAX_MINI_DEBUG_BYTES &&
           stream.total_out <= CHUNK_BYTES + MAX_MINI_DEBUG_RATIO * stream.total_in) {
        stream.next_out = chunk;
        stream.avail_out = CHUNK_BYTES;
        state = lzma_code(&stream, LZMA_FINISH);
        ssize_t size = stream.next_out - chunk;
        if (write(fd, chunk, size) != size)
            state = LZMA_MEM_ERROR;
    }
    lzma_end(&stream);
    return state == LZMA_STREAM_END;
}

struct elf_file *compressed_open_mini_debug(const struct elf_file *file)
{
    struct elf_section section;
    if (!elf_file_find_section(file, ".gnu_debugdata", &section))
        return NULL;
    int fd = memfd_create("sonde-symbols", MFD_CLOEXEC);
    if (fd >= 0 && !write_unpacked_xz(elf_file_read_section(file, &section), fd)) {
        close(fd);
        return NULL;
    }
    return elf_file_new(fd, file->path);
}
