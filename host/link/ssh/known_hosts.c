#include "host/link/ssh/known_hosts.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "host/base/error.h"
#include "host/base/text.h"
#include "host/link/ssh/certificate.h"
#include "host/link/ssh/patterns.h"

#define HASHED_PREFIX "|1|"
#define SHA1_BYTES 20

enum entry_kind {
    ENTRY_KEY,
    ENTRY_PORTLESS_KEY, // for the host's usual port. As in OpenSSH, it can accept but not refuse.
    ENTRY_AUTHORITY,
    ENTRY_CERTIFIED, // the server's key, if an authority on record vouches for it
    ENTRY_REVOKED,
};

struct entry {
    char *path;
    int line_number;
    enum entry_kind kind;
    char *type;
    char *base64;
};

struct server_key {
    const char *type;
    char *base64;
    char *fingerprint;
};

struct known_hosts {
    const struct host_config *config;
    char *host;
    char *name;      // as the files spell it: HOST or [HOST]:PORT
    char *save_path; // NULL if there is no user's file
    GPtrArray *entries;
    const char *certificate_problem;
};

static void entry_free(void *data)
{
    struct entry *entry = data;
    g_free(entry->path);
    g_free(entry->type);
    g_free(entry->base64);
    g_free(entry);
}

// |1|SALT|HMAC
static char *hash_name(const char *name, const guchar *salt, size_t salt_length)
{
    g_autoptr(GHmac) hmac = g_hmac_new(G_CHECKSUM_SHA1, salt, salt_length);
    g_hmac_update(hmac, (const guchar *)name, -1);
    guint8 digest[SHA1_BYTES];
    size_t digest_length = sizeof digest;
    g_hmac_get_digest(hmac, digest, &digest_length);
    g_autofree char *salt_text = g_base64_encode(salt, salt_length);
    g_autofree char *digest_text = g_base64_encode(digest, digest_length);
    return g_strconcat(HASHED_PREFIX, salt_text, "|", digest_text, NULL);
}

static bool names_match(const char *names, const char *name)
{
    if (!g_str_has_prefix(names, HASHED_PREFIX))
        return patterns_match_list(names, name);
    const char *salt_start = names + strlen(HASHED_PREFIX);
    g_autofree char *salt_text = g_strndup(salt_start, strcspn(salt_start, "|"));
    size_t salt_length;
    g_autofree guchar *salt = g_base64_decode(salt_text, &salt_length);
    g_autofree char *hashed = hash_name(name, salt, salt_length);
    return g_str_equal(hashed, names);
}

static void read_line(struct known_hosts *known, char *line, const char *path, int number)
{
    const char *blanks = " \t";
    char *rest;
    const char *names = strtok_r(line, blanks, &rest);
    enum entry_kind kind = g_strcmp0(names, "@revoked") == 0          ? ENTRY_REVOKED
                           : g_strcmp0(names, "@cert-authority") == 0 ? ENTRY_AUTHORITY
                                                                      : ENTRY_KEY;
    if (kind != ENTRY_KEY)
        names = strtok_r(NULL, blanks, &rest);
    if (!names || *names == '#' || *names == '@')
        return;
    const char *type = strtok_r(NULL, blanks, &rest);
    const char *base64 = strtok_r(NULL, blanks, &rest);
    // A key that is revoked for one name is no safer under another.
    bool is_exact = kind == ENTRY_REVOKED || names_match(names, known->name);
    if (!base64 || !(is_exact || names_match(names, known->host)))
        return;
    struct entry entry = {g_strdup(path), number,
                          is_exact || kind != ENTRY_KEY ? kind : ENTRY_PORTLESS_KEY, g_strdup(type),
                          g_strdup(base64)};
    g_ptr_array_add(known->entries, g_memdup2(&entry, sizeof entry));
}

static bool read_file(struct known_hosts *known, const char *path, GError **error)
{
    g_auto(GStrv) lines = text_read_lines(path);
    if (!lines)
        return errno == ENOENT || errno == ENOTDIR ||
               error_fail(error, "cannot read the known hosts in %s: %s. Make the file readable",
                          path, g_strerror(errno));
    for (int i = 0; lines[i]; i++)
        read_line(known, lines[i], path, i + 1);
    return true;
}

static bool read_files(struct known_hosts *known, enum host_setting setting, char **defaults,
                       GError **error)
{
    if (host_config_is(known->config, setting, "none"))
        return true;
    char **paths = known->config->settings[setting];
    for (paths = paths ? paths : defaults; *paths; paths++) {
        g_autofree char *path = host_config_expand_path(known->config, *paths);
        if (!read_file(known, path, error))
            return false;
        if (setting == HOST_USER_KNOWN_HOSTS && !known->save_path)
            known->save_path = g_steal_pointer(&path);
    }
    return true;
}

// The first entry for the key `base64`, or for any key if that is NULL.
static const struct entry *find(const struct known_hosts *known, const char *base64,
                                enum entry_kind kind)
{
    for (guint i = 0; i < known->entries->len; i++) {
        const struct entry *entry = known->entries->pdata[i];
        if (entry->kind == kind && (!base64 || g_str_equal(entry->base64, base64)))
            return entry;
    }
    return NULL;
}

// As in OpenSSH, a good certificate or a revoked authority outweighs any plain entry.
static void add_certified_key(struct known_hosts *known, const struct link_options *options)
{
    owned(certificate) certificate = certificate_fetch(known->config, known->host, options);
    if (!certificate)
        return;
    const struct entry *revoked = find(known, certificate->authority, ENTRY_REVOKED);
    const struct entry *cause = revoked ?: find(known, certificate->authority, ENTRY_AUTHORITY);
    known->certificate_problem = cause && !revoked ? certificate_check(certificate) : NULL;
    if (!cause || known->certificate_problem)
        return;
    struct entry entry = {g_strdup(cause->path), cause->line_number,
                          revoked ? ENTRY_REVOKED : ENTRY_CERTIFIED, g_strdup(certificate->type),
                          g_strdup(certificate->base64)};
    g_ptr_array_add(known->entries, g_memdup2(&entry, sizeof entry));
}

struct known_hosts *known_hosts_load(const struct host_config *config,
                                     const struct link_options *options, GError **error)
{
    owned(known_hosts) known = g_new0(struct known_hosts, 1);
    known->config = config;
    known->entries = g_ptr_array_new_with_free_func(entry_free);
    const char *alias = host_config_get(config, HOST_KEY_ALIAS);
    known->host = g_ascii_strdown(alias ? alias : config->host, -1);
    known->name = alias || config->port == 22
                      ? g_strdup(known->host)
                      : g_strdup_printf("[%s]:%u", known->host, config->port);

    char *user_files[] = {"~/.ssh/known_hosts", "~/.ssh/known_hosts2", NULL};
    char *global_files[] = {"/etc/ssh/ssh_known_hosts", "/etc/ssh/ssh_known_hosts2", NULL};
    if (!read_files(known, HOST_USER_KNOWN_HOSTS, user_files, error) ||
        !read_files(known, HOST_GLOBAL_KNOWN_HOSTS, global_files, error))
        return NULL;
    if (find(known, NULL, ENTRY_AUTHORITY) || find(known, NULL, ENTRY_REVOKED))
        add_certified_key(known, options);
    return g_steal_pointer(&known);
}

void known_hosts_free(struct known_hosts *known)
{
    if (!known)
        return;
    g_free(known->host);
    g_free(known->name);
    g_free(known->save_path);
    g_ptr_array_unref(known->entries);
    g_free(known);
}

bool known_hosts_has_algorithm(const struct known_hosts *known, const char *algorithm)
{
    const char *type = g_str_has_prefix(algorithm, "rsa-sha2-") ? "ssh-rsa" : algorithm;
    enum entry_kind kind = find(known, NULL, ENTRY_CERTIFIED) ? ENTRY_CERTIFIED
                           : find(known, NULL, ENTRY_KEY)     ? ENTRY_KEY
                                                              : ENTRY_PORTLESS_KEY;
    for (guint i = 0; i < known->entries->len; i++) {
        const struct entry *entry = known->entries->pdata[i];
        if (entry->kind == kind && g_str_equal(entry->type, type))
            return true;
    }
    return false;
}

static char *name_to_record(const struct known_hosts *known)
{
    if (!host_config_is(known->config, HOST_HASH_KNOWN_HOSTS, "yes"))
        return g_strdup(known->name);
    guchar salt[SHA1_BYTES];
    for (size_t i = 0; i < sizeof salt; i++)
        salt[i] = g_random_int();
    return hash_name(known->name, salt, sizeof salt);
}

static bool record(const struct known_hosts *known, const struct server_key *key)
{
    g_autofree char *dir = g_path_get_dirname(known->save_path);
    g_mkdir_with_parents(dir, 0700);
    FILE *file = fopen(known->save_path, "a+e");
    if (!file)
        return false;
    int last = fseek(file, -1, SEEK_END) == 0 ? fgetc(file) : EOF;
    fseek(file, 0, SEEK_END);
    g_autofree char *name = name_to_record(known);
    fprintf(file, "%s%s %s %s\n", last == EOF || last == '\n' ? "" : "\n", name, key->type,
            key->base64);
    return fclose(file) == 0;
}

static bool is_new_key_accepted(const struct known_hosts *known, const struct server_key *key,
                                const struct link_options *options)
{
    const struct host_config *config = known->config;
    if (options->accept_new_host_key ||
        host_config_is(config, HOST_STRICT_KEY_CHECKING, "accept-new,no,off,false"))
        return true;
    if (!options->ask || host_config_is(config, HOST_STRICT_KEY_CHECKING, "yes,true"))
        return false;
    g_autofree char *prompt =
        g_strdup_printf("The host key of %s is unknown: %s %s. Trust it (yes/no)? ", config->alias,
                        key->type, key->fingerprint);
    g_autofree char *answer = options->ask(options->ask_context, prompt, true);
    return answer && (patterns_match_list("yes,y", g_strstrip(answer)) ||
                      g_str_equal(answer, key->fingerprint));
}

static bool refuse_changed_key(const struct known_hosts *known, const struct server_key *key,
                               const struct entry *old, GError **error)
{
    g_autofree char *path = g_shell_quote(old->path);
    g_autofree char *name = g_shell_quote(known->name);
    return error_fail(error,
                      "its host key has changed to %s %s, so someone may be intercepting the "
                      "connection. If the target was reinstalled, forget the old key with: "
                      "ssh-keygen -f %s -R %s",
                      key->type, key->fingerprint, path, name);
}

static bool judge(const struct known_hosts *known, const struct server_key *key,
                  const struct link_options *options, GError **error)
{
    const struct entry *entry = find(known, key->base64, ENTRY_REVOKED);
    if (entry)
        return error_fail(error,
                          "its host key %s %s is revoked in %s line %d. Give the target a new key",
                          key->type, key->fingerprint, entry->path, entry->line_number);
    if (find(known, key->base64, ENTRY_KEY) || find(known, key->base64, ENTRY_CERTIFIED))
        return true;
    // Also for an entry of another type: the server was asked for the types on record first.
    entry = find(known, NULL, ENTRY_KEY) ?: find(known, NULL, ENTRY_CERTIFIED);
    if (entry)
        return refuse_changed_key(known, key, entry, error);
    if (find(known, key->base64, ENTRY_PORTLESS_KEY))
        return true;
    if (!is_new_key_accepted(known, key, options))
        return error_fail(
            error,
            "its host key %s %s is unknown%s%s. If that is the target's key, rerun with "
            "-accept-new-host-key",
            key->type, key->fingerprint, known->certificate_problem ? ", and its certificate " : "",
            known->certificate_problem ?: "");

    if (known->save_path && !record(known, key))
        notifier_say(&options->notifier, NOTICE_WARNING, "cannot add the host key of %s to %s: %s",
                     known->config->alias, known->save_path, g_strerror(errno));
    else
        notifier_say(&options->notifier, NOTICE_STATUS, "accepted the new host key of %s: %s %s",
                     known->config->alias, key->type, key->fingerprint);
    return true;
}

bool known_hosts_verify(const struct known_hosts *known, ssh_session session,
                        const struct link_options *options, GError **error)
{
    ssh_key public_key = NULL;
    struct server_key key = {0};
    unsigned char *hash = NULL;
    size_t hash_length;
    if (ssh_get_server_publickey(session, &public_key) == SSH_OK &&
        ssh_pki_export_pubkey_base64(public_key, &key.base64) == SSH_OK &&
        ssh_get_publickey_hash(public_key, SSH_PUBLICKEY_HASH_SHA256, &hash, &hash_length) == 0) {
        key.type = ssh_key_type_to_char(ssh_key_type(public_key));
        key.fingerprint = ssh_get_fingerprint_hash(SSH_PUBLICKEY_HASH_SHA256, hash, hash_length);
    }
    bool trusted = key.type && key.fingerprint
                       ? judge(known, &key, options, error)
                       : error_fail(error, "its host key is unreadable. Give the target a new key");
    ssh_string_free_char(key.fingerprint);
    ssh_string_free_char(key.base64);
    ssh_clean_pubkey_hash(&hash);
    ssh_key_free(public_key);
    return trusted;
}
