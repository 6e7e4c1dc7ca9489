#include "host/cli/project_file.h"

#include <netdb.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/analysis/analysis.h"
#include "host/base/choice.h"
#include "host/base/text.h"
#include "host/link/stream/target.h"
#include "host/request/symbols.h"

#define NAME "sonde.ini"
#define MAIN_SECTION "sonde"
#define KNOB_SECTION "knobs"

enum {
    MAX_BYTES = 64 << 10
};

enum trait {
    IS_LIST = 1 << 0, // with ; between its values
    IS_PATH = 1 << 1, // on the host, from the file's directory
    ADDS = 1 << 2,    // to the command line's, which otherwise replace it
    IS_SUBJECT =
        1 << 3, // it says what to profile, so that any of those on the command line replaces it
    IS_REMOTE = 1 << 4, // it would run a command here if the target were not another machine
};

// The application has no option.
#define APPLICATION OPTION_COUNT

static const struct key {
    const char *name;
    enum option_id option;
    enum trait traits;
} keys[] = {
    {"target", OPTION_TARGET_SYSTEM, IS_LIST},
    {"target-system", OPTION_TARGET_SYSTEM, IS_LIST},
    {"search-dir", OPTION_SEARCH_DIR, IS_LIST | IS_PATH | ADDS},
    {"source-search-dir", OPTION_SOURCE_SEARCH_DIR, IS_LIST | IS_PATH | ADDS},
    {"target-tmp-dir", OPTION_TARGET_TMP_DIR, IS_REMOTE},
    {"duration", OPTION_DURATION, 0},
    {"with", OPTION_WITH, 0},
    {"target-process", OPTION_TARGET_PROCESS, IS_LIST | IS_SUBJECT},
    {"sudo", OPTION_SUDO, IS_REMOTE},
    {"upload", OPTION_UPLOAD, IS_LIST | IS_PATH | IS_SUBJECT | IS_REMOTE},
    {"app-working-dir", OPTION_APP_WORKING_DIR, IS_SUBJECT},
    {"application", APPLICATION, IS_SUBJECT | IS_REMOTE},
};

struct project {
    struct arguments *arguments;
    const char *dir;
    GKeyFile *file;
    const struct analysis *analysis; // or NULL
    bool has_subject, has_target;    // on the command line
    const struct notifier *notifier;
    size_t knob_count; // that it has added
};

// One that somebody else has put into a shared directory would send the application to their
// machine.
static char *find_file(const struct notifier *notifier)
{
    g_autofree char *dir = g_get_current_dir();
    for (char *slash = dir + strlen(dir); slash; slash = strrchr(dir, '/')) {
        *slash = '\0';
        g_autofree char *path = g_strconcat(dir, "/" NAME, NULL);
        struct stat own, of_dir;
        if (lstat(path, &own) != 0)
            continue;
        if (own.st_uid == getuid() || !own.st_uid ||
            (stat(".", &of_dir) == 0 && of_dir.st_uid == own.st_uid))
            return g_steal_pointer(&path);
        notifier_say(notifier, NOTICE_WARNING, "ignoring %s, which belongs to another user.", path);
        return NULL;
    }
    return NULL;
}

// GLib knows neither a byte-order mark, nor comments after ; or after a value, nor keys before any
// section.
static GKeyFile *load(const char *path, GError **error)
{
    static const char *const edits[][2] = {{"\\A\\xef\\xbb\\xbf", ""},
                                           {"\\r\\n?", "\n"},
                                           {"\\xc2\\xa0", " "},
                                           {"^[ \\t]*;.*|[ \\t]+#[ \\t].*", ""},
                                           {"[ \\t]+$", ""}};
    struct stat status;
    g_autofree char *text = NULL;
    size_t size = 0;
    if (stat(path, &status) == 0 && (!S_ISREG(status.st_mode) || status.st_size > MAX_BYTES))
        return error_usage(error, "it is no file of at most %d KiB.", MAX_BYTES >> 10), NULL;
    if (!g_file_get_contents(path, &text, &size, error))
        return NULL;
    if (strlen(text) != size)
        return error_usage(error, "it is not UTF-8 text. Save it as that."), NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(edits); i++) {
        g_autoptr(GRegex) regex =
            g_regex_new(edits[i][0], G_REGEX_RAW | G_REGEX_MULTILINE, 0, NULL);
        g_autofree char *before = text;
        text = g_regex_replace_literal(regex, before, -1, 0, edits[i][1], 0, NULL);
    }
    g_autofree char *whole = g_strconcat("[" MAIN_SECTION "]\n", text, NULL);
    g_autoptr(GKeyFile) file = g_key_file_new();
    return g_key_file_load_from_data(file, whole, -1, 0, error) ? g_steal_pointer(&file) : NULL;
}

static char *unquote(char *value)
{
    size_t length = strlen(g_strstrip(value));
    if (length < 2 || !strchr("\"'", *value) || strchr(value + 1, *value) != value + length - 1)
        return value;
    value[length - 1] = '\0';
    return value + 1;
}

// Only an address of this machine can be bound to.
static bool is_own_address(const char *host)
{
    struct addrinfo *all = NULL;
    bool is_own = false;
    if (getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &all) != 0)
        return false;
    for (const struct addrinfo *one = all; one && !is_own; one = one->ai_next) {
        int fd = socket(one->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        is_own = bind(fd, one->ai_addr, one->ai_addrlen) == 0;
        close(fd);
    }
    freeaddrinfo(all);
    return is_own;
}

// A board that is reached through a forwarded port has this machine's address too.
static bool is_elsewhere(const struct target *target)
{
    // A pseudo-terminal, or a link to one, may lead to a shell on this machine.
    if (target->transport == TARGET_SERIAL) {
        g_autofree char *real = realpath(target->device, NULL);
        return !real || g_str_has_prefix(real, "/dev/tty");
    }
    if (!target->host || target->host_launch)
        return false;
    unsigned usual_port = target->transport == TARGET_TELNET ? 23 : 22;
    return (target->port && target->port != usual_port) || !is_own_address(target->host);
}

static bool runs_elsewhere(const struct arguments *arguments)
{
    char **texts = arguments_all(arguments, OPTION_TARGET_SYSTEM);
    for (char **text = texts; *text; text++) {
        owned(target) target = target_parse(*text, NULL);
        if (!target || !is_elsewhere(target))
            return false;
    }
    return *texts;
}

static void warn_of_data(const struct project *project, const char *setting)
{
    if (g_regex_match_simple("^stack-data=full|kernel-log", setting, G_REGEX_RAW | G_REGEX_CASELESS,
                             0))
        notifier_say(project->notifier, NOTICE_WARNING,
                     NAME " asks for %s, so the result may hold the application's data.", setting);
}

static bool check_value(const struct project *project, const struct key *key, const char *value,
                        GError **error)
{
    if (key->option == OPTION_WITH)
        warn_of_data(project, value);
    if (key->option == OPTION_TARGET_SYSTEM) {
        owned(target) target = target_parse(value, error);
        return target &&
               (target->transport != TARGET_EXEC ||
                error_usage(error,
                            "an exec: target runs a command on this machine. Give it with -t."));
    }
    g_autofree char *real = key->option == OPTION_UPLOAD ? realpath(value, NULL) : NULL,
                    *dir = realpath(project->dir, NULL),
                    *inside = g_build_filename(dir ?: project->dir, "/", NULL);
    return !real || g_str_has_prefix(real, inside) ||
           error_usage(error,
                       "it may upload only files under its own directory. Give %s with -upload.",
                       value);
}

static bool take_values(const struct project *project, const struct key *key, char *text,
                        GError **error)
{
    struct arguments *arguments = project->arguments;
    bool is_on = false;
    if (key->option == APPLICATION)
        return g_shell_parse_argv(unquote(text), NULL, &arguments->own_application, error) &&
               (arguments->application = arguments->own_application);
    if (!options[key->option].value) {
        bool is_valid = text_to_bool(unquote(text), &is_on);
        g_ptr_array_add(arguments->values[key->option], is_on ? "true" : "false");
        return is_valid || error_usage(error, "%s takes true or false, not '%s'.", key->name, text);
    }
    g_auto(GStrv) values = g_strsplit(unquote(text), ";", key->traits & IS_LIST ? -1 : 1);
    for (char **value = values; *value; value++) {
        const char *bare =
            key->traits & ADDS ? symbols_without_kind(unquote(*value)) : unquote(*value);
        bool is_at_home = g_str_has_prefix(bare, "~/");
        g_autofree char *whole =
            key->traits & IS_PATH
                ? g_canonicalize_filename(bare + 2 * is_at_home,
                                          is_at_home ? g_get_home_dir() : project->dir)
                : g_strdup(bare);
        if (*bare && !check_value(project, key, whole, error))
            return false;
        if (*bare)
            g_ptr_array_add(arguments->values[key->option], arguments_keep(arguments, whole));
    }
    return true;
}

static bool take_key(const struct project *project, const struct key *key, char *text,
                     GError **error)
{
    const struct arguments *arguments = project->arguments;
    unsigned actions =
        key->option == APPLICATION ? 1u << ACTION_COLLECT : options[key->option].actions;
    bool is_replaced = key->traits & IS_SUBJECT
                           ? project->has_subject
                           : !(key->traits & ADDS) && arguments->values[key->option]->len;
    if (!*text || !(actions & 1u << arguments->action) || is_replaced)
        return true;
    bool is_on = true;
    if (key->option == OPTION_SUDO && text_to_bool(text, &is_on) && !is_on)
        return true;
    if (key->traits & IS_REMOTE && !runs_elsewhere(arguments))
        return project->has_target ||
               error_usage(error,
                           "for safety, the key '%s' works only with a remote target. Add a "
                           "target, or give this on the command line.",
                           key->name);
    return take_values(project, key, text, error);
}

// Those of the command line come later, and so count.
static bool take_knob(struct project *project, const struct analysis *of_section, const char *name,
                      char *value, GError **error)
{
    bool is_known = false;
    for (const struct analysis *const *analysis = analyses; *analysis; analysis++)
        is_known |=
            (!of_section || *analysis == of_section) && analysis_takes_knob(*analysis, name);
    if (!is_known)
        return error_usage(error, "there is no knob %s%s%s. See: sonde help collect %s", name,
                           of_section ? " of " : "", of_section ? of_section->name : "",
                           of_section ? of_section->name : "hotspots");
    if (!project->analysis || !analysis_takes_knob(project->analysis, name) ||
        (of_section && of_section != project->analysis))
        return true;
    g_autofree char *setting = g_strconcat(name, "=", unquote(value), NULL);
    warn_of_data(project, setting);
    g_ptr_array_insert(project->arguments->values[OPTION_KNOB],
                       of_section ? project->knob_count : 0,
                       arguments_keep(project->arguments, setting));
    project->knob_count++;
    return true;
}

static char *as_name(const char *text)
{
    return g_strdelimit(g_strstrip(g_ascii_strdown(text + strspn(text, "-"), -1)), "_ ", '-');
}

// Puts the main keys into `values`, and takes the knobs.
static bool read_section(struct project *project, const char *section, char **values,
                         GError **error)
{
    g_autofree char *title = as_name(section);
    bool is_main = g_str_equal(title, MAIN_SECTION) || g_str_equal(title, "collect");
    const struct analysis *analysis =
        is_main || g_str_equal(title, KNOB_SECTION) ? NULL : analysis_find(title, NULL);
    if (!is_main && !analysis && !g_str_equal(title, KNOB_SECTION))
        return error_usage(error,
                           "it has a section [%s]. Write [" MAIN_SECTION "], [" KNOB_SECTION
                           "] or an analysis's name.",
                           section);
    const char *names[G_N_ELEMENTS(keys) + 1] = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        names[i] = keys[i].name;
    g_auto(GStrv) given = g_key_file_get_keys(project->file, section, NULL, NULL);
    for (char **key = given; *key; key++) {
        g_autofree char *name = as_name(*key),
                        *value = g_key_file_get_value(project->file, section, *key, NULL);
        int index = is_main ? choice_find("key", name, names, error) : -1;
        if (is_main ? index < 0 : !take_knob(project, analysis, name, value, error))
            return false;
        if (g_strv_contains((const char **)key + 1, *key) || (is_main && values[index]))
            return error_usage(
                error, "it has %s twice. Give it once, with ; between several values.", name);
        if (is_main)
            values[index] = g_steal_pointer(&value);
    }
    return true;
}

static bool apply(struct project *project, GError **error)
{
    char *values[G_N_ELEMENTS(keys)] = {0};
    g_auto(GStrv) sections = g_key_file_get_groups(project->file, NULL);
    bool is_fine = true;
    for (char **section = sections; *section && is_fine; section++)
        is_fine = read_section(project, *section, values, error);
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        is_fine = is_fine && (!values[i] || take_key(project, &keys[i], values[i], error));
        g_free(values[i]);
    }
    return is_fine;
}

bool project_file_apply(struct arguments *arguments, const struct notifier *notifier,
                        GError **error)
{
    g_autofree char *path = options[OPTION_PROJECT_FILE].actions & 1u << arguments->action &&
                                    arguments_flag(arguments, OPTION_PROJECT_FILE, true)
                                ? find_file(notifier)
                                : NULL;
    if (!path)
        return true;
    g_autofree char *dir = g_path_get_dirname(path);
    g_autoptr(GError) problem = NULL;
    g_autoptr(GKeyFile) file = load(path, &problem);
    struct project project = {
        arguments,
        dir,
        file,
        arguments->action == ACTION_COLLECT ? analysis_find(arguments->name, NULL) : NULL,
        .has_target = arguments->values[OPTION_TARGET_SYSTEM]->len,
        .notifier = notifier};
    project.has_subject = *arguments->application || arguments->values[OPTION_TARGET_PID]->len ||
                          arguments->values[OPTION_TARGET_PROCESS]->len ||
                          arguments_flag(arguments, OPTION_ANALYZE_SYSTEM, false) ||
                          (project.analysis && project.analysis->subject == OF_MACHINE);
    if (!file || !apply(&project, &problem))
        return error_usage(error, "cannot use %s: %s", path, problem->message);
    notifier_say(notifier, arguments->action == ACTION_COLLECT ? NOTICE_STATUS : NOTICE_DETAIL,
                 "using %s", path);
    return true;
}
