// The private key files that a login may use.
#pragma once

#include <libssh/libssh.h>

#include "host/link/ssh/host_config.h"

enum key_origin {
    KEY_FROM_OPTION,
    KEY_FROM_CONFIG,
    KEY_FROM_DEFAULTS,
};

struct key_file {
    char *path;
    enum key_origin origin;
    ssh_key private_key; // NULL while it is locked by a passphrase, or unusable
    ssh_key public_key;  // from PATH.pub or PATH itself; NULL if there is none
    bool locked;
    const char *problem; // why it is unusable, or NULL
};

struct keyring {
    GArray *files; // of struct key_file, in order of origin
};

// Fails only if a file named by -identity is unusable.
struct keyring *keyring_load(const struct host_config *config, const struct link_options *options,
                             GError **error);
void keyring_free(struct keyring *keyring);
DEFINE_OWNED(keyring)

bool key_file_unlock(struct key_file *file, const char *passphrase);
