"""The heap of a process that was already running."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import NOBODY, child_of, cross_cc, move_code, needs_root, running, strip, wait_until

COLLECT = ["collect", "memory-consumption"]
DOUBTS = {"no-probe", "probe-drops", "unfollowed-allocator", "beyond-heap"}
UPROBES = Path("/sys/kernel/tracing/uprobe_events")

pytestmark = [
    pytest.mark.alone,
    needs_root,
    pytest.mark.skipif(
        not Path("/sys/bus/event_source/devices/uprobe").exists(), reason="needs uprobes"
    ),
]


def rounds(process):
    process.stdin.write(b"\n")
    process.stdin.flush()
    return int(process.stdout.readline())


def code_of(pid):
    """The C library's, as the process has it."""
    line = next(
        m
        for m in Path(f"/proc/{pid}/maps").read_text().splitlines()
        if "libc.so" in m and "r-x" in m
    )
    start, end = (int(word, 16) for word in line.split()[0].split("-"))
    with open(f"/proc/{pid}/mem", "rb") as memory:
        return os.pread(memory.fileno(), end - start, start)


def assert_leak(sonde, bytes_a_second=4e6):
    stacks = sonde.stacks("-metric", "live-at-exit")
    leaked = sum(size for frames, size in stacks if frames[-3:] == ["main", "leak", "take"])
    summary = sonde.summary()
    assert leaked == pytest.approx(bytes_a_second * summary["elapsed_s"], rel=0.1)
    assert summary["live_at_exit_bytes"] == pytest.approx(leaked, rel=0.02)
    assert "uprobes" in sonde.findings()


@pytest.mark.parametrize(
    "flags, preload",
    [
        ([], ""),
        (["-static"], ""),
        pytest.param([], "/usr/lib/x86_64-linux-gnu/libjemalloc.so.2", marks=pytest.mark.full),
    ],
    ids=["glibc", "static", "jemalloc"],
)
def test_a_leak_beside_churn(sonde, workload, tmp_path, flags, preload):
    program = workload("leaky.cpp", "-O2", "-g", *flags, cc="g++")
    with running("env", f"LD_PRELOAD={preload}", strip(program, tmp_path / "leaky"), 10) as process:
        before = rounds(process)
        sonde(*COLLECT, "-search-dir", program, "-target-pid", process.pid, "-d", 1)
        assert rounds(process) > before + 1000
    assert_leak(sonde)
    assert not DOUBTS & set(sonde.findings())
    assert sonde.summary()["allocated_bytes"] > 200e6


def watch(sonde, program, deed, *options):
    """Attach while odd_heap.cpp does one thing, and until it exits."""
    with running(program, deed) as process:
        process.stdout.readline()
        collection = sonde.start(*COLLECT, *options, "-target-pid", process.pid)
        sonde.await_state("running")
        process.stdin.close()
        assert process.wait(30) == 0 and collection.wait(30) == 0
    return sonde.summary(), sonde.findings()


def odd_heap(workload, *flags):
    return workload("odd_heap.cpp", "-O2", "-g", *flags, cc="g++")


@pytest.mark.parametrize(
    "deed, flags, allocations, live",
    [
        ("prefixed", [], 100, 10_000_000),
        ("extended", [], 6, 7000),
        ("failed-realloc", [], 3, 5000),
        ("operators", ["-static"], 8, 15_000),
    ],
)
def test_exact_totals(sonde, workload, deed, flags, allocations, live):
    summary, findings = watch(sonde, odd_heap(workload, *flags), deed)
    assert (summary["allocations"], summary["live_at_exit_bytes"]) == (allocations, live)
    assert not DOUBTS & set(findings)


def test_an_allocator_in_a_library_that_calls_itself_through_stubs(sonde, workload, tmp_path):
    library = workload("odd_heap.cpp", "-O2", "-fPIC", "-shared", cc="g++", name="libjemalloc.so")
    subprocess.run(["g++", "-o", tmp_path / "program", library], check=True)
    summary, findings = watch(sonde, tmp_path / "program", "extended")
    assert (summary["allocations"], summary["live_at_exit_bytes"]) == (6, 7000)
    assert not DOUBTS & set(findings)


def test_what_a_missed_return_hides_is_counted(sonde, workload):
    summary, findings = watch(sonde, odd_heap(workload), "missed-return")
    missed = int(findings["probe-drops"].split()[0])
    assert missed < 10 and summary["allocations"] + missed == 101


def test_a_heap_ends_at_exec(sonde, workload):
    """Five children in turn take 10 MB each and start a program, which outlives them all."""
    summary, _ = watch(sonde, odd_heap(workload), "exec")
    sizes = [float(row["Heap Size"]) for row in sonde.rows(report="timeline")]
    assert summary["allocated_bytes"] >= 50e6 and 10e6 <= max(sizes) < 21e6


def test_growth_that_no_block_explains(sonde, workload):
    """The program's own allocator has lost its name, and only the C library's is found."""
    program = odd_heap(workload, "-s", "-Wl,--build-id=uuid")
    assert "grew by 9." in watch(sonde, program, "prefixed")[1]["beyond-heap"]


def test_a_stripped_static_program_is_named_as_the_cause(sonde, workload):
    program = odd_heap(workload, "-static", "-s", "-Wl,--build-id=uuid")
    summary, findings = watch(sonde, program, "prefixed")
    assert f"{program}: it is static and stripped" in findings["no-probe"]
    assert summary["allocations"] is None


def test_a_user_is_told_that_it_takes_root(sonde):
    with running(*NOBODY[1][len("exec:") :].split(), "-c", "echo; read line") as process:
        process.stdout.readline()
        sonde(*COLLECT, *NOBODY, "-target-pid", process.pid, "-d", 0.1)
    assert "that takes root" in sonde.findings()["no-probe"]


def test_a_file_that_differs_from_the_hosts_copy_gets_no_probe(sonde, workload, tmp_path):
    program = odd_heap(workload)
    moved = move_code(strip(program, tmp_path / "moved"))
    _, findings = watch(sonde, moved, "prefixed", "-search-dir", program)
    assert f"{moved}: the host's copy" in findings["unfollowed-allocator"]


def test_it_backs_off_and_gives_no_live_figure(sonde, workload):
    with running(workload("leaky.cpp", "-O2", "-g", cc="g++"), 50000) as process:
        rounds(process)
        code = code_of(process.pid)
        sonde(*COLLECT, "-target-pid", process.pid, "-d", 0.8)
        assert code_of(process.pid) == code
    summary = sonde.summary()
    assert "uprobes-removed" in sonde.findings() and summary["allocations"] > 1000
    assert summary["live_at_exit_bytes"] is None and summary["peak_heap_bytes"] is None


@pytest.mark.skipif(not UPROBES.exists(), reason="needs a mounted tracefs")
def test_a_killed_agent_leaves_the_process_as_it_was(sonde, workload):
    with running(workload("leaky.cpp", "-O2", "-g", cc="g++"), 1) as process:
        rounds(process)
        code = code_of(process.pid)
        collection = sonde.start(*COLLECT, "-target-pid", process.pid)
        sonde.await_state("running")
        assert code_of(process.pid) != code
        agent = child_of(collection.pid)
        os.kill(agent, signal.SIGKILL)
        collection.wait(30)
        wait_until(lambda: code_of(process.pid) == code)
        sonde(*COLLECT, "-target-pid", process.pid, "-d", 0.1)
        assert rounds(process) and f"heap_{agent} " not in UPROBES.read_text()


def test_on_a_board(sonde, board, workload, tmp_path):
    """The emulated CPU takes long over a probe, so this leaks a tenth as often."""
    program = workload("leaky.c", "-O2", "-g", cc=cross_cc("arm64"))
    remote = board.put(strip(program, tmp_path / "leaky"), "/tmp/leaky")
    pid = board.run(f"{remote} >/dev/null 2>&1 </dev/null & echo $!").strip()
    sonde(*COLLECT, *board.options, "-search-dir", program, "-target-pid", pid, "-d", 2)
    board.run(f"kill {pid}")
    assert_leak(sonde)
