"""The latency analysis, on programs that measure their own cycles."""

import json
import re
import shlex
import signal
import subprocess

import pytest

from board import Board
from harness import NOBODY, ROOT, cross_cc, from_conda, needs_root, running, wait_until

pytestmark = needs_root

SPACING = 8  # of the causes in late.c
FLAGS = "-O2", "-g", "-D_GNU_SOURCE"
# Cause, Cause Thread, Cause Function and Sync Object.
VERDICTS = {
    "own": ("own-work", "control", "resize", ""),
    "preempted": ("preempted", "hog", "crunch", ""),
    "lock": ("lock", "keeper", "rebuild", "table_lock"),
    "rwlock": ("lock", "keeper", "retry", "index_lock"),
    "inversion": ("priority-inversion", "video", "crunch_video", "table_lock"),
    "pipe": ("waiting", "server", "retry", "I/O in ask"),
    "tcp": ("waiting", "database", "slow_query", "I/O in ask"),
    "sleep": ("waiting", "control", "retry", "Sleep in retry"),
    "fault": ("page-fault", "control", "touch_pages", ""),
    "sensor": ("io", "control", "read_sensor", "I/O in read_sensor"),
}
ALL_CAUSES = list(VERDICTS)
LOOPS = "wall-clock relative poll timerfd epoll signal device condition semaphore".split()
CONTROL = "-filter", "thread=control"


@pytest.fixture(scope="module")
def late(workload, public):
    return public(workload("late.c", *FLAGS))


@pytest.fixture(scope="module")
def board_late(workload):
    return workload("late.c", *FLAGS, cc=cross_cc("arm64"))


@pytest.fixture(scope="module")
def rt_board(tmp_path_factory):
    with Board(tmp_path_factory.mktemp("rt"), "arm64", "--kernel", "linux-image-rt-arm64") as board:
        yield board


@pytest.fixture(params=["board", pytest.param("rt_board", marks=pytest.mark.full)])
def either_board(request):
    return request.getfixturevalue(request.param)


def install(*packages):
    subprocess.run([ROOT / "cross" / "packages", *packages], check=True)


def measured(output):
    return [float(seconds) for seconds in re.findall(r"^cycle \d+ (\S+)$", output, re.M)]


def late_cycles(sonde, *options):
    rows = sonde.rows(*CONTROL, *options, report="late-cycles")
    return {int(row["Cycle"]): row for row in rows}


def verdict(row):
    thread = row["Cause Thread"].split(" (TID")[0]
    return row["Cause"], thread, row["Cause Function"], row["Sync Object"]


def check_cycles(sonde, output, period_s, verdicts):
    """The machine may make others late too, but then the program has seen that."""
    truth = measured(output)
    [loop] = sonde.rows(*CONTROL, report="latency")
    assert int(loop["Cycles"]) == len(truth)
    found = late_cycles(sonde)
    for index, expected in enumerate(verdicts, 1):
        row = found.pop(SPACING * index)
        assert verdict(row) == expected
        assert float(row["Cycle Time"]) == pytest.approx(truth[SPACING * index], rel=0.05)
        assert int(row["Missed Periods"]) == float(row["Cycle Time"]) // float(loop["Period"])
    assert all(truth[number] > 0.9 * period_s for number in found), found
    return loop


def collect_on(sonde, board, program, *words, prefix=()):
    board.put(program, "/tmp/late")
    options = [*board.options, "-search-dir", program]
    return sonde("collect", "latency", *options, "--", *prefix, "/tmp/late", *words).stdout


def test_each_cause(sonde, late):
    output = sonde("collect", "latency", late, "absolute", 20, *ALL_CAUSES).stdout
    loop = check_cycles(sonde, output, 0.02, VERDICTS.values())
    assert float(loop["Period"]) == pytest.approx(0.02, abs=2e-6)
    # The servers' slow answers are on its path, and are not told again.
    assert {row["Thread"] for row in sonde.rows("-deadline", 50, report="late-cycles")} == {
        loop["Thread"]
    }
    steps = sonde.rows(*CONTROL, "-filter", "cycle=late", report="critical-path")
    for number, row in late_cycles(sonde).items():
        own = [float(step["Duration"]) for step in steps if int(step["Cycle"]) == number]
        assert sum(own) == pytest.approx(float(row["Cycle Time"]), abs=1e-6 * len(own))
    text = sonde.findings("-filter", "cycle=40", *CONTROL)["priority-inversion"]
    story = (
        r"At [\d.]+ s, [\d.]+ ms \(usually [\d.]+ ms\): priority inversion. It waited for "
        r"table_lock, held by keeper, which video \(priority 20\) kept off CPU 0 for [\d.]+ ms in "
        r"crunch_video \(late.c:\d+\). Make table_lock a priority-inheriting mutex"
    )
    assert re.match(story, text), text
    assert "mlockall" in sonde.findings("-filter", "cycle=72", *CONTROL)["page-fault"]
    assert "fewer-causes" not in sonde.findings()


def test_each_cause_on_a_board(sonde, either_board, board_late):
    output = collect_on(sonde, either_board, board_late, "absolute", 50, *ALL_CAUSES)
    check_cycles(sonde, output, 0.05, VERDICTS.values())


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.full_after(4)
def test_each_kind_of_loop(sonde, late, loop):
    output = sonde("collect", "latency", late, loop, 15, "own", "preempted").stdout
    # A terminal's data comes by a kernel thread, which the hog may hold up within the loop's read.
    waited = verdict(late_cycles(sonde)[2 * SPACING])[3]
    assert waited in ("", "I/O in await_cycle" if loop == "device" else "")
    verdicts = [VERDICTS["own"], (*VERDICTS["preempted"][:3], waited)]
    row = check_cycles(sonde, output, 0.015, verdicts)
    # These sleep for a period after their work, which is a twentieth of one.
    period_s = 0.015 * (1.05 if loop in ("relative", "poll") else 1)
    assert float(row["Period"]) == pytest.approx(period_s, rel=0.02)
    assert float(row["Wake-up Latency:Max"]) == pytest.approx(measured(output)[16], rel=0.05)


@pytest.mark.full
@pytest.mark.parametrize("loop", LOOPS)
def test_each_kind_of_loop_on_a_board(sonde, either_board, board_late, loop):
    output = collect_on(sonde, either_board, board_late, loop, 50, "own", "preempted")
    check_cycles(sonde, output, 0.05, [VERDICTS["own"], VERDICTS["preempted"]])


def test_other_waits_do_not_pass_for_the_loops(sonde, late):
    """Some sleeps of the polling end on the loop's grid, and the start-up waits for longer."""
    done = sonde("collect", "latency", "-env", "SLOW_START=1", late, "absolute", 10, "polling")
    polled = "waiting", "control", "poll_flag", "Sleep in poll_flag"
    check_cycles(sonde, done.stdout, 0.01, [polled])


def test_a_signal_during_a_stall_does_not_end_it(sonde, late):
    output = sonde("collect", "latency", late, "pause", 15, "own").stdout
    check_cycles(sonde, output, 0.015, [VERDICTS["own"]])


def test_a_loop_that_catches_up_without_a_call(sonde, late):
    output = sonde("collect", "latency", late, "until", 20, "preempted").stdout
    check_cycles(sonde, output, 0.02, [VERDICTS["preempted"]])


@pytest.mark.parametrize("call", ["absolute", "until"])
@pytest.mark.parametrize("count, stalled", [(70, range(5, 60, 10)), (45, [0, 20, 21])])
def test_stalls_that_come_regularly_first_or_in_a_row(sonde, workload, call, count, stalled):
    command = "chrt", "-f", 10, workload("stalls.cpp", "-O2", "-g", cc="g++"), call, count, *stalled
    sonde("collect", "latency", "-deadline", 100, "-fail-on-late", *command, status=1)
    [loop] = sonde.rows(report="latency")
    assert (round(float(loop["Period"]), 4), int(loop["Cycles"])) == (0.02, count)
    late = {int(row["Cycle"]): row["Cause Function"] for row in sonde.rows(report="late-cycles")}
    assert late == dict.fromkeys(stalled, "stall")


def test_a_slower_rate_is_not_late(sonde, late):
    output = sonde("collect", "latency", late, "absolute", 6, *["none"] * 5, "slower").stdout
    slow = dict(list(enumerate(measured(output)))[49:])
    assert min(slow.values()) > 0.006
    assert all(slow[number] > 0.02 for number in late_cycles(sonde).keys() & slow)


@pytest.mark.parametrize(
    "modes, stalled",
    [
        ("10:30 10:8:3 10:30", {33: 10}),
        ("20:22:5 10:40", {5: 20}),
        ("10:40 5:21:9 20:21:4", {49: 5, 65: 20}),
    ],
)
def test_a_thread_that_runs_one_loop_after_another(sonde, workload, modes, stalled):
    command = workload("modes.c", "-O1", "-g"), *modes.split()
    sonde("collect", "latency", "-deadline", 100, "-fail-on-late", *command, status=1)
    [loop] = sonde.rows(report="latency")
    assert int(loop["Cycles"]) == sum(int(mode.split(":")[1]) for mode in modes.split())
    late = {int(row["Cycle"]): row for row in sonde.rows(report="late-cycles")}
    assert late.keys() == stalled.keys()
    for number, period_ms in stalled.items():
        row = late[number]
        assert row["Cause Function"] == "stall"
        assert int(row["Missed Periods"]) == 1000 * float(row["Cycle Time"]) // period_ms


def test_a_writer_that_is_ahead_of_its_reader_is_no_loop(sonde):
    sonde("collect", "latency", "sh", "-c", "head -c 3000000 /dev/urandom | xz -0 >/dev/null")
    assert "head" not in [row["Process"] for row in sonde.rows(report="latency")]


def test_a_loop_that_hangs_in_a_join_is_late(sonde, late):
    command = late, "absolute", 10, "hang"
    sonde("collect", "latency", "-fail-on-late", "-duration", 0.5, *command, status=1)
    assert verdict(late_cycles(sonde)[8])[::3] == ("waiting", "Join in delegate")


def test_brief_children_are_the_applications(sonde):
    sonde("collect", "latency", "sh", "-c", "for i in 1 2 3 4 5 6 7 8 9; do /bin/true; done")
    assert sonde.summary()["threads"] == 10


def test_interrupts(sonde, late):
    sonde("collect", "latency", late, "absolute", 5, "interrupt", "interrupts-off")
    found = late_cycles(sonde)
    assert verdict(found[8])[:2] == ("interrupt", "local timer")
    assert verdict(found[16])[:2] == ("late-timer", "hog")
    assert re.match("eventfd_|__wake_up|ep_poll", found[16]["Cause Function"])
    assert float(found[16]["Wake-up Latency"]) > 0.005


@pytest.mark.full
def test_interrupts_on_a_board(sonde, tmp_path_factory, board_late):
    """The faster the emulator, the more of the kernel's memory it takes to make them long."""
    with Board(tmp_path_factory.mktemp("roomy"), "arm64", "--memory", 1024) as board:
        board.run("sysctl -qw fs.epoll.max_user_watches=4000000")
        output = collect_on(sonde, board, board_late, "absolute", 20, "interrupt", "interrupts-off")
    assert min(measured(output)[8], measured(output)[16]) > 0.02
    found = late_cycles(sonde)
    assert verdict(found[8])[:2] == ("interrupt", "arch_timer")
    assert verdict(found[16])[:2] == ("late-timer", "hog")


@pytest.mark.full
def test_a_disk(sonde, late):
    env = {"DISK_FILE": f"{late}.data"}
    output = sonde("collect", "latency", late, "absolute", 20, "disk", env=env).stdout
    check_cycles(sonde, output, 0.02, [("io", "control", "save", "I/O in save")])


@pytest.mark.full
@pytest.mark.parametrize("rival", [False, True])
def test_the_real_time_limit(sonde, either_board, board_late, rival):
    board = either_board
    busy = ["sh", "-c", 'taskset 1 timeout 3 sh -c "while :; do :; done" & exec "$@"', "sh"]
    with board.setting("kernel.sched_rt_runtime_us", 60000):
        with board.setting("kernel.sched_rt_period_us", 400000):
            words = "absolute", 50, "throttled"
            output = collect_on(sonde, board, board_late, *words, prefix=busy * rival)
    row = late_cycles(sonde)[8]
    assert verdict(row)[:3] == ("throttled", "", "the real-time limit")
    assert float(row["Cycle Time"]) == pytest.approx(measured(output)[8], rel=0.05)


@pytest.mark.parametrize("rival", [pytest.param(False, marks=pytest.mark.full), True])
def test_a_quota(sonde, either_board, board_late, rival):
    either_board.run(
        "mkdir -p /tmp/groups && cd /tmp && ([ -e groups/app ] || mount -t cgroup2 none groups)"
        " && echo +cpu >groups/cgroup.subtree_control && mkdir -p groups/app"
        " && echo 60000 400000 >groups/app/cpu.max"
    )
    script = 'taskset 1 timeout 3 nice sh -c "while :; do :; done" & ' * rival
    script += 'echo $$ >/tmp/groups/app/cgroup.procs; PLAIN=1 exec "$@"'
    try:
        words, prefix = ("absolute", 50, "throttled"), ["sh", "-c", script, "sh"]
        output = collect_on(sonde, either_board, board_late, *words, prefix=prefix)
    finally:
        either_board.run("echo -cpu >/tmp/groups/cgroup.subtree_control")
    row = late_cycles(sonde)[8]
    assert verdict(row)[:3] == ("throttled", "", "a cgroup's CPU quota")
    assert float(row["Cycle Time"]) == pytest.approx(measured(output)[8], rel=0.05)


@pytest.mark.full
def test_a_lowered_frequency(sonde, late, tmp_path):
    """The agent sees a CPU at a fifth of its frequency until some time after the stall."""
    policy = tmp_path / "cpu" / "cpufreq" / "policy0"
    policy.mkdir(parents=True)
    for name in "present", "online":
        (tmp_path / "cpu" / name).write_text(open(f"/sys/devices/system/cpu/{name}").read())
    reading = policy / "scaling_cur_freq"
    reading.write_text("0200000\n")
    hide = shlex.quote(f"mount --bind {tmp_path}/cpu /sys/devices/system/cpu; exec sh")
    script = f"{late} absolute 20 own{' none' * 10} & sleep 0.7; echo 1000000 1<>{reading}; wait"
    sonde("collect", "latency", "-t", f"exec:unshare -m sh -c {hide}", "sh", "-c", script)
    assert verdict(late_cycles(sonde)[8])[:3] == ("throttled", "", "a lowered frequency")


def test_a_stall_of_a_second_on_the_agents_cpu(sonde, late):
    """Beyond 0.95 s the kernel's limit on real-time threads would let the agent in."""
    options = "-agent-cpu", 0, "-env", "STALL_MS=900"
    output = sonde("collect", "latency", *options, late, "timerfd", 20, "preempted").stdout
    check_cycles(sonde, output, 0.02, [VERDICTS["preempted"]])


@pytest.mark.full
def test_a_stall_of_a_second_on_a_board_with_one_cpu(sonde, board_late, tmp_path):
    with Board(tmp_path / "board", "arm64", "--cpus", 1) as board:
        board.run("sysctl -w kernel.sched_rt_runtime_us=-1")
        words = "timerfd", 50, "preempted", "inversion"
        output = collect_on(sonde, board, board_late, *words, prefix=["env", "STALL_MS=1100"])
    check_cycles(sonde, output, 0.05, [VERDICTS["preempted"], VERDICTS["inversion"]])


def test_an_attach_counts_only_its_own_process(sonde, late):
    command = "env", "AWAITS=1", late, "absolute", 20, "preempted", "pipe", "tcp"
    with running(*command) as program:
        program.stdout.readline()
        collection = sonde.start("collect", "latency", "-target-pid", program.pid)
        sonde.await_state("running")
        output = program.communicate(b"\n")[0].decode()
    assert collection.wait() == 0
    check_cycles(sonde, output, 0.02, [VERDICTS[name] for name in ("preempted", "pipe", "tcp")])
    assert sonde.summary()["threads"] == 3
    assert {row["PID"] for row in sonde.rows("-group-by", "thread")} == {str(program.pid)}
    assert "crunch" not in sonde.seconds()

    # The filter brings in what the other processes did on the path, and nothing else of them.
    own = "-call-stack-mode", "user-only", "-inline-mode", "off"
    seconds = sonde.seconds("-filter", "cycle=late", *own)
    assert seconds["crunch"] == pytest.approx(measured(output)[8], abs=0.01)
    assert seconds["slow_query"] == pytest.approx(0.08, abs=0.01)
    assert "crunch" not in sonde.seconds("-filter", "cycle=24", *own)
    assert "crunch" not in sonde.seconds("-filter", "cycle!=late", *own)
    [slept] = sonde.rows("-filter", "cycle=16", "-filter", "function=retry", *own)
    assert float(slept["Wait Time"]) == pytest.approx(0.08, rel=0.05)
    assert any("crunch" in frames for frames, _ in sonde.stacks("-filter", "cycle=8"))
    row = late_cycles(sonde)[8]
    begin_us, length_us = 1e6 * float(row["Start"]), 1e6 * float(row["Cycle Time"])
    elapsed_s = sonde.summary("-filter", "cycle=8")["elapsed_s"]
    assert elapsed_s == pytest.approx(length_us / 1e6, abs=1e-6)
    trace = json.loads(sonde("export", "trace", "-filter", "cycle=8").stdout)["traceEvents"]
    runs = [event for event in trace if event.get("cat") == "running"]
    assert sum(run["dur"] for run in runs) == pytest.approx(length_us, rel=0.05)
    assert all(-1 <= run["ts"] - begin_us <= length_us + 1 for run in runs)
    for report in "summary top-down callstacks gprof-cc timeline affinity".split():
        assert sonde("report", report, "-q", "-filter", "cycle=late").stderr == ""
    for export in "flamegraph", "pprof", "sqlite":
        assert sonde("export", export, "-q", "-filter", "cycle=late", "-o", export).stderr == ""
    moment = f"{begin_us / 1e6}:{(begin_us + length_us) / 1e6}"
    steps = sonde.rows("-time-filter", moment, *CONTROL, report="critical-path")
    total_s = sum(float(step["Duration"]) for step in steps)
    assert total_s == pytest.approx(length_us / 1e6, abs=1e-6 * len(steps))


@pytest.mark.full
def test_an_isolated_cpu_gets_no_clock(sonde, isolating_board):
    script = "grep arch_timer /proc/interrupts; sleep 1; grep arch_timer /proc/interrupts"
    output = sonde("collect", "latency", *isolating_board.options, "sh", "-c", script).stdout
    before, after = re.findall(r"^ *\d+: +(\d+) +(\d+) ", output, re.M)
    busy, isolated = (int(last) - int(first) for first, last in zip(before, after))
    assert isolated < 100 and busy > 900


@pytest.mark.parametrize("loop", ["absolute", "timerfd"])
def test_a_loop_that_never_blocks(sonde, late, loop):
    output = sonde("collect", "latency", late, loop, 10, "behind").stdout
    [row] = sonde.rows(*CONTROL, report="latency")
    assert (float(row["Period"]), int(row["Cycles"])) == (0.01, len(measured(output)))
    found = late_cycles(sonde)
    # Its last cycle cannot be told from its shutdown.
    assert len(found) == int(row["Cycles"]) - 1
    assert {verdict(one)[:3] for one in found.values()} >= {("own-work", "control", "compute")}


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_deadlock_is_late(sonde, late, ending):
    options = ["-duration", 0.6] if ending == "stop" else ["timeout", "-s", "KILL", 0.6]
    command = late, "absolute", 20, "deadlock"
    sonde("collect", "latency", "-fail-on-late", *options, *command, status=1)
    row = late_cycles(sonde)[8]
    assert verdict(row) == ("lock", "", "", "table_lock")
    assert float(row["Start"]) + float(row["Cycle Time"]) == pytest.approx(0.6, abs=0.1)
    assert "deadlock" in sonde.findings()["lock"]


def test_a_pause_is_no_late_cycle(sonde, late):
    collection = sonde.start("collect", "latency", "-deadline", 150, late, "timerfd", 50, "none")
    sonde.await_state("running")
    subprocess.run(["sleep", "0.4"])
    sonde("command", "pause")
    subprocess.run(["sleep", "0.25"])
    sonde("command", "resume")
    output = collection.communicate()[0]
    [row] = sonde.rows(*CONTROL, report="latency")
    assert int(row["Late Cycles"]) == sum(seconds > 0.15 for seconds in measured(output))
    assert 8 < int(row["Cycles"]) < len(measured(output)) - 3
    assert float(row["Jitter"]) < 0.2 or int(row["Late Cycles"])


def test_the_gate(sonde, late):
    command = "anomaly-detection", "-fail-on-late", "-deadline", 500, late, "absolute", 10, "own"
    assert "None of 24 cycles was late" in sonde("collect", *command).stdout
    assert sonde.results() == ["r000lat"]
    failed = sonde("report", "late-cycles", "-fail-on-late", "-deadline", 30, status=1)
    assert "resize" in failed.stdout and re.search(r"cycles? w\w+ late", failed.stderr)
    [row] = sonde.rows("-deadline", 0.1, report="latency")
    assert int(row["Late Cycles"]) == 23
    for options, text in [
        ("report hotspots -filter cycle=soon", "takes late or a cycle's number"),
        ("report hotspots -group-by cycle", "only a filter"),
        ("report critical-path", "say which path"),
        ("report latency -filter function=main", "filtered only by"),
        ("report latency -deadline 0", "-deadline takes"),
        ("collect hotspots -deadline 1 true", "go with the latency analysis"),
    ]:
        assert text in sonde(*options.split(), status=2).stderr


def test_a_number_needs_a_thread_where_several_cycle(sonde, late):
    sonde("collect", "latency", late, "semaphore", 10, "own")
    assert "Choose one" in sonde("report", "hotspots", "-filter", "cycle=8", status=2).stderr
    seconds = sonde.seconds("-filter", "cycle=8", *CONTROL, "-call-stack-mode", "user-only")
    assert max(seconds, key=seconds.get) == "resize"


def test_a_program_without_cycles(sonde, split):
    with running("taskset", 1, "sh", "-c", "while :; do :; done") as rival:
        command = "latency", "-fail-on-late", "taskset", 1, split, "fork", 0.1
        done = sonde("collect", *command, status=1)
    assert "no periodic thread" in done.stdout and "no periodic thread" in done.stderr
    delays = sonde.summary()["scheduling_delays"]
    assert any(row["Cause Thread"] == f"sh (TID: {rival.pid})" for row in delays)
    assert delays[0]["Delay"] >= delays[-1]["Delay"] > 0.0005


@pytest.mark.parametrize("lack", ["root", "tracepoints"])
def test_with_less(sonde, late, lack):
    hide = "for dir in tracing debug; do mount -t tmpfs none /sys/kernel/$dir; done; "
    hide += "mkdir /sys/kernel/tracing/events; exec sh"
    target = NOBODY if lack == "root" else ["-t", f"exec:unshare -m sh -c {shlex.quote(hide)}"]
    causes = ["own", "lock", "sleep"] if lack == "root" else ["own", "inversion", "sleep"]
    prefix = ["env", "FROM_RUNNING=1", *["PLAIN=1"] * (lack == "root")]
    output = sonde("collect", "latency", *target, *prefix, late, "relative", 20, *causes).stdout
    lock = "lock", "", "", "table_lock"
    row = check_cycles(sonde, output, 0.02, [VERDICTS["own"], lock, VERDICTS["sleep"]])
    assert row["Wake-up Latency:Max"] == ""
    assert "priority inversion counts as a lock" in sonde.findings()["fewer-causes"]
    checkup = " ".join(sonde("doctor", *target).stdout.split())
    remedy = "sampling every process" if lack == "root" else "CONFIG_FTRACE"
    assert re.search(f"no Telling every cause of a late cycle: .*{remedy}", checkup)
    if lack == "tracepoints":
        output = sonde("collect", "latency", *target, late, "relative", 20, "preempted").stdout
        check_cycles(sonde, output, 0.02, [VERDICTS["preempted"]])


def test_a_rival_outside_a_container_is_no_idle_cpu(sonde, late):
    hog = "sleep 0.5; chrt -f 60 timeout 0.1 chrt -f 50 sh -c 'while :; do :; done'"
    inside = "-t", "exec:unshare --pid --fork --mount-proc sh"
    collection = sonde.start("collect", "latency", *inside, late, "timerfd", 20, *["none"] * 5)
    sonde.await_state("running")
    subprocess.run(["taskset", "1", "sh", "-c", hog])
    assert collection.wait() == 0
    worst = sonde.rows(report="late-cycles")[0]
    assert verdict(worst)[:3] == ("preempted", "[another process]", "")
    assert "contained" in sonde.findings()


@pytest.mark.parametrize("arch", ["armhf", "riscv64", "mipsel", "s390x"])
def test_other_architectures(sonde, boards, workload, arch):
    program = workload("late.c", *FLAGS, "-fno-pie", "-no-pie", cc=cross_cc(arch))
    causes = "own", "preempted", "inversion", "sleep"
    output = collect_on(sonde, boards(arch), program, "timerfd", 50, *causes)
    expected = [VERDICTS[cause] for cause in causes]
    check_cycles(sonde, output, 0.05, expected)


def test_frames_are_cycles(sonde, workload):
    include = from_conda("include/**/ittnotify.h").parent
    stub = from_conda("lib*/libittnotify.a")
    annotated = workload("annotated.c", "-O2", "-g", f"-I{include}", str(stub), "-ldl")
    sonde("collect", "latency", annotated)
    [loop] = [row for row in sonde.rows(report="latency") if row["Regular Wait"] == "game"]
    assert loop["Cycles"] == "20"
    [frame] = sonde.rows("-deadline", 60, report="late-cycles")
    assert frame["Cause"] == "waiting"
    assert float(frame["Cycle Time"]) == pytest.approx(0.1, rel=0.05)


def test_a_timer_that_expires_before_its_thread_has_blocked(sonde, workload):
    sonde("collect", "latency", workload("brink.c", *FLAGS))
    assert [row["Cycles"] for row in sonde.rows(report="latency")] == ["1000"]


def test_cyclictest_beside_stress(sonde):
    load = "stress-ng --cpu 2 --switch 1 --switch-freq 5000 --vm 1 --vm-bytes 32M -t 60 -q".split()
    with subprocess.Popen(load) as stress:
        command = "cyclictest -q -m -p 80 -i 1000 -l 1500".split()
        output = sonde("collect", "latency", *command, status=None).stdout
        stress.send_signal(signal.SIGINT)
    tid, count, worst_us = re.search(r"\( *(\d+)\).* C: *(\d+) .* Max: *(\d+)", output).groups()
    [row] = sonde.rows("-filter", f"thread={tid}", report="latency")
    assert (float(row["Period"]), row["Cycles"]) == (0.001, count)
    # It reads the clock in its own code, so what it prints lies between those two.
    bound_us = max(20, int(worst_us) / 10)
    assert 1e6 * float(row["Wake-up Latency:Max"]) < int(worst_us) + bound_us
    assert 1e6 * float(row["Cycle Time:Max"]) > int(worst_us) - bound_us


@pytest.mark.full
def test_a_stall_in_a_gstreamer_pipeline(sonde):
    install("gstreamer1.0-tools", "gstreamer1.0-plugins-base")
    pipeline = "videotestsrc is-live=true num-buffers=100 ! video/x-raw,framerate=50/1 ! fakesink"
    hog = "sleep 1; chrt -f 20 timeout 0.2 chrt -f 10 sh -c 'while :; do :; done'"
    subprocess.run(["gst-inspect-1.0", "videotestsrc"], capture_output=True, check=True)
    with running("taskset", 1, "sh", "-c", hog):
        sonde("collect", "latency", "taskset", 1, "gst-launch-1.0", "-q", *pipeline.split())
    worst = sonde.rows(report="late-cycles")[0]
    assert worst["Thread"].startswith("videotestsrc") and verdict(worst)[:2] == ("preempted", "sh")
    assert float(worst["Cycle Time"]) == pytest.approx(0.19, abs=0.02)
    [loop] = sonde.rows("-filter", f"thread={worst['Thread']}", report="latency")
    assert float(loop["Period"]) == pytest.approx(0.02, rel=0.01)


@pytest.mark.full
def test_a_stall_in_redis(sonde, tmp_path):
    install("redis-server")
    socket = tmp_path / "socket"
    options = "--port", 0, "--unixsocket", socket, "--enable-debug-command", "yes", "--save", ""
    with running("redis-server", *options) as server:
        wait_until(socket.exists)
        collection = sonde.start("collect", "latency", "-target-pid", server.pid, "-duration", 3)
        sonde.await_state("running")
        subprocess.run(f"sleep 1.5; redis-cli -s {socket} debug sleep 0.4", shell=True, check=True)
        assert collection.wait() == 0
    [row] = sonde.rows(report="late-cycles")
    assert (row["Cause"], row["Cause Function"]) == ("waiting", "debugCommand")
    assert float(row["Cycle Time"]) == pytest.approx(0.4, rel=0.05)
