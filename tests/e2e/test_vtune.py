"""Command lines from VTune's scripts."""

from xml.etree import ElementTree

import pytest


def test_results_are_named_and_found_as_in_vtune(sonde, split):
    sonde("-collect", "hotspot", "-user-data-dir", "runs", "-r", "one", split, "plain", 0.2)
    whole = sonde.seconds("-r", "runs/one")
    assert sonde.seconds("-r", "runs/one/one.vtune") == whole
    assert sonde.seconds("-user-data-dir", "runs", "-r", "one") == whole
    by_source = sonde.seconds("-r", "runs/one", "-group-by", "source-function")
    assert by_source["sixty"] == whole["sixty"]
    packages = sonde.seconds("-r", "runs/one", "-group-by", "package")
    assert all(name.startswith("package_") for name in packages)
    assert sum(packages.values()) == pytest.approx(sum(whole.values()), abs=1e-4)


def test_xml_keeps_any_name_as_text(sonde, workload):
    name = "<a b='&\"\x01]]>"
    sonde("collect", "hotspots", workload("split.c", "-O2", name=name), "plain", 0.1)
    for report in "summary", "hotspots", "top-down", "callstacks":
        root = ElementTree.fromstring(sonde("report", report, "-format", "xml").stdout)
        texts = [text for node in root.iter() for text in (node.text or "", *node.attrib.values())]
        assert "sixty" in "".join(texts) and name[:8] in "".join(texts)


@pytest.mark.parametrize(
    "words, warning",
    [
        ("hotspots -search-dir nowhere", "nowhere"),
        ("hotspots -run-pass-thru=--no-altstack", "run-pass-thru"),
        ("hotspots -strategy :trace:trace", "strategy"),
        ("hpc-performance -knob collect-memory-bandwidth=true", "collect-memory-bandwidth"),
        ("gpu-hotspots -knob gpu-profiling-mode=characterization", "gpu-profiling-mode"),
        ("memory-access -knob mem-object-size-min-thres=1024 -knob analyze-openmp=true", ""),
        ("memory-consumption -knob mem-object-size-min-thres=32", ""),
        ("hotspots -knob analyze-openmp=true", ""),
    ],
)
def test_what_changes_no_answer_is_no_error(sonde, words, warning):
    assert warning in sonde("-collect", *words.split(), "--", "true").stderr
    assert sonde.summary()["exit_code"] == 0
