#include "agent/session.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "agent/doctor.h"
#include "agent/flight/requests.h"
#include "agent/flight/supervisor.h"
#include "agent/link/file_service.h"
#include "agent/link/uplink.h"
#include "agent/run/platform.h"
#include "agent/run/run.h"
#include "agent/sources/heap/survey.h"
#include "agent/sources/source.h"
#include "proto/clock.h"

struct session {
    const struct session_options *options;
    struct inheritance inheritance;
    int signal_fd;
    struct channel *channel;
    struct uplink uplink;
    struct files *files;
    struct kallsyms kernel;
    uint64_t quiet_until_ns;
    struct leftovers leftovers;
    struct file_service *file_service;
    Pb__Start *start;
    struct run *run;
    struct supervisor *supervisor; // of a flight recorder
    bool over, heard_goodbye;
};

// Written so that the small agent is linked without it.
static struct flight *flight_of(const struct session *session)
{
    return source_table_is_whole ? supervisor_flight(session->supervisor) : NULL;
}

static void trigger_by_signal(struct flight *flight)
{
    Pb__FlightRequest request = PB__FLIGHT_REQUEST__INIT;
    request.verb = PB__FLIGHT_REQUEST__VERB__TRIGGER;
    request.text = "SIGUSR1 was sent to the recorder";
    flight_handle(flight, &request);
}

static void read_signals(struct session *session)
{
    struct signalfd_siginfo info;
    while (read(session->signal_fd, &info, sizeof info) == sizeof info) {
        if (info.ssi_signo == SIGCHLD && session->run)
            run_reap(session->run);
        // A local agent is in the host's process group, and hears of its signals from the host.
        if (!session->uplink.is_local && info.ssi_signo == SIGTERM)
            session->over = true;
        if (info.ssi_signo == SIGUSR1 && flight_of(session))
            trigger_by_signal(flight_of(session));
    }
}

static void answer_clock(struct session *session, const Pb__Clock *question)
{
    Pb__Clock answer = PB__CLOCK__INIT;
    answer.host_sent_ns = question->host_sent_ns;
    answer.target_ns = system_now_ns();
    channel_send(session->channel, STREAM_CONTROL, PACKET(CLOCK, clock, &answer));
    uplink_send(&session->uplink);
}

static void show_life(void *context)
{
    struct session *session = context;
    if (system_now_ns() < session->quiet_until_ns)
        return;
    session->quiet_until_ns = system_now_ns() + NS_PER_S;
    channel_show_life(session->channel);
    uplink_send(&session->uplink);
}

static void take_start(struct session *session, const Pb__Start *start)
{
    uint8_t *bytes = must_alloc(pb__start__get_packed_size(start) + 1);
    session->start = pb__start__unpack(NULL, pb__start__pack(start, bytes), bytes);
    free(bytes);
    // protobuf-c cannot read back all the malformed messages that it accepts.
    if (!session->start)
        return;
    kallsyms_load(&session->kernel, session->start, session->options->cache_dir, show_life,
                  session);
    struct run_failure failure;
    const struct session_options *options = session->options;
    if (source_table_is_whole && start->flight.len)
        session->supervisor = supervisor_new(
            &(struct supervisor_setup){session->channel, session->files, &session->kernel,
                                       session->start, &session->leftovers, &session->inheritance,
                                       options->plan_dir ?: options->work_dir, !options->plan,
                                       &session->run},
            &failure);
    else
        session->run = run_start(session->channel, session->files, &session->kernel, session->start,
                                 &session->leftovers, &session->inheritance, &failure);
    if (session->run) {
        uplink_allow_resuming(&session->uplink, start->resume_token, start->grace_ns);
        return;
    }
    Pb__Failure message = PB__FAILURE__INIT;
    message.text = failure.problem.text;
    message.of_application = failure.of_application;
    channel_send(session->channel, STREAM_CONTROL, PACKET(FAILURE, failure, &message));
}

static void take_packet(void *context, const Pb__Packet *packet)
{
    struct session *session = context;
    Pb__Packet__KindCase kind = packet->kind_case;
    if (kind == PB__PACKET__KIND_CLOCK)
        answer_clock(session, packet->clock);
    else if (kind == PB__PACKET__KIND_FETCH)
        file_service_fetch(session->file_service, packet->fetch);
    else if (kind == PB__PACKET__KIND_DOWNLOAD && session->start)
        file_service_download(session->file_service, session->start->working_dir, packet->download);
    else if (kind == PB__PACKET__KIND_PART)
        file_service_limit(session->file_service, packet->part);
    else if (kind == PB__PACKET__KIND_NOISE)
        file_service_send_noise(session->file_service, packet->noise);
    else if (kind == PB__PACKET__KIND_CHUNK)
        file_service_upload(session->file_service, packet->chunk);
    else if (kind == PB__PACKET__KIND_START && !session->start)
        take_start(session, packet->start);
    else if (kind == PB__PACKET__KIND_SURVEY)
        file_service_send(session->file_service,
                          source_table_is_whole ? heap_survey(session->files, packet->survey) : -1);
    else if (kind == PB__PACKET__KIND_CHECKUP)
        doctor_send(session->channel, packet->checkup);
    else if (kind == PB__PACKET__KIND_GOODBYE)
        session->heard_goodbye = true;
    else if (kind == PB__PACKET__KIND_FLIGHT && source_table_is_whole)
        file_service_send(
            session->file_service,
            requests_answer(
                &(struct request_context){flight_of(session), session->files, show_life, session},
                packet->flight));
    else if (session->run)
        run_take(session->run, packet);
}

static bool is_over(struct session *session)
{
    bool has_lost_host = session->heard_goodbye || uplink_has_expired(&session->uplink);
    if (!flight_of(session))
        return has_lost_host;
    if (has_lost_host && !supervisor_leave_link(session->supervisor))
        return true;
    if (has_lost_host)
        uplink_leave(&session->uplink);
    session->heard_goodbye = false;
    return supervisor_is_over(session->supervisor);
}

// One round: waits at most `timeout_ms`, works, and returns the next round's limit.
static int serve_once(struct session *session, struct poll_set *set, int timeout_ms)
{
    set->fds.size = 0;
    poll_set_add(set, session->signal_fd, POLLIN);
    uplink_watch(&session->uplink, set);
    if (session->run)
        run_watch(session->run, set);
    if (flight_of(session))
        flight_watch(flight_of(session), set);
    poll_set_wait(set, timeout_ms);

    uplink_receive(&session->uplink, set, take_packet, session);
    if (poll_set_ready(set, session->signal_fd, POLLIN))
        read_signals(session);
    uint64_t drained_ns = flight_of(session) ? system_now_ns() : 0;
    timeout_ms = session->run ? run_work(session->run, set) : 1000;
    if (flight_of(session)) {
        int flight_ms = supervisor_work(session->supervisor, set, drained_ns);
        timeout_ms = MIN(timeout_ms, flight_ms);
    }
    if (file_service_work(session->file_service, session->run && !run_has_ended(session->run)))
        timeout_ms = 0;
    uplink_send(&session->uplink);
    session->over |= is_over(session);
    return timeout_ms;
}

bool session_serve(const struct session_options *options)
{
    struct session session = {options, .channel = channel_new(), .files = files_new()};
    session.signal_fd = own_process_begin(&session.inheritance);
    uplink_open(&session.uplink, session.channel, options->in_fd, options->out_fd,
                options->is_local);
    leftovers_open(&session.leftovers, options->work_dir);
    session.file_service = file_service_new(session.channel, session.files, &session.leftovers);
    platform_send_hello(session.channel);
    if (source_table_is_whole && options->plan) {
        take_start(&session, options->plan);
        uplink_leave(&session.uplink);
        session.over = !session.supervisor;
    }
    bool has_started = !session.over;

    struct poll_set set = {0};
    for (int timeout_ms = 0; !session.over;)
        timeout_ms = serve_once(&session, &set, timeout_ms);

    // The process ends here. Only what would outlast it needs releasing.
    fd_close(&session.uplink.listen_fd);
    if (flight_of(&session))
        supervisor_free(session.supervisor);
    leftovers_close(&session.leftovers, run_free(session.run, session.heard_goodbye));
    kallsyms_release(&session.kernel);
    file_service_free(session.file_service);
    return has_started;
}
