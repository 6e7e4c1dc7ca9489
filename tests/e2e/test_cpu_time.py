"""CPU time lands where and when it was used, and never exceeds what the CPUs could do."""

import os
import random
import shutil
import subprocess
import sys
import time

import pytest

from board import Board
from harness import ROOT, Sonde, assert_split, cross_cc, needs_root, printed, running, share_bound
from harness import wait_until

pytestmark = needs_root

AS_USER = ["-t", "exec:setpriv --reuid 65534 --regid 65534 --clear-groups sh"]
OWN = ["-call-stack-mode", "user-only", "-inline-mode", "off"]
IN_KERNEL = "timeout 0.6 dd if=/dev/urandom of=/dev/null bs=1M"


def test_unsampled_time_lies_where_it_was_used(sonde, board, workload):
    """Without root the kernel's time is not sampled. Here one thread has it only at first."""
    program = board.put(workload("split.c", "-O2", cc=cross_cc("arm64")), "/tmp/split")
    with board.setting("kernel.perf_event_paranoid", 2):
        sonde("collect", "hotspots", *board.options_for("user"), program, "kernel", 1)
    end_s = sonde.summary()["elapsed_s"]
    only = ["-filter", "function=[unsampled]"]
    early = sonde.summary(*only, "-time-filter", "0.3:0.8")["busy_cpus"]
    late = sonde.summary(*only, "-time-filter", f"{end_s - 0.7}:")["busy_cpus"]
    assert 0.7 < early <= 1.02 and late < 0.3


@pytest.fixture(scope="module")
def crowded(tmp_path_factory, cache, split, workload):
    """Results of every kind that keep all the CPUs busy."""
    sonde = Sonde(tmp_path_factory.mktemp("crowded"), cache)
    many = [workload("matmul.c", "-O2"), 500, 60]
    mixed = ["sh", "-c", f"{IN_KERNEL} & {IN_KERNEL} & {split} brief 0.0002 1500; wait"]
    pausing = f"{split} threads 1 & for verb in pause resume pause resume; do sleep 0.1; "
    pausing += f"{sonde.program} command $verb -r paused; done; wait"
    for name, words in {
        "many": ["hotspots", *many],
        "seldom": ["hotspots", "-k", "sampling-interval=50", *many],
        "system": ["hotspots", "-analyze-system", *mixed],
        "user": ["hotspots", *AS_USER, "sh", "-c", f"{IN_KERNEL} & {IN_KERNEL}; wait"],
        "ptrace": ["hotspots", "-k", "sampler=ptrace", *mixed],
        "paused": ["threading", "sh", "-c", pausing],
    }.items():
        sonde("collect", words[0], "-r", name, *words[1:])
    shutil.copytree(ROOT / "tests/results/format-1/hotspots", sonde.cwd / "stored")
    return sonde


@pytest.mark.parametrize("name", "many seldom system user ptrace paused stored".split())
@pytest.mark.full_after(4)
def test_no_selection_is_more_than_fully_busy(crowded, name):
    chance = random.Random(name)
    whole = crowded.summary("-r", name)
    assert 30 < whole["cpu_utilization_percent"] <= 100
    filters = [[], [], ["-filter", "function=[unsampled]"], ["-filter", "module!=vmlinux"]]
    for _ in range(40):
        length_s = whole["elapsed_s"] * 10 ** chance.uniform(-5, 0)
        last_s = whole["elapsed_s"] - length_s
        begin_s = chance.choice([0, last_s, chance.uniform(0, last_s), chance.uniform(0, last_s)])
        times = f"{begin_s:.9f}:{begin_s + length_s:.9f}"
        options = ["-time-filter", times, *chance.choice(filters)]
        part = crowded.summary("-r", name, *options)
        for key in "cpu_utilization_percent", "effective_utilization_percent":
            assert 0 <= (part.get(key) or 0) <= 100.1, options  # times are rounded to 1 ns
    bins = crowded.rows("-r", name, "-report-knob", "bin-count=500", report="timeline")
    seconds = [float(row["CPU Time"]) for row in bins]
    assert sum(seconds) == pytest.approx(whole["cpu_s"], abs=1e-3)
    assert max(seconds) <= whole["targets"][0]["cpu_count"] * whole["elapsed_s"] / 499 + 1e-6


def test_a_cpu_mask_leaves_out_a_threads_time_elsewhere(sonde):
    first, second = sorted(os.sched_getaffinity(0))[:2]
    script = f"""import os, time
for cpu, end_s in ({first}, 0.3), ({second}, 0.6), ({first}, 0.9), ({second}, 1.2):
    os.sched_setaffinity(0, [cpu])
    while time.thread_time() < end_s: sum(range(10000))"""
    sonde("collect", "hotspots", "-cpu-mask", second, sys.executable, "-c", script)
    assert sonde.summary()["cpu_s"] == pytest.approx(0.6, rel=0.1)


def test_lost_switches_charge_no_thread_for_its_sleep(sonde):
    """The application stops its agent, fills the ring of switches, and sleeps for good."""
    script = """import os, signal, threading, time
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
there, back = os.pipe(), os.pipe()
def echo():
    while True: os.write(back[1], os.read(there[0], 1))
threading.Thread(target=echo, daemon=True).start()
os.kill(os.getppid(), signal.SIGSTOP)
for _ in range(20000): os.write(there[1], b"x"), os.read(back[0], 1)
time.sleep(0.5)
os.kill(os.getppid(), signal.SIGCONT)
time.sleep(0.5)
print("used", time.process_time())"""
    output = sonde("collect", "hotspots", sys.executable, "-c", script).stdout
    assert sonde.summary()["cpu_s"] == pytest.approx(printed(output, "used"), rel=0.1)


def test_a_child_that_nobody_waits_for_keeps_its_time(sonde, split):
    script = f"({split} plain 0.08 &); {split} plain 1"
    output = sonde("collect", "hotspots", "sh", "-c", script).stdout
    used_s = sum(float(line.split()[1]) for line in output.splitlines()[:2])
    assert sonde.summary()["cpu_s"] == pytest.approx(used_s, rel=0.02)


def test_an_attach_with_few_descriptors(sonde):
    """There are enough for three events on each CPU for each thread, and not for five."""
    script = """import threading, time
for _ in range(39): threading.Thread(target=time.sleep, args=[100], daemon=True).start()
print(flush=True)
while True: pass"""
    limit = 40 * (4 * os.cpu_count() + 1) + 16 * os.cpu_count()
    command = ["-t", f"exec:prlimit --nofile={limit} setpriv --bounding-set -sys_resource sh"]
    with running(sys.executable, "-c", script) as app:
        app.stdout.readline()
        sonde("collect", "hotspots", *command, "-target-pid", app.pid, "-d", 0.5)
    summary = sonde.summary()
    assert summary["targets"][0]["sampler"] == "perf" and summary["samples"] > 100


def test_interrupts_on_an_idle_cpu(sonde, board):
    """The network's interrupts go to CPU 0, and all that runs is kept on CPU 1."""
    options = ["collect", "hotspots", *board.options, "-analyze-system", "-agent-cpu", 1, "-d", 1]
    sonde(*options)
    assert sonde.summary()["cpu_s"] < 0.1
    flood = "taskset -p 2 $PPID; exec taskset 2 cat >/dev/null"
    with (
        open("/dev/zero") as zeros,
        subprocess.Popen(
            ["ssh", "-F", board.config, "board", flood], stdin=zeros, stdout=subprocess.PIPE
        ) as sender,
    ):
        sender.stdout.readline()
        sonde(*options)
        sender.terminate()
    only = ["-filter", "cpuid=cpu_0"]
    assert sonde.rows(*only, "-group-by", "process")[0]["Process"] == "[interrupts]"
    stacks = sonde.stacks(*only, "-filter", "process=[interrupts]")
    received = sum(count for frames, count in stacks if "net_rx_action" in frames)
    assert received > 0.5 * sum(count for _, count in stacks) > 5


@pytest.mark.parametrize("when", ["before", "during", "in a child"])
@pytest.mark.full_after(2)
def test_a_limit_on_the_rate(sonde, board, board_periodic, when):
    program = board.put(board_periodic, "/tmp/periodic")
    limit = "kernel.perf_event_max_sample_rate"
    script = {
        "before": f"exec {program} grid 1.5 4000 timed",
        "during": f"sysctl -qw {limit}=500; exec {program} grid 1.5 4000 timed",
        "in a child": f"(sysctl -qw {limit}=500; exec {program} grid 1.5 4000 timed); true",
    }[when]
    collect = ["collect", "hotspots", *board.options, "-search-dir", board_periodic]
    with board.setting(limit, 500 if when == "before" else 100000):
        output = sonde(*collect, "sh", "-c", script).stdout
    summary, findings = sonde.summary(), sonde.findings()
    seconds = sonde.seconds(*OWN)
    assert "max_sample_rate" in findings["sampler" if when == "before" else "throttled"]
    # What ran before the program began is in its count only if it was the same process.
    if when != "in a child":
        assert summary["cpu_s"] == pytest.approx(printed(output, "used"), rel=0.05, abs=0.1)
    for name in "sixty", "thirty":
        share = 100 * printed(output, name) / 1.5
        assert 100 * seconds[name] / 1.5 == pytest.approx(share, abs=share_bound(share, 250))
    assert sonde.seconds("-filter", "process=periodic").get("[unsampled]", 0) < 0.1 * 1.5


@pytest.mark.board
@pytest.mark.full
def test_a_kernel_without_high_resolution_timers(sonde, workload, board_periodic, tmp_path):
    split = workload("split.c", "-O2", "-g", cc=cross_cc("arm64"))
    with Board(tmp_path / "board", "arm64", "--append", "highres=off") as board:
        # Root samples by cycles instead.
        loop = ["-upload", board_periodic, "./periodic", "loop", 2, 4000]
        sonde("collect", "hotspots", *board.options, *loop)
        seconds = sonde.seconds(*OWN)
        assert sonde.summary()["targets"][0]["sampler"] == "perf-cycles"
        share = 100 * seconds["sense"] / (seconds["sense"] + seconds["steer"])
        assert share == pytest.approx(50, abs=share_bound(50, 400))
        with board.setting("kernel.perf_event_paranoid", 2):
            options = ["collect", "hotspots", *board.options_for("user"), "-upload"]
            sonde(*options, split, "./split", "threads", 1.5)
            assert_split(sonde.seconds(), share_bound(60, 375))
            assert sonde.summary()["targets"][0]["interval_s"] == 0.004
            sonde(*options, board_periodic, "./periodic", "loop", 1, 4000)
    assert "highres=off" in sonde.findings()["coarse-timers"]
    assert "between the kernel's ticks" in sonde.findings()["unsampled"]


@pytest.mark.board
@pytest.mark.parametrize("limit", [pytest.param([], marks=pytest.mark.full), ["-ring-buffer", 1]])
@pytest.mark.full
def test_a_kernel_panic_leaves_names_and_whole_stacks(sonde, tmp_path, limit):
    sonde.env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    with Board(tmp_path / "board") as board:
        script = "dd if=/dev/urandom of=/dev/null bs=4k & read line; echo c >/proc/sysrq-trigger"
        options = [*board.options, *limit, "-reconnect-grace", 0]
        process = sonde.start("collect", "hotspots", *options, "sh", "-c", script)
        sonde.await_state("running")
        # BusyBox and the C library, which are that large, are fetched in spare time. A file
        # named `partial-` is still being written.
        fetched = tmp_path / "cache" / "sonde"
        wait_until(lambda: sum(map(os.path.getsize, fetched.glob("[!p]*.elf"))) > 2.5e6, 90)
        time.sleep(2)
        process.communicate("\n", timeout=60)
    summary = sonde.summary()
    assert process.returncode == 3 and not summary["complete"]
    assert summary["complete_stacks"] > 0.98 * summary["samples"] > 500
    assert "[vmlinux]" not in sonde.seconds()
    assert any("vfs_read" in frames for frames, _ in sonde.stacks())


@pytest.mark.full
def test_a_large_binary_that_must_be_hashed(sonde, workload, tmp_path):
    padding = tmp_path / "padding.s"
    padding.write_text('.section .rodata\n.fill 400000000\n.section .note.GNU-stack,""\n')
    program = workload("waits.c", "-O2", "-g", "-Wl,--build-id=none", str(padding))
    sonde.env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    rally = ["-search-dir", program, program, "rally", 1]
    try:
        with program.open() as file:
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        sonde("collect", "hotspots", "-r", "from_disk", *rally, 0.005)
        # Its switches fill the batch, which waits for the hash. The ring of their stacks lasts for
        # only 6 ms, which a hypervisor may take, so those are not judged.
        sonde("collect", "threading", "-r", "flood", *rally, 0.00003)
    finally:
        program.unlink()
    summary = sonde.summary("-r", "from_disk")
    seconds = sonde.seconds("-r", "from_disk", *OWN)
    assert summary["lost_samples"] == 0 and seconds["rally"] > 0.9 * summary["cpu_s"]
    assert not {"lost-switches", "lost-on-link", "no-binary"} & set(sonde.findings("-r", "flood"))
    assert sonde.rows("-r", "flood", "-filter", "function=rally")
