// What ssh_config says about one target.
//
// libssh has a parser, but it fails on Match criteria that it does not know, ignores IdentitiesOnly
// and HostKeyAlias, takes only the first known_hosts file, and does not reveal ProxyJump, which we
// must run ourselves. docs/targets.md lists what this one understands.
#pragma once

#include "host/link/stream/options.h"

// Keywords whose first value wins.
enum host_setting {
    HOST_ADDRESS_FAMILY,
    HOST_BATCH_MODE,
    HOST_CIPHERS,
    HOST_CONNECT_TIMEOUT,
    HOST_GLOBAL_KNOWN_HOSTS,
    HOST_HASH_KNOWN_HOSTS,
    HOST_IDENTITIES_ONLY,
    HOST_IDENTITY_AGENT,
    HOST_KBD_INTERACTIVE_AUTHENTICATION,
    HOST_KEX_ALGORITHMS,
    HOST_KEY_ALGORITHMS,
    HOST_KEY_ALIAS,
    HOST_MACS,
    HOST_NAME,
    HOST_PASSWORD_AUTHENTICATION,
    HOST_PORT,
    HOST_PROXY_COMMAND,
    HOST_PROXY_JUMP,
    HOST_PUBKEY_ALGORITHMS,
    HOST_PUBKEY_AUTHENTICATION,
    HOST_STRICT_KEY_CHECKING,
    HOST_TAG,
    HOST_USER,
    HOST_USER_KNOWN_HOSTS,
    HOST_SETTING_COUNT,
};

struct host_config {
    char *alias; // as typed
    char *host;
    char *user;
    unsigned port;
    GPtrArray *identity_files;           // not yet expanded
    char **settings[HOST_SETTING_COUNT]; // each NULL, or at least one word
};

void host_config_free(struct host_config *config);
DEFINE_OWNED(host_config)

// The setting's first word, or NULL if it is unset or "none".
const char *host_config_get(const struct host_config *config, enum host_setting setting);

// Whether the setting's first word is one of the comma-separated `values`, in any case.
bool host_config_is(const struct host_config *config, enum host_setting setting,
                    const char *values);

// Both expand tokens such as %h, and the caller frees the result. A path also has ~ and ${NAME}.
char *host_config_expand_command(const struct host_config *config, const char *command);
char *host_config_expand_path(const struct host_config *config, const char *path);
