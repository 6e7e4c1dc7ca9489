import collections
import contextlib
import functools
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from board import Board
from harness import Sonde, compile_workload, cross_cc
from proxy import Proxy
from sshd import Sshd

ALONE = "attach counters cpu_time gate gpu hotspots hpc mpi offload periodic real_time".split()
ALONE += "annotations latency snapshot sources system thread_states threading wakeups".split()
# These repeat the others' paths through the host, with other programs.
UNSANITIZED = "architectures hotspots mpi ptrace unwind".split()
RARER_BOARDS = "armhf", "riscv64", "mipsel", "s390x"


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="add the tests marked full")


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def sonde(tmp_path, cache):
    cwd = tmp_path / "cwd"
    cwd.mkdir()
    command = Sonde(cwd, cache)
    yield command
    command.stop_all()


@pytest.fixture(scope="session")
def sshd():
    with Sshd() as server:
        yield server


@pytest.fixture
def proxy(sshd, tmp_path):
    with Proxy(sshd.port) as running:
        config = tmp_path / "config"
        config.write_text(
            sshd.client_config(Port=running.port, HostKeyAlias=f"[127.0.0.1]:{sshd.port}")
        )
        running.options = ["-ssh-config", config, "-t", "loop"]
        yield running


@pytest.fixture(params=["local", "ssh"])
def anywhere(request):
    """The options for this machine, then for it over SSH."""
    return [] if request.param == "local" else request.getfixturevalue("sshd").options


@pytest.fixture(scope="session")
def board(boards):
    return boards("arm64")


@pytest.fixture(scope="session")
def isolating_board(tmp_path_factory):
    """Its second CPU is isolated, and it has SVE."""
    flags = "--append", "isolcpus=1", "--cpu", "max,pauth-impdef=on"
    with Board(tmp_path_factory.mktemp("isolating"), "arm64", *flags) as running:
        yield running


@pytest.fixture(scope="session")
def boards(tmp_path_factory):
    """Gives the running board of an architecture, booting it on first use."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def boot(arch):
            return stack.enter_context(Board(tmp_path_factory.mktemp(arch), arch, "--disk", 64))

        yield boot


@pytest.fixture(scope="session")
def workload(tmp_path_factory):
    """Compiles a file of tests/workloads, once for each set of flags, into its own directory."""
    programs = {}

    def compile_once(source, *flags, cc="gcc", name=None):
        key = (source, flags, str(cc), name)
        if key not in programs:
            output = tmp_path_factory.mktemp("built") / (name or source.split(".")[0])
            programs[key] = compile_workload(output, source, *flags, cc=cc)
        return programs[key]

    return compile_once


@pytest.fixture(scope="session")
def periodic(workload, public):
    return public(workload("periodic.c", "-O2", "-g", name=f"periodic{os.getpid()}"))


@pytest.fixture(scope="session")
def board_periodic(workload):
    return workload("periodic.c", "-O2", "-g", cc=cross_cc("arm64"))


@pytest.fixture(scope="session")
def public():
    """Copies a program to where any user may run it."""
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        yield lambda program: Path(shutil.copy(program, directory))


@pytest.fixture(scope="session")
def split(workload):
    return workload("split.c", "-O2", "-g")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    seen = collections.Counter()
    for item in items:
        seen[item.function] += 1
        few = item.get_closest_marker("full_after")
        if few and seen[item.function] > few.args[0]:
            item.add_marker("full")
        values = item.callspec.params.values() if hasattr(item, "callspec") else ()
        has_board = any(name.endswith(("board", "boards")) for name in item.fixturenames)
        if has_board:
            item.add_marker("board")
        is_rarer = item.path.stem != "test_arm" and any(value in RARER_BOARDS for value in values)
        if has_board and is_rarer:
            item.add_marker("full")
        subject = item.path.stem.removeprefix("test_")
        if subject in ALONE:
            item.add_marker("alone")
        is_dear = item.get_closest_marker("board") or item.get_closest_marker("slow")
        if not is_dear and subject not in UNSANITIZED:
            item.add_marker("sanitized")
    if not config.getoption("--full"):
        items[:] = [item for item in items if not item.get_closest_marker("full")]
