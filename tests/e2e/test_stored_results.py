"""A result of each analysis in each released format, with what it reported then."""

import gzip
import json
import re
import shutil

import pytest

from harness import ROOT

STORED = sorted((ROOT / "tests" / "results").glob("format-*/*"))
each_result = pytest.mark.parametrize("stored", STORED, ids=lambda path: "/".join(path.parts[-2:]))


def assert_holds(now, then, path=""):
    """Keys may have been added, and findings reworded."""
    if isinstance(then, dict):
        for key in then.keys() - {"findings"}:
            assert_holds(now[key], then[key], f"{path}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), path
        for index, item in enumerate(then):
            assert_holds(now[index], item, f"{path}[{index}]")
    else:
        assert now == (pytest.approx(then) if isinstance(then, float) else then), path


@pytest.fixture
def opened(sonde, stored):
    shutil.copytree(stored, sonde.cwd / "r000")
    sonde.env["TZ"] = "UTC"
    return sonde


def test_every_analysis_is_kept_in_this_format(sonde):
    [number] = re.findall(r"RESULT_FORMAT = (\d+)", (ROOT / "proto/format.h").read_text())
    listed = sonde("help", "collect").stdout.split("TYPE:")[1].split("Knobs")[0]
    kept = {path.name for path in STORED if path.parent.name == f"format-{number}"}
    assert kept == {*re.findall(r"^  (\S+)", listed, re.M), "flight-recorder"}


@each_result
def test_it_reports_the_same(opened, stored):
    assert_holds(opened.summary("-r", "r000"), json.loads((stored / "summary.json").read_text()))
    options = ["-r", "r000", "-group-by", "thread,source-line", "-format", "json"]
    rows = json.loads(opened("report", "hotspots", *options).stdout)
    assert_holds(rows, json.loads(gzip.decompress((stored / "hotspots.json.gz").read_bytes())))
    folded = gzip.decompress((stored / "folded.gz").read_bytes()).decode()
    assert opened("export", "folded", "-r", "r000").stdout == folded


@each_result
def test_its_recording_gives_the_same_totals(opened, stored):
    """The binaries are gone, so the names may be."""
    (opened.cwd / "r000" / "0.prof").unlink()
    then = json.loads((stored / "summary.json").read_text())
    keys = {"complete", "cpu_s", "samples", "threads", "wait_s", "allocated_bytes"}
    keys |= {"allocations", "gpu_s", "transfer_bytes"}
    now = opened.summary("-r", "r000")
    assert_holds(now, {key: then[key] for key in keys & then.keys()})
    # Both ends are known only as well as the two clocks were related.
    error_s = 2 * (then["targets"][0]["clock_error_s"] or 0)
    assert now["elapsed_s"] == pytest.approx(then["elapsed_s"], abs=error_s)
