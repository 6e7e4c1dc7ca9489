"""The known answers on riscv64, mipsel and s390x boards, and for i386 programs on this machine."""

import collections
import itertools
import platform
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT, assert_split, cross_cc, strip
from test_unwind import NO_CFI, check_shape, run_tool

# Each is a kernel function that only this architecture has.
SYSTEM_CALL_ENTRIES = {
    "riscv64": "do_trap_ecall_u",
    "mipsel": "syscall_common",
    "s390x": "__do_syscall",
}
BOARDS = list(SYSTEM_CALL_ENTRIES)
# An emulated CPU takes much of a millisecond to copy a stack.
BOARD_INTERVAL = ["-knob", "sampling-interval=4"]


def profile_on_board(sonde, board, program, *args):
    """Stripped there, with its symbols here."""
    remote = board.put(strip(program, sonde.cwd.parent / "app"), "/usr/bin/app")
    options = [*board.options, *BOARD_INTERVAL, "-search-dir", program.parent]
    # Or the loader on s390x would try hundreds of directories.
    options += ["-env", "LD_HWCAP_MASK=0"]
    sonde("collect", "hotspots", *options, "--", remote, *args)


def check_split(sonde, agent):
    summary = sonde.summary()
    assert summary["complete"] and summary["exit_code"] == 0
    assert summary["targets"][0]["arch"] == agent
    # By what run_part calls: an emulated board is slow to load a program and to interrupt it.
    stacks = sonde.stacks()
    parts = collections.Counter()
    for frames, count in stacks:
        if "run_part" in frames[:-1]:
            parts[frames[frames.index("run_part") + 1]] += count
    assert_split(parts, 4)
    assert parts.total() >= 0.75 * sum(count for _, count in stacks)
    cut = [stack for stack in stacks if "[truncated]" in stack[0]]
    # An s390x kernel copies no stack as it switches tasks or faults in the page at SP. A busy host
    # makes both last long.
    stackless = {"finish_task_switch", "pgm_check_handler"} if agent == "s390x" else set()
    excused = sum(1 for frames, _ in cut if stackless.intersection(frames))
    excused += summary["backup_samples"]  # these have only the top of the stack
    assert summary["complete_stacks"] >= 0.99 * (summary["samples"] - excused), cut


@pytest.mark.parametrize("arch", BOARDS)
def test_kernel_names(sonde, boards, arch):
    """BusyBox is also a stripped program that gcc built."""
    command = ["dd", "if=/dev/urandom", "of=/dev/null", "bs=64k", "count=40"]
    sonde("collect", "hotspots", *boards(arch).options, *BOARD_INTERVAL, *command)
    reading = [stack for stack in sonde.stacks() if "vfs_read" in stack[0]]
    frames, _ = max(reading, key=lambda stack: stack[1])
    assert SYSTEM_CALL_ENTRIES[arch] in frames
    assert not any("[anonymous]" in frames for frames, _ in sonde.stacks())
    assert "__libc_start_main" in frames and "[truncated]" not in frames


@pytest.mark.parametrize(
    "arch, shape",
    [
        *itertools.product(BOARDS, ["in_handler", "threads"]),
        ("riscv64", "read_clock"),
        ("mipsel", "no_return"),
    ],
)
def test_known_stack(sonde, boards, workload, arch, shape):
    program = workload("stacks.c", "-O2", *NO_CFI, cc=cross_cc(arch))
    profile_on_board(sonde, boards(arch), program, shape, 0.8)
    check_shape(sonde, shape)


@pytest.mark.parametrize("arch", BOARDS)
def test_split(sonde, boards, workload, arch):
    program = workload("split.c", "-O2", "-g", cc=cross_cc(arch))
    profile_on_board(sonde, boards(arch), program, "plain", 4)
    check_split(sonde, arch)


@pytest.fixture(params=["i386", "x86_64"])
def profile_i386(request, sonde, workload):
    """Profiles a 32-bit program under each agent that can, and returns the agent's name."""
    if platform.machine() != "x86_64":
        pytest.skip("needs an x86-64 machine")

    def profile(source, *args):
        root = sysroot("i386")
        libraries = root / "usr" / "lib" / "i386-linux-gnu"
        loader = f"-Wl,--dynamic-linker={libraries}/ld-linux.so.2,-rpath={libraries}"
        program = workload(source, "-O2", "-g", loader, cc=cross_cc("i386"))
        stripped = strip(program, sonde.cwd.parent / "app")
        try:
            subprocess.run([stripped])
        except OSError:
            pytest.skip("this kernel runs no 32-bit programs")
        options = ["-agent", BUILD / f"sonde-agent-{request.param}", "-search-dir", program.parent]
        sonde("collect", "hotspots", *options, "--", stripped, *args)
        return request.param

    return profile


def test_i386_split(sonde, profile_i386):
    check_split(sonde, profile_i386("split.c", "plain", 0.8))


@pytest.mark.parametrize("shape", ["in_handler", "threads", "read_clock"])
def test_i386_known_stack(sonde, profile_i386, shape):
    profile_i386("stacks.c", shape, 0.25)
    check_shape(sonde, shape)


def sysroot(arch):
    command = [ROOT / "cross" / "sysroot", arch, "glibc"]
    return Path(subprocess.check_output(command, text=True).strip())


@pytest.mark.parametrize("arch", BOARDS)
@pytest.mark.parametrize("direction", [[], ["back"]], ids=["ahead", "back"])
def test_scanning_agrees_with_cfi(arch, direction):
    # The loader has no CFI on MIPS, and on s390x libgcc_s overwrites return addresses.
    library = next(sysroot(arch).rglob("ld64.so.1" if arch == "s390x" else "libgcc_s.so.1"))
    counts = run_tool("scan_check", arch, library, *direction)
    assert counts["compared"] >= 1000
    assert counts["wrong"] == 0, counts["details"]
