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


def forked_stacks(sonde, board, workload, *arguments):
    """The board's CPU does not mark pages as used.

    The stack is at a fixed place. About one place in 30 has a return address in the few words that
    ARM's copy leaves out before such a page. Those may have changed, so the stack is rightly cut.
    """
    program = workload("forked.c", *FLAGS, cc=cross_cc("arm64"))
    remote = board.put(program, "/tmp/forked")
    options = [*board.options, "-search-dir", program.parent]
    with board.setting("kernel.randomize_va_space", 0):
        sonde("collect", "hotspots", *options, remote, *arguments)
    return sonde.stacks()


def test_a_forked_child_has_its_outer_frames(sonde, board, workload):
    spinning = [stack for stack in forked_stacks(sonde, board, workload, 2) if "spin" in stack[0]]
    whole = sum(count for frames, count in spinning if frames.count("descend") == 13)
    # The samples from before the agent has read them stay short, and so do the backup clock's.
    assert whole > 0.8 * sum(n for _, n in spinning) - 4 * sonde.summary()["backup_samples"] > 0
    assert all(frames[1] == "[truncated]" or "main" in frames for frames, _ in spinning)


def test_outer_frames_that_may_have_changed_are_not_used(sonde, board, workload):
    stacks = [set(frames) for frames, _ in forked_stacks(sonde, board, workload, 1, "turns")]
    for leaf, stranger in ("under_first", "second"), ("under_second", "first"):
        under = [frames for frames in stacks if leaf in frames]
        assert under and not any(stranger in frames for frames in under)
