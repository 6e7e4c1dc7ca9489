"""OpenMP regions with known imbalance, and MPI ranks with a known skew."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from harness import needs_root, running
from test_mpi import LAUNCHERS

COLLECT = ["collect", "hpc-performance"]
PINNED = ["-env", "OMP_PROC_BIND=true"]


@pytest.fixture(params=["gcc", "clang"])
def program(request, workload):
    return workload(
        "regions.c", "-O2", "-g", "-fopenmp", "-fno-optimize-sibling-calls", cc=request.param
    )


def regions(sonde):
    return {row["Region"].split()[0]: row for row in sonde.summary()["regions"]}


@pytest.mark.full_after(2)
def test_known_imbalance(sonde, anywhere, program):
    assert sonde(*COLLECT, *anywhere, *PINNED, program).stdout.startswith("90000\n")
    rows = regions(sonde)
    assert {name: row["Instance Count"] for name, row in rows.items()} == {
        "uneven": 4,
        "staged": 1,
        "even": 2000,
        "tasks": 1,
    }
    for name, expected in {"uneven": [0.6, 0.2, 0.2], "staged": [0.2, 0.1, 0.1]}.items():
        figures = [rows[name][column] for column in ("Elapsed Time", "Imbalance", "Possible Gain")]
        assert figures == pytest.approx(expected, rel=0.1), name
    assert rows["uneven"]["Region"] == "uneven (regions.c:22)" and rows["uneven"]["Threads"] == 2
    assert rows["tasks"]["Imbalance"] is None
    [row] = [row for row in sonde.rows("-group-by", "region") if "uneven" in row["Region"]]
    assert list(row)[:4] == ["Region", "Elapsed Time", "Imbalance", "Instance Count"]
    for column in list(row)[1:4]:
        assert float(row[column]) == pytest.approx(rows["uneven"][column], abs=1e-6)
    assert sonde.summary()["serial_s"] == pytest.approx(0.3, rel=0.25)
    assert "uneven" in sonde.findings()["openmp-imbalance"]

    working = [
        (f, count)
        for f, count in sonde.stacks("-filter", "region=uneven (regions.c:22)")
        if "work" in f
    ]
    assert all(f[f.index("main") + 1] == "uneven" for f, _ in working)
    assert sum(count for _, count in working) > 500
    events = json.loads(sonde("export", "trace").stdout)["traceEvents"]
    assert sum(event["ph"] == "b" and event["name"].startswith("uneven (") for event in events) == 4


def test_spinning_belongs_to_its_region(sonde, program):
    sonde(*COLLECT, *PINNED, "-env", "OMP_WAIT_POLICY=active", program)
    # On two CPUs, finalizing takes its time from one thread or the other.
    assert 0.2 < regions(sonde)["uneven"]["Spin Time"] < 0.44
    [row] = sonde.rows("-group-by", "region", "-filter", "function=work", "-limit", 1)
    assert row["Region"].startswith("uneven") and float(row["Spin Time"]) == 0


@needs_root
@pytest.mark.slow
def test_240_threads(sonde, program):
    done = sonde(
        *COLLECT,
        "-env",
        "OMP_NUM_THREADS=240",
        "-env",
        "OMP_WAIT_POLICY=passive",
        program,
        "matrix",
    )
    assert done.stdout.startswith(f"{3 * ord('m') ** 2}\n")
    row, summary = regions(sonde)["multiply"], sonde.summary()
    assert (row["Instance Count"], row["Threads"], summary["threads"]) == (3, 240, 240)
    assert row["Possible Gain"] is None and "openmp-imbalance" not in sonde.findings()
    assert "oversubscribed" in sonde.findings() and summary["placement"][0]["cpu-migrations"] >= 0
    joined = sum(
        count for frames, count in sonde.stacks() if "main" in frames and "multiply" in frames
    )
    assert joined > 0.8 * sum(count for f, count in sonde.stacks() if "[unsampled]" not in f)
    # With gcc each thread uses about one interval, and ends within a period of the fast clock.
    assert sonde.seconds().get("[unsampled]", 0) < 0.4 * summary["cpu_s"]


def test_the_matrix_sample_with_240_threads(sonde, workload):
    sonde(*COLLECT, workload("matmul.c", "-O2", "-g"), 960, 240)
    assert sonde.summary()["threads"] > 240 and sonde.summary()["serial_s"] is None
    assert "multiply_naive" in list(sonde.seconds())[:2] and len(sonde.summary()["placement"]) == 10


def test_without_the_probe(sonde, program):
    sonde(*COLLECT, "-knob", "analyze-openmp=false", program)
    assert "no-regions" in sonde.findings() and sonde.summary()["serial_s"] is None


def test_two_ranks_with_a_known_skew(sonde, workload):
    program = workload("ranks.c", "-O2", "-g", cc="mpicc.openmpi")
    command = [*LAUNCHERS["openmpi"], "-n", "2", sonde.program, *COLLECT, "-trace-mpi", program]
    subprocess.run(
        command, cwd=sonde.cwd, env=sonde.env, check=True, capture_output=True, timeout=60
    )
    summary = sonde.summary()
    first, second = summary["mpi_ranks"]
    assert [first["Compute Time"], second["Compute Time"]] == pytest.approx([0.3, 0.6], rel=0.1)
    assert 0.1 < first["MPI Time"] - second["MPI Time"] < 0.45
    assert summary["mpi_imbalance_s"] == pytest.approx(0.15, rel=0.1)
    assert sonde.findings()["mpi-imbalance"].startswith("Rank 1 ")


@pytest.fixture(scope="module")
def teams(workload):
    return workload("teams.c", "-O1", "-g", "-fopenmp")


@pytest.mark.parametrize("analysis", ["hpc-performance", "memory-consumption"])
def test_plugins_with_two_copies_of_the_runtime(sonde, workload, tmp_path, analysis):
    plugin = workload("teams.c", "-fopenmp", "-shared", "-fPIC", name="plugin.so")
    runtime = subprocess.check_output(["gcc", "-print-file-name=libgomp.so.1"], text=True).strip()
    for source, name in (Path(runtime), "libgomq.so.1"), (plugin, "other.so"):
        (tmp_path / name).write_bytes(source.read_bytes().replace(b"libgomp.so.1", b"libgomq.so.1"))
    loader = workload("teams.c", "-DLOADER", "-D_GNU_SOURCE", name="loader")
    options = ["collect", analysis, "-env", f"LD_LIBRARY_PATH={tmp_path}"]
    assert sonde(*options, loader, plugin, tmp_path / "other.so").stdout.startswith(
        "0" + 4 * " 1000"
    )
    if analysis == "hpc-performance":
        sonde(*options, "-env", "LD_PRELOAD=libgomp.so.1", loader, plugin)
        assert regions(sonde)["count"]["Instance Count"] == 2


def test_a_region_that_is_cut_short_is_not_serial(sonde, teams):
    sonde(*COLLECT, "-resume-after", 0.3, "-d", 0.8, teams, "endless")
    row, summary = regions(sonde)["main"], sonde.summary()
    assert summary["serial_s"] < 0.02 and row["Imbalance"] is None
    unpaused_s = summary["elapsed_s"] - summary["paused_s"]
    assert row["Elapsed Time"] == pytest.approx(unpaused_s, abs=0.02)


def test_windows_and_merged_runs(sonde, teams):
    for name in "first", "second":
        sonde(*COLLECT, "-r", name, teams, "single")
    assert regions(sonde)["main"]["Imbalance"] == pytest.approx(0.3, rel=0.1)
    assert sonde.summary("-r", "first", "-r", "second")["serial_s"] == pytest.approx(0.4, rel=0.15)
    window = sonde.summary("-time-filter", "0.4:0.5")
    assert [window["serial_s"], window["regions"][0]["Elapsed Time"]] == pytest.approx([0, 0.1])


def test_a_thread_that_shares_its_cpu_with_a_stranger_is_no_imbalance(sonde, teams):
    last_cpu = str(max(os.sched_getaffinity(0)))
    places = f"OMP_PLACES={{{min(os.sched_getaffinity(0))}}},{{{last_cpu}}}"
    with running("taskset", "-c", last_cpu, "sh", "-c", "while :; do :; done"):
        sonde(*COLLECT, *PINNED, "-env", places, teams, "even")
    [row] = regions(sonde).values()
    assert (row["Instance Count"], row["Imbalance"], row["Possible Gain"]) == (4, None, None)
    assert "openmp-imbalance" not in sonde.findings() and "Other work" in str(sonde.findings())


def test_another_teams_barriers_are_not_counted(sonde, teams):
    sonde(*COLLECT, teams, "stranger")
    assert regions(sonde)["main"]["Imbalance"] < 0.01


def openers(workload, cc):
    return workload("openers.c", "-O1", "-g", "-fopenmp", "-fno-optimize-sibling-calls", cc=cc)


PASSIVE = ["-env", "OMP_WAIT_POLICY=passive"]


@pytest.mark.parametrize("cc", ["gcc", "clang"])
def test_each_instance_has_its_own_caller(sonde, workload, cc):
    sonde(*COLLECT, *PASSIVE, openers(workload, cc))
    stacks = sonde.stacks()
    assert sum(count for f, count in stacks if {"long_caller", "long_work"} <= set(f)) > 30
    for wrong in {"short_caller", "long_work"}, {"long_caller", "short_work"}:
        assert not [frames for frames, _ in stacks if wrong <= set(frames)]


@pytest.mark.parametrize("cc", ["gcc", "clang"])
def test_threads_that_share_one_cpu_have_no_imbalance(sonde, workload, cc):
    sonde(*COLLECT, *PASSIVE, "taskset", "-c", min(os.sched_getaffinity(0)), openers(workload, cc))
    [row] = regions(sonde).values()
    assert (row["Instance Count"], row["Imbalance"], row["Possible Gain"]) == (300, None, None)
    assert "They take turns" in str(sonde.findings())


@pytest.mark.parametrize("analysis", ["hpc-performance", "memory-consumption"])
@pytest.mark.parametrize("variable", ["LD_PRELOAD", "OMP_TOOL_LIBRARIES"])
@pytest.mark.full_after(2)
def test_the_applications_own_ompt_tool_runs(sonde, workload, analysis, variable):
    tool = workload("openers.c", "-DTOOL", "-shared", "-fPIC", name="tool.so")
    options = [*PASSIVE, "-env", f"{variable}={tool}"]
    done = sonde("collect", analysis, *options, openers(workload, "clang"))
    assert "the tool runs" in done.stdout
