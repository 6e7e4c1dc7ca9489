#include "agent/run/run.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/arch/arch.h"
#include "agent/link/relay.h"
#include "agent/os/procfs.h"
#include "agent/process/descendants.h"
#include "agent/sources/perf/clock_offsets.h"
#include "agent/sources/perf/timer.h"
#include "agent/sources/sampler.h"
#include "agent/sources/source.h"
#include "proto/clock.h"
#include "proto/format.h"

enum {
    TICK_MS = 50,
    IDLE_MS = 1000,
};

struct run {
    struct channel *channel;
    const Pb__Start *start;
    struct leftovers *leftovers;
    struct descendants descendants; // without an application if nothing was launched
    struct relay *relay;            // NULL unless the application's streams go to the host
    struct scope *scope;
    struct buffer awaited_pids;   // attached processes, whose exit ends the run
    struct buffer awaited_starts; // which tell them from later ones of the same numbers
    struct recorder *recorder;
    struct probes *probes;   // may be NULL
    struct sampler *sampler; // NULL once the run has ended
    bool missed_some;        // sampling was off while the application ran
    uint64_t halted_ns;      // 0 until sampling stops for good
    uint64_t stop_ns;        // when the duration is up; 0 is never
    uint64_t checked_ns;
    void *polled[MAX_SOURCES]; // each such source's state
    bool is_paused, is_over;
    bool runs_on; // something that was launched may outlast the run
};

static bool fork_app(struct run *run, const struct inheritance *inheritance,
                     struct problem *problem)
{
    const Pb__Start *start = run->start;
    int stdio[3] = {-1, -1, -1};
    if (start->relay_stdio && !(run->relay = relay_new(run->channel, start->terminal,
                                                       run->leftovers->output_path, stdio)))
        return problem_set(problem, "cannot make %s: %s.", start->terminal ? "a terminal" : "pipes",
                           strerror(errno));
    bool forked = app_fork(&run->descendants.app, start, run->relay ? stdio : NULL,
                           run->leftovers->has_dir ? run->leftovers->dir : NULL,
                           probes_setting(run->probes), inheritance, problem);
    for (int fd = 0; fd < 3; fd++)
        fd_close(&stdio[fd]);
    return forked;
}

static bool open_sampler(struct run *run, struct problem *problem)
{
    pid_t app_pid = run->descendants.app.pid;
    if (!source_table_is_whole && NEEDS_WHOLE_AGENT(run->start))
        return problem_set(problem, "this is the small agent. Name sonde-agent-%s with -agent.",
                           arch.name);
    if (!procfs_adopt(problem))
        return false;
    if (app_pid)
        descendants_begin(&run->descendants, run->start, relay_spool_session(run->relay));
    if (run->start->hardware || run->start->n_counters || timer_tick_ns())
        leftovers_keep_sample_rate(run->leftovers);
    probes_begin(run->probes, app_pid);
    run->scope = scope_new(run->start, app_pid);
    if (!own_process_schedule(run->start, problem) ||
        !scope_find(run->scope, &run->awaited_pids, problem))
        return false;
    for (size_t i = 0; i < BUFFER_COUNT(&run->awaited_pids, uint32_t); i++)
        buffer_append(
            &run->awaited_starts,
            &(uint64_t){procfs_start_ticks(BUFFER_ITEMS(&run->awaited_pids, uint32_t)[i])},
            sizeof(uint64_t));
    return (run->sampler =
                sampler_new(&(struct sampler_setup){run->recorder, run->scope, run->start, app_pid,
                                                    &run->awaited_pids, run->probes},
                            problem));
}

// Returns how many milliseconds may pass until the next call. `moment` has only its last members
// set.
static int poll_sources(struct run *run, bool before_samples, struct poll_context moment)
{
    struct poll_context context = {run->start,     run->recorder,          run->probes,
                                   run->scope,     &run->sampler->started, run->is_paused,
                                   moment.is_last, moment.is_boundary};
    int timeout_ms = IDLE_MS;
    for (size_t i = 0; i < MAX_SOURCES; i++) {
        const struct polled_kind *kind = source_table[i].polled;
        if (kind && kind->precedes_samples == before_samples) {
            int due_ms = kind->poll(run->polled[i], &context);
            timeout_ms = MIN(timeout_ms, due_ms);
        }
    }
    return timeout_ms;
}

// The recorder's mark lies outside the records that it qualifies.
static void set_paused(struct run *run, bool paused)
{
    if (paused != run->is_paused && !run->halted_ns)
        poll_sources(run, true, (struct poll_context){.is_boundary = true});
    if (paused) {
        run->sampler->kind->set_on(run->sampler, false);
        poll_sources(run, false, (struct poll_context){.is_boundary = true});
    }
    if (paused != run->is_paused)
        recorder_set_paused(run->recorder, paused);
    if (!paused)
        run->sampler->kind->set_on(run->sampler, true);
    run->is_paused = paused;
}

static bool begin(struct run *run, struct problem *problem)
{
    const Pb__Start *start = run->start;
    struct app *app = &run->descendants.app;
    if (source_table_is_whole && start->sources & AGENT_CRASHES && !run->sampler->sees_crashes)
        sampler_note(run->sampler,
                     "A crash's stack takes root, and a kernel with " TRACEPOINT_OPTIONS ".");
    Pb__Started started = run->sampler->started;
    int64_t offsets_ns[CLOCK_OFFSETS];
    char zone[ZONE_BYTES];
    started.zone = clock_offsets_read_zone(zone);
    started.clock_offsets_ns = offsets_ns;
    started.n_clock_offsets_ns = clock_offsets_read(offsets_ns, started.sampler);
    started.time_ns = system_now_ns();
    started.counters = start->counters;
    started.n_counters = start->n_counters;
    recorder_set_paused(run->recorder, run->is_paused = start->paused);
    poll_sources(run, true, (struct poll_context){.is_boundary = true});
    if (!start->paused && (!app->pid || start->system_wide || started.sees_bystanders))
        run->sampler->kind->set_on(run->sampler, true);
    if (app->pid && !app_release(app, problem))
        return false;
    started.pid = app->pid;
    started.output_path = run->relay ? run->leftovers->output_path : NULL;
    started.run_dir = run->leftovers->has_dir ? run->leftovers->dir : NULL;
    run->runs_on = app->pid;
    leftovers_add_user(run->leftovers, app->pid);
    started.paused = start->paused;
    run->stop_ns = start->duration_ns ? started.time_ns + start->duration_ns : 0;
    channel_send(run->channel, STREAM_SAMPLES, PACKET(STARTED, started, &started));
    return true;
}

struct run *run_start(struct channel *channel, struct files *files, struct kallsyms *kernel,
                      const Pb__Start *start, struct leftovers *leftovers,
                      const struct inheritance *inheritance, struct run_failure *failure)
{
    struct run *run = must_alloc(sizeof *run);
    run->channel = channel;
    run->start = start;
    run->leftovers = leftovers;
    run->missed_some = start->paused;
    run->recorder = recorder_new(channel, files, kernel, start);
    run->probes = probes_new(run->recorder, start);
    for (size_t i = 0; i < MAX_SOURCES; i++)
        if (source_table[i].polled)
            run->polled[i] = must_alloc(source_table[i].polled->state_bytes + 1);
    struct problem *problem = &failure->problem;
    bool forked = !start->n_argv || fork_app(run, inheritance, problem);
    if (forked && open_sampler(run, problem) && begin(run, problem))
        return run;
    failure->of_application = !forked || run->sampler;
    app_cancel(&run->descendants.app);
    run_free(run, true);
    return NULL;
}

void run_print_failure(const Pb__Start *start, const struct run_failure *failure)
{
    bool is_of_application = failure->of_application && start->n_argv;
    dprintf(STDERR_FILENO, "sonde: cannot %s%s: %s\n", is_of_application ? "run " : "sample",
            is_of_application ? start->argv[0] : "", failure->problem.text);
}

static void halt(struct run *run)
{
    if (run->halted_ns)
        return;
    run->halted_ns = system_now_ns();
    poll_sources(run, true, (struct poll_context){.is_last = true, .is_boundary = true});
    run->missed_some |= !run->descendants.app.exited || run->descendants.app.has_orphans;
    set_paused(run, true);
}

void run_stop(struct run *run, int signal, bool spares_group)
{
    if (!run->sampler)
        return;
    halt(run);
    descendants_stop(&run->descendants, run->start->leaves_running ? 0 : signal, spares_group);
    channel_send(run->channel, STREAM_CONTROL, PACKET(STOPPING, stopping, true));
}

bool run_free(struct run *run, bool said_goodbye)
{
    if (!run)
        return false;
    bool runs_on = run->runs_on;
    relay_free(run->relay, said_goodbye && !run->sampler);
    sampler_free(run->sampler);
    probes_free(run->probes);
    recorder_free(run->recorder);
    scope_free(run->scope);
    for (size_t i = 0; i < MAX_SOURCES; i++) {
        if (run->polled[i] && source_table[i].polled->release)
            source_table[i].polled->release(run->polled[i]);
        free(run->polled[i]);
    }
    buffer_release(&run->awaited_pids);
    buffer_release(&run->awaited_starts);
    free(run);
    return runs_on;
}

static void end_run(struct run *run)
{
    const Pb__Start *start = run->start;
    const struct app *app = &run->descendants.app;
    Pb__End end = PB__END__INIT;
    end.time_ns = run->halted_ns;
    // First, since the sampler may have to wait for a write of the application's.
    if (run->relay)
        relay_finish(run->relay);
    run->sampler->kind->finish(run->sampler);
    probes_settle(run->probes, true, true);
    end.exited = app->exited;
    end.killed = app->killed;
    end.exit_code = app->exit_code;
    end.stopped = run->descendants.is_stopped;

    struct survivors survivors;
    end.survivors = survivors.list;
    end.n_survivors = app->pid ? descendants_list_survivors(&run->descendants, &survivors) : 0;
    if (!run->missed_some && !end.n_survivors && start->follow_children && !start->n_cpus &&
        !start->system_wide && !run->sampler->started.sees_bystanders)
        end.rusage_cpu_ns = app->reaped_cpu_ns;

    for (size_t i = 0; i < end.n_survivors; i++)
        leftovers_add_user(run->leftovers, survivors.pids[i]);
    run->runs_on = end.n_survivors;
    end.keeps_run_dir =
        run->leftovers->has_dir && (run->runs_on || leftovers_has_work(run->leftovers));
    recorder_finish(run->recorder);
    int64_t offsets_ns[CLOCK_OFFSETS];
    end.clock_offsets_ns = offsets_ns;
    end.n_clock_offsets_ns = clock_offsets_read(offsets_ns, run->sampler->started.sampler);
    end.agent_cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    end.agent_peak_rss_bytes = system_read_number("/proc/self/status", "VmHWM", 0) * 1024;
    channel_send(run->channel, STREAM_SAMPLES, PACKET(END, end, &end));
    sampler_free(run->sampler);
    run->sampler = NULL;
    probes_free(run->probes);
    run->probes = NULL;
}

static bool awaited_have_exited(struct run *run)
{
    struct buffer *pids = &run->awaited_pids;
    uint64_t now_ns = system_now_ns();
    if (!pids->size || run->start->observes || now_ns - run->checked_ns < TICK_MS / 2 * NS_PER_MS)
        return false;
    run->checked_ns = now_ns;
    for (; pids->size; pids->size -= sizeof(uint32_t)) {
        size_t last = BUFFER_COUNT(pids, uint32_t) - 1;
        uint32_t pid = BUFFER_ITEMS(pids, uint32_t)[last];
        if (procfs_is_alive(pid) &&
            procfs_start_ticks(pid) == BUFFER_ITEMS(&run->awaited_starts, uint64_t)[last])
            break;
    }
    return !pids->size;
}

void run_watch(const struct run *run, struct poll_set *set)
{
    if (run->sampler)
        run->sampler->kind->watch(run->sampler, set);
    for (size_t i = 0; i < MAX_SOURCES && run->sampler; i++)
        if (source_table[i].polled && source_table[i].polled->watch)
            source_table[i].polled->watch(run->polled[i], set);
    probes_watch(run->probes, set);
    if (run->relay)
        relay_watch(run->relay, set);
}

static void take_control(struct run *run, Pb__Control control)
{
    if (!run->sampler)
        return;
    Pb__Pause pause = PB__PAUSE__INIT;
    pause.time_ns = system_now_ns();
    pause.paused = control != PB__CONTROL__RESUME || run->halted_ns;
    run->missed_some |= pause.paused;
    if (control == PB__CONTROL__HALT)
        halt(run);
    else
        set_paused(run, pause.paused);
    // The host answers a command with its count of samples, so those go first.
    recorder_tick(run->recorder);
    channel_send(run->channel, STREAM_SAMPLES, PACKET(PAUSE, pause, &pause));
}

// Returns how many milliseconds may pass until the next call.
static int serve_probes(struct run *run)
{
    unsigned control = probes_take_control(run->probes);
    if (control)
        take_control(run, control - 1);
    int polled_ms = poll_sources(run, false, (struct poll_context){0});
    int timeout_ms = probes_settle(run->probes, run->is_paused, false);
    return MIN(polled_ms, timeout_ms);
}

static bool is_over(struct run *run)
{
    struct descendants *descendants = &run->descendants;
    if (!descendants->app.pid)
        return run->halted_ns || awaited_have_exited(run);
    bool followed = *descendants->followed;
    run->is_over = run->is_over || descendants_is_over(descendants);
    if (*descendants->followed && !followed) {
        leftovers_add_user(run->leftovers, descendants->followed_pid);
        channel_send(run->channel, STREAM_CONTROL,
                     PACKET(FOLLOWING, following, descendants->followed));
    }
    return run->is_over;
}

int run_work(struct run *run, const struct poll_set *set)
{
    if (run->stop_ns && system_now_ns() >= run->stop_ns && !run->descendants.is_stopped)
        run_stop(run, SIGTERM, false);
    if (run->sampler && is_over(run)) {
        halt(run);
        // Hashing a large file to its end in one go would leave the link silent.
        if (recorder_tick(run->recorder))
            return 0;
        end_run(run);
    }
    if (!run->sampler)
        return IDLE_MS;
    int polled_ms = poll_sources(run, true, (struct poll_context){0});
    int timeout_ms = run->sampler->kind->drain(run->sampler);
    if (source_table_is_whole && run->sampler->looks_often)
        timeout_ms = LOOK_OFTEN_MS;
    int probes_ms = serve_probes(run);
    // Unsigned, since a huge interval overflows, and a negative wait would never end.
    timeout_ms = MIN((unsigned)timeout_ms, (unsigned)MIN(probes_ms, polled_ms));
    // A traced thread's stop can hide an exit from the wait that its SIGCHLD led to.
    if (run->descendants.app.pid && !run->sampler->started.kernel_sampled)
        descendants_reap(&run->descendants);
    if (run->relay)
        relay_move(run->relay, set);
    uint64_t now_ns = system_now_ns();
    if (run->stop_ns > now_ns)
        timeout_ms = MIN((uint64_t)timeout_ms, (run->stop_ns - now_ns) / NS_PER_MS + 1);
    int tick_ms =
        source_is_on(run->start, AGENT_OVERVIEW) && !run->halted_ns ? OVERVIEW_MS : TICK_MS;
    return recorder_tick(run->recorder) ? 0 : MIN(timeout_ms, tick_ms);
}

bool run_has_ended(const struct run *run)
{
    return !run->sampler;
}

struct recorder *run_recorder(const struct run *run)
{
    return run->recorder;
}

bool run_sees_crashes(const struct run *run)
{
    return run->sampler->sees_crashes;
}

uint64_t run_flush(struct run *run, bool revises)
{
    // A file that I/O was followed to gets its name only in the drain after the first.
    run->sampler->kind->drain(run->sampler);
    poll_sources(run, true, (struct poll_context){.is_boundary = !run->is_paused});
    uint64_t now_ns = system_now_ns();
    run->sampler->is_flushing = true;
    run->sampler->kind->drain(run->sampler);
    run->sampler->is_flushing = false;
    recorder_flush(run->recorder, revises);
    return run->halted_ns ?: now_ns;
}

void run_leave_host(struct run *run)
{
    if (run->relay)
        relay_finish(run->relay);
    relay_free(run->relay, true);
    run->relay = NULL;
    struct survivors survivors;
    Pb__End end = PB__END__INIT;
    end.survivors = survivors.list;
    end.n_survivors =
        run->descendants.app.pid ? descendants_list_survivors(&run->descendants, &survivors) : 0;
    end.keeps_run_dir = run->leftovers->has_dir;
    channel_send(run->channel, STREAM_SAMPLES, PACKET(END, end, &end));
}

void run_reap(struct run *run)
{
    descendants_reap(&run->descendants);
}

static void take_signal(struct run *run, const Pb__Signal *request)
{
    static const int numbers[] = {0, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGKILL};
    const struct app *app = &run->descendants.app;
    if (request->name >= sizeof numbers / sizeof *numbers)
        return;
    if (request->stop)
        run_stop(run, numbers[request->name], request->spares_group);
    else if (app->pid && !app->exited)
        kill(app->pid, numbers[request->name]);
}

void run_take(struct run *run, const Pb__Packet *packet)
{
    Pb__Packet__KindCase kind = packet->kind_case;
    if (kind == PB__PACKET__KIND_SIGNAL)
        take_signal(run, packet->signal);
    else if (kind == PB__PACKET__KIND_CONTROL)
        take_control(run, packet->control);
    else if (kind == PB__PACKET__KIND_STDIO && run->relay)
        relay_take_input(run->relay, packet->stdio);
    else if (kind == PB__PACKET__KIND_STDIO_CLOSED && run->relay)
        relay_close_output(run->relay, packet->stdio_closed);
    else if (kind == PB__PACKET__KIND_WINDOW && run->relay)
        relay_resize(run->relay, packet->window);
}
