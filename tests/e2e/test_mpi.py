"""Ranks under real launchers share one result for each host."""

import itertools
import json
import socket
import subprocess

import pytest

from harness import needs_root, wait_until

HOST = socket.gethostname()
LAUNCHERS = {
    "openmpi": [
        "mpirun.openmpi",
        "--allow-run-as-root",
        "--oversubscribe",
        "--mca",
        "btl",
        "self,vader",
        "--mca",
        "oob_tcp_if_include",
        "lo",
    ],
    "mpich": ["mpirun.mpich", "-launcher", "fork", "-hosts", "localhost"],
}


@pytest.fixture(params=LAUNCHERS)
def mpirun(request, sonde, workload):
    program = workload("ranks.c", "-O2", "-g", cc=f"mpicc.{request.param}")

    def start(*options, words=(), command="sonde"):
        line = [
            *LAUNCHERS[request.param],
            "-n",
            "2",
            sonde.program.with_name(command),
            *options,
            "-collect",
            "hotspots",
            "--",
            program,
            *words,
        ]
        return subprocess.Popen(
            line,
            cwd=sonde.cwd,
            env=sonde.env,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    return start


def test_ranks(sonde, mpirun):
    output, _ = (job := mpirun("-trace-mpi", "-r", "my_result")).communicate(timeout=60)
    assert job.returncode == 0 and "sum 1\n" in output and output.count("Top Hotspots") == 1, output
    assert sonde.results() == [f"my_result.{HOST}"]
    assert sonde.seconds(
        "-r", "my_result", "-group-by", "rank", "-filter", "function=work"
    ) == pytest.approx({"0": 0.3, "1": 0.6}, rel=0.1)

    output, _ = (job := mpirun("-trace-mpi", "-r", "my_result")).communicate(timeout=60)
    assert job.returncode != 0 and "another job" in output
    assert len(sonde.summary()["targets"]) == 2


def test_counted_names_and_commands(sonde, mpirun):
    for number in range(2):
        job = mpirun(words=["for-ever"], command="sonde-mpi")
        result = f"r00{number}hs.{HOST}"
        # Open MPI 4.1's mpirun can hang if a rank ends inside MPI_Init, also with no profiler.
        assert len(list(itertools.islice((s for s in job.stdout if "joined" in s), 2))) == 2
        wait_until(
            lambda: sonde("command", "status", "-r", result, status=None).stdout.count("running")
            == 2
        )
        assert sonde("command", "pause", "-r", result).stderr.count("paused") == 2
        sonde("command", "stop", "-r", result)
        job.communicate(timeout=60)
        summary = sonde.summary("-r", result)
        assert summary["complete"] and sorted(target["rank"] for target in summary["targets"]) == [
            0,
            1,
        ]


@needs_root
def test_slurm_variables_and_several_hosts(sonde, split):
    def task(rank, host, step=0):
        variables = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": str(step), "SLURM_PROCID": str(rank)}
        script = (
            f"hostname {host}; {sonde.program} -q -trace-mpi -r job -c hotspots {split} plain 0.2"
        )
        return subprocess.Popen(
            ["unshare", "--uts", "sh", "-c", script],
            cwd=sonde.cwd,
            env={**sonde.env, **variables},
            stdout=subprocess.DEVNULL,
        )

    assert [each.wait() for each in [task(rank, f"node{rank // 3}") for rank in range(6)]] == [
        0
    ] * 6
    assert task(7, "node0", step=1).wait() == 1
    assert sonde.results() == ["job.node0", "job.node1"]
    for results in ["-r", "job"], ["-r", "job.node0", "-r", "job.node1"]:
        assert sonde.seconds(*results, "-group-by", "target") == pytest.approx(
            {"node0": 0.6, "node1": 0.6}, rel=0.1
        )
        assert sorted(sonde.seconds(*results, "-group-by", "rank")) == list("012345")
    assert "wall-clock" in json.dumps(sonde.summary("-r", "job")["findings"])
