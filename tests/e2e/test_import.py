"""Importing perf.data: real files against perf report, and other machines' made by the test."""

import collections
import os
import random
import re
import shutil
import subprocess

import pytest

import perf_data
from harness import cross_cc, needs_root
from perf_data import PerfData

PARTS = ("sixty", "thirty", "ten")
DWARF = "--call-graph dwarf"


class Perf:
    """The real perf, with the test's own build-ID cache."""

    def __init__(self, sonde):
        self.cwd, self.env = sonde.cwd, sonde.env
        self.file = sonde.cwd / "perf.data"

    def __call__(self, *args, **options):
        options = {"stdout": subprocess.PIPE, "cwd": self.cwd, "env": self.env, **options}
        return subprocess.run(["perf", *args], check=True, text=True, **options).stdout

    def record(self, options, *command, events="cpu-clock"):
        words = ["record", "-q", "--no-bpf-event", "-e", events, *options.split()]
        if "-o -" not in options:
            return self(*words, "-o", self.file, *command)
        with self.file.open("wb") as output:
            self(*words, *command, stdout=output)

    def periods(self, key="sym"):
        """What perf report gives each symbol, for each event."""
        options = f"--stdio --no-children -g none --no-inline -F period,{key}".split()
        events = {}
        for line in self("report", "-i", self.file, *options).splitlines():
            if match := re.match(r"# Samples: .* of event '(.*)'", line):
                totals = events[match[1]] = collections.Counter()
            elif match := re.match(r" *(\d+) +(?:\[.\] )?(\S+)", line):
                totals[match[2]] += int(match[1])
        return events


@pytest.fixture(autouse=True)
def home(sonde, tmp_path):
    sonde.env["HOME"] = str(tmp_path)
    sonde.env.pop("PERF_BUILDID_DIR", None)
    return tmp_path


@pytest.fixture
def perf(sonde):
    if not shutil.which("perf"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the package linux-perf")
    return Perf(sonde)


@pytest.fixture
def framed(workload):
    return workload("split.c", "-O0", "-fno-omit-frame-pointer")


def assert_same_time(sonde, periods):
    seconds = sonde.seconds()
    for name in PARTS:
        assert seconds[name] == pytest.approx(periods[name] / 1e9, abs=2e-6)
    assert sonde.summary()["cpu_s"] == pytest.approx(sum(periods.values()) / 1e9, abs=2e-6)


@needs_root
@pytest.mark.parametrize(
    "options, mode, caller",
    [
        ("", "exec", None),
        ("-g", "fork", "run_children"),
        (DWARF, "threads", "start_thread"),
        (f"-z {DWARF} -m 64", "plain", "_start"),
        ("-z --buildid-mmap -g", "plain", "main"),
        (f"-o - {DWARF}", "fork", "_start"),
    ],
)
@pytest.mark.full_after(3)
def test_totals_match_perf_report(sonde, perf, framed, options, mode, caller):
    perf.record(options, framed, mode, "0.2")
    warnings = sonde("import", perf.file).stderr
    has_no_ids = options.startswith(("-z", "-o")) and "buildid" not in options
    assert bool(re.search(f"not verified.*{framed}", warnings)) == has_no_ids
    assert "buildid" not in options or "not verified" not in warnings
    assert sonde.summary()["complete"]
    assert_same_time(sonde, perf.periods()["cpu-clock"])
    stacks = [frames for frames, _ in sonde.stacks() if frames[-1] in PARTS]
    assert all(frames[0] == "split" for frames in stacks)
    assert all(caller in frames if caller else "run_part" not in frames for frames in stacks)


@needs_root
def test_samples_without_periods_or_times(sonde, perf, framed):
    perf.record("-F 500 --no-period --no-timestamp", framed, "plain", "0.2")
    assert "perf recorded no times" in sonde("import", perf.file).stdout
    summary = sonde.summary()
    assert summary["cpu_s"] == pytest.approx(summary["samples"] * 0.002) and summary["samples"] > 50


@needs_root
def test_from_a_pipe(sonde, perf, framed):
    perf.record("-o -", framed, "plain", "0.2")
    sonde("import", "-", input=perf.file.read_bytes())
    assert_same_time(sonde, perf.periods()["cpu-clock"])


@needs_root
def test_each_event_is_a_metric(sonde, perf, framed):
    perf.record("", framed, "fork", "0.1", events="page-faults/period=1/,task-clock,cpu-clock")
    sonde("import", perf.file)
    periods, rows = perf.periods(), sonde.rows()
    assert list(rows[0])[1] == "CPU Time"
    assert_same_time(sonde, periods.pop("task-clock"))
    assert len(periods) == 2
    for event, totals in periods.items():
        assert sum(int(row[event]) for row in rows) == sum(totals.values())


@needs_root
def test_running_kernel_names_its_functions(sonde, perf, tmp_path):
    perf.record("", "dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=40", "status=none")
    name, period = perf.periods()["cpu-clock"].most_common(1)[0]
    sonde("import", perf.file, env={"HOME": str(tmp_path / "no-cache")})
    assert sonde.seconds()[name.split(".")[0]] == pytest.approx(period / 1e9, abs=2e-6)


@needs_root
def test_rebuilt_program_is_found_only_in_the_cache(sonde, perf, workload, split, home):
    program = shutil.copy(workload("split.c", "-O1", "-Wl,--build-id=md5"), home / "program")
    perf.record("", program, "plain", "0.1")
    program.unlink()
    shutil.copy(split, program)
    sonde("import", perf.file, env={"HOME": str(home / "elsewhere")})
    assert "sixty" not in sonde.seconds()
    sonde("import", perf.file)
    assert "sixty" in sonde.seconds()


@needs_root
@pytest.mark.parametrize("options", [DWARF, "-z -g -m 4", "-o - -g"])
def test_damage(sonde, perf, framed, options):
    # On one CPU, so that the file has the mappings before the samples.
    perf.record(options, "taskset", "-c", "0", framed, "plain", "0.2")
    whole = perf.file.read_bytes()
    perf.file.write_bytes(whole[: len(whole) * 9 // 10 | 1])
    sonde("import", perf.file, status=None)
    assert not sonde.summary()["complete"] and sonde.seconds()["sixty"] > 0.05
    chance = random.Random(1)
    for reach in (200, 1000, 4000, len(whole)):
        spoiled = bytearray(whole)
        for _ in range(reach // 200):
            spoiled[chance.randrange(8, reach)] = chance.randrange(256)
        perf.file.write_bytes(spoiled)
        done = sonde("import", perf.file, status=None)
        assert done.returncode >= 0 and not re.search("Sanitizer|runtime error", done.stderr)


@needs_root
@pytest.mark.parametrize(
    "options, events, named",
    [("--threads", "cpu-clock", "--threads"), ("", "{cpu-clock,page-faults}:S", ":S")],
)
def test_real_refusals(sonde, perf, options, events, named):
    perf.record(f"-N {options}", "true", events=events)
    assert named in sonde("import", perf.file, status=1).stderr
    assert not sonde.results()


def test_refusals(sonde, home):
    trace = PerfData("x86_64")
    trace.add(perf_data.AUXTRACE_INFO, bytes(8))
    lbr = PerfData("x86_64", fields=perf_data.BRANCH_STACK, branches=1 << 11)
    for data, named in (trace, "AUX trace"), (lbr, "LBR"), (PerfData("sparc64"), "sparc64"):
        data.add(perf_data.FINISHED_ROUND)
        assert named in sonde("import", data.write(home / "data"), status=1).stderr
    assert not sonde.results()


def tool(*command):
    return subprocess.check_output(command, text=True)


# The machine, its compiler, byte order and word, and perf's numbers for PC, SP and link register.
MACHINES = [
    ("x86_64", "x86_64", ">", "Q", 8, 7, None),  # none is, but this swaps a return address
    ("i686", "i386", "<", "I", 8, 7, None),
    ("aarch64", "aarch64", "<", "Q", 32, 31, 30),
    ("armv5tel", "arm", "<", "I", 15, 13, 14),
    ("riscv64", "riscv64", "<", "Q", 0, 2, 1),
    ("mips", "mipsel", "<", "I", 0, 29, 31),
    ("s390x", "s390x", ">", "Q", 33, 15, 14),
]


@pytest.mark.parametrize("machine, arch, order, word, pc, sp, link", MACHINES)
def test_other_machines(sonde, workload, home, machine, arch, order, word, pc, sp, link):
    cc = "gcc" if arch == "x86_64" else cross_cc(arch)
    program = workload("split.c", "-O0", "-g", "-Wl,--build-id", cc=cc)
    symbols = re.findall(r"(\w+) [tT] (\w+)", tool("llvm-nm", program))
    headers = tool("llvm-readelf", "-ln", program)
    offset, addr = (int(n, 16) for n in re.search(r"LOAD +(\w+) (\w+) .* R E", headers).groups())
    base = 0x10000000
    at = {name: int(value, 16) - addr + offset + base for value, name in symbols}
    call = re.search(
        r"<run_part>:.*?(?:call|bl|jalr|basr)\w*\t[^\n]*\n *(\w+):",
        tool("llvm-objdump", "-d", "--no-show-raw-insn", program),
        re.S,
    )
    returns = int(call[1], 16) - addr + offset + base + (4 if arch == "mipsel" else 0)

    data = PerfData(machine, order, perf_data.CALLCHAIN | perf_data.SNAPSHOT, 2**34 - 1)
    secret = 0x5EC2E7AB
    registers = {pc: at["sixty"], sp: 0x7F000000, link: returns}
    stack = data.pack(f"2{word}", secret if link else returns, secret).ljust(64, b"\0")
    snapshot = data.pack("QQ", 0, 2 if word == "Q" else 1)
    snapshot += data.pack("34QQ", *(registers.get(n, secret) for n in range(34)), 64)
    chain = (4, perf_data.CONTEXT_USER, at["thirty"], returns, secret, 0, 0)
    # The samples come a round before the mapping that precedes them.
    data.sample(3000, at["sixty"], 6 * 10**6, snapshot + stack + data.pack("Q", 64))
    data.sample(4000, at["thirty"], 3 * 10**6, data.pack("7Q", *chain))
    data.add(perf_data.FINISHED_ROUND)
    data.add(perf_data.COMM, data.pack("II", perf_data.PID, perf_data.PID) + b"far\0\0\0\0\0", 1000)
    data.map(2000, base, 1 << 20, 0, "/opt/split")
    data.add(perf_data.LOST, data.pack("QQ", 0, 5), 5000)
    data.add(perf_data.FINISHED_ROUND)
    data.build_id("/opt/split", re.search(r"Build ID: (\w+)", headers)[1])

    done = sonde("import", data.write(home / "data"), "-search-dir", program.parent)
    assert "not verified" not in done.stderr and "perf lost 5 records" in done.stdout
    stacks = {(frames[0], *frames[-2:]): count for frames, count in sonde.stacks()}
    assert stacks == {("far", "run_part", "sixty"): 6, ("far", "run_part", "thirty"): 3}


@needs_root
@pytest.mark.parametrize("change", ["overwritten", "replaced"])
def test_another_build_at_the_same_path_gives_no_names(sonde, perf, framed, split, home, change):
    program = shutil.copy(framed, home / "app")
    perf.record("--no-buildid", program, "plain", "0.1")
    if change == "replaced":
        os.replace(shutil.copy2(framed, home / "older"), program)
    else:
        shutil.copy(split, program)
        # The clock of files may not have ticked since perf ended.
        os.utime(program, ns=(0, perf.file.stat().st_mtime_ns + 10**6))
    assert re.search(f"not the files that ran.*{program}", sonde("import", perf.file).stderr)
    assert next(iter(sonde.seconds())) == "[app]"
    shutil.copy(framed, program)
    sonde("import", perf.file, "-search-dir", home)
    assert "sixty" in sonde.seconds()


def test_stack_data_is_scrubbed(sonde, home):
    data = PerfData("x86_64", fields=perf_data.SNAPSHOT, registers=0x180)
    data.map(1, 0x1000, 0x1000, 0, "//anon")
    for time in range(2, 500):
        noise = random.Random(time).randbytes(1024)
        rest = data.pack("4Q1024sQ", 2, 0x7F000000, 0x1000, 1024, noise, 1024)
        data.sample(time, 0x1000, 10**6, rest)
    sonde("import", data.write(home / "data"), "-r", "result")
    assert sonde.seconds("-r", "result") == {"[anonymous]": 0.498}
    assert (sonde.cwd / "result" / "0.rec").stat().st_size < 2000


def test_kernel_names_need_its_build_id(sonde, home):
    text = 0xFFFFFFFF81000000
    data = PerfData("x86_64")
    data.map(0, text, 1 << 24, text, "[kernel.kallsyms]_text", perf_data.KERNEL)
    data.build_id("[kernel.kallsyms]", "ab" * 20, perf_data.KERNEL)
    data.sample(1, text + 0x1010, 10**6, misc=perf_data.KERNEL)
    sonde("import", data.write(home / "data"))
    assert sonde.seconds() == {"[vmlinux]": 0.001}

    entry = home / ".debug" / ".build-id" / "ab" / ("ab" * 19)
    entry.mkdir(parents=True)
    (entry / "kallsyms").write_text("5000 T _text\n6000 t of_another_boot\n7000 T _etext\n")
    sonde("import", home / "data")
    assert sonde.seconds() == {"of_another_boot": 0.001}

    source = "_text: .skip 0x800\n_stext: .skip 0x800\n.type linked,@function\nlinked: .skip 32\n"
    (home / "kernel.s").write_text(source + ".size linked,32\n_etext: nop\n")
    flags = ["-nostdlib", "-static", f"-Wl,-e,0,--build-id=0x{'ab' * 20}"]
    tool("gcc", *flags, "-o", home / "vmlinux", home / "kernel.s")
    sonde("import", home / "data", "-search-dir", home / "vmlinux")
    assert sonde.seconds() == {"linked": 0.001}


def test_a_hybrid_cpu_and_simpleperfs_own_records(sonde, home):
    data = PerfData("x86_64", fields=perf_data.ID | perf_data.CPU)
    data.count_events("branches", "cpu_atom/cycles/P", "cpu_core/cycles:P/")
    types = b"".join(map(data.text, ["cpu_core", "0-1", "cpu_atom", "2,3"]))
    data.features[perf_data.HYBRID_TOPOLOGY] = data.pack("I", 2) + types
    data.simpleperf(perf_data.KERNEL_SYMBOLS, b"\xff" * 700001)
    data.simpleperf(perf_data.EVENT_IDS, data.pack("5Q", 2, 1, 71, 2, 72))
    for time, (event, cpu, period) in enumerate([(71, 3, 100), (72, 0, 200), (72, 1, 100)], 1):
        data.add(perf_data.SAMPLE, data.pack("QII4Q", 0x1000, 77, 77, time, event, cpu, period))
    assert "damaged" not in sonde("import", data.write(home / "data")).stderr
    rows = sonde.rows("-group-by", "core-type")
    assert [(row["Core Type"], row["cycles:P"], float(row["Share"])) for row in rows] == [
        ("cpu_core", "300", 75),
        ("cpu_atom", "100", 25),
    ]
    assert sum(count for _, count in sonde.stacks()) > 0
