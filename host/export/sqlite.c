// A SQLite database of the selected samples. docs/reports.md has the schema.
#include <sqlite3.h>

#include "host/base/pair_map.h"
#include "host/base/prefix_tree.h"
#include "host/base/text.h"
#include "host/export/export.h"
#include "host/query/journal.h"
#include "host/query/states.h"

static const char schema[] =
    "PRAGMA user_version = 1; BEGIN;"
    "CREATE TABLE metrics(id INTEGER PRIMARY KEY, name TEXT, unit TEXT);"
    "CREATE TABLE threads(id INTEGER PRIMARY KEY, name TEXT, tid INTEGER, process TEXT, pid "
    "INTEGER, target TEXT, rank INTEGER);"
    "CREATE TABLE functions(id INTEGER PRIMARY KEY, name TEXT, full_name TEXT, module TEXT, "
    "source_file TEXT, start_address INTEGER);"
    "CREATE TABLE frames(id INTEGER PRIMARY KEY, function INTEGER REFERENCES functions, address "
    "INTEGER,"
    " source_file TEXT, line INTEGER, inlined INTEGER, guessed INTEGER);"
    "CREATE TABLE stacks(id INTEGER PRIMARY KEY, caller INTEGER REFERENCES stacks, frame INTEGER "
    "REFERENCES frames);"
    "CREATE TABLE samples(time_ns INTEGER, thread INTEGER REFERENCES threads, cpu INTEGER,"
    " stack INTEGER REFERENCES stacks, metric INTEGER REFERENCES metrics, weight INTEGER,"
    " span_ns INTEGER, sync_object TEXT, object_type TEXT, waker TEXT, task TEXT,"
    " memory_object TEXT, mapping TEXT, region TEXT, computing_task TEXT, work_size TEXT,"
    " event_fields TEXT, file TEXT, file_type TEXT, device TEXT, operation TEXT, served_by TEXT,"
    " interrupt TEXT, interrupt_type TEXT);"
    "CREATE TABLE journal(time_ns INTEGER, thread INTEGER REFERENCES threads, kind TEXT, name "
    "TEXT, value INTEGER);"
    "CREATE TABLE thread_states(start_ns INTEGER, end_ns INTEGER, thread INTEGER REFERENCES "
    "threads,"
    " state TEXT, cpu INTEGER, stack INTEGER REFERENCES stacks, sync_object TEXT);"
    "CREATE TABLE wakeups(time_ns INTEGER, thread INTEGER REFERENCES threads,"
    " waker_thread INTEGER REFERENCES threads, waker TEXT);"
    "CREATE VIEW hotspots AS SELECT functions.name AS function, module, metrics.name AS metric, "
    "sum(weight) AS weight"
    " FROM samples JOIN stacks ON stacks.id = stack JOIN frames ON frames.id = frame"
    " JOIN functions ON functions.id = frames.function JOIN metrics ON metrics.id = samples.metric"
    " GROUP BY functions.id, metrics.id ORDER BY metrics.id, 4 DESC;";

enum table {
    METRICS,
    THREADS,
    FUNCTIONS,
    FRAMES,
    STACKS,
    SAMPLES,
    JOURNAL,
    THREAD_STATES,
    WAKEUPS,
    TABLE_COUNT,
};

// By column: i is an int64_t, n one that is NULL if negative, z one that is if zero, t a string
// that is NULL if empty, and r a double.
static const char *const inserts[TABLE_COUNT][2] = {
    {"INSERT INTO metrics VALUES(?,?,?)", "itt"},
    {"INSERT INTO threads VALUES(?,?,?,?,?,?,?)", "itititn"},
    {"INSERT INTO functions VALUES(?,?,?,?,?,?)", "ittttz"},
    {"INSERT INTO frames VALUES(?,?,?,?,?,?,?)", "iiztzii"},
    {"INSERT INTO stacks VALUES(?,?,?)", "ini"},
    {"INSERT INTO samples VALUES(?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
     "iiniiiittttttttttttttttt"},
    {"INSERT INTO journal VALUES(?,?,?,?,?)", "iittr"},
    {"INSERT INTO thread_states VALUES(?,?,?,?,?,?,?)", "iiitnnt"},
    {"INSERT INTO wakeups VALUES(?,?,?,?)", "iint"},
};

union field {
    int64_t number;
    const char *text;
    double real;
};

struct writer {
    const struct query *query;
    sqlite3_stmt *statements[TABLE_COUNT];
    bool failed;
    GArray *frames;
    struct prefix_tree stack_ids;
    struct pair_map leaf_ids;
};

// The sqlite3 shell prints names as they are, so they are made printable here.
static void insert(struct writer *writer, enum table table, const union field *fields)
{
    sqlite3_stmt *statement = writer->statements[table];
    for (int i = 0; inserts[table][1][i]; i++) {
        char type = inserts[table][1][i];
        if (type == 't'   ? !*fields[i].text
            : type == 'z' ? !fields[i].number
                          : type == 'n' && fields[i].number < 0)
            sqlite3_bind_null(statement, i + 1);
        else if (type == 't')
            sqlite3_bind_text(statement, i + 1, text_printable(fields[i].text), -1, g_free);
        else if (type == 'r')
            sqlite3_bind_double(statement, i + 1, fields[i].real);
        else
            sqlite3_bind_int64(statement, i + 1, fields[i].number);
    }
    writer->failed |= sqlite3_step(statement) != SQLITE_DONE;
    sqlite3_reset(statement);
}

#define INSERT(writer, table, ...) insert(writer, table, (union field[]){__VA_ARGS__})
#define TEXT(string)                                                                               \
    {                                                                                              \
        .text = (string)                                                                           \
    }

static void write_names(struct writer *writer)
{
    const struct profile *profile = writer->query->profile;
    for (uint32_t i = 0; i < profile->metrics->len; i++)
        INSERT(writer, METRICS, {i}, TEXT(profile_metric(profile, i)->name),
               TEXT(metric_unit_name(profile_metric(profile, i))));
    for (uint32_t i = 0; i < profile->threads->len; i++) {
        const struct profile_thread *thread = profile_thread(profile, i);
        const struct profile_process *process = profile_process(profile, thread->process);
        const struct profile_target *target = profile_target_of(profile, i);
        INSERT(writer, THREADS, {i}, TEXT(thread->name), {thread->tid}, TEXT(process->name),
               {process->pid}, TEXT(target->name),
               {*target->facts->rank ? g_ascii_strtoll(target->facts->rank, NULL, 10) : -1});
    }
    for (uint32_t i = 0; i < profile->functions->len; i++) {
        const struct profile_function *function = profile_function(profile, i);
        INSERT(writer, FUNCTIONS, {i}, TEXT(function->name), TEXT(function->full_name),
               TEXT(profile_module(profile, function->module)->name),
               TEXT(profile->source_files->pdata[function->source_file]), {function->start_addr});
    }
    for (uint32_t i = 0; i < profile->frames->len; i++) {
        const struct profile_frame *frame = profile_frame(profile, i);
        INSERT(writer, FRAMES, {i}, {frame->function}, {frame->addr},
               TEXT(profile->source_files->pdata[frame->source_file]), {frame->line},
               {frame->is_inlined}, {frame->guessed});
    }
}

static uint32_t write_stack(struct writer *writer, uint32_t stack)
{
    bool added;
    uint32_t *leaf = pair_map_slot(&writer->leaf_ids, stack, 0, &added);
    if (!added)
        return *leaf;
    query_frames(writer->query, stack, writer->frames);
    int64_t caller = -1;
    for (size_t i = writer->frames->len; i-- > 0;) {
        uint32_t frame = g_array_index(writer->frames, uint32_t, i);
        uint32_t known = writer->stack_ids.count;
        uint32_t id = prefix_tree_child(&writer->stack_ids, MAX(caller, 0), frame);
        if (id > known)
            INSERT(writer, STACKS, {id}, {caller}, {frame});
        caller = id;
    }
    return *leaf = caller;
}

static void write_sample(void *context, const struct profile_sample *sample)
{
    const struct profile *profile = ((struct writer *)context)->query->profile;
    const uint32_t *labels = profile_tags(profile, sample->tags)->labels;
#define NAME(kind) TEXT(profile_label(profile, labels[PB__TAGS__KIND__##kind])->name)
#define DETAIL(kind) TEXT(profile_label(profile, labels[PB__TAGS__KIND__##kind])->detail)
    INSERT(context, SAMPLES, {sample->time_ns}, {sample->thread}, {sample->cpu - 1},
           {write_stack(context, sample->stack)}, {sample->metric}, {sample->weight},
           {sample->span_ns}, NAME(SYNC_OBJECT), DETAIL(SYNC_OBJECT), NAME(WAKER), NAME(TASK),
           NAME(MEMORY_OBJECT), DETAIL(MEMORY_OBJECT), NAME(REGION), NAME(COMPUTING_TASK),
           DETAIL(COMPUTING_TASK), NAME(EVENT_FIELDS), NAME(FILE), DETAIL(FILE), NAME(DEVICE),
           NAME(OPERATION), DETAIL(OPERATION), NAME(INTERRUPT), DETAIL(INTERRUPT));
}

static void write_states(struct writer *writer)
{
    static const char *const names[] = {
        [STATE_RUNNING] = "running", [STATE_READY] = "ready", [STATE_BLOCKED] = "blocked"};
    const struct profile *profile = writer->query->profile;
    g_autoptr(GArray) rows = states_select(writer->query);
    for (size_t i = 0; i < rows->len; i++) {
        const struct state_row *row = &g_array_index(rows, struct state_row, i);
        const uint32_t *labels = profile_tags(profile, row->tags)->labels;
        const char *waker = profile_label(profile, labels[PB__TAGS__KIND__WAKER])->name;
        INSERT(writer, THREAD_STATES, {row->begin_ns}, {row->end_ns}, {row->thread},
               TEXT(names[row->state]), {(int64_t)row->cpu - 1},
               {row->stack ? (int64_t)write_stack(writer, row->stack) : -1},
               TEXT(profile_label(profile, labels[PB__TAGS__KIND__SYNC_OBJECT])->name));
        if (row->state == STATE_BLOCKED && row->end_ns < (writer->query->end_ns ?: INT64_MAX) &&
            !g_str_equal(waker, FUNCTION_UNKNOWN) && !g_str_equal(waker, WAKER_NONE_YET))
            INSERT(writer, WAKEUPS, {row->end_ns}, {row->thread}, {(int64_t)row->waker - 1},
                   TEXT(waker));
    }
}

static void write_journal(struct writer *writer)
{
    static const char *const kinds[] = {"task",
                                        "frame",
                                        "marker",
                                        "heap",
                                        "rss",
                                        "mhz",
                                        "celsius",
                                        "allowed_percent",
                                        "region",
                                        "region_threads",
                                        "region_imbalance",
                                        "region_gain",
                                        "series"};
    for (size_t kind = 0; kind < G_N_ELEMENTS(kinds); kind++) {
        g_autoptr(GArray) entries = journal_select(writer->query, kind, true);
        for (size_t i = 0; i < entries->len; i++) {
            const struct profile_entry *entry = &g_array_index(entries, struct profile_entry, i);
            INSERT(writer, JOURNAL, {entry->time_ns}, {entry->thread}, TEXT(kinds[kind]),
                   TEXT(profile_label(writer->query->profile, entry->label)->name),
                   {.real = entry->value * journal_scale(writer->query->profile, entry->label)});
        }
    }
}

static bool write_sqlite(const struct query *query, GString *out, const struct spillway *spillway,
                         GError **error)
{
    g_autoptr(GArray) frames = g_array_new(false, false, sizeof(uint32_t));
    struct writer writer = {.query = query, .frames = frames};
    sqlite3 *database;
    writer.failed =
        sqlite3_open(":memory:", &database) || sqlite3_exec(database, schema, NULL, NULL, NULL);
    for (enum table table = 0; table < TABLE_COUNT; table++)
        writer.failed |=
            sqlite3_prepare_v2(database, inserts[table][0], -1, &writer.statements[table], NULL);
    write_names(&writer);
    query_each_sample(query, true, write_sample, &writer);
    write_states(&writer);
    write_journal(&writer);
    for (enum table table = 0; table < TABLE_COUNT; table++)
        sqlite3_finalize(writer.statements[table]);
    prefix_tree_release(&writer.stack_ids);
    pair_map_release(&writer.leaf_ids);
    sqlite3_int64 size = 0;
    uint8_t *bytes = writer.failed || sqlite3_exec(database, "COMMIT", NULL, NULL, NULL)
                         ? NULL
                         : sqlite3_serialize(database, "main", &size, 0);
    sqlite3_close(database);
    for (sqlite3_int64 done = 0; bytes && done < size; done += SPILL_BYTES) {
        spillway_drain(spillway, out);
        g_string_append_len(out, (char *)bytes + done, MIN(size - done, SPILL_BYTES));
    }
    sqlite3_free(bytes);
    return (bytes && size > 0) ||
           error_fail(
               error,
               "cannot build the database in memory. Select less with -filter or -time-filter.");
}

const struct export_format export_sqlite = {"sqlite",
                                            "A SQLite database of samples, stacks and names", true,
                                            write_sqlite, .has_states = true};
