// A JVMTI agent, which says where the virtual machine puts compiled code. Functions and events go
// by the numbers that the specification gives them.
#include "agent/probe/link.h"
#include "agent/probe/lookup.h"
#include "agent/probe/next.h"

#define OPTIONS_VARIABLE "JAVA_TOOL_OPTIONS"

enum {
    GET_ENV = 7,
    VERSION_1_0 = 0x30010000,
    SET_EVENT_NOTIFICATION_MODE = 2,
    DEALLOCATE = 47,
    GET_CLASS_SIGNATURE = 48,
    GET_METHOD_NAME = 64,
    GET_METHOD_DECLARING_CLASS = 65,
    SET_EVENT_CALLBACKS = 122,
    ADD_CAPABILITIES = 142,
    FIRST_EVENT = 50,
    COMPILED_METHOD_LOAD = 68,
    COMPILED_METHOD_UNLOAD = 69,
    DYNAMIC_CODE_GENERATED = 70,
    NAME_BYTES = 256,
    OPTIONS_BYTES = 16 << 10,
};

// Each returns 0 for success.
typedef int function(void *self, uintptr_t, uintptr_t, uintptr_t, uintptr_t);
#define CALL(self, number, a, b, c, d)                                                             \
    (*(function ***)(self))[(number)-1](self, (uintptr_t)(a), (uintptr_t)(b), (uintptr_t)(c),      \
                                        (uintptr_t)(d))

static void send_code(const void *code, unsigned size_bytes, const char *name)
{
    struct link *link = link_get();
    if (link)
        link_send(link,
                  &(struct message){TRACE_CODE, 2, {(uintptr_t)code, size_bytes}, .text = name});
}

// "Ljava/util/Map;" and "get" become "java.util.Map.get".
static void load(void *tool, void *method, int size_bytes, const void *code)
{
    char *signature = NULL, *own = NULL, name[NAME_BYTES];
    void *class = NULL;
    if (!CALL(tool, GET_METHOD_NAME, method, &own, 0, 0) &&
        !CALL(tool, GET_METHOD_DECLARING_CLASS, method, &class, 0, 0) &&
        !CALL(tool, GET_CLASS_SIGNATURE, class, &signature, 0, 0)) {
        size_t length = 0;
        for (const char *at = signature + 1; *at && length < sizeof name - 1; at++)
            name[length++] = *at == '/' || *at == ';' ? '.' : *at;
        for (const char *at = own; *at && length < sizeof name - 1; at++)
            name[length++] = *at;
        name[length] = '\0';
        send_code(code, size_bytes, name);
    }
    CALL(tool, DEALLOCATE, own, 0, 0, 0);
    CALL(tool, DEALLOCATE, signature, 0, 0, 0);
}

static void unload(void *tool, void *method, const void *code)
{
    (void)tool, (void)method;
    send_code(code, 0, NULL);
}

static void generate(void *tool, const char *name, const void *code, int size_bytes)
{
    (void)tool;
    send_code(code, size_bytes, name);
}

// Failing would stop the virtual machine.
EXPORT int java_start(void *machine) __asm__("Agent_OnLoad");
int java_start(void *machine)
{
    struct {
        unsigned earlier : 27, can_generate_compiled_method_load_events : 1, later : 4, rest[3];
    } capabilities = {.can_generate_compiled_method_load_events = 1};
    void *tool, *callbacks[] = {[COMPILED_METHOD_LOAD - FIRST_EVENT] = load, unload, generate};
    if (CALL(machine, GET_ENV, &tool, VERSION_1_0, 0, 0) ||
        CALL(tool, ADD_CAPABILITIES, &capabilities, 0, 0, 0) ||
        CALL(tool, SET_EVENT_CALLBACKS, callbacks, sizeof callbacks, 0, 0))
        return 0;
    for (int event = COMPILED_METHOD_LOAD; event <= DYNAMIC_CODE_GENERATED; event++)
        CALL(tool, SET_EVENT_NOTIFICATION_MODE, 1, event, 0, 0);
    return 0;
}

static bool is_same(const char *text, const char *other)
{
    while (*text && *text == *other)
        text++, other++;
    return *text == *other;
}

static char *find_nothing(const char *name)
{
    (void)name;
    return NULL;
}

// Java refuses to start if it cannot load an agent, as under another user. So the option is not in
// the environment, and only a virtual machine that has loaded the probe is given it. A launcher
// would pass it on.
WRAPPER(char *, getenv, "getenv", const char *name)
{
    static char options[OPTIONS_BYTES];
    char *value = NEXT(getenv, find_nothing)(name);
    if (!is_same(name, OPTIONS_VARIABLE) || !system_variable(JAVA_VARIABLE "=") ||
        !lookup_last("JNI_CreateJavaVM"))
        return value;
    const char *parts[] = {"-agentpath:", lookup_own_path(), " -XX:+PreserveFramePointer",
                           value ? " " : "", value ?: ""};
    size_t length = 0;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        for (const char *at = parts[i]; *at && length < sizeof options; at++)
            options[length++] = *at;
    if (length == sizeof options)
        return value;
    options[length] = '\0';
    return options;
}
