"""Fortran, Java, Python, and any other code that a JIT compiler describes."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import (
    WORKLOADS,
    assert_split,
    child_of,
    cross_cc,
    from_conda,
    needs_root,
    running,
    wait_until,
)

NAMES = ("sixty", "thirty", "ten")


def inclusive(sonde):
    """Seconds by the outermost of the three functions on the stack."""
    seconds = {}
    for frames, count in sonde.stacks():
        name = next((f for f in frames if f.removeprefix("py::") in NAMES), "other")
        seconds[name] = seconds.get(name, 0) + count / 1000
    return seconds


@pytest.mark.parametrize("debug", ["-g", "-g0"])
def test_fortran(sonde, workload, tmp_path, debug):
    program = workload("split.f90", "-O2", "-fno-inline", debug, f"-J{tmp_path}", cc="gfortran")
    sonde("collect", "hotspots", program)
    assert_split(sonde.seconds(), 5, [f"shares::{name}" for name in NAMES])


@pytest.mark.parametrize("kind", ["map", "dump"])
def test_an_address_that_is_used_again(sonde, anywhere, workload, kind):
    program = workload("generated.c", "-O2", "-g")
    done = sonde("collect", "hotspots", *anywhere, "-app-working-dir", sonde.cwd, program, kind)
    (sonde.cwd / done.stdout.split()[0]).unlink()
    # On a busy machine, interrupts take a good part of a function's time.
    seconds = sonde.seconds("-call-stack-mode", "user-only")
    # A map has no times, so what ran around the change stays unnamed.
    slack = 0.08 if kind == "map" else 0.02
    assert 0.4 - slack < seconds["first"] < 0.42 and 0.2 - slack < seconds["second (a, b)"] < 0.22
    frames, _ = max(sonde.stacks(), key=lambda stack: stack[1])
    assert frames[-3:] == ["main", "run", "first"] and sonde.rows()[0]["Module"] == "[jit]"


@pytest.mark.parametrize("arch", ["arm64", "riscv64"])
def test_generated_code_on_boards(sonde, boards, workload, arch):
    program = workload("generated.c", "-O2", "-g", cc=cross_cc(arch))
    sonde("collect", "hotspots", *boards(arch).options, "-upload", program, "./generated", "dump")
    seconds = sonde.seconds("-call-stack-mode", "user-only")
    assert 0.3 < seconds["first"] < 0.45 and 0.15 < seconds["second (a, b)"] < 0.25
    frames, _ = max(sonde.stacks(), key=lambda stack: stack[1])
    assert frames[-3:] == ["main", "run", "first"]


@pytest.mark.parametrize("between", ["\n", "\r"], ids=["LF", "CR"])
def test_a_map_with_a_byte_order_mark_and_no_final_newline(sonde, workload, between):
    program = workload("generated.c", "-O2", "-g")
    done = sonde("collect", "hotspots", "-env", f"LINE={between}", program, "map")
    Path(done.stdout.split()[0]).unlink()
    seconds = sonde.seconds("-call-stack-mode", "user-only")
    assert 0.32 < seconds["first"] < 0.42 and 0.12 < seconds["second (a, b)"] < 0.22


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    classes = tmp_path_factory.mktemp("classes")
    subprocess.run(["javac", "-d", classes, WORKLOADS / "Split.java"], check=True)
    return ["java", "-cp", classes, "Split"]


def test_java(sonde, anywhere, java):
    sonde("collect", "hotspots", *anywhere, *java, 2)
    seconds = sonde.seconds("-filter", "module=[jit]")
    assert_split(seconds, 5, [f"Split.{name}" for name in NAMES])
    frames, _ = max(sonde.stacks(), key=lambda stack: stack[1])
    assert frames[-1] == "Split.sixty" and "JavaMain" in frames and "[truncated]" not in frames
    assert "nameless-jit-code" not in sonde.findings()
    assert sonde.summary()["guessed_stacks"] < 0.1 * sonde.summary()["samples"]


@needs_root
def test_a_java_that_may_not_read_the_probe_runs(sonde, tmp_path):
    options = ["-t", "exec:sh", "-target-tmp-dir", tmp_path]
    done = sonde("collect", "hotspots", *options, "setpriv", "--reuid", 65534, "java", "-version")
    assert "Runtime Environment" in done.stderr and "sonde-probe" not in done.stderr


def test_a_script_that_gives_java_its_own_variables(sonde, java):
    script = 'LD_PRELOAD=libm.so.6 JAVA_TOOL_OPTIONS=-Xss2m exec "$@"'
    done = sonde("collect", "hotspots", "sh", "-c", script, "sh", *java, 1)
    assert re.search("Picked up JAVA_TOOL_OPTIONS: .* -Xss2m\n", done.stderr)
    seconds = sonde.seconds("-filter", "module=[jit]")
    assert max(seconds, key=seconds.get) == "Split.sixty"


def test_a_launcher_that_forks_and_passes_the_options_on(sonde):
    script = """import ctypes, os
getenv = ctypes.CDLL(None).getenv
getenv.restype = ctypes.c_char_p
os.environ['JAVA_TOOL_OPTIONS'] = (getenv(b'JAVA_TOOL_OPTIONS') or b'').decode() + '-Xss2m'
os.environ['LD_PRELOAD'] = 'libm.so.6'
os.wait() if os.fork() else os.execvp('java', ['java', '-version'])"""
    done = sonde("collect", "hotspots", "-k", "runtimes=java", "/usr/bin/python3", "-c", script)
    assert done.stderr.count("-agentpath:") == 1 and " -Xss2m\n" in done.stderr


def test_optimised_javascript_has_its_callers(sonde):
    """Its frame has unused slots, with return addresses that the compiler left there."""
    script = """
        function hot(n) { let s = 0; for (let i = 0; i < n; i++) s = (s * 33 + i) | 0; return s; }
        const start = Date.now();
        while (Date.now() - start < 1000) hot(1000000);
        console.log(process.pid);"""
    (sonde.cwd / "hot.js").write_text(script)
    done = sonde("collect", "hotspots", "node", "--perf-basic-prof", "hot.js")
    Path(f"/tmp/perf-{done.stdout.split()[0]}.map").unlink()
    stacks = [stack for stack in sonde.stacks() if stack[0][-1].startswith("JS:*")]
    whole = sum(count for frames, count in stacks if "node::Start" in frames)
    assert whole > 0.9 * sum(count for _, count in stacks) > 50


def test_a_ring_buffer_keeps_the_names_that_java_gave_at_its_start(sonde, java):
    sonde("collect", "hotspots", "-ring-buffer", 0.3, "-d", 2, *java, 100)
    assert sonde.summary()["elapsed_s"] < 1 and sonde.rows()[0]["Function"] == "Split.sixty"
    sonde("finalize")
    assert sonde.rows()[0]["Function"] == "Split.sixty"


@needs_root
def test_attaching_to_java(sonde, java):
    with running(*java, 100) as process:
        pid = int(process.stdout.readline())
        sonde("collect", "hotspots", "-target-pid", pid, "-d", 0.5)
        assert "Compiler.perfmap" in sonde.findings()["nameless-jit-code"]
        subprocess.run(["jcmd", str(pid), "Compiler.perfmap"], check=True, capture_output=True)
        sonde("collect", "hotspots", "-target-pid", pid, "-d", 0.5)
    Path(f"/tmp/perf-{pid}.map").unlink()
    assert "Split.sixty" in sonde.rows()[0]["Function"]


@pytest.mark.parametrize("sampler", ["perf", "ptrace"])
def test_python(sonde, sampler):
    command = [from_conda("python/bin/python3"), WORKLOADS / "split.py", 2]
    done = sonde(
        "collect", "hotspots", "-k", f"sampler={sampler}", "-k", "sampling-interval=1", *command
    )
    assert not Path(f"/tmp/perf-{done.stdout.split()[0]}.map").exists()
    assert_split(inclusive(sonde), 5, [f"py::{name}" for name in NAMES])
    stacks = [frames for frames, _ in sonde.stacks() if "deflate" in frames]
    assert all(f.index("py::<module>") < f.index("py::thirty") < f.index("deflate") for f in stacks)
    assert stacks and sonde.summary()["complete_stacks"] > 0.98 * sonde.summary()["samples"]


@pytest.mark.parametrize("option", [[], ["-X", "perf"]], ids=["sonde's", "the user's"])
def test_a_brief_python_leaves_only_a_map_that_was_asked_for(sonde, option):
    command = [from_conda("python/bin/python3"), *option, "-c", "import os; print(os.getpid())"]
    path = Path(f"/tmp/perf-{sonde('collect', 'hotspots', *command).stdout.split()[0]}.map")
    assert path.exists() == bool(option)
    path.unlink(missing_ok=True)


def test_a_ring_buffer_keeps_the_names_in_a_map(sonde):
    command = [from_conda("python/bin/python3"), WORKLOADS / "split.py", 100]
    process = sonde.start("collect", "hotspots", "-ring-buffer", 0.3, "-d", 2, *command)
    assert not Path(f"/tmp/perf-{process.communicate()[0].split()[0]}.map").exists()
    assert sonde.summary()["elapsed_s"] < 1
    seconds = inclusive(sonde)
    assert seconds["py::sixty"] > 0.9 * sum(seconds.values())


def test_a_killed_agent_leaves_the_names_in_a_map(sonde):
    command = [from_conda("python/bin/python3"), WORKLOADS / "split.py", 100]
    process = sonde.start("collect", "hotspots", *command)
    pid = int(process.stdout.readline())
    try:
        wait_until(lambda: int(re.search(r"(\d+) samples", sonde.await_state("running"))[1]) > 900)
        os.kill(child_of(process.pid), signal.SIGKILL)
        assert process.wait(30) == 3
    finally:
        os.kill(pid, signal.SIGKILL)
    assert not Path(f"/tmp/perf-{pid}.map").exists()
    seconds = inclusive(sonde)
    assert seconds["py::sixty"] > 0.7 * sum(seconds.values())


@needs_root
def test_attaching_to_python_says_what_is_missing(sonde):
    with running(from_conda("python/bin/python3"), WORKLOADS / "split.py", 100) as process:
        sonde("collect", "hotspots", "-target-pid", int(process.stdout.readline()), "-d", 0.3)
    assert "-X perf" in sonde.findings()["nameless-python"]


@needs_root
def test_a_map_that_is_not_the_processs_own_is_ignored(sonde, workload):
    program = workload("generated.c", "-O2", "-g")
    script = 'install -m 666 -o nobody /dev/null /tmp/perf-$$.map; exec "$0" map'
    Path(sonde("collect", "hotspots", "sh", "-c", script, program).stdout.split()[0]).unlink()
    assert sonde.rows()[0]["Function"] == "[anonymous]" and "nameless-jit-code" in sonde.findings()
