// Secrets in a command line are masked, and all else is kept.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <glib.h>

#include "proto/secrets.h"

// Words are set apart by '|'. Masking twice must change no more.
static void assert_masks(const char *line, const char *expected)
{
    g_auto(GStrv) words = g_strsplit(line, "|", -1);
    g_autofree char **once = secrets_mask(words, g_strv_length(words));
    g_autofree char **twice = secrets_mask(once, g_strv_length(once));
    g_autofree char *first = g_strjoinv("|", once), *second = g_strjoinv("|", twice);
    assert_string_equal(first, expected ?: line);
    assert_string_equal(second, first);
}

static void test_options(void **state)
{
    (void)state;
    assert_masks("app|--password=a b|-v", "app|--password=***|-v");
    assert_masks("app|--Password|a b|file", "app|--Password|***|file");
    assert_masks("app|-passwd|-x|--api-key|k|--apiKey2=k",
                 "app|-passwd|***|--api-key|***|--apiKey2=***");
    assert_masks("app|--token|--verbose|--wifi_psk=k", "app|--token|--verbose|--wifi_psk=***");
    assert_masks("env|AWS_SECRET_ACCESS_KEY=k|DB_PW=k|app",
                 "env|AWS_SECRET_ACCESS_KEY=***|DB_PW=***|app");
    assert_masks("java|-Dspring.datasource.password=k", "java|-Dspring.datasource.password=***");
    assert_masks("mount|-o|user=me,password=k", "mount|-o|user=me,password=***");
    assert_masks(
        "app|--a-very-long-name-that-goes-on-and-on-and-on-and-on-and-on-and-password=k",
        "app|--a-very-long-name-that-goes-on-and-on-and-on-and-on-and-on-and-password=***");
}

static void test_short_options_of_known_programs(void **state)
{
    (void)state;
    assert_masks("/usr/bin/openssl|enc|-k|k|-K|00ff|-keyform|PEM|-pass|pass:k",
                 "/usr/bin/openssl|enc|-k|***|-K|***|-keyform|PEM|-pass|***");
    assert_masks("mysql|-uroot|-pk!k|db", "mysql|-uroot|-p***|db");
    assert_masks("mosquitto_pub|-p|1883|-P|k", "mosquitto_pub|-p|1883|-P|***");
    assert_masks("curl|--user|me:k|-su|me:k|-b|sid=k|host", "curl|--user|***|-su|***|-b|***|host");
    assert_masks("smbclient -U me%k //nas/x", "smbclient -U *** //nas/x");
    assert_masks("sshpass -p k ssh board sh", "sshpass -p *** ssh board sh");
    assert_masks("curl|-u|me:k|-H|Authorization: Basic k", "curl|-u|***|-H|Authorization: ***");
}

static void test_urls(void **state)
{
    (void)state;
    assert_masks("app|postgres://me:k@/k@db:5432/x", "app|postgres://me:***@db:5432/x");
    assert_masks("app|me:k@tcp(db)/x|me@host:/x", "app|me:***@tcp(db)/x|me@host:/x");
    assert_masks("app|--url=redis://:k@db", "app|--url=redis://:***@db");
    assert_masks("git|https://0123456789abcdef01234567@host/x", "git|https://***@host/x");
    assert_masks("app|https://host/x?a=1&access_token=k&b=2",
                 "app|https://host/x?a=1&access_token=***&b=2");
}

static void test_scripts(void **state)
{
    (void)state;
    assert_masks("sh|-c|cd /; app --password=k --secret 'k k' -v; TOKEN=\"k k\" app",
                 "sh|-c|cd /; app --password=*** --secret '***' -v; TOKEN=\"***\" app");
    assert_masks("sh|-c|app --password=k\\ k -o 'secret = k'",
                 "sh|-c|app --password=*** -o 'secret = ***'");
    assert_masks("sh|-c|curl -H 'X-Api-Key: k k' host", "sh|-c|curl -H 'X-Api-Key: ***' host");
    assert_masks("app|{\"user\":\"me\",\"password\":\"k\"}",
                 "app|{\"user\":\"me\",\"password\":\"***\"}");
}

static void test_tokens_that_stand_alone(void **state)
{
    (void)state;
    assert_masks("app|00112233a4b5c6d7e8f9aabbccddeeff|-v", "app|***|-v");
    assert_masks("app|xyz_k3Jq9ZpLm2Vb7RtYw0NcQa|Zm9v/2Jh+jF6cXV4MTIzNA==", "app|***|***");
    assert_masks("app|eyJhbGciOiJub25lIn0.eyJzdWIiOiJtZSJ9.c2ln", "app|***");
    assert_masks("app|k3Jq9ZpLm2Vb7R-Yw0N_Qa==|550e8400-e29b-41d4-a716-446655440000",
                 "app|***|***");
    assert_masks("sh|-c|./app a1b2c3d4e5f6a7b8c9d0e1; ./app 'a1b2c3d4e5f6a7b8c9d0e1' -v",
                 "sh|-c|./app ***; ./app '***' -v");
    assert_masks("app|resnet50_int8_batch32_v2|resnet50-int8-batch32-v2", NULL);
    assert_masks("a1b2c3d4e5f6a7b8c9d0e1|12345678901234567890123|a1b2c3d4e5f6a7b8c9d0e1.bin", NULL);
    assert_masks("app|data/a1b2c3d4e5f6a7b8c9d0e1|test_mode_with_a_long_name_v2", NULL);
}

static void test_passwords_that_stand_alone(void **state)
{
    (void)state;
    assert_masks("app|admin|Summer2026|Tr0ub4dor&3|p@ssw0rd!|P@ssw0rd",
                 "app|admin|***|***|***|***");
    assert_masks("sh|-c|./login admin 'Summer2026' && ./app", "sh|-c|./login admin '***' && ./app");
    assert_masks("Server2026|root@board12|1920x1080|frame%04d|BM_Sort1024|Take2.wav|-Wall2026",
                 NULL);
    assert_masks("app|MyProject/SourceFiles/DataSet|/home/Ann/CMakeFiles/App2", NULL);
}

// Forty characters are the length of an access key for a cloud. A few look like paths.
static void test_keys_in_base64(void **state)
{
    (void)state;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    unsigned kept = 0;
    for (int i = 0; i < 1000; i++) {
        guint32 bytes[8];
        for (size_t j = 0; j < G_N_ELEMENTS(bytes); j++)
            bytes[j] = g_rand_int(random);
        g_autofree char *key = g_base64_encode((guchar *)bytes, 30);
        g_autofree char **masked = secrets_mask((char *[]){"app", key}, 2);
        kept += !g_str_equal(masked[1], SECRETS_MASK);
    }
    assert_in_range(kept, 0, 5);
}

static void test_what_is_no_secret(void **state)
{
    (void)state;
    assert_masks("app||-|--|-p|8080|--passes|3|--spin|1|--key-file|k.pem|\xff=\xfe", NULL);
    assert_masks("grep|password|/etc/passwd|ssh://me@host:22/x|http://host:80/", NULL);
    assert_masks("app|--password=|--password", NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_options),
        cmocka_unit_test(test_short_options_of_known_programs),
        cmocka_unit_test(test_urls),
        cmocka_unit_test(test_scripts),
        cmocka_unit_test(test_tokens_that_stand_alone),
        cmocka_unit_test(test_passwords_that_stand_alone),
        cmocka_unit_test(test_keys_in_base64),
        cmocka_unit_test(test_what_is_no_secret),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
