"""Reports of one known result, in each format, grouping and filter."""

import json
import re

import pytest

from harness import Sonde, assert_split


@pytest.fixture(scope="module")
def result(tmp_path_factory, cache, split):
    sonde = Sonde(tmp_path_factory.mktemp("reports"), cache)
    sonde("collect", "hotspots", split, "exec", 1)
    return sonde


def test_summary(result):
    text = result("report", "summary").stdout
    labels = [
        "Elapsed Time:",
        "CPU Time:",
        "Total Thread Count:",
        "Paused Time:",
        "Top Hotspots",
        "Collection and Platform Info",
    ]
    assert re.search(".*".join(labels), text, re.S) and "\x1b" not in text
    summary = result.summary()
    assert summary["analysis"] == "hotspots" and summary["elapsed_s"] >= 0.99
    [target] = summary["targets"]
    assert target["name"] == "local" and target["sampler"] == "perf"
    assert 0 < target["stream_bytes"] < 50 * summary["samples"]
    assert target["agent_cpu_s"] > 0 and target["agent_peak_rss_bytes"] > 0
    assert (
        f"1,CPU Time,{summary['cpu_s']:.6f}\n" in result("report", "summary", "-format=csv").stdout
    )


def test_formats_agree(result):
    rows = result.rows()
    assert [title for title in rows[0] if title != "Share"] == [
        "Function",
        "CPU Time",
        "Module",
        "Function (Full)",
        "Source File",
        "Start Address",
    ]
    assert re.fullmatch(r"0\.\d{6}", rows[0]["CPU Time"]) and rows[0]["Source File"] == "split.c"
    objects = json.loads(result("report", "hotspots", "-format", "json").stdout)
    assert [(o["Function"], f"{o['CPU Time']:.6f}") for o in objects[:3]] == [
        (row["Function"], row["CPU Time"]) for row in rows[:3]
    ]
    lines = result("report", "hotspots", "-limit", 2).stdout.splitlines()
    assert [line.split()[:2] for line in lines[2:]] == [
        [row["Function"], f"{float(row['CPU Time']):.3f}s"] for row in rows[:2]
    ]
    result("report", "hotspots", "-format", "csv", "-csv-delimiter", "tab", "-report-out", "r.tsv")
    assert (result.cwd / "r.tsv").read_text().startswith("Function\tCPU Time\t")


@pytest.mark.parametrize(
    "grouping",
    [
        "function",
        "module",
        "source-file",
        "source-line",
        "address",
        "thread",
        "process",
        "cpuid",
        "target",
        "module,function",
        "thread,cpuid,address",
    ],
)
def test_every_grouping_sums_to_the_total(result, grouping):
    total = sum(float(row["CPU Time"]) for row in result.rows("-group-by", grouping))
    assert total == pytest.approx(result.summary()["cpu_s"], abs=1e-4)


def test_source_lines(result):
    lines = result.rows("-group-by", "source-line")
    source = open(lines[0]["Source File Path"]).read().splitlines()
    assert "BURN(0.6" in source[int(lines[0]["Source Line"]) - 1]


def test_filters(result):
    def names(*filters):
        return set(result.seconds(*(f"-filter={text}" for text in filters)))

    assert names("function=sixty", "function=ten") == {"sixty", "ten"}
    assert names("function=sixty", "module=split") == {"sixty"}
    assert names("function=sixty", "module!=split") == set()
    assert {"thirty", "ten"} <= names("Function != sixty") == names("function!=sixty")
    assert names("Function Stack") == names()
    assert "no samples match" in result("report", "hotspots", "-filter", "module=x").stderr
    assert "after the run has ended" in result("report", "hotspots", "-time-filter", "50:").stderr


def test_time_filter(result):
    early, late = (result.seconds("-time-filter", text) for text in (":0.5", "0.5:"))
    assert "thirty" not in early and "thirty" in late
    # Each of the three is rounded to a microsecond.
    whole = pytest.approx(result.seconds()["sixty"], abs=1.5e-6)
    assert early["sixty"] + late.get("sixty", 0) == whole


def test_folded(result):
    counts = {}
    for frames, count in result.stacks():
        counts[frames[-1]] = counts.get(frames[-1], 0) + count
        assert frames[-1] != "sixty" or (frames[:2] == ["split", "_start"] and "main" in frames)
    assert_split(counts, 3)
    assert sum(counts.values()) == pytest.approx(1000 * result.summary()["cpu_s"], abs=3)


def test_inline_mode(sonde, workload):
    sonde("collect", "hotspots", workload("matmul.c", "-O2", "-g"))
    assert "dot" in sonde.seconds()
    assert "dot" not in sonde.seconds("-inline-mode", "off")


def test_several_results_merge(result, sonde, split):
    sonde("collect", "hotspots", "-r", "other", split, "plain", 0.5)
    first = ["-r", result.cwd / "r000hs"]
    assert sonde.seconds(*first, "-r", "other", *first)["sixty"] == pytest.approx(
        result.seconds()["sixty"] + sonde.seconds()["sixty"], abs=2e-6  # each is rounded
    )
    assert sonde.summary(*first, "-r", "other")["elapsed_s"] == pytest.approx(
        result.summary()["elapsed_s"] + sonde.summary()["elapsed_s"]
    )


def test_a_failed_write_is_an_error(result):
    assert (
        "No space" in result("report", "hotspots", "-report-output", "/dev/full", status=1).stderr
    )
