#include "host/link/ssh/algorithms.h"

#include "host/base/error.h"
#include "host/link/ssh/patterns.h"

#define SIGNATURES                                                                                 \
    "ssh-ed25519,ecdsa-sha2-nistp256,ecdsa-sha2-nistp384,ecdsa-sha2-nistp521,"                     \
    "sk-ssh-ed25519@openssh.com,sk-ecdsa-sha2-nistp256@openssh.com,rsa-sha2-512,rsa-sha2-256"
#define CIPHERS                                                                                    \
    "chacha20-poly1305@openssh.com,aes128-gcm@openssh.com,aes256-gcm@openssh.com,"                 \
    "aes128-ctr,aes192-ctr,aes256-ctr"
#define MACS                                                                                       \
    "hmac-sha2-256-etm@openssh.com,hmac-sha2-512-etm@openssh.com,hmac-sha2-256,hmac-sha2-512"
#define KEY_EXCHANGES                                                                              \
    "curve25519-sha256,curve25519-sha256@libssh.org,mlkem768x25519-sha256,"                        \
    "sntrup761x25519-sha512@openssh.com,ecdh-sha2-nistp256,ecdh-sha2-nistp384,ecdh-sha2-nistp521," \
    "diffie-hellman-group-exchange-sha256,diffie-hellman-group16-sha512,"                          \
    "diffie-hellman-group18-sha512,diffie-hellman-group14-sha256"

#define OLD_SIGNATURES "ssh-rsa"
#define OLD_CIPHERS "aes128-cbc,aes192-cbc,aes256-cbc,3des-cbc"
#define OLD_MACS "hmac-sha1-etm@openssh.com,hmac-sha1"
#define OLD_KEY_EXCHANGES                                                                          \
    "diffie-hellman-group14-sha1,diffie-hellman-group-exchange-sha1,diffie-hellman-group1-sha1"

// libssh does not reveal its defaults, so `base` stands in for them when ssh_config edits a list.
// It drops the names that it does not know.
static const struct list {
    enum host_setting setting;
    enum ssh_options_e option;
    const char *base;
    const char *legacy; // follows `base`, so that it is chosen last
} lists[] = {
    {HOST_KEY_ALGORITHMS, SSH_OPTIONS_HOSTKEYS, SIGNATURES, OLD_SIGNATURES},
    {HOST_PUBKEY_ALGORITHMS, SSH_OPTIONS_PUBLICKEY_ACCEPTED_TYPES, SIGNATURES, OLD_SIGNATURES},
    {HOST_KEX_ALGORITHMS, SSH_OPTIONS_KEY_EXCHANGE, KEY_EXCHANGES, OLD_KEY_EXCHANGES},
    {HOST_CIPHERS, SSH_OPTIONS_CIPHERS_C_S, CIPHERS, OLD_CIPHERS},
    {HOST_CIPHERS, SSH_OPTIONS_CIPHERS_S_C, CIPHERS, OLD_CIPHERS},
    {HOST_MACS, SSH_OPTIONS_HMAC_C_S, MACS, OLD_MACS},
    {HOST_MACS, SSH_OPTIONS_HMAC_S_C, MACS, OLD_MACS},
};

static char *combine(const char *base, const char *value)
{
    if (!value || *value == '-')
        return g_strdup(base);
    if (*value == '+')
        return g_strjoin(",", base, value + 1, NULL);
    return *value == '^' ? g_strjoin(",", value + 1, base, NULL) : g_strdup(value);
}

// `known` may be NULL.
static char *resolve(const char *base, const char *value, const struct known_hosts *known)
{
    g_autofree char *combined = combine(base, value);
    g_auto(GStrv) names = g_strsplit(combined, ",", -1);
    g_autoptr(GString) first = g_string_new(NULL);
    g_autoptr(GString) others = g_string_new(NULL);
    for (char **name = names; *name; name++) {
        if (value && *value == '-' && patterns_match_list(value + 1, *name))
            continue;
        bool on_record = known && known_hosts_has_algorithm(known, *name);
        g_string_append_printf(on_record ? first : others, ",%s", *name);
    }
    g_string_append(first, others->str);
    return g_strdup(first->str + (first->len > 0));
}

bool algorithms_apply(ssh_session session, const struct host_config *config,
                      const struct known_hosts *known, bool legacy, GError **error)
{
    for (const struct list *list = lists; list < lists + G_N_ELEMENTS(lists); list++) {
        const char *value = host_config_get(config, list->setting);
        bool is_host_keys = list->setting == HOST_KEY_ALGORITHMS;
        if (!value && !is_host_keys && !legacy)
            continue;
        g_autofree char *base = g_strjoin(",", list->base, legacy ? list->legacy : NULL, NULL);
        g_autofree char *names = resolve(base, value, is_host_keys ? known : NULL);
        if (ssh_options_set(session, list->option, names) < 0)
            return error_fail(error,
                              "the algorithm list '%s' leaves nothing that libssh supports. Change "
                              "it in ssh_config",
                              value ? value : names);
    }
    return true;
}

bool algorithms_mention_legacy(const char *offer)
{
    g_auto(GStrv) names = g_strsplit_set(offer, "[,]", -1);
    for (char **name = names; *name; name++) {
        if (patterns_match_list(OLD_SIGNATURES "," OLD_CIPHERS "," OLD_MACS "," OLD_KEY_EXCHANGES,
                                *name))
            return true;
    }
    return false;
}
