#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>
#include <unistd.h>

#include "host/link/ssh/config_file.h"

static int create_file(void **state)
{
    return close(g_file_open_tmp("ssh_config-XXXXXX", (char **)state, NULL));
}

static int remove_file(void **state)
{
    g_autofree char *path = *state;
    return unlink(path);
}

static struct host_config *load(const char *path, const char *text, const char *target_text,
                                GError **error)
{
    assert_true(g_file_set_contents(path, text, -1, NULL));
    owned(target) target = target_parse(target_text, NULL);
    return config_file_load(target, &(struct link_options){.ssh_config = path}, error);
}

static void assert_openssh_says(const char *output, const char *keyword, const char *value)
{
    g_autofree char *line = g_strdup_printf("\n%s %s\n", keyword, value);
    if (!strstr(output, line))
        fail_msg("ssh -G does not say '%s %s':\n%s", keyword, value, output);
}

static void destinations_agree_with_openssh(void **state)
{
    static const char *const texts[] = {
        "",
        "Host other\n Port 1\nHost b?ard\n Port 2\n User a\nHost *\n Port 3\n HostName %h.lab\n",
        "Host * !board\n Port 1\nHost x y board\n Port 2\n",
        "# note\n\tPORT=7 # note\r\n user = \"two words\"\nhostname 'h'\n",
        "User DOMAIN\\me\nServerAliveInterval 5\n",
        "HostName real\nMatch host board\n Port 1\nMatch host a,real originalhost board\n Port 2\n",
        "User u\nMatch !user u\n Port 1\nMatch user u localuser *\n Port 2\n",
        "Match exec \"test %h = x\"\n Port 1\nMatch exec \"test %n = board\"\n Port 2\n",
        "Match canonical all\n Port 1\nMatch all\n Port 2\n",
        "Host real\n User late\nHost board\n HostName real\nMatch final all\n Port 2\n",
        "Include /nonexistent/*\nPort 2\n",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        owned(host_config) config = load(*state, texts[i], "board", NULL);
        assert_non_null(config);
        g_autofree char *output = NULL;
        assert_true(g_spawn_sync(NULL, (char *[]){"ssh", "-G", "-T", "-F", *state, "board", NULL},
                                 NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, &output, NULL, NULL, NULL));
        g_autofree char *lines = g_strconcat("\n", output, NULL);
        g_autofree char *port = g_strdup_printf("%u", config->port);
        assert_openssh_says(lines, "hostname", config->host);
        assert_openssh_says(lines, "user", config->user);
        assert_openssh_says(lines, "port", port);
    }
}

static void the_command_line_wins(void **state)
{
    owned(host_config) config = load(*state, "User a\nPort 1\nHostName h\n", "b@board:2", NULL);
    g_autofree char *command = host_config_expand_command(config, "%r@%h:%p %n 100%% ${HOME}");
    assert_string_equal(command, "b@h:2 board 100% ${HOME}");
}

static void a_block_with_an_unknown_criterion_is_skipped(void **state)
{
    const char *text = "Match localnetwork 10.0.0.0/8\n Port 1\nMatch !version x\n Port 2\n"
                       "Host *\n Tag lab\nMatch tagged lab\n Port 3\n";
    owned(host_config) config = load(*state, text, "board", NULL);
    assert_int_equal(config->port, 3);
}

static void the_first_proxy_wins(void **state)
{
    owned(host_config) direct = load(*state, "ProxyJump none\nProxyCommand a\n", "board", NULL);
    assert_null(host_config_get(direct, HOST_PROXY_JUMP));
    assert_null(host_config_get(direct, HOST_PROXY_COMMAND));
    owned(host_config) proxied = load(*state, "ProxyCommand a 'b\nProxyJump c\n", "board", NULL);
    assert_null(host_config_get(proxied, HOST_PROXY_JUMP));
    assert_string_equal(host_config_get(proxied, HOST_PROXY_COMMAND), "a 'b");
}

static void paths_are_expanded(void **state)
{
    owned(host_config) config = load(*state, "", "board", NULL);
    g_setenv("KEYS", "keys", true);
    g_autofree char *path = host_config_expand_path(config, "~/${KEYS}/%h");
    g_autofree char *expected = g_strconcat(g_get_home_dir(), "/keys/board", NULL);
    assert_string_equal(path, expected);
}

static void mistakes_give_their_line(void **state)
{
    g_autofree char *loop = g_strdup_printf("\nInclude %s\n", (char *)*state);
    const char *const cases[][2] = {
        {"\nPort x\n", "line 2: the port"},
        {"\nUser \"a\n", "line 2: a quote"},
        {"\nHost\n", "line 2: Host has no value"},
        {loop, "line 2: Include is nested"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        assert_null(load(*state, cases[i][0], "board", &error));
        assert_non_null(strstr(error->message, cases[i][1]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(destinations_agree_with_openssh),
        cmocka_unit_test(the_command_line_wins),
        cmocka_unit_test(a_block_with_an_unknown_criterion_is_skipped),
        cmocka_unit_test(the_first_proxy_wins),
        cmocka_unit_test(paths_are_expanded),
        cmocka_unit_test(mistakes_give_their_line),
    };
    return cmocka_run_group_tests(tests, create_file, remove_file);
}
