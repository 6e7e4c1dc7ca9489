"""What the latency analysis costs a loop of 1 kHz, beside `perf sched record -g`."""

import itertools
import re
import subprocess

from rig import row

SECONDS = 10
MOST_US = 2000


def loop(seconds):
    return f"cyclictest -q -m -p 80 -i 1000 -l {seconds * 1000} -h {MOST_US}".split()


def percentile_us(histogram, share):
    counts = [int(count) for count in re.findall(r"^\d{6} (\d+)", histogram, re.M)]
    sums = itertools.accumulate(counts)
    return next((us for us, total in enumerate(sums) if total >= share * SECONDS * 1000), MOST_US)


def measure(rig):
    def run(*command):
        options = {"cwd": rig.dir, "capture_output": True, "text": True, "check": True}
        return subprocess.run([*command, *loop(SECONDS)], **options).stdout

    outputs = {"alone": run()}
    outputs["perf"] = run("perf", "sched", "record", "-g", "-o", "perf.data", "--")
    rig.sonde("collect", "latency", *loop(1))
    [brief] = rig.sonde.summary()["targets"]
    outputs["sonde"] = rig.sonde("collect", "latency", "-no-summary", *loop(SECONDS)).stdout
    [whole] = rig.sonde.summary()["targets"]
    return {
        **{f"{name} p50": percentile_us(text, 0.5) for name, text in outputs.items()},
        **{f"{name} p99": percentile_us(text, 0.99) for name, text in outputs.items()},
        "cpu": (whole["agent_cpu_s"] - brief["agent_cpu_s"]) / (SECONDS - 1),
        "bytes": whole["stream_bytes"] / SECONDS,
        "perf bytes": (rig.dir / "perf.data").stat().st_size / SECONDS,
    }


def print_table(rig):
    print("\n| Measure | sonde | Peer | Ratio | Aim |\n|---|---|---|---|---|")
    got = rig.medians(lambda: measure(rig))
    for name, aim_us in ("p50", None), ("p99", 10):
        alone = got[f"alone {name}"]
        ours, theirs = got[f"sonde {name}"] - alone, got[f"perf {name}"] - alone
        title = f"Added to the wake-up latency's {name}, of {alone:.0f} us alone"
        aim = f"{aim_us} us" if aim_us else ""
        row(title, ours, theirs, "{:.0f} us", aim, not aim_us or ours <= aim_us)
    row("Agent's CPU, after its start", got["cpu"], None, "{:.1%}", "3%", got["cpu"] < 0.03)
    ours, theirs = got["bytes"] / 1000, got["perf bytes"] / 1000
    row("Bytes a second", ours, theirs, "{:.0f} KB", "0.1", ours < theirs / 10)
