"""Comparing results that name the same code differently."""

import pytest

from harness import Sonde

WARNING = "name code in inlined differently"
BUILDS = {
    "lines": ["-g"],
    "names": ["-g0"],
    "bare": ["-s"],
    "moved": ["-s", "-falign-functions=4096"],
}


pytestmark = pytest.mark.alone  # since the elapsed time is judged too


@pytest.fixture(scope="module")
def sonde(tmp_path_factory, workload):
    """One result for each build, all of the same work, and two with more."""
    folder = tmp_path_factory.mktemp("unmatched")
    sonde = Sonde(folder, folder / "cache")
    runs = [(name, name, 0.4) for name in BUILDS]
    for result, build, seconds in [*runs, ("bare-slow", "bare", 0.8), ("moved-slow", "moved", 0.8)]:
        # Stripping alone keeps the build ID, by which the cache would supply the names.
        own_id = f"-Wl,--build-id=0x{build.encode().hex():0<16}"
        program = workload("inlined.c", "-O1", own_id, *BUILDS[build])
        sonde("collect", "hotspots", "-r", result, "-knob", "sampling-interval=1", program, seconds)
    return sonde


def verdicts(sonde, new, old, *options):
    """Of the rows that hold a good part of the time."""
    return {
        next(iter(row.values())): row["Verdict"]
        for row in sonde.rows("-r", new, "-baseline", old, *options)
        if max(float(row["CPU Time"]), float(row["Baseline"])) > 0.1
    }


def judge(sonde, new, old, *options, status=0):
    comparison = ["-r", new, "-baseline", old, "-fail-above", 30, *options]
    return sonde("report", "hotspots", *comparison, status=status).stderr


@pytest.mark.parametrize(
    "new, old, grouping",
    [
        ("moved", "bare", "function"),
        ("moved", "bare", "address"),
        ("names", "bare", "function"),
        ("bare", "lines", "function"),
        ("lines", "names", "source-file"),
        ("names", "lines", "source-line"),
    ],
)
def test_the_same_work_is_no_regression(sonde, new, old, grouping):
    assert set(verdicts(sonde, new, old, "-group-by", grouping).values()) == {"unmatched"}
    assert WARNING in judge(sonde, new, old, "-group-by", grouping)
    assert verdicts(sonde, new, old, "-group-by", "module") == {"inlined": "within noise"}


@pytest.mark.parametrize("new, old", [("lines", "names"), ("names", "lines")])
def test_inlined_code_with_lines_on_one_side(sonde, new, old):
    expected = {"part": "unmatched", "holder": "unmatched", "plain": "within noise"}
    assert verdicts(sonde, new, old) == expected
    assert WARNING in judge(sonde, new, old)
    off = ["-inline-mode", "off"]
    assert verdicts(sonde, new, old, *off) == {"holder": "within noise", "plain": "within noise"}
    assert WARNING not in judge(sonde, new, old, *off)


def test_a_real_regression_still_fails(sonde):
    assert "regression: inlined grew" in judge(sonde, "moved-slow", "bare", status=1)
    same_build = judge(sonde, "bare-slow", "bare", status=1)
    assert "regression: func@0x" in same_build and WARNING not in same_build
