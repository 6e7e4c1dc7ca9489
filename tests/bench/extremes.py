"""The shortest run, the highest rate and the largest result."""

import os
import sqlite3

from rig import MIB, row
from sshd import Sshd


def print_start(rig):
    with Sshd() as server:
        collect = [rig.sonde.program, "collect", "hotspots", *server.options, "--", "true"]
        rig.time(*collect)
        got = rig.medians(
            lambda: {
                "sonde": 1000 * rig.time(*collect).wall_s,
                "ssh": 1000 * rig.time("ssh", "-F", server.config, "loop", "true").wall_s,
            },
            times=7,
        )
    ours, theirs = got.values()
    row("`collect -- true` over SSH, and `ssh`", ours, theirs, "{:.0f} ms", "2", ours <= 2 * theirs)


def print_rate(rig, ring_mib):
    """Rings have 16 MiB unless locked memory is limited. Each CPU is allowed half a MiB more."""
    locked = ring_mib * MIB * os.cpu_count()
    limits = f"prlimit --memlock={locked}: setpriv --bounding-set=-ipc_lock" * (ring_mib < 16)
    command = ["-t", f"exec:{limits} sh", rig.compile("matmul", "-O2"), 1200, os.cpu_count()]
    lost = taken = 0
    for _ in range(rig.repeat):
        rig.sonde("collect", "hotspots", "-knob", "sampling-interval=0.1", *command)
        [target] = rig.sonde.summary()["targets"]
        lost += target["lost_samples"]
        taken += target["taken_samples"]
    title = f"Lost of {taken:,} samples at 10 kHz on every core, {ring_mib} MiB rings"
    row(title, lost, None, "{}", "0", not lost)


def collect_samples(rig, forest, count):
    """The rate is the highest that the kernel sustains, and the duration is scaled to that."""
    knobs = ["-knob", "sampling-interval=0.025", "-knob", "stack-size=1024"]
    seconds = round(count / 40000 / os.cpu_count())
    rig.sonde("collect", "hotspots", "-r", f"n{count}", *knobs, forest, seconds, timeout=None)
    samples = rig.sonde.summary("-r", f"n{count}")["samples"]

    def measure():
        finalize = rig.time(rig.sonde.program, "finalize", "-r", f"n{count}")
        reports = [
            rig.time(rig.sonde.program, "report", name, "-r", f"n{count}")
            for name in ("summary", "hotspots", "top-down", "callstacks")
        ]
        return {
            "finalize_s": finalize.wall_s,
            "report_s": max(report.wall_s for report in reports),
            "memory": max(report.peak_bytes for report in reports) / MIB,
        }

    return {**rig.medians(measure), "samples": samples}


def print_size(rig):
    forest = rig.compile("forest", "-O1")
    small, large = (collect_samples(rig, forest, count) for count in (10**6, 10**7))
    sizes = f"{large['samples'] / 1e6:.1f} million samples, and {small['samples'] / 1e6:.2f}"
    most = 1.2 * large["samples"] / small["samples"]
    ours, theirs = large["finalize_s"], small["finalize_s"]
    row(f"Finalizing {sizes}", ours, theirs, "{:.2f} s", f"{most:.1f}", ours <= most * theirs)
    ours, theirs = large["report_s"], small["report_s"]
    is_met = ours <= min(2, most * theirs)
    row("Their slowest report", ours, theirs, "{:.2f} s", f"2 s; {most:.1f}", is_met)
    ours, theirs = large["memory"], small["memory"]
    row("Its memory", ours, theirs, "{:.0f} MiB", "1 GB", ours * MIB <= 1e9)


TREES = [["report", name] for name in ("summary", "top-down", "callstacks", "gprof-cc")]
TREES += [["report", name, "-format", "json"] for name in ("top-down", "callstacks")]
TREES += [["export", name] for name in ("folded", "flamegraph", "pprof", "trace", "sqlite")]


def measure_depth(rig, thicket, seconds):
    """The distinct stack nodes, inlined calls included, and the most memory of any command."""
    result = ["-r", f"deep{seconds}"]
    rig.sonde("collect", "hotspots", *result, thicket, seconds)
    peaks = [rig.time(rig.sonde.program, *words, *result).peak_bytes for words in TREES]
    peaks.append(rig.time(rig.sonde.program, "finalize", *result).peak_bytes)
    rig.sonde("export", "sqlite", *result, "-o", "deep.db")
    [[nodes]] = sqlite3.connect(rig.dir / "deep.db").execute("SELECT count(*) FROM stacks")
    return nodes, max(peaks)


def print_depth(rig):
    thicket = rig.compile("thicket", "-O2")
    (few, small), (many, large) = (measure_depth(rig, thicket, seconds) for seconds in (1, 10))
    title = f"Most memory for {many / 1e6:.1f} million stack nodes, and {few / 1e6:.2f}"
    most = 1.2 * many / few
    row(title, large / MIB, small / MIB, "{:.0f} MiB", f"{most:.1f}", large <= most * small)
    each = (large - small) / (many - few)
    row("For each further node", each, None, "{:.0f} bytes", "64 bytes", each <= 64)


def print_rows(rig):
    print_start(rig)
    print_rate(rig, 4)
    print_rate(rig, 16)
    print_size(rig)
    print_depth(rig)
