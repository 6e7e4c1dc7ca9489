"""Call stacks are right: by known answers, against libdwfl, and with and without scrubbing."""

import json
import platform
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from board import Board
from harness import BUILD, ROOT, cross_cc

FLAGS = ["-O2", "-fstack-clash-protection"]
NO_CFI = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
FULL = ["-knob", "stack-data=full"]

# Regular expressions for a folded stack. The C library's own functions may have no names.
LIBC = r"([^;]+;){1,3}"
MAIN = rf"__?start;{LIBC}main;"
SPIN = r"spin(;.*)?"

# For each shape in stacks.c: functions, and the stack of every sample that contains one.
SHAPES = {
    "recursion": ("spin", rf"{MAIN}recursion;(descend;){{300}}{SPIN}"),
    "too_deep": ("spin", rf"\[truncated\];(descend;){{55,64}}{SPIN}"),
    "in_handler": ("spin", rf"{MAIN}in_handler;interrupted;([^;]+;){{2,7}}handler;{SPIN}"),
    # The copy is of the alternate stack, so little is known beyond the interrupted instruction.
    "on_altstack": ("spin", rf"\[truncated\];([^;]+;){{2,5}}handler;{SPIN}"),
    "signal_storm": ("signal_storm|ignore|.*sigreturn", rf"{MAIN}signal_storm(;.*)?"),
    "variable_array": ("spin", rf"{MAIN}variable_array;{SPIN}"),
    "realigned": ("aligned_frame", rf"{MAIN}realigned;aligned_frame(;.*)?"),
    "probing": ("large_frame", rf"{MAIN}probing;large_frame(;.*)?"),
    "no_return": ("spin", rf"{MAIN}no_return;finish;{SPIN}"),
    "threads": ("spin", rf"[^;\[]+;[^;]+;worker;{SPIN}"),
    "thread_storm": ("thread_storm", rf"{MAIN}thread_storm(;.*)?"),
    "read_clock": ("read_clock", rf"{MAIN}read_clock(;.*)?"),
    "lazy_binding": ("read_clock", rf"{MAIN}lazy_binding;read_clock(;.*)?"),
    "in_fiber": ("spin", rf"[^;\[]+;fiber;{SPIN}"),
    "through_jit": ("spin", rf"{MAIN}through_jit;[^;]+;{SPIN}"),
}

PYTHON_WORK = """
import json, re, sqlite3, time, zlib
rows = [{"id": i, "name": f"row {i}", "tags": [[str(i)] * 3]} for i in range(2000)]
while time.process_time() < 1.5:
    text = json.dumps(rows)
    json.loads(zlib.decompress(zlib.compress(text.encode())))
    names = re.findall(r'"(row \\d+)"', text)
    sqlite3.connect(":memory:").execute("create table t(name)").executemany(
        "insert into t values (?)", zip(sorted(names, key=lambda name: name[::-1])))
"""


def run_tool(name, *args, env=None):
    """A tool's counts, with its details under "details" for assertions to show."""
    done = subprocess.run([BUILD / "tests" / name, *args], capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    return {**json.loads(done.stdout), "details": done.stderr}


def cross_check(sonde, *search_dirs):
    """Unwind the one result, which has full stacks, in four ways, and demand agreement."""
    [result] = sonde.results()
    counts = run_tool("unwind_check", sonde.cwd / result / "0.rec", *search_dirs, env=sonde.env)
    assert counts["scrubbed_differ"] == 0, counts["details"]
    assert counts["walked_differ"] == 0, counts["details"]
    assert counts["reference_differ"] == 0, counts["details"]
    # Not counted as cut: the kernel copies no stack at all until the page at SP is faulted in.
    assert counts["no_stack"] <= 0.1 * counts["samples"]
    return counts


def allowance(samples):
    """How many stacks may be cut short by bad luck. None may be wrong.

    The kernel copies a stack only up to the first page that is not faulted in, and a sample inside
    sigreturn can find the registers half restored.
    """
    return 3 + samples // 100


def count_short_copies(sonde):
    """The backup clock's samples, which stand in while a slow link holds the agent up."""
    return sonde.summary()["backup_samples"]


def is_inner_part(frames, right_stacks, pattern):
    """Whether a truncated stack would be right with its outer frames put back."""
    return frames[0] == "[truncated]" and any(
        re.fullmatch(pattern, ";".join(right[:i] + frames[1:]))
        for right in right_stacks
        for i, name in enumerate(right)
        if name == frames[1]
    )


def check_shape(sonde, shape, process=None):
    function, pattern = SHAPES[shape]
    # A sample inside execve has the registers of a program that is no longer mapped.
    stacks = [
        (frames[1:], count)
        for frames, count in sonde.stacks()
        if process in (None, frames[0]) and not any("execve" in name for name in frames)
    ]
    inside = [
        (frames, count)
        for frames, count in stacks
        if any(re.fullmatch(function, name) for name in frames)
    ]
    assert sum(count for _, count in inside) >= 20, stacks
    right = [frames for frames, _ in inside if re.fullmatch(pattern, ";".join(frames))]
    wrong = [
        ";".join(frames)
        for frames, _ in inside
        if frames not in right and not is_inner_part(frames, right, pattern)
    ]
    assert not wrong, "\n".join(wrong)
    # By distinct stacks, because on a busy machine one late sample counts for many.
    cut = [";".join(frames) for frames, _ in inside if frames not in right]
    allowed = allowance(sum(count for _, count in inside)) + count_short_copies(sonde)
    assert len(cut) <= allowed, "\n".join(cut)
    # A few stacks can still hold nearly all the samples. One of the backup's weighs 3.6.
    cut_weight = sum(count for frames, count in inside if frames not in right)
    whole_weight = sum(count for frames, count in inside if frames in right)
    assert cut_weight <= whole_weight + 4 * count_short_copies(sonde), "\n".join(cut)


def check_all_samples(sonde, shape, *search_dirs):
    """The shape, and also what comes before and after it: the dynamic loader and exit."""
    check_shape(sonde, shape)
    counts = cross_check(sonde, *search_dirs)
    if "truncated" not in SHAPES[shape][1]:
        allowed = allowance(counts["samples"]) + count_short_copies(sonde)
        assert counts["cut"] <= allowed, counts["details"]


@pytest.fixture
def build(workload):
    return lambda *flags, cc="gcc": workload("stacks.c", *FLAGS, *flags, cc=cc)


def profile_shape(sonde, program, shape):
    sonde("collect", "hotspots", *FULL, "--", program, shape, 0.25)
    check_all_samples(sonde, shape)


def profile_shape_on_board(sonde, board, program, shape):
    remote = board.put(program, "/tmp/stacks")
    sonde(
        "collect",
        "hotspots",
        *board.options,
        *FULL,
        "-search-dir",
        program.parent,
        "--",
        remote,
        shape,
        0.4,
    )
    check_all_samples(sonde, shape, program.parent)


@pytest.mark.parametrize("shape", SHAPES)
def test_known_stack(sonde, build, shape):
    profile_shape(sonde, build(), shape)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.full_after(5)
def test_known_stack_on_board(sonde, board, build, shape):
    profile_shape_on_board(sonde, board, build(cc=cross_cc("aarch64")), shape)


@pytest.mark.parametrize("shape", ["recursion", "in_handler", "realigned", "probing"])
def test_known_stack_from_scrubbed_samples(sonde, build, shape):
    sonde("collect", "hotspots", "--", build(), shape, 0.25)
    check_shape(sonde, shape)


@pytest.mark.parametrize(
    "cc, flags, shape",
    [
        ("clang", ["-fuse-ld=lld"], "read_clock"),
        ("clang", ["-fuse-ld=lld"], "realigned"),
        ("gcc", ["-static"], "in_handler"),
        ("gcc", ["-O0"], "recursion"),
        ("gcc", [*NO_CFI, "-g"], "no_return"),  # .debug_frame
        ("gcc", [*NO_CFI, "-fno-omit-frame-pointer"], "recursion"),
        ("gcc", NO_CFI, "in_handler"),
    ],
    ids=lambda value: "".join(value),
)
def test_other_builds(sonde, build, cc, flags, shape):
    profile_shape(sonde, build(*flags, cc=cc), shape)


def test_no_cfi_on_board(sonde, board, build):
    program = build(*NO_CFI, cc=cross_cc("aarch64"))
    profile_shape_on_board(sonde, board, program, "recursion")


@pytest.mark.full
def test_pointer_authentication(sonde, build, tmp_path):
    program = build("-mbranch-protection=standard", cc=cross_cc("aarch64"))
    with Board(tmp_path / "board", "arm64", "--cpu", "max,pauth-impdef=on") as board:
        assert "paca" in board.run("cat /proc/cpuinfo").split()
        profile_shape_on_board(sonde, board, program, "in_handler")


def check_real_program(sonde, *command):
    sonde("collect", "hotspots", *FULL, "--", *command)
    counts = cross_check(sonde)
    assert counts["samples"] >= 300
    assert counts["cut"] <= 1 + counts["samples"] // 200, counts["details"]
    assert counts["frames_compared"] >= 0.9 * counts["frames"]
    return counts


def test_python(sonde):
    assert check_real_program(sonde, sys.executable, "-c", PYTHON_WORK)["unmapped"] <= 2


def test_compiler(sonde):
    (sonde.cwd / "a.cc").write_text('#include <regex>\nstd::regex pattern("a+");\n')
    counts = check_real_program(sonde, "g++", "-O1", "-S", "a.cc")
    assert counts["unmapped"] <= 4 and counts["walked"] > 0.95 * counts["samples"]


def test_short_programs(sonde):
    """Most of the time goes into the dynamic loader, fork and exit."""
    check_real_program(sonde, "sh", "-c", f"for i in $(seq 1500); do {shutil.which('ls')} /; done")


def test_scanning_agrees_with_cfi():
    """Over every instruction of the maths libraries, which hold much vector code and assembly."""
    sysroot = subprocess.check_output([ROOT / "cross" / "sysroot", "aarch64", "glibc"], text=True)
    native = subprocess.check_output(["gcc", "-print-file-name=libm.so.6"], text=True)
    for arch, library in [
        (platform.machine(), native.strip()),
        ("aarch64", next(Path(sysroot.strip()).rglob("libm.so.6"))),
    ]:
        counts = run_tool("scan_check", arch, library)
        assert counts["compared"] >= 0.95 * counts["places"] > 10000
        assert counts["wrong"] == 0, counts["details"]


@pytest.mark.parametrize("arch", ["x86_64", "i386"])
def test_scanning_stops_at_a_call_that_never_returns(workload, arch):
    flags = f"--target={arch}-linux-gnu", "-nostdlib", "-static", "-fuse-ld=lld"
    counts = run_tool("scan_check", arch, workload("never_returns.S", *flags, cc="clang"))
    assert counts["compared"] >= 5 and counts["wrong"] == 0, counts["details"]


def test_busybox_has_neither_tables_nor_frame_pointers(sonde, board):
    """`yes` loops for ever, and the code that calls an applet never returns either."""
    sonde("collect", "hotspots", *board.options, "-d", 1.5, "sh", "-c", "exec yes >/dev/null")
    stacks = [(frames, n) for frames, n in sonde.stacks() if frames[0] == "yes" and len(frames) > 2]
    whole = sum(n for frames, n in stacks if "__libc_start_main" in frames)
    assert whole > 0.9 * sum(n for _, n in stacks) > 0


@pytest.mark.parametrize(
    "script",
    [
        "awk 'BEGIN { for (i = 0; i < 150000; i++) { a[i % 1000] = i * i; s += length(i) } }'",
        "sh -c 'i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done'",
    ],
    ids=["awk", "sh"],
)
def test_this_machines_busybox(sonde, script):
    sonde("collect", "hotspots", "--", "busybox", *shlex.split(script))
    stacks = [(frames, n) for frames, n in sonde.stacks() if len(frames) > 2]
    cut = sum(n for frames, n in stacks if frames[1] == "[truncated]")
    whole = sum(n for frames, n in stacks if "__libc_start_main" in frames)
    assert whole >= 30 and cut <= allowance(whole) + count_short_copies(sonde), stacks


def test_reading_from_the_entry_agrees_with_cfi():
    """sed has functions that never return, and a row of cold parts that only call abort."""
    counts = run_tool("scan_check", platform.machine(), shutil.which("sed"), "rest")
    assert counts["compared"] > 300 and counts["wrong"] == 0, counts["details"]


@pytest.mark.slow
@pytest.mark.full
def test_scanning_back_agrees_with_cfi():
    """The C library has frames that are made in two steps."""
    sysroot = subprocess.check_output([ROOT / "cross" / "sysroot", "aarch64", "glibc"], text=True)
    library = next(Path(sysroot.strip()).rglob("libc.so.6"))
    counts = run_tool("scan_check", "aarch64", library, "back")
    assert counts["compared"] > 50000 and counts["wrong"] == 0, counts["details"]
