"""Real programs give the same output, files and status alone and under each way of collecting."""

import hashlib
import os
import subprocess

import pytest

from harness import WAYS_OF_COLLECTING, WORKLOADS
from sshd import free_port, generate_key

pytestmark = pytest.mark.slow

# The others differ from these only in their counters, or in wrappers that these never call.
USUAL = [WAYS_OF_COLLECTING[index] for index in (1, 3, 5, 7)]


def outcome(directory, output):
    files = {path.name: hashlib.md5(path.read_bytes()).hexdigest() for path in directory.iterdir()}
    return output.splitlines(), files


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    directory = tmp_path_factory.mktemp("keys")
    generate_key(directory / "key")
    (directory / "known_hosts").write_text(f"server {generate_key(directory / 'host_key')}\n")
    if os.getuid() == 0:
        os.makedirs("/run/sshd", mode=0o755, exist_ok=True)
    return directory


@pytest.fixture(scope="module")
def alone(tmp_path_factory, keys):
    directory = tmp_path_factory.mktemp("alone")
    command = [WORKLOADS / "programs.sh", str(free_port()), keys]
    lines, files = outcome(directory, subprocess.check_output(command, cwd=directory, text=True))
    failed = {name: status for name, status, *_ in map(str.split, lines) if status != "0"}
    assert failed == {"busybox": "3", "failure": "2"}
    assert (directory / "sshd-and-ssh.out").read_text().startswith(files["numbers"])
    return lines, files


@pytest.mark.parametrize(
    "way",
    [w if w in USUAL else pytest.param(w, marks=pytest.mark.full) for w in WAYS_OF_COLLECTING],
)
def test_nothing_differs(sonde, tmp_path, keys, alone, way):
    (directory := tmp_path / "work").mkdir()
    options = ["-no-summary", "-return-app-exitcode", "-app-working-dir", directory]
    done = sonde("collect", *way.split(), *options, WORKLOADS / "programs.sh", free_port(), keys)
    assert outcome(directory, done.stdout) == alone
    assert sonde.summary()["samples"] > 20
