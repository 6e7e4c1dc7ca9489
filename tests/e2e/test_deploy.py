"""Putting the agent on a target, through exec: links to shells on this machine."""

import os
import platform
import shlex
import shutil
import stat
import subprocess

import pytest

from attempts import reach, refusal
from harness import BUILD
from sshd import can_isolate

UPLOADING = "uploading the agent"
TOOLS = "cat chmod dd echo find head id ls mkdir mv rm uname".split()

needs_mounts = pytest.mark.skipif(not can_isolate(), reason="needs a mount namespace")


class Place:
    """A parent directory for the agent, and the options that deploy there."""

    def __init__(self, parent):
        parent.mkdir(mode=0o755)
        self.parent = parent
        self.private = parent / f"sonde-{os.getuid()}"

    def options(self, command="sh"):
        return ["-t", f"exec:{command}", "-target-tmp-dir", self.parent]

    def files(self):
        """Without the probes, which the agent unpacks, and the kernel's names."""
        own = {*self.private.glob("sonde-probe-*.so"), *self.private.glob("sonde-kernel-names-*")}
        return sorted(set(self.private.iterdir()) - own)

    def holds_only(self, agent):
        """The probes follow the agent in its file."""
        return [path.read_bytes()[: len(agent)] for path in self.files()] == [agent]


@pytest.fixture
def place(tmp_path):
    return Place(tmp_path / "it's a $place")


@pytest.fixture(scope="module")
def agent():
    return next(BUILD.rglob(f"sonde-small-agent-{platform.machine()}")).read_bytes()


def shell_with_tools(directory, **replacements):
    """A shell whose PATH has only what deployment may use. A replacement is a script."""
    directory.mkdir()
    for name in TOOLS:
        if name in replacements:
            (directory / name).write_text(f"#!/bin/sh\n{replacements[name]}\n")
            (directory / name).chmod(0o755)
        else:
            (directory / name).symlink_to(shutil.which(name))
    return f"PATH={directory} /bin/sh"


def shell_with_mounts(mounts):
    """A shell, as a pretended root, that sees a tmpfs with the given options at each path."""
    commands = [
        shlex.join(["mount", "-t", "tmpfs", "-o", options, "none", str(path)])
        for path, options in mounts.items()
    ]
    flags = "-m" if os.getuid() == 0 else "-rm"
    return shlex.join(["unshare", flags, "sh", "-c", " && ".join([*commands, "exec sh"])])


@pytest.mark.parametrize("shell", ["sh", "bash", "busybox sh"])
def test_agent_is_uploaded_once(sonde, place, agent, shell):
    assert UPLOADING in reach(sonde, *place.options(shell))
    assert stat.S_IMODE(place.private.stat().st_mode) == 0o700
    assert place.holds_only(agent)
    assert UPLOADING not in reach(sonde, *place.options(shell))


@pytest.mark.parametrize("damage", ["emptied", "cut", "extended"])
def test_damaged_agent_is_replaced(sonde, place, damage):
    reach(sonde, *place.options())
    [cached] = place.files()
    agent = cached.read_bytes()
    cached.write_bytes({"emptied": b"", "cut": agent[:5000], "extended": agent + b"x"}[damage])
    assert UPLOADING in reach(sonde, *place.options())
    assert cached.read_bytes() == agent


def test_stale_files_are_removed(sonde, place):
    place.private.mkdir(mode=0o700)
    for time, name in enumerate(["upload-0", "sonde-agent-oldest", "sonde-agent-previous"]):
        (place.private / name).touch()
        os.utime(place.private / name, (time, time))
    (place.private / "upload-under-way").touch()
    reach(sonde, *place.options())
    names = [path.name for path in place.files()]
    assert names[1:] == ["sonde-agent-previous", "upload-under-way"]


def test_simultaneous_uploads(sonde, place, agent):
    processes = [
        sonde.start("collect", "hotspots", "-r", f"r{i}", *place.options(), "--", "true")
        for i in range(8)
    ]
    for process in processes:
        messages = process.communicate(timeout=60)[1]
        assert process.returncode == 0, messages
    assert place.holds_only(agent)


def test_upload_without_head(sonde, place, agent, tmp_path):
    reach(sonde, *place.options(shell_with_tools(tmp_path / "bin", head="exit 1")))
    assert place.holds_only(agent)


def test_application_inherits_the_login_unchanged(sonde, place, tmp_path):
    login = f"cd {tmp_path}; umask 027; env -i PATH=/usr/bin:/bin dir=a name=b LC_ALL=C.UTF-8 sh"
    script = "umask; pwd; env | sort; ls /proc/self/fd"
    expected = subprocess.check_output(login, shell=True, input=f"sh -c '{script}'", text=True)
    done = sonde("collect", "hotspots", "-no-summary", *place.options(login), "sh", "-c", script)
    lines = done.stdout.splitlines()
    added = [
        "INTEL_ITTNOTIFY_GROUPS",
        "INTEL_LIBITTNOTIFY32",
        "INTEL_LIBITTNOTIFY64",
        "SONDE_PROBE",
    ]
    assert [line for line in lines if line.split("=")[0] not in added] == expected.splitlines()


def test_directory_must_be_private(sonde, place, tmp_path):
    place.private.symlink_to(tmp_path)
    assert "is a symbolic link" in refusal(sonde, *place.options())
    place.private.unlink()
    place.private.mkdir()
    place.private.chmod(0o755)
    assert "does not have mode 700" in refusal(sonde, *place.options())
    place.private.chmod(0o700)
    place.parent.chmod(0o777)
    assert "sticky bit" in refusal(sonde, *place.options())
    place.parent.chmod(0o1777)
    reach(sonde, *place.options())
    if os.getuid() == 0:
        os.chown(place.private, 65534, -1)
        assert "belongs to another user" in refusal(sonde, *place.options())


@needs_mounts
@pytest.mark.parametrize(
    "options, reason",
    [("noexec", "programs cannot run there"), ("ro", "Read-only"), ("size=16k", "No space")],
)
def test_unusable_directory(sonde, place, options, reason):
    message = refusal(sonde, *place.options(shell_with_mounts({place.parent: options})))
    assert f"{place.parent} ({reason}" in message and "-target-tmp-dir" in message


@needs_mounts
def test_other_directories_are_tried(sonde):
    env = {"TMPDIR": "/missing", "HOME": "", "XDG_RUNTIME_DIR": ""}
    mounts = {"/tmp": "noexec", "/dev/shm": "size=16k", "/var/tmp": "ro", "/run": "rw"}
    assert "agent /run/sonde-0/" in reach(
        sonde, "-v", "-t", f"exec:{shell_with_mounts(mounts)}", env=env
    )
    message = refusal(sonde, "-t", f"exec:{shell_with_mounts(mounts | {'/run': 'ro'})}", env=env)
    assert all(f" {path} (" in message for path in ["/missing", *mounts])


@needs_mounts
def test_read_only_root_and_no_home(sonde, agent, tmp_path):
    # One that no other test can have left in /tmp.
    (tmp_path / "agent").write_bytes(agent + os.urandom(8))
    script = (
        "mount -t tmpfs none /dev/shm && mount --rbind -o ro /tmp /tmp && "
        "mount -o remount,bind,ro / && cd / && exec env -i PATH=/usr/bin:/bin sh"
    )
    shell = shlex.join(["unshare", "-m" if os.getuid() == 0 else "-rm", "sh", "-c", script])
    messages = reach(sonde, "-v", "-agent", tmp_path / "agent", "-t", f"exec:{shell}")
    assert "agent /dev/shm/sonde-0/" in messages


@pytest.mark.parametrize(
    "system, words",
    [
        ("Linux m68k", ["unsupported architecture m68k", platform.machine(), "-agent"]),
        ("FreeBSD amd64", ["FreeBSD", "only Linux"]),
    ],
)
def test_unsupported_system(sonde, place, tmp_path, system, words):
    shell = shell_with_tools(tmp_path / "bin", uname=f"echo {system}")
    message = refusal(sonde, *place.options(shell))
    assert all(word in message for word in words), message


def test_own_agent_serves_any_architecture(sonde, place, agent, tmp_path):
    (tmp_path / "agent").write_bytes(agent)
    shell = shell_with_tools(tmp_path / "bin", uname="echo Linux m68k")
    reach(sonde, *place.options(shell), "-agent", tmp_path / "agent")


def test_unusable_agent(sonde, place, agent, tmp_path):
    path = tmp_path / "agent"
    options = [*place.options(), "-agent", path]
    assert f"{path}: No such file" in refusal(sonde, *options)
    path.write_text("text")
    assert "not an ELF" in refusal(sonde, *options)
    path.write_bytes(agent[:18] + b"\xff\xff" + agent[20:])  # e_machine
    assert f"{path} does not run there" in refusal(sonde, *options)
    assert place.files() == []


@pytest.mark.parametrize(
    "command",
    [
        r"stdbuf -o0 tr '\200-\377' '\000-\177' | sh",
        r"stdbuf -o0 tr -d '\r' | sh",
        "script -qc sh /dev/null",
    ],
)
def test_link_that_alters_bytes(sonde, place, command):
    assert "not 8-bit clean" in refusal(sonde, *place.options(command))


def test_command_that_gives_no_shell(sonde, place):
    message = refusal(sonde, *place.options("echo container is gone >&2"))
    assert "(container is gone)" in message and "gives a shell" in message
    assert "status 4" in refusal(sonde, *place.options("exit 4"))
