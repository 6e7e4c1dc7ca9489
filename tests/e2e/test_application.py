"""The application runs as it would without sonde: arguments, streams, signals and status."""

import hashlib
import os
import pty
import random
import re
import signal
import subprocess

import pytest

from harness import is_running, wait_until

COLLECT = ["collect", "hotspots", "-q", "-no-summary"]
ODD_WORDS = [
    b"two words",
    b"'single'",
    b'"double"',
    b"$HOME `id` $(id)",
    b"line\nbreak",
    b"",
    b"back\\slash",
    b"*",
    b"-q",
    b"--",
    b"\xff\xfe",
    b"x" * 100000,
]


def check_arguments(sonde, options):
    done = sonde(*COLLECT, *options, "--", "printf", r"%s\0", *ODD_WORDS, input=b"")
    assert done.stdout.split(b"\0")[:-1] == ODD_WORDS


def test_arguments(sonde, anywhere):
    check_arguments(sonde, anywhere)


def test_arguments_on_board(sonde, board):
    check_arguments(sonde, board.options)


def check_pipe(sonde, options, size):
    data = random.Random(1).randbytes(size)
    done = sonde(*COLLECT, *options, "cat", input=data)
    assert hashlib.sha256(done.stdout).digest() == hashlib.sha256(data).digest()
    assert sonde.summary()["targets"][0]["stream_bytes"] < size / 10


def test_100_mb_through_the_application(sonde, anywhere):
    check_pipe(sonde, anywhere, 100_000_000)


def test_pipe_on_board(sonde, board):
    check_pipe(sonde, board.options, 4_000_000)


def test_streams_and_status(sonde, anywhere):
    done = sonde(*COLLECT, *anywhere, "sh", "-c", "echo out; echo err >&2; exit 7")
    assert (done.stdout, done.stderr) == ("out\n", "err\n")
    assert sonde.summary()["exit_code"] == 7
    sonde(*COLLECT, *anywhere, "-return-app-exitcode", "sh", "-c", "exit 7", status=7)
    sonde(*COLLECT, *anywhere, "-return-app-exitcode", "sh", "-c", "kill -SEGV $$", status=139)


def test_environment_and_directory(sonde, anywhere, tmp_path):
    done = sonde(
        *COLLECT,
        *anywhere,
        "-env",
        "A=b c=d",
        "-app-working-dir",
        tmp_path,
        "sh",
        "-c",
        'echo "$A"; pwd',
    )
    assert done.stdout == f"b c=d\n{tmp_path}\n"


def test_a_local_application_inherits_everything(sonde):
    probe = "grep -E 'Sig(Blk|Ign)|Cpus_allowed:' /proc/self/status; ls /dev/fd; ulimit -n; nice"
    with open("/dev/null") as extra:
        options = {"pass_fds": [extra.fileno()], "stdout": subprocess.PIPE, "text": True}
        plain = subprocess.run(["sh", "-c", probe], **options).stdout
        profiled = sonde.start(*COLLECT, "sh", "-c", probe, **options).communicate()[0]
    # posix_spawn leaves the C library's two private signals ignored.
    assert profiled.replace("SigIgn:\t000000018", "SigIgn:\t000000000") == plain


def test_a_closed_pipe_reaches_the_application(sonde, anywhere):
    process = sonde.start(*COLLECT, *anywhere, "-return-app-exitcode", "yes")
    assert process.stdout.readline() == "y\n"
    process.stdout.close()
    assert process.wait(30) == 128 + signal.SIGPIPE


def test_an_unread_output_does_not_stop_the_samples(sonde, sshd, split):
    process = sonde.start(
        *COLLECT,
        *sshd.options,
        "sh",
        "-c",
        f"head -c 9000000 /dev/zero & {split} plain 0.5 >&2; wait",
    )
    wait_until(lambda: "\nten " in sonde("report", "hotspots", status=None).stdout)
    assert len(process.communicate()[0]) == 9000000
    assert sonde.summary()["lost_samples"] == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_cleanly(sonde, anywhere, split, number):
    process = sonde.start(
        "collect", "hotspots", *anywhere, "sh", "-c", f"echo $$; exec {split} plain 100"
    )
    pid = int(process.stdout.readline())
    wait_until(lambda: "sixty" in sonde("report", "hotspots", status=None).stdout)
    process.send_signal(number)
    output, _ = process.communicate(timeout=30)
    assert process.returncode == 0 and re.search(r"Top Hotspots\n.*\n.*\nsixty", output)
    assert not is_running(pid)
    assert sonde.summary()["exit_code"] == 128 + number


def test_a_second_interrupt_kills(sonde, sshd):
    process = sonde.start(
        *COLLECT,
        *sshd.options,
        "sh",
        "-c",
        "trap 'echo caught' INT TERM; echo up; while :; do :; done",
    )
    for line in "up\n", "caught\n":
        assert process.stdout.readline() == line
        process.send_signal(signal.SIGINT)
    assert process.wait(30) == 0
    assert sonde.summary()["exit_code"] == 128 + signal.SIGKILL


def test_user_signals_are_passed_on(sonde, anywhere):
    process = sonde.start(
        *COLLECT, *anywhere, "sh", "-c", "trap 'echo got; exit' USR1; echo up; while :; do :; done"
    )
    assert process.stdout.readline() == "up\n"
    process.send_signal(signal.SIGUSR1)
    assert process.communicate(timeout=30)[0] == "got\n"


def test_ctrl_c_and_status_line_on_a_terminal(sonde, anywhere, split):
    pid, master = pty.fork()
    if not pid:
        os.chdir(sonde.cwd)
        os.execve(
            sonde.program,
            ["sonde", "collect", "hotspots", *anywhere, str(split), "plain", "100"],
            {**sonde.env, "TERM": "xterm"},
        )
    shown = b""
    while not re.search(rb"sonde: [\d.]+ s, [1-9]\d+ samples, [\d.]+ \w+/s, 0 lost", shown):
        shown += os.read(master, 4096)
    os.write(master, b"\x03")
    while b"Agent Memory" not in shown:
        shown += os.read(master, 4096)
    assert os.waitpid(pid, 0)[1] == 0
    os.close(master)
    assert b"sixty" in shown and b"\x1b[r" in shown


def test_children_that_outlive_it_are_named(sonde, anywhere):
    pid = int(sonde(*COLLECT, *anywhere, "sh", "-c", "sleep 60 >/dev/null 2>&1 & echo $!").stdout)
    try:
        assert is_running(pid)
        assert f"({pid})" in sonde("report", "summary").stdout
    finally:
        os.kill(pid, signal.SIGKILL)
