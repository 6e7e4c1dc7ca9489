"""What following allocations and context switches costs."""

import os
import re
import statistics
import subprocess
import time

from harness import WORKLOADS, compile_workload

ENV = {"PYTHONMALLOC": "malloc"}


def seconds(action):
    start = time.monotonic()
    action()
    return time.monotonic() - start


def time_plainly(command):
    options = {"env": {**os.environ, **ENV}, "capture_output": True, "check": True}
    return seconds(lambda: subprocess.run(command, **options))


def print_memory(sonde, repeat):
    """Whole commands are timed, with sonde's finalizing and without heaptrack's analysis."""
    heap = compile_workload(sonde.cwd / "heap", "heap.c", "-O2", "-g")
    programs = {
        "a malloc loop": [heap, "loop", "20000000"],
        "python3": ["/usr/bin/python3", WORKLOADS / "objects.py"],
    }
    print(
        "\n| Run time | Alone | sonde | heaptrack | Ratio of time added |\n|---|---|---|---|---|"
    )
    for name, command in programs.items():
        runs = [
            (
                time_plainly(command),
                seconds(lambda: sonde("collect", "memory-consumption", *command, env=ENV)),
                time_plainly(["heaptrack", "-o", sonde.cwd / "heaptrack", *command]),
            )
            for _ in range(repeat)
        ]
        alone, ours, theirs = map(statistics.median, zip(*runs))
        ratio = (ours - alone) / (theirs - alone)
        print(f"| {name} | {alone:.2f} s | {ours:.2f} s | {theirs:.2f} s | {ratio:.2f} |")


def print_threading(sonde):
    waits = compile_workload(sonde.cwd / "waits", "waits.c", "-O2", "-g")
    print(
        "\n| Run | Switches a second | Agent's memory | Agent's CPU | Stacks dropped | Result "
        "| Memory to finalize | Report of 10 ms |\n|---|---|---|---|---|---|---|---|"
    )
    script = 'taskset -c 0 "$0" rally "$1" & taskset -c 1 "$0" rally "$1"; wait'
    # A clock for each CPU makes a switch cheaper than a clock for each thread, so more of them fit.
    fastest = ["-analyze-system", "-knob", "sampling-interval=10"]
    for duration, options in (2, []), (200, []), (20, fastest):
        command = "sh", "-c", script, waits, duration
        done = sonde("collect", "threading", *options, "--", *command, timeout=600)
        turns = sum(map(int, re.findall(r"^rally (\d+)", done.stdout, re.M)))
        summary = sonde.summary()
        [target] = summary["targets"]
        size = sum(file.stat().st_size for file in max(sonde.cwd.glob("r*tr")).iterdir())
        dropped = summary["lost_samples"] / (summary["lost_samples"] + summary["samples"])
        finalize = sonde.start("finalize")
        peak_kib = os.wait4(finalize.pid, 0)[2].ru_maxrss
        moment = ["-time-filter", f"{duration / 2}:{duration / 2 + 0.01}"]
        report_s = statistics.median(seconds(lambda: sonde.rows(*moment)) for _ in range(5))
        print(
            f"| {' '.join([f'{duration} s', *options])} | {turns / duration:,.0f} "
            f"| {target['agent_peak_rss_bytes'] / 2**20:.1f} MiB "
            f"| {target['agent_cpu_s'] / duration:.0%} | {dropped:.1%} | {size / 2**20:.1f} MiB "
            f"| {peak_kib / 1024:.0f} MiB | {report_s * 1000:.0f} ms |"
        )
