"""A driver in user space. A copy of its thread's stack would run on into the device's registers,
and crash the board."""

import pytest

from board import Board
from harness import cross_cc, running

OWN = "-call-stack-mode", "user-only", "-filter", "process=driver"
RELAXED = "--append", "iomem=relaxed"  # or /dev/mem would refuse a device that the kernel drives
full = pytest.mark.full


@pytest.fixture(scope="module")
def driver(workload):
    return workload("registers.c", "-O2", "-g", cc=cross_cc("arm64"), name="driver")


@pytest.fixture(scope="module")
def open_board(tmp_path_factory, driver):
    with Board(tmp_path_factory.mktemp("open"), "arm64", *RELAXED) as board:
        board.put(driver, "/tmp/driver")
        board.options += ["-search-dir", driver]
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
@pytest.mark.alone
def test_a_launch(sonde, open_board, options):
    done = sonde("collect", *options.split(), *open_board.options, "/tmp/driver", 0.7, 0.5)
    assert done.stdout.startswith("intact")
    if options.startswith("hotspots"):
        assert sonde.seconds(*OWN)["filter"] > 0 and "device-memory" in sonde.findings()


@full
@pytest.mark.alone
@pytest.mark.parametrize("options", ["hotspots", "hotspots -analyze-system", "latency"])
@pytest.mark.parametrize("device, setup_s", [("/dev/mem", 3), ("/dev/driver0", 0.5)])
def test_a_late_thread_and_a_vendors_device(sonde, open_board, options, device, setup_s):
    open_board.run("test -e /dev/driver0 || mknod /dev/driver0 c 1 1")
    command = "-env", f"DEVICE={device}", "/tmp/driver", 0.7, setup_s
    done = sonde("collect", *options.split(), *open_board.options, *command)
    assert done.stdout.startswith("intact") and "device-memory" in sonde.findings()


@full
@pytest.mark.alone
@pytest.mark.parametrize("options", ["hotspots", "hotspots -analyze-system"])
@pytest.mark.parametrize("device", ["/dev/late/0", "/dev/late/inner/0", "/dev/late0"])
def test_a_device_that_appears_during_the_run(sonde, open_board, options, device):
    open_board.run("rm -rf /dev/late /dev/late0; mkdir /dev/late")
    script = f"mkdir -p $(dirname {device}); mknod {device} c 1 1; exec /tmp/driver 0.7 0.5"
    command = "-env", f"DEVICE={device}", "sh", "-c", script
    done = sonde("collect", *options.split(), *open_board.options, *command)
    assert done.stdout.startswith("intact") and "device-memory" in sonde.findings()


@full
@pytest.mark.alone
@pytest.mark.parametrize(
    "options, before",
    [
        ("-analyze-system", "/tmp/driver 0.1 0.2;"),
        ("-analyze-system", "(for i in 1 2 3 4; do : </dev/mem; sleep 0.5; done) &"),
        ("", "sleep 0.5; kill -IO $PPID;"),  # as when the signal comes after the agent has acted
    ],
)
def test_stacks_come_back_once_a_device_is_closed(sonde, open_board, options, before):
    script = f"{before} timeout 2 sha256sum /dev/zero"
    sonde("collect", "hotspots", *options.split(), *open_board.options, "sh", "-c", script)
    stacks = sonde.stacks("-filter", "process-name=sha256sum")
    whole = sum(count for frames, count in stacks if not {"[truncated]", "[unsampled]"} & {*frames})
    assert whole > sum(count for _, count in stacks) / 2


@full
@pytest.mark.alone
def test_a_drivers_waits_keep_their_stacks_beside_whole_cpus(sonde, open_board):
    done = sonde("collect", "latency", *open_board.options, "/tmp/driver", 2, 2.5, "apart")
    assert done.stdout.startswith("intact")
    waits = [frames for frames, _ in sonde.stacks("-metric", "wait-time") if "drive" in frames]
    assert waits and all("[truncated]" not in frames for frames in waits)


@full
@pytest.mark.alone
@pytest.mark.parametrize("cpus", [1, 2])
def test_a_thread_that_is_started_at_once(sonde, driver, tmp_path, cpus):
    with Board(tmp_path / "board", "arm64", *RELAXED, "--cpus", cpus) as board:
        board.put(driver, "/tmp/driver")
        for _ in range(3):
            done = sonde("collect", "hotspots", *board.options, "/tmp/driver", 0.2, 0)
            assert done.stdout.startswith("intact")


@full
@pytest.mark.parametrize("options", ["-target-process driver", "-analyze-system"])
def test_one_that_is_running(sonde, open_board, options):
    with running("ssh", "-F", open_board.config, "board", "/tmp/driver 10 0") as app:
        open_board.run("until grep -qs 'Threads:.2' /proc/$(pidof driver)/status; do :; done")
        sonde("collect", "hotspots", *open_board.options, *options.split(), "-duration", 1)
        assert app.stdout.read() == b"intact\n"
    assert sonde.seconds(*OWN)["filter"] > 0 and "device-memory" in sonde.findings()


@full
@pytest.mark.parametrize("options, layout", [("", "apart"), ("-knob sampler=ptrace", "")])
def test_stacks_are_whole_where_that_is_safe(sonde, open_board, options, layout):
    command = "/tmp/driver", 3, 0.5, *layout.split()
    done = sonde("collect", "hotspots", *options.split(), *open_board.options, *command)
    assert done.stdout.startswith("intact")
    stacks = [frames for frames, _ in sonde.stacks() if frames[-2:] == ["drive", "filter"]]
    assert any("[truncated]" not in frames for frames in stacks)
    assert options or "device-memory" not in sonde.findings()
