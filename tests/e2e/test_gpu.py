"""OpenCL on PoCL, against the program's own counts and events."""

import contextlib
import json
import os
import re
import subprocess

import pytest

from harness import needs_root, wait_until

COLLECT = ["collect", "gpu-hotspots"]


@pytest.fixture(scope="module")
def kernels(workload, cache):
    program = workload("kernels.c", "-O2", "-g", "-lOpenCL")
    return ["env", f"POCL_CACHE_DIR={cache}/pocl", program]


def by_first(rows):
    return {next(iter(row.values())): row for row in rows}


def test_a_program_that_asks_for_no_events(sonde, anywhere, kernels):
    alone = subprocess.check_output(kernels, text=True)
    assert sonde(*COLLECT, *anywhere, *kernels).stdout.startswith(alone)
    summary = sonde.summary()
    tasks = [
        (row["Computing Task"], row["Instance Count"], row["Work Size"])
        for row in summary["computing_tasks"]
    ]
    assert tasks == [("heavy", 5, "262144 in groups of 64"), ("light", 100, "3000 in groups of 3")]
    transfers = {
        name: (row["Instance Count"], row["Transfer Size"])
        for name, row in by_first(summary["transfers"]).items()
    }
    assert transfers == {"[host to device]": (3, 3 << 20), "[device to host]": (1, 1 << 20)}
    assert 0.8 * summary["gpu_s"] < summary["gpu_wait_s"] < summary["elapsed_s"]
    assert summary["gpu_busy_percent"] == pytest.approx(
        100 * summary["gpu_s"] / summary["elapsed_s"], rel=0.02
    )
    assert summary["devices"][0]["Compute Units"] > 0 and "untimed-commands" not in sonde.findings()
    assert sonde.findings()["poor-work-group"].startswith("light has work-groups of 3")
    frames, _ = max(sonde.stacks(), key=lambda stack: stack[1])
    assert frames[-3:] == ["main", "launch", "heavy"]
    assert sonde.rows("-group-by", "thread")[0]["Thread Name"] == "OpenCL queue 1"
    events = json.loads(sonde("export", "trace").stdout)["traceEvents"]
    assert sum(event["ph"] == "b" and event["name"] == "light" for event in events) == 100


def test_times_are_the_programs_own(sonde, kernels):
    own = re.findall(r"^(heavy|light) ([\d.]+)$", sonde(*COLLECT, *kernels, "timed").stdout, re.M)
    rows = by_first(sonde.rows("-group-by", "computing-task"))
    assert len(own) == 2
    for name, seconds in own:
        assert float(rows[name]["GPU Time"]) == pytest.approx(float(seconds), rel=0.05)
        assert rows[name]["Total Time"] == rows[name]["GPU Time"]


def test_transfer_bound_work(sonde, kernels):
    sonde(*COLLECT, *kernels, "copies")
    assert {"transfer-bound", "gpu-idle"} <= set(sonde.findings())
    row = by_first(sonde.summary()["transfers"])["[host to device]"]
    assert row["Bytes per Second"] == pytest.approx((2000 << 20) / row["Transfer Time"])


def test_images_and_shared_memory(sonde, kernels):
    sonde(*COLLECT, "-return-app-exitcode", *kernels, "images")
    rows = by_first(sonde.summary()["transfers"])
    assert {name: (row["Instance Count"], row["Transfer Size"]) for name, row in rows.items()} == {
        "[copy on the device]": (3, 4096 + 2048 + 1024),
        "[fill]": (2, 4096 + 512),
        "[map]": (1, 0),
        "[copy of shared memory]": (1, 256),
    }


def test_a_program_without_opencl(sonde):
    sonde(*COLLECT, "true")
    assert sonde.summary()["gpu_s"] is None and "no-opencl" in sonde.findings()


def test_other_analyses_leave_opencl_alone(sonde, kernels):
    alone = subprocess.check_output(kernels, text=True)
    assert sonde("collect", "memory-consumption", *kernels).stdout.startswith(alone)


def open_if_read(fifo):
    with contextlib.suppress(OSError):
        return open(os.open(fifo, os.O_WRONLY | os.O_NONBLOCK), "w")


@needs_root
def test_engines_from_a_pretended_driver(sonde, kernels, tmp_path):
    """Two descriptors are one client's, whose engine is busy for 0.1 s while the program runs."""
    text = "drm-client-id:\t7\ndrm-engine-render:\t{} ns\ndrm-engine-capacity-render:\t2\n"
    (tmp_path / "42").write_text(text.format(5000))
    (tmp_path / "later").write_text(text.format(100005000))
    os.mkfifo(tmp_path / "3")
    script = 'mount --bind "$0" /proc/$$/fdinfo && exec "$@"'
    process = sonde.start(*COLLECT, "unshare", "-m", "sh", "-c", script, tmp_path, *kernels)
    first = wait_until(lambda: open_if_read(tmp_path / "3"))
    (tmp_path / "later").rename(tmp_path / "3")
    with first:
        first.write(text.format(5000))
    process.communicate(timeout=60)
    [engine] = sonde.summary()["engines"]
    assert (engine["Engine"], engine["Busy Time"]) == ("render", 0.1)
