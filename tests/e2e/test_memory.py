"""Known leaks, peaks and churn, and a probe that changes nothing."""

import collections
import json
import os
import shutil
import signal
import sqlite3
import subprocess

import pytest

from harness import Sonde, child_of, cross_cc, i386_flags, needs_root, running, strip

MIB = 1 << 20
COLLECT = ["collect", "memory-consumption"]
EVERY_BLOCK = ["-knob", "mem-object-size-min-thres=1"]
JEMALLOC = "/usr/lib/x86_64-linux-gnu/libjemalloc.so.2"
SIZES = ["Allocation Size", "Deallocation Size", "Allocations", "Live at Peak", "Live at Exit"]


@pytest.fixture(scope="module")
def heap(workload):
    return workload("heap.c", "-O2", "-g")


def figures(sonde, *options):
    return {row["Function"]: [int(row[size]) for size in SIZES] for row in sonde.rows(*options)}


def churned(rounds):
    return sum(100 + number % 201 for number in range(rounds))


def assert_known_heap(sonde, rounds=200000):
    rows, summary = figures(sonde), sonde.summary()
    expected = {
        "leak": [3 * MIB, 0, 3072, 0, 3 * MIB],
        "peak": [16e6, 16e6, 4000, 16e6, 0],
        "churn": [churned(rounds), churned(rounds), rounds, 0, 0],
    }
    for name, sizes in expected.items():
        assert rows[name] == pytest.approx(sizes, rel=0.05), name
    totals = [summary[key] for key in ("allocated_bytes", "allocations", "live_at_exit_bytes")]
    assert totals == [3 * MIB + 16_000_000 + churned(rounds), 7072 + rounds, 3 * MIB]
    assert summary["peak_heap_bytes"] == 16_000_000
    assert all(
        f[-2] == "main" or "churn_and_leak" in f for f, _ in sonde.stacks() if f[-1] in expected
    )
    assert all("[truncated]" not in frames for frames, _ in sonde.stacks())


def assert_forms(sonde, *options):
    rows = figures(sonde, *options)
    assert rows["each_form"][:3] == [36000, 36000, 8]
    assert rows["mappings"] == [12 * MIB, 5 * MIB, 2, 11 * MIB, 7 * MIB]


@pytest.fixture(scope="module")
def result(tmp_path_factory, cache, heap):
    sonde = Sonde(tmp_path_factory.mktemp("heap"), cache)
    sonde(*COLLECT, heap)
    return sonde


def test_leak_peak_and_churn(result):
    assert_known_heap(result)
    assert result.results() == ["r000mc"] and list(result.findings()) == ["live-at-exit"]
    assert result.summary()["samples"] < 20000
    assert result.summary()["peak_rss_bytes"] == pytest.approx(17.5e6, rel=0.1)
    assert list(result.rows()[0])[:4] == ["Function", *SIZES[:3]]


def test_reports_and_exports(result):
    bins = result.rows(report="timeline")
    assert max(int(row["Heap Size"]) for row in bins) == 16_000_000
    assert max(int(row["Resident Size"]) for row in bins) == pytest.approx(17.5e6, rel=0.1)
    assert int(bins[-1]["Heap Size"]) < 4 * MIB
    total = result.summary()["allocated_bytes"]
    assert sum(int(row["Allocation Size"]) for row in bins) == total
    assert sum(count for _, count in result.stacks()) == total
    [(frames, count)] = result.stacks("-metric", "live-at-exit")
    assert (frames[-1], count) == ("leak", 3 * MIB)
    lines = result.rows("-source-object", "function=leak")
    assert "malloc(1024)" in max(lines, key=lambda row: int(row["Live at Exit"]))["Source"]
    events = json.loads(result("export", "trace").stdout)["traceEvents"]
    assert max(e["args"]["bytes"] for e in events if e["name"] == "Heap Size") == 16_000_000
    result("export", "pprof", "-o", "out.pb.gz")
    command = ["go", "tool", "pprof", "-top", "-unit=byte", result.cwd / "out.pb.gz"]
    assert f"of {total}B total" in subprocess.check_output(command, text=True)


@pytest.mark.alone
def test_steady_allocation_has_no_bursts(sonde, heap):
    """A stall makes a true gap and burst, so most bins are judged, not all."""
    sonde("collect", "memory-consumption", heap, "steady")
    bins = sonde.rows("-report-knob", "bin-count=100", report="timeline")
    due = 1e8 * (float(bins[0]["End Time"]) - float(bins[0]["Start Time"]))
    assert sum(0.7 < int(row["Allocation Size"]) / due < 1.3 for row in bins) > 60


@pytest.mark.alone
def test_starting_a_program_does_not_double_the_resident_size(sonde, heap):
    sonde("collect", "memory-consumption", heap, "helpers")
    most = max(int(row["Resident Size"]) for row in sonde.rows(report="timeline"))
    assert 72 * MIB < most < 90 * MIB


def test_every_block(sonde, heap):
    sonde(*COLLECT, *EVERY_BLOCK, heap, "all", 20000)
    assert figures(sonde)["churn"] == [churned(20000), churned(20000), 20000, 0, 0]
    assert figures(sonde)["peak"] == [16e6, 16e6, 4000, 16e6, 0]


@pytest.mark.parametrize(
    "cc, flags, options",
    [
        ("gcc", "-O0 -no-pie", []),
        ("musl-gcc", "-O2", []),
        (cross_cc("i386"), "-O2", []),
        ("gcc", "-O2", ["-env", f"LD_PRELOAD={JEMALLOC}"]),
        ("gcc", "-O2", ["-knob", "sampler=ptrace"]),
    ],
    ids=["glibc", "musl", "i386", "jemalloc", "ptrace"],
)
def test_threads_fork_and_exec(sonde, workload, cc, flags, options):
    if cc == cross_cc("i386"):
        flags += " " + i386_flags()[0]
    sonde(*COLLECT, *options, workload("heap.c", "-g", *flags.split(), cc=cc), "family", 30000)
    assert_forms(sonde)
    rows = figures(sonde)
    assert rows["leak"][4] == pytest.approx(9 * MIB, rel=0.05)
    assert rows["churn"][2] == pytest.approx(90000, rel=0.05)
    assert (rows["in_child"], rows["family"][1]) == ([MIB, 0, 1, MIB, MIB], 0)
    assert "no-probe" not in sonde.findings()


@pytest.mark.parametrize(
    "options", [[], ["-env", f"LD_PRELOAD={JEMALLOC}"]], ids=["glibc", "jemalloc"]
)
def test_operators(sonde, workload, options):
    program = workload("heap.cpp", "-O2", "-g", cc="g++")
    assert sonde(*COLLECT, *options, program).stdout.startswith("caught\n")
    assert figures(sonde)["each_operator"] == [16048, 11048, 5, 5000, 5000]
    assert figures(sonde, "-call-stack-mode", "user-only")["fill_vector"][0] == 3 * MIB


def test_a_plugin_keeps_its_own_operators(sonde, heap, workload):
    plugin = workload("heap.cpp", "-DPLUGIN", "-shared", "-fPIC", cc="g++", name="plugin.so")
    sonde(*COLLECT, "-return-app-exitcode", heap, "plugin", plugin)


def test_other_routes_to_the_allocator(sonde, workload):
    plugin = workload("deep.c", "-O2", "-g", "-shared", "-fPIC", name="deep.so")
    sonde(*COLLECT, workload("deep.c", "-O2", "-g"), plugin)
    rows = figures(sonde)
    assert rows["give"][0] == pytest.approx(20e6, rel=0.05) and rows["give"][4] == 0
    assert rows["keep"][4] == pytest.approx(1e6, rel=0.01)


@pytest.mark.parametrize(
    "script",
    [
        'LD_PRELOAD=libm.so.6 exec "$1"',
        'unset LD_PRELOAD; env -i "$1"',
        '[ "$LD_PRELOAD" = libm.so.6 ] || LD_PRELOAD=libm.so.6 exec sh "$0" "$1"; "$1"',
        """/usr/bin/python3 -Sc 'import os, sys
os.waitpid(os.posix_spawn(sys.argv[1], sys.argv[1:], {}), 0)' "$1" """,
    ],
    ids=["anew", "cleared", "checked", "spawned"],
)
def test_a_start_script_that_changes_the_variables(sonde, heap, script):
    (sonde.cwd / "start").write_text(script)
    assert not sonde(*COLLECT, "-q", "sh", "start", heap).stderr
    assert figures(sonde)["leak"][4] == pytest.approx(3 * MIB, rel=0.05)
    assert "no-probe" not in sonde.findings()


def test_no_stack_holds_or_frees_more_than_it_allocated(sonde):
    sonde(*COLLECT, "/usr/bin/python3", "-c", "import json, decimal; json.dumps([*range(99999)])")
    sonde("export", "sqlite", "-o", "all.db")
    sizes = collections.defaultdict(collections.Counter)
    query = "select stack, name, weight from samples join metrics on metric = metrics.id"
    for stack, name, weight in sqlite3.connect(sonde.cwd / "all.db").execute(query):
        sizes[stack][name] += weight
    assert len(sizes) > 100
    for size in sizes.values():
        assert size["Live at Peak"] <= size["Allocation Size"]
        assert size["Deallocation Size"] + size["Live at Exit"] == size["Allocation Size"]


def test_totals_survive_a_kill_and_closed_descriptors(sonde, anywhere, heap):
    sonde(*COLLECT, *anywhere, heap, "killed")
    assert_known_heap(sonde)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.full_after(1)
def test_the_application_outlasts_the_agent(sonde, heap, number):
    process = sonde.start(*COLLECT, "-q", "-no-summary", heap, "outlast", 3072)
    assert process.stdout.readline() == "ready\n"
    agent = child_of(process.pid)
    os.kill(agent, number)
    print(file=process.stdin, flush=True)
    assert process.stdout.readline() == "done\n"
    if number == signal.SIGSTOP:
        os.kill(agent, signal.SIGCONT)
    assert "ld.so" not in process.communicate()[1]
    assert ("probe-drops" if number == signal.SIGSTOP else "incomplete") in sonde.findings()


def assert_fallback(sonde):
    summary = sonde.summary()
    assert "no-probe" in sonde.findings() and summary["allocated_bytes"] is None
    assert summary["peak_rss_bytes"] > 16e6
    assert sonde.rows()[0]["Allocation Size"] == ""
    assert (
        "was not measured" in sonde("export", "folded", "-metric", "allocations", status=1).stderr
    )


@pytest.mark.full
@pytest.mark.alone
@needs_root
def test_a_scripts_page_faults_in_all(sonde, workload):
    program = workload("split.c", "-O2", "-static")
    command = "sh", "-c", f"for i in $(seq 60); do {program} plain 0; done"
    counted = subprocess.run(
        ["perf", "stat", "-x,", "-e", "page-faults", *command], capture_output=True, text=True
    )
    sonde(*COLLECT, *command)
    assert sonde.summary()["page_faults"] == pytest.approx(
        int(counted.stderr.split(",")[0]), rel=0.1
    )


@pytest.mark.alone
@needs_root
@pytest.mark.parametrize("script", ["{}", "({}); true"])
def test_page_faults_that_fill_no_period_are_counted(sonde, workload, script):
    """Each child has about one period of them, and is static, so it gets no probe. The children of
    a subshell take over its unfinished period."""
    command = [workload("split.c", "-O2", "-static"), "plain", "0"]
    perf = ["perf", "stat", "-x,", "-e", "page-faults", *command]
    runs = [subprocess.run(perf, capture_output=True, text=True) for _ in range(10)]
    counted = sum(int(run.stderr.split(",")[0]) for run in runs) / len(runs)
    loop = f"for i in $(seq 60); do {command[0]} plain 0; done"
    sonde(*COLLECT, "sh", "-c", script.format(loop))
    rows = sonde.rows("-group-by", "process", "-filter", f"process={command[0].name}")
    faults = sum(int(row["Page Faults"]) for row in rows)
    assert faults == pytest.approx(60 * counted, rel=0.1)


@pytest.mark.alone
def test_a_static_program_gets_page_faults(sonde, workload):
    """Its faults fill a ring within milliseconds, so the agent needs a free CPU."""
    sonde(*COLLECT, workload("heap.c", "-O2", "-g", "-static"))
    assert_fallback(sonde)
    faults = sum(count for frames, count in sonde.stacks() if "peak" in frames)
    assert faults == pytest.approx(16e6 / os.sysconf("SC_PAGESIZE"), rel=0.1)


@needs_root
def test_a_program_attached_without_perf_events_gets_its_size(sonde):
    script = "big = b'x' * 20_000_000; print(flush=True); input()"
    with running("/usr/bin/python3", "-c", script) as process:
        process.stdout.readline()
        sonde(*COLLECT, "-knob", "sampler=ptrace", "-target-pid", process.pid, "-d", 0.2)
    summary = sonde.summary()
    assert "no-probe" in sonde.findings() and summary["allocated_bytes"] is None
    assert summary["peak_rss_bytes"] > 20e6


def test_calls_that_fail_and_a_block_just_before_exec(sonde, heap):
    sonde(*COLLECT, heap, "refused")
    rows = figures(sonde, "-filter", "process=heap")
    assert rows["main"] == [8 * MIB + 50, 0, 2, 8 * MIB + 50, 8 * MIB + 50]
    assert rows["fail_to_grow"] == [3 * MIB, 0, 1, 3 * MIB, 3 * MIB]
    assert rows["before_exec"] == [5 * MIB, 0, 1, 5 * MIB, 5 * MIB]
    assert rows["leak"] == [1024, 0, 1, 1024, 1024]


def test_the_peak_size_leaves_out_only_what_the_probe_had_then(sonde, heap):
    """The probe's ring fills right after the peak, and takes 2 MiB."""
    sonde(*COLLECT, *EVERY_BLOCK, heap, "spike", 20000)
    assert 16.5 * MIB < sonde.summary()["peak_rss_bytes"] < 18.5 * MIB


@needs_root
@pytest.mark.parametrize("later_mb", [0, 150])
def test_a_peak_from_before_the_attach_does_not_count(sonde, later_mb):
    script = "b'x' * 100_000_000; print(flush=True); input()\n"
    script += f"b'x' * {later_mb}_000_000; print(flush=True); input()"
    with running("/usr/bin/python3", "-c", script) as process:
        process.stdout.readline()
        sonde.start(*COLLECT, "-knob", "sampler=ptrace", "-r", "r", "-target-pid", process.pid)
        sonde.await_state("running")
        process.stdin.write(b"\n")
        process.stdin.flush()
        process.stdout.readline()
        sonde("command", "stop")
    assert 3 < sonde.summary()["peak_rss_bytes"] / 1e6 - later_mb < 20


def test_polled_page_faults_are_not_charged_to_later_code(sonde, heap):
    sonde(*COLLECT, "-knob", "sampler=ptrace", heap, "all", 3000000)
    faults = {row["Function"]: int(row["Page Faults"]) for row in sonde.rows()}
    assert [name for name, count in faults.items() if count] == ["[unsampled]"]


def test_reports_leave_out_what_lacks_the_chosen_metric(sonde, heap):
    sonde(*COLLECT, heap)
    options = ["-metric", "live-at-exit"]
    assert {row["Function"] for row in sonde.rows(*options, report="callstacks")} == {"leak", ""}
    for report in "callstacks", "hotspots", "top-down":
        done = sonde("report", report, *options, "-filter", "function=peak", "-format", "json")
        assert json.loads(done.stdout) == [] and "Live at Exit is 0" in done.stderr


@needs_root
@pytest.mark.parametrize("preload", ["", "libm.so.6"])
def test_a_child_that_may_not_read_the_probe_gets_no_warning(sonde, tmp_path, preload):
    options = ["-t", "exec:sh", "-target-tmp-dir", tmp_path, "-env", f"LD_PRELOAD={preload}"]
    child = ["sh", "-c", 'echo "[$LD_PRELOAD]"']
    done = sonde(*COLLECT, *options, "setpriv", "--reuid", 65534, *child)
    assert "ld.so" not in done.stderr and done.stdout.startswith(f"[{preload}]\n")
    assert "no-probe" in sonde.findings()


def test_a_shell_and_python_are_unchanged(sonde):
    script = (
        "for i in 1 2 3; do python3 -c 'import ssl, json; print(json.dumps([1]))'; done | sort -u"
    )
    done = sonde(*COLLECT, "-q", "-no-summary", "-env", "PATH=/usr/bin:/bin", "bash", "-c", script)
    assert (done.stdout, done.stderr) == ("[1]\n", "")
    assert sonde.summary()["allocations"] > 10000 and "no-probe" not in sonde.findings()


@pytest.mark.parametrize("arch", ["arm64", "armhf", "riscv64", "mipsel", "s390x"])
def test_on_boards(sonde, boards, workload, tmp_path, arch):
    board = boards(arch)
    program = workload("heap.c", "-O2", "-g", cc=cross_cc(arch))
    there = board.put(strip(program, tmp_path / "heap"), "/tmp/heap")
    sonde(*COLLECT, *board.options, "-search-dir", program, there, "all", 30000)
    assert_known_heap(sonde, 30000)
    if arch.startswith("arm"):
        sonde(*COLLECT, *board.options_for("user"), "-search-dir", program, there, "family", 3072)
        assert_forms(sonde)


@pytest.mark.parametrize(
    "start",
    [
        "os.execv(path, [path])",
        "os.execve(path, [path], {})",
        "os.execve(os.open(path, os.O_RDONLY), [path], os.environ)",
        "os.execv(script, [script])",
        "os.execvp('env', ['env', name])",
        "os.waitpid(os.posix_spawnp(name, [name], os.environ), 0)",
        "os.system(name)",
    ],
)
def test_a_child_of_another_word_size_gets_no_warning(sonde, tmp_path, start):
    (tmp_path / "narrow.c").write_text('#include <stdio.h>\nint main(void) { puts("narrow"); }')
    compiler = [*cross_cc("i386"), *i386_flags()]
    subprocess.run([*compiler, "narrow.c", "-o", "narrow"], cwd=tmp_path, check=True)
    (tmp_path / "script").write_text(f"#! {tmp_path}/narrow -x\n")
    (tmp_path / "script").chmod(0o755)
    script = f"""import os
name, path, script = 'narrow', '{tmp_path}/narrow', '{tmp_path}/script'
os.environ['PATH'] = '/usr/bin::{tmp_path}'
{start}"""
    done = sonde(*COLLECT, "/usr/bin/python3", "-S", "-c", script)
    assert "ld.so" not in done.stderr and done.stdout.startswith("narrow\n")


@pytest.mark.parametrize(
    "start", ["os.execv(me, words)", "os.waitpid(os.posix_spawn(me, words, os.environ), 0)"]
)
def test_a_program_that_starts_itself_keeps_its_lock_on_itself(sonde, tmp_path, start):
    shutil.copy("/bin/cat", tmp_path / "me")
    script = f"""import fcntl, os
me = '{tmp_path}/me'
words = [me, '/proc/locks']
fd = os.open(me, os.O_RDONLY)
os.set_inheritable(fd, True)
fcntl.lockf(fd, fcntl.LOCK_SH)
{start}"""
    done = sonde(*COLLECT, "/usr/bin/python3", "-S", "-c", script)
    assert f":{(tmp_path / 'me').stat().st_ino} 0 EOF" in done.stdout
