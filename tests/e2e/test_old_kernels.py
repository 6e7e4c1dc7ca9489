"""Debian 11's Linux 5.10 and Dropbear 2020.81, plain and with PREEMPT_RT."""

import pytest

from board import Board
from harness import assert_split, cross_cc, strip
from test_latency import ALL_CAUSES, CONTROL, FLAGS, SPACING, VERDICTS, check_cycles, collect_on
from test_running_heap import assert_leak

pytestmark = [pytest.mark.full, pytest.mark.alone]


@pytest.fixture(scope="module", params=["linux-image-arm64", "linux-image-rt-arm64"])
def old_board(request, tmp_path_factory):
    flags = "--suite", "bullseye", "--kernel", request.param
    with Board(tmp_path_factory.mktemp("old"), "arm64", *flags) as board:
        assert board.run("uname -r").startswith("5.10.")
        yield board


@pytest.fixture
def static(workload):
    """The board's C library is older than the compiler's."""
    return lambda source, *flags, arch="arm64": workload(
        source, "-O2", "-g", "-static", *flags, cc=cross_cc(arch)
    )


@pytest.mark.parametrize(
    "arch, sampler", [("arm64", "perf"), ("armhf", "perf"), ("arm64", "ptrace")], ids="{}".format
)
def test_hotspots(sonde, old_board, static, tmp_path, arch, sampler):
    program = static("split.c", arch=arch)
    remote = old_board.put(strip(program, tmp_path / "app"), "/tmp/app")
    options = "-search-dir", program, "-knob", f"sampler={sampler}"
    sonde("collect", "hotspots", *old_board.options, *options, remote, "plain", 3)
    assert_split(sonde.seconds(), 5)
    frames, _ = max(sonde.stacks(), key=lambda stack: stack[1])
    assert frames[1] == "_start" and "truncated-stacks" not in sonde.findings()


def test_each_cause_of_a_late_cycle(sonde, old_board, static):
    output = collect_on(sonde, old_board, static("late.c", *FLAGS), "absolute", 50, *ALL_CAUSES)
    # In a static program, nothing tells the C library's usleep from the code that calls it.
    verdicts = [
        tuple({"retry": "usleep"}.get(word, word) for word in row) for row in VERDICTS.values()
    ]
    # If ksoftirqd delivers the request, the server then keeps it from delivering the reply.
    tcp = ALL_CAUSES.index("tcp")
    steps = sonde.rows(*CONTROL, "-filter", f"cycle={SPACING * (tcp + 1)}", report="critical-path")
    longest = max(steps, key=lambda step: float(step["Duration"]))
    if longest["Delayed Thread"].startswith("ksoftirqd/"):
        verdicts[tcp] = "preempted", *verdicts[tcp][1:]
    check_cycles(sonde, output, 0.05, verdicts)


def test_a_running_heap(sonde, old_board, static):
    program = static("leaky.c")
    remote = old_board.put(program, "/tmp/leaky")
    pid = old_board.run(f"{remote} >/dev/null 2>&1 </dev/null & echo $!").strip()
    options = *old_board.options, "-search-dir", program, "-target-pid", pid, "-d", 2
    sonde("collect", "memory-consumption", *options)
    old_board.run(f"kill {pid}")
    assert_leak(sonde)


@pytest.mark.parametrize("analysis", ["threading", "io", "system-overview", "memory-consumption"])
def test_other_analyses(sonde, old_board, analysis):
    script = "dd if=/dev/zero bs=64k count=300 2>/dev/null | md5sum; sleep 0.5"
    sonde("collect", analysis, *old_board.options, "sh", "-c", script)
    summary = sonde.summary()
    assert summary["complete"] and summary["elapsed_s"] > 0.5
    measured = {
        "threading": "Wait Time",
        "io": "Read Bytes",
        "system-overview": "CPU Time",
        "memory-consumption": "Allocations",
    }[analysis]
    assert sum(float(row[measured] or 0) for row in sonde.rows("-group-by", "process")) > 0.1
