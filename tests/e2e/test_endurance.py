"""Many collections in a row leave nothing behind, on either side."""

import contextlib
import itertools
import os
import shutil
from pathlib import Path

import pytest

from harness import wait_until
from sshd import Dropbear, can_isolate

pytestmark = pytest.mark.slow


def processes_with(*settings):
    """The descriptor counts of the processes that have one of these in their environment."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if set(settings) & set((process / "environ").read_bytes().split(b"\0")):
                found[process.name] = len(os.listdir(process / "fd"))
    return found


@pytest.mark.skipif(not can_isolate(), reason="needs a mount namespace")
@pytest.mark.parametrize("total", [25, pytest.param(200, marks=pytest.mark.full)])
def test_many_collections(sonde, split, tmp_path, total):
    (scratch := tmp_path / "scratch").mkdir()
    sonde.env.update(TMPDIR=str(scratch), XDG_CACHE_HOME=str(tmp_path / "cache"))
    with Dropbear() as server:
        kinds = [
            (0, ["hotspots", *server.options, "-upload", split, "./split", "fork", 0.01]),
            (0, ["memory-consumption", *server.options, split, "threads", 0.01]),
            (0, ["hotspots", *server.options, "-d", 0.02, "sh", "-c", "sleep 100 & sleep 100"]),
            (1, ["threading", *server.options, "-upload", split, "./absent"]),
            (0, ["memory-consumption", split, "exec", 0.01]),
        ]

        def collect(count):
            for status, words in itertools.islice(itertools.cycle(kinds), count):
                sonde("collect", words[0], "-r", "r", *words[1:], status=status)
                if not status:
                    assert set(os.listdir(sonde.cwd / "r")) <= {"0.rec", "0.prof", "commands"}
                    shutil.rmtree(sonde.cwd / "r")

        def processes():
            return processes_with(*(f"TMPDIR={path}".encode() for path in (scratch, server.tmp)))

        def files():
            places = sonde.cwd, scratch, server.tmp, server.home
            return {path for place in places for path in place.rglob("*")}

        collect(len(kinds))
        wait_until(lambda: len(processes()) == 1)
        idle, kept = processes(), files()
        collect(total)
        wait_until(lambda: processes() == idle)
        assert files() == kept
        assert all(path.name.startswith(("sonde-", ".ssh", "authorized_keys")) for path in kept)
        assert not list((tmp_path / "cache").rglob("partial-*"))
