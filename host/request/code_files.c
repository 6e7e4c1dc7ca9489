#include "host/request/code_files.h"

#include "host/request/symbols.h"

struct code_files *code_files_new(const struct arguments *arguments, const struct profile *profile,
                                  const struct notifier *notifier, GError **error)
{
    bool is_confined = arguments->action == ACTION_VIEW;
    g_autoptr(GPtrArray) binary_paths = symbols_search_paths(arguments, error);
    g_autoptr(GPtrArray) source_paths =
        binary_paths ? symbols_source_paths(arguments, error) : NULL;
    if (!source_paths)
        return NULL;
    for (size_t i = 0; i < profile->result_paths->len; i++)
        symbols_add_archive(binary_paths, profile->result_paths->pdata[i]);
    for (size_t i = 0; i < profile->targets->len; i++) {
        const Pb__Target *target = profile_target(profile, i)->facts;
        symbols_add_earlier(binary_paths, target->search_paths, target->n_search_paths);
        // A result from elsewhere could name any directory.
        if (!is_confined)
            symbols_add_earlier(source_paths, target->source_paths, target->n_source_paths);
    }
    struct code_files *code_files = g_new0(struct code_files, 1);
    code_files->profile = profile;
    code_files->is_confined = is_confined;
    code_files->given_paths = symbols_search_paths(arguments, NULL);
    code_files->store = symbols_store(arguments, binary_paths, notifier);
    code_files->sources = sources_new((const char **)profile->result_paths->pdata,
                                      (const char **)source_paths->pdata);
    return code_files;
}

void code_files_free(struct code_files *code_files)
{
    if (!code_files)
        return;
    store_free(code_files->store);
    sources_free(code_files->sources);
    g_clear_pointer(&code_files->given_paths, g_ptr_array_unref);
    g_free(code_files);
}

struct binary *code_files_binary(struct code_files *code_files, const struct profile_module *module,
                                 uint32_t target, GError **error)
{
    struct store_request request = {.identity.is_hash = module->identity_is_hash,
                                    .target_path = module->path,
                                    .target_name =
                                        profile_target(code_files->profile, target)->facts->name};
    struct identity *identity = &request.identity;
    for (const char *digit = module->identity; *digit && identity->size < IDENTITY_MAX_BYTES;
         digit += 2)
        identity->bytes[identity->size++] =
            g_ascii_xdigit_value(digit[0]) << 4 | g_ascii_xdigit_value(digit[1]);
    if (!module->is_kernel)
        return store_find(code_files->store, &request, error);
    struct binary *kernel = identity->size ? store_find_kernel(code_files->store, identity) : NULL;
    if (!kernel)
        error_fail(error, "cannot find the %s that ran. Pass its directory with -search-dir.",
                   module->name);
    return kernel;
}

static bool is_within_given(const struct code_files *code_files, const char *path)
{
    g_autofree char *real_path = realpath(path, NULL);
    for (size_t i = 0; real_path && code_files->given_paths && i < code_files->given_paths->len;
         i++) {
        g_autofree char *dir = realpath(code_files->given_paths->pdata[i], NULL);
        if (dir && g_str_has_prefix(real_path, dir) && real_path[strlen(dir)] == '/')
            return true;
    }
    return false;
}

bool code_files_is_named_like_source(const char *path)
{
    g_autofree char *plain = g_canonicalize_filename(path, "/");
    return g_regex_match_simple(
        "(/include/.*|\\.(c|cc|cpp|cxx|c\\+\\+|h|hh|hpp|hxx|tcc|inl|ipp|inc|def|s|asm|cu|cl|"
        "f|for|f[0-9]{2}|rs|go|zig|d|ad[bs]|m|mm|y|l|swift|nim|pas|py|pyx))$",
        plain, G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

char *code_files_source(struct code_files *code_files, const char *path)
{
    g_autofree char *found =
        (code_files->is_confined ? sources_find_within : sources_find)(code_files->sources, path);
    // A cross build's /usr is the target's, so the host's file of that name is the last resort.
    if (found && !(g_str_equal(found, path) && g_str_has_prefix(path, "/usr/")))
        return g_steal_pointer(&found);
    // A build's output also holds the target's keys and passwords.
    bool is_ambiguous = false;
    g_autofree char *in_tree = code_files_is_named_like_source(path)
                                   ? store_find_source(code_files->store, path, &is_ambiguous)
                                   : NULL;
    if (in_tree && (!code_files->is_confined || is_within_given(code_files, in_tree)))
        return g_steal_pointer(&in_tree);
    return is_ambiguous ? NULL : g_steal_pointer(&found);
}

static char *find_source(void *code_files, const char *path)
{
    return code_files_source(code_files, path);
}

static struct binary *find_binary(void *code_files, const struct profile_module *module,
                                  GError **error)
{
    return code_files_binary(code_files, module, module->target, error);
}

struct code_finder code_files_finder(struct code_files *code_files)
{
    return (struct code_finder){find_source, find_binary, code_files};
}
