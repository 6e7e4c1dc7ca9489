"""What sampling costs the link, the target and the host, beside perf."""

import re
import shutil
import subprocess
import time
from pathlib import Path

from harness import WORKLOADS
from rig import MIB, row

PERF = ["perf", "record", "-q", "-z", "-B", "-N", "--no-bpf-event", "-e", "cpu-clock"]
PERF += ["-c", 1000000]
# A stripped program's _start has no name, and in some runs perf stops just short of it.
ROOTS = re.compile(r"\b(_start|__libc_start_\w+|_dl_start|start_thread)\b")


def programs(rig):
    return {
        "python3": ["/usr/bin/python3", WORKLOADS / "mixed.py", 300],
        "g++": ["g++", "-O2", "-S", "-o", "/dev/null", WORKLOADS / "regex.cpp"],
        "240 threads": [rig.compile("matmul", "-O2"), 1200, 240],
    }


def under_sonde(rig, command, runtimes="none"):
    shutil.rmtree(rig.dir / "r", ignore_errors=True)
    # By default native stacks, as perf's are.
    collect = ["collect", "hotspots", "-knob", f"runtimes={runtimes}", "-r", "r"]
    whole, app = rig.time_under([rig.sonde.program, *collect], command)
    summary = rig.sonde.summary("-r", "r")
    [target] = summary["targets"]
    return {
        "bytes": target["stream_bytes"] / summary["samples"],
        "whole": 100 * summary["complete_stacks"] / summary["samples"],
        "cpu_s": target["agent_cpu_s"],
        "samples": summary["samples"],
        "memory": target["agent_peak_rss_bytes"] / MIB,
        "after_s": whole.end_s - app.end_s,
    }


def record_readably(rig, options, command):
    """Now and then perf 6.1 cannot read its own compressed file."""
    for _ in range(10):
        timings = rig.time_under([*PERF, *options], command)
        check = subprocess.run(["perf", "script", "-F", "tid"], cwd=rig.dir, capture_output=True)
        if check.returncode == 0:
            return timings
    raise RuntimeError(check.stderr)


def under_perf(rig, command):
    whole, app = record_readably(rig, ["--call-graph", "dwarf"], command)
    script = subprocess.check_output(
        ["perf", "script", "-F", "ip,sym", "--no-inline", "--max-stack", "8192"],
        cwd=rig.dir,
        text=True,
        errors="replace",
        stderr=subprocess.DEVNULL,
    )
    stacks = [stack for stack in script.split("\n\n") if stack.strip()]
    return {
        "perf bytes": (rig.dir / "perf.data").stat().st_size / len(stacks),
        "perf whole": 100 * sum(bool(ROOTS.search(stack)) for stack in stacks) / len(stacks),
        "perf cpu_s": whole.cpu_s - app.cpu_s,
        "perf samples": len(stacks),
    }


def finalize_and_report(rig):
    (rig.dir / "r" / "0.prof").unlink()
    env = {"XDG_CACHE_HOME": str(rig.dir / "cold")}
    actions = ["finalize"], ["report", "callstacks"]
    return [rig.time(rig.sonde.program, *action, "-r", "r", env=env) for action in actions]


def from_cold(rig):
    shutil.rmtree(rig.dir / "cold", ignore_errors=True)
    cold, warm = finalize_and_report(rig), finalize_and_report(rig)
    theirs = rig.time("perf", "report", "--no-inline", "--stdio")
    return {
        "empty": sum(timing.wall_s for timing in cold),
        "warm": sum(timing.wall_s for timing in warm),
        "memory": max(timing.peak_bytes for timing in cold) / MIB,
        "perf s": theirs.wall_s,
        "perf memory": theirs.peak_bytes / MIB,
    }


def under_both(rig, command):
    return rig.medians(lambda: {**under_sonde(rig, command), **under_perf(rig, command)})


def cpu_per_sample_us(got, fixed, tool=""):
    return 1e6 * (got[f"{tool}cpu_s"] - fixed[f"{tool}cpu_s"]) / got[f"{tool}samples"]


def print_program(rig, name, command, fixed):
    under_sonde(rig, command)  # fills the cache
    got = under_both(rig, command)
    ours, theirs = got["bytes"], got["perf bytes"]
    row(f"Bytes per sample, {name}", ours, theirs, "{:.1f}", "0.08", ours <= 0.08 * theirs)
    ours, theirs = got["whole"], got["perf whole"]
    row(f"Whole stacks, {name}", ours, theirs, "{:.2f}%", "99.9%", ours >= 99.9)
    ours, theirs = cpu_per_sample_us(got, fixed), cpu_per_sample_us(got, fixed, "perf ")
    most = 1 / 2 if "threads" in name else 1 / 3
    is_met = ours <= most * theirs
    row(f"Agent CPU per sample, {name}", ours, theirs, "{:.1f} µs", f"{most:.2f}", is_met)
    row(f"Agent memory, {name}", got["memory"], None, "{:.1f} MiB", "4 MiB", got["memory"] <= 4)
    row(f"Exit to summary, {name}", got["after_s"], None, "{:.2f} s", "0.5 s", got["after_s"] < 0.5)

    record_readably(rig, ["-m", "4M", "--call-graph", "dwarf,65528"], command)
    times = rig.medians(lambda: from_cold(rig))
    for cache, most in ("empty", 0.15), ("warm", 0.1):
        ours, theirs = times[cache], times["perf s"]
        title = f"Finalize and report, {name}, {cache} cache"
        row(title, ours, theirs, "{:.3f} s", str(most), ours <= most * theirs)
    ours, theirs = times["memory"], times["perf memory"]
    row(f"Their memory, {name}", ours, theirs, "{:.0f} MiB", "0.25", ours <= theirs / 4)
    if name == "python3":
        named = rig.medians(lambda: under_sonde(rig, command, "auto"))
        row("Bytes per sample with Python's frames", named["bytes"], None, "{:.1f}", "", True)
        each = cpu_per_sample_us(named, fixed)
        row("Agent CPU per sample with Python's frames", each, None, "{:.1f} µs", "", True)


def print_growth(rig):
    """Over three segments, with all three programs started again and again."""
    script = "; ".join(" ".join(map(str, command)) for command in programs(rig).values())
    command = ["collect", "hotspots", "-d", 95, "sh", "-c", f"while :; do {script}; done"]
    process = rig.sonde.start(*command, stdout=subprocess.DEVNULL)
    peaks = []
    for wait_s in 32, 60:
        time.sleep(wait_s)
        # The host has another child, which demangles.
        agent = subprocess.check_output(["pgrep", "-P", str(process.pid), "sonde-agent"])
        status = Path(f"/proc/{int(agent)}/status").read_text()
        peaks.append(int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024)
    process.wait()
    is_met = peaks[1] < min(4, 1.1 * peaks[0])
    row("Agent memory after 92 s, and 32 s", *peaks[::-1], "{:.1f} MiB", "Flat", is_met)


def print_ptrace(rig):
    command = [rig.compile("matmul", "-O2"), 700, 1]

    def measure():
        profiler = [rig.sonde.program, "collect", "hotspots", "-knob", "sampler=ptrace"]
        return {"ratio": rig.time_under(profiler, command)[1].wall_s / rig.time(*command).wall_s}

    ratio = rig.medians(measure, times=5)["ratio"]
    row("Run time over alone, ptrace sampler", ratio, None, "{:.3f}", "1.05", ratio <= 1.05)


def print_rows(rig):
    nothing = ["/usr/bin/python3", "-c", "pass"]
    first = under_sonde(rig, nothing)
    fixed = under_both(rig, nothing)
    for name, got in ("the first time after a boot", first), ("after that", fixed):
        ours, theirs = 1000 * got["cpu_s"], 1000 * fixed["perf cpu_s"]
        row(f"Agent CPU to start and end, {name}", ours, theirs, "{:.0f} ms", "", True)
    for name, command in programs(rig).items():
        print_program(rig, name, command, fixed)
