"""Whatever befalls the profiler, the application finishes its work, the result opens, and the next
run clears what was left."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import is_running, needs_root, wait_until
from sshd import Sshd

pytestmark = [pytest.mark.slow, needs_root]

# It works until it is told that the fault has struck, and then writes more than any pipe holds.
WORK = """echo $$ $PPID >{gate}.pids; until [ -e {gate} ]; do i=0; while [ $((i += 1)) -lt 999 ]
do :; done; echo working; done; head -c {size} /dev/urandom && echo done >{gate}.done"""
FAULTS = ["kill agent", "kill sonde", "suspend sonde", "cut link", "fill host", "fill target"]


@contextlib.contextmanager
def small_disk(path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m,mode=700", "none", path], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "-l", path], check=True)


def fill(directory):
    subprocess.run(["dd", "if=/dev/zero", f"of={directory}/filler"], capture_output=True)


def agent_under(directory):
    """The one agent that runs from there."""
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if re.match(rf"{directory}/.*\0--serve\0", (process / "cmdline").read_text()):
                return int(process.name)


@pytest.fixture(scope="module")
def sshd():
    """Its own, so that nothing else leaves files or agents there."""
    with Sshd() as server:
        yield server


def check_fault(sonde, proxy, tmp_path, fault, how, size=300_000, grace=0.5):
    gate, target, host = tmp_path / "gate", tmp_path / "target", sonde.cwd / "disk"
    script = WORK.format(gate=gate, size=size)
    (tmp_path / "upload").write_text("data")
    with contextlib.ExitStack() as stack:
        for disk in target, host:
            disk.mkdir()
            stack.enter_context(small_disk(disk))
        where = [*proxy.options, "-target-tmp-dir", target, "-r", host / "r"]
        subject = ["-upload", tmp_path / "upload", "sh", "-c", script]
        if how == "attach":
            app = stack.enter_context(subprocess.Popen(subject[2:], stdout=subprocess.DEVNULL))
            subject = ["-target-pid", app.pid, "-knob", "sampler=ptrace"]
        stack.callback(gate.touch)
        output_path = host / "out" if fault == "fill host" else os.devnull
        output = stack.enter_context(open(output_path, "w"))
        options = ["-no-summary", "-reconnect-grace", grace, *subject]
        process = sonde.start("collect", "hotspots", *where, *options, stdout=output)
        wait_until(lambda: " 0 samples" not in sonde.await_state("running", *where[-2:]))
        agent = agent_under(target)
        if fault.startswith("kill"):
            os.kill(agent if "agent" in fault else process.pid, signal.SIGKILL)
        elif fault == "suspend sonde":
            process.send_signal(signal.SIGSTOP)
            stack.callback(process.send_signal, signal.SIGCONT)
        elif fault == "cut link":
            proxy.refusing = True
            proxy.cut()
        else:
            fill(host if "host" in fault else target)
        if fault not in ("suspend sonde", "fill target"):
            wait_until(lambda: process.poll() is not None and not is_running(agent))
        gate.touch()
        wait_until(lambda: Path(f"{gate}.done").exists())
        process.send_signal(signal.SIGCONT)
        status, errors = process.wait(60), process.stderr.read()

        proxy.refusing = False
        for disk in target, host:
            (disk / "filler").unlink(missing_ok=True)
        assert sonde.summary(*where[-2:])["samples"] > 0
        wait_until(lambda: not is_running(int(Path(f"{gate}.pids").read_text().split()[0])))

        def is_cleared():
            sonde("collect", "hotspots", *where[:-2], "true")
            return not list(target.rglob("*run-*"))

        wait_until(is_cleared)
    return status, errors


@pytest.mark.parametrize("how", ["launch", "attach"])
@pytest.mark.parametrize("fault", FAULTS)
def test_the_application_finishes(sonde, proxy, tmp_path, fault, how):
    status, errors = check_fault(sonde, proxy, tmp_path, fault, how)
    expected = {"kill sonde": -signal.SIGKILL, "suspend sonde": 0, "fill target": 0}.get(fault, 3)
    assert status == expected, errors
    assert ("has not ended the application" in errors) == (status == 3 and how == "launch")


@pytest.mark.full
def test_a_flood_of_output_outlasts_a_suspended_host(sonde, proxy, tmp_path):
    status, errors = check_fault(sonde, proxy, tmp_path, "suspend sonde", "launch", 50_000_000, 60)
    assert status == 3 and "output is incomplete" in errors


def test_output_that_cannot_be_stored_is_no_broken_pipe(sonde, sshd):
    with open("/dev/full", "w") as full:
        options = ["-no-summary", *sshd.options, "head", "-c", 9_000_000, "/dev/zero"]
        process = sonde.start("collect", "hotspots", *options, stdout=full)
    assert process.wait(30) == 3 and "No space left" in process.stderr.read()
    assert sonde.summary()["exit_code"] == 0


def test_output_that_a_dead_link_has_swallowed_is_on_the_target(sonde, proxy, tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    options = [*proxy.options, "-reconnect-grace", 1, "sh", "-c", f"read x <{gate}; echo answer"]
    process = sonde.start("collect", "hotspots", *options)
    sonde.await_state("running")
    proxy.refusing = True
    proxy.cut()
    gate.write_text("\n")
    path = Path(re.search(r"output is in (\S+)", process.communicate(timeout=30)[1])[1])
    wait_until(lambda: path.exists() and path.read_text() == "answer\n")
