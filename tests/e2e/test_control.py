"""Pausing, stopping and limiting a collection, and the application's extras."""

import os
import pty
import signal
import termios
import time

import pytest

from harness import cross_cc, is_running


def test_commands(sonde, anywhere, split):
    process = sonde.start(
        "collect",
        "hotspots",
        *anywhere,
        "-r",
        "r",
        "-start-paused",
        "sh",
        "-c",
        f"echo $$; exec {split} plain 100",
    )
    pid = int(process.stdout.readline())
    assert ", 0 samples" in sonde.await_state("paused")
    time.sleep(0.3)
    for verb in "resume", "resume", "mark":
        sonde("command", verb, "-r", "r")
    time.sleep(0.5)
    answer = sonde("-r", "r", "-command", "pause").stderr
    time.sleep(0.3)
    sonde("-r", "r", "-command", "stop")
    summary = sonde.summary()
    assert process.wait(30) == 0 and not is_running(pid) and summary["complete"]
    assert "paused" in answer and f", {summary['samples']} samples" in answer
    sampled = summary["elapsed_s"] - summary["paused_s"]
    assert summary["paused_s"] > 0.6 and sampled > 0.5
    assert 0.4 * sampled < summary["cpu_s"] < sampled + 0.01
    [mark] = summary["marks"]
    assert (
        sonde.seconds("-time-filter", ":0.3") == {}
        and 0.3 < mark["time_s"] < summary["elapsed_s"] - 0.8
    )
    assert sonde("command", "status").stdout == "finished\n"
    assert "not running" in sonde("command", "stop", status=1).stderr
    assert "'pause'" in sonde("command", "paws", status=2).stderr


def test_resume_after_and_duration(sonde, anywhere, split):
    sonde("collect", "hotspots", *anywhere, "-resume-after", 0.5, "-d", 1, split, "plain", 100)
    summary = sonde.summary()
    assert (summary["elapsed_s"], summary["paused_s"]) == pytest.approx((1, 0.5), abs=0.1)
    assert 0.2 < summary["cpu_s"] < 0.6
    assert "application-failed" not in [finding["id"] for finding in summary["findings"]]


@pytest.mark.parametrize("follow", ["-follow-child", "-no-follow-child"])
def test_stopping_ends_all_that_was_launched(sonde, anywhere, follow):
    process = sonde.start(
        "collect", "hotspots", *anywhere, follow, "sh", "-c", "(sleep 100 & echo $!); sleep 100"
    )
    pid = int(process.stdout.readline())
    # A script's background jobs ignore SIGINT, so they take the second.
    for number in [signal.SIGTERM] if follow == "-follow-child" else [signal.SIGINT] * 2:
        process.send_signal(number)
        time.sleep(0.2)
    assert process.wait(30) == 0 and not is_running(pid)


def test_data_limit_leaves_the_application_running(sonde, split):
    done = sonde("collect", "hotspots", "-data-limit", 0.003, split, "plain", 2)
    assert done.stdout.startswith("rusage 2") and "data limit" in done.stderr
    summary = sonde.summary()
    assert summary["exit_code"] == 0 and 0.1 < summary["cpu_s"] < 1.2
    assert any("-data-limit" in finding["text"] for finding in summary["findings"])


@pytest.mark.full_after(1)
def test_ring_buffer(sonde, anywhere, split):
    sonde("collect", "hotspots", *anywhere, "-ring-buffer", 0.5, split, "plain", 3)
    summary = sonde.summary()
    assert summary["complete"] and 0.5 <= summary["elapsed_s"] < 0.95
    assert 0.4 * summary["elapsed_s"] < summary["cpu_s"] < summary["elapsed_s"] + 0.01
    assert "ten" in sonde.seconds() and "sixty" not in sonde.seconds()
    assert summary["complete_stacks"] >= 0.99 * summary["samples"]
    assert (sonde.cwd / "r000hs" / "0.rec").stat().st_size < summary["targets"][0][
        "stream_bytes"
    ] / 2


def test_download(sonde, anywhere, tmp_path):
    (tmp_path / "input").write_bytes(data := os.urandom(300000))
    done = sonde(
        "collect",
        "hotspots",
        *anywhere,
        "-upload",
        tmp_path / "input",
        "-download",
        "my out",
        "-download",
        "absent",
        "cp",
        "input",
        "my out",
        status=3,
    )
    assert "cannot download absent" in done.stderr
    assert os.listdir(sonde.cwd / "r000hs" / "downloads") == ["my out"]
    assert (sonde.cwd / "r000hs" / "downloads" / "my out").read_bytes() == data


def test_tty(sonde, sshd):
    master, slave = pty.openpty()
    termios.tcsetwinsize(slave, (31, 97))
    before = termios.tcgetattr(slave)
    script = 'stty size; read x; echo "got $x"; trap "echo caught; exit" INT; echo ready; sleep 100'
    process = sonde.start(
        "collect",
        "hotspots",
        *sshd.options,
        "-tty",
        "sh",
        "-c",
        script,
        stdin=slave,
        stdout=slave,
        preexec_fn=lambda: os.close(os.open(os.ttyname(0), os.O_RDWR)),
    )
    shown = b""
    for awaited, keys in (b"31 97", b"hi\r"), (b"ready", b"\x03"), (b"caught", b""):
        while awaited not in shown:
            shown += os.read(master, 4096)
        time.sleep(0.1)
        os.write(master, keys)
    assert process.wait(30) == 0 and b"got hi" in shown
    assert termios.tcgetattr(slave) == before
    assert sonde(
        "collect", "hotspots", *sshd.options, "-tty", "wc", "-l", input="a\nb\n"
    ).stdout.count("2\n")


def test_agent_beside_a_real_time_application(sonde, board, workload):
    program = workload("split.c", "-O2", cc=cross_cc("arm64"))
    script = (
        "grep Cpus_allowed_list /proc/$PPID/status /proc/$$/status;"
        "cut -d' ' -f40,41 /proc/$PPID/stat;"
        "exec taskset 1 ./split fifo 1.5"
    )
    done = sonde(
        "collect",
        "hotspots",
        *board.options,
        "-agent-cpu",
        0,
        "-agent-priority",
        60,
        "-upload",
        program,
        "sh",
        "-c",
        script,
    )
    assert [line.split()[-1] for line in done.stdout.splitlines()[:2]] == ["0", "0-1"]
    assert done.stdout.splitlines()[2] == "60 1"
    assert sonde.summary()["lost_samples"] == 0


def test_pausing_does_not_empty_the_ring_buffer(sonde, split):
    script = f"{split} plain 0.6; {sonde.program} command pause; sleep 1.2"
    sonde("collect", "hotspots", "-ring-buffer", 0.4, "sh", "-c", script)
    assert "ten" in sonde.seconds()
