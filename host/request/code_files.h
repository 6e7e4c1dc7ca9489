// The binaries and sources behind a profile, for what needs more than its names.
#pragma once

#include "host/base/notifier.h"
#include "host/report/report.h"
#include "host/request/arguments.h"
#include "host/result/sources.h"
#include "host/symbols/store.h"

struct code_files {
    const struct profile *profile;
    struct store *store;
    struct sources *sources;
    GPtrArray *given_paths; // the search paths of the command line
    bool is_confined;       // as the viewer is, to the sources in results and in its own search
                            // directories
};

// Looks in the profile's results, where the command line says, and where they were finalized from.
// `profile` must outlive it.
struct code_files *code_files_new(const struct arguments *arguments, const struct profile *profile,
                                  const struct notifier *notifier, GError **error);
void code_files_free(struct code_files *code_files);
DEFINE_OWNED(code_files)

// `target` says whose parts to use, if the host does not have the whole file.
struct binary *code_files_binary(struct code_files *code_files, const struct profile_module *module,
                                 uint32_t target, GError **error);

// The file that stands for a source path of the profile, or NULL. The caller frees it.
char *code_files_source(struct code_files *code_files, const char *path);

struct code_finder code_files_finder(struct code_files *code_files);

// By its extension, or by lying under `include`. A binary may name any path as its source.
bool code_files_is_named_like_source(const char *path);
