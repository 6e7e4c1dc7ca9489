"""Real-time programs that share one CPU with the agent, and keep it from running."""

import contextlib
import re
import subprocess

import pytest

from harness import cross_cc, needs_root, printed, running, share_bound

pytestmark = needs_root

OWN = ["-call-stack-mode", "user-only", "-inline-mode", "off"]
BACKUP_PERIOD_S = 0.003618


class Machine:
    """Runs the agent and the workload on CPU 0, here or on a board."""

    def __init__(self, sonde, program, board=None):
        self.sonde, self.options, self.prefix = sonde, ["-agent-cpu", 0], []
        if board:
            self.options += [*board.options, "-search-dir", program]
            self.prefix = ["ssh", "-F", board.config, "root@board"]
            program = board.put(program, "/tmp/realtime")
        self.command = ["taskset", 1, program]
        # Beyond 0.95 s the kernel's limit on real-time threads would let the agent in.
        self.burst_s = 1 if board else 0.9

    def collect(self, analysis, *words, scope=()):
        return self.sonde("collect", analysis, *self.options, *scope, *self.command, *words).stdout

    @contextlib.contextmanager
    def hog(self):
        """Lasts however long a collection takes to start."""
        with running(*self.prefix, *self.command, "hog", 300) as hog:
            pid = int(printed(hog.stdout.readline().decode(), "started"))
            try:
                yield
            finally:
                subprocess.run([*map(str, self.prefix), "kill", str(pid)], check=True)


@pytest.fixture(params=["here", pytest.param("board", marks=pytest.mark.board)])
def machine(request, sonde, workload):
    if request.param == "here":
        yield Machine(sonde, workload("realtime.c", "-O2", "-g", "-D_GNU_SOURCE"))
        return
    program = workload("realtime.c", "-O2", "-g", "-D_GNU_SOURCE", cc=cross_cc("arm64"))
    board = request.getfixturevalue("board")
    with board.setting("kernel.sched_rt_runtime_us", -1):
        yield Machine(sonde, program, board)


@pytest.mark.parametrize("scope", [[], ["-analyze-system"]])
def test_a_burst_keeps_its_functions(sonde, machine, scope):
    burst_s = machine.burst_s
    output = machine.collect("hotspots", "burst", burst_s, scope=scope)
    summary = sonde.summary()
    seconds = sonde.seconds(*OWN)
    assert summary["lost_samples"] == 0 and "backup-samples" in sonde.findings()
    parts_s = seconds["sixty"] + seconds["thirty"] + seconds["ten"]
    assert parts_s == pytest.approx(burst_s, rel=0.03)
    for name, share in ("sixty", 60), ("thirty", 30), ("ten", 10):
        bound = share_bound(share, burst_s / BACKUP_PERIOD_S)
        assert 100 * seconds[name] / burst_s == pytest.approx(share, abs=bound)
    assert any(frames[-2:] == ["burst", "ten"] for frames, _ in sonde.stacks())
    # The kernel's own threads may take a turn. An agent that did would take one every 16 ms.
    assert printed(output, "preemptions") < 10


def test_repeated_bursts(sonde, machine):
    output = machine.collect("hotspots", "hog", 1.2)
    assert sonde.summary()["lost_samples"] == 0
    crunched = sonde.seconds(*OWN)["crunch"]
    assert crunched == pytest.approx(0.2 * (printed(output, "used") // 0.2), rel=0.05)


def test_an_agent_that_is_held_up_between_two_clocks(sonde, periodic):
    """It changes clocks soon after a launch. Here that takes a third of the run."""
    slow = "exec:strace -o /dev/null -e trace=ioctl -e inject=ioctl:delay_exit=30000 sh"
    sonde("collect", "hotspots", "-t", slow, periodic, "loop", 0.4, 40000)
    assert sonde.seconds().get("[unsampled]", 0) < 0.15 * sonde.summary()["cpu_s"]


def test_no_scheduler_event_is_lost(sonde, machine):
    output = machine.collect("threading", "relay", machine.burst_s)
    blocks = sum(map(int, re.findall(r"^blocks (\d+)", output, re.M)))
    rows = sonde.rows("-group-by", "thread", "-metric", "wait-count", "-limit", 2)
    # Each may block again while it prints and ends.
    assert sum(int(row["Wait Count"]) for row in rows) == pytest.approx(blocks, abs=6)
    assert blocks > 2000 and "lost-switches" not in sonde.findings()
    wakers = sonde.rows("-group-by", "waker", "-metric", "wait-count")
    assert {row["Waker"] for row in wakers[:2]} == {row["Thread"] for row in rows}


def test_a_thread_that_another_process_keeps_off_its_cpu(sonde, machine):
    machine.options = machine.options[2:]  # the agent may use any CPU
    with machine.hog():
        output = machine.collect("threading", "starved", 1.2)
    [row] = sonde.rows(*OWN, "-filter", "function=doze")
    ready_s = printed(output, "ready")
    assert ready_s > 0.6
    # The kernel's count begins when a wake-up is complete, which takes an emulator up to 1 ms.
    late_s = 0.08 if machine.prefix else 0
    assert float(row["Preempted Time"]) == pytest.approx(ready_s, rel=0.05, abs=late_s)
    sleeps = sonde.rows("-group-by", "waker", "-filter", "sync-object=Sleep in doze")
    assert sum(float(row["Wait Time"]) for row in sleeps) < 0.65
    # Some kernels count a wake-up without recording it, about one in several thousand.
    assert sleeps[0]["Waker"] == "[interrupt]"
    assert [(row["Waker"], row["Wait Count"]) for row in sleeps[1:]] in ([], [("[unknown]", "1")])
