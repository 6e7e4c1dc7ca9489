"""Reports and exports of deep stacks that seldom repeat."""

import json
import os
import subprocess
import xml.etree.ElementTree as ElementTree

import pytest

from harness import BUILD


def test_every_format_has_the_same_rows(sonde, workload):
    sonde("collect", "hotspots", workload("thicket.c", "-O2", "-g"), 0.02)
    options = "-sort-asc", "Function Stack", "-limit", 300

    def names_of(row):
        return [row["Function Stack"], *(n for child in row["children"] for n in names_of(child))]

    for report in "top-down", "callstacks":
        names = [row["Function Stack"].strip() for row in sonde.rows(*options, report=report)]
        rows = json.loads(sonde("report", report, *options, "-format", "json").stdout)
        assert [name for row in rows for name in names_of(row)] == names
        root = ElementTree.fromstring(sonde("report", report, *options, "-format", "xml").stdout)
        assert [cell.text or "" for cell in root.findall(".//*[@name='Function Stack']")] == names
        assert len(names) == 300 if report == "top-down" else len(names) > 2000
    stacks = [frames for frames, _ in sonde.stacks() if frames[-1] == "work"]
    assert stacks and stacks == sorted(stacks)
    for frames in stacks:
        assert sum(name in ("north", "east", "south", "west") for name in frames) == 500


@pytest.mark.full
def test_memory_follows_the_stack_nodes(sonde, workload):
    """Each sample adds about 500 nodes. A row or a line in memory for each takes over 200 bytes."""
    if b"__asan_init" in (BUILD / "sonde").read_bytes():
        pytest.skip("the sanitizer keeps freed memory")
    for name, seconds in ("few", 0.05), ("many", 1):
        sonde("collect", "hotspots", "-r", name, workload("thicket.c", "-O2", "-g"), seconds)
    nodes = 500 * (sonde.summary("-r", "many")["samples"] - sonde.summary("-r", "few")["samples"])

    def peak_bytes(command, result):
        words = [BUILD / "sonde", *command.split(), "-q", "-r", result]
        child = subprocess.Popen(words, cwd=sonde.cwd, env=sonde.env, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0
        return 1024 * usage.ru_maxrss

    commands = ["finalize", "report top-down", "report callstacks -format json"]
    for command in commands + [f"export {name}" for name in ("folded", "flamegraph", "trace")]:
        assert peak_bytes(command, "many") - peak_bytes(command, "few") < 64 * nodes, command
