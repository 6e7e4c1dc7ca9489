#include "host/link/agent_file.h"

#include <errno.h>
#include <lzma.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "host/base/architecture.h"
#include "host/base/error.h"
#include "proto/format.h"
#include "proto/packed.h"

#define HASH_DIGITS 16

// No agent is built for the big-endian forms of ARM.
static const struct architecture *agent_architecture(const char *machine)
{
    return g_regex_match_simple("(b|_be)$", machine, G_REGEX_RAW, 0)
               ? NULL
               : architecture_of_machine(machine);
}

static char *find_file(const char *name, const char *const *dirs)
{
    for (; *dirs; dirs++) {
        g_autofree char *path = g_build_filename(*dirs, name, NULL);
        if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
            return g_steal_pointer(&path);
    }
    return NULL;
}

static char *find_installed(const char *architecture, const char *const *dirs)
{
    g_autofree char *name = g_strconcat("sonde-agent-", architecture, NULL);
    return find_file(name, dirs);
}

static char *list_installed(const char *const *dirs)
{
    GString *list = g_string_new(NULL);
    for (size_t i = 0; architectures[i]; i++) {
        g_autofree char *path = find_installed(architectures[i]->name, dirs);
        if (path)
            g_string_append_printf(list, "%s%s", list->len ? ", " : "", architectures[i]->name);
    }
    if (!list->len)
        g_string_append(list, "none");
    return g_string_free(list, false);
}

static char *find_for_machine(const char *machine, const char *const *dirs, GError **error)
{
    const struct architecture *arch = agent_architecture(machine);
    if (arch) {
        char *path = find_installed(arch->name, dirs);
        if (!path) {
            g_autofree char *searched = g_strjoinv(" or ", (char **)dirs);
            (void)error_fail(error,
                             "there is no sonde-agent-%s in %s. Build it with cross/build, or name "
                             "an agent with -agent",
                             arch->name, searched);
        }
        return path;
    }
    g_autofree char *installed = list_installed(dirs);
    (void)error_fail(error,
                     "unsupported architecture %s (installed agents: %s). Build an agent with the "
                     "target's toolchain and name it with -agent",
                     machine, installed);
    return NULL;
}

char *agent_file_find(const char *machine, const struct link_options *options, GError **error)
{
    g_autofree char *path = options->agent_file
                                ? g_strdup(options->agent_file)
                                : find_for_machine(machine, options->agent_dirs, error);
    if (!path || g_path_is_absolute(path))
        return g_steal_pointer(&path);
    g_autofree char *cwd = g_get_current_dir();
    return g_build_filename(cwd, path, NULL);
}

char *agent_file_smallest(const char *path, const struct link_options *options)
{
    if (options->agent_file || options->needs_whole_agent)
        return g_strdup(path);
    g_autofree char *dir = g_path_get_dirname(path), *name = g_path_get_basename(path);
    g_autofree char *small = g_strconcat("sonde-small", name + strlen("sonde"), NULL);
    return find_file(small, (const char *[]){dir, NULL}) ?: g_strdup(path);
}

char *agent_file_find_serial(const char *machine, const struct link_options *options,
                             GError **error)
{
    const struct architecture *arch = agent_architecture(machine);
    g_autofree char *name = g_strconcat("sonde-serial-", arch ? arch->name : machine, NULL);
    char *path = arch ? find_file(name, options->agent_dirs) : NULL;
    if (!path && arch)
        (void)error_fail(error, "there is no %s in %s. Build it with cross/build", name,
                         options->agent_dirs[0]);
    else if (!path)
        (void)error_fail(error,
                         "sonde cannot use a console on the architecture %s. Use SSH, with "
                         "-agent",
                         machine);
    return path;
}

static bool read_contents(struct agent_file *agent, GError **error)
{
    const char *problem = NULL;
    if (access(agent->path, R_OK) < 0)
        problem = g_strerror(errno);
    else if (!g_file_test(agent->path, G_FILE_TEST_IS_REGULAR) ||
             !g_file_get_contents(agent->path, &agent->bytes, &agent->size_bytes, NULL))
        problem = "it is not a readable file";
    else if (!g_str_has_prefix(agent->bytes, "\177ELF"))
        problem = "it is not an ELF executable";
    return !problem || error_fail(error, "cannot read the agent %s: %s. Name another with -agent",
                                  agent->path, problem);
}

static uint32_t append_probe(GString *bytes, const struct architecture *arch,
                             const struct link_options *options)
{
    g_autofree char *name = arch ? g_strdup_printf(PROBE_PREFIX "%s%s.so",
                                                   options->needs_probe ? "" : "itt-", arch->name)
                                 : NULL;
    g_autofree char *path = name ? find_file(name, options->agent_dirs) : NULL, *contents = NULL;
    size_t size_bytes = 0;
    if (path && g_file_get_contents(path, &contents, &size_bytes, NULL))
        g_string_append_len(bytes, contents, size_bytes);
    return GUINT32_TO_LE(size_bytes);
}

// As agent/process/probe_file.h describes.
static void append_probes(struct agent_file *agent, const char *machine,
                          const struct link_options *options)
{
    const struct architecture *arch = agent_architecture(machine);
    if (!arch)
        return;
    GString *bytes = g_string_new_len(agent->bytes, agent->size_bytes);
    uint32_t sizes[2];
    for (int j = 0; j < 2; j++)
        sizes[j] = append_probe(bytes, architecture_of_task(arch, j ? 4 : 8), options);
    g_string_append(g_string_append_len(bytes, (char *)sizes, sizeof sizes), PROBE_TRAILER_MAGIC);
    g_free(agent->bytes);
    agent->size_bytes = bytes->len;
    agent->bytes = g_string_free(bytes, false);
    // An agent of the user's may be for a machine that ours cannot run on.
    g_autofree char *unpacker = g_strconcat("sonde-unpack-", arch->name, NULL);
    if (!options->agent_file && agent->size_bytes < PACKED_MAX_BYTES)
        agent->unpacker = find_file(unpacker, options->agent_dirs);
    agent->packed_calls = arch->packed_calls;
}

struct agent_file *agent_file_load(const char *path, const char *machine,
                                   const struct link_options *options, GError **error)
{
    owned(agent_file) agent = g_new0(struct agent_file, 1);
    agent->path = g_strdup(path);
    if (!read_contents(agent, error))
        return NULL;
    append_probes(agent, machine, options);
    agent->crc = crc32_z(0, (const uint8_t *)agent->bytes, agent->size_bytes);
    g_autofree char *hash = g_compute_checksum_for_data(
        G_CHECKSUM_SHA256, (const guchar *)agent->bytes, agent->size_bytes);
    agent->cache_name = g_strdup_printf("sonde-agent-%.*s", HASH_DIGITS, hash);
    return g_steal_pointer(&agent);
}

void agent_file_free(struct agent_file *agent)
{
    if (!agent)
        return;
    g_free(agent->path);
    g_free(agent->bytes);
    g_free(agent->cache_name);
    g_free(agent->unpacker);
    g_free(agent);
}

bool agent_file_pack(struct agent_file *agent, GError **error)
{
    g_autofree char *program = NULL;
    size_t program_bytes = 0;
    if (!agent->unpacker || !g_file_get_contents(agent->unpacker, &program, &program_bytes, error))
        return !agent->unpacker;
    packed_convert_calls(agent->packed_calls, (uint8_t *)agent->bytes, agent->size_bytes, 1);
    lzma_options_lzma settings;
    lzma_lzma_preset(&settings, LZMA_PRESET_DEFAULT | LZMA_PRESET_EXTREME);
    settings.dict_size = PACKED_MAX_BYTES;
    settings.lc = PACKED_CONTEXT_BITS;
    settings.lp = settings.pb = PACKED_POSITION_BITS;
    size_t end = program_bytes, room = program_bytes + PACKED_MAX_BYTES;
    program = g_realloc(program, room + PACKED_TRAILER_BYTES);
    if (lzma_raw_buffer_encode(
            (lzma_filter[]){{LZMA_FILTER_LZMA1, &settings}, {LZMA_VLI_UNKNOWN, NULL}}, NULL,
            (uint8_t *)agent->bytes, agent->size_bytes, (uint8_t *)program, &end, room) != LZMA_OK)
        return error_fail(error, "cannot compress %s. Name it with -agent, to send it as it is",
                          agent->path);
    uint32_t sizes[] = {GUINT32_TO_LE(end - program_bytes), GUINT32_TO_LE(agent->size_bytes)};
    memcpy(program + end, sizes, sizeof sizes);
    g_free(agent->bytes);
    agent->bytes = g_steal_pointer(&program);
    agent->size_bytes = end + sizeof sizes;
    return true;
}
