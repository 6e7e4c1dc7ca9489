// The one table of options, from which parsing and help are both made.
#pragma once

#include <stdbool.h>

enum action_id {
    ACTION_COLLECT,
    ACTION_REPORT,
    ACTION_COMMAND,
    ACTION_FINALIZE,
    ACTION_IMPORT,
    ACTION_EXPORT,
    ACTION_ARCHIVE,
    ACTION_VIEW,
    ACTION_DOCTOR,
    ACTION_HELP,
    ACTION_VERSION,
    ACTION_COUNT,
};

// An action written with a dash is the option of the same number.
enum option_id {
    OPTION_RESULT_DIR = ACTION_COUNT,
    OPTION_USER_DATA_DIR,
    OPTION_PROJECT_FILE,
    OPTION_TARGET_SYSTEM,
    OPTION_SSH_CONFIG,
    OPTION_IDENTITY,
    OPTION_ACCEPT_NEW_HOST_KEY,
    OPTION_LEGACY_SSH,
    OPTION_SUDO,
    OPTION_TARGET_TMP_DIR,
    OPTION_AGENT,
    OPTION_AGENT_CPU,
    OPTION_AGENT_PRIORITY,
    OPTION_RECONNECT_GRACE,
    OPTION_TARGET_PID,
    OPTION_TARGET_PROCESS,
    OPTION_ANALYZE_SYSTEM,
    OPTION_CPU_MASK,
    OPTION_TRACE_MPI,
    OPTION_UPLOAD,
    OPTION_DOWNLOAD,
    OPTION_TTY,
    OPTION_APP_WORKING_DIR,
    OPTION_ENV,
    OPTION_DURATION,
    OPTION_KILL_AFTER,
    OPTION_LEAVE_RUNNING,
    OPTION_WAIT_FOR,
    OPTION_START_PAUSED,
    OPTION_RESUME_AFTER,
    OPTION_DATA_LIMIT,
    OPTION_RING_BUFFER,
    OPTION_FOLLOW_CHILD,
    OPTION_KNOB,
    OPTION_WITH,
    OPTION_SEARCH_DIR,
    OPTION_SOURCE_SEARCH_DIR,
    OPTION_DEBUGINFOD,
    OPTION_SUMMARY,
    OPTION_RETURN_APP_EXITCODE,
    OPTION_DEADLINE,
    OPTION_FAIL_ON_LATE,
    OPTION_FORMAT,
    OPTION_CSV_DELIMITER,
    OPTION_REPORT_OUTPUT,
    OPTION_OUTPUT,
    OPTION_GROUP_BY,
    OPTION_FILTER,
    OPTION_TIME_FILTER,
    OPTION_CALL_STACK_MODE,
    OPTION_INLINE_MODE,
    OPTION_METRIC,
    OPTION_COLUMN,
    OPTION_SORT_DESC,
    OPTION_SORT_ASC,
    OPTION_SOURCE_OBJECT,
    OPTION_BASELINE,
    OPTION_FAIL_ABOVE,
    OPTION_LIMIT,
    OPTION_REPORT_KNOB,
    OPTION_PORT,
    OPTION_BROWSER,
    OPTION_QUIET,
    OPTION_VERBOSE,
    OPTION_COUNT,
};

struct option {
    const char *name;
    const char *letter; // a short name, or NULL
    const char *value;  // what it takes, for help; NULL for a boolean
    unsigned actions;   // bits by action
    const char *help;
    unsigned release; // that brought it, from 0. A prefix goes on naming the older option.
};

extern const struct option options[OPTION_COUNT];
