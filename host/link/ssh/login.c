#include "host/link/ssh/login.h"

#include <string.h>
#include <unistd.h>

#include "host/base/error.h"
#include "host/link/ssh/agent_filter.h"
#include "host/link/ssh/session.h"
#include "host/link/stream/stderr_tail.h"

#define ATTEMPTS 3

struct login {
    ssh_session session;
    const struct host_config *config;
    struct keyring *keyring;
    const struct link_options *options;
    struct waiter *waiter;
    int status;            // of the last request
    enum wait_result wait; // of the last wait
    int offered;           // the methods that the server last listed
    bool needs_sha1;       // the server takes an RSA key only with a signature that is not allowed
    GPtrArray *tried;      // descriptions, for messages
};

static const struct method {
    int flag;
    const char *name;
    enum host_setting setting;
} methods[] = {
    {SSH_AUTH_METHOD_PUBLICKEY, "publickey", HOST_PUBKEY_AUTHENTICATION},
    {SSH_AUTH_METHOD_INTERACTIVE, "keyboard-interactive", HOST_KBD_INTERACTIVE_AUTHENTICATION},
    {SSH_AUTH_METHOD_PASSWORD, "password", HOST_PASSWORD_AUTHENTICATION},
};

// Records the status of a request, and waits if it has to be repeated.
static bool must_repeat(struct login *login, int status)
{
    login->status = status;
    if (status == SSH_AUTH_AGAIN) {
        login->wait = session_wait(login->session, login->waiter);
        return login->wait == WAIT_READY;
    }
    if (status == SSH_AUTH_DENIED &&
        strstr(ssh_get_error(login->session), "'ssh-rsa' is not allowed"))
        login->needs_sha1 = true;
    if (status == SSH_AUTH_DENIED || status == SSH_AUTH_PARTIAL)
        login->offered = ssh_userauth_list(login->session, NULL);
    return false;
}

// Runs a non-blocking ssh_userauth call to its end.
#define REQUEST(login, call)                                                                       \
    do {                                                                                           \
        waiter_set_limit((login)->waiter, (login)->waiter->limit_s);                               \
        while (must_repeat(login, call)) {                                                         \
        }                                                                                          \
    } while (0)

static bool can_try(const struct login *login, int flag)
{
    const struct method *method = methods;
    while (method->flag != flag)
        method++;
    return (login->status == SSH_AUTH_DENIED || login->status == SSH_AUTH_PARTIAL) &&
           login->offered & flag && !host_config_is(login->config, method->setting, "no,false");
}

// `remark` may be NULL.
static void note_tried(struct login *login, const char *what, const char *remark)
{
    g_ptr_array_add(login->tried,
                    remark ? g_strdup_printf("%s (%s)", what, remark) : g_strdup(what));
}

static void secret_free(char *secret)
{
    if (secret)
        explicit_bzero(secret, strlen(secret));
    g_free(secret);
}

static bool unlock(struct login *login, struct key_file *file)
{
    g_autofree char *prompt = g_strdup_printf("Passphrase for %s: ", file->path);
    bool answered = true;
    for (int i = 0; i < ATTEMPTS && answered && file->locked; i++) {
        char *passphrase = login->options->ask(login->options->ask_context, prompt, false);
        answered = passphrase && *passphrase;
        if (answered)
            key_file_unlock(file, passphrase);
        secret_free(passphrase);
    }
    return !file->locked;
}

// Asking first whether the server would take a key costs a round trip, which is worth it only to
// spare the user a passphrase.
static bool would_accept(struct login *login, const struct key_file *file)
{
    if (!file->public_key)
        return true;
    REQUEST(login, ssh_userauth_try_publickey(login->session, NULL, file->public_key));
    if (login->status != SSH_AUTH_SUCCESS)
        return false;
    login->status = SSH_AUTH_DENIED;
    return true;
}

static void try_key(struct login *login, struct key_file *file)
{
    const char *remark = file->problem;
    if (file->locked && !login->options->ask)
        remark = "no terminal to ask for its passphrase";
    else if (file->locked && would_accept(login, file) && !unlock(login, file))
        remark = "not unlocked";
    note_tried(login, file->path, remark);
    if (file->private_key)
        REQUEST(login, ssh_userauth_publickey(login->session, NULL, file->private_key));
}

// Keys that were chosen for this host go before the agent's, which could use up the server's
// attempts, unless the agent might save the user from typing a configured key's passphrase.
static void try_keys(struct login *login, bool before_agent)
{
    GArray *files = login->keyring->files;
    for (guint i = 0; i < files->len && can_try(login, SSH_AUTH_METHOD_PUBLICKEY); i++) {
        struct key_file *file = &g_array_index(files, struct key_file, i);
        bool is_early = file->origin == KEY_FROM_OPTION ||
                        (file->origin == KEY_FROM_CONFIG && file->private_key);
        if (is_early == before_agent)
            try_key(login, file);
    }
}

// The configured keys whose files cannot be used directly, in base64.
static GPtrArray *list_keys_for_agent(const struct login *login)
{
    GPtrArray *keys = g_ptr_array_new_with_free_func(free);
    GArray *files = login->keyring->files;
    for (guint i = 0; i < files->len; i++) {
        const struct key_file *file = &g_array_index(files, struct key_file, i);
        char *text = NULL;
        if (file->public_key && !file->private_key &&
            ssh_pki_export_pubkey_base64(file->public_key, &text) == SSH_OK)
            g_ptr_array_add(keys, text);
    }
    return keys;
}

// Lets the session see only those of the agent's keys. NULL if there are none, or no agent.
static struct agent_filter *narrow_agent(const struct login *login, const char *path)
{
    g_autoptr(GPtrArray) keys = list_keys_for_agent(login);
    int fd;
    owned(agent_filter) filter =
        keys->len ? agent_filter_new(path, g_steal_pointer(&keys), &fd) : NULL;
    if (!filter || ssh_set_agent_socket(login->session, fd) == SSH_OK)
        return g_steal_pointer(&filter);
    close(fd);
    return NULL;
}

static char *agent_socket(const struct host_config *config)
{
    const char *value = host_config_get(config, HOST_IDENTITY_AGENT);
    if (!config->settings[HOST_IDENTITY_AGENT] || g_strcmp0(value, "SSH_AUTH_SOCK") == 0)
        return g_strdup(g_getenv("SSH_AUTH_SOCK"));
    if (value && value[0] == '$' && value[1] != '{')
        return g_strdup(g_getenv(value + 1));
    return value ? host_config_expand_path(config, value) : NULL;
}

static void try_agent(struct login *login)
{
    g_autofree char *path = agent_socket(login->config);
    if (!path || !*path || !can_try(login, SSH_AUTH_METHOD_PUBLICKEY))
        return;
    bool is_narrow = host_config_is(login->config, HOST_IDENTITIES_ONLY, "yes");
    owned(agent_filter) filter = is_narrow ? narrow_agent(login, path) : NULL;
    if (is_narrow && !filter)
        return;
    ssh_options_set(login->session, SSH_OPTIONS_IDENTITY_AGENT, path);
    note_tried(login, "ssh-agent", NULL);
    REQUEST(login, ssh_userauth_agent(login->session, NULL));
}

static char *ask_for_server(const struct login *login, const char *instruction,
                            const char *question, bool echo)
{
    // Our prefix keeps a server from passing its question off as one for a passphrase.
    g_autofree char *joined = g_strjoin("\n", instruction ? instruction : "", question, NULL);
    g_autofree char *text = printable_line(joined, strlen(joined));
    g_autofree char *prompt =
        g_strdup_printf("(%s@%s) %s ", login->config->user, login->config->alias, text);
    return login->options->ask(login->options->ask_context, prompt, echo);
}

// This and try_password return whether another attempt makes sense.
static bool try_questions(struct login *login)
{
    ssh_session session = login->session;
    REQUEST(login, ssh_userauth_kbdint(session, NULL, NULL));
    bool asked = false;
    while (login->status == SSH_AUTH_INFO) {
        const char *instruction = ssh_userauth_kbdint_getinstruction(session);
        for (int i = 0; i < ssh_userauth_kbdint_getnprompts(session); i++) {
            char echo = false;
            const char *question = ssh_userauth_kbdint_getprompt(session, i, &echo);
            char *answer = ask_for_server(login, i ? NULL : instruction, question, echo);
            if (!answer)
                return false;
            ssh_userauth_kbdint_setanswer(session, i, answer);
            secret_free(answer);
            asked = true;
        }
        REQUEST(login, ssh_userauth_kbdint(session, NULL, NULL));
    }
    // Some servers list the method and have no questions.
    return asked;
}

static bool try_password(struct login *login)
{
    char *password = ask_for_server(login, NULL, "Password:", false);
    if (!password)
        return false;
    REQUEST(login, ssh_userauth_password(login->session, NULL, password));
    secret_free(password);
    return true;
}

static void try_asking(struct login *login, int flag, const char *name,
                       bool (*try_once)(struct login *))
{
    if (!can_try(login, flag))
        return;
    note_tried(login, name, login->options->ask ? NULL : "no terminal to ask on");
    for (int i = 0; i < ATTEMPTS && login->options->ask && can_try(login, flag); i++) {
        if (!try_once(login))
            break;
    }
}

static char *list_offered(int offered)
{
    GString *list = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(methods); i++) {
        if (offered & methods[i].flag)
            g_string_append_printf(list, "%s%s", list->len ? ", " : "", methods[i].name);
    }
    if (!list->len)
        g_string_append(list, "no method that sonde has");
    return g_string_free(list, false);
}

static bool explain_failure(struct login *login, GError **error)
{
    if (login->wait == WAIT_CANCELLED)
        return error_fail(error, "interrupted");
    if (login->wait == WAIT_TIMED_OUT)
        return error_fail(error, "no answer for %u s. See the SSH server's log",
                          login->waiter->limit_s);
    g_autofree char *cause = session_error(login->session);
    g_autofree char *offered = list_offered(login->offered);
    g_autofree char *outcome =
        login->status == SSH_AUTH_ERROR
            ? g_strdup_printf("the connection ended (%s)", cause)
            : g_strdup_printf("refused by the server, which takes %s", offered);
    g_ptr_array_add(login->tried, NULL);
    g_autofree char *tried = g_strjoinv(", ", (char **)login->tried->pdata);
    const char *remedy = login->needs_sha1 && !login->options->legacy_ssh
                             ? "The server takes RSA keys only with weak SHA-1 signatures. Rerun "
                               "with -legacy-ssh to allow them"
                             : "Check the user name, and name an authorized key with -identity";
    return error_fail(error, "%s; tried %s. %s", outcome, tried, remedy);
}

bool login_run(ssh_session session, const struct host_config *config, struct keyring *keyring,
               const struct link_options *options, struct waiter *waiter, GError **error)
{
    g_autoptr(GPtrArray) tried = g_ptr_array_new_with_free_func(g_free);
    struct login login = {session, config, keyring, options, waiter, .tried = tried};

    // This also fetches the list of methods.
    note_tried(&login, "a blank password", NULL);
    REQUEST(&login, ssh_userauth_none(session, NULL));
    try_keys(&login, true);
    try_agent(&login);
    try_keys(&login, false);
    try_asking(&login, SSH_AUTH_METHOD_INTERACTIVE, "keyboard-interactive", try_questions);
    try_asking(&login, SSH_AUTH_METHOD_PASSWORD, "a password", try_password);

    if (login.status != SSH_AUTH_SUCCESS) {
        explain_failure(&login, error);
        g_prefix_error(error, "cannot log in to %s as %s: ", config->alias, config->user);
        return false;
    }
    notifier_say(&options->notifier, NOTICE_DETAIL, "logged in to %s with %s", config->alias,
                 (char *)tried->pdata[tried->len - 1]);
    return true;
}
