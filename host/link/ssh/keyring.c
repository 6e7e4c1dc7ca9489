#include "host/link/ssh/keyring.h"

#include <errno.h>
#include <unistd.h>

#include "host/base/error.h"

static const char *const default_paths[] = {
    "~/.ssh/id_ed25519",
    "~/.ssh/id_ecdsa",
    "~/.ssh/id_rsa",
};

// Without a callback, OpenSSL would ask for the passphrase on the terminal.
static int note_locked(G_GNUC_UNUSED const char *prompt, G_GNUC_UNUSED char *buffer,
                       G_GNUC_UNUSED size_t length, G_GNUC_UNUSED int echo,
                       G_GNUC_UNUSED int verify, void *context)
{
    ((struct key_file *)context)->locked = true;
    return SSH_ERROR;
}

static void load(struct key_file *file)
{
    if (access(file->path, R_OK) < 0) {
        file->problem = g_strerror(errno);
        return;
    }
    if (ssh_pki_import_privkey_file(file->path, NULL, note_locked, file, &file->private_key) ==
        SSH_OK)
        return;
    g_autofree char *public_path =
        g_strconcat(file->path, g_str_has_suffix(file->path, ".pub") ? "" : ".pub", NULL);
    // OpenSSH's own format has the public half in the clear.
    if (ssh_pki_import_pubkey_file(public_path, &file->public_key) != SSH_OK && file->locked)
        ssh_pki_import_pubkey_file(file->path, &file->public_key);
    if (!file->locked)
        file->problem = "not a private key in OpenSSH or PEM format";
}

// Takes `path`. Returns why the file is unusable, or NULL.
static const char *add(struct keyring *keyring, char *path, enum key_origin origin)
{
    GArray *files = keyring->files;
    for (guint i = 0; i < files->len; i++) {
        if (g_str_equal(g_array_index(files, struct key_file, i).path, path)) {
            g_free(path);
            return NULL;
        }
    }
    struct key_file file = {.path = path, .origin = origin};
    load(&file);
    g_array_append_val(files, file);
    return file.problem;
}

static void key_file_clear(void *data)
{
    struct key_file *file = data;
    g_free(file->path);
    ssh_key_free(file->private_key);
    ssh_key_free(file->public_key);
}

struct keyring *keyring_load(const struct host_config *config, const struct link_options *options,
                             GError **error)
{
    owned(keyring) keyring = g_new0(struct keyring, 1);
    keyring->files = g_array_new(false, false, sizeof(struct key_file));
    g_array_set_clear_func(keyring->files, key_file_clear);

    for (const char *const *path = options->identities; path && *path; path++) {
        const char *problem = add(keyring, g_strdup(*path), KEY_FROM_OPTION);
        if (problem) {
            (void)error_fail(error,
                             "cannot read the identity %s: %s. Give -identity a private key file",
                             *path, problem);
            return NULL;
        }
    }
    for (guint i = 0; i < config->identity_files->len; i++) {
        const char *path = config->identity_files->pdata[i];
        if (g_ascii_strcasecmp(path, "none") != 0)
            add(keyring, host_config_expand_path(config, path), KEY_FROM_CONFIG);
    }
    for (size_t i = 0; !config->identity_files->len && i < G_N_ELEMENTS(default_paths); i++) {
        g_autofree char *path = host_config_expand_path(config, default_paths[i]);
        if (g_file_test(path, G_FILE_TEST_EXISTS))
            add(keyring, g_steal_pointer(&path), KEY_FROM_DEFAULTS);
    }
    return g_steal_pointer(&keyring);
}

void keyring_free(struct keyring *keyring)
{
    if (!keyring)
        return;
    g_array_unref(keyring->files);
    g_free(keyring);
}

bool key_file_unlock(struct key_file *file, const char *passphrase)
{
    file->locked = ssh_pki_import_privkey_file(file->path, passphrase, note_locked, file,
                                               &file->private_key) != SSH_OK;
    return !file->locked;
}
