// An SSH host certificate. The input is a byte that chooses the type and the options, and then the
// certificate. No program runs: the test answers in place of ssh.
#include "host/link/ssh/certificate.h"
#include "tests/fuzz/fuzz.h"

static const char *shown, *version;

gboolean __wrap_g_spawn_sync(const char *dir, char **argv, char **env, GSpawnFlags flags,
                             GSpawnChildSetupFunc setup, void *context, char **out, char **err,
                             int *status, GError **error)
{
    (void)dir, (void)env, (void)flags, (void)setup, (void)context, (void)out, (void)error;
    (void)status;
    *err = g_strdup(g_str_equal(argv[1], "-V") ? version : shown);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const types[] = {"ssh-ed25519", "ssh-rsa", "ecdsa-sha2-nistp256", "ssh-dss"};
    if (size < 2)
        return 0;
    g_autofree char *base64 = g_base64_encode(data + 1, size - 1);
    g_autofree char *line =
        g_strdup_printf("A banner\n%s-cert-v01@openssh.com %s\n", types[data[0] % 4], base64);
    shown = line;
    version = data[0] & 8 ? "OpenSSH_10.3" : "OpenSSH_9.2";
    struct host_config config = {.alias = "board", .user = "root", .port = 22};
    owned(certificate) certificate =
        certificate_fetch(&config, "board", &(struct link_options){.legacy_ssh = data[0] & 4});
    FUZZ_CHECK(certificate && g_str_equal(certificate->type, types[data[0] % 4]));
    FUZZ_CHECK(certificate->problem || (*certificate->base64 && certificate->authority));
    return 0;
}
