#include "host/link/serial/loader.h"

#include <string.h>

#include "host/base/error.h"
#include "host/link/serial/greeting.h"
#include "host/link/stream/script.h"
#include "host/link/stream/stderr_tail.h"
#include "proto/serial_stream.h"

// The one command that is typed at the prompt. Its parentheses keep any beginning of it from
// running. It reads requests of the form CODE,DATA,CODEDATA+ and runs the code only if both copies
// agree. It ends after 5 s of silence: by `read -t`, or by the terminal's timer where the shell
// lacks that. Without stty it works too. Its variables have names that no environment has.
//
// Code and data are formats for printf, with only letters, digits, '_' and '\'. So if the loop has
// ended, the shell sees one word that names no command.
#define LOOP                                                                                       \
    " (sh -c '_t=$(stty -g);stty -echo -icanon -isig -ixon min 0 time 50;"                         \
    "echo|read -t5 _a&&_o=-t5;while echo =$?=;IFS=, read -r $_o _a _d _b;do "                      \
    "[ \"$_a$_d+\" = \"$_b\" ]&&eval \"$(printf \"$_a\")\";done;stty $_t')"

// What the loop says when it is ready for a request, and when it has refused one.
#define READY "=\\d="
#define REFUSED "=1="

// An answer is given twice too. _add appends the data to _p, but only once for each request.
#define DEFINITIONS                                                                                \
    "_say(){ echo \"<$_i:$1><$_i:$1>\";};_add(){ [ \"$_n\" = $_i ]||_p=$_p$_d;_n=$_i;_say;}"

enum {
    PIECE_BYTES = 240,
    ANSWER_LIMIT_MS = 2500,
    SURELY_WAITING_US = 4000000, // after a request, for which the loop is still there
    MAX_TYPINGS = 6,
    MAX_REFUSALS = 40,
    MAX_SILENCES = 4,
    HASH_DIGITS = 16,
};

extern const char loader_script[];
__asm__(".pushsection .rodata\n"
        "loader_script: .incbin \"host/link/serial/loader.sh\"\n"
        ".byte 0\n"
        ".popsection");

struct loader {
    struct dialogue *dialogue;
    unsigned serial; // of the last request
    int64_t sent_us; // when that was, or 0
    bool has_ended;
};

// Appends the escapes for as many bytes as fit in `limit`, and returns their number.
static size_t escape(GString *out, const char *bytes, size_t size, size_t limit)
{
    size_t done = 0;
    for (; done < size && out->len < limit; done++) {
        bool digit_follows = done + 1 < size && g_ascii_isdigit(bytes[done + 1]);
        if (g_ascii_isalnum(bytes[done]) || bytes[done] == '_')
            g_string_append_c(out, bytes[done]);
        else
            g_string_append_printf(out, digit_follows ? "\\%03o" : "\\%o", (uint8_t)bytes[done]);
    }
    return done;
}

static char *format_request(struct loader *loader, const char *code, const char *data)
{
    g_autofree char *whole = g_strdup_printf("_i=%u;%s", ++loader->serial, code);
    g_autoptr(GString) escaped = g_string_new(NULL);
    escape(escaped, whole, strlen(whole), SIZE_MAX);
    return g_strdup_printf("%s,%s,%s%s+\n", escaped->str, data, escaped->str, data);
}

// Has the loop run `code`, which must bear repeating. Returns what that says with _say, or "" if
// it starts sonde-serial. The caller frees it.
static char *request(struct loader *loader, const char *code, const char *data, GError **error)
{
    struct dialogue *dialogue = loader->dialogue;
    g_autofree char *line = format_request(loader, code, data);
    g_autofree char *answer = g_strdup_printf("<%u:(.*)><%u:\\1>", loader->serial, loader->serial);
    g_autofree char *outcome = g_strdup_printf("%s|" REFUSED "|<%u:.*\\n", answer, loader->serial);
    for (int refusals = 0, silences = 0; !dialogue->error;) {
        // This machine can also have stood still after the answer, until the loop has ended.
        if (loader->sent_us && g_get_monotonic_time() - loader->sent_us > SURELY_WAITING_US)
            dialogue_settle(dialogue, PROMPT_QUIET_MS);
        if ((loader->has_ended = greeting_heard_prompt(dialogue))) {
            (void)error_fail(error, "its shell keeps returning to the prompt. Check that it has "
                                    "sh, and that no other program reads the port");
            break;
        }
        dialogue_forget(dialogue);
        loader->sent_us = g_get_monotonic_time();
        dialogue_send(dialogue, line);
        bool was_heard = dialogue_await(dialogue, outcome, ANSWER_LIMIT_MS);
        // If this machine has stood still, what came meanwhile is yet to be read.
        if (!was_heard && !dialogue->heard_frame)
            dialogue_settle(dialogue, PROMPT_QUIET_MS);
        char *said = dialogue->heard_frame ? g_strdup("") : dialogue_quote(dialogue, answer);
        if (said)
            return said;
        if (was_heard ? ++refusals == MAX_REFUSALS : ++silences == MAX_SILENCES) {
            (void)error_fail(
                error, was_heard ? "the line damages too many bytes. Check the cable and its "
                                   "ground, or lower the speed"
                                 : "its shell stopped answering. Check that it has sh and printf, "
                                   "and that no other program reads the port");
            break;
        }
    }
    return NULL;
}

static bool order(struct loader *loader, const char *code, const char *data, GError **error)
{
    g_autofree char *said = request(loader, code, data, error);
    return said;
}

// Adds the escapes for these bytes to the variable _p.
static bool transfer(struct loader *loader, const GString *bytes, GError **error)
{
    for (size_t done = 0; done < bytes->len;) {
        g_autoptr(GString) piece = g_string_new(NULL);
        done += escape(piece, bytes->str + done, bytes->len - done, PIECE_BYTES);
        if (!order(loader, "_add", piece->str, error))
            return false;
    }
    return true;
}

static bool type_loop(struct dialogue *dialogue, bool logs_out, GError **error)
{
    // It ends in a comment, in case Enter arrives as something else.
    const char *command = logs_out ? LOOP ";exit;: #" : LOOP ";: #";
    for (int i = 0; i < MAX_TYPINGS && !dialogue->error; i++) {
        if (dialogue_type(dialogue, command) == TYPING_ENTERED) {
            dialogue_await(dialogue, READY, ANSWER_LIMIT_MS);
            return true;
        }
        // A shell has just answered, so this interrupts no program.
        line_write(dialogue->line, KEY_ERASE_LINE KEY_INTERRUPT,
                   strlen(KEY_ERASE_LINE KEY_INTERRUPT));
        dialogue_settle(dialogue, SERIAL_HEARTBEAT_MS);
    }
    return error_fail(error,
                      "its shell does not echo a line of %zu characters intact. Check the "
                      "cable, or start sh there",
                      strlen(command));
}

// With its checksum at the end.
static GString *read_program(struct loader *loader, serial_finder *find, GError **error)
{
    g_autofree char *said = request(loader, "_p=;_say \"$(uname -s -m)\"", "", error);
    if (!said)
        return NULL;
    g_autofree char *system = printable_line(said, strlen(said));
    if (!g_str_has_prefix(system, "Linux ")) {
        (void)error_fail(error, "uname says '%s' there, and sonde profiles only Linux", system);
        return NULL;
    }
    g_autofree char *path = find(system + strlen("Linux "), loader->dialogue->options, error);
    g_autofree char *bytes = NULL;
    size_t size;
    if (!path || !g_file_get_contents(path, &bytes, &size, error))
        return NULL;
    uint32_t crc = GUINT32_TO_LE(serial_crc((uint8_t *)bytes, size));
    return g_string_append_len(g_string_new_len(bytes, size), (char *)&crc, sizeof crc);
}

// Sets the variable _s to the program's path.
static bool install(struct loader *loader, const GString *program, GError **error)
{
    const struct dialogue *dialogue = loader->dialogue;
    g_autofree char *hash =
        g_compute_checksum_for_data(G_CHECKSUM_SHA256, (const guchar *)program->str, program->len);
    g_autofree char *parents = script_parents(dialogue->options);
    g_autoptr(GString) script = script_new(loader_script);
    g_string_append_printf(script,
                           "_find(){ _s=$(sonde_serial sonde-serial-%.*s \"$1\" %s)&&_say ok||"
                           "_say \"$_s\";};_p=",
                           HASH_DIGITS, hash, parents);
    g_autofree char *said = transfer(loader, script, error)
                                ? request(loader, "eval \"$(printf \"$_p\")\";_find", "", error)
                                : NULL;
    if (!said || g_str_equal(said, "ok"))
        return said;
    notifier_say(&dialogue->options->notifier, NOTICE_STATUS,
                 "typing the receiver into the shell on %s (%zu KiB)", dialogue->target->name,
                 (program->len + 1023) / 1024);
    g_free(said);
    said = transfer(loader, program, error) ? request(loader, "_find \"$_p\"", "", error) : NULL;
    if (!said || g_str_equal(said, "ok"))
        return said;
    g_autofree char *tried = printable_line(said, strlen(said));
    return error_fail(error,
                      "found no place to keep sonde's programs; tried %s. Name a writable "
                      "directory that allows programs with -target-tmp-dir",
                      *tried ? tried : "nothing");
}

enum loader_result loader_start(struct dialogue *dialogue, serial_finder *find, bool logs_out,
                                GError **error)
{
    if (!type_loop(dialogue, logs_out, error)) {
        if (logs_out)
            loader_log_out(dialogue);
        return LOADER_FAILED;
    }
    struct loader loader = {.dialogue = dialogue};
    g_autoptr(GString) program =
        order(&loader, DEFINITIONS ";_say", "", error) ? read_program(&loader, find, error) : NULL;
    if (program && install(&loader, program, error) && order(&loader, "\"$_s\";break", "", error))
        return LOADER_STARTED;
    if (loader.has_ended)
        return LOADER_ENDED;
    g_autofree char *farewell = format_request(&loader, "break", "");
    line_write(dialogue->line, farewell, strlen(farewell));
    return LOADER_FAILED;
}

void loader_log_out(const struct dialogue *dialogue)
{
    struct dialogue last = *dialogue;
    last.cancel_fd = -1;
    last.error = NULL;
    dialogue_send(&last, KEY_ERASE_LINE);
    dialogue_type(&last, " (:);exit;: #");
    g_clear_error(&last.error);
}
