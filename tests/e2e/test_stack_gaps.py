"""Stacks go on past pages that were never touched, at which the kernel's copy ends."""

import pytest

from harness import cross_cc

FLAGS = ["-O2", "-g", "-fno-stack-clash-protection"]


def assert_callers(sonde, leaf="spin", root="main"):
    spinning = [(";".join(frames), count) for frames, count in sonde.stacks() if leaf in frames]
    samples = sum(count for _, count in spinning)
    # The samples from before the agent has seen the gap stay short. So do the backup clock's, each
    # for 3.6 intervals, while an emulated kernel throttles these long copies.
    least = max(0.3 * samples - 4 * sonde.summary()["backup_samples"], 0)
    for caller in "first", "second":
        whole = sum(count for path, count in spinning if f";{root};{caller};" in path)
        assert least < whole < 0.6 * samples, spinning


def test_locally(sonde, workload):
    sonde("collect", "hotspots", workload("gaps.c", *FLAGS), 1)
    assert_callers(sonde)


def test_in_a_second_thread(sonde, workload):
    sonde("collect", "hotspots", workload("gaps.c", *FLAGS), 0.5, "thread")
    assert_callers(sonde, root="in_thread")


def test_a_thread_that_is_seldom_below_a_gap(sonde, workload):
    sonde("collect", "hotspots", workload("gaps.c", *FLAGS), 0.6, "rarely")
    below = [(frames, count) for frames, count in sonde.stacks() if "visit_below" in frames]
    whole = sum(count for frames, count in below if "rarely" in frames)
    # The first two copies that end early are let pass, and the third leads to the cure.
    assert whole > 20 and sum(count for _, count in below) - whole <= 6


def test_a_gap_at_the_stack_pointer(sonde, workload):
    sonde("collect", "hotspots", workload("gaps.c", *FLAGS), 1, "leaf")
    assert_callers(sonde, "spin_in_leaf")


@pytest.mark.parametrize("arch", ["arm64", "armhf", "mipsel"])
def test_on_board(sonde, boards, workload, arch):
    board, program = boards(arch), workload("gaps.c", *FLAGS, cc=cross_cc(arch))
    remote = board.put(program, "/tmp/gaps")
    sonde("collect", "hotspots", *board.options, "-search-dir", program.parent, remote, 2)
    assert_callers(sonde)


def forked_stacks(sonde, board, workload, *arguments, arch="arm64"):
    """The board's CPU does not mark pages as used."""
    program = workload("forked.c", *FLAGS, cc=cross_cc(arch))
    remote = board.put(program, "/tmp/forked")
    sonde("collect", "hotspots", *board.options, "-search-dir", program.parent, remote, *arguments)
    return sonde.stacks()


def assert_outer_frames(sonde, stacks):
    spinning = [stack for stack in stacks if "spin" in stack[0]]
    whole = sum(count for frames, count in spinning if frames.count("descend") == 13)
    # The samples from before the agent has read them stay short, and so do the backup clock's.
    assert whole > 0.8 * sum(n for _, n in spinning) - 4 * sonde.summary()["backup_samples"] > 0
    assert all(frames[1] == "[truncated]" or "main" in frames for frames, _ in spinning)


def test_a_forked_child_has_its_outer_frames(sonde, board, workload):
    """Its place in the page is fixed, since a copy that begins at a page's edge is empty."""
    assert_outer_frames(sonde, forked_stacks(sonde, board, workload, 2, "below", 2048))


@pytest.mark.full
@pytest.mark.parametrize("distance", [16, 32, 48, 64])
@pytest.mark.parametrize("arch", ["arm64", "armhf"])
def test_a_return_address_that_the_copy_leaves_out(sonde, boards, workload, arch, distance):
    stacks = forked_stacks(sonde, boards(arch), workload, 2, "below", distance, arch=arch)
    assert_outer_frames(sonde, stacks)


@pytest.mark.parametrize("mode", ["turns", pytest.param("sites", marks=pytest.mark.full)])
def test_outer_frames_that_may_have_changed_are_not_used(sonde, board, workload, mode):
    stacks = [set(frames) for frames, _ in forked_stacks(sonde, board, workload, 1, mode)]
    for leaf, stranger in ("under_first", "second"), ("under_second", "first"):
        under = [frames for frames in stacks if leaf in frames]
        assert under and not any({stranger, f"{stranger}_site"} & frames for frames in under)
