#include "host/finalize/sources/wait_sites.h"

#include "host/base/pair_map.h"
#include "host/base/runtime.h"
#include "host/symbols/disassembler.h"
#include "host/unwind/guess/landmark.h"
#include "proto/format.h"

enum {
    MAX_LIBRARY_DEPTH = 12,
    MAX_WRAPPER_BYTES = 256,
};

// Each name is followed by a space.
static const struct {
    const char *title, *calls, *kernel_parts;
} kinds[] = {
    [WAIT_OTHER] = {"Wait", "", ""},
    [WAIT_FUTEX] = {"Futex", "", "futex "},
    [WAIT_MUTEX] = {"Mutex",
                    "pthread_mutex_lock pthread_mutex_timedlock pthread_mutex_clocklock mtx_lock "
                    "mtx_timedlock pthread_mutex_cond_lock lll_lock_wait_private omp_set_lock "
                    "omp_set_nest_lock GOMP_critical_start GOMP_critical_name_start ",
                    ""},
    [WAIT_CONDITION] =
        {"Condition Variable",
         "pthread_cond_wait pthread_cond_timedwait pthread_cond_clockwait cnd_wait cnd_timedwait ",
         ""},
    [WAIT_RWLOCK] =
        {"Read-Write Lock",
         "pthread_rwlock_rdlock pthread_rwlock_wrlock pthread_rwlock_timedrdlock "
         "pthread_rwlock_timedwrlock pthread_rwlock_clockrdlock pthread_rwlock_clockwrlock ",
         ""},
    [WAIT_SEMAPHORE] = {"Semaphore", "sem_wait sem_timedwait sem_clockwait semop semtimedop ",
                        "semtimedop "},
    [WAIT_BARRIER] = {"Barrier", "pthread_barrier_wait GOMP_barrier ", ""},
    [WAIT_JOIN] = {"Join", "pthread_join pthread_timedjoin_np pthread_clockjoin_np thrd_join ", ""},
    [WAIT_SLEEP] = {"Sleep", "sleep usleep nanosleep clock_nanosleep thrd_sleep ", "nanosleep "},
    [WAIT_POLL] = {"Poll", "poll ppoll select pselect epoll_wait epoll_pwait epoll_pwait2 ",
                   "poll select "},
    [WAIT_IO] =
        {"I/O",
         "read write readv writev pread pwrite preadv pwritev recv recvfrom recvmsg recvmmsg send "
         "sendto sendmsg sendmmsg sendfile splice accept accept4 connect open openat close fsync "
         "fdatasync sync syncfs msync ioctl flock fcntl lockf tcdrain mq_receive mq_send "
         "mq_timedreceive mq_timedsend msgrcv msgsnd ",
         "io_schedule vfs_read vfs_write recvmsg sendmsg accept "},
    [WAIT_CHILD] = {"Child Process",
                    "wait waitpid wait3 wait4 waitid vfork posix_spawn posix_spawnp system pclose ",
                    "do_wait "},
    [WAIT_SIGNAL] = {"Signal", "pause sigsuspend sigwait sigwaitinfo sigtimedwait ",
                     "sigtimedwait "},
    [WAIT_PAGE_FAULT] = {"Page Fault", "", "do_page_fault do_user_addr_fault "},
    [WAIT_STOPPED] = {"Stop", "", "do_signal_stop ptrace_stop "},
    [WAIT_SPIN] = {"Spin", "pthread_spin_lock pthread_spin_trylock sched_yield thrd_yield ", ""},
};

// Functions that the above jump to, in the names that a C library's own symbols give them.
static const char *const insides[][2] = {
    {"pthread_clockjoin_ex", "pthread_join"},
    {"new_sem_wait", "sem_wait"},
    {"new_sem_wait_slow", "sem_wait"},
    {"pthread_mutex_lock_full", "pthread_mutex_lock"},
};

struct wait_sites {
    const struct finalize_context *context;
    struct pair_map rows; // by stack
    GArray *all;
};

const char *wait_kind_name(enum wait_kind kind)
{
    return kinds[kind].title;
}

struct wait_sites *wait_sites_new(const struct finalize_context *context)
{
    struct wait_sites *sites = g_new0(struct wait_sites, 1);
    sites->context = context;
    sites->all = g_array_new(false, false, sizeof(struct wait_site));
    return sites;
}

void wait_sites_free(struct wait_sites *sites)
{
    if (!sites)
        return;
    pair_map_release(&sites->rows);
    g_array_unref(sites->all);
    g_free(sites);
}

// Without what libraries add to a public name, as in __GI___libc_read or __sem_timedwait64@plt.
static char *public_name(const char *symbol)
{
    static const char *const prefixes[] = {"_", "GI_", "libc_"};
    static const char *const suffixes[] = {"_time64", "64", "_nocancel", "_chk"};
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes);)
        if (g_str_has_prefix(symbol, prefixes[i]))
            symbol += strlen(prefixes[i]), i = 0;
        else
            i++;
    char *name = g_strndup(symbol, strcspn(symbol, "@."));
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++)
        if (g_str_has_suffix(name, suffixes[i]))
            name[strlen(name) - strlen(suffixes[i])] = '\0';
    return name;
}

// Sets `*call` to the function's public name, which is static.
static enum wait_kind kind_of_call(const char *symbol, const char **call)
{
    g_autofree char *bare = public_name(symbol);
    const char *name = bare;
    for (size_t i = 0; i < G_N_ELEMENTS(insides); i++)
        name = g_str_equal(name, insides[i][0]) ? insides[i][1] : name;
    for (enum wait_kind kind = 0; kind < G_N_ELEMENTS(kinds); kind++)
        for (const char *at = kinds[kind].calls; *at; at = strchr(at, ' ') + 1)
            if (g_str_has_prefix(at, name) && at[strlen(name)] == ' ') {
                *call = g_intern_string(name);
                return kind;
            }
    return WAIT_OTHER;
}

static const char *function_at(const struct code_place *place)
{
    struct source_frame frames[BINARY_MAX_INLINE_DEPTH];
    return place->binary ? frames[binary_resolve(place->binary, place->addr, frames) - 1].name : "";
}

// A library's function that ends in a jump is not on the stack, and a stripped library does not
// name the one that it jumped to. The application's call still does.
static const char *function_called_from(const struct code_place *place)
{
    uint64_t addr = place->binary ? disassembler_call_target(place->binary, place->addr + 1) : 0;
    return addr ? function_at(&(struct code_place){place->binary, .addr = addr}) : "";
}

static const char *module_name(const struct wait_sites *sites, const struct unwind_frame *frame)
{
    return modules_name(sites->context->modules, frame->place.module);
}

static bool spins_in_openmp(const struct wait_sites *sites, const struct unwind_frame *frame)
{
    const char *module = module_name(sites, frame), *name = function_at(&frame->place);
    return runtime_is_openmp(module) && (g_str_has_prefix(name, FUNCTION_NAMELESS) ||
                                         strstr(name, "wait") || strstr(name, "barrier"));
}

// By a word of its name, as in account_lock, Mutex::acquire or pthreadMutexEnter.
static bool is_named_like_a_wrapper(const char *name)
{
    static const char *const words[] = {"lock",  "locker",    "rdlock", "wrlock",  "rwlock",
                                        "mutex", "mtx",       "guard",  "acquire", "critical",
                                        "sem",   "semaphore", "cond",   "condvar", "condition",
                                        "futex", "barrier",   NULL};
    for (const char *at = name; *at && *at != '<';) {
        size_t length = 1;
        while (g_ascii_isalpha(*at) &&
               (g_ascii_islower(at[length]) ||
                (g_ascii_isupper(at[length]) && g_ascii_isupper(at[length - 1]) &&
                 !g_ascii_islower(at[length + 1]))))
            length++;
        g_autofree char *word = g_ascii_strdown(at, length);
        if (g_strv_contains(words, word))
            return true;
        at += length;
    }
    return false;
}

// Of a C library that is linked statically.
static bool is_thread_start(const char *name)
{
    return landmark_is_root_name(name) || g_str_equal(name, "start_thread") ||
           g_str_has_prefix(name, "__libc_start");
}

// A wrapper gets to the lock at once. A function that uses one has mostly done more before.
static bool is_wrapper(const struct source_frame *frame, uint64_t addr)
{
    return is_named_like_a_wrapper(frame->name) &&
           (!frame->start_addr || addr - frame->start_addr < MAX_WRAPPER_BYTES);
}

// The program's own wrapper of a sync object would give all such objects one name, so its caller
// is taken, if that is the program's too.
static const char *own_function(const struct wait_sites *sites, const struct unwind_stack *user,
                                unsigned first, bool skips_wrappers)
{
    const char *wrapper = NULL;
    for (unsigned i = first; i < user->count; i++) {
        const struct code_place *place = &user->frames[i].place;
        struct source_frame frames[BINARY_MAX_INLINE_DEPTH];
        unsigned count = place->binary && !runtime_has_module(module_name(sites, &user->frames[i]))
                             ? binary_resolve(place->binary, place->addr, frames)
                             : 0;
        if (wrapper && (!count || is_thread_start(frames[count - 1].name)))
            break;
        for (unsigned j = 0; j < count; j++) {
            if (runtime_has_function(frames[j].name))
                continue;
            if (!skips_wrappers || !is_wrapper(&frames[j], place->addr))
                return frames[j].name;
            wrapper = frames[j].name;
        }
    }
    return wrapper
               ?: user->count ? module_name(sites, &user->frames[user->count - 1])
                              : "unknown code";
}

static bool is_in_probe(const struct wait_sites *sites, const struct unwind_frame *frame)
{
    return strstr(modules_at(sites->context->modules, frame->place.module)->path, "/" PROBE_PREFIX);
}

// A call that the probe only passes on has one frame of it.
static bool is_probes_own(const struct wait_sites *sites, const struct unwind_stack *user)
{
    return user->count > 2 && is_in_probe(sites, &user->frames[1]) &&
           is_in_probe(sites, &user->frames[2]) &&
           g_str_equal(function_at(&user->frames[0].place), "syscall");
}

// The innermost known call gives the kind, and the outermost one the end of the stack.
static struct wait_site describe(const struct wait_sites *sites, const struct unwind_stack *user,
                                 uint32_t stack)
{
    if (is_probes_own(sites, user))
        return (struct wait_site){.stack = stack, .code = PLACE_PROBE};
    enum wait_kind kind = WAIT_OTHER;
    const char *call = NULL;
    unsigned outside = 0; // the first frame beyond the call
    for (unsigned i = 0; i < MIN(user->count, MAX_LIBRARY_DEPTH); i++) {
        const char *name = function_at(&user->frames[i].place);
        enum wait_kind found = kind_of_call(name, &call);
        bool is_library = found || runtime_has_module(module_name(sites, &user->frames[i]));
        if (!is_library && !kind && i)
            found = kind_of_call(function_called_from(&user->frames[i].place), &call);
        outside = found ? i + is_library : outside;
        kind = kind ?: found;
        // In a static program nothing marks the library, until a known call is reached.
        if (!is_library && (kind || runtime_has_module(module_name(sites, &user->frames[0]))))
            break;
    }
    struct stacks *stacks = sites->context->stacks;
    if (call)
        stack = stacks_push_renamed(stacks, stacks_intern_user(stacks, user, outside),
                                    &user->frames[outside - 1], call);
    bool spins = kind == WAIT_SPIN || (user->count && spins_in_openmp(sites, &user->frames[0]));
    return (struct wait_site){
        kind
            ?: spins ? WAIT_SPIN
                     : kind,
        spins, stack,
        builder_text(sites->context->builder,
                     own_function(sites, user, outside, kind <= WAIT_BARRIER))};
}

struct wait_site wait_sites_find(struct wait_sites *sites, const struct unwind_stack *user,
                                 uint32_t stack)
{
    bool added;
    uint32_t *row = pair_map_slot(&sites->rows, stack, 0, &added);
    if (added) {
        struct wait_site site = describe(sites, user, stack);
        *row = g_array_append_val(sites->all, site)->len - 1;
    }
    return g_array_index(sites->all, struct wait_site, *row);
}

// The outermost telling function decides: a read that polls inside is a read.
enum wait_kind wait_kind_of_kernel_stack(const struct builder *builder, uint32_t stack)
{
    enum wait_kind found = WAIT_OTHER;
    while (stack) {
        const char *name = builder_pop_function(builder, &stack);
        for (enum wait_kind kind = 0; kind < G_N_ELEMENTS(kinds); kind++)
            for (const char *at = kinds[kind].kernel_parts; *at; at = strchr(at, ' ') + 1)
                found = memmem(name, strlen(name), at, strcspn(at, " ")) ? kind : found;
    }
    return found;
}
