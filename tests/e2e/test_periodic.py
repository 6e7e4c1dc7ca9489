"""Programs that repeat or are brief get their true shares, however they are sampled."""

import contextlib
import shutil
import sqlite3
import statistics
import time

import pytest

from board import Board
from harness import needs_root, printed, running, share_bound

pytestmark = needs_root

NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups".split()
OWN = ["-call-stack-mode", "user-only", "-inline-mode", "off"]
SPLIT = {"sixty": 60, "thirty": 30, "ten": 10}
TIMED = {"grid": list(SPLIT), "loop": ["sense", "steer"]}
RUNS = 20


def true_shares(output, functions):
    """By the program's own clock."""
    seconds = {name: printed(output, name) for name in functions}
    return {name: 100 * own / sum(seconds.values()) for name, own in seconds.items()}


class Setup:
    """A way of sampling, given as words: attach, system, user and ptrace. Without any, a launch."""

    def __init__(self, sonde, how, program, board=None):
        self.sonde, self.how = sonde, how.split()
        user = "user" if "user" in self.how else "root"
        self.options = ["-analyze-system"] * ("system" in self.how)
        if "ptrace" in self.how:
            self.options += ["-k", "sampler=ptrace", "-k", "sampling-interval=1"]
        self.own = ["-filter", f"process={program.name}", *OWN]
        self.name = program.name
        self.program, self.prefix = program, NOBODY * (user == "user")
        if board:
            self.options += [*board.options_for(user), "-search-dir", program]
            self.program = board.put(program, f"/tmp/{self.name}")
            self.prefix = ["ssh", "-F", board.config, f"{user}@board"]
        elif user == "user":
            self.options += ["-t", f"exec:{' '.join(NOBODY)} sh"]

    def collect(self, words):
        """Returns what the program printed."""
        shutil.rmtree(self.sonde.cwd / "r", ignore_errors=True)
        collect = ["collect", "hotspots", "-r", "r", "-no-summary", *self.options]
        if "attach" not in self.how:
            return self.sonde(*collect, self.program, *words).stdout
        with running(*self.prefix, self.program, *words, "wait") as app:
            app.stdout.readline()
            collection = self.sonde.start(*collect, "-target-process", self.name)
            self.sonde.await_state("running", "-r", "r")
            output = app.communicate()[0].decode()
            assert collection.wait(60) == 0
        return output

    def measure(self, case):
        """Each function's error in points, and the count of samples in them all."""
        words = case.split()
        output = self.collect([*words, "timed"])
        truth = true_shares(output, TIMED[words[0]]) if words[0] in TIMED else SPLIT
        summary, seconds = self.sonde.summary("-r", "r"), self.sonde.seconds("-r", "r", *self.own)
        [target] = summary["targets"]
        assert summary["complete"] and summary["lost_samples"] == 0
        assert target["sampler"] == ("ptrace" if "ptrace" in self.how else "perf")
        self.used_s = printed(output, "used")
        if {"user", "attach"} <= set(self.how):
            # A process's own events end before it does, and only its parent is told the rest.
            self.used_s -= printed(output, "exits")
        self.cpu_s = sum(seconds.values()) if "system" in self.how else summary["cpu_s"]
        self.unsampled = seconds.get("[unsampled]", 0) / self.cpu_s
        total = sum(seconds.get(name, 0) for name in truth)
        errors = {name: 100 * seconds.get(name, 0) / total - truth[name] for name in truth}
        return errors, self.count_samples(truth), truth

    def count_samples(self, functions):
        """As many of equal weight as would scatter as much. One that an emulator's stall has
        delayed stands for all of the stall."""
        only = [word for name in functions for word in ("-filter", f"function={name}")]
        self.sonde("export", "sqlite", "-r", "r", *self.own, *only, "-o", "r/db")
        with contextlib.closing(sqlite3.connect(self.sonde.cwd / "r" / "db")) as database:
            weights = [weight for (weight,) in database.execute("SELECT weight FROM samples")]
        self.samples = len(weights)
        return sum(weights) ** 2 / sum(weight**2 for weight in weights)


def check_once(setup, case):
    errors, samples, truth = setup.measure(case)
    assert samples > 100
    assert all(abs(errors[name]) < share_bound(truth[name], samples) for name in truth), errors


def check_repeatedly(setup, case):
    runs = [(*setup.measure(case), setup.samples) for _ in range(RUNS)]
    samples, truth = statistics.mean(run[3] for run in runs), runs[0][2]
    is_brief = case.split()[0] in ("forks", "threads")
    allowed = 2 if is_brief and {"user", "ptrace"} & set(setup.how) else 1
    figures = {}
    for name, share in truth.items():
        errors = [run[0][name] for run in runs]
        deviation = share_bound(share, samples) / 4
        figures[name] = statistics.mean(errors), statistics.stdev(errors) / deviation
    shown = ", ".join(f"{name} {mean:+.2f} x{ratio:.2f}" for name, (mean, ratio) in figures.items())
    print(f"\nshares: {' '.join(setup.how) or 'launch'}; {case}; {samples:.0f} samples; {shown}")
    assert all(abs(mean) <= allowed and ratio <= 1.5 for mean, ratio in figures.values()), shown


def can_sample_as_user():
    with open("/proc/sys/kernel/perf_event_paranoid") as setting:
        return int(setting.read()) <= 2


@pytest.fixture
def here(sonde, periodic, how):
    if "user" in how and "ptrace" not in how and not can_sample_as_user():
        pytest.skip("this kernel forbids perf events to other users; the board's tests cover them")
    return Setup(sonde, how, periodic)


@pytest.fixture
def there(sonde, board, board_periodic, how):
    with board.setting("kernel.perf_event_paranoid", 2):
        yield Setup(sonde, how, board_periodic, board)


@pytest.fixture(scope="module")
def steady_board(tmp_path_factory):
    """Its clock counts instructions. On the usual one, an interrupt or the program's call for its
    CPU time takes a good part of a function that lasts 100 us."""
    with Board(tmp_path_factory.mktemp("steady"), "arm64", "--icount", "--cpus", "1") as board:
        board.run("sysctl -qw kernel.perf_event_paranoid=2")
        yield board


WAYS = ["", "attach", "system", "user", "user ptrace"]


@pytest.mark.parametrize(
    "how, case",
    [(how, case) for how in WAYS for case in ("grid 0.6 1000", "loop 1.5 1000", "forks 0.8 5000")]
    + [
        ("", "grid 0.6 100"),
        ("", "grid 0.6 1000 thread"),
        ("", "forks 0.6 500"),
        ("system", "grid 0.6 4000"),
        ("user", "loop 1.5 1000 thread"),
        ("user", "threads 0.6 2000"),
        ("user attach", "forks 0.8 5000"),
        ("attach ptrace", "loop 1.5 1000"),
    ],
)
def test_shares(here, case):
    check_once(here, case)
    assert here.cpu_s == pytest.approx(here.used_s, rel=0.05, abs=0.015)
    assert here.unsampled < 0.25


@pytest.mark.parametrize(
    "how, case",
    [("attach", "grid 0.8 1000"), ("system", "loop 1.5 1000"), ("user", "forks 0.6 5000")],
)
@pytest.mark.full_after(1)
def test_shares_on_the_board(there, case):
    check_once(there, case)


@pytest.mark.full
@pytest.mark.parametrize(
    "how, case",
    [(how, case) for how in WAYS for case in ("grid 1.5 1000", "loop 6 1000", "forks 1.5 5000")]
    + [(how, f"grid 1.5 {us}") for how in ("", "system") for us in (100, 2000, 4000, 100000)]
    + [("user", "loop 6 1000 thread"), ("user", "loop 6 10000"), ("", "loop 6 100000")]
    + [("", "forks 1.5 500"), ("user", "threads 1.5 2000")],
)
def test_shares_over_many_runs(here, case):
    check_repeatedly(here, case)


@pytest.mark.full
@pytest.mark.parametrize("case", ["grid 1.5 1000", "loop 6 1000", "forks 1.5 5000"])
@pytest.mark.parametrize("how", ["", "system", "user"])
def test_shares_over_many_runs_on_the_board(sonde, steady_board, board_periodic, how, case):
    check_repeatedly(Setup(sonde, how, board_periodic, steady_board), case)


def test_threads_keep_their_samples_when_they_get_clocks_of_their_own(sonde, periodic):
    """That happens to a long-lived thread while others are being started."""
    script = f"{periodic} grid 1 1000 thread & {periodic} forks 1 3000; wait"
    output = sonde("collect", "hotspots", "sh", "-c", script).stdout
    used_s = sum(float(line.split()[1]) for line in output.splitlines()[:2])
    seconds = sonde.seconds(*OWN)
    assert sum(seconds.values()) == pytest.approx(used_s, rel=0.03)
    assert seconds.get("[unsampled]", 0) < 0.03 * used_s


@pytest.mark.parametrize("policy", ["normal", "fifo"])
def test_threads_that_take_quick_turns(sonde, periodic, policy):
    """Timers of their own would be restarted at each turn, and a third would be unsampled.

    At real-time priority they keep the agent from running, and the backup clock stands in.
    """
    command = "taskset", "-c", 0, periodic, "turns", 1, 5, policy
    output = sonde("collect", "hotspots", "-agent-cpu", 0, *command).stdout
    seconds, summary = sonde.seconds(*OWN), sonde.summary()
    assert summary["cpu_s"] == pytest.approx(printed(output, "used"), rel=0.05)
    assert seconds.get("[unsampled]", 0) < 0.1 * summary["cpu_s"]
    assert summary["lost_samples"] == 0
    assert policy == "normal" or "backup-samples" in sonde.findings()


def test_no_function_gains_from_threads_too_brief_to_sample(sonde, periodic):
    if not can_sample_as_user():
        pytest.skip("this kernel forbids perf events to other users")
    setup = Setup(sonde, "user", periodic)
    used_s = printed(setup.collect(["threads", 0.6, 170]), "used")
    seconds = sonde.seconds("-r", "r", *setup.own)
    for name, share in SPLIT.items():
        assert 100 * seconds.get(name, 0) / used_s < share + share_bound(share, 600)


def test_a_program_that_may_not_be_attached_to_keeps_its_clocks(sonde, periodic):
    """It has made itself unreadable, as one that holds secrets does."""
    if not can_sample_as_user():
        pytest.skip("this kernel forbids perf events to other users")
    check_once(Setup(sonde, "user", periodic), "grid 0.6 1000 thread private")


@contextlib.contextmanager
def counting_interrupts(board):
    """Gives a list that then holds each CPU's timer interrupts a second."""

    def read():
        uptime, line = board.run("cat /proc/uptime; grep arch_timer /proc/interrupts").splitlines()
        return float(uptime.split()[0]), [int(word) for word in line.split()[1:3]]

    rates = []
    start_s, before = read()
    yield rates
    end_s, after = read()
    rates += [(late - early) / (end_s - start_s) for early, late in zip(before, after)]


def interrupt_rates(sonde, board, analysis, script):
    """While a launched script runs, once it has said so."""
    collection = sonde.start("collect", analysis, *board.options, "sh", "-c", script)
    collection.stdout.readline()
    with counting_interrupts(board) as rates:
        time.sleep(1.5)
    collection.terminate()
    assert collection.wait(60) == 0
    return rates


@pytest.mark.full
def test_idle_and_isolated_cpus_are_left_alone(sonde, isolating_board, board_periodic):
    program = isolating_board.put(board_periodic, "/tmp/periodic")
    for analysis in "hotspots", "threading":
        busy, isolated = interrupt_rates(
            sonde, isolating_board, analysis, f"echo; exec {program} forks 100 5000"
        )
        assert busy > 500 and isolated < 20
    script = f"{program} forks 0.3 5000; sleep 100"
    # The kernel's own tick is 250 Hz while anything runs, and the two logins do.
    assert max(interrupt_rates(sonde, isolating_board, "hotspots", script)) < 250
