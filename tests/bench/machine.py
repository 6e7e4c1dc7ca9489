"""What the overview costs an idle machine, and the I/O analysis beside `strace -f`."""

import re
import subprocess

from rig import row

SECONDS = 20
PROGRAMS = {
    "400,000 reads and writes of 512 B": "dd if=/dev/zero of=out bs=512 count=200000",
    "SQLite, 20,000 commits without syncs": "sqlite3 out <commits.sql",
}


def measure_overview(rig):
    runs = []
    for seconds in 2, 2 + SECONDS:
        rig.sonde("collect", "system-overview", "-duration", seconds)
        runs += rig.sonde.summary()["targets"]
    return {key: (runs[1][key] - runs[0][key]) / SECONDS for key in ("agent_cpu_s", "stream_bytes")}


def measure_io(rig, program):
    """The program's own time, without the tool's start and end."""
    timed = ["bash", "-c", f"rm -f out; TIMEFORMAT='took %R'; time {program}"]

    def run(*tool):
        return subprocess.run([*tool, *timed], cwd=rig.dir, capture_output=True, text=True).stderr

    outputs = {"alone": run(), "strace": run("strace", "-f", "-o", "strace.out")}
    outputs["sonde"] = rig.sonde("collect", "io", "-no-summary", "--", *timed).stderr
    assert not rig.sonde.summary()["lost_samples"]
    return {name: float(re.search(r"took (\S+)", text)[1]) for name, text in outputs.items()}


def print_table(rig):
    print("\n| Measure | sonde | Peer | Ratio | Aim |\n|---|---|---|---|---|")
    got = rig.medians(lambda: measure_overview(rig))
    cpu, rate = got["agent_cpu_s"], got["stream_bytes"] / 1000
    row("Overview: agent's CPU, after its start", cpu, None, "{:.2%}", "0.5%", cpu < 0.005)
    row("Overview: bytes a second, after its start", rate, None, "{:.1f} KB", "2 KB", rate < 2)
    inserts = "".join(f"insert into t values ({number});\n" for number in range(20000))
    (rig.dir / "commits.sql").write_text(f"pragma synchronous=off; create table t (a);\n{inserts}")
    for title, program in PROGRAMS.items():
        got = rig.medians(lambda program=program: measure_io(rig, program))
        ours, theirs = got["sonde"] - got["alone"], got["strace"] - got["alone"]
        title = f"I/O: added to {title}, {got['alone']:.2f} s alone"
        row(title, ours, theirs, "{:.2f} s", "0.1", ours < theirs / 10)
