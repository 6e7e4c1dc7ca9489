#include "agent/record/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "agent/os/process_memory.h"
#include "agent/os/procfs.h"
#include "agent/os/read_ahead.h"
#include "agent/os/system.h"
#include "proto/clock.h"
#include "proto/identity.h"

// Files are held open so that they can be fetched after deletion. Later ones are reopened by path.
enum {
    MAX_HELD_FILES = 256
};

struct file {
    char *path;
    uint64_t device, inode;
    uint64_t modified_ns, changed_ns;
    struct elf_layout layout;
    struct elf_searched searched;
    int fd;
    struct identity_scan scan;
    struct read_ahead ahead;
    bool hashing, mentioned, is_let_go;
};

struct files {
    struct buffer table;       // of struct file, by number - 1
    struct buffer unannounced; // of numbers
    uint32_t hashed_count;     // the files up to this number have their identities
    bool embeds_vdso;
};

static uint32_t file_count(const struct files *files)
{
    return BUFFER_COUNT(&files->table, struct file);
}

static struct file *file_at(const struct files *files, uint32_t id)
{
    return &BUFFER_ITEMS(&files->table, struct file)[id - 1];
}

struct files *files_new(void)
{
    return must_alloc(sizeof(struct files));
}

void files_embed_vdso(struct files *files)
{
    files->embeds_vdso = true;
}

static uint64_t modified_ns(const struct stat *status)
{
    return status->st_mtim.tv_sec * NS_PER_S + status->st_mtim.tv_nsec;
}

static uint64_t changed_ns(const struct stat *status)
{
    return status->st_ctim.tv_sec * NS_PER_S + status->st_ctim.tv_nsec;
}

// Overlayfs and btrfs show stat another device than they show perf, and more bits of the inode.
static bool is_mapped_file(const char *path, const struct stat *status,
                           const struct mapped_file *mapped)
{
    struct statfs system;
    return S_ISREG(status->st_mode) && (uint32_t)status->st_ino == (uint32_t)mapped->inode &&
           (((uint64_t)major(status->st_dev) << 32 | minor(status->st_dev)) == mapped->device ||
            (statfs(path, &system) == 0 && ((uint32_t)system.f_type == OVERLAYFS_SUPER_MAGIC ||
                                            (uint32_t)system.f_type == BTRFS_SUPER_MAGIC)));
}

// Opens `path` only if it still is the file that was mapped.
static int open_if_same(const char *path, const struct mapped_file *mapped, uint64_t *modified)
{
    struct stat status;
    if (stat(path, &status) != 0 || !is_mapped_file(path, &status, mapped))
        return -1;
    *modified = modified_ns(&status);
    uint64_t age_ns = clock_read_ns(CLOCK_REALTIME) - *modified;
    bool rewritten_since = age_ns < system_now_ns() - mapped->time_ns;
    return rewritten_since ? -1 : open(path, O_RDONLY | O_CLOEXEC);
}

static int open_mapped(const struct mapped_file *mapped, uint64_t *modified)
{
    char path[PATH_MAX + 32];
    uint32_t tid = procfs_living_thread(mapped->pid);
    snprintf(path, sizeof path, "/proc/%u/root%s", tid, mapped->path);
    int fd = open_if_same(path, mapped, modified);
    if (fd < 0)
        fd = open_if_same(mapped->path, mapped, modified);
    snprintf(path, sizeof path, "/proc/%u/exe", tid);
    if (fd < 0)
        fd = open_if_same(path, mapped, modified);
    snprintf(path, sizeof path, "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, tid,
             mapped->runtime_addr, mapped->runtime_addr + mapped->size_bytes);
    return fd < 0 ? open_if_same(path, mapped, modified) : fd;
}

static int open_image(const void *image, size_t size)
{
    int fd = memfd_create("vdso", MFD_CLOEXEC);
    if (fd >= 0 && write(fd, image, size) < 0)
        fd_close(&fd);
    return fd;
}

// Every task of the agent's own word size has the same vDSO as the agent.
static int open_own_vdso(void)
{
    const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR);
    return header ? open_image(header, header->e_shoff + header->e_shnum * header->e_shentsize)
                  : -1;
}

// A 32-bit task's is another, and can be read only while the task lives.
static int open_foreign_vdso(const struct mapped_file *mapped)
{
    char image[64 << 10];
    size_t size = process_memory_read(procfs_living_thread(mapped->pid), mapped->runtime_addr,
                                      image, MIN(mapped->size_bytes, sizeof image));
    return size ? open_image(image, size) : -1;
}

static bool is_anonymous(const char *path)
{
    static const char *const prefixes[] = {"//anon", "/dev/zero", "/anon_hugepage", "/SYSV",
                                           "[heap]", "[stack",    "[anon"};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (strncmp(path, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return !path[0];
}

static bool is_unchanged(const struct file *file)
{
    struct stat status;
    if (file->path[0] != '/')
        return file->fd >= 0 || strcmp(file->path, "[vdso]") != 0;
    if ((file->fd >= 0 ? fstat(file->fd, &status) : stat(file->path, &status)) != 0)
        return !file->scan.identity.size;
    // Once a file is closed, another build may get its inode, and be given its date too.
    return modified_ns(&status) == file->modified_ns &&
           (file->fd >= 0 || !file->changed_ns || changed_ns(&status) == file->changed_ns);
}

static void stop_hashing(const struct files *files, struct file *file)
{
    uint32_t held = 0;
    for (uint32_t id = 1; id <= file_count(files); id++)
        held += file_at(files, id)->fd >= 0 && !file_at(files, id)->hashing;
    file->hashing = false;
    if (held > MAX_HELD_FILES)
        fd_close(&file->fd);
}

static uint32_t intern(struct files *files, const struct mapped_file *mapped, uint64_t base)
{
    bool is_vdso = strcmp(mapped->path, "[vdso]") == 0;
    bool is_foreign_vdso = is_vdso && sizeof(void *) == 8 && mapped->runtime_addr <= UINT32_MAX;
    struct file file = {.device = mapped->device, .inode = mapped->inode + is_foreign_vdso};
    size_t length = strlen(mapped->path), suffix = strlen(" (deleted)");
    if (length > suffix && strcmp(mapped->path + length - suffix, " (deleted)") == 0)
        length -= suffix;

    for (uint32_t id = file_count(files); id > 0; id--) {
        struct file *known = file_at(files, id);
        if (known->inode != file.inode || known->layout.base != base ||
            known->device != file.device || strncmp(known->path, mapped->path, length) != 0 ||
            known->path[length] || !is_unchanged(known))
            continue;
        if (known->is_let_go) {
            known->fd = open_mapped(mapped, &file.modified_ns);
            known->is_let_go = false;
            stop_hashing(files, known);
        }
        return id;
    }
    file.path = must_strdup(mapped->path);
    file.path[length] = '\0';
    if (is_vdso)
        file.fd = is_foreign_vdso ? open_foreign_vdso(mapped) : open_own_vdso();
    else
        file.fd = open_mapped(mapped, &file.modified_ns);
    struct stat status;
    file.changed_ns = fstat(file.fd, &status) == 0 ? changed_ns(&status) : 0;
    elf_layout_read(file.fd, base, &file.layout);
    file.hashing = file.fd >= 0 && identity_scan_begin(&file.scan, file.fd, base);
    if (!file.hashing)
        stop_hashing(files, &file);
    buffer_append(&files->table, &file, sizeof file);
    return file_count(files);
}

uint32_t files_intern(struct files *files, const struct mapped_file *mapped, uint64_t *file_offset)
{
    if (is_anonymous(mapped->path))
        return 0;
    uint32_t id = intern(files, mapped, 0);
    struct file *file = file_at(files, id);
    uint64_t base;
    // A JIT compiler maps many parts of a file in memory, and none is ELF.
    if (*file_offset < file->layout.size_bytes ||
        strncmp(file->path, "/memfd:", strlen("/memfd:")) == 0 ||
        !elf_layout_find_member(file->fd, *file_offset, &file->searched, &base))
        return id;
    *file_offset -= base;
    return intern(files, mapped, base);
}

const char *files_path(const struct files *files, uint32_t id)
{
    return file_at(files, id)->path;
}

int files_borrow(const struct files *files, uint32_t id)
{
    return file_at(files, id)->fd;
}

const struct elf_layout *files_layout(const struct files *files, uint32_t id)
{
    return &file_at(files, id)->layout;
}

bool files_has_code(const struct files *files, uint32_t id)
{
    return id && file_at(files, id)->layout.size_bytes;
}

int files_open_mapped(const struct mapped_file *mapped)
{
    return open_mapped(mapped, &(uint64_t){0});
}

void files_mention(struct files *files, uint32_t id)
{
    if (!id || file_at(files, id)->mentioned)
        return;
    file_at(files, id)->mentioned = true;
    buffer_append(&files->unannounced, &id, sizeof id);
}

void files_start_segment(struct files *files)
{
    for (uint32_t id = 1; id <= file_count(files); id++)
        file_at(files, id)->mentioned = false;
    files->unannounced.size = 0;
}

bool files_busy(const struct files *files)
{
    return files->hashed_count < file_count(files);
}

void files_work(struct files *files)
{
    for (; files_busy(files); files->hashed_count++) {
        struct file *file = file_at(files, files->hashed_count + 1);
        if (file->hashing &&
            (!read_ahead_is_ready(&file->ahead, file->fd, file->layout.base + file->scan.offset) ||
             identity_scan_step(&file->scan)))
            return;
        if (file->hashing)
            stop_hashing(files, file);
    }
}

Pb__File files_describe(const struct files *files, uint32_t id)
{
    struct identity *identity = &file_at(files, id)->scan.identity;
    Pb__File message = PB__FILE__INIT;
    message.id = id;
    message.path = file_at(files, id)->path;
    message.identity = (ProtobufCBinaryData){identity->size, identity->bytes};
    message.identity_is_hash = identity->is_hash;
    const struct elf_layout *layout = files_layout(files, id);
    message.code_bias_plus_1 = layout->has_one_bias ? layout->code_bias + 1 : 0;
    return message;
}

void files_announce(struct files *files, struct batch *batch)
{
    for (size_t i = 0; i < BUFFER_COUNT(&files->unannounced, uint32_t); i++) {
        Pb__File message = files_describe(files, BUFFER_ITEMS(&files->unannounced, uint32_t)[i]);
        const struct file *file = file_at(files, message.id);
        char path[PATH_MAX + 32];
        snprintf(path, sizeof path, "%s+0x%" PRIx64, file->path, file->layout.base);
        message.path = file->layout.base ? path : file->path;
        uint8_t image[64 << 10];
        ssize_t size = files->embeds_vdso && file->path[0] == '['
                           ? pread(file->fd, image, sizeof image, 0)
                           : 0;
        message.image = (ProtobufCBinaryData){size > 0 ? size : 0, image};
        batch_add_file(batch, &message);
    }
    files->unannounced.size = 0;
}

void files_let_go(struct files *files)
{
    for (uint32_t id = 1; id <= files->hashed_count; id++) {
        struct file *file = file_at(files, id);
        // One without an inode was opened for the host, which is about to fetch it.
        if (file->mentioned || *file->path != '/' || file->fd < 0 || !file->inode)
            continue;
        fd_close(&file->fd);
        file->is_let_go = true;
    }
}

uint32_t files_find(const struct files *files, const Pb__File *file)
{
    for (uint32_t id = files->hashed_count; id > 0; id--) {
        const struct file *known = file_at(files, id);
        if (known->fd >= 0 && file_has_identity(file, &known->scan.identity) && is_unchanged(known))
            return id;
    }
    return 0;
}

uint32_t files_adopt(struct files *files, int fd, const char *path, const struct identity *identity)
{
    struct stat status = {0};
    fstat(fd, &status);
    struct file file = {must_strdup(path), .modified_ns = modified_ns(&status), .fd = fd,
                        .scan.identity = *identity};
    buffer_append(&files->table, &file, sizeof file);
    return file_count(files);
}

int files_open(const struct files *files, uint32_t id, struct file_extent *extent)
{
    if (id < 1 || id > file_count(files)) {
        errno = ENOENT;
        return -1;
    }
    const struct file *file = file_at(files, id);
    uint64_t base = file->layout.base;
    *extent = (struct file_extent){base, base ? file->layout.size_bytes : 0};
    return file->fd >= 0 ? fcntl(file->fd, F_DUPFD_CLOEXEC, 0)
                         : open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}
