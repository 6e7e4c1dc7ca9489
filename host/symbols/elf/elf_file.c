#include "host/symbols/elf/elf_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "host/base/memory_limit.h"

static bool may_be_elf(const struct stat *status)
{
    return S_ISREG(status->st_mode) && status->st_size >= (off_t)sizeof(Elf32_Ehdr);
}

int elf_file_open_fd(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !may_be_elf(&status))
        return -1;
    // The flags and the second look cover a path that was replaced in between.
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd >= 0 && (fstat(fd, &status) != 0 || !may_be_elf(&status))) {
        close(fd);
        return -1;
    }
    return fd;
}

static void survey_sections(struct elf_file *file)
{
    bool holds_code = false;
    for (struct elf_section section = {0}; elf_file_next_section(file, &section);) {
        const GElf_Shdr *header = &section.header;
        bool has_contents = header->sh_type != SHT_NOBITS && header->sh_size > 0;
        if ((header->sh_flags & SHF_EXECINSTR) && (header->sh_flags & SHF_ALLOC)) {
            range_map_add(&file->code, header->sh_addr, header->sh_addr + header->sh_size, 0);
            holds_code |= has_contents;
        }
        if (!has_contents)
            continue;
        file->has_symtab |= header->sh_type == SHT_SYMTAB;
        file->has_debug_info |=
            g_str_equal(section.name, ".debug_info") || g_str_equal(section.name, ".zdebug_info");
        file->has_debug_frame |=
            g_str_equal(section.name, ".debug_frame") || g_str_equal(section.name, ".zdebug_frame");
    }
    file->is_debug_only = file->code.ranges && !holds_code;
}

static void survey_segments(struct elf_file *file)
{
    bool has_code_sections = file->code.ranges != NULL;
    bool loadable = false, whole = true;
    uint64_t file_size = file->status.st_size;
    GElf_Phdr segment;
    for (int i = 0; i < PN_XNUM && gelf_getphdr(file->elf, i, &segment); i++) {
        g_array_append_val(file->segments, segment);
        if (segment.p_type != PT_LOAD || !segment.p_filesz)
            continue;
        loadable = true;
        whole &= segment.p_offset <= file_size && segment.p_filesz <= file_size - segment.p_offset;
        if (!has_code_sections && (segment.p_flags & PF_X))
            range_map_add(&file->code, segment.p_vaddr, segment.p_vaddr + segment.p_filesz, 0);
    }
    file->has_code = loadable && whole && !file->is_debug_only;
}

// libelf would unpack a compressed string table, to any size, at the first name asked for.
static bool has_oversized_names(Elf *elf)
{
    GElf_Shdr header;
    GElf_Chdr packed;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_STRTAB &&
            header.sh_flags & SHF_COMPRESSED && gelf_getchdr(section, &packed) &&
            !memory_limit_allows(packed.ch_size))
            return true;
    return false;
}

struct elf_file *elf_file_new(int fd, const char *path)
{
    if (fd < 0)
        return NULL;
    owned(elf_file) file = g_rc_box_new0(struct elf_file);
    file->fd = fd;
    file->path = g_strdup(path);
    file->segments = g_array_new(false, false, sizeof(GElf_Phdr));
    file->buffers = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    elf_version(EV_CURRENT);
    if (fstat(fd, &file->status) != 0)
        return NULL;
    file->elf = elf_begin(fd, ELF_C_READ, NULL);
    if (elf_kind(file->elf) != ELF_K_ELF || !gelf_getehdr(file->elf, &file->header) ||
        has_oversized_names(file->elf))
        return NULL;
    file->word_size = file->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    survey_sections(file);
    survey_segments(file);
    range_map_seal(&file->code);
    return g_steal_pointer(&file);
}

struct elf_file *elf_file_open(const char *path)
{
    return elf_file_new(elf_file_open_fd(path), path);
}

struct elf_file *elf_file_share(struct elf_file *file)
{
    return file ? g_rc_box_acquire(file) : NULL;
}

static void close_file(void *pointer)
{
    struct elf_file *file = pointer;
    range_map_clear(&file->code);
    g_array_unref(file->segments);
    elf_end(file->elf);
    sparse_file_free(file->sparse);
    g_ptr_array_unref(file->buffers);
    if (file->fd >= 0)
        close(file->fd);
    g_free(file->path);
}

void elf_file_free(struct elf_file *file)
{
    if (file)
        g_rc_box_release_full(file, close_file);
}

void elf_file_stop_reading(struct elf_file *file)
{
    elf_cntl(file->elf, ELF_C_FDDONE);
    close(file->fd);
    file->fd = -1;
}

struct elf_file *elf_file_open_matching(const char *path, const struct identity *identity)
{
    owned(elf_file) file = elf_file_open(path);
    return file && elf_file_matches(file, identity) ? g_steal_pointer(&file) : NULL;
}

bool elf_file_matches(const struct elf_file *file, const struct identity *identity)
{
    struct identity own = identity->is_hash ? identity_of(file->fd) : elf_file_build_id(file);
    return own.size && own.size == identity->size && own.is_hash == identity->is_hash &&
           memcmp(own.bytes, identity->bytes, own.size) == 0;
}

struct identity elf_file_build_id(const struct elf_file *file)
{
    struct identity_scan scan;
    identity_scan_begin(&scan, file->fd, 0);
    if (scan.identity.size)
        return scan.identity;

    struct identity identity = {0};
    const void *bytes;
    ssize_t size = dwelf_elf_gnu_build_id(file->elf, &bytes);
    if (size > 0 && size <= IDENTITY_MAX_BYTES) {
        memcpy(identity.bytes, bytes, size);
        identity.size = size;
    }
    return identity;
}

bool elf_file_changed(const struct elf_file *file)
{
    struct stat now;
    if (file->sparse)
        return false;
    return fstat(file->fd, &now) != 0 || now.st_size != file->status.st_size ||
           now.st_mtim.tv_sec != file->status.st_mtim.tv_sec ||
           now.st_mtim.tv_nsec != file->status.st_mtim.tv_nsec;
}

int elf_file_rank(const struct elf_file *file)
{
    return file ? 4 * file->has_debug_info + 2 * file->has_symtab + file->has_debug_frame : -1;
}

bool elf_file_next_section(const struct elf_file *file, struct elf_section *section)
{
    section->handle = elf_nextscn(file->elf, section->handle);
    if (!section->handle || !gelf_getshdr(section->handle, &section->header))
        return false;
    size_t names;
    const char *name = elf_getshdrstrndx(file->elf, &names) == 0
                           ? elf_strptr(file->elf, names, section->header.sh_name)
                           : NULL;
    section->name = name ? name : "";
    return true;
}

bool elf_file_find_section(const struct elf_file *file, const char *name,
                           struct elf_section *section)
{
    for (*section = (struct elf_section){0}; elf_file_next_section(file, section);)
        if (section->header.sh_type != SHT_NOBITS && g_str_equal(section->name, name))
            return true;
    return false;
}

static struct cursor cursor_over_data(const struct elf_file *file, const Elf_Data *data)
{
    bool big_endian = file->header.e_ident[EI_DATA] == ELFDATA2MSB;
    return data && data->d_buf ? cursor_over(data->d_buf, data->d_size, big_endian)
                               : cursor_over(NULL, 0, big_endian);
}

struct cursor elf_file_read_section(const struct elf_file *file, const struct elf_section *section)
{
    return cursor_over_data(file, elf_file_section_data(file, section->handle));
}

Elf_Data *elf_file_section_data(const struct elf_file *file, Elf_Scn *section)
{
    GElf_Shdr header;
    if (file->sparse && gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS &&
        !sparse_file_need(file->sparse, header.sh_offset, header.sh_size))
        return NULL;
    return elf_getdata(section, NULL);
}

bool elf_section_is_unused(const struct elf_section *section)
{
    return g_str_has_prefix(section->name, ".debug_loc") ||
           g_str_has_prefix(section->name, ".debug_mac");
}

void elf_section_hide(struct elf_section *section)
{
    section->header.sh_type = SHT_NOBITS;
    gelf_update_shdr(section->handle, &section->header);
}

// libelf keeps two descriptions of them. libdw 0.188 takes the converted one, and 0.192 the raw.
bool elf_section_replace(Elf_Scn *section, const void *bytes, size_t size)
{
    Elf_Data *converted = elf_getdata(section, NULL), *raw = elf_rawdata(section, NULL);
    if (!converted || !raw)
        return false;
    converted->d_buf = raw->d_buf = (void *)bytes;
    converted->d_size = raw->d_size = size;
    converted->d_type = raw->d_type = ELF_T_BYTE;
    return true;
}

uint64_t elf_file_locate(const struct elf_file *file, uint64_t addr, uint64_t *file_offset)
{
    for (size_t i = 0; i < file->segments->len; i++) {
        const GElf_Phdr *segment = &g_array_index(file->segments, GElf_Phdr, i);
        uint64_t skip = addr - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && skip < segment->p_filesz) {
            *file_offset = segment->p_offset + skip;
            return segment->p_filesz - skip;
        }
    }
    return 0;
}

Elf_Data *elf_file_read_array(const struct elf_file *file, uint64_t addr, uint64_t count,
                              Elf_Type type)
{
    uint64_t file_offset = 0, entry_size = gelf_fsize(file->elf, type, 1, EV_CURRENT);
    if (!count || !entry_size || count > elf_file_locate(file, addr, &file_offset) / entry_size)
        return NULL;
    struct file_range range = {file_offset, count * entry_size, entry_size};
    if (file->sparse && !sparse_file_need_all(file->sparse, &range, 1))
        return NULL;
    return elf_getdata_rawchunk(file->elf, file_offset, count * entry_size, type);
}

struct cursor elf_file_read_bytes(const struct elf_file *file, uint64_t addr, uint64_t size_bytes)
{
    if (!file->sparse)
        return cursor_over_data(file, elf_file_read_array(file, addr, size_bytes, ELF_T_BYTE));
    // There are many small reads then, and libelf would keep a copy for each.
    uint64_t offset = 0;
    Elf_Data data = {.d_size = size_bytes};
    if (size_bytes <= elf_file_locate(file, addr, &offset) &&
        sparse_file_need(file->sparse, offset, size_bytes))
        data.d_buf = (void *)(sparse_file_bytes(file->sparse) + offset);
    return cursor_over_data(file, &data);
}

struct cursor elf_file_read_from(const struct elf_file *file, uint64_t addr)
{
    uint64_t file_offset;
    return elf_file_read_bytes(file, addr, elf_file_locate(file, addr, &file_offset));
}

const GElf_Phdr *elf_file_find_segment(const struct elf_file *file, unsigned type)
{
    for (size_t i = 0; i < file->segments->len; i++)
        if (g_array_index(file->segments, GElf_Phdr, i).p_type == type)
            return &g_array_index(file->segments, GElf_Phdr, i);
    return NULL;
}

char *identity_to_text(const struct identity *identity)
{
    GString *text = g_string_new(identity->is_hash ? "hash-" : "");
    for (size_t i = 0; i < identity->size; i++)
        g_string_append_printf(text, "%02x", identity->bytes[i]);
    return g_string_free(text, false);
}

char *identity_to_file_name(const struct identity *identity, const char *suffix)
{
    g_autofree char *text = identity_to_text(identity);
    return g_strconcat(text, suffix, NULL);
}
