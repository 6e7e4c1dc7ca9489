"""Waits of known length, at each level of privilege."""

import contextlib
import json
import os
import re
import signal
import sqlite3
import time

import pytest

from harness import Sonde, child_of, cross_cc, needs_root, running, strip

pytestmark = needs_root

# The waiter, its object, that object's type, and the call that blocks.
WAITS = [
    ("take_global", "ledger_lock", "Mutex", "pthread_mutex_lock"),
    ("take_heap", "Mutex in take_heap", "Mutex", "pthread_mutex_lock"),
    ("take_work", "work_ready", "Condition Variable", "pthread_cond_wait"),
    ("take_table", "table_lock", "Read-Write Lock", "pthread_rwlock_rdlock"),
    ("take_ticket", "tickets", "Semaphore", "sem_wait"),
    ("meet", "meeting", "Barrier", "pthread_barrier_wait"),
    ("doze", "Sleep in doze", "Sleep", "usleep"),
    ("read_pipe", "I/O in read_pipe", "I/O", "read"),
    ("poll_nothing", "Poll in poll_nothing", "Poll", "poll"),
    ("join_all", "Join in join_all", "Join", "pthread_join"),
]


@pytest.fixture(scope="module")
def waits(workload):
    return workload("waits.c", "-O2", "-g")


def measured(done):
    """What the workload printed, summed by name."""
    sums = {}
    for name, number in re.findall(r"^([a-z_]+) ([\d.]+)$", done.stdout, re.M):
        sums[name] = sums.get(name, 0) + float(number)
    return sums


def objects(sonde, *options):
    return {row["Sync Object"]: row for row in sonde.rows("-group-by", "sync-object", *options)}


def finding_ids(sonde):
    return [finding["id"] for finding in sonde.summary()["findings"]]


def assert_waits(sonde, done, waits=WAITS, slack_s=0):
    truth, rows, stacks = measured(done), objects(sonde), sonde.stacks()
    for waiter, name, kind, call in waits:
        assert name in rows, list(rows)
        assert rows[name]["Object Type"] == kind
        expected = pytest.approx(truth[waiter], rel=0.1, abs=slack_s)
        assert float(rows[name]["Wait Time"]) == expected, name
        frames, _ = max((s for s in stacks if waiter in s[0]), key=lambda stack: stack[1])
        assert frames[-1] == call and "[truncated]" not in frames, frames


def assert_crowd(sonde, done):
    summary = sonde.summary()
    threads = sonde.rows("-group-by", "thread", "-sort-desc", "CPU Time", "-limit", 4)
    preempted = sum(float(row["Preempted Time"]) for row in threads)
    assert preempted == pytest.approx(measured(done)["crowd"], rel=0.1)
    assert sum(float(row["Wait Time"]) for row in threads) < 0.05 * preempted
    assert summary["oversubscribed_s"] > 0.6 and "oversubscribed" in finding_ids(sonde)
    assert summary["concurrency"][1]["Share"] > 55


def assert_deadlock(sonde, seconds):
    rows = objects(sonde, "-filter", "waker=[still waiting]")
    for name in "ledger_lock", "other_lock":
        assert float(rows[name]["Wait Time"]) == pytest.approx(seconds, rel=0.1)
    assert any(f[-2:] == ["lock_in_turn", "pthread_mutex_lock"] for f, _ in sonde.stacks())
    assert finding_ids(sonde).count("never-woken") == 2


@pytest.fixture(scope="module")
def result(tmp_path_factory, cache, waits):
    sonde = Sonde(tmp_path_factory.mktemp("waits"), cache)
    sonde.done = sonde("collect", "locksandwaits", waits)
    return sonde


def test_each_kind_of_wait(result):
    assert result.results() == ["r000tr"]
    assert_waits(result, result.done)
    assert objects(result)["ledger_lock"]["Wait Count"] == "1"
    [row] = result.rows("-group-by", "waker", "-filter", "sync-object=ledger_lock")
    main = result.rows("-group-by", "thread", "-filter", "sync-object=Join in join_all")[0]
    assert row["Waker"] == main["Thread"]
    summary = result.summary()
    assert summary["top_waits"][0]["Sync Object"] == "Sleep in doze_longer"
    assert summary["concurrency"][0]["Share"] > 95 and "lock-contention" in finding_ids(result)
    assert "sampling-interval" in result("-help", "collect", "threading").stdout


def test_a_long_wait_is_divided_in_time(result):
    only = ["-filter", "sync-object=Sleep in doze_longer"]
    [row] = result.rows(*only, "-time-filter", "0.2:0.3")
    assert float(row["Wait Time"]) == pytest.approx(0.1, abs=1e-5)
    bins = [float(row["Wait Time"]) for row in result.rows(*only, report="timeline")]
    assert sum(bins) == pytest.approx(float(result.rows(*only)[0]["Wait Time"]), abs=1e-4)
    assert bins[15] == pytest.approx(0.03, rel=0.1)


def test_every_report_and_export_agrees(result, tmp_path):
    total = result.summary()["wait_s"]
    for report, column in (
        ("hotspots", "Wait Time"),
        ("top-down", "Wait Time:Self"),
        ("affinity", "Wait Time"),
    ):
        rows = result.rows(report=report)
        assert sum(float(row[column]) for row in rows) == pytest.approx(total, abs=1e-3)
    for report in "callstacks", "gprof-cc":
        assert "take_global" in result("report", report).stdout
    assert "Wait" not in result("report", "hw-events").stdout
    assert sum(count for _, count in result.stacks()) == pytest.approx(1000 * total, abs=10)
    assert "Wait Time" in result("export", "flamegraph").stdout
    assert "CPU Time" in result("export", "flamegraph", "-metric", "cpu time").stdout
    assert "wait-time" in result("export", "folded", "-metric", "wiat-time", status=2).stderr
    result("export", "sqlite", "-o", tmp_path / "db")
    with contextlib.closing(sqlite3.connect(tmp_path / "db")) as database:
        [(nanoseconds,)] = database.execute(
            "SELECT sum(weight) FROM samples JOIN metrics ON metrics.id = metric"
            " WHERE name = 'Wait Time' AND sync_object = 'ledger_lock'"
        )
    wait_s = float(objects(result)["ledger_lock"]["Wait Time"])
    assert nanoseconds / 1e9 == pytest.approx(wait_s, abs=1e-6)
    events = json.loads(result("export", "trace").stdout)["traceEvents"]
    begin, end = (event["ts"] for event in events if event["name"] == "ledger_lock")
    assert end - begin == pytest.approx(nanoseconds / 1e3, abs=2)


@pytest.mark.parametrize("flags, sampler", [("-O2 -static", "perf"), ("-O0", "ptrace")])
def test_other_builds_and_samplers(sonde, workload, flags, sampler):
    program = workload("waits.c", "-g", *flags.split())
    assert_waits(sonde, sonde("collect", "threading", "-knob", f"sampler={sampler}", program))
    assert ("estimated-waits" in finding_ids(sonde)) == (sampler == "ptrace")


def test_polling_times_the_first_and_last_wait_of_a_thread(sonde, workload):
    """Each end of a wait is seen at the next tick, which is 3.5 ms more or less late."""
    program = workload("waits.c", "-g", "-O0")
    done = sonde("collect", "threading", "-knob", "sampler=ptrace", program, "relay")
    truth, rows = measured(done), objects(sonde)
    for name in "doze_first", "doze_last":
        expected = pytest.approx(truth[name], abs=4.5 * 0.0035 * (2 * 30) ** 0.5)
        assert float(rows[f"Sleep in {name}"]["Wait Time"]) == expected, name


@pytest.mark.parametrize("sampler", ["perf", "ptrace"])
def test_oversubscription(sonde, waits, sampler):
    command = ["taskset", "-c", "0", waits, "crowd"]
    assert_crowd(sonde, sonde("collect", "threading", "-knob", f"sampler={sampler}", *command))


def test_an_old_kernel_shows_no_preempted_time(sonde, waits):
    """Nothing preempts one real-time process by another, so only the version speaks."""
    old = "exec:setarch --uname-2.6 taskset -c 0"
    sonde("collect", "threading", "-t", f"{old} chrt -f 50 sh", "sleep", 0.2)
    assert sonde.summary()["preempted_s"] is None
    assert "before Linux 4.17" in sonde("report", "summary").stdout
    sonde("collect", "threading", "-t", f"{old} sh", waits, "crowd")
    assert sonde.summary()["preempted_s"] > 1


def test_spinning(sonde, waits):
    done = sonde("collect", "threading", waits, "spin")
    summary = sonde.summary()
    assert summary["spin_s"] == pytest.approx(measured(done)["spin"], rel=0.1)
    assert summary["effective_utilization_percent"] < 5 and "spinning" in finding_ids(sonde)


def test_a_deadlock_that_is_interrupted(sonde, waits):
    sonde("collect", "threading", "-d", 0.6, waits, "deadlock")
    assert_deadlock(sonde, 0.6)


@pytest.mark.parametrize("sampler", ["perf", "ptrace"])
def test_threads_that_were_blocked_before_the_attach(sonde, waits, sampler):
    with running(waits, "deadlock") as stuck:
        stuck.stdout.readline()
        sonde(
            "collect", "threading", "-k", f"sampler={sampler}", "-target-pid", stuck.pid, "-d", 0.6
        )
        assert stuck.poll() is None
    assert_deadlock(sonde, 0.6)


def test_a_pause_is_not_waiting(sonde, waits):
    sonde("collect", "threading", "-resume-after", 0.4, "-d", 1, waits, "deadlock")
    summary = sonde.summary()
    assert_deadlock(sonde, summary["elapsed_s"] - summary["paused_s"])


def test_a_flood_of_switches_is_counted(sonde, waits):
    done = sonde("collect", "threading", waits, "rally", 1.5, 0.00001)
    summary = sonde.summary()
    assert measured(done)["rally"] > 10000
    assert summary["targets"][0]["agent_peak_rss_bytes"] < 16 << 20
    assert (sonde.cwd / "r000tr" / "0.prof").stat().st_size < 24 * summary["wait_count"]
    # CPU time will not do for the rest: the kernel's count includes part of each wake-up.
    sonde("export", "sqlite", "-time-filter", "0.5:1", "-o", "db")
    with contextlib.closing(sqlite3.connect(sonde.cwd / "db")) as database:
        query = "SELECT sum(end_ns - start_ns) FROM thread_states WHERE state = 'running'"
        [(running_ns,)] = database.execute(query)
    part = sonde.summary("-time-filter", "0.5:1")
    assert part["wait_s"] + part["preempted_s"] + running_ns / 1e9 == pytest.approx(1.5, rel=0.01)


@pytest.mark.alone
@pytest.mark.parametrize("steps, seconds", [(2, 1.2), pytest.param(31, 12, marks=pytest.mark.full)])
def test_sampled_stacks_are_unbiased(sonde, workload, steps, seconds):
    """sonde takes a stack at every 31st switch, so a loop of 31 steps could keep step with it."""
    program = workload("flood.c", "-O2", "-g", "-D_GNU_SOURCE")
    truth = measured(sonde("collect", "threading", program, steps, seconds))
    if truth["switches"] < 27000 * seconds:
        pytest.skip("this machine switches too slowly for stacks to be sampled")
    summary, rows = sonde.summary(), objects(sonde)
    assert summary["lost_samples"] < truth["switches"] / 50
    assert "collect latency" in sonde("report", "latency", status=None).stderr
    assert "sampled-waits" in finding_ids(sonde)
    quick, slow = (int(rows[name]["Wait Count"]) for name in ("quick", "slow"))
    count = truth["quick"] + truth["slow"]
    assert summary["samples"] < 1.5 * count and 0.7 * count < quick + slow < 1.01 * count
    # The loop of 31 steps gives one independent sample with each shift, some 70 in all.
    share = pytest.approx(truth["quick"] / count, abs=0.08 if steps == 2 else 0.25)
    assert quick / (quick + slow) == share
    # The partner works for 30 us in each slow wait.
    quick_s, slow_s = (float(rows[name]["Wait Time"]) for name in ("quick", "slow"))
    assert slow_s / slow - quick_s / quick > 10e-6
    assert float(rows["Sleep in rest"]["Wait Time"]) >= 0.099


def test_pythons_threads_queue_for_its_lock(sonde):
    script = (
        "import threading\n"
        "def count():\n"
        "    for _ in range(10000000): pass\n"
        "for _ in range(3): threading.Thread(target=count).start()"
    )
    sonde("collect", "threading", "/usr/bin/python3", "-c", script)
    gil = objects(sonde)["Python's GIL"]
    # While one counts, the two others are not running.
    assert gil["Object Type"] == "Mutex" and float(gil["Wait Time"]) > sonde.summary()["cpu_s"] / 4


@pytest.mark.alone
@pytest.mark.parametrize("work_s, stall_s", [(0.00005, 0.3), (0.00001, 1.5)])
def test_what_a_stalled_agent_drops_is_reported(sonde, waits, work_s, stall_s):
    """The second is a flood, in which only one stack in 31 is there to be lost."""
    process = sonde.start("collect", "threading", waits, "rally", stall_s + 0.5, work_s)
    sonde.await_state("running")
    agent = child_of(process.pid)
    os.kill(agent, signal.SIGSTOP)
    time.sleep(stall_s)
    os.kill(agent, signal.SIGCONT)
    process.communicate()
    summary = sonde.summary()
    assert summary["lost_samples"] > 1000 and "lost-in-ring" in finding_ids(sonde)
    assert "unplaced-waits" in finding_ids(sonde)


def test_a_cpu_mask_is_refused(sonde):
    assert "taskset" in sonde("collect", "threading", "-cpu-mask", 0, "true", status=2).stderr


@pytest.fixture(params=["arm64", "armhf"])
def on_board(request, sonde, boards, workload, tmp_path):
    """The board, the options for symbols, and the stripped program there."""
    board = boards(request.param)
    program = workload("waits.c", "-O2", "-g", cc=cross_cc(request.param))
    there = board.put(strip(program, tmp_path / "waits"), "/tmp/waits")
    # Fetching the C library would keep the emulated CPUs busy in the middle of a measurement.
    sonde("collect", "threading", *board.options, "sleep", "0.1")
    return board, ["-search-dir", program], there


def test_on_boards(sonde, on_board):
    board, symbols, program = on_board
    collect = ["collect", "threading", *board.options, *symbols, "-knob", "sampling-interval=4"]
    assert_waits(sonde, sonde(*collect, program))
    assert sonde.summary()["targets"][0]["sees_wakers"]
    assert_crowd(sonde, sonde(*collect, "taskset", "1", program, "crowd"))
    pid = board.run(
        f"{program} deadlock >/tmp/stuck 2>&1 & until [ -s /tmp/stuck ]; do :; done; echo $!"
    )
    try:
        sonde(*collect, "-target-pid", pid.strip(), "-d", 1)
    finally:
        board.run(f"kill {pid.strip()}; rm /tmp/stuck")
    assert_deadlock(sonde, sonde.summary()["elapsed_s"])


@pytest.mark.parametrize(
    "level, source", [(2, "context switches, with polled stacks"), (3, "polling")]
)
@pytest.mark.full_after(1)
def test_without_privileges(sonde, on_board, level, source):
    board, symbols, program = on_board
    with board.setting("kernel.perf_event_paranoid", level):
        # An emulated CPU can take over 0.1 s for one round of polling, so the waits are long.
        options = [*board.options_for("user"), *symbols]
        done = sonde("collect", "threading", *options, program, "slowly" * (level == 3))
    # On arm64 that one waits in a function without a frame, whose caller is only in a register.
    placed = [wait for wait in WAITS if wait[0] != "take_table"]
    assert_waits(sonde, done, placed, slack_s=0.3 if level == 3 else 0)
    assert any(name.startswith("table_lock") for name in objects(sonde))
    assert sonde.summary()["targets"][0]["wait_source"] == source
    assert "estimated-waits" in finding_ids(sonde)


@pytest.mark.parametrize("arch", ["riscv64", "mipsel", "s390x"])
def test_on_other_boards(sonde, boards, workload, arch):
    program = workload("waits.c", "-O2", "-g", cc=cross_cc(arch))
    sonde("collect", "threading", *boards(arch).options, "-upload", program, "./waits")
    rows = objects(sonde)
    assert (
        float(rows["ledger_lock"]["Wait Time"]) > 0.3
        and rows["ledger_lock"]["Object Type"] == "Mutex"
    )
    assert float(rows["Sleep in doze"]["Wait Time"]) == pytest.approx(0.3, rel=0.1)


def test_a_call_that_waits_and_runs_has_one_row(sonde):
    script = "import time\nfor _ in range(3000): time.sleep(1e-5)"
    knobs = "-k", "runtimes=none", "-k", "sampling-interval=0.1"
    sonde("collect", "threading", *knobs, "/usr/bin/python3", "-c", script)
    rows = sonde.rows("-call-stack-mode", "user-plus-one", "-inline-mode", "off")
    [row] = [row for row in rows if row["Function"] == "clock_nanosleep"]
    assert float(row["Wait Time"]) > 0 and int(row["Start Address"], 16)
