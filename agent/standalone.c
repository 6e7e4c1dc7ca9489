#include "agent/standalone.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "agent/flight/control.h"
#include "agent/os/system.h"
#include "agent/session.h"
#include "proto/clock.h"
#include "proto/frame.h"

enum {
    PIECE_BYTES = 64 << 10,
    POLL_MS = 50,
    STOP_POLLS = 40000 / POLL_MS, // an application has 30 s to exit
};

// The plan is one frame, whose checksum tells of a damaged copy.
static int start_plan(const char *path)
{
    struct buffer bytes = {0};
    int fd = open(path, O_RDONLY | O_CLOEXEC), cause = errno;
    for (ssize_t got; bytes.size < FRAME_MAX_RAW_BYTES &&
                      (got = read(fd, buffer_reserve(&bytes, PIECE_BYTES), PIECE_BYTES)) > 0;)
        bytes.size += got;
    struct framer *framer = framer_new();
    struct frame frame;
    const Pb__Start *start = framer_parse(framer, bytes.bytes, bytes.size, &frame) == FRAME_WHOLE
                                 ? framer_unpack(framer, &frame, &pb__start__descriptor)
                                 : NULL;
    if (!start || !start->flight.len) {
        dprintf(STDERR_FILENO, "sonde: cannot read the plan %s: %s. Copy the bundle again.\n", path,
                fd < 0 ? strerror(cause) : "it is damaged");
        return 1;
    }
    close(fd);
    return !session_serve(&(struct session_options){-1, -1, false, getenv("TMPDIR") ?: "/tmp",
                                                    start, .plan_dir = dirname(must_strdup(path))});
}

static void print_status(const Pb__RecorderStatus *status)
{
    if (status->state == PB__RECORDER_STATUS__STATE__SILENT) {
        dprintf(STDOUT_FILENO, "%s: " RECORDER_SILENT "\n", status->id);
        return;
    }
    dprintf(STDOUT_FILENO, "%s: %s, process %u, %u triggers, windows in %s\n", status->id,
            recorder_state_name(status->state), status->pid, (unsigned)status->fired, status->dir);
    if (*status->problem)
        dprintf(STDOUT_FILENO, "%s\n", status->problem);
}

// So that what follows in a script may reboot the board or unmount the storage.
static bool await_end(const char *id)
{
    for (int i = 0; i < STOP_POLLS; i++) {
        Pb__RecorderStatus *status = control_ask_status(id);
        if (!status)
            return true;
        pb__recorder_status__free_unpacked(status, NULL);
        nanosleep(&(struct timespec){0, POLL_MS * NS_PER_MS}, NULL);
    }
    return false;
}

static int command(Pb__FlightRequest__Verb verb, char **words)
{
    struct buffer ids = control_list();
    const char *only = words[0] && words[1] && strcmp(words[0], "-recorder") == 0 ? words[1] : NULL;
    words += only ? 2 : 0;
    Pb__FlightRequest request = PB__FLIGHT_REQUEST__INIT;
    request.verb = verb;
    char reason[MAX_TRIGGER_TEXT_BYTES];
    snprintf(request.text = reason, sizeof reason, "%s", *words ?: "asked for on the target");
    unsigned count = 0, failures = 0;
    for (size_t i = 0; i < ids.size; i += RECORDER_ID_BYTES) {
        const char *id = (char *)ids.bytes + i;
        Pb__RecorderStatus *status = !only || !strcmp(id, only) ? control_ask(id, &request) : NULL;
        if (!status)
            continue;
        count++;
        bool fails = status->state == PB__RECORDER_STATUS__STATE__SILENT ||
                     (verb == PB__FLIGHT_REQUEST__VERB__TRIGGER && !status->is_saving) ||
                     (verb == PB__FLIGHT_REQUEST__VERB__STOP && !await_end(id));
        if (fails || verb == PB__FLIGHT_REQUEST__VERB__STATUS)
            print_status(status);
        failures += fails;
        pb__recorder_status__free_unpacked(status, NULL);
    }
    buffer_release(&ids);
    if (!count)
        dprintf(STDERR_FILENO, "sonde: no such recorder is running.\n");
    return failures || (!count && verb != PB__FLIGHT_REQUEST__VERB__STOP);
}

int standalone_run(char **words)
{
    static const char *const verbs[] = {[PB__FLIGHT_REQUEST__VERB__STATUS] = "--status",
                                        [PB__FLIGHT_REQUEST__VERB__TRIGGER] = "--trigger",
                                        [PB__FLIGHT_REQUEST__VERB__STOP] = "--stop"};
    if (*words && words[1] && !words[2] && strcmp(*words, "--plan") == 0)
        return start_plan(words[1]);
    for (size_t i = 0; *words && i < sizeof verbs / sizeof *verbs; i++)
        if (strcmp(*words, verbs[i]) == 0)
            return command(i, words + 1);
    return -1;
}
