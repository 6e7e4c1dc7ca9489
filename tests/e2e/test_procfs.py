"""What is read from /proc, where a process's number does not lead to it in the usual way."""

import shutil
import subprocess

import pytest

from harness import assert_split, needs_root, running


@pytest.fixture(scope="module")
def orphaned(workload):
    return workload("orphaned.c", "-O2", "-g")


@pytest.mark.parametrize("sampler", ["perf", "ptrace"])
def test_resident_size_after_the_first_thread_has_ended(sonde, orphaned, sampler):
    sonde("collect", "memory-consumption", "-k", f"sampler={sampler}", orphaned, 0.2)
    assert 96 << 20 < sonde.summary()["peak_rss_bytes"] < 101 << 20


@needs_root
@pytest.mark.parametrize("sampler", ["perf", "ptrace"])
def test_files_after_the_first_thread_has_ended(sonde, orphaned, workload, tmp_path, sampler):
    """The library is deleted, so only a living thread's entries lead to it."""
    sonde.env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    built = workload("split.c", "-O2", "-shared", "-fPIC", name="libpart.so")
    library = shutil.copy(built, tmp_path / "gone.so")
    with running(orphaned, 100, library) as app:
        app.stdout.readline()
        sonde("collect", "hotspots", "-k", f"sampler={sampler}", "-target-pid", app.pid, "-d", 0.4)
    assert sonde.rows()[0]["Function"] == "thirty"


NAMESPACE = "unshare --pid --fork"


@needs_root
@pytest.mark.parametrize("sampler", ["perf", "ptrace"])
def test_a_proc_of_another_pid_namespace(sonde, split, sampler):
    knobs = ["-k", f"sampler={sampler}", "-k", "sampling-interval=1"]
    options = ["-t", f"exec:{NAMESPACE} sh", *knobs]
    sonde("collect", "hotspots", *options, split, "fork", 0.6)
    assert_split(sonde.seconds(), 5)
    assert set(sonde.seconds("-group-by", "process")) <= {"split", "[unknown]"}


@needs_root
@pytest.mark.parametrize("sampler", ["perf", "ptrace"])
def test_a_number_that_is_used_again(sonde, split, tmp_path, sampler):
    """In a PID namespace of its own, a stranger gets the number of one of two awaited processes."""
    stranger = shutil.copy(split, tmp_path / "stranger")
    script = f"""
        sleep 1.5 & first=$!; {split} plain 0.4 & second=$!
        both="-target-pid $first -target-pid $second"
        {sonde.program} collect hotspots -k sampler={sampler} $both &
        collection=$!; wait $second
        echo $((second - 1)) >/proc/sys/kernel/ns_last_pid; {stranger} plain 100 &
        [ $! = $second ] && wait $collection"""
    command = [*NAMESPACE.split(), "--mount-proc", "sh", "-c", script]
    subprocess.run(command, cwd=sonde.cwd, env=sonde.env, check=True, timeout=20)
    assert sonde.summary()["elapsed_s"] < 5  # the stranger runs for 100 s
    assert "stranger" not in sonde.seconds("-group-by", "process")
