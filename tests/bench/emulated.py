"""What sampling costs the emulated arm64 board, beside perf there.

The board has one CPU, and its clock counts instructions. So a time is all that the application, the
kernel and the profiler ran, and does not depend on this machine's speed.
"""

import re
import subprocess

from board import Board
from harness import ROOT, compile_workload, cross_cc, printed
from rig import row

PERF = """linux-perf libbabeltrace1 libbz2-1.0 libcap2 libcrypt1 libdw1 libelf1 libexpat1
libglib2.0-0 liblzma5 libnuma1 libopencsd1 libpcre2-8-0 libperl5.36 libpython3.11 libslang2
libstdc++6 libunwind8 libuuid1 libzstd1 zlib1g""".split()
RECORD = "perf record -z -B -N --no-bpf-event -e cpu-clock -c 1000000 -o /tmp/perf.data"
ROUNDS = 140000  # about 10 s


def install_perf(board):
    root = subprocess.check_output([ROOT / "cross" / "unpack", "arm64", *PERF], text=True).strip()
    parts = ["usr/bin/perf", "lib", "usr/lib/aarch64-linux-gnu"]
    archive = subprocess.check_output(["tar", "-c", "-C", root, "--exclude=perl", *parts])
    board.run("tar -x -C /", input=archive, timeout=600)


def under_sonde(rig, board, program, *words):
    # With the C library here, no run pays for fetching it.
    sysroot = subprocess.check_output([ROOT / "cross" / "sysroot", "arm64", "glibc"], text=True)
    options = *board.options, "-search-dir", program, "-search-dir", sysroot.strip(), "-no-summary"
    output = rig.sonde("collect", "hotspots", *options, "/tmp/work", *words, timeout=600).stdout
    [target] = rig.sonde.summary()["targets"]
    return printed(output, "took"), target["agent_cpu_s"], target["stream_bytes"]


def under_perf(board, options, *words):
    command = f"/tmp/stopwatch /tmp/outer {RECORD} {options} /tmp/stopwatch /tmp/inner /tmp/work"
    script = f"{command} {' '.join(map(str, words))} 2>/dev/null; cat /tmp/outer /tmp/inner"
    output = board.run(f"{script}; wc -c </tmp/perf.data", timeout=600)
    outer, inner = (float(line.split()[2]) for line in output.splitlines()[1:3])
    return printed(output, "took"), outer - inner, int(re.findall(r"\d+", output)[-1])


def print_depth(rig, board, program, depth, fixed):
    words = depth, ROUNDS
    alone_s = printed(board.run(f"/tmp/work {depth} {ROUNDS}", timeout=600), "took")
    ours = under_sonde(rig, board, program, *words)
    theirs, bare = under_perf(board, "--call-graph dwarf", *words), under_perf(board, "", *words)
    name = "deep stacks" if depth > 1 else "shallow stacks"
    added = [100 * (run[0] / alone_s - 1) for run in (ours, theirs, bare)]
    row(f"Slowdown, {name}", *added[:2], "{:.2f}%", "", True)
    is_met = added[0] <= 1.2 * added[2]
    row("The same, beside perf without stacks", *added[::2], "{:.2f}%", "1.2", is_met)
    each = [1000 * (run[1] - start[1]) / alone_s for run, start in zip((ours, theirs), fixed)]
    row(f"Agent CPU per sample, {name}", *each, "{:.1f} µs", "0.33", each[0] <= each[1] / 3)
    each = [run[2] / alone_s / 1000 for run in (ours, theirs)]
    row(f"Bytes per sample, {name}", *each, "{:.1f}", "0.08", each[0] <= 0.08 * each[1])


def print_table(rig):
    print("\n| Measure | sonde | Peer | Ratio | Aim |\n|---|---|---|---|---|")
    compiler = {"cc": cross_cc("arm64")}
    program = compile_workload(rig.dir / "work", "fixed_depth.c", "-O2", "-g", **compiler)
    source = ROOT / "tests" / "bench" / "stopwatch.c"
    stopwatch = compile_workload(rig.dir / "board-stopwatch", source, "-O2", **compiler)
    with Board(rig.dir / "board", "arm64", "--icount", "--cpus", "1", "--memory", "512") as board:
        install_perf(board)
        board.put(program, "/tmp/work")
        board.put(stopwatch, "/tmp/stopwatch")
        first, later = (under_sonde(rig, board, program, 1, 1) for _ in range(2))
        perf = under_perf(board, "--call-graph dwarf", 1, 1)
        for name, ours in ("the first time after a boot", first), ("after that", later):
            figures = 1000 * ours[1], 1000 * perf[1]
            row(f"Agent CPU to start and end, {name}", *figures, "{:.0f} ms", "", True)
        for depth in 1, 60:
            print_depth(rig, board, program, depth, (later, perf))
