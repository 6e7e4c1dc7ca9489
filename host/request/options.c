#include "host/request/options.h"

#define COLLECT (1 << ACTION_COLLECT)
#define REPORT (1 << ACTION_REPORT)
#define COMMAND (1 << ACTION_COMMAND)
#define IMPORT (1 << ACTION_IMPORT)
#define FINALIZE (1 << ACTION_FINALIZE)
#define EXPORT (1 << ACTION_EXPORT)
#define QUERY (REPORT | EXPORT)
#define ARCHIVE (1 << ACTION_ARCHIVE)
#define VIEW (1 << ACTION_VIEW)
#define BUNDLE (1 << ACTION_BUNDLE)
#define RECORD (COLLECT | BUNDLE)
#define CONNECT (COLLECT | COMMAND | 1 << ACTION_DOCTOR)
#define ALL (~0u)

// clang-format off
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
const struct option options[OPTION_COUNT] = {
    [ACTION_COLLECT] = {"collect", "c", "TYPE", ALL,
        "Run an analysis, finalize its result and print the summary"},
    [ACTION_REPORT] = {"report", "R", "NAME", ALL, "Print a report of a result"},
    [ACTION_COMMAND] = {"command", "C", "VERB", ALL,
        "Control a running collection: stop, detach, pause, resume, mark or status. For a flight "
        "recorder also trigger or fetch"},
    [ACTION_IMPORT] = {"import", "I", "FILE", ALL,
        "Make a result from a perf.data, an agent's own recording, or a flight recorder's windows"},
    [ACTION_FINALIZE] = {"finalize", 0, 0, ALL,
        "Resolve a result's symbols again, usually with a new -search-dir"},
    [ACTION_EXPORT] = {"export", 0, "FORMAT", ALL, "Write a result for another tool"},
    [ACTION_ARCHIVE] = {"archive", 0, 0, ALL,
        "Copy the binaries and sources that a result needs into it"},
    [ACTION_VIEW] = {"view", 0, 0, ALL,
        "Serve the results in this folder to a browser, and print the address"},
    [ACTION_DOCTOR] = {"doctor", 0, 0, ALL,
        "Say what a target can measure, what it cannot, and how to change that"},
    [ACTION_BUNDLE] = {"bundle", 0, "TYPE", ALL,
        "Write a flight recorder that a board can start with no host", 1},
    [ACTION_HELP] = {"help", "h", 0, ALL, "Describe an action, an analysis or a report"},
    [ACTION_VERSION] = {"version", "V", 0, ALL, "Print the version"},

    [OPTION_RESULT_DIR] = {"result-dir", "r", "DIR", COLLECT | QUERY | COMMAND | FINALIZE | IMPORT | ARCHIVE | VIEW,
        "The result. A new one is named r@@@{at} by default, where @@@ counts up and {at} is the "
        "analysis. The default to read is the newest here, and several merge."},
    [OPTION_USER_DATA_DIR] = {"user-data-dir", 0, "DIR", COLLECT | QUERY | COMMAND | FINALIZE | IMPORT | ARCHIVE | VIEW,
        "Where results are made and looked for (the current directory)", 1},
    [OPTION_PROJECT_FILE] = {"project-file", 0, 0, (CONNECT & ~COMMAND) | REPORT | FINALIZE | IMPORT | ARCHIVE | VIEW,
        "Read sonde.ini from here or a directory above (on; -no-project-file turns it off)", 1},
    [OPTION_TARGET_SYSTEM] = {"target-system", "t", "TARGET", CONNECT,
        "Where to sample: local (the default), [ssh:][user@]host[:port], mic-native:N, "
        "serial:[user@]DEVICE[:BAUD], telnet:[user@]host[:port] or "
        "exec:COMMAND. With host-launch:HOST or mic-host-launch:N the application runs here, and "
        "both are sampled. Repeatable."},
    [OPTION_SSH_CONFIG] = {"ssh-config", 0, "FILE", CONNECT, "Read this instead of ~/.ssh/config"},
    [OPTION_IDENTITY] = {"identity", 0, "FILE", CONNECT, "Try this private key first"},
    [OPTION_ACCEPT_NEW_HOST_KEY] = {"accept-new-host-key", 0, 0, CONNECT,
        "Trust and record a host key that is not on record"},
    [OPTION_LEGACY_SSH] = {"legacy-ssh", 0, 0, CONNECT,
        "Also allow the SHA-1 and CBC algorithms that old servers need"},
    [OPTION_SUDO] = {"sudo", 0, 0, CONNECT, "Run the agent as root, through sudo"},
    [OPTION_TARGET_TMP_DIR] = {"target-tmp-dir", 0, "DIR", CONNECT,
        "Keep the agent and uploads under this directory of the target"},
    [OPTION_AGENT] = {"agent", 0, "FILE", CONNECT | BUNDLE, "Use this agent, built with your own SDK"},
    [OPTION_AGENT_CPU] = {"agent-cpu", 0, "N", RECORD, "Keep the agent on this CPU, or list of CPUs"},
    [OPTION_AGENT_PRIORITY] = {"agent-priority", 0, "N", RECORD,
        "Run the agent under SCHED_FIFO at 1 to 99, or at a nice value of -20 to -1"},
    [OPTION_RECONNECT_GRACE] = {"reconnect-grace", 0, "SECONDS", COLLECT,
        "How long a broken link may take to come back (60)"},
    [OPTION_TARGET_PID] = {"target-pid", 0, "PID", COLLECT, "Attach to this process (repeatable)"},
    [OPTION_TARGET_PROCESS] = {"target-process", 0, "NAME", RECORD,
        "Attach to the processes of this name; in offload mode to later ones too (repeatable)"},
    [OPTION_ANALYZE_SYSTEM] = {"analyze-system", 0, 0, RECORD, "Sample everything on the target"},
    [OPTION_CPU_MASK] = {"cpu-mask", 0, "LIST", RECORD, "Sample only on these CPUs, as in 2-8,10"},
    [OPTION_TRACE_MPI] = {"trace-mpi", 0, 0, COLLECT,
        "Under an MPI launcher: add .HOSTNAME to the result's name, and share it among the host's "
        "ranks"},
    [OPTION_DOWNLOAD] = {"download", 0, "FILE", COLLECT,
        "Bring this file back into the result's downloads at the end (repeatable)"},
    [OPTION_TTY] = {"tty", 0, 0, COLLECT, "Give a remote application a terminal"},
    [OPTION_START_PAUSED] = {"start-paused", 0, 0, COLLECT, "Take no samples until resumed"},
    [OPTION_RESUME_AFTER] = {"resume-after", 0, "SECONDS", COLLECT,
        "Start paused, and resume after this long"},
    [OPTION_DATA_LIMIT] = {"data-limit", 0, "MB", COLLECT,
        "Stop sampling when the recordings reach this size (1000; 0 is no limit)"},
    [OPTION_RING_BUFFER] = {"ring-buffer", 0, "SECONDS", RECORD,
        "Keep only the last seconds. A flight recorder keeps them on the target (10)."},
    [OPTION_TRIGGER] = {"trigger", 0, "KIND", RECORD,
        "Be a flight recorder, and save a window on late=[THREAD:]MS, cpu=PERCENT, rss=MB, crash, "
        "log=[FILE:]TEXT, or with manual only when asked (repeatable)", 1},
    [OPTION_TRIGGER_AFTER] = {"trigger-after", 0, "SECONDS", RECORD,
        "How long a window goes on after its trigger (1)", 1},
    [OPTION_TRIGGER_COUNT] = {"trigger-count", 0, "N", RECORD,
        "How many windows the target keeps (5)", 1},
    [OPTION_DETACH] = {"detach", 0, 0, COLLECT,
        "Return once the flight recorder runs, and leave it on the target", 1},
    [OPTION_TARGET_SAVE_DIR] = {"target-save-dir", 0, "DIR", RECORD | COMMAND,
        "Keep windows under this directory of the target, so that they survive a reboot", 1},
    [OPTION_RECORDER] = {"recorder", 0, "ID", COMMAND,
        "With -t: the flight recorder that doctor lists under this ID, in place of a result", 1},
    [OPTION_ARCH] = {"arch", 0, "ARCH", BUNDLE, "The board's architecture, as uname -m prints it", 1},
    [OPTION_UPLOAD] = {"upload", 0, "FILE", COLLECT,
        "Copy a file into a private directory on the target, where the application then starts, "
        "and use it for symbols (repeatable)"},
    [OPTION_APP_WORKING_DIR] = {"app-working-dir", 0, "DIR", RECORD, "Where the application starts"},
    [OPTION_ENV] = {"env", 0, "NAME=VALUE", RECORD,
        "Set a variable for the application (repeatable)"},
    [OPTION_DURATION] = {"duration", "d", "SECONDS", RECORD, "Stop after this long (unlimited)"},
    [OPTION_KILL_AFTER] = {"kill-after", 0, "SECONDS", RECORD,
        "Send SIGKILL to an application that has not exited this long after a stop (never)", 1},
    [OPTION_LEAVE_RUNNING] = {"leave-running", 0, 0, RECORD,
        "A stop ends only the collection, and the application gets no signal", 1},
    [OPTION_WAIT_FOR] = {"wait-for", 0, "auto|launched|all", RECORD,
        "End with the launched process, or with its last descendant. auto (the default) is the "
        "first, but follows a daemon whose launcher did little else.", 1},
    [OPTION_FOLLOW_CHILD] = {"follow-child", 0, 0, RECORD,
        "Sample child processes too (on; -no-follow-child turns it off)"},
    [OPTION_KNOB] = {"knob", "k", "NAME=VALUE", RECORD, "Set a knob of the analysis (repeatable)"},
    [OPTION_WITH] = {"with", 0, "SOURCES", RECORD, "Also record these sources of data, as in waits,heap"},
    [OPTION_SEARCH_DIR] = {"search-dir", 0, "DIR", COLLECT | COMMAND | REPORT | FINALIZE | IMPORT | ARCHIVE | VIEW,
        "Look for binaries, debug files and sources under this build tree or sysroot (repeatable)"},
    [OPTION_SOURCE_SEARCH_DIR] = {"source-search-dir", 0, "DIR", COLLECT | ARCHIVE | REPORT | VIEW,
        "Look for source files under this directory (repeatable)"},
    [OPTION_DEBUGINFOD] = {"debuginfod", 0, 0, COLLECT | COMMAND | REPORT | FINALIZE | IMPORT | ARCHIVE | VIEW,
        "Ask the servers in DEBUGINFOD_URLS for binaries and debug files"},
    [OPTION_SUMMARY] = {"summary", 0, 0, COLLECT | COMMAND | IMPORT,
        "Print the summary at the end (on; -no-summary turns it off)"},
    [OPTION_RETURN_APP_EXITCODE] = {"return-app-exitcode", 0, 0, COLLECT,
        "Exit with the application's status"},
    [OPTION_DEADLINE] = {"deadline", 0, "MS", RECORD | QUERY,
        "For latency: a cycle is late if it is longer than this (its thread's period)", 1},
    [OPTION_FAIL_ON_LATE] = {"fail-on-late", 0, 0, COLLECT | REPORT,
        "For latency: exit with 1 if any cycle was late, or if none was found", 1},

    [OPTION_FORMAT] = {"format", 0, "text|csv|json|html|xml", REPORT, "The default is text, and html is for the summary"},
    [OPTION_CSV_DELIMITER] = {"csv-delimiter", 0, "TEXT", REPORT,
        "comma (the default), tab, semicolon or any other text"},
    [OPTION_REPORT_OUTPUT] = {"report-output", 0, "FILE", QUERY,
        "Write here instead of to standard output"},
    [OPTION_OUTPUT] = {"output", "o", "FILE", QUERY | BUNDLE,
        "The same as -report-output. For bundle, the directory to write."},
    [OPTION_GROUP_BY] = {"group-by", 0, "A,B", REPORT,
        "What a row stands for (function); =? lists the choices"},
    [OPTION_FILTER] = {"filter", 0, "NAME=VALUE", QUERY,
        "Keep the samples that match, or with != those that do not. Filters are ORed within a "
        "name and ANDed across names; =? lists the names."},
    [OPTION_TIME_FILTER] = {"time-filter", 0, "BEGIN:END", QUERY,
        "Keep the samples between these seconds of the run; either may be left out. The target's clock "
        "reads like 14:03:05..14:03:09, and its kernel's log like [812.5]..[813]. trigger=N is the "
        "window of a flight recorder's Nth trigger."},
    [OPTION_CALL_STACK_MODE] = {"call-stack-mode", 0, "all|user-only|user-plus-one", QUERY,
        "all (the default); user-only charges the kernel and the C library to their callers; "
        "user-plus-one keeps the function that was called"},
    [OPTION_INLINE_MODE] = {"inline-mode", 0, "on|off", QUERY,
        "Whether inlined functions have rows of their own (on)"},
    [OPTION_METRIC] = {"metric", 0, "NAME", QUERY,
        "The figure that ranks rows, and that flame graphs and comparisons show, as in cpu-time"},
    [OPTION_COLUMN] = {"column", 0, "A,B", REPORT,
        "Keep the columns whose titles hold these, and the grouping's; =? lists them"},
    [OPTION_SORT_DESC] = {"sort-desc", "S", "COLUMN", REPORT, "Sort by these columns, largest first"},
    [OPTION_SORT_ASC] = {"sort-asc", "s", "COLUMN", REPORT, "Sort by these columns, smallest first"},
    [OPTION_SOURCE_OBJECT] = {"source-object", 0, "function=F", REPORT,
        "With hotspots: show F's source lines or, with -group-by address, its instructions"},
    [OPTION_BASELINE] = {"baseline", 0, "DIR", REPORT,
        "With hotspots or summary: compare with this result (repeatable, for repeated runs)"},
    [OPTION_FAIL_ABOVE] = {"fail-above", 0, "PERCENT", REPORT,
        "Exit with 1 if the total, a row or the elapsed time grew beyond noise by more than this "
        "share of the baseline's"},
    [OPTION_LIMIT] = {"limit", 0, "N", REPORT, "Print at most this many rows"},
    [OPTION_REPORT_KNOB] = {"report-knob", 0, "NAME=VALUE", REPORT,
        "show-issues=false leaves the findings out; bin-count=N sets the timeline's rows (30)"},

    [OPTION_PORT] = {"port", 0, "N", VIEW, "The port on 127.0.0.1 (a free one)"},
    [OPTION_BROWSER] = {"browser", 0, 0, VIEW, "Open the address in a browser, where there is a display (on)"},
    [OPTION_QUIET] = {"quiet", "q", 0, ALL, "Print no status lines, only warnings and errors"},
    [OPTION_VERBOSE] = {"verbose", "v", 0, ALL, "Say how the target was reached and symbols found"},
};
// clang-format on
