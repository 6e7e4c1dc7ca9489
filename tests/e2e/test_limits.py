"""Locked-down and small systems, CPUs that come and go, and what `doctor` says of them."""

import os
import re
import signal

import pytest

from board import Board
from harness import assert_split, child_of, cross_cc, is_running, wait_until


@pytest.fixture
def app(workload):
    return ["-upload", workload("split.c", "-O2", "-g", cc=cross_cc("arm64"))]


def findings(sonde):
    return " ".join(finding["text"] for finding in sonde.summary()["findings"])


def limited(board, limits):
    return ["-t", f"exec:ssh -F {board.config} user@board '{limits}; exec sh'"]


def test_user_mode_only(sonde, board, app):
    with board.setting("kernel.perf_event_paranoid", 2):
        sonde("collect", "hotspots", *board.options_for("user"), *app, "./split", "plain", 2)
    assert sonde.summary()["targets"][0]["sampler"] == "perf"
    assert "Kernel time is not broken down" in findings(sonde)
    assert "vmlinux" not in sonde.seconds("-group-by", "module")
    assert_split(sonde.seconds("-filter", "module=split"), 8)


@pytest.mark.parametrize(
    "limits, sampler, note",
    [
        ("ulimit -l 0", "perf", "Stack copies were cut to 4 KiB"),
        ("ulimit -n 18", "ptrace", "too many open files"),
    ],
)
@pytest.mark.full_after(1)
def test_small_limits(sonde, board, app, limits, sampler, note):
    with (
        board.setting("kernel.perf_event_paranoid", 1),
        board.setting("kernel.perf_event_mlock_kb", 256),
    ):
        sonde("collect", "hotspots", *limited(board, limits), *app, "./split", "plain", 2)
    assert sonde.summary()["targets"][0]["sampler"] == sampler and note in findings(sonde)
    assert_split(sonde.seconds("-filter", "module=split"), 8)


def test_hidden_kernel_addresses(sonde, board):
    with board.setting("kernel.kptr_restrict", 2):
        sonde(
            "collect",
            "hotspots",
            *board.options,
            "dd",
            "if=/dev/urandom",
            "of=/dev/null",
            "bs=64k",
            "count=200",
        )
    assert set(sonde.seconds("-filter", "module=vmlinux")) == {"[vmlinux]"}
    assert "kptr_restrict" in findings(sonde)


def test_kernel_modules(sonde, board):
    sonde(
        "collect",
        "hotspots",
        *board.options,
        "-analyze-system",
        "-no-summary",
        "head",
        "-c",
        6000000,
        "/dev/urandom",
        input=b"",
    )
    assert sonde.seconds("-filter", "module=virtio_net", "-filter", "module=virtio_mmio")


@pytest.mark.parametrize("scope", [[], ["-analyze-system"]])
@pytest.mark.full
def test_a_cpu_that_comes_online(sonde, board, app, scope):
    switch = "/sys/devices/system/cpu/cpu1/online"
    board.run(f"echo 0 >{switch}")
    try:
        sonde(
            "collect",
            "hotspots",
            *board.options,
            *scope,
            *app,
            "sh",
            "-c",
            f"./split plain 0.5; echo 1 >{switch}; sleep 0.3; taskset 2 ./split plain 0.5",
        )
    finally:
        board.run(f"echo 1 >{switch}")
    seconds = sonde.seconds("-group-by", "cpuid", "-filter", "module=split")
    assert seconds == pytest.approx({"cpu_0": 0.5, "cpu_1": 0.5}, rel=0.3)


@pytest.mark.parametrize(
    "arch, sampler, note",
    [
        ("arm64", "perf-cycles", ""),
        ("riscv64", "perf", "never interrupt"),
        ("mipsel", "perf", "no hardware counters"),
    ],
)
def test_sampling_by_cycles_or_its_fallback(sonde, boards, workload, arch, sampler, note):
    program = workload("split.c", "-O2", "-g", cc=cross_cc(arch))
    rate = "sysctl -n kernel.perf_event_max_sample_rate"
    before = boards(arch).run(rate)
    done = sonde(
        "collect",
        "hotspots",
        *boards(arch).options,
        "-k",
        "sampling-mode=hw",
        "-upload",
        program,
        "./split",
        "plain",
        2,
    )
    assert sonde.summary()["targets"][0]["sampler"] == sampler and note in done.stderr
    # The emulator's interrupts are so slow that the kernel lowers it.
    wait_until(lambda: boards(arch).run(rate) == before)
    assert_split(sonde.seconds("-filter", "module=split"), 6)


@pytest.mark.board
@pytest.mark.full
def test_a_64_mb_board(sonde, workload, tmp_path):
    program = workload("split.c", "-O2", "-g", cc=cross_cc("mipsel"))
    with Board(tmp_path / "board", "mipsel", "--memory", "64") as small:
        sonde("collect", "hotspots", *small.options, "-upload", program, "./split", "plain", 2)
    assert "Stack copies were cut" in findings(sonde)
    assert_split(sonde.seconds("-filter", "module=split"), 6)


@pytest.mark.full
def test_io_goes_on_beside_latency_when_cpus_come_and_go(sonde, board):
    switch = "/sys/devices/system/cpu/cpu1/online"
    write = "sleep 1; dd if=/dev/zero of=/tmp/written bs=1000 count=7"
    script = f"echo 0 >{switch}; {write}; echo 1 >{switch}; {write}; true"
    try:
        sonde("collect", "latency", "-with", "io", *board.options, "sh", "-c", script)
    finally:
        board.run(f"echo 1 >{switch}; rm -f /tmp/written")
    assert sonde.summary("-filter", "file=written")["write_bytes"] == 14000


@pytest.mark.alone
def test_a_first_run_leaves_the_only_cpu_to_the_application(sonde, board, workload, tmp_path):
    """The host has none of the board's binaries yet."""
    program = board.put(workload("split.c", "-O2", "-g", cc=cross_cc("arm64")), "/tmp/split")
    sonde.env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    switch = "/sys/devices/system/cpu/cpu1/online"
    board.run(f"echo 0 >{switch}")
    try:
        options = [*board.options, "-k", "sampling-interval=10"]
        sonde("collect", "hotspots", *options, program, "plain", 2)
    finally:
        board.run(f"echo 1 >{switch}")
    summary = sonde.summary()
    print(f"\nshare: {summary['cpu_s'] / summary['elapsed_s']:.3f}")
    assert summary["cpu_s"] > 0.8 * summary["elapsed_s"] and summary["lost_samples"] == 0
    assert "no-binary" not in sonde.findings()


def verdicts(text):
    return {name: word for word, name in re.findall(r"^  (yes|no) +([^:\n]+)", text, re.M)}


def test_doctor(sonde, board):
    assert set(verdicts(sonde("doctor", *board.options).stdout).values()) == {"yes"}
    text = sonde("doctor", *board.options_for("user")).stdout
    assert verdicts(text)["Sampling with perf events"] == "no"
    assert "perf_event_paranoid is 3" in text and text.endswith("would use ptrace.\n")
    with board.setting("kernel.perf_event_paranoid", 1):
        found = verdicts(sonde("doctor", *board.options_for("user")).stdout)
    assert (found["Sampling the kernel"], found["Sampling every process"]) == ("yes", "no")


def test_doctor_here_and_nowhere(sonde):
    assert verdicts(sonde("doctor").stdout)["Logging in and running the agent"] == "yes"
    assert "cannot start the agent" in sonde("doctor", "-t", "exec:false", status=1).stderr


def test_a_rate_that_the_rings_cannot_hold_shortens_the_copies(sonde, split):
    sonde("collect", "hotspots", "-knob", "sampling-interval=0.02", split, "plain", 0.2)
    assert re.search(r"Stack copies were cut to \d+ KiB .* at this rate", findings(sonde))


@pytest.mark.parametrize("seconds, cpus", [(0.5, "3"), (2.5, "1")])
def test_an_agent_that_stalls_until_the_very_end(sonde, split, seconds, cpus):
    """Each CPU's backup clock lasts for the shorter time."""
    process = sonde.start("collect", "hotspots", "taskset", cpus, split, "wait", seconds, "plain")
    process.stdout.readline()
    agent = child_of(process.pid)
    os.kill(agent, signal.SIGSTOP)
    process.stdin.close()
    process.stdout.readline()
    wait_until(lambda: not is_running(child_of(agent)))
    os.kill(agent, signal.SIGCONT)
    assert process.wait() == 0
    [target] = sonde.summary()["targets"]
    unsampled_s = sonde.seconds().get("[unsampled]", 0)
    assert target["lost_samples"] / 1000 == pytest.approx(unsampled_s, abs=0.05 * seconds)
    assert (target["lost_samples"] > 0) == (seconds > 2) and unsampled_s < 0.5 * seconds
    assert target["taken_samples"] == target["samples"] + target["lost_samples"]
