"""Go programs, stripped or not, and their calls into C."""

import os
import platform
import re
import subprocess

import pytest

from harness import ROOT, WORKLOADS, cross_cc, share_bound

SPLIT = {"main.sixty": 60, "main.thirty": 30, "main.ten": 10}
STRIPPED = "-ldflags=-s -w"
ROOTS = ["runtime.goexit", "runtime.main"]
GO_NAMES = {"arm64": "arm64", "armhf": "arm", "mipsel": "mipsle", "i386": "386"}

pytestmark = pytest.mark.slow


def build(directory, source, *flags, **variables):
    cache = {"GOCACHE": str(ROOT / "build" / "cross" / "go-cache"), "GO111MODULE": "off"}
    command = ["go", "build", *flags, "-o", directory / "app", WORKLOADS / source]
    subprocess.run(command, env={**os.environ, **cache, **variables}, check=True)
    return directory / "app"


def build_for_arm64(directory, source):
    compiler = " ".join(map(str, cross_cc("arm64")))
    return build(directory, source, "-buildmode=pie", GOARCH="arm64", CGO_ENABLED="1", CC=compiler)


def share(stacks, *names):
    return (
        100
        * sum(n for frames, n in stacks if set(names) <= set(frames))
        / sum(n for _, n in stacks)
    )


def assert_known_split(sonde, line="MIXING", *only):
    stacks = [stack for stack in sonde.stacks() if set(stack[0]) & set(SPLIT)]
    samples = sum(count for _, count in stacks)
    assert samples > 0.7 * sonde.summary(*only)["cpu_s"] * 1000
    everything = sonde.stacks()
    assert share(everything, "main.main", "main.mix") > 0.98 * share(everything, "main.mix")
    assert samples > 500
    for name, percent in SPLIT.items():
        found = share(stacks, "runtime.goexit", "main.main", name)
        assert abs(found - percent) < share_bound(percent, samples)
    assert sonde.rows(*only)[0]["Function"] == "main.mix"
    lines = sonde.rows("-source-object", "function=main.mix")
    assert any(line in row["Source"] and float(row["CPU Time"]) for row in lines)


@pytest.mark.parametrize(
    "flags",
    [
        [STRIPPED],
        [],
        pytest.param([STRIPPED, "-buildmode=pie"], marks=pytest.mark.full),
        pytest.param([STRIPPED + " -linkmode=external", "-buildmode=pie"], marks=pytest.mark.full),
    ],
    ids=["stripped", "whole", "pie", "external"],
)
def test_names_lines_and_stacks(sonde, tmp_path, flags):
    sonde("collect", "hotspots", build(tmp_path, "split.go", *flags), 0.6)
    assert_known_split(sonde)
    assert not {"truncated-stacks", "guessed-frames", "no-symbols"} & set(sonde.findings())


@pytest.mark.full
def test_i386(sonde, tmp_path):
    sonde("collect", "hotspots", build(tmp_path, "split.go", STRIPPED, GOARCH="386"), 0.6)
    assert_known_split(sonde)


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.parametrize("arch", ["arm64", "armhf", "riscv64", "mipsel", "s390x"])
def test_on_boards(sonde, boards, tmp_path, arch):
    board = boards(arch)
    app = build(tmp_path, "split.go", STRIPPED, GOARCH=GO_NAMES.get(arch, arch))
    sonde("collect", "hotspots", *board.options, board.put(app, "/tmp/app"), 4)
    # There Go's monitor thread wakes thousands of times a second. Without any profiler it takes
    # over a quarter of the CPU time, nearly all in the kernel.
    only = ["-filter", "module=app"] * (arch in ("mipsel", "s390x"))
    # QEMU takes an interrupt only where a block of instructions starts.
    assert_known_split(sonde, "for ", *only)


@pytest.mark.full
@pytest.mark.alone
def test_against_pprof(sonde, tmp_path):
    """gofmt's own code is the real program. Both profiles are of the same run."""
    app = build(tmp_path, "formats.go", STRIPPED)
    root = subprocess.check_output(["go", "env", "GOROOT"], text=True).strip()
    # Go's profiler charges time to its own preemption signals.
    quiet = "-env", "GODEBUG=asyncpreemptoff=1"
    sonde("collect", "hotspots", *quiet, app, f"{root}/src/net/http/server.go", tmp_path / "own")
    listing = subprocess.check_output(["go", "tool", "pprof", "-top", tmp_path / "own"], text=True)
    rows = re.findall(r"^ *\S+ +([\d.]+)% +\S+ +\S+ +([\d.]+)% +(\S+)", listing, re.M)
    seconds, stacks = sonde.seconds(), sonde.stacks()
    user = [([f for f in frames if "." in f] or ["kernel"], n) for frames, n in stacks]
    for own, total, name in rows[:25]:
        found = 100 * sum(n for frames, n in user if frames[-1] == name) / sum(n for _, n in user)
        print(name, own, round(found, 1), total, round(share(stacks, name), 1))
        assert name in seconds and abs(found - float(own)) < 3
        assert name.startswith("runtime.") or abs(share(stacks, name) - float(total)) < 3


@pytest.mark.alone
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the kernel stops at the stack's end")
def test_work_on_the_system_stack_has_its_callers(sonde, tmp_path):
    """A script starts it, so that the agent cannot know beforehand that it is Go."""
    sonde("collect", "hotspots", "sh", "-c", f"{build(tmp_path, 'switches.go', STRIPPED)} 60000")
    stacks = sonde.stacks()
    for callers in (
        ["main.traces", "runtime.Callers", "runtime.callers"],
        ["main.dumps", "runtime.Stack"],
    ):
        closure = f"{callers[-1]}.func1"
        paths = [(f[1 : f.index(closure)], n) for f, n in stacks if closure in f]
        rest = ["main.work", *callers, "runtime.systemstack"]
        wanted = [[*ROOTS, "main.main", *rest], ["runtime.goexit", "main.main.func1", *rest]]
        assert all(path in (*wanted, ["runtime.systemstack"]) for path, _ in paths)
        assert all(any(path == one for path, _ in paths) for one in wanted)
        assert share(paths, "main.work") > 60


def test_readings_of_the_clock_have_their_callers_or_are_marked(sonde, tmp_path):
    sonde("collect", "hotspots", build(tmp_path, "clocks.go", STRIPPED), 40000)
    stacks = sonde.stacks()
    for clock, callers in (
        ("time.now", ["main.wall", "time.Now"]),
        ("runtime.nanotime1", ["main.elapsed", "time.Since", "runtime.nanotime"]),
    ):
        paths = [(f[1 : f.index(clock)], n) for f, n in stacks if clock in f]
        known = [path for path, _ in paths if path != ["[truncated]"]]
        assert all(path[:1] == ROOTS[:1] and path[-1] == callers[-1] for path in known), known
        assert platform.machine() != "x86_64" or share(paths, "main.main", *callers) > 60


def assert_crossing(sonde, percent):
    """A call that could not be read keeps its own time, and is marked as lacking its callers."""
    stacks = sonde.stacks()
    for native, own in ("for_first", "first"), ("for_second", "second"), ("brief", "many"):
        joined, total = share(stacks, "main.main", f"main.{own}", native), share(stacks, native)
        assert all(f[1:3] == ROOTS for f, _ in stacks if {native, f"main.{own}"} <= set(f))
        unjoined = [f for f, _ in stacks if native in f and f"main.{own}" not in f]
        assert all(f[1] == "[truncated]" and "main._Cfunc" not in str(f) for f in unjoined)
        assert native == "brief" or 100 * joined / total >= percent
    assert share(stacks, "brief") > 0.5 * share(stacks, "for_first")
    assert (
        share(stacks, "main.main", "main.third", "main.back") > 0.9 * share(stacks, "main.back") > 0
    )


@pytest.mark.alone
def test_stacks_cross_between_go_and_c(sonde, tmp_path):
    sonde("collect", "hotspots", build(tmp_path, "crossing.go"), 2, 3)
    assert_crossing(sonde, 80)
    if platform.machine() == "x86_64":
        stacks = sonde.stacks()
        assert share(stacks, "main.many", "brief") > 0.8 * share(stacks, "brief")


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the kernel stops at the stack's end")
def test_brief_calls_keep_their_callers_on_one_cpu(sonde, tmp_path):
    """Go's threads take turns there so often that the CPU gets a clock of its own."""
    sonde("collect", "hotspots", "taskset", "-c", 0, build(tmp_path, "crossing.go"), 2, 3)
    stacks = sonde.stacks()
    assert share(stacks, "main.many", "brief") > 0.8 * share(stacks, "brief")


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.parametrize("call_ms, percent", [(3, 50), (100, 80)])
def test_they_cross_on_a_board(sonde, board, tmp_path, call_ms, percent):
    app = build_for_arm64(tmp_path, "crossing.go")
    command = board.put(app, "/tmp/app"), 5, call_ms
    sonde("collect", "hotspots", *board.options, "-search-dir", app, *command)
    assert_crossing(sonde, percent)


@pytest.mark.full
@pytest.mark.alone
def test_callers_on_a_stack_that_has_moved(sonde, board, tmp_path):
    app = build_for_arm64(tmp_path, "moved.go")
    sonde("collect", "hotspots", *board.options, "-search-dir", app, board.put(app, "/tmp/app"), 3)
    joined = [frames for frames, _ in sonde.stacks() if {"main.inner", "burn"} <= set(frames)]
    paths = {tuple(frames[1 : frames.index("main.inner")]) for frames in joined}
    outer = "runtime.goexit", "main.main.func1", "main.both"
    assert paths == {(*outer, "main.small"), (*outer, "main.large")}
