"""Known answers: a 60/30/10 split, and CPU time as the program's own clock has it."""

import os
import re

import pytest

from harness import assert_split, cross_cc, needs_root, printed, share_bound, strip


def collect(sonde, *args):
    """Returns the summary, after checking its CPU time against the program's own."""
    output = sonde("collect", "hotspots", *args).stdout
    summary = sonde.summary()
    assert summary["complete"] and summary["exit_code"] == 0
    used = float(re.match(r"rusage (\S+)\n", output)[1])
    assert summary["cpu_s"] == pytest.approx(used, rel=0.05)
    return summary


@pytest.mark.parametrize(
    "cc, flags",
    [
        ("gcc", "-O0"),
        ("gcc", "-O2 -g"),
        ("gcc", "-O2 -no-pie"),
        ("gcc", "-O2 -static -DSTATIC"),
        ("gcc", "-O2 -fuse-ld=lld"),
        ("gcc", "-O2 -Wl,--build-id=none"),
        ("clang", "-O0 -g -fuse-ld=bfd"),
        ("clang", "-O2 -g -fuse-ld=lld"),
        ("clang", "-O2 -no-pie -fuse-ld=lld"),
        ("clang", "-O2 -static -DSTATIC -fuse-ld=lld"),
    ],
)
@pytest.mark.full_after(6)
def test_builds(sonde, sshd, workload, tmp_path, cc, flags):
    program = workload("split.c", *flags.split(), cc=cc)
    stripped = strip(program, tmp_path / "deployed" / "app")
    summary = collect(
        sonde, *sshd.options, "-search-dir", program.parent, "--", stripped, "plain", 0.8
    )
    # The total is fitted to getrusage, but nothing ties the samples to the program's clock.
    seconds = sonde.seconds("-call-stack-mode", "user-only", "-inline-mode", "off")
    assert seconds["sixty"] + seconds["thirty"] + seconds["ten"] == pytest.approx(0.8, rel=0.02)
    assert_split(sonde.seconds(), 3)
    assert summary["complete_stacks"] >= 0.99 * summary["samples"] > 700
    assert summary["lost_samples"] == 0
    assert sonde.rows()[0]["Module"] == "app"


@pytest.mark.parametrize("mode, threads", [("threads", 4), ("fork", 4), ("exec", 1)])
def test_threads_and_processes(sonde, anywhere, split, mode, threads):
    summary = collect(sonde, *anywhere, split, mode, 0.8)
    assert_split(sonde.seconds(), 3)
    assert summary["threads"] == threads
    shares = [float(row["Share"]) for row in sonde.rows("-group-by", "thread")]
    assert shares[:3] == pytest.approx([60, 30, 10], abs=3)


def test_dlopen(sonde, sshd, split, workload):
    library = workload("split.c", "-O2", "-shared", "-fPIC", name="libpart.so")
    collect(sonde, *sshd.options, split, "dlopen", 0.8, library)
    assert_split(sonde.seconds(), 3)
    assert [row["Module"] for row in sonde.rows()[:3]] == ["split", "libpart.so", "split"]


def test_threads_shorter_than_the_interval(sonde, anywhere, split):
    output = sonde("collect", "hotspots", *anywhere, split, "brief", 0.0004, 2000).stdout
    summary = sonde.summary()
    assert summary["complete"] and summary["exit_code"] == 0
    assert summary["threads"] == 2001 and summary["lost_samples"] == 0
    assert summary["cpu_s"] == pytest.approx(printed(output, "rusage"), rel=0.05)
    seconds = sonde.seconds("-call-stack-mode", "user-only", "-inline-mode", "off")
    # Where interrupts are slow, they are unsampled until their CPU has got a clock of its own.
    unsampled_s, bound_s = seconds.get("[unsampled]", 0), 0.8 * share_bound(80, 800) / 80
    assert unsampled_s < 0.15 * summary["cpu_s"]
    assert -bound_s - unsampled_s < seconds["live_briefly"] - printed(output, "brief") < bound_s


def test_wrappers(sonde, split):
    script = sonde.cwd / "run"
    script.write_text(f"#!/bin/sh\nenv taskset -c 0 {split} plain 0.6\ntrue\n")
    script.chmod(0o755)
    sonde("collect", "hotspots", "./run")
    assert_split(sonde.seconds("-filter", "process=split"), 3)
    assert sonde.rows("-group-by", "cpuid")[0]["Logical Core"] == "cpu_0"


def test_no_follow_child(sonde, split):
    sonde("-collect", "hotspots", "-no-follow-child", "--", split, "fork", 0.5)
    assert sonde.summary()["cpu_s"] < 0.05


@pytest.mark.parametrize(
    "knob, samples", [("sampling-interval=5", 120), ("sampling-interval=0.5", 1200)]
)
def test_sampling_interval(sonde, split, knob, samples):
    summary = collect(sonde, "-knob", knob, split, "plain", 0.6)
    # A period lies up to 30% from the mean, and a short run has only two or three of them.
    assert summary["samples"] == pytest.approx(samples, rel=0.1 if samples > 1000 else 0.3)
    assert sum(count for _, count in sonde.stacks()) == pytest.approx(samples, rel=0.1)


def test_without_stacks(sonde, split):
    collect(sonde, "-k", "enable-stack-collection=false", split, "plain", 0.6)
    assert_split(sonde.seconds(), 3)
    assert not any("main" in frames for frames, _ in sonde.stacks())


def test_kernel_frames_have_user_callers(sonde):
    sonde("collect", "hotspots", "dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=200")
    summary = sonde.summary()
    if not summary["targets"][0]["kernel_sampled"]:
        assert sonde.seconds()["[unsampled]"] > 0.8 * summary["cpu_s"]
        return
    assert sonde.seconds("-group-by", "module")["vmlinux"] > 0.8 * summary["cpu_s"]
    frames, _ = max(sonde.stacks(), key=lambda stack: stack[1])
    assert "vfs_read" in frames and any("libc_start_main" in name for name in frames)
    assert sonde.rows("-call-stack-mode", "user-only")[0]["Module"] == "dd"
    assert sonde.rows("-call-stack-mode", "user-plus-one")[0]["Module"] == "libc.so.6"


@pytest.mark.parametrize(
    "flags, mode",
    [
        ("-O2 -g", "plain"),
        ("-O0", "threads"),
        ("-O2 -no-pie", "fork"),
        ("-O2 -static -DSTATIC", "exec"),
    ],
)
@pytest.mark.full_after(2)
def test_on_board(sonde, board, workload, tmp_path, flags, mode):
    program = workload("split.c", *flags.split(), cc=cross_cc("arm64"))
    remote = board.put(strip(program, tmp_path / "app"), "/usr/bin/app")
    options = [*board.options, "-search-dir", program.parent]
    # test_stack_gaps.py explains why a forked child needs a stack at a fixed place.
    with board.setting("kernel.randomize_va_space", 0 if mode == "fork" else 2):
        summary = collect(sonde, *options, "--", remote, mode, 2)
    assert_split(sonde.seconds(), 6)
    assert summary["targets"][0]["arch"] == "aarch64"
    assert summary["complete_stacks"] >= 0.99 * summary["samples"]


def test_upload_and_dlopen_on_board(sonde, board, workload):
    program = workload("split.c", "-O2", "-g", cc=cross_cc("arm64"))
    library = workload("split.c", "-O2", "-shared", "-fPIC", cc=cross_cc("arm64"), name="part.so")
    collect(
        sonde,
        *board.options,
        "-upload",
        program,
        "-upload",
        library,
        "--",
        "./split",
        "dlopen",
        2,
        "./part.so",
    )
    assert_split(sonde.seconds(), 6)
    assert sonde.rows()[0]["Source File"] == "split.c"
    wait = "for i in 1 2 3 4 5; do ls -d /tmp/sonde-0/run-* >/dev/null || exit 0; sleep 1; done"
    board.run(f"{wait}; exit 1")


def test_names_are_the_boards(sonde, board):
    sonde(
        "collect",
        "hotspots",
        *board.options,
        "dd",
        "if=/dev/urandom",
        "of=/dev/null",
        "bs=64k",
        "count=300",
    )
    assert any("el0_svc" in frames for frames, _ in sonde.stacks())


@needs_root
@pytest.mark.parametrize("threads", [2, 240])
def test_the_agent_keeps_up_at_10_khz(sonde, workload, threads):
    matmul = workload("matmul.c", "-O2")
    sonde("collect", "hotspots", "-knob", "sampling-interval=0.1", matmul, 700, threads)
    summary = sonde.summary()
    assert summary["samples"] > 2000 and summary["lost_samples"] == 0
    assert "backup-samples" not in sonde.findings()
    assert "sampler" not in sonde.findings()


@needs_root
def test_the_kernels_names_are_kept_for_the_next_run(sonde, tmp_path):
    """A file that others could have written, or that is of another boot, is made again."""

    def collect():
        command = "dd", "if=/dev/zero", "of=/dev/null", "bs=64k", "count=40000"
        sonde("collect", "hotspots", *command, env={"XDG_CACHE_HOME": str(tmp_path / "own")})
        assert any("vfs_read" in frames for frames, _ in sonde.stacks())
        [path] = tmp_path.glob("own/sonde/sonde-kernel-names-*")
        assert path.stat().st_mode & 0o777 == 0o600 and path.stat().st_uid == 0
        return path, path.stat().st_mtime_ns

    path, written = collect()
    assert collect() == (path, written)
    whole = path.read_bytes()
    for spoil in (
        lambda: os.chown(path, 65534, -1),
        lambda: path.write_bytes(b"x" + whole[1:]),
        lambda: path.write_bytes(whole[:-1]),
    ):
        spoil()
        collect()
        assert path.read_bytes() == whole
