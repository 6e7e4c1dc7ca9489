"""Any one segment of a recording can be read without the others."""

import shutil
import struct

import lz4.block
import pytest

from harness import WORKLOADS, frame_starts, from_conda, needs_root

BATCH, SEGMENT_START = 3 << 3 | 2, 1 << 3
# Segments of 0.5 s, of which none is old enough to be deleted.
SHORT = ["-ring-buffer", 4]


def split_segments(content):
    """The frames with the number of their segment, or None for those that are no batch."""
    starts, segment = frame_starts(content), -1
    for start, end in zip(starts, [*starts[1:], len(content)]):
        size = struct.unpack_from("<I", content, start + 13)[0]
        packet = lz4.block.decompress(content[start + 21 : end], size)
        fields = packet[1:].lstrip(bytes(range(128, 256)))[1:]
        segment += packet[0] == BATCH and fields[0] == SEGMENT_START
        yield segment if packet[0] == BATCH else None, content[start:end]


def each_alone(sonde):
    """Gives the options for a result with just one of the inner segments, for each in turn."""
    [whole] = sonde.results()
    frames = list(split_segments((sonde.cwd / whole / "0.rec").read_bytes()))
    last = max(segment or 0 for segment, _ in frames)
    assert last >= 3
    for wanted in range(2, last):
        part = shutil.copytree(sonde.cwd / whole, sonde.cwd / f"part{wanted}")
        (part / "0.prof").unlink()
        (part / "0.rec").write_bytes(b"".join(f for at, f in frames if at in (wanted, None)))
        yield ["-r", part]


@needs_root
def test_kernel_names(sonde):
    sonde("collect", "hotspots", *SHORT, "-d", 2.4, "sh", "-c", "exec cat /dev/urandom >/dev/null")
    for part in each_alone(sonde):
        stacks = sonde.stacks(*part)
        reading = sum(count for frames, count in stacks if "vfs_read" in frames)
        assert reading > 0.8 * sum(count for _, count in stacks) > 0


def test_names_of_generated_code_in_a_forked_child(sonde):
    script = "import os, runpy, sys; os.fork() and os.wait(); runpy.run_path(sys.argv.pop(1))"
    python = [from_conda("python/bin/python3"), "-c", script, WORKLOADS / "split.py", 100]
    sonde("collect", "hotspots", *SHORT, "-d", 2.4, *python)
    for part in each_alone(sonde):
        stacks = sonde.stacks(*part)
        named = sum(n for frames, n in stacks if {"py::run_path", "py::sixty"} <= set(frames))
        assert named > 0.95 * sum(count for _, count in stacks) > 0


@needs_root
@pytest.mark.alone
def test_thread_states(sonde):
    """On one CPU a real-time loop runs, another loop is starved, and their parent waits."""
    loop = "taskset -c 1 sh -c 'while :; do :; done'"
    script = f"chrt -f 1 {loop} & sleep 0.1; chrt -f 2 {loop} & wait"
    sonde("collect", "threading", *SHORT, "-d", 2.4, "taskset", "-c", 0, "sh", "-c", script)
    for part in each_alone(sonde):
        rows = sonde.rows(*part, "-group-by", "target")
        waited_s, ready_s = (float(rows[0][name]) for name in ("Wait Time", "Preempted Time"))
        # The kernel's limit on real-time threads stops both loops for up to 50 ms.
        assert 0.4 < waited_s < 0.8 and waited_s - 0.01 < ready_s < waited_s + 0.11
