#include "host/link/ssh/host_config.h"

#include <string.h>
#include <unistd.h>

#include "host/link/ssh/patterns.h"

void host_config_free(struct host_config *config)
{
    if (!config)
        return;
    g_free(config->alias);
    g_free(config->host);
    g_free(config->user);
    g_ptr_array_unref(config->identity_files);
    for (int i = 0; i < HOST_SETTING_COUNT; i++)
        g_strfreev(config->settings[i]);
    g_free(config);
}

const char *host_config_get(const struct host_config *config, enum host_setting setting)
{
    char **words = config->settings[setting];
    return words && g_ascii_strcasecmp(words[0], "none") != 0 ? words[0] : NULL;
}

bool host_config_is(const struct host_config *config, enum host_setting setting, const char *values)
{
    return config->settings[setting] && patterns_match_list(values, config->settings[setting][0]);
}

static void append_token(GString *text, const struct host_config *config, char token)
{
    const char *key_alias = host_config_get(config, HOST_KEY_ALIAS);
    const char *local_host = g_get_host_name();
    const struct {
        char token;
        const char *value;
    } words[] = {
        {'%', "%"},          {'d', g_get_home_dir()},
        {'h', config->host}, {'k', key_alias ? key_alias : config->alias},
        {'l', local_host},   {'n', config->alias},
        {'r', config->user}, {'u', g_get_user_name()},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
        if (words[i].token == token) {
            g_string_append(text, words[i].value);
            return;
        }
    }
    if (token == 'L')
        g_string_append_len(text, local_host, strcspn(local_host, "."));
    else if (token == 'p' || token == 'i')
        g_string_append_printf(text, "%u", token == 'p' ? config->port : getuid());
    else
        g_string_append_printf(text, "%%%c", token);
}

static char *expand(const struct host_config *config, const char *at, bool is_path)
{
    GString *text = g_string_new(NULL);
    if (is_path && g_str_has_prefix(at, "~/")) {
        g_string_append(text, g_get_home_dir());
        at++;
    }
    for (; *at; at++) {
        const char *end = is_path && g_str_has_prefix(at, "${") ? strchr(at, '}') : NULL;
        if (end) {
            g_autofree char *name = g_strndup(at + 2, end - at - 2);
            const char *value = g_getenv(name);
            g_string_append(text, value ? value : "");
            at = end;
        } else if (*at == '%' && at[1]) {
            append_token(text, config, *++at);
        } else {
            g_string_append_c(text, *at);
        }
    }
    return g_string_free(text, false);
}

char *host_config_expand_command(const struct host_config *config, const char *command)
{
    return expand(config, command, false);
}

char *host_config_expand_path(const struct host_config *config, const char *path)
{
    return expand(config, path, true);
}
