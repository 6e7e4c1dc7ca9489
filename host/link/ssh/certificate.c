#include "host/link/ssh/certificate.h"

#include <string.h>
#include <sys/wait.h>

#include "host/link/ssh/patterns.h"
#include "proto/cursor.h"

enum {
    HOST_CERTIFICATE = 2
};

static struct cursor take_string(struct cursor *in)
{
    uint64_t size = cursor_uint(in, 4);
    const uint8_t *bytes = cursor_take(in, size);
    return cursor_over(bytes, bytes ? size : 0, true);
}

// NULL if it holds a NUL.
static char *take_text(struct cursor *in)
{
    struct cursor text = take_string(in);
    return !text.left || memchr(text.next, 0, text.left)
               ? NULL
               : g_strndup((const char *)text.next, text.left);
}

// OpenSSH 10.3 began to take wildcards in a host's principals, and to refuse a certificate without
// any. sonde trusts just what the user's own ssh does.
static bool has_new_principals(void)
{
    g_autofree char *said = NULL;
    g_spawn_sync(NULL, (char *[]){"ssh", "-V", NULL}, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL,
                 &said, NULL, NULL);
    return said && g_str_has_prefix(said, "OpenSSH_") && strverscmp(said, "OpenSSH_10.3") >= 0;
}

static bool names_host(struct cursor principals, const char *host)
{
    bool is_new = has_new_principals(), is_named = !principals.left && !is_new;
    while (principals.left && !principals.failed && !is_named) {
        g_autofree char *name = take_text(&principals);
        is_named = name && (is_new ? patterns_match_one(name, host) : g_str_equal(name, host));
    }
    return is_named;
}

// `in` is at what follows the certified key.
static const char *read_terms(struct certificate *certificate, struct cursor in, const char *host,
                              bool allows_sha1)
{
    cursor_uint(&in, 8); // the serial number
    uint32_t kind = cursor_uint(&in, 4);
    take_string(&in); // its name
    struct cursor principals = take_string(&in);
    uint64_t from_s = cursor_uint(&in, 8), until_s = cursor_uint(&in, 8);
    uint64_t now_s = g_get_real_time() / G_USEC_PER_SEC;
    struct cursor critical_options = take_string(&in);
    take_string(&in); // extensions
    take_string(&in); // reserved
    struct cursor authority = take_string(&in), signature = take_string(&in);
    g_autofree char *algorithm = take_text(&signature);
    certificate->authority = g_base64_encode(authority.next, authority.left);
    if (in.failed || in.left || !algorithm || kind != HOST_CERTIFICATE || critical_options.left)
        return "is not a plain host certificate";
    if (g_str_equal(algorithm, "ssh-dss") || (g_str_equal(algorithm, "ssh-rsa") && !allows_sha1))
        return "is signed with SHA-1";
    if (now_s < from_s || now_s >= until_s)
        return now_s < from_s ? "is not valid yet" : "has expired";
    return names_host(principals, host) ? NULL : "does not name this host";
}

// A certificate has a nonce, and then the plain key's own fields.
static GByteArray *take_plain_key(struct cursor *in, const char *type)
{
    take_string(in);
    take_string(in);
    struct cursor fields = *in;
    int count = g_str_equal(type, "ssh-ed25519") ? 1 : g_str_equal(type, "ssh-dss") ? 4 : 2;
    while (count--)
        take_string(in);
    guint32 length = GUINT32_TO_BE(strlen(type));
    GByteArray *blob = g_byte_array_append(g_byte_array_new(), (guint8 *)&length, sizeof length);
    g_byte_array_append(blob, (const guint8 *)type, strlen(type));
    return g_byte_array_append(blob, fields.next, fields.left - in->left);
}

// ssh is told to trust no key, so it shows the server's and gives up before it logs in.
static char *ask_openssh(const struct host_config *config, const struct link_options *options)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_autofree char *port = g_strdup_printf("-p%u", config->port);
    g_strv_builder_add_many(builder, "ssh", port, "-l", config->user, "-oBatchMode=yes",
                            "-oControlPath=none", "-oUserKnownHostsFile=/dev/null",
                            "-oGlobalKnownHostsFile=/dev/null", "-oStrictHostKeyChecking=yes",
                            "-oVerifyHostKeyDNS=no", "-oConnectTimeout=30",
                            "-oNoHostAuthenticationForLocalhost=no",
                            "-oKnownHostsCommand=/bin/sh -c 'echo %t %K >&2'", NULL);
    if (options->ssh_config)
        g_strv_builder_add_many(builder, "-F", options->ssh_config, NULL);
    g_strv_builder_add_many(builder, "--", config->alias, "exit", NULL);
    g_auto(GStrv) argv = g_strv_builder_end(builder);
    char *said = NULL;
    g_spawn_sync(NULL, argv, NULL, G_SPAWN_SEARCH_PATH | G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL,
                 NULL, &said, NULL, NULL);
    return said;
}

struct certificate *certificate_fetch(const struct host_config *config, const char *host,
                                      const struct link_options *options)
{
    g_autofree char *said = ask_openssh(config, options);
    g_autoptr(GRegex) pattern = g_regex_new("^((?:ssh|ecdsa)-[a-z0-9-]+)-cert-v01@openssh\\.com "
                                            "([A-Za-z0-9+/=]+)$",
                                            G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!said || !g_regex_match(pattern, said, 0, &match))
        return NULL;
    struct certificate *certificate = g_new0(struct certificate, 1);
    certificate->text = g_match_info_fetch(match, 0);
    certificate->type = g_match_info_fetch(match, 1);
    size_t size;
    g_autofree guchar *bytes = g_base64_decode(strchr(certificate->text, ' ') + 1, &size);
    struct cursor in = cursor_over(bytes, size, true);
    g_autoptr(GByteArray) plain = take_plain_key(&in, certificate->type);
    certificate->base64 = g_base64_encode(plain->data, plain->len);
    certificate->problem = read_terms(certificate, in, host, options->legacy_ssh);
    return certificate;
}

void certificate_free(struct certificate *certificate)
{
    if (!certificate)
        return;
    g_free(certificate->text);
    g_free(certificate->type);
    g_free(certificate->base64);
    g_free(certificate->authority);
    g_free(certificate);
}

// OpenSSH reads no certificate whose signature is wrong, or whose type is not the one before it.
const char *certificate_check(const struct certificate *certificate)
{
    if (certificate->problem)
        return certificate->problem;
    char *argv[] = {"sh", "-c", "echo \"$0\" | ssh-keygen -L -f -", certificate->text, NULL};
    g_autofree char *listing = NULL;
    int status;
    if (!g_spawn_sync(NULL, argv, NULL, G_SPAWN_SEARCH_PATH | G_SPAWN_STDERR_TO_DEV_NULL, NULL,
                      NULL, &listing, NULL, &status, NULL) ||
        WEXITSTATUS(status) == 127)
        return "cannot be checked without OpenSSH's ssh-keygen";
    return !status && strstr(listing, "Signing CA") ? NULL : "has a wrong signature";
}
