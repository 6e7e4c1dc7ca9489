"""Go programs, stripped or not, and their calls into C."""

import os
import re
import subprocess

import pytest

from harness import ROOT, WORKLOADS, cross_cc, share_bound

SPLIT = {"main.sixty": 60, "main.thirty": 30, "main.ten": 10}
STRIPPED = "-ldflags=-s -w"
GO_NAMES = {"arm64": "arm64", "armhf": "arm", "mipsel": "mipsle", "i386": "386"}

pytestmark = pytest.mark.slow


def build(directory, source, *flags, **variables):
    cache = {"GOCACHE": str(ROOT / "build" / "cross" / "go-cache"), "GO111MODULE": "off"}
    command = ["go", "build", *flags, "-o", directory / "app", WORKLOADS / source]
    subprocess.run(command, env={**os.environ, **cache, **variables}, check=True)
    return directory / "app"


def share(stacks, *names):
    return (
        100
        * sum(n for frames, n in stacks if set(names) <= set(frames))
        / sum(n for _, n in stacks)
    )


def assert_known_split(sonde, line="MIXING", kernel_s=0):
    stacks = [stack for stack in sonde.stacks() if set(stack[0]) & set(SPLIT)]
    samples = sum(count for _, count in stacks)
    assert samples > 0.7 * (sonde.summary()["cpu_s"] - kernel_s) * 1000
    everything = sonde.stacks()
    assert share(everything, "main.main", "main.mix") > 0.98 * share(everything, "main.mix")
    assert samples > 500
    for name, percent in SPLIT.items():
        found = share(stacks, "runtime.goexit", "main.main", name)
        assert abs(found - percent) < share_bound(percent, samples)
    assert sonde.rows()[0]["Function"] == "main.mix"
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
    # On MIPS, Go's monitor thread wakes 2,500 times a second. It takes 29% of the CPU time without
    # any profiler, and switching to it takes more.
    kernel_s = sum(sonde.seconds("-filter", "module=vmlinux").values()) if arch == "mipsel" else 0
    # QEMU takes an interrupt only where a block of instructions starts.
    assert_known_split(sonde, "for ", kernel_s)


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


def assert_crossing(sonde, percent):
    """A call that could not be read keeps its own time, and is marked as lacking its callers."""
    stacks = sonde.stacks()
    for native, own in ("for_first", "first"), ("for_second", "second"), ("brief", "many"):
        joined, total = share(stacks, "main.main", f"main.{own}", native), share(stacks, native)
        unjoined = [f for f, _ in stacks if native in f and f"main.{own}" not in f]
        assert all(f[1] == "[truncated]" and "main._Cfunc" not in str(f) for f in unjoined)
        samples = total / 100 * sum(count for _, count in stacks)
        assert native == "brief" or 100 * joined / total >= percent - share_bound(percent, samples)
    assert share(stacks, "brief") > 0.5 * share(stacks, "for_first")
    assert (
        share(stacks, "main.main", "main.third", "main.back") > 0.9 * share(stacks, "main.back") > 0
    )


@pytest.mark.alone
def test_stacks_cross_between_go_and_c(sonde, tmp_path):
    sonde("collect", "hotspots", build(tmp_path, "crossing.go"), 1, 3)
    assert_crossing(sonde, 80)


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.parametrize("call_ms, percent", [(3, 50), (100, 80)])
def test_they_cross_on_a_board(sonde, board, tmp_path, call_ms, percent):
    compiler = " ".join(map(str, cross_cc("arm64")))
    app = build(
        tmp_path, "crossing.go", "-buildmode=pie", GOARCH="arm64", CGO_ENABLED="1", CC=compiler
    )
    command = board.put(app, "/tmp/app"), 5, call_ms
    sonde("collect", "hotspots", *board.options, "-search-dir", app, *command)
    assert_crossing(sonde, percent)
