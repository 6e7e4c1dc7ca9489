"""-fail-above, against repeated baselines and against one."""

import re
import shutil

import pytest

from harness import Sonde

# As on a machine whose speed varies by a few percent.
SPEEDS = 0.97, 1.03, 1, 0.985, 1.015
FIVE = [word for run in range(5) for word in ("-baseline", f"base{run}")]
ONE = ["-baseline", "base2"]
# The workload sets its CPU time, and the machine its elapsed time, which a filter leaves unjudged.
CPU_ONLY = ["-filter", "process=halves"]
GREW = re.compile(r"^sonde: regression: .* grew by ", re.MULTILINE)


def collect_at_once(sonde, commands):
    started = [sonde.start("collect", "hotspots", "-r", *words) for words in commands]
    for process in started:
        errors = process.communicate()[1]
        assert process.returncode == 0, errors


@pytest.fixture(scope="module")
def runs(tmp_path_factory, cache, workload):
    sonde = Sonde(tmp_path_factory.mktemp("gate"), cache)
    halves = workload("halves.c", "-O2", "-g")
    bases = [(f"base{run}", [0.3 * speed] * 2) for run, speed in enumerate(SPEEDS)]
    cases = {"slow_day": [0.321, 0.321], "half_grew": [0.3, 0.48], "all_grew": [0.42, 0.42]}
    cases |= {"dozes": [0.3, 0.3, 0.6], "dies": [0.1, 0, -9], "fails": [0.1, 0, -3]}
    cases |= {"fails_too": [0.1, 0, -3]}
    for name, words in [*bases, *cases.items()]:
        sonde("collect", "hotspots", "-r", name, halves, *words)
    return sonde


def judge(sonde, result, baselines, status, *options):
    options = ["-r", result, *baselines, "-fail-above", 5, *options]
    return sonde("report", "hotspots", *options, status=status).stderr


def test_baselines_are_repeated_runs(runs):
    rows = {row["Function"]: row for row in runs.rows("-r", "half_grew", *FIVE)}
    assert float(rows["second"]["Baseline"]) == pytest.approx(0.3, abs=0.01)
    assert (rows["second"]["Verdict"], rows["first"]["Verdict"]) == ("worse", "within noise")
    baseline = runs.summary("-r", "half_grew", *FIVE, *ONE)["baseline"]
    assert baseline["runs"] == 5 and baseline["cpu_s"] == pytest.approx(0.6, abs=0.01)
    [row] = runs.rows("-r", "base0", "-r", "base1", *FIVE, "-filter", "function=first")
    assert float(row["CPU Time"]) == pytest.approx(0.3, abs=0.01)


def test_the_summary_compares_equal_numbers_of_runs(runs):
    summary = runs.summary("-r", "base0", "-r", "base1", *FIVE)
    assert summary["cpu_s"] == pytest.approx(1.2, abs=0.03)
    assert summary["baseline"]["cpu_s"] == pytest.approx(1.2, abs=0.03)
    assert (summary["baseline"]["runs"], summary["baseline"]["result_runs"]) == (5, 2)
    first = runs.summary("-r", "base0", "-r", "base4", *FIVE, "-time-filter", ":0.5")
    assert first["baseline"]["result_runs"] == 1


def test_results_that_overlap_are_one_run(sonde, workload):
    """As those of an MPI job's hosts."""
    halves = workload("halves.c", "-O2", "-g")
    for job, seconds in ("old", 0.2), ("new", 0.4):
        collect_at_once(sonde, [[f"{job}.{host}", halves, seconds, 0] for host in "ab"])
    shutil.copytree(sonde.cwd / "old.a", sonde.cwd / "copy")
    new = ["-r", "new.a", "-r", "new.b"]
    for names in ["old.a", "old.b"], ["old.b", "old.a", "old.b"], ["old.a", "copy", "old.b"]:
        old = [word for name in names for word in ("-baseline", name)]
        [row] = sonde.rows(*new, *old, "-filter", "function=first")
        assert float(row["CPU Time"]) == pytest.approx(0.8, abs=0.03)
        assert float(row["Baseline"]) == pytest.approx(0.4, abs=0.03)
        assert "regression: first grew" in judge(sonde, "new.a", old, 1, "-r", "new.b")


def test_two_baselines_are_few(runs):
    assert "two baselines say little" in judge(runs, "base2", FIVE[:4], 0, *CPU_ONLY)
    assert "Repeat -baseline" not in judge(runs, "base2", FIVE[:6], None)


@pytest.mark.parametrize("baselines", [FIVE, ONE], ids=["five", "one"])
def test_growth_is_told_from_noise(runs, baselines):
    passed = judge(runs, "slow_day", baselines, 0, *CPU_ONLY)
    assert ("one baseline cannot show" in passed) == (baselines == ONE)
    assert "regression: second grew" in judge(runs, "half_grew", baselines, 1)
    assert GREW.search(judge(runs, "all_grew", baselines, 1))


def test_a_longer_elapsed_time(runs):
    assert "regression: the elapsed time grew" in judge(runs, "dozes", ONE, 1)
    judge(runs, "dozes", ONE, 0, "-filter", "function=first")


def test_a_run_that_failed_is_not_faster(runs):
    assert "in the result the application was ended by signal 9" in judge(runs, "dies", FIVE, 1)
    assert "in the result the application exited with status 3" in judge(runs, "fails", ONE, 1)
    assert "in a baseline" in judge(runs, "base0", [*FIVE, "-baseline", "dies"], 1)
    judge(runs, "fails", ["-baseline", "fails_too"], 0, "-filter", "function=first")


def test_a_run_that_hung_is_not_faster(runs, workload):
    halves = workload("halves.c", "-O2", "-g")
    for name in "hangs", "hangs_too":
        runs("collect", "hotspots", "-r", name, "-d", 0.5, halves, 0.1, 0, 60)
    assert "in the result the application was still running" in judge(runs, "hangs", FIVE, 1)
    mixed = [*ONE, "-baseline", "hangs"]
    assert "in a baseline the application was still running" in judge(runs, "base0", mixed, 1)
    judge(runs, "hangs", ["-baseline", "hangs_too"], 0)


def test_a_program_that_never_waits(sonde, workload):
    halves = workload("halves.c", "-O2", "-g")
    for name, ending in ("old", 0), ("new", 0), ("dozes", 0.1):
        sonde("collect", "threading", "-r", name, halves, 0.1, 0.1, ending)
    judge(sonde, "new", ["-baseline", "old"], 0)
    assert "regression: usleep grew" in judge(sonde, "dozes", ["-baseline", "old"], 1)


def count_failures(sonde, command, slower=None):
    """Of 20 runs, each against the five before it: the alarms, and what was said of slower runs."""
    alarms, verdicts = 0, []
    for run in range(25):
        sonde("collect", "hotspots", "-r", f"same{run}", *command)
        if run < 5:
            continue
        baselines = [word for old in range(run - 5, run) for word in ("-baseline", f"same{old}")]
        said = judge(sonde, f"same{run}", baselines, None)
        assert "cannot judge" not in said
        alarms += bool(GREW.search(said))
        if slower:
            sonde("collect", "hotspots", "-r", f"more{run}", *slower)
            verdicts.append(judge(sonde, f"more{run}", baselines, None))
    return alarms, verdicts


def count_for_three_seconds(sonde, command, trial):
    sonde("collect", "hotspots", "-r", "trial", *command, trial)
    return round(trial * 3 / sonde.summary("-r", "trial")["cpu_s"])


@pytest.mark.full
def test_error_rates_with_five_baselines(sonde, workload):
    """Fixed work, whose time is the machine's."""
    program = workload("fixed_work.c", "-O2", "-g")
    count = count_for_three_seconds(sonde, [program], 20000000)
    alarms, verdicts = count_failures(sonde, [program, count], [program, 30, count])
    caught = sum("regression: fifty" in said for said in verdicts)
    print(f"\ngate: {alarms} of 20 unchanged runs failed, and {caught} of 20 slower ones")
    assert alarms <= 1 and caught == 20


def test_the_end_of_a_run_is_not_judged(runs, workload):
    halves = workload("halves.c", "-O2", "-g")
    runs("collect", "hotspots", "-r", "end", "-ring-buffer", 0.25, halves, 0.6, 0.6)
    assert "only the end of its run" in judge(runs, "end", FIVE, 1)
