"""Runs sonde as a user would, and reads its reports."""

import contextlib
import csv
import io
import json
import math
import os
import re
import struct
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SONDE_BUILD", ROOT / "build")).resolve()
WORKLOADS = ROOT / "tests" / "workloads"

# Each analysis, and those that have a second sampler or mode with that too.
WAYS_OF_COLLECTING = [
    "hotspots",
    "hotspots -knob sampler=ptrace -knob sampling-interval=1",
    "hotspots -knob sampling-mode=hw",
    "threading",
    "threading -knob sampler=ptrace",
    "memory-consumption",
    "memory-consumption -knob sampler=ptrace",
    "hpc-performance",
    "uarch-exploration",
    "memory-access",
    "gpu-hotspots",
    "hotspots -with waits,heap,pressure -knob tracepoints=raw_syscalls:*",
    "latency",
    "io -with cpu",
    "system-overview",
    "performance-snapshot",
]
NOBODY = ["-t", "exec:setpriv --reuid 65534 --regid 65534 --clear-groups sh"]

needs_root = pytest.mark.skipif(os.getuid() != 0, reason="needs root")


class Sonde:
    """The sonde command, in a scratch directory and with a cache of its own."""

    def __init__(self, cwd, cache):
        self.cwd = cwd
        self.started = []
        self.program = BUILD / "sonde"
        self.env = {**os.environ, "XDG_CACHE_HOME": str(cache)}
        self.env.pop("SSH_AUTH_SOCK", None)

    def _arguments(self, args, env):
        return {
            "args": [self.program, *(a if isinstance(a, bytes) else str(a) for a in args)],
            "cwd": self.cwd,
            "env": {**self.env, **(env or {})},
            "start_new_session": True,
        }

    def __call__(self, *args, status=0, env=None, input="", timeout=120):
        """Run to the end and check the status, unless None. Output is bytes if the input is."""
        decoding = {} if isinstance(input, bytes) else {"errors": "surrogateescape"}
        done = subprocess.run(
            **self._arguments(args, env),
            input=input,
            capture_output=True,
            timeout=timeout,
            **decoding,
        )
        assert status in (None, done.returncode), done.stderr
        return done

    def start(self, *args, env=None, **options):
        """Start in the background, with pipes unless told otherwise."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.started.append(
            subprocess.Popen(**{**self._arguments(args, env), **pipes, "text": True, **options})
        )
        return self.started[-1]

    def stop_all(self):
        """End what a failed test left running."""
        for process in self.started:
            if process.poll() is None:
                process.terminate()

    def summary(self, *args):
        return json.loads(self("report", "summary", "-format", "json", *args).stdout)

    def findings(self, *args):
        return {finding["id"]: finding["text"] for finding in self.summary(*args)["findings"]}

    def await_state(self, state, *args):
        """Wait until `command status` says so, and return its line."""

        def line():
            text = self("command", "status", *args, status=None).stdout
            return f": {state}," in text and text

        return wait_until(line)

    def rows(self, *args, report="hotspots"):
        text = self("report", report, "-format", "csv", *args).stdout
        return list(csv.DictReader(io.StringIO(text)))

    def seconds(self, *args):
        """CPU time by the value of the first column."""
        totals = {}
        for row in self.rows(*args):
            key = next(iter(row.values()))
            totals[key] = totals.get(key, 0) + float(row["CPU Time"])
        return totals

    def stacks(self, *args):
        """The folded export, as (frames, count) with the process first."""
        lines = self("export", "folded", *args).stdout.splitlines()
        return [(line.rsplit(" ", 1)[0].split(";"), int(line.rsplit(" ", 1)[1])) for line in lines]

    def results(self):
        return sorted(path.name for path in self.cwd.iterdir() if (path / "0.rec").exists())


def from_conda(pattern):
    """A file that tests/conda installed."""
    found = list((ROOT / "build" / "cross" / "conda").glob(pattern))
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs micromamba, for tests/conda")
    return found[0]


def compile_workload(output, source, *flags, cc="gcc"):
    """Compile tests/workloads/SOURCE. `cc` is a compiler, or a list such as [cross/cc, ARCH]."""
    compiler = cc if isinstance(cc, list) else [cc]
    output.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run([*compiler, "-o", output, WORKLOADS / source, "-pthread", *flags], check=True)
    return output


def cross_cc(arch):
    return [ROOT / "cross" / "cc", arch]


def i386_flags():
    """For a dynamic program from cross_cc("i386") to run here."""
    command = [ROOT / "cross" / "sysroot", "i386", "glibc"]
    libraries = Path(subprocess.check_output(command, text=True).strip()) / "lib/i386-linux-gnu"
    return [f"-Wl,-rpath,{libraries},--dynamic-linker,{libraries}/ld-linux.so.2"]


def move_code(path):
    """As patchelf may: the build ID and the addresses stay, but the code lies elsewhere."""
    image = bytearray(path.read_bytes())
    image += bytes(-len(image) % 4096)
    (table,), (count,) = struct.unpack_from("Q", image, 32), struct.unpack_from("H", image, 56)
    for header in range(table, table + 56 * count, 56):
        kind, flags, offset, _, _, size = struct.unpack_from("IIQQQQ", image, header)
        if kind == 1 and flags & 1:
            struct.pack_into("Q", image, header + 8, len(image))
            image += image[offset : offset + size]
            image[offset : offset + size] = b"\x90" * size
    path.write_bytes(image)
    return path


def strip(program, output):
    output.parent.mkdir(parents=True, exist_ok=True)
    # LLVM 14 cannot strip a static glibc program, and binutils knows only x86.
    tool = "strip" if program.read_bytes()[18:20] == b"\x3e\0" else "llvm-strip"
    subprocess.run([tool, "-o", output, program], check=True)
    return output


def wait_until(condition, timeout=30):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


@contextlib.contextmanager
def running(*command):
    """A process with pipes, which is killed at the end."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([str(word) for word in command], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def child_of(pid):
    """The one child of a process, such as a local collection's agent."""
    tasks = Path(f"/proc/{pid}/task").iterdir()
    [child] = [word for task in tasks for word in (task / "children").read_text().split()]
    return int(child)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def printed(output, name):
    """The number that a workload printed after a name."""
    return float(re.search(rf"^{name} (\S+)$", output, re.M)[1])


def frame_starts(content):
    starts = [0]
    while starts[-1] < len(content):
        starts.append(starts[-1] + 21 + struct.unpack_from("<I", content, starts[-1] + 17)[0])
    return starts[:-1]


def share_bound(percent, samples):
    """In points: four standard deviations of a share that is estimated from so many samples."""
    return 4 * math.sqrt(percent * (100 - percent) / samples)


def assert_split(seconds, points, names=("sixty", "thirty", "ten")):
    """Check the 60/30/10 split of tests/workloads/split.c.

    No share may be off by `points`, or by half of itself. The rest is starting up and reading the
    clock, which a slow emulator makes long.
    """
    total = sum(seconds.get(name, 0) for name in names)
    assert total > 0.75 * sum(seconds.values()), seconds
    shares = [100 * seconds.get(name, 0) / total for name in names]
    for got, want in zip(shares, (60, 30, 10)):
        assert abs(got - want) <= min(points, want / 2), seconds
