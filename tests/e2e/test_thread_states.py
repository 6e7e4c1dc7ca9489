"""The table of thread states, and what comes from it."""

import collections
import contextlib
import json
import random
import re
import sqlite3
import subprocess

import pytest

from harness import BUILD, Sonde, needs_root

pytestmark = needs_root


@pytest.fixture(scope="module")
def rally(workload, tmp_path_factory, cache):
    """Two threads pass a turn to and fro."""
    sonde = Sonde(tmp_path_factory.mktemp("rally"), cache)
    sonde("collect", "threading", "-r", "r", workload("waits.c", "-O2", "-g"), "rally", 1, 0.0001)
    sonde("export", "sqlite", "-r", "r", "-o", "db")
    return sonde


def select(sonde, query, *values):
    with contextlib.closing(sqlite3.connect(sonde.cwd / "db")) as database:
        return database.execute(query, values).fetchall()


def states_by_tid(sonde):
    states = collections.defaultdict(list)
    query = "SELECT tid, start_ns, end_ns, state FROM thread_states JOIN threads ON id = thread"
    for tid, *state in select(sonde, f"{query} ORDER BY 2, 3"):
        states[tid].append(state)
    return states


def test_each_thread_is_in_one_state_at_a_time(rally):
    states = states_by_tid(rally)
    assert len(states) == 3 and sum(map(len, states.values())) > 3 * 4096
    for rows in states.values():
        assert all(abs(after[0] - before[1]) <= 1000 for before, after in zip(rows, rows[1:]))


def test_states_agree_with_perf_sched(sonde, workload):
    """The turns are long beside a switch, which perf counts as running and sonde as ready."""
    program = workload("waits.c", "-O2", "-g")
    mounted = ["unshare", "-m", "sh", "-c", 'mount -t tracefs t /sys/kernel/tracing; exec "$@"']
    record = "sh perf record -qao perf.data -e sched:sched_switch,sched:sched_wakeup --".split()
    collect = [BUILD / "sonde", "collect", "threading", program, "rally", "1", "0.02"]
    subprocess.run([*mounted, *record, *collect], cwd=sonde.cwd, env=sonde.env, check=True)
    sonde("export", "sqlite", "-o", "db")
    timehist = "perf sched timehist -i perf.data".split()
    text = subprocess.check_output(timehist, cwd=sonde.cwd, text=True)
    lines = re.findall(r"waits\[(\d+)/\d+\] +([\d.]+) +([\d.]+) +([\d.]+)", text)
    players = {int(line[0]) for line in lines}
    assert len(players) == 2
    for tid in players:
        own = [[float(ms) * 1e6 for ms in line[1:]] for line in lines if int(line[0]) == tid]
        off_ns, _, running_ns = map(sum, zip(*own))
        runs = [row for row in states_by_tid(sonde)[tid] if row[2] == "running"]
        # perf does not know whose the last turn is, which ends with the thread.
        until_ns = runs[0][0] + off_ns + running_ns
        ran_ns = sum(max(min(end_ns, until_ns) - start_ns, 0) for start_ns, end_ns, _ in runs)
        assert running_ns > 0.4e9 and off_ns > 0.4e9
        assert ran_ns == pytest.approx(running_ns, rel=0.01)


def test_any_range_of_time_has_just_its_waits(rally):
    rows = [row for rows in states_by_tid(rally).values() for row in rows if row[2] == "blocked"]
    chance = random.Random(1)
    for length_us in 30, 700, 10000, 400000, 2000000:
        first_us = chance.randrange(900000)
        begin_ns, end_ns = 1000 * first_us, 1000 * (first_us + length_us)
        summary = rally.summary("-r", "r", "-time-filter", f"{begin_ns / 1e9}:{end_ns / 1e9}")
        waited_ns = sum(max(min(end, end_ns) - max(start, begin_ns), 0) for start, end, _ in rows)
        assert summary["wait_s"] == pytest.approx(waited_ns / 1e9, rel=1e-3, abs=1e-6)
        assert summary["wait_count"] == sum(begin_ns <= end < end_ns for _, end, _ in rows)


def test_concurrency_follows_the_selection(rally):
    def figures(*options):
        summary = rally.summary("-r", "r", *options)
        return [summary["oversubscribed_s"], *(row["Time"] for row in summary["concurrency"])]

    halves = [figures("-time-filter", times) for times in (":0.4", "0.4:")]
    assert sum(halves[0][1:]) == pytest.approx(0.4, abs=1e-6)
    # The whole run's figures begin with the application's exec.
    whole, joined = figures(), [sum(pair) for pair in zip(*halves)]
    assert joined[:1] + joined[2:] == pytest.approx(whole[:1] + whole[2:], abs=2e-3)
    for tid, rows in states_by_tid(rally).items():
        ready_s, _, running_s, *more = figures("-filter", f"thread={tid}")
        for state, seconds in ("ready", ready_s), ("running", running_s):
            in_state_ns = sum(end - start for start, end, name in rows if name == state)
            assert seconds == pytest.approx(in_state_ns / 1e9, rel=1e-3, abs=1e-5)
        assert sum(more) < 1e-5
    assert "concurrency" not in rally.summary("-r", "r", "-filter", "function=main")


def test_the_timeline_adds_up(rally):
    bins = rally.rows("-r", "r", "-report-knob", "bin-count=7", report="timeline")
    summary = rally.summary("-r", "r")
    assert sum(int(row["Wait Count"]) for row in bins) == summary["wait_count"]
    waited_s = sum(float(row["Wait Time"]) for row in bins)
    assert waited_s == pytest.approx(summary["wait_s"], abs=1e-5)


def test_the_trace_has_cpus_and_arrows(rally):
    events = json.loads(rally("export", "trace", "-r", "r").stdout)["traceEvents"]
    runs = collections.defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            runs[event["tid"]].append((event["ts"], event["ts"] + event["dur"], event["name"]))
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    assert all(re.fullmatch(r"CPU \d+", names[tid]) for tid in runs)
    for track in runs.values():
        track.sort()
        assert all(before[1] <= after[0] + 1e-4 for before, after in zip(track, track[1:]))
    starts, ends = ({e["id"]: e for e in events if e["ph"] == phase} for phase in "sf")
    [(wakeups,)] = select(rally, "SELECT count(*) FROM wakeups WHERE waker_thread NOT NULL")
    assert starts.keys() == ends.keys() and len(starts) >= 0.99 * wakeups > 1000

    def thread_at(event):
        return next(name for begin, end, name in runs[event["tid"]] if begin <= event["ts"] < end)

    for number in list(starts)[::100]:
        assert thread_at(starts[number]) != thread_at(ends[number])
        assert starts[number]["ts"] <= ends[number]["ts"]


def test_a_damaged_block_is_noticed(rally, sonde):
    result = sonde.cwd / "r"
    result.mkdir()
    (result / "0.rec").write_bytes((rally.cwd / "r/0.rec").read_bytes())
    profile = bytearray((rally.cwd / "r/0.prof").read_bytes())
    second = profile.index(profile[:4], 1)
    profile[second + 100] ^= 1
    (result / "0.prof").write_bytes(profile)
    assert "sonde finalize" in sonde("export", "trace", "-r", "r", status=1).stderr
    sonde("finalize", "-r", "r")
    sonde("export", "trace", "-r", "r")
