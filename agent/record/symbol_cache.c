#include "agent/record/symbol_cache.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/uio.h>
#include <unistd.h>

#include "agent/os/system.h"

enum {
    ROOM_FACTOR = 16
};

// The store's blocks and their contents follow.
struct head {
    struct symbol_cache_key key;
    uint64_t blocks_bytes, packed_bytes;
};

static void make_path(char path[PATH_MAX], const char *dir)
{
    snprintf(path, PATH_MAX, "%s/sonde-kernel-names-1-%u", dir, (unsigned)geteuid());
}

static bool read_part(int fd, struct buffer *part, size_t size)
{
    part->size = read(fd, buffer_reserve(part, size), size);
    return part->size == size;
}

bool symbol_cache_load(struct symbol_store *store, const char *dir,
                       const struct symbol_cache_key *key)
{
    char path[PATH_MAX];
    make_path(path, dir);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct stat status;
    struct head head;
    bool is_loaded =
        fstat(fd, &status) == 0 && status.st_uid == geteuid() && !(status.st_mode & 077) &&
        read(fd, &head, sizeof head) == sizeof head && memcmp(&head.key, key, sizeof *key) == 0 &&
        sizeof head + head.blocks_bytes + head.packed_bytes == (uint64_t)status.st_size &&
        read_part(fd, &store->blocks, head.blocks_bytes) &&
        read_part(fd, &store->packed, head.packed_bytes);
    fd_close(&fd);
    if (!is_loaded)
        symbol_store_release(store);
    return is_loaded;
}

// The addresses are a secret of the kernel's, so only this user may read them.
void symbol_cache_save(const struct symbol_store *store, const char *dir,
                       const struct symbol_cache_key *key)
{
    struct head head = {*key, store->blocks.size, store->packed.size};
    size_t size = sizeof head + store->blocks.size + store->packed.size;
    struct statfs room;
    if (statfs(dir, &room) != 0 || (uint64_t)room.f_bavail * room.f_bsize < ROOM_FACTOR * size)
        return;
    char path[PATH_MAX];
    make_path(path, dir);
    // A reader goes by the size, and so never takes a part for the whole.
    unlink(path);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct iovec parts[] = {{&head, sizeof head},
                            {store->blocks.bytes, store->blocks.size},
                            {store->packed.bytes, store->packed.size}};
    if (fd >= 0 && writev(fd, parts, 3) != (ssize_t)size)
        unlink(path);
    fd_close(&fd);
}
