// The files that sampled processes map: their numbers, their identities, and a way to read them
// even after they are deleted or replaced.
#pragma once

#include <string.h>

#include "agent/os/elf_layout.h"
#include "agent/os/procfs.h"
#include "agent/record/batch.h"
#include "proto/identity.h"

struct files;

struct files *files_new(void);

// Returns the file's number, or 0 for anonymous memory. A member of an archive counts as a file of
// its own, and `*file_offset` then becomes an offset in that.
uint32_t files_intern(struct files *files, const struct mapped_file *mapped, uint64_t *file_offset);

const char *files_path(const struct files *files, uint32_t id);

// It lasts until `files` next changes.
const struct elf_layout *files_layout(const struct files *files, uint32_t id);

// Whether that is an ELF file.
bool files_has_code(const struct files *files, uint32_t id);

// Opens a file that is mapped, without giving it a number. Returns -1 on failure.
int files_open_mapped(const struct mapped_file *mapped);

// Notes that the current segment refers to a file, so that files_announce describes it.
void files_mention(struct files *files, uint32_t id);
void files_start_segment(struct files *files);

// Whether a file without a build ID is still being hashed, and one short step of that work.
bool files_busy(const struct files *files);
void files_work(struct files *files);

// A file's description. Its path and identity are borrowed.
Pb__File files_describe(const struct files *files, uint32_t id);

// Adds the newly mentioned files to the batch. One that is still being hashed has no identity.
void files_announce(struct files *files, struct batch *batch);

// Batches are to carry the vDSO's image, for a host that will not be able to fetch it.
void files_embed_vdso(struct files *files);

// Closes the files that the present segment has not mentioned, so that a run of many hours keeps no
// file system from being unmounted.
void files_let_go(struct files *files);

// The number of a known file that still is that build, or 0.
uint32_t files_find(const struct files *files, const Pb__File *file);

// Gives a number to a file that no process need have mapped. Takes over `fd`.
uint32_t files_adopt(struct files *files, int fd, const char *path,
                     const struct identity *identity);

static inline bool file_has_identity(const Pb__File *file, const struct identity *identity)
{
    return identity->size && file->identity.len == identity->size &&
           file->identity_is_hash == identity->is_hash &&
           memcmp(file->identity.data, identity->bytes, identity->size) == 0;
}

// Where in an archive a member lies. All zeros for a file of its own.
struct file_extent {
    uint64_t base, size_bytes;
};

// Opens a file for reading with pread. Returns -1 with errno on failure.
int files_open(const struct files *files, uint32_t id, struct file_extent *extent);

// The same, but only a descriptor that is held anyway. It lasts until `files` next changes.
int files_borrow(const struct files *files, uint32_t id);
