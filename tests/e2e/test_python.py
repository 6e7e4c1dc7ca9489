"""The functions of Python 3.8 to 3.11, which the agent reads from the interpreter's memory."""

import collections
import shutil
import subprocess

import pytest

from harness import ROOT, WORKLOADS, from_conda, needs_root, running, share_bound

PYTHON = "/usr/bin/python3"
TURNS = WORKLOADS / "turns.py"
NAMES = ["py::compresses", "py::checks", "py::größe"]
PACKAGES = ["python3.11-minimal", "libpython3.11-minimal", "libexpat1"]


def assert_shares(sonde, output, names, least_named):
    """The program has measured its own functions."""
    used = [float(word) for word in output.splitlines()[1].split()]
    stacks = sonde.stacks()
    counts = [sum(count for frames, count in stacks if name in frames) for name in names]
    assert sum(counts) > least_named * 1000 * sum(used)
    for count, seconds in zip(counts, used):
        percent = 100 * seconds / sum(used)
        assert abs(100 * count / sum(counts) - percent) < share_bound(percent, sum(counts))


def assert_turns(sonde, output, least_named=0.9):
    assert_shares(sonde, output, NAMES, least_named)
    stacks = [(set(frames), count) for frames, count in sonde.stacks()]
    for native, own in ("deflate", "py::compresses"), ("crc32_z", "py::checks"):
        callers = {name for frames, _ in stacks if native in frames for name in frames & set(NAMES)}
        assert callers == {own}


def assert_lines(sonde):
    lines = sonde.rows("-source-object", "function=py::größe")
    assert "SUM" in max(lines, key=lambda line: float(line["CPU Time"]))["Source"]


@pytest.mark.alone
def test_functions_that_take_turns(sonde):
    done = sonde("collect", "hotspots", PYTHON, TURNS, 1.5, "two threads")
    assert_turns(sonde, done.stdout)
    assert_lines(sonde)
    checking = sonde.seconds()["crc32_z"] / float(done.stdout.splitlines()[1].split()[1])
    assert checking > 0.8


@pytest.mark.alone
def test_a_long_call_does_not_get_the_time_of_brief_ones_on_its_line(sonde):
    used = float(sonde("collect", "hotspots", PYTHON, WORKLOADS / "rare_long.py").stdout.split()[0])
    seconds = sonde.seconds()
    percent, total = 100 * used, 1000 * sum(seconds.values())
    assert abs(100 * seconds["crc32_z"] - percent) < share_bound(percent, total)


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.parametrize("version", ["3.8", "3.9", "3.10"])
def test_earlier_versions(sonde, version):
    done = sonde("collect", "hotspots", from_conda(f"full/{version}/bin/python3"), TURNS, 3, "two")
    assert_turns(sonde, done.stdout)
    assert_lines(sonde)


@pytest.mark.alone
@pytest.mark.parametrize("cpus", ["0", pytest.param("0,1", marks=pytest.mark.full)])
def test_a_service_that_works_in_bursts(sonde, cpus):
    command = "taskset", "-c", cpus, PYTHON, WORKLOADS / "bursts.py", 2
    done = sonde("collect", "hotspots", *["-agent-cpu", 0] * (cpus == "0"), *command)
    assert_shares(sonde, done.stdout, ["py::first", "py::second", "py::hashes"], 0.75)


@pytest.mark.alone
@pytest.mark.parametrize("version", [None, pytest.param("3.8", marks=pytest.mark.full)])
def test_a_thread_for_each_request(sonde, version):
    python = from_conda(f"full/{version}/bin/python3") if version else PYTHON
    done = sonde("collect", "hotspots", python, WORKLOADS / "brief_threads.py", 2)
    assert_shares(sonde, done.stdout, ["py::parse", "py::answer", "py::tidy"], 0.8)


@pytest.mark.alone
def test_a_brief_threads_native_call_takes_nothing_from_its_python_code(sonde):
    """The extension module keeps the interpreter's lock, and its samples keep their own stacks."""
    done = sonde("collect", "hotspots", PYTHON, WORKLOADS / "brief_threads.py", 2, "native")
    used_s = float(done.stdout.splitlines()[1].split()[0])
    assert sonde.seconds()["py::parse"] == pytest.approx(used_s, rel=0.3)


def test_a_stack_that_is_cut_is_not_counted_as_complete(sonde):
    script = "def dive(depth): return dive(depth - 1) if depth else sum(range(10**7))\ndive(900)"
    sonde("collect", "hotspots", PYTHON, "-c", script)
    summary = sonde.summary()
    assert summary["complete_stacks"] < summary["samples"] / 2


@pytest.mark.full
@pytest.mark.alone
def test_a_burst_after_a_long_sleep(sonde):
    sonde("collect", "hotspots", PYTHON, WORKLOADS / "sleeper.py")
    assert sum(count for frames, count in sonde.stacks() if "py::burst" in frames) >= 12  # of 16


def test_an_interpreter_under_another_name(sonde, tmp_path):
    sonde("collect", "hotspots", shutil.copy(PYTHON, tmp_path / "service"), TURNS, 0.3)
    assert set(NAMES) <= {name for frames, _ in sonde.stacks() for name in frames}


@needs_root
def test_attaching_sends_only_names_and_lines(sonde):
    with running(PYTHON, TURNS, 100) as process:
        sonde("collect", "hotspots", "-target-pid", int(process.stdout.readline()), "-d", 0.5)
    assert set(NAMES) <= {name for frames, _ in sonde.stacks() for name in frames}
    assert "nameless-python" not in sonde.findings()
    sonde("export", "sqlite", "-o", "all.db")
    assert b"hunter2" not in (sonde.cwd / "all.db").read_bytes()


def test_a_ring_buffer_keeps_the_names(sonde):
    sonde("collect", "hotspots", "-ring-buffer", 0.3, "-d", 1.2, PYTHON, TURNS, 100)
    stacks = sonde.stacks()
    named = sum(count for frames, count in stacks if frames[1:3] == ["py::<module>", "py::main"])
    assert named > 0.8 * sum(count for _, count in stacks)


def test_the_interpreter_can_be_shown_instead(sonde):
    sonde("collect", "hotspots", "-knob", "runtimes=none", PYTHON, TURNS, 0.2)
    assert "_PyEval_EvalFrameDefault" in sonde.seconds() and "py::größe" not in sonde.seconds()


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.parametrize("arch", ["arm64", "armhf", "s390x"])
def test_on_boards(sonde, boards, arch):
    board = boards(arch)
    root = subprocess.check_output([ROOT / "cross" / "unpack", arch, *PACKAGES], text=True).strip()
    archive = subprocess.check_output(["tar", "-c", "-C", root, "usr/bin", "usr/lib"])
    board.run("tar -x -C /", input=archive)
    script = board.put(TURNS, "/tmp/turns.py")
    done = sonde("collect", "hotspots", *board.options, "python3.11", "-S", script, 8)
    assert_turns(sonde, done.stdout, 0.8)


@pytest.mark.full
@pytest.mark.alone
@needs_root
def test_against_py_spy(sonde, tmp_path):
    """The real program is the standard library's tokenizer and its difflib."""
    script = """import difflib, inspect, io, tokenize
text = inspect.getsource(difflib)
print(flush=True)
while True:
    words = [token.string for token in tokenize.generate_tokens(io.StringIO(text).readline)]
    list(difflib.ndiff(words[:700], words[300:1000]))"""
    with running(PYTHON, "-c", script) as process:
        process.stdout.readline()
        sonde("collect", "hotspots", "-target-pid", process.pid, "-d", 10)
        spy = [from_conda("full/spy/bin/py-spy"), "record", "-f", "raw", "-r", "400", "-d", "15"]
        subprocess.run([*spy, "-p", str(process.pid), "-o", tmp_path / "spy"], check=True)
    theirs = [line.rsplit(" ", 1) for line in (tmp_path / "spy").read_text().splitlines()]
    theirs = [([f.split()[0] for f in path.split(";")], int(n)) for path, n in theirs if path]
    ours = [
        ([f[4:].split(".")[-1] for f in frames if f[:4] == "py::"], n)
        for frames, n in sonde.stacks()
    ]
    shares = collections.defaultdict(lambda: [0, 0])
    for side, stacks in enumerate((ours, theirs)):
        total = sum(count for _, count in stacks)
        for frames, count in stacks:
            for key in {*frames, *(f"{name} itself" for name in frames[-1:])}:
                shares[key][side] += 100 * count / total
    worst = max(shares, key=lambda key: abs(shares[key][0] - shares[key][1]))
    print(worst, shares[worst])
    assert len(shares) > 10 and abs(shares[worst][0] - shares[worst][1]) < 3
