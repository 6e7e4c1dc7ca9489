"""The ptrace sampler gives the right answer, and disturbs nothing that it can help."""

import errno
import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness import assert_split, cross_cc, is_running, needs_root, running, wait_until

PTRACE = ["collect", "hotspots", "-knob", "sampler=ptrace"]
FAST = ["-knob", "sampling-interval=1"]
BOARDS = ["arm64", "armhf", "riscv64", "mipsel", "s390x"]


@pytest.mark.parametrize("mode", ["plain", "threads", "fork", "exec", "dlopen"])
def test_split(sonde, split, workload, mode):
    library = [workload("split.c", "-O2", "-shared", "-fPIC", name="libpart.so")] * (
        mode == "dlopen"
    )
    output = sonde(*PTRACE, split, mode, 1.5, *library).stdout
    summary = sonde.summary()
    assert (
        summary["targets"][0]["sampler"] == "ptrace" and summary["targets"][0]["interval_s"] == 0.01
    )
    assert summary["cpu_s"] == pytest.approx(float(re.match(r"rusage (\S+)", output)[1]), rel=0.05)
    assert summary["complete_stacks"] >= summary["samples"] - 2 > 50
    assert_split(sonde.seconds("-call-stack-mode", "user-only"), 5)
    assert sum(count for _, count in sonde.stacks()) == pytest.approx(1500, rel=0.05)


def test_attaching_and_leaving(sonde, split):
    with running(split, "plain", 100) as app:
        time.sleep(0.5)
        sonde(*PTRACE, "-target-pid", app.pid, "-d", 0.5)
        assert 0.1 < sonde.seconds()["sixty"] < sonde.summary()["elapsed_s"] + 0.02
        status = Path(f"/proc/{app.pid}/status").read_text()
        assert "TracerPid:\t0" in status and "State:\tR" in status


@pytest.mark.parametrize("mode", ["epoll", "write", "ignored", "limit", "signal"])
def test_system_calls_are_not_disturbed(sonde, workload, mode):
    output = sonde(*PTRACE, *FAST, workload("delicate.c", "-O2"), mode, 1).stdout
    # Between signals it runs so briefly that most stops find it waiting again, and are no samples.
    least = 0 if mode == "signal" else 30
    assert output.startswith("faults 0\n") and sonde.summary()["samples"] > least


def test_a_confined_sleeper_survives(sonde, workload):
    output = sonde(*PTRACE, *FAST, workload("delicate.c", "-O2"), "seccomp", 1).stdout
    assert output.startswith("faults 0\n")


@pytest.mark.parametrize("arch", ["x86_64", "i386"])
def test_large_transfers_are_whole(sonde, workload, arch):
    how = {"cc": cross_cc(arch)} if arch == "i386" else {}
    program = workload("transfers.c", "-O2", "-static", **how)
    assert sonde(*PTRACE, *FAST, "-no-summary", program, 0.15).stdout == "done\n"
    assert sonde.summary()["samples"] > 200


def test_a_long_call_keeps_its_share(sonde):
    """Each read lasts for many intervals, and is cut by the first."""
    script = "dd if=/dev/urandom of=/dev/null bs=32M count=8 2>&1"
    assert "8+0 records in" in sonde(*PTRACE, "sh", "-c", script).stdout
    summary = sonde.summary()
    assert summary["samples"] > 0.5 * summary["cpu_s"] / 0.01


def test_threads_after_an_exec_are_the_new_programs(sonde, split):
    sonde(*PTRACE, "sh", "-c", f"sleep 0.05; exec {split} threads 0.5")
    assert list(sonde.seconds("-group-by", "process", "-filter", "module=split")) == ["split"]


def test_job_control(sonde, split):
    process = sonde.start(*PTRACE, *FAST, "sh", "-c", f"echo $$; exec {split} plain 1")
    pid = int(process.stdout.readline())
    for _ in range(20):
        os.kill(pid, signal.SIGSTOP)
        wait_until(lambda: "State:\tT" in Path(f"/proc/{pid}/status").read_text())
        os.kill(pid, signal.SIGCONT)
        time.sleep(0.005)
    assert process.wait(30) == 0 and not is_running(pid) and sonde.summary()["exit_code"] == 0


@pytest.mark.parametrize("arch", BOARDS)
def test_takes_over_where_perf_is_forbidden(sonde, boards, workload, arch):
    board = boards(arch)
    options = ["collect", "hotspots", *board.options_for("user")]
    done = sonde(
        *options,
        "-upload",
        workload("split.c", "-O2", "-g", cc=cross_cc(arch)),
        "./split",
        "plain",
        3,
    )
    assert "perf_event_paranoid is 3" in done.stderr
    summary = sonde.summary()
    assert summary["targets"][0]["sampler"] == "ptrace"
    assert summary["complete_stacks"] >= 0.95 * summary["samples"]
    assert_split(sonde.seconds(), 8)
    delicate = workload("delicate.c", "-O2", cc=cross_cc(arch))
    script = "for mode in epoll write ignored signal seccomp; do ./delicate $mode 0.6; done"
    done = sonde(*options, *FAST, "-no-summary", "-upload", delicate, "sh", "-c", script)
    assert done.stdout == "faults 0\n" * 5
    transfers = ["-upload", workload("transfers.c", "-O2", cc=cross_cc(arch)), "./transfers", 0.2]
    assert sonde(*options, *FAST, "-no-summary", *transfers).stdout == "done\n"


@pytest.mark.parametrize(
    "cause, words",
    [(errno.ENOSYS, "MIPS 5.13"), (errno.EINVAL, "Linux 4.1"), (errno.EPERM, "-sudo")],
)
def test_it_stands_in_whatever_the_kernel_refuses(sonde, workload, split, cause, words):
    target = f"exec:{workload('refuse.c')} {cause} sh"
    assert words in sonde("collect", "hotspots", "-t", target, split, "plain", 0.3).stderr
    assert sonde.summary()["targets"][0]["sampler"] == "ptrace"
    assert next(iter(sonde.seconds())) == "sixty"


@needs_root
@pytest.mark.parametrize("mode", [0o4755, 0o2755], ids=["setuid", "setgid"])
def test_children_keep_their_privilege(sonde, workload, public, mode):
    """Many of the stops come just as a child calls exec."""
    program = public(workload("euid.c", "-O2"))
    copy = Path(shutil.copy(program, f"{program}{mode}"))
    copy.chmod(mode)
    as_user = ["-t", "exec:setpriv --reuid 65534 --regid 65534 --clear-groups sh"]
    output = sonde(*PTRACE, *FAST, *as_user, "-no-summary", program, copy, 600).stdout
    copy.unlink()
    assert output == "faults 0\n"


@pytest.mark.parametrize("arch", BOARDS)
def test_children_keep_their_privilege_on_a_board(sonde, boards, workload, arch):
    board = boards(arch)
    board.put(workload("euid.c", "-O2", cc=cross_cc(arch)), "/usr/bin/euid")
    board.run("cp /usr/bin/euid /usr/bin/suid; chmod 4755 /usr/bin/suid")
    options = [*board.options_for("user"), *FAST, "-no-summary", "-app-working-dir", "/usr"]
    count = 3 if arch == "armhf" else 20  # there each exec is so slow that a stop always meets it
    assert sonde("collect", "hotspots", *options, "euid", "bin/suid", count).stdout == "faults 0\n"
