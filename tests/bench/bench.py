"""Runs sonde and its peers in turn on the same programs, and prints medians and their ratios."""

import argparse
import subprocess
import tempfile
from pathlib import Path

import console
import emulated
import extremes
import latency
import machine
import recorder
import sampling
import tracing
from harness import Sonde
from rig import Rig


def print_sampling(rig):
    print("| Measure | sonde | Peer | Ratio | Aim |\n|---|---|---|---|---|")
    sampling.print_rows(rig)


def print_extremes(rig):
    print("\n| Measure | sonde | Peer | Ratio | Aim |\n|---|---|---|---|---|")
    sampling.print_growth(rig)
    sampling.print_ptrace(rig)
    extremes.print_rows(rig)


TABLES = {
    "sampling": print_sampling,
    "extremes": print_extremes,
    "board": emulated.print_table,
    "memory": lambda rig: tracing.print_memory(rig.sonde, rig.repeat),
    "threading": lambda rig: tracing.print_threading(rig.sonde),
    "latency": latency.print_table,
    "machine": machine.print_table,
    "recorder": recorder.print_cpu,
    "recorder-memory": recorder.print_memory,
    "console": console.print_table,
    "viewer": lambda _: subprocess.run(["node", Path(__file__).with_name("viewer.js")], check=True),
}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--only", choices=TABLES)
    options = parser.parse_args()
    for table in [options.only] if options.only else TABLES:
        with tempfile.TemporaryDirectory() as name:
            TABLES[table](Rig(Sonde(Path(name), Path(name) / "cache"), options.repeat))


if __name__ == "__main__":
    main()
