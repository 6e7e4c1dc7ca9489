"""A driver in user space. A copy of its thread's stack would run on into the device's registers,
and crash the board."""

import pytest

from board import Board
from harness import cross_cc, running

OWN = "-call-stack-mode", "user-only", "-filter", "process=driver"
full = pytest.mark.full


@pytest.fixture(scope="module")
def open_board(tmp_path_factory, workload):
    """A kernel driver claims the device, so /dev/mem would refuse it."""
    program = workload("registers.c", "-O2", "-g", cc=cross_cc("arm64"), name="driver")
    with Board(tmp_path_factory.mktemp("open"), "arm64", "--append", "iomem=relaxed") as board:
        board.put(program, "/tmp/driver")
        board.options += ["-search-dir", program]
        yield board


@pytest.mark.parametrize(
    "options",
    [
        "hotspots",
        "hotspots -analyze-system",
        "threading",
        "latency",
        "io",
        "memory-consumption",
        "hotspots -knob event-config=page-faults:sa=1 -knob tracepoints=sched:sched_switch",
    ],
)
@pytest.mark.full_after(1)
def test_a_launch(sonde, open_board, options):
    done = sonde("collect", *options.split(), *open_board.options, "/tmp/driver", 0.7, 0.5)
    assert done.stdout.startswith("intact")
    if options.startswith("hotspots"):
        assert sonde.seconds(*OWN)["filter"] > 0 and "device-memory" in sonde.findings()


@full
@pytest.mark.parametrize("options", ["-target-process driver", "-analyze-system"])
def test_one_that_is_running(sonde, open_board, options):
    with running("ssh", "-F", open_board.config, "board", "/tmp/driver 10 0") as driver:
        open_board.run("until grep -qs 'Threads:.2' /proc/$(pidof driver)/status; do :; done")
        sonde("collect", "hotspots", *open_board.options, *options.split(), "-duration", 1)
        assert driver.stdout.read() == b"intact\n"
    assert sonde.seconds(*OWN)["filter"] > 0 and "device-memory" in sonde.findings()


@full
@pytest.mark.parametrize(
    "options, layout", [("", "apart"), ("-analyze-system", "apart"), ("-knob sampler=ptrace", "")]
)
def test_stacks_are_whole_where_that_is_safe(sonde, open_board, options, layout):
    command = "/tmp/driver", 3, 0.5, *layout.split()
    done = sonde("collect", "hotspots", *options.split(), *open_board.options, *command)
    assert done.stdout.startswith("intact")
    stacks = [frames for frames, _ in sonde.stacks() if frames[-2:] == ["drive", "filter"]]
    assert any("[truncated]" not in frames for frames in stacks)
    assert options or "device-memory" not in sonde.findings()
