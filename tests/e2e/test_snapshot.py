"""The snapshot's verdict on real programs, each with a limit of its own."""

import os
import shlex
import subprocess

import pytest

from harness import NOBODY, needs_root, running

pytestmark = needs_root

INSERTS = "".join(f"insert into t values ({number});" for number in range(1500))
PYTHON = "/usr/bin/python3", "-c"
LOCKED = "sysbench threads --threads=4 --thread-locks=1 --time=1 run"
PROGRAMS = {
    "openssl": ("cpu", "hotspots", "openssl speed -seconds 1 -bytes 4096 sha256".split()),
    "sqlite": ("io", "io", ["sqlite3", "db", f"create table t (a); {INSERTS}"]),
    "dd": ("io", "io", "dd if=/dev/zero of=out bs=4k count=3000 oflag=dsync".split()),
    "sysbench": ("locks", "threading", LOCKED.split()),
    "faults": ("memory", "memory-consumption", [*PYTHON, "for _ in range(20): b'x' * (64 << 20)"]),
    "sleep": ("nothing", "threading", ["sleep", "0.5"]),
}


def verdict(sonde):
    summary = sonde.summary()
    return summary["bound_by"], shlex.split(summary["next_command"])[2]


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_picks_the_next_analysis(sonde, name):
    *expected, command = PROGRAMS[name]
    sonde("collect", "performance-snapshot", "--", *command)
    assert verdict(sonde) == tuple(expected), sonde.findings()["bound-by"][:200]


@pytest.mark.parametrize("paranoid", [2, 3])
def test_without_root_the_time_in_a_write_is_io(sonde, board, paranoid):
    command = "dd if=/dev/zero of=/data/direct bs=4k count=600 oflag=direct".split()
    with board.setting("kernel.perf_event_paranoid", paranoid):
        sonde("collect", "performance-snapshot", *board.options_for("user"), "--", *command)
    assert verdict(sonde) == ("io", "io") and "rough-verdict" in sonde.findings()


def test_without_root_other_work_in_the_kernel_is_no_io(sonde):
    script = "import os\nfor _ in range(4000): os.getrandom(50000)"
    sonde("collect", "performance-snapshot", *NOBODY, *PYTHON, script)
    assert verdict(sonde) == ("cpu", "hotspots")


def test_a_program_that_others_keep_from_its_cpu(sonde):
    pinned = "taskset", "-c", min(os.sched_getaffinity(0))
    with running(*pinned, "yes") as _, running(*pinned, "sh", "-c", "while :; do :; done"):
        work = "nice", "-5", "sh", "-c", "i=0; while [ $((i += 1)) -lt 200000 ]; do :; done"
        sonde("collect", "performance-snapshot", "--", *pinned, *work)
    assert verdict(sonde) == ("scheduling", "system-overview")


def test_the_next_command_runs_as_it_is_printed(sonde, sshd):
    script = 'echo "$MODE"; i=0; while [ $((i += 1)) -lt 200000 ]; do :; done'
    options = [*sshd.options, "-env", "MODE=Zq7xJ9vW"]
    sonde("collect", "performance-snapshot", *options, "sh", "-c", script)
    command = sonde.summary()["next_command"]
    assert "Zq7xJ9vW" not in command and command in sonde.findings()["bound-by"]
    env = {**sonde.env, "PATH": f"{sonde.program.parent}:{os.environ['PATH']}"}
    options = {"shell": True, "cwd": sonde.cwd, "capture_output": True, "text": True}
    assert "ENV_MODE" in subprocess.run(command, env=env, **options).stderr
    done = subprocess.run(command, env={**env, "ENV_MODE": "a b"}, **options)
    assert done.stdout.startswith("a b\n")
    assert sonde.summary()["analysis"] == "hotspots"


def test_the_next_command_never_runs_with_a_mask_for_a_secret(sonde):
    target = "exec:DB_PASS=Zq7xJ9vW sh"
    sonde("collect", "performance-snapshot", "-t", target, "echo", "--password", "Zq7xJ9vW")
    command = sonde.summary()["next_command"]
    assert command.endswith(' -t "${TARGET:?}" -- echo --password "${ARG_2:?}"')
