"""The latency analysis on interpreted programs, whose sleeps all have the same native stack."""

import subprocess

import pytest

from harness import WORKLOADS, from_conda, needs_root

pytestmark = [needs_root, pytest.mark.alone]

PYTHON = "/usr/bin/python3"


def check_stall(sonde):
    """50 cycles of 20 ms, of which cycle 30 sleeps for 70 ms more."""
    loop = max(sonde.rows(report="latency"), key=lambda row: int(row["Cycles"]))
    assert int(loop["Cycles"]) == 50 and float(loop["Period"]) == pytest.approx(0.02, rel=0.05)
    worst = sonde.rows(report="late-cycles")[0]
    assert (worst["Cycle"], worst["Cause"]) == ("30", "waiting")
    assert 0.07 <= float(worst["Cycle Time"]) < 0.09


@pytest.mark.parametrize(
    "words",
    [
        "grid 3",
        *(
            pytest.param(words, marks=pytest.mark.full)
            for words in ["grid", "grid 2 5", "rest", "rest 3", "constant", "constant 1 1"]
        ),
    ],
)
def test_a_stall_in_another_sleep(sonde, words):
    sonde("collect", "latency", PYTHON, "-S", WORKLOADS / "sleeps.py", *words.split())
    check_stall(sonde)


def test_more_work_after_a_stall_is_no_catching_up(sonde):
    """The loop is not back at its former times afterwards."""
    script = """import time
for cycle in range(50):
    time.sleep(0.019)
    if cycle == 30:
        time.sleep(0.067)
    end = time.thread_time() + (0.004 if cycle == 30 else 0.001)
    while time.thread_time() < end:
        pass"""
    sonde("collect", "latency", PYTHON, "-S", "-c", script)
    check_stall(sonde)


@pytest.mark.full
def test_a_python_that_sleeps_in_select(sonde):
    python = from_conda("full/3.9/bin/python3")
    sonde("collect", "latency", python, "-S", WORKLOADS / "sleeps.py", "grid", 3)
    check_stall(sonde)


def test_perl(sonde):
    script = "for (0..49) { sleep 0.02; sleep 0.07 if $_ == 30 }"
    sonde("collect", "latency", "perl", "-MTime::HiRes=sleep", "-e", script)
    check_stall(sonde)


@pytest.mark.full
def test_java(sonde, tmp_path):
    """Its thread also sleeps in sonde's probe, which is no loop of the program's."""
    (tmp_path / "Loop.java").write_text(
        """class Loop { public static void main(String[] words) throws Exception {
        for (int i = 0; i < 50; i++) { Thread.sleep(20); if (i == 30) Thread.sleep(70); } } }"""
    )
    subprocess.run(["javac", tmp_path / "Loop.java"], check=True)
    sonde("collect", "latency", "java", "-cp", tmp_path, "Loop")
    check_stall(sonde)


@pytest.mark.full
def test_sleeps_of_random_lengths_are_one_call(sonde):
    sonde("collect", "latency", PYTHON, "-S", WORKLOADS / "sleeps.py", "random")
    [loop] = sonde.rows(report="latency")
    assert int(loop["Cycles"]) >= 50 and loop["Period"] == ""


def test_a_loop_that_only_yields_has_no_period(sonde):
    script = "import time\nfor _ in range(1000): time.sleep(1e-6)"
    sonde("collect", "latency", PYTHON, "-S", "-c", script)
    [loop] = sonde.rows(report="latency")
    assert loop["Period"] == "" and float(loop["Deadline"]) > 0.005


@pytest.mark.parametrize("stall", ["sum(range(10**7))", "time.sleep(0.15)"])
def test_a_stall_while_python_warms_up(sonde, stall):
    script = f"""import time
for cycle in range(30):
    time.sleep(0.01)
    if cycle == 4:
        {stall}"""
    sonde("collect", "latency", "-deadline", 30, PYTHON, "-S", "-c", script)
    assert sonde.summary()["cycles"] == 30
    assert "4" in [row["Cycle"] for row in sonde.rows(report="late-cycles")]
