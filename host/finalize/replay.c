#include "host/finalize/replay.h"

struct replay {
    struct modules *modules;
    struct replay_listener listener;
    const struct arch *archs[2]; // for 4-byte and 8-byte tasks
    uint64_t code_addr_mask;
    struct codec *codec;
    bool in_segment;
    GHashTable *spaces; // by pid
    GHashTable *pids;   // by tid
    const struct address_space *sampled_space;
    struct sample sample;
    bool is_imported, has_role;
    struct trace_record role;
    struct imported_sample imported;
};

static void free_space(void *space)
{
    address_space_release(space);
    g_free(space);
}

struct replay *replay_new(struct modules *modules, const Pb__Hello *hello,
                          struct replay_listener listener)
{
    struct replay *replay = g_new0(struct replay, 1);
    replay->modules = modules;
    replay->listener = listener;
    replay->archs[0] = arch_find(hello->arch, 4);
    replay->archs[1] = arch_find(hello->arch, 8);
    replay->code_addr_mask = hello->code_addr_mask;
    replay->codec = codec_new();
    replay->spaces = g_hash_table_new_full(NULL, NULL, NULL, free_space);
    replay->pids = g_hash_table_new(NULL, NULL);
    return replay;
}

void replay_free(struct replay *replay)
{
    if (!replay)
        return;
    codec_free(replay->codec);
    g_hash_table_unref(replay->spaces);
    g_hash_table_unref(replay->pids);
    g_free(replay);
}

static struct address_space *space_of(const struct replay *replay, uint32_t pid)
{
    return g_hash_table_lookup(replay->spaces, GUINT_TO_POINTER(pid));
}

static void start_space(struct replay *replay, uint32_t pid, const struct address_space *from)
{
    struct address_space *space = g_new0(struct address_space, 1);
    if (from)
        address_space_copy(space, from);
    g_hash_table_insert(replay->spaces, GUINT_TO_POINTER(pid), space);
}

static void play_event(struct replay *replay, const Pb__Event *event)
{
    Pb__Event__Kind kind = event->kind;
    if (kind == PB__EVENT__KIND__PROCESS || kind == PB__EVENT__KIND__EXEC)
        start_space(replay, event->pid, NULL);
    if (kind == PB__EVENT__KIND__FORK && event->pid != event->parent_pid)
        start_space(replay, event->pid, space_of(replay, event->parent_pid));
    if (kind == PB__EVENT__KIND__THREAD || kind == PB__EVENT__KIND__FORK ||
        kind == PB__EVENT__KIND__EXEC)
        g_hash_table_insert(replay->pids, GUINT_TO_POINTER(event->tid),
                            GUINT_TO_POINTER(event->pid));
    if (kind == PB__EVENT__KIND__MAP && space_of(replay, event->pid))
        address_space_map(space_of(replay, event->pid),
                          &(struct mapping){event->runtime_addr, event->size_bytes,
                                            event->file_offset,
                                            modules_of_file(replay->modules, event->file)});
    if (replay->listener.event)
        replay->listener.event(replay->listener.context, event);
}

static bool locate(void *context, uint64_t runtime_addr, struct code_place *place)
{
    const struct replay *replay = context;
    return modules_locate(replay->modules, replay->sampled_space, runtime_addr, place);
}

static struct unwind_process enter_process(struct replay *replay, uint32_t tid, unsigned word_size)
{
    static const struct address_space nothing;
    void *pid = g_hash_table_lookup(replay->pids, GUINT_TO_POINTER(tid));
    replay->sampled_space = space_of(replay, GPOINTER_TO_UINT(pid)) ?: &nothing;
    return (struct unwind_process){
        .arch = word_size ? replay->archs[word_size == 8] : NULL,
        .code_addr_mask = replay->code_addr_mask,
        .locate = locate,
        .context = replay,
    };
}

static void play_sample(struct replay *replay, const Pb__Batch *batch)
{
    struct sample *sample = &replay->sample;
    struct unwind_process process = enter_process(replay, sample->tid, sample->user.word_size);
    if (replay->has_role && replay->role.values[1] && process.arch)
        arch_set_pc(process.arch, &sample->user, replay->role.values[1]);
    replay->listener.sample(replay->listener.context, batch, sample, &process,
                            replay->sampled_space);
    replay->has_role = false;
}

struct trace_reader {
    struct cursor in;
    struct trace_state state;
    struct trace_record next;
    bool has_next;
};

static bool is_of_scheduler(enum trace_kind kind)
{
    return kind < TRACE_SUSPEND || kind == TRACE_AFFINITY ||
           (kind >= TRACE_ROLE && kind <= TRACE_TIMER_PASSED);
}

// Plays the records that lie before the next sample, or with a time only the threads' states before
// that. Fails if they are malformed.
static bool play_trace(struct replay *replay, struct trace_reader *reader, uint32_t samples_done,
                       uint64_t until_us)
{
    for (;; reader->has_next = false) {
        if (!replay->in_segment)
            return false;
        if (!reader->has_next && !reader->in.left)
            return true;
        if (!reader->has_next && !trace_decode(&reader->state, &reader->in, &reader->next))
            return false;
        if ((reader->has_next = reader->state.samples_before > samples_done ||
                                (until_us && (reader->state.time_us >= until_us ||
                                              !is_of_scheduler(reader->next.kind)))))
            return true;
        if (reader->next.kind == TRACE_STACK) {
            replay->role = reader->next;
            replay->has_role = true;
        } else if (replay->listener.trace) {
            struct unwind_process process = enter_process(replay, reader->next.tid, 0);
            replay->listener.trace(replay->listener.context, &reader->next, &process,
                                   replay->sampled_space);
        }
    }
}

static bool play(struct replay *replay, const Pb__Batch *batch)
{
    struct cursor columns[COLUMN_IMPORT + 1] = {0};
    replay->is_imported = batch->n_sample_columns > COLUMN_IMPORT;
    for (size_t i = 0; i < MIN(batch->n_sample_columns, G_N_ELEMENTS(columns)); i++)
        columns[i] =
            cursor_over(batch->sample_columns[i].data, batch->sample_columns[i].len, false);
    for (size_t i = 0; i < batch->n_files; i++)
        modules_add_file(replay->modules, batch->files[i]);
    size_t next = 0;
    struct trace_reader trace = {.in = cursor_over(batch->trace.data, batch->trace.len, false)};
    replay->has_role = false;
    for (uint32_t done = 0;; done++) {
        for (; next < batch->n_events && batch->events[next]->samples_before <= done; next++) {
            const Pb__Event *event = batch->events[next];
            // Events go first, to introduce threads. But what precedes an exec is the old
            // program's.
            if (event->kind == PB__EVENT__KIND__EXEC && event->time_ns >= 1000 &&
                !play_trace(replay, &trace, done, event->time_ns / 1000))
                return false;
            play_event(replay, event);
            if (!replay->in_segment)
                return false;
        }
        if (!play_trace(replay, &trace, done, 0))
            return false;
        if (done == batch->sample_count)
            return true;
        if (!codec_decode(replay->codec, columns, &replay->sample) ||
            (replay->is_imported &&
             !codec_decode_imported(&columns[COLUMN_IMPORT], &replay->imported)))
            return false;
        play_sample(replay, batch);
    }
}

const struct imported_sample *replay_imported(const struct replay *replay)
{
    return replay->is_imported ? &replay->imported : NULL;
}

const struct trace_record *replay_role(const struct replay *replay)
{
    return replay->has_role ? &replay->role : NULL;
}

size_t replay_mapping_count(const struct replay *replay, uint32_t pid)
{
    return space_of(replay, pid) ? address_space_count(space_of(replay, pid)) : 0;
}

bool replay_batch(struct replay *replay, const Pb__Batch *batch)
{
    if (batch->segment_start_ns) {
        codec_restart(replay->codec);
        g_hash_table_remove_all(replay->spaces);
        g_hash_table_remove_all(replay->pids);
        replay->in_segment = true;
    }
    return replay->in_segment = replay->in_segment && play(replay, batch);
}

void replay_break(struct replay *replay)
{
    replay->in_segment = false;
}
