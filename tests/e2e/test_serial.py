"""A console as the link: real shells, logins, boot loaders and servers behind a poor cable."""

import contextlib
import fcntl
import os
import random
import re
import signal
import socket
import struct
import subprocess
import termios
import time
from pathlib import Path

import pytest

from attempts import converse, reach, refusal
from board import Board
from harness import ROOT, assert_split, cross_cc, is_running, needs_root, running, strip, wait_until
from recorders import detached
from sshd import free_port
from uart import PROMPT, Cable, Console, board_cable, busybox, interject, misread
from uart import shell_environment, start_getty, with_account

full = pytest.mark.full

PASSWORD = "open se$ame'"
ASKED = "Password of root on"
# Each line looks like a prompt until the rest of it has arrived.
MOTD = "Last failed login: never\nThe default password: is gone. Set a new password: soon\n"
WAITER = ["sh", "-c", "echo ready; exec cat"]
TCGETS2 = 0x802C542A


class Shell:
    """An open shell at the end of a cable, and what it was like before sonde came."""

    def __init__(self, console, cable):
        self.console, self.cable, self.home = console, cable, console.home
        # Or an agent that another test has left in /tmp would be used.
        self.options = [*cable.options(), "-target-tmp-dir", self.home]
        wait_until(lambda: PROMPT in cable.up.given)
        self.found = self.state()

    def state(self):
        question = b"echo \"<$$ $PWD $(umask) $(stty -g) $(env | sort | cksum)\"'>'\r"
        start = len(self.cable.up.given)
        os.write(self.cable.slave, question)
        answer = rb"<\d.*>\r\n(?s:.*)" + PROMPT
        said = wait_until(lambda: re.search(answer, bytes(self.cable.up.given[start:])))
        return said[0].splitlines()[0], termios.tcgetattr(self.cable.slave)

    def assert_as_found(self):
        self.cable.damage = 0
        assert self.state() == self.found
        strays = {path.name for path in self.home.iterdir()} - {"history", f"sonde-{os.getuid()}"}
        assert not strays and b"not found" not in self.cable.up.given


@pytest.fixture
def connect(tmp_path):
    """Starts a program on a console, and gives that and the cable to it."""
    with contextlib.ExitStack() as stack:

        def start(*command, env=None, **settings):
            console = stack.enter_context(Console(tmp_path / "home", *command, env=env))
            cable = stack.enter_context(Cable(console.fd, **settings))
            stack.callback(lambda: print("The console's last words:", cable.up.given[-2000:]))
            return console, cable

        yield start


@pytest.fixture
def shell(connect):
    return Shell(*connect(busybox(), "ash"))


@pytest.fixture
def getty(connect, tmp_path):
    """Gives a cable to a login prompt that has already been printed."""

    def start(password, program=None, baud=None, **account):
        program = program or f"{busybox()} getty -l {tmp_path}/login 0 - vt100"
        (tmp_path / "login").symlink_to(busybox())
        script = f"while :; do setsid -w {program}; done"
        _, cable = connect(*with_account(tmp_path / "home", password, script, **account), baud=baud)
        wait_until(lambda: cable.up.given.endswith(b"login: "))
        return cable

    return start


def await_login_prompt(cable):
    wait_until(lambda: cable.up.given.endswith(b"login: "))


def start_waiter(sonde, options):
    process = sonde.start("collect", "hotspots", "-no-summary", *options, "--", *WAITER)
    assert process.stdout.readline() == "ready\n"
    return process


def assert_nowhere(secret, directory):
    files = [path for path in directory.rglob("*") if path.is_file() and not path.is_symlink()]
    assert files and not [path for path in files if secret.encode() in path.read_bytes()]


@contextlib.contextmanager
def server(command, port, **options):
    with subprocess.Popen([str(word) for word in command], **options) as process:
        try:
            listening = f"0100007F:{port:04X} 00000000:0000 0A"
            wait_until(lambda: listening in Path("/proc/net/tcp").read_text())
            yield process
        finally:
            process.kill()


@pytest.mark.alone
def test_an_open_shell_serves_one_command_after_another(sonde, shell):
    first = reach(sonde, *shell.options, "-env", "TOKEN=hush-hush")
    assert "typing the receiver" in first and "uploading the agent" in first
    shell.assert_as_found()
    second = sonde("doctor", *shell.options)
    assert f"{shell.cable.device}: " in second.stdout and "typing" not in second.stderr
    assert not second.stderr
    shell.assert_as_found()
    assert_nowhere("hush-hush", sonde.cwd.parent)


@full
@pytest.mark.parametrize("terminal", ["vt100", "xterm", "dumb"])
@pytest.mark.parametrize("command", ["bash --norc", "dash", "zsh -f"])
def test_other_shells(sonde, connect, command, terminal):
    """Each draws a line that is wider than the terminal in its own way."""
    shell = Shell(*connect(*command.split(), env={"TERM": terminal}))
    reach(sonde, *shell.cable.options("root"))
    shell.assert_as_found()


@full
def test_it_needs_no_stty_and_no_decoder(sonde, connect, tmp_path):
    tools = tmp_path / "bin"
    tools.mkdir()
    for name in "sh cat chmod dd echo id ls mkdir mv rm uname".split():
        (tools / name).symlink_to("/bin/busybox")
    _, cable = connect("env", f"PATH={tools}", "/bin/dash")
    reach(sonde, *cable.options())
    cable.expect(b"42", b"echo $((6*7))\r")


@full
def test_a_message_does_not_pass_for_the_echo_of_a_damaged_line(sonde, shell):
    def damage_once(data):
        if data.endswith(b";whi"):
            shell.cable.down.alter = None
            shell.cable.up.alter = print_once
        return data.replace(b";whi", b";wh%")

    def print_once(data):
        if b"%" in data:
            shell.cable.up.alter = None
        return data.replace(b"%", b"%eth0: link is up\r\n")

    shell.cable.down.alter = damage_once
    reach(sonde, *shell.options)
    assert b"syntax error" not in shell.cable.up.given.split(b"wh%", 1)[1]
    shell.assert_as_found()


@pytest.mark.parametrize(
    "keys",
    [b"touch stray", b"touch stray\1", b"touch stray \\\r", b"touch stray &&\r"]
    + [pytest.param(keys, marks=full) for keys in (b"touch stray |\r", b"(touch stray\r")],
)
def test_half_a_command_on_the_line_is_not_run(sonde, shell, keys):
    shell.cable.expect(b"> " if keys.endswith(b"\r") else b"stray", keys)
    assert "programs with -target-tmp-dir" in refusal(
        sonde, *shell.cable.options(), "-target-tmp-dir", "/proc"
    )
    shell.assert_as_found()


@needs_root
def test_a_password_is_asked_for_and_kept_nowhere(sonde, getty, tmp_path):
    cable = getty(PASSWORD, motd=MOTD)
    shown = converse(sonde, ["-v", *cable.options("root")], (ASKED, PASSWORD))
    await_login_prompt(cable)
    assert shown.count(ASKED) == 1 and "logged in" in shown
    assert b"incorrect" not in cable.up.given
    assert PASSWORD not in shown and PASSWORD.encode() not in cable.up.given
    assert_nowhere(PASSWORD, tmp_path)


@full
@needs_root
@pytest.mark.parametrize("program", [None, "/sbin/agetty - vt100"], ids=["BusyBox", "agetty"])
def test_a_wrong_password_is_asked_for_again(sonde, getty, program):
    cable = getty(PASSWORD, program)
    shown = converse(sonde, cable.options("root"), (ASKED, "wrong"), (ASKED, PASSWORD))
    assert "the login was refused" in shown
    await_login_prompt(cable)


@full
@needs_root
def test_a_message_without_a_timestamp_behind_each_prompt(sonde, getty):
    cable = getty(PASSWORD)
    cable.up.alter = lambda data: re.sub(rb"(word|login): $", rb"\g<0>eth0: link is up\r\n", data)
    shown = converse(sonde, cable.options("root"), (ASKED, "wrong"), (ASKED, PASSWORD))
    assert "the login was refused" in shown


@full
@needs_root
def test_what_a_login_lacks_is_named(sonde, getty):
    cable = getty(PASSWORD)
    assert f"as in serial:root@{cable.device}" in refusal(sonde, *cable.options())
    assert "no terminal to ask on" in refusal(sonde, *cable.options("root"))
    await_login_prompt(cable)


@full
@needs_root
def test_an_expired_password_is_not_left_for_others_to_change(sonde, getty):
    cable = getty(PASSWORD, "/sbin/agetty - vt100", changed=0)
    assert "has expired" in converse(sonde, cable.options("root"), (ASKED, PASSWORD), status=1)
    await_login_prompt(cable)


@full
@needs_root
def test_a_greeting_is_not_taken_for_a_prompt(sonde, getty, tmp_path):
    """At this speed it arrives a few bytes at a time."""
    cable = getty("", motd=MOTD, baud=9600)
    wait_until(lambda: cable.up.free_at < time.monotonic())
    process = sonde.start("collect", "hotspots", "-v", *cable.options("root"), "true")
    assert "logged in" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    await_login_prompt(cable)
    assert cable.down.given.count(b"root\r") == 1


@pytest.mark.parametrize("delay_s", [0, pytest.param(0.4, marks=full)])
def test_a_password_is_not_typed_where_it_would_show(sonde, connect, delay_s):
    script = "while printf 'login: ' && read name; do printf 'Password: '; read word; done"
    _, cable = connect("sh", "-c", script)
    await_login_prompt(cable)
    cable.up.alter = lambda data: time.sleep(delay_s) or data
    master, slave = os.openpty()
    terminal = {"stdin": slave, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY)}
    process = sonde.start("doctor", *cable.options("root"), **terminal)
    os.write(master, PASSWORD.encode() + b"\n")
    wait_until(lambda: b"echo" in cable.down.given.partition(b"root\r")[2])
    process.kill()
    os.close(master)
    os.close(slave)
    assert PASSWORD.encode() not in cable.down.given


def test_a_boot_loader_gets_no_bare_enter(sonde, connect):
    qemu = ROOT / "cross" / "qemu", "arm64"
    subprocess.run(qemu, check=True)
    flags = "-cpu cortex-a57 -nodefaults -display none -serial stdio".split()
    _, cable = connect(*qemu, *flags, "-bios", "/usr/lib/u-boot/qemu_arm64/u-boot.bin")
    cable.expect(b"Hit any key")
    cable.expect(b"=> ", b" ")
    for keys in b"echo again\r", b"\r":
        assert b"\nagain" in cable.expect(b"\n=> ", keys)
    sent, said = len(cable.down.given), len(cable.up.given)
    assert "in its boot loader. Boot Linux" in refusal(sonde, *cable.options("root"))
    assert re.fullmatch(rb"[^\r\n]*\x15 \)x\( #\r", cable.down.given[sent:])
    assert b"again" not in cable.up.given[said:]


@full
def test_a_full_screen_program_gets_no_second_line(sonde, shell):
    shell.cable.expect(b"~", b"busybox vi notes\r")
    assert "neither a shell nor a login answers" in refusal(sonde, *shell.options)
    assert shell.cable.down.given.count(b"#") == 1


@full
def test_ctrl_c_at_the_password_leaves_the_port_as_it_was(sonde, getty):
    cable = getty(PASSWORD)
    before = termios.tcgetattr(cable.slave)
    master, slave = os.openpty()
    terminal = {"stdin": slave, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY)}
    process = sonde.start("doctor", *cable.options("root"), **terminal)
    os.read(master, 100)
    os.write(master, b"\3")
    assert process.wait(30) == 1
    assert termios.tcgetattr(cable.slave) == before
    assert termios.tcgetattr(slave)[3] & termios.ECHO
    os.close(master)
    os.close(slave)
    wait_until(lambda: b"incorrect" in cable.up.given)


def test_a_password_in_the_target_is_refused_and_not_repeated(sonde):
    for form in "serial:{}@/dev/none", "telnet:{}@board", "{}@board":
        said = sonde("doctor", "-t", form.format("root:hunter2"), status=2).stderr
        assert "asks for it" in said and "hunter2" not in said


@full
def test_a_countdown_that_begins_meanwhile_is_not_stopped(sonde, connect):
    script = "stty raw -echo; head -c 8 >/dev/null; sleep 0.3; printf 'Hit any key:  3 '; sleep 9"
    _, cable = connect("sh", "-c", script)
    assert "in its boot loader" in refusal(sonde, *cable.options())
    assert re.fullmatch(rb"[\0-\37]+ \)x\( #[\0-\14]*", cable.down.given)


@full
def test_a_program_that_prints_every_number_is_no_shell(sonde, connect):
    _, cable = connect(
        "sh", "-c", "read line; echo syntax error; read line; seq 20000 2 80000; cat >/dev/null"
    )
    assert "neither a shell nor a login answers" in refusal(sonde, *cable.options())
    assert b"sh -c" not in cable.down.given


@full
def test_a_program_in_the_foreground_is_left_running(sonde, shell):
    shell.cable.expect(b"started\r\n", b"sh -c 'echo start\"ed\"; cat >/dev/null'; echo over$?\r")
    assert "neither a shell nor a login answers" in refusal(sonde, *shell.options)
    assert b"over0" in shell.cable.expect(b"over0", b"\4")


@full
def test_a_dead_line(sonde, shell):
    shell.cable.is_plugged = False
    assert "Check the cable, the speed" in refusal(sonde, *shell.options)
    assert not set(b"\r\n") & set(shell.cable.down.given.partition(b"\r")[2])


@pytest.mark.parametrize("baud", [57600, pytest.param(921600, marks=full)])
def test_a_wrong_speed_is_named(sonde, shell, baud):
    """The board is at 115200, and the cable obeys the speed that sonde gives the port."""

    def port_baud():
        return struct.unpack("40xI", fcntl.ioctl(shell.cable.slave, TCGETS2, bytes(44)))[0]

    shell.cable.down.alter = lambda data: misread(data, port_baud() / 115200)
    shell.cable.up.alter = lambda data: misread(data, 115200 / port_baud())
    message = refusal(sonde, "-t", f"serial:{shell.cable.device}:{baud}")
    assert f"{baud} baud seems wrong" in message


def test_the_holder_of_the_port_is_named(sonde, shell):
    device = shell.cable.device
    lock = Path("/var/lock/LCK.." + device.removeprefix("/dev/").replace("/", "_"))
    sent = len(shell.cable.down.given)
    for opening in f"exec 3<{device}", f"exec 3<{device}; flock 3", f"printf '%10d\\n' $$ >{lock}":
        with running("sh", "-c", f"{opening}; exec cat") as holder:
            wait_until(lambda: Path(f"/proc/{holder.pid}/comm").read_text() == "cat\n")
            assert f"cat (process {holder.pid}) holds the port" in refusal(sonde, *shell.options)
    assert len(shell.cable.down.given) == sent

    # The last holder has left its lock file behind.
    process = start_waiter(sonde, shell.options)
    assert int(lock.read_text()) == process.pid
    assert subprocess.run(["flock", "-n", device, "true"]).returncode == 1
    second = sonde("doctor", *shell.options, status=1)
    assert f"sonde (process {process.pid}) holds" in second.stderr
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=20)
    assert sonde.summary()["complete"] and not lock.exists()
    shell.assert_as_found()


@pytest.mark.parametrize(
    "device, words",
    [
        ("/dev/ttyUSB999", "look for the device"),
        ("/dev/null", "not a serial port"),
        ("/dev/tty", "not a serial port"),
        ("/etc/passwd", "not a serial port"),
    ],
)
def test_what_is_no_port(sonde, device, words):
    assert words in refusal(sonde, "-t", f"serial:{device}")


@full
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "SIGKILL"])
@pytest.mark.parametrize("sent_bytes", [3000, 20000, 60000], ids=["script", "receiver", "agent"])
def test_the_console_comes_back_from_an_upload(sonde, connect, number, sent_bytes):
    shell = Shell(*connect(busybox(), "ash", baud=460800))
    settings = termios.tcgetattr(shell.console.slave)
    process = sonde.start("collect", "hotspots", *shell.options, "true")
    wait_until(lambda: len(shell.cable.down.given) > sent_bytes)
    process.send_signal(number)
    process.communicate(timeout=20)
    wait_until(lambda: termios.tcgetattr(shell.console.slave) == settings, 8)
    termios.tcsetattr(shell.cable.slave, termios.TCSANOW, shell.found[1])
    shell.assert_as_found()


@full
@needs_root
def test_it_starts_again_if_the_target_tired_of_waiting(sonde, getty):
    cable = getty("", baud=460800)
    process = sonde.start("collect", "hotspots", *cable.options("root"), "echo", "arrived")
    wait_until(lambda: len(cable.down.given) > 3000)
    process.send_signal(signal.SIGSTOP)
    await_login_prompt(cable)
    process.send_signal(signal.SIGCONT)
    assert process.communicate(timeout=60)[0].startswith("arrived\n")
    assert cable.down.given.count(b"root\r") == 2 and b"Password" not in cable.up.given


@full
def test_the_console_comes_back_when_sonde_is_killed(sonde, shell):
    settings = termios.tcgetattr(shell.console.slave)
    process = start_waiter(sonde, ["-reconnect-grace", 0, *shell.options])
    process.kill()
    wait_until(lambda: termios.tcgetattr(shell.console.slave) == settings, 7)
    termios.tcsetattr(shell.cable.slave, termios.TCSANOW, shell.found[1])
    shell.assert_as_found()


@pytest.mark.slow
def test_a_command_can_follow_one_that_was_killed(sonde, shell):
    process = start_waiter(sonde, ["-reconnect-grace", 0, *shell.options])
    process.kill()
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # its lock names a zombie
    termios.tcsetattr(shell.cable.slave, termios.TCSANOW, shell.found[1])
    reach(sonde, *shell.options)
    shell.assert_as_found()


def test_damage_and_messages_cost_only_a_resend(sonde, shell):
    """Every byte value passes both ways, while the console prints into the frames."""
    data = random.Random(1).randbytes(40000)
    command = ["collect", "hotspots", "-no-summary", *shell.options, "--", "sh", "-c"]
    process = sonde.start(*command, "echo ready; cat", text=False)
    assert process.stdout.readline() == b"ready\n"
    assert b"receiver" in process.stderr.readline() and b"agent" in process.stderr.readline()
    for number in range(3):
        os.write(shell.console.slave, b"[   12.00000%d] usb 1-1: \x1b[2Jreset\r\n" % number)
        assert process.stderr.readline().decode() == (
            f"sonde: {shell.cable.device} says: [   12.00000{number}] usb 1-1: \\x1b[2Jreset\n"
        )
    shell.cable.damage = 5e-4
    shell.cable.up.alter = interject(b"[   13.000000] tick\r\n", every_bytes=4000)
    echoed, errors = process.communicate(data, timeout=60)
    assert echoed == data and b"lost the link" not in errors
    assert b"says: [   13.000000] tick\n" in errors
    assert min(shell.cable.up.damaged, shell.cable.down.damaged) >= 5
    assert process.returncode == 0 and sonde.summary()["complete"]


@full
@pytest.mark.parametrize("seed", range(10))
def test_a_first_run_outlasts_damage(sonde, connect, seed):
    shell = Shell(*connect(busybox(), "ash", seed=seed))
    shell.cable.damage = 5e-4
    reach(sonde, *shell.options)
    assert shell.cable.down.damaged > 30
    shell.assert_as_found()


@full
def test_a_collection_outlasts_a_pulled_cable(sonde, shell):
    command = ["collect", "hotspots", "-no-summary", *shell.options, "--", "sh", "-c"]
    process = sonde.start(*command, "echo ready; cat")
    assert process.stdout.readline() == "ready\n"
    shell.cable.is_plugged = False
    wait_until(lambda: "lost the link" in process.stderr.readline())
    shell.cable.is_plugged = True
    output, errors = process.communicate("still here\n", timeout=60)
    assert output == "still here\n" and "reconnected" in errors and sonde.summary()["complete"]
    shell.assert_as_found()


@contextlib.contextmanager
def left_running(sonde, options, go):
    """Checks that an application and the daemon that takes its output outlive the block."""
    script = f"echo $$; until [ -e {go} ]; do sleep 0.05; done; echo survived"
    options = [*options, "-no-summary", "-leave-running", "-d", 0.2]
    try:
        done = sonde("collect", "hotspots", *options, "--", "sh", "-c", script)
        yield
        assert is_running(int(done.stdout))
    finally:
        go.touch()
    spool = Path(re.search(r"/\S*/sonde-run-\S*\w", done.stderr)[0])
    wait_until(lambda: spool.exists() and spool.read_text() == "survived\n")


@full
@needs_root
def test_what_runs_on_outlives_the_logout_and_the_next_command(sonde, getty, tmp_path):
    cable = getty("", "/sbin/agetty - vt100")
    with left_running(sonde, cable.options("root"), tmp_path / "go"):
        await_login_prompt(cable)
        reach(sonde, *cable.options("root"))


def test_telnetd_and_what_runs_on_after_it_hangs_up(sonde, tmp_path):
    port = free_port()
    (tmp_path / "ash").symlink_to(busybox())
    telnetd = [busybox(), "telnetd", "-F", "-b", f"127.0.0.1:{port}", "-l", tmp_path / "ash"]
    options = ["-t", f"telnet:127.0.0.1:{port}"]
    with server(telnetd, port, cwd=tmp_path, env=shell_environment(tmp_path)) as process:
        with left_running(sonde, options, tmp_path / "go"):
            process.kill()
            process.wait()


@full
@needs_root
def test_telnetd_with_a_password(sonde, tmp_path):
    port = free_port()
    (tmp_path / "login").symlink_to(busybox())
    script = f"exec {busybox()} telnetd -F -b 127.0.0.1:{port} -l {tmp_path}/login"
    with server(with_account(tmp_path / "home", PASSWORD, script, MOTD), port):
        converse(sonde, ["-t", f"telnet:root@127.0.0.1:{port}"], (ASKED, PASSWORD))
    assert_nowhere(PASSWORD, tmp_path)


@pytest.mark.parametrize("accepter", ["telnet(rfc2217),tcp", pytest.param("tcp", marks=full)])
def test_ser2net(sonde, shell, tmp_path, accepter):
    port = free_port()
    (tmp_path / "ser2net.yaml").write_text(
        f"connection: &board\n  accepter: {accepter},127.0.0.1,{port}\n"
        f"  connector: serialdev,{shell.cable.device},115200n81,local\n"
    )
    options = ["-t", f"telnet:127.0.0.1:{port}"]
    with server(["/usr/sbin/ser2net", "-n", "-u", "-c", tmp_path / "ser2net.yaml"], port):
        reach(sonde, *options)
        wait_until(lambda: termios.tcgetattr(shell.cable.slave) == shell.found[1])
        shell.assert_as_found()
        with socket.create_connection(("127.0.0.1", port)):
            wait_until(lambda: termios.tcgetattr(shell.cable.slave) != shell.found[1])
            assert "already in use" in refusal(sonde, *options)
            assert "ser2net (process" in refusal(sonde, *shell.options)


def test_telnet_to_the_wrong_port(sonde, sshd):
    assert "that is an SSH server" in refusal(sonde, "-t", f"telnet:127.0.0.1:{sshd.port}")


@full
@pytest.mark.board
@pytest.mark.alone
def test_a_profile_over_a_noisy_uart(sonde, workload, tmp_path):
    """tests/bench times the same. The host has no C library for the board."""
    program = workload("split.c", "-O2", "-g", cc=cross_cc("arm64"))
    sonde.env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    with Board(tmp_path / "board", "arm64", "--console", "--blank-password") as board:
        board.put(strip(program, tmp_path / "app"), "/usr/bin/app")
        with board_cable(board, baud=115200, damage=1e-4) as cable:
            start_getty(board)
            options = [*cable.options("root"), "-search-dir", program.parent]
            for _ in range(2):
                done = sonde("collect", "hotspots", *options, "--", "/usr/bin/app", "plain", 10)
                summary = sonde.summary()
                assert summary["complete"] and not summary["lost_samples"]
                assert summary["complete_stacks"] >= 0.99 * summary["samples"]
                assert_split(sonde.seconds(), 4)
                assert len(re.findall(r"says: .* tick \d+ of the test", done.stderr)) >= 8
            assert min(cable.up.damaged, cable.down.damaged) > 5


@full
@pytest.mark.board
@pytest.mark.parametrize("arch", ["armhf", "riscv64", "mipsel", "s390x"])
def test_the_console_of_each_architecture(sonde, tmp_path, arch):
    with Board(tmp_path / "board", arch, "--console", "--blank-password") as board:
        with board_cable(board) as cable:
            start_getty(board)
            reach(sonde, *cable.options("root"))


@full
def test_a_recorder_is_left_and_fetched_over_a_console(sonde, shell, split):
    options = [*shell.cable.options("root"), "-target-tmp-dir", shell.home]
    with detached(sonde, "hotspots", *options, "--", split, "plain", 60):
        shell.assert_as_found()
        sonde("command", "trigger")
    assert next(iter(sonde.seconds())) == "sixty"
    shell.assert_as_found()
