#include "host/symbols/store.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "host/base/error.h"
#include "host/base/memory_limit.h"
#include "host/symbols/find/cache.h"
#include "host/symbols/find/debug_files.h"
#include "host/symbols/find/partial_copy.h"
#include "host/symbols/find/tree_sources.h"

#define DEFAULT_CACHE_LIMIT_BYTES (UINT64_C(2) << 30)
#define DEFAULT_DEBUG_DIR "/usr/lib/debug"

struct store {
    struct notifier notifier;
    char *debug_dir;
    struct search_index *index;
    struct cache *cache;
    struct debug_server *server; // NULL unless asked for
    GHashTable *binaries; // identity as text, or if sparse the name of its parts -> struct binary
    GHashTable *rejected; // the paths that were warned about
    GPtrArray *partial_copies; // of the binaries that are sparse
    bool told_of_slow_link;
};

struct store *store_new(const struct store_options *options)
{
    struct store *store = g_new0(struct store, 1);
    uint64_t limit_bytes =
        options->cache_limit_bytes ? options->cache_limit_bytes : DEFAULT_CACHE_LIMIT_BYTES;
    store->notifier = options->notifier;
    store->debug_dir = g_strdup(options->debug_dir ? options->debug_dir : DEFAULT_DEBUG_DIR);
    store->index = search_index_new(options->search_paths, &store->notifier);
    store->cache = cache_new(options->cache_dir, limit_bytes, &store->notifier);
    store->server = options->debuginfod ? debug_server_new(&store->notifier) : NULL;
    store->binaries =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)binary_free);
    store->rejected = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    store->partial_copies = g_ptr_array_new_with_free_func((GDestroyNotify)partial_copy_free);
    return store;
}

void store_free(struct store *store)
{
    if (!store)
        return;
    g_hash_table_unref(store->rejected);
    g_hash_table_unref(store->binaries);
    g_ptr_array_unref(store->partial_copies);
    debug_server_free(store->server);
    cache_free(store->cache);
    search_index_free(store->index);
    g_free(store->debug_dir);
    g_free(store);
}

static bool is_complete(const struct file_set *files)
{
    return files->code && file_set_has_names(files);
}

// Returns a path that holds a different binary, if there is one.
static const char *offer_matching(struct file_set *files, const GPtrArray *paths,
                                  const struct identity *identity)
{
    const char *other = NULL;
    for (size_t i = 0; i < paths->len && !is_complete(files); i++) {
        owned(elf_file) file = elf_file_open(paths->pdata[i]);
        if (file && elf_file_matches(file, identity))
            file_set_offer(files, file);
        else if (file && file->has_code && !other)
            other = paths->pdata[i];
    }
    return other;
}

// Returns another build of that name, if there is nothing but that.
static const char *look_in_search_paths(struct store *store, const struct store_request *request,
                                        struct file_set *files)
{
    const struct identity *identity = &request->identity;
    g_autofree char *name = g_path_get_basename(request->target_path);
    const char *namesake =
        offer_matching(files, search_index_by_name(store->index, name), identity);
    if (!is_complete(files))
        offer_matching(files, search_index_by_identity(store->index, identity), identity);

    return files->code || files->symbols || files->debug ? NULL : namesake;
}

static void reject(struct store *store, const struct store_request *request, const char *namesake)
{
    if (namesake && g_hash_table_add(store->rejected, g_strdup(namesake)))
        notifier_say(&store->notifier, NOTICE_WARNING,
                     "ignoring %s: it is not the build that ran as %s. Deploy it again, or pass "
                     "the matching build with -search-dir.",
                     namesake, request->target_path);
}

// The cached copy goes first, so that it is the one in use: nothing rebuilds it.
static void offer_and_cache(struct store *store, const struct identity *identity,
                            struct elf_file *file, struct file_set *files)
{
    owned(elf_file) copy = cache_put(store->cache, identity, file);
    file_set_offer(files, copy);
    file_set_offer(files, file);
}

static void look_on_host(struct store *store, const struct store_request *request,
                         struct file_set *files)
{
    owned(elf_file) cached = cache_get(store->cache, &request->identity);
    file_set_offer(files, cached);
    if (is_complete(files) || !g_path_is_absolute(request->target_path))
        return;
    owned(elf_file) file = elf_file_open_matching(request->target_path, &request->identity);
    if (file && file->has_code && elf_file_rank(file) > elf_file_rank(files->code))
        offer_and_cache(store, &request->identity, file, files);
}

static void ask_server_for_code(struct store *store, const struct identity *identity,
                                struct file_set *files)
{
    owned(elf_file) file = debug_server_get(store->server, SERVED_CODE, identity);
    if (file && file->has_code)
        offer_and_cache(store, identity, file, files);
}

static int open_memory_file(GError **error)
{
    int fd = memfd_create("sonde-binary", MFD_CLOEXEC);
    if (fd < 0)
        g_set_error(error, SONDE_ERROR, SONDE_ERROR_FAILED, "cannot create a file in memory: %s",
                    g_strerror(errno));
    return fd;
}

// The file goes to memory first, so that a full or read-only cache cannot fail the fetch.
static bool fetch_from_target(struct store *store, const struct store_request *request,
                              struct file_set *files, GError **error)
{
    if (!request->fetch)
        return error_fail(error,
                          "cannot find the build of %s that ran. Pass its directory with "
                          "-search-dir.",
                          request->target_path);
    int fd = open_memory_file(error);
    if (fd < 0)
        return false;
    if (!request->fetch(request->fetch_context, fd, error)) {
        close(fd);
        return false;
    }
    owned(elf_file) file = elf_file_new(fd, request->target_path);
    if (!file || !file->has_code || !elf_file_matches(file, &request->identity))
        return error_fail(error,
                          "cannot use the target's copy of %s: it is damaged or no longer the "
                          "build that ran. Pass that build's directory with -search-dir.",
                          request->target_path);
    offer_and_cache(store, &request->identity, file, files);
    return true;
}

static bool fail_in_parts(const struct store_request *request, const char *cause, GError **error)
{
    return error_fail(error, "cannot fetch %s: %s Give a copy with: sonde finalize -search-dir DIR",
                      request->target_path, cause);
}

static void tell_of_slow_link(struct store *store)
{
    if (!store->told_of_slow_link)
        notifier_say(&store->notifier, NOTICE_STATUS,
                     "the link is slow, so only the needed parts of binaries are fetched. Those in "
                     "a -search-dir need no fetching.");
    store->told_of_slow_link = true;
}

// Parts come last, so that they never hide a whole file.
static bool fetch_whole_or_parts(struct store *store, const struct store_request *request,
                                 struct file_set *files, GError **error)
{
    owned(partial_copy) copy =
        partial_copy_new(store->index, store->cache, &request->identity, request->target_name);
    const struct parts_source *source = &request->parts;
    bool is_new = partial_copy_is_empty(copy);
    struct link_speed speed =
        source->measure ? source->measure(source->context, !is_new) : (struct link_speed){0};
    g_autoptr(GError) whole_error = NULL;
    g_autoptr(GError) parts_error = NULL;
    if (speed.is_slow)
        partial_copy_connect(copy, source, request->file_id, speed, &parts_error);
    else if (fetch_from_target(store, request, files, &whole_error))
        return true;
    if (speed.is_slow && is_new)
        tell_of_slow_link(store);

    owned(elf_file) file =
        partial_copy_open(copy, request->target_path, files, parts_error ? NULL : &parts_error);
    if (file) {
        file_set_offer(files, file);
        g_ptr_array_add(store->partial_copies, g_steal_pointer(&copy));
        return true;
    }
    if (parts_error)
        return fail_in_parts(request, parts_error->message, error);
    if (!whole_error)
        return fetch_from_target(store, request, files, error);
    g_propagate_error(error, g_steal_pointer(&whole_error));
    return false;
}

static struct binary *known_binary(const struct store *store, const struct identity *identity)
{
    g_autofree char *key = identity_to_text(identity);
    return g_hash_table_lookup(store->binaries, key);
}

// Takes over `files`.
static struct binary *add_binary(struct store *store, const struct store_request *request,
                                 struct file_set *files, GError **error)
{
    struct debug_search search = {
        .index = store->index,
        .cache = store->cache,
        .debug_dir = store->debug_dir,
        .server = store->server,
        .notifier = &store->notifier,
        .identity = &request->identity,
        .target_path = request->target_path,
    };
    debug_files_complete(&search, files);
    const struct elf_file *names = files->debug ? files->debug : files->symbols;
    names = names ? names : files->mini;
    notifier_say(&store->notifier, NOTICE_DETAIL, "%s: code from %s%s, names from %s",
                 request->target_path, files->code->sparse ? "parts of " : "", files->code->path,
                 names ? names->path : "its exports");
    struct binary *binary = binary_new(files, &search);
    // With a table missing, other symbols would take the place of those in it.
    const struct sparse_file *sparse = binary_sparse_file(binary);
    if (sparse_file_misses(sparse)) {
        fail_in_parts(request, sparse_file_problem(sparse) ?: "too little of it is cached.", error);
        binary_free(binary);
        return NULL;
    }
    char *key = sparse ? g_strdup(sparse_file_name(sparse)) : identity_to_text(&request->identity);
    g_hash_table_insert(store->binaries, key, binary);
    return binary;
}

struct binary *store_find(struct store *store, const struct store_request *request, GError **error)
{
    if (!request->identity.size || request->identity.size > IDENTITY_MAX_BYTES) {
        g_set_error(error, SONDE_ERROR, SONDE_ERROR_FAILED,
                    "cannot identify %s: the target could not read it as an ELF file",
                    request->target_path);
        return NULL;
    }
    g_autofree char *parts_name = partial_copy_name(&request->identity, request->target_name);
    struct binary *known =
        known_binary(store, &request->identity) ?: g_hash_table_lookup(store->binaries, parts_name);
    if (known)
        return known;

    if (!memory_limit_allows(0)) {
        error_fail(error, "cannot load %s within the memory that " MEMORY_LIMIT_VARIABLE " allows.",
                   request->target_path);
        return NULL;
    }
    owned(file_set) files = file_set_new();
    const char *namesake = look_in_search_paths(store, request, files);
    if (!is_complete(files))
        look_on_host(store, request, files);
    if (!files->code)
        ask_server_for_code(store, &request->identity, files);
    struct binary *binary = files->code || fetch_whole_or_parts(store, request, files, error)
                                ? add_binary(store, request, g_steal_pointer(&files), error)
                                : NULL;
    // It may have turned out to be the same program, from before it was installed.
    if (!binary || !binary_uses_original(binary))
        reject(store, request, namesake);
    return binary;
}

char *store_find_source(struct store *store, const char *path, bool *is_ambiguous)
{
    return tree_sources_find(store->index, path, is_ambiguous);
}

struct binary *store_find_kernel(struct store *store, const struct identity *identity)
{
    if (!identity->size || identity->size > IDENTITY_MAX_BYTES || identity->is_hash)
        return NULL;
    struct binary *known = known_binary(store, identity);
    if (known)
        return known;

    struct store_request request = {.identity = *identity, .target_path = "vmlinux"};
    owned(file_set) files = file_set_new();
    reject(store, &request, look_in_search_paths(store, &request, files));
    if (!file_set_has_names(files)) {
        owned(elf_file) file = debug_server_get(store->server, SERVED_DEBUG, identity);
        file_set_offer(files, file);
    }
    if (!files->symbols)
        return NULL;
    // The kernel unwinds itself, so a file that only describes its code is enough.
    if (!files->code)
        files->code = elf_file_share(files->symbols);
    return add_binary(store, &request, g_steal_pointer(&files), NULL);
}
