"""Sampling what already runs: by number, by name, and system-wide."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from harness import assert_split, cross_cc, is_running, needs_root, running, wait_until


def cpu_seconds(pid):
    fields = open(f"/proc/{pid}/stat").read().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def test_existing_threads_and_detaching(sonde, anywhere, split):
    with running(split, "threads", 100) as app:
        wait_until(lambda: len(os.listdir(f"/proc/{app.pid}/task")) == 4)
        sonde("collect", "hotspots", *anywhere, "-target-pid", app.pid, "-d", 0.6)
        summary = sonde.summary()
        assert summary["complete"] and summary["exit_code"] is None and summary["threads"] == 4
        assert summary["elapsed_s"] == pytest.approx(0.6, abs=0.15)
        assert summary["complete_stacks"] >= 0.99 * summary["samples"] > 200
        assert {"sixty", "thirty", "ten"} <= set(sonde.seconds())
        before = cpu_seconds(app.pid)
        wait_until(lambda: cpu_seconds(app.pid) > before + 0.05)


@pytest.mark.parametrize("mode", ["threads", "fork", "exec"])
def test_follows_until_it_exits(sonde, split, tmp_path, mode):
    app = shutil.copy(split, tmp_path / "a-name-longer-than-the-kernel-keeps")
    twin = shutil.copy(shutil.which("sleep"), tmp_path / "a-name-longer-than-that")
    with running(app, "wait", 0.8, mode) as process, running(twin, 100):
        process.stdout.readline()
        collection = sonde.start("collect", "hotspots", "-target-process", app.name)
        sonde.await_state("running")
        process.stdin.close()
        assert collection.wait(30) == 0
    assert_split(sonde.seconds(), 3)
    assert 0.76 < sonde.summary()["cpu_s"] < 0.84


@needs_root
@pytest.mark.parametrize("analysis", ["hotspots", "threading"])
def test_more_threads_than_descriptors(sonde, analysis):
    script = """import threading, time
threading.stack_size(1 << 16)
for _ in range(2000):
    threading.Thread(target=time.sleep, args=[100], daemon=True).start()
print(flush=True)
while True: pass"""
    target = "exec:ulimit -n 1024; exec setpriv --bounding-set -sys_resource sh"
    with running("/usr/bin/python3", "-c", script) as app:
        app.stdout.readline()
        sonde("collect", analysis, "-t", target, "-target-pid", app.pid, "-d", 0.5)
    summary = sonde.summary()
    assert summary["targets"][0]["sampler"] == "perf"
    assert summary["cpu_s"] == pytest.approx(summary["elapsed_s"], rel=0.2)
    assert list(sonde.seconds("-group-by", "process")) == ["python3"]
    if analysis == "threading":
        assert summary["wait_s"] == pytest.approx(2000 * summary["elapsed_s"], rel=0.05)


def test_threads_that_start_during_the_attach_count_once(sonde, split):
    with running(split, "brief", 0.002, 1000000) as app:
        before = cpu_seconds(app.pid)
        sonde("collect", "hotspots", "-target-pid", app.pid, "-d", 0.5)
        used = cpu_seconds(app.pid) - before
    assert 0.4 * used < sonde.summary()["cpu_s"] < used + 0.02


def test_ctrl_c_only_detaches(sonde, anywhere, split):
    with running(split, "plain", 100) as app:
        collection = sonde.start("collect", "hotspots", *anywhere, "-target-pid", app.pid)
        sonde.await_state("running")
        collection.send_signal(signal.SIGINT)
        assert collection.wait(30) == 0 and is_running(app.pid)


@pytest.mark.parametrize(
    "options, status, expected",
    [
        (["-target-pid", 4194303], 1, "no process 4194303"),
        (["-target-process", "nobody-runs-this"], 1, "no process is named"),
        (["-target-pid", "x"], 2, "takes numbers"),
        (["-target-pid", 1, "true"], 2, "both launch"),
        (["-cpu-mask", "3-1", "true"], 2, "2-8,10"),
        (["-cpu-mask", "4000", "true"], 1, "no CPU 4000"),
        (["-agent-cpu", "1000", "true"], 1, "-agent-cpu"),
    ],
)
def test_refusals(sonde, options, status, expected):
    assert expected in sonde("collect", "hotspots", *options, status=status).stderr
    assert not list(sonde.cwd.iterdir())


def test_a_replaced_binary(sonde, sshd, split, workload, tmp_path):
    sonde.env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    app = shutil.copy(split, tmp_path / "app")
    with running(app, "plain", 100) as process:
        wait_until(lambda: cpu_seconds(process.pid))
        app.unlink()
        shutil.copy(workload("matmul.c", "-O2", "-g"), app)
        sonde("collect", "hotspots", *sshd.options, "-target-pid", process.pid, "-d", 0.3)
    assert sonde.rows()[0]["Function"] == "sixty"


@needs_root
@pytest.mark.parametrize("how", ["attach", "system"])
def test_a_container(sonde, split, workload, tmp_path, how):
    sonde.env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    inside = tmp_path / "bin"
    inside.mkdir()
    shutil.copy(workload("matmul.c", "-O2", "-g"), inside / "boxed")
    script = f"mount -t tmpfs none {inside}; cd {inside}; cp {split} boxed; ./boxed wait 99 plain"
    with running(
        "unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", script
    ) as box:
        box.stdout.readline()
        box.stdin.close()
        subject = ["-target-process", "boxed"] if how == "attach" else ["-analyze-system"]
        sonde("collect", "hotspots", *subject, "-d", 0.4)
    assert sonde.rows("-filter", "process=boxed")[0]["Function"] == "sixty"


@needs_root
def test_system_wide_with_an_application(sonde, anywhere, split, tmp_path):
    with running(shutil.copy(split, tmp_path / "bystander"), "plain", 100) as bystander:
        sonde("collect", "hotspots", *anywhere, "-analyze-system", "-d", 20, split, "fork", 0.8)
        assert_split(sonde.seconds("-filter", "process=split"), 4)
        processes = sonde.seconds("-group-by", "process")
        assert processes["bystander"] > 0.1 and not {"sonde-agent", "swapper"} & set(processes)
        sonde("collect", "hotspots", *anywhere, "-analyze-system", "-d", 0.2, "sleep", 100)
        assert is_running(bystander.pid)


@pytest.mark.parametrize("scope", [[], pytest.param(["-analyze-system"], marks=needs_root)])
def test_cpu_mask(sonde, split, scope):
    first, second = sorted(os.sched_getaffinity(0))[:2]
    script = f"taskset -c {first} {split} plain 0.3; taskset -c {second} {split} plain 0.5"
    sonde("collect", "hotspots", *scope, "-cpu-mask", second, "sh", "-c", script)
    seconds = sonde.seconds("-group-by", "cpuid", "-filter", "process=split")
    assert f"cpu_{first}" not in seconds
    assert sum(seconds.values()) == pytest.approx(0.5, rel=0.1)


@needs_root
def test_a_time_namespace_changes_nothing(sonde, split):
    command = "exec:unshare --time --monotonic 100000 --fork sh"
    if subprocess.run(command[5:].split(), input=b"").returncode:
        pytest.skip("this kernel has no time namespaces")
    sonde("collect", "hotspots", "-t", command, split, "plain", 0.6)
    assert "ten" not in sonde.seconds("-time-filter", ":0.3")
    assert_split(sonde.seconds(), 3)


@pytest.mark.full
def test_an_ordinary_user_on_the_board(sonde, board, workload):
    """Setuid and unreadable children end nothing, and kernel time stays with its thread."""
    board.put(workload("split.c", "-O2", cc=cross_cc("arm64")), "/tmp/split")
    board.run(
        "cd /tmp; cp split setuid; cp split unreadable; chmod 4755 setuid; chmod 711 unreadable"
    )
    script = (
        "/tmp/setuid plain 0.2; /tmp/unreadable plain 0.2; /tmp/split plain 1 & "
        "dd if=/dev/urandom of=/dev/null bs=64k count=600; wait"
    )
    with board.setting("kernel.perf_event_paranoid", 2):
        sonde("collect", "hotspots", *board.options_for("user"), "sh", "-c", script)
        refusal = sonde(
            "collect", "hotspots", *board.options_for("user"), "-analyze-system", status=1
        )
        assert "-sudo, or set it to 0" in refusal.stderr
        refusal = sonde(
            "collect", "hotspots", *board.options_for("user"), "-target-pid", 1, status=1
        )
        assert "another user's" in refusal.stderr
    assert sonde.summary()["complete"]
    assert 0.75 < sonde.seconds("-group-by", "process")["split"] < 1.6  # with its emulated start
    unsampled = sonde.seconds("-group-by", "process", "-filter", "function=[unsampled]")
    assert unsampled["dd"] > 2 * unsampled.get("sh", 0)


def test_recording_without_a_link(sonde, board, workload, tmp_path):
    program = workload("split.c", "-O2", "-g", cc=cross_cc("arm64"))
    board.put(program, "/tmp/split")
    board.put(sonde.program.parent / "sonde-agent-aarch64", "/tmp/agent")
    board.run("cd /tmp; rm -f out; ./agent --record out -- ./split plain 2")
    board.run("cd /tmp; ./agent --record out true", status=1)
    recording = tmp_path / "out"
    recording.write_bytes(board.run("cat /tmp/out").encode(errors="surrogateescape"))
    sonde.env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    sysroot = subprocess.check_output(
        [cross_cc("")[0].with_name("sysroot"), "arm64", "glibc"], text=True
    )
    search = ["-search-dir", program.parent, "-search-dir", sysroot.strip()]
    assert "Top Hotspots" in sonde("import", recording, *search).stdout
    summary = sonde.summary()
    assert (
        summary["complete_stacks"] >= 0.98 * summary["samples"]
        and summary["targets"][0]["name"] == "board"
    )
    assert "no-binary" not in [finding["id"] for finding in summary["findings"]]
    assert_split(sonde.seconds(), 3)

    os.truncate(recording, recording.stat().st_size // 2)
    sonde("import", recording, *search, status=3)
    assert 0 < sonde.summary()["samples"] < summary["samples"]
    assert "not a recording" in sonde("import", sys.executable, status=1).stderr
    assert len(sonde.results()) == len(list(sonde.cwd.iterdir())) == 2


@pytest.mark.parametrize("name", ["program", "link", "renamed"])
def test_a_program_whose_main_thread_has_renamed_itself(sonde, tmp_path, name):
    program, link, renamed = (f"{word}{os.getpid()}" for word in ("program", "link", "renamed"))
    (tmp_path / link).symlink_to(shutil.copy("/bin/sh", tmp_path / program))
    script = f"printf {renamed} >/proc/self/comm; echo; while :; do :; done"
    with running(tmp_path / link, "-c", script) as process:
        process.stdout.readline()
        sonde("collect", "hotspots", "-target-process", f"{name}{os.getpid()}", "-d", 0.2)
    assert [row["PID"] for row in sonde.rows("-group-by", "process")] == [str(process.pid)]
