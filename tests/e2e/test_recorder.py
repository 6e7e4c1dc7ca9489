"""The flight recorder, on this machine and over SSH."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import NOBODY, WAYS_OF_COLLECTING, is_running, needs_root, running, wait_until
from recorders import Glitch, await_recorded, detached, recorder_id, status_count, triggers, wall_s
from sshd import USER

BRIEF = ["-ring-buffer", 0.5, "-trigger-after", 0.1]


@pytest.fixture(scope="session")
def program(workload, public):
    return public(workload("glitch.c", "-O2", "-g"))


@pytest.fixture
def glitch(program, tmp_path):
    with Glitch(program, tmp_path) as started:
        yield started


def fetch(sonde, name="night"):
    sonde("command", "fetch", "-r", name, "-no-summary")
    return triggers(sonde, "-r", name)


def await_triggers(sonde, count):
    wait_until(lambda: status_count(sonde, "trigger", "-r", "night") >= count)
    return fetch(sonde)


def agent_pid(sonde):
    return int(re.search(r"process (\d+):", sonde("command", "status", "-r", "night").stdout)[1])


@needs_root
@pytest.mark.slow
def test_a_late_cycle_is_explained_and_recording_goes_on(sonde, sshd, glitch):
    options = [*sshd.options, *glitch.options, *BRIEF, "-trigger", "late=control:150"]
    with detached(sonde, "latency", *options):
        assert fetch(sonde) == []
        assert list(sonde.findings()) == ["no-window"]
        for count in 1, 2:
            await_recorded(sonde, 1.5 * count, "-r", "night")
            began_s = glitch.go_wrong("late")
            wait_until(lambda s=began_s: any(wall_s(one) > s for one in fetch(sonde)))
            [trigger] = [one for one in fetch(sonde) if began_s < wall_s(one) < began_s + 0.1501]
            assert trigger["kind"] == "late"
            assert re.fullmatch(r"a cycle of control \(\d+\) took over 150 ms", trigger["detail"])
            assert trigger["time_s"] - trigger["window_begin_s"] >= 0.5
            for chosen in f"trigger={trigger['number']}", trigger["wall_time"]:
                [late] = [
                    row
                    for row in sonde.rows("-time-filter", chosen, report="late-cycles")
                    if float(row["Start"]) == pytest.approx(trigger["time_s"] - 0.15, abs=0.001)
                ]
                assert float(late["Cycle Time"]) >= 0.2
                assert late["Cause"] == "preempted" or late["Cause Function"] == "rebuild_table"
        assert sonde.summary()["threads"] == len(sonde.rows("-group-by", "thread")) == 2
        assert sonde.rows("-group-by", "process-name")[0]["Process Count"] == "1"
        pid = agent_pid(sonde)
        sonde("command", "stop")
        assert not is_running(pid)
        assert glitch.process.poll() is None
        assert sonde("command", "status").stdout == "finished\n"
        assert not list(sshd.tmp.rglob("*.window")) + list(sshd.home.rglob("*.window"))


@needs_root
@pytest.mark.parametrize(
    "kind, name, number, leaf", [("crash", "SIGSEGV", 11, 0), ("abort", "SIGABRT", 6, None)]
)
def test_a_crash_has_its_signal_and_stack(sonde, program, kind, name, number, leaf):
    command = ["-trigger", "crash", "-return-app-exitcode", "--", program, 0.1, kind]
    done = sonde("collect", "hotspots", *command, status=128 + number)
    assert done.stdout.split("\n")[1] == "Triggers"
    summary = sonde.summary()
    [trigger] = summary["triggers"]
    assert trigger["detail"].startswith(f"{name} in control (")
    functions = [row["Function"] for row in summary["crash_stack"]]
    start = functions.index("parse_packet")
    assert functions[start : start + 3] == ["parse_packet", "go_wrong", "control"]
    assert leaf in (start, None)
    assert "crash in parse_packet (glitch.c:" in sonde.findings()["crash"]


@needs_root
def test_a_wild_call_during_a_pause_has_its_callers(sonde, glitch):
    with detached(sonde, "hotspots", *glitch.options, "-trigger", "crash"):
        sonde("command", "pause")
        glitch.go_wrong("wild")
        wait_until(lambda: "finished" in sonde("command", "status").stdout)
    functions = [row["Function"] for row in sonde.summary()["crash_stack"]]
    assert functions[:3] == ["[invalid address]", "go_wrong", "control"]
    assert "which called an invalid address" in sonde.findings()["crash"]


@needs_root
@pytest.mark.slow
def test_a_flood_leaves_the_crash_that_joined_it_and_is_counted(sonde, program):
    log = sonde.cwd / "log"
    rules = ["-trigger", "crash", "-trigger", f"log={log}:ERR", "-trigger-count", 2]
    script = f"echo ERR >log; {program} 0 crash; for i in 1 2; do sleep 0.8; echo ERR >>log; done"
    times = ["-ring-buffer", 0.1, "-trigger-after", 0.4]
    sonde("collect", "hotspots", *rules, *times, "--", "sh", "-c", script)
    # The last line is written just as the application exits.
    assert [one["kind"] for one in triggers(sonde)] == ["log", "crash", "log"]
    assert sonde.findings()["missing-triggers"].startswith(
        "Of the 4 triggers up to the last window, 1 is"
    )
    [shell] = [row for row in sonde.rows("-group-by", "process") if row["Process"] == "sh"][:1]
    assert [row["PID"] for row in sonde.rows("-group-by", "process")].count(shell["PID"]) == 1


@needs_root
@pytest.mark.slow
def test_a_hang_is_late_and_a_slow_start_is_not(sonde, program):
    options = ["-trigger", "late=control:150", "-trigger-after", 0, "-duration", 2.6]
    sonde("collect", "latency", *options, "-env", "SLOW_START=1", "--", program, 1, "hang")
    late = sonde.rows("-filter", "thread=control", report="late-cycles")
    assert float(late[0]["Start"]) > 0.9
    assert sorted(one["time_s"] for one in triggers(sonde)) == pytest.approx(
        sorted(float(row["Start"]) + 0.15 for row in late), abs=0.002
    )


@needs_root
def test_a_late_trigger_adds_no_other_process_to_the_memory(sonde, program):
    """Also none that only shows itself by starting a child."""
    options = ["-trigger", "late=150", "-trigger", "crash"]
    large = "import os; held = b'x' * 50_000_000; print(flush=True)\n"
    large += "while True: os.system('sleep 0.02')"
    with running("/usr/bin/python3", "-c", large) as other:
        other.stdout.readline()
        sonde("collect", "memory-consumption", *options, "--", program, 0.2, "crash")
    assert sonde.summary()["peak_rss_bytes"] < 8e6
    assert "no-probe" not in sonde.findings()


def test_lost_windows_are_told(sonde, glitch, tmp_path):
    options = [*glitch.options, "-target-save-dir", tmp_path, "-trigger-after", 0]
    with detached(sonde, "hotspots", *options) as name:
        saved = tmp_path / f"sonde-recorder-{name}"
        saved.rmdir()
        sonde("command", "trigger")
        [window] = saved.iterdir()
        window.write_bytes(window.read_bytes()[9:])
        assert "damaged" in sonde("command", "fetch", status=3).stderr
        assert list(sonde.cwd.glob("night/windows/*.damaged"))
        window.unlink()
        (saved / "unfinished").mkdir()
        sonde("command", "trigger", status=1)
        glitch.go_wrong("exit")
        wait_until(lambda: "finishing" in sonde("command", "status").stdout)
        assert "cannot save" in sonde("command", "stop", status=3).stderr


def test_an_exit_is_no_crash_and_leaves_no_numbers(sonde, program):
    command = ["-trigger", "crash", "-return-app-exitcode", "--", program, 0.1, "exit"]
    sonde("collect", "hotspots", *command, status=7)
    summary = sonde.summary()
    assert (summary["triggers"], summary["elapsed_s"], summary["cpu_s"]) == ([], 0, 0)
    assert summary["complete"]


@needs_root
def test_without_root_a_crash_still_has_its_signal(sonde, program):
    command = ["-trigger", "crash", "-app-working-dir", "/", "--", program, 0.1, "crash"]
    sonde("collect", "hotspots", *NOBODY, *command)
    assert [one["detail"].split()[0] for one in triggers(sonde)] == ["SIGSEGV"]


@pytest.mark.slow
def test_cpu_size_and_log_triggers_fire_once_each(sonde, glitch, tmp_path):
    log = tmp_path / "a log"
    log.write_text("timeout, but before the recorder began\n")
    rules = ["CPU=25%", "rss=50", f"log={log}:timeout"]
    with detached(sonde, "hotspots", *glitch.options, *BRIEF, *(f"-trigger={r}" for r in rules)):
        began_s = glitch.go_wrong("rss")
        assert [one["kind"] for one in await_triggers(sonde, 1)] == ["rss"]
        log.write_bytes(b"bus timeout for token hunter2\r\nand more than it held before\r\n")
        assert [one["kind"] for one in await_triggers(sonde, 2)] == ["rss", "log"]
        glitch.go_wrong("cpu")
        found = await_triggers(sonde, 3)
        assert [one["kind"] for one in found] == ["rss", "log", "cpu"]
        assert all(wall_s(one) > began_s for one in found)
        assert "hunter2" not in json.dumps(found)
        assert next(iter(sonde.seconds("-time-filter", "trigger=last"))) == "rebuild_table"


def test_windows_that_overlap_count_once_and_old_ones_make_way(sonde, split):
    options = ["-trigger", "manual", "-trigger-after", 0, "-trigger-count", 2, "-r", "run"]
    collect = sonde.start("collect", "hotspots", *options, "--", split, "plain", 60)
    sonde.await_state("running", "-r", "run")
    for _ in range(3):
        time.sleep(0.3)
        sonde("command", "trigger", "-r", "run")
    assert len(fetch(sonde, "run")) == 2
    collect.send_signal(signal.SIGINT)
    assert collect.wait(30) == 0
    summary = sonde.summary()
    assert [one["kind"] for one in summary["triggers"]] == ["manual"] * 2
    assert 0 < summary["cpu_s"] <= 1.01 * summary["elapsed_s"]
    assert len(summary["targets"]) == 1
    assert sorted(path.name for path in (sonde.cwd / "run").glob("[0-9w]*")) == ["0.prof", "0.rec"]


@pytest.mark.slow
def test_a_window_has_the_true_shares(sonde, periodic):
    options = ["-ring-buffer", 1.5, "-trigger-after", 0, "--", periodic, "grid", 60, 1000]
    with detached(sonde, "hotspots", *options):
        await_recorded(sonde, 2.5, "-r", "night")
        sonde("command", "trigger")
        fetch(sonde)
        seconds = sonde.seconds()
        count = sum(seconds[name] for name in ("sixty", "thirty", "ten")) * 1000
        assert count > 300
        for name, share in ("sixty", 0.6), ("thirty", 0.3), ("ten", 0.1):
            assert (
                abs(1000 * seconds[name] / count - share) < 4 * (share * (1 - share) / count) ** 0.5
            )


@pytest.mark.slow
def test_a_window_has_the_last_seconds_and_their_totals(sonde, split):
    options = ["-ring-buffer", 1.5, "-trigger-after", 0, "--", split, "plain", 60]
    with detached(sonde, "hotspots", *options):
        time.sleep(2.5)
        sonde("command", "trigger")
        [trigger] = fetch(sonde)
        assert 1.5 <= trigger["time_s"] < 2.2
        summary = sonde.summary()
        assert sonde.seconds()["sixty"] > 0.9 * summary["cpu_s"]
        assert summary["cpu_s"] <= 1.01 * summary["elapsed_s"]
        assert summary["targets"][0]["taken_samples"] == summary["samples"]


@pytest.mark.parametrize(
    "way",
    [
        way if way in ("threading", "io -with cpu") else pytest.param(way, marks=pytest.mark.full)
        for way in WAYS_OF_COLLECTING
    ],
)
@needs_root
def test_each_analysis_gives_a_window(sonde, split, way):
    with detached(sonde, *way.split(), *BRIEF, "--", split, "plain", 60):
        await_recorded(sonde, 1, "-r", "night")
        sonde("command", "trigger")
        assert len(fetch(sonde)) == 1
        summary = sonde.summary()
        assert summary["complete"]
        assert 0.6 <= summary["elapsed_s"] < 1.5
        assert 0 < summary["cpu_s"] <= 1.05 * summary["elapsed_s"] * os.cpu_count()
        if way.split()[0] not in ("memory-consumption", "system-overview", "gpu-hotspots"):
            assert "sixty" in sonde.seconds()


@pytest.mark.slow
def test_each_window_has_only_its_own_allocations(sonde, program):
    rules = ["-trigger", "rss=50", "-trigger", "rss=110"]
    with detached(sonde, "memory-consumption", *BRIEF, *rules, "--", program):
        for count in 1, 2:
            await_recorded(sonde, 1.5 * count, "-r", "night")
            (sonde.cwd / "rss").touch()
            await_triggers(sonde, count)
        summary = sonde.summary()
        assert len(summary["targets"]) == 2
        for key in "allocated_bytes", "live_at_exit_bytes":
            assert summary[key] == pytest.approx(120e6, abs=1e4)
            assert sonde.summary("-time-filter", "trigger=2")[key] == pytest.approx(60e6, abs=1e4)


def test_a_window_that_grows_keeps_the_names_of_an_earlier_fetch(sonde, workload, tmp_path):
    build = workload("split.c", "-O2", "-g", f"-Wl,--build-id=0x{os.urandom(8).hex()}")
    subprocess.run(["strip", "-o", tmp_path / "app", build], check=True)
    with detached(sonde, "hotspots", *BRIEF[:2], "--", tmp_path / "app", "plain", 60):
        for search in ["-search-dir", build.parent], []:
            await_recorded(sonde, 0.3, "-r", "night")
            sonde("command", "trigger")
            sonde("command", "fetch", "-no-summary", *search)
            assert "sixty" in sonde.seconds("-time-filter", "trigger=last")
    assert not [name for name in sonde.seconds("-filter", "module=app") if "func@" in name]


@pytest.mark.parametrize("runs_on", [True, False])
def test_a_replaced_binary_gives_its_own_names_or_none(sonde, workload, tmp_path, runs_on):
    unknown = workload("split.c", "-O2", f"-Wl,--build-id=0x{os.urandom(8).hex()}")
    app = Path(shutil.copy(unknown, tmp_path))
    other = workload("split.c", "-O2", "-Dsixty=impostor")
    with detached(sonde, "hotspots", *BRIEF, "--", app, "plain", 60):
        await_recorded(sonde, 0.3, "-r", "night")
        sonde("command", "trigger")
        app.unlink()
        shutil.copy(other, app)
        if not runs_on:
            pid = agent_pid(sonde)
            children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
            [child] = [n for n in children if Path(f"/proc/{n}/comm").read_text() == "split\n"]
            os.kill(int(child), signal.SIGTERM)
            wait_until(lambda: not is_running(pid))
        fetch(sonde)
        assert "impostor" not in sonde.seconds()
        assert ("sixty" in sonde.seconds()) == runs_on
        assert ("no-binary" in sonde.findings()) != runs_on


def test_doctor_lists_a_recorder_that_can_be_stopped_without_its_result(sonde, sshd, glitch):
    target = [*sshd.options[:-1], f"ssh:{USER}@loop"]
    with detached(sonde, "hotspots", *target, *glitch.options, *BRIEF) as name:
        sonde("command", "trigger")
        line = f"recorder {name}, process {agent_pid(sonde)}: hotspots of process"
        assert line in sonde("doctor", *sshd.options).stdout
        sonde("command", "stop", *sshd.options, "-recorder", name.upper(), "-r", "found")
        assert len(triggers(sonde, "-r", "found")) == 1
        assert name not in sonde("doctor", *sshd.options).stdout
        assert "are gone" in sonde("command", "fetch", "-r", "night", status=3).stderr
        assert "no recorder" in sonde("command", "stop", "-recorder", name, status=1).stderr


@pytest.mark.slow
def test_a_result_holds_no_secret_and_a_copy_runs_no_command(sonde, glitch, tmp_path):
    witness = tmp_path / "witness"
    with detached(sonde, "hotspots", "-t", f"exec:touch {witness}; sh", *glitch.options):
        shutil.copytree(sonde.cwd / "night", sonde.cwd / "copy")
        witness.unlink()
        assert "-t" in sonde("command", "status", "-r", "copy", status=2).stderr
        assert not witness.exists()
        assert "running" in sonde("command", "status", "-r", "copy", "-t", "local").stdout
    target = ["-t", "exec:PASSWORD=hunter2 sh"]
    with detached(sonde, "hotspots", *target, *glitch.options, name="secret"):
        sonde("command", "trigger", "-r", "secret", *target)
        sonde("command", "stop", "-r", "secret", *target)
        for path in (sonde.cwd / "secret").iterdir():
            assert b"hunter2" not in path.read_bytes()


def test_a_detached_application_outlives_its_host_and_holds_nothing_of_it(sonde):
    reader, writer = os.pipe()
    talk = "while :; do echo line; sleep 0.01; done"
    command = ["collect", "hotspots", "-detach", "-r", "night", "--", "sh", "-c"]
    collect = sonde.start(*command, f"exec 9>&-; {talk}", stdin=writer)
    os.close(writer)
    try:
        _, errors = collect.communicate(timeout=30)
        assert collect.returncode == 0, errors
        assert os.read(reader, 1) == b""
        [app] = re.findall(r"sh \((\d+)\)", errors)[:1]
        sonde("command", "pause")
        assert "paused" in sonde("command", "status").stdout
        sonde("command", "resume")
        await_recorded(sonde, 0.3, "-r", "night")
        assert is_running(app)
    finally:
        sonde("command", "stop", "-r", "night")
    assert not is_running(app)


@pytest.mark.slow
def test_a_bundle_runs_with_no_host_and_follows_its_process(sonde, workload, tmp_path):
    name = f"glitch{os.getpid()}"
    program = workload("glitch.c", "-O2", "-g", name=name)
    options = ["-target-process", name, "-trigger", "rss=50", *BRIEF]
    made = sonde("bundle", "hotspots", "-arch", os.uname().machine, "-o", "kit", *options)
    script = tmp_path / "S99sonde"
    script.symlink_to(sonde.cwd / "kit" / "recorder")
    saved = sonde.cwd / "kit" / f"sonde-recorder-{recorder_id(made)}"

    def run(*words):
        return subprocess.run([script, *words], capture_output=True, text=True, timeout=60)

    assert run("start").returncode == 0
    try:
        assert "runs already" in run("start").stderr
        for count in 1, 2:
            wait_until(lambda: "waiting" in run("status").stdout)
            with Glitch(program, tmp_path) as glitch:
                wait_until(lambda: "running" in run("status").stdout)
                if count == 1:
                    glitch.go_wrong("rss")
                else:
                    assert run("trigger", "=door", "<b>opened").returncode == 0
                wait_until(lambda n=count: len(list(saved.glob("*.window"))) == n)
    finally:
        assert run("stop").returncode == 0
    assert run("status").returncode == 1

    first, second = (path.read_bytes() for path in sorted(saved.iterdir()))
    for source in "kit", saved, "-":
        sonde("import", source, input=second + first + second)
        found = triggers(sonde)
        assert [one["kind"] for one in found] == ["rss", "manual"]
        assert found[1]["detail"] == "=door <b>opened"
    assert b"cut short" in sonde("import", "-", input=first[:-9], status=3).stdout
    assert b"Copy it again" in sonde("import", "-", input=first[:200], status=1).stderr
    assert len(sonde.results()) == 4


@pytest.mark.slow
def test_a_new_build_under_an_old_inode_and_two_starts_stay_apart(sonde, workload, tmp_path):
    app = tmp_path / f"split{os.getpid()}"
    options = ["-target-process", app.name, "-trigger-after", 0]
    sonde("bundle", "hotspots", "-arch", os.uname().machine, "-o", "kit", *options)
    builds = [workload("split.c", "-O2", "-g", f"-Dsixty={name}") for name in ("old", "new")]

    def run(word):
        return subprocess.run([sonde.cwd / "kit/recorder", word], capture_output=True, text=True)

    def record(build):
        wait_until(lambda: "waiting" in run("status").stdout)
        app.write_bytes(build.read_bytes())
        app.chmod(0o755)
        os.utime(app, (1e9, 1e9))
        with running(app, "plain", 60):
            wait_until(lambda: "running" in run("status").stdout)
            for _ in range(2):
                time.sleep(0.15)
                run("trigger")
            time.sleep(0.1)

    starts = []
    for some in builds, builds[:1]:
        run("start")
        try:
            for build in some:
                record(build)
        finally:
            run("stop")
        files = sorted(sonde.cwd.glob("kit/*/*.window"))
        starts.append(b"".join(path.read_bytes() for path in files))
        shutil.rmtree(files[0].parent)
    search = [f"-search-dir={build.parent}" for build in builds]
    elapsed_s = []
    for content in *starts, starts[1] + starts[0]:
        sonde("import", "-", *search, input=content)
        elapsed_s.append(sonde.summary()["elapsed_s"])
    assert elapsed_s[2] == pytest.approx(elapsed_s[0] + elapsed_s[1], abs=1e-5)
    leaders = [next(iter(sonde.seconds("-time-filter", f"trigger={n}"))) for n in (1, 3, 5)]
    assert leaders == ["old", "new", "old"]


@pytest.mark.parametrize(
    "words, hint",
    [
        ("collect hotspots -trigger lat=5", "late"),
        ("collect hotspots -trigger late", "late=[THREAD:]MS"),
        ("collect hotspots -trigger late=control:0", "from 0.001"),
        ("collect hotspots -trigger cpu=nan", "cpu=PERCENT"),
        ("collect hotspots -trigger crash=1", "takes crash"),
        ("collect hotspots -trigger log=/var/log/x", "log=:TEXT"),
        ("collect hotspots -trigger log=app.log:x", "absolute path"),
        ("collect hotspots -trigger log=" + "x" * 200, "200 bytes"),
        ("collect hotspots" + " -trigger crash" * 17, "at most 16"),
        ("collect hotspots -trigger-count 3", "needs a -trigger"),
        ("collect hotspots -detach -trigger-count 0", "from 1"),
        ("collect hotspots -detach -tty", "needs the host"),
        ("collect hotspots -detach -t a -t b", "one target"),
        ("collect latency -trigger late=5 -fail-on-late", "every cycle"),
        ("bundle hotspots -o kit", "-arch aarch64"),
    ],
)
def test_bad_options_name_their_remedy_and_leave_nothing(sonde, words, hint):
    assert hint in sonde(*words.split(), "--", "true", status=2).stderr
    assert not list(sonde.cwd.iterdir())


def test_a_recorder_that_cannot_start_leaves_nothing(sonde):
    for options, hint in (
        (["-target-save-dir", "/proc/none"], "writable"),
        (["-trigger", "cpu=900000"], "never fire"),
        ([], "cannot run"),
    ):
        done = sonde("collect", "hotspots", "-detach", *options, "--", "/no/such", status=1)
        assert hint in done.stderr
        assert not list(sonde.cwd.iterdir())
