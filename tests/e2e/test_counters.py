"""Events beside the clock: the kernel's own here, and an emulated PMU's on a board."""

import json
import os
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest

from board import Board
from harness import assert_split, cross_cc, needs_root, running

pytestmark = needs_root


def counts(sonde, event, *options):
    return {next(iter(row.values())): int(row[event]) for row in sonde.rows(*options)}


def totals(sonde):
    return {row["Event"]: row["Count"] for row in sonde.summary()["events"]}


def within(script):
    """The options for this machine, in a mount namespace that a script has prepared."""
    return ["-t", "exec:" + shlex.join(["unshare", "-m", "sh", "-c", f"set -e; {script}; exec sh"])]


@pytest.fixture(scope="module")
def pages(workload):
    return workload("pages.c", "-O2", "-g", "-fno-stack-clash-protection")


def test_page_faults_by_function_object_and_mapping(sonde, anywhere, pages):
    sonde("collect", "memory-access", *anywhere, "sh", "-c", f"{pages}; true")
    assert sonde.results() == ["r000macc"]
    for grouping, names in {
        "function": ["fill_table", "fill_mapping", "fill_stack"],
        "memory-object": ["table", "[anonymous]", "[stack]"],
    }.items():
        rows = counts(sonde, "page-faults", "-group-by", grouping)
        assert [rows[name] for name in names] == pytest.approx([3000, 2000, 1000], abs=130)
    assert counts(sonde, "page-faults", "-group-by", "mapping")["[anonymous]"] == pytest.approx(
        5000, abs=200
    )
    assert sonde.summary()["top_memory_objects"][0]["Memory Object"] == "table"
    lines = sonde.rows("-source-object", "function=fill_table")
    assert "TOUCH(table" in max(lines, key=lambda row: int(row["page-faults"]))["Source"]


def test_memory_that_was_mapped_before_the_attach(sonde, tmp_path):
    (tmp_path / "early.dat").write_bytes(bytes(1 << 16))
    script = """import mmap, sys
file = open(sys.argv[1], "r+b")
pages = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE)
print(flush=True)
sys.stdin.read()
for _ in range(5000):
    pages[0] = 1
    pages.madvise(mmap.MADV_DONTNEED)
print(flush=True)
__import__("time").sleep(100)"""
    with running("/usr/bin/python3", "-c", script, tmp_path / "early.dat") as process:
        process.stdout.readline()
        options = ["-knob", "stack-size=512", "-target-pid", process.pid]
        collection = sonde.start("collect", "memory-access", *options)
        sonde.await_state("running")
        process.stdin.close()
        process.stdout.readline()
        sonde("command", "stop")
        assert collection.wait(30) == 0
    rows = counts(sonde, "page-faults", "-group-by", "mapping")
    assert rows["early.dat"] == pytest.approx(5000, abs=200)


def test_the_pmus_are_not_listed_for_each_cpu_and_event(sonde, tmp_path):
    login = f"exec:strace -f -e trace=open,openat -o {tmp_path}/calls sh"
    sonde("collect", "hotspots", "-t", login, "-knob", "event-config=cycles,r1,r2,r3", "true")
    assert 1 <= (tmp_path / "calls").read_text().count('/sys/bus/event_source/devices"') <= 2


def test_event_config(sonde, pages):
    sonde(
        "collect",
        "hotspots",
        "-knob",
        "event-config= FAULTS:sa=1, no_such_event,r1234,software/x=1,y=2/",
        "-knob",
        "stack-size=512",
        pages,
    )
    assert counts(sonde, "page-faults")["fill_table"] == pytest.approx(3000, abs=1)
    [row] = sonde.rows("-filter", "function=fill_mapping", report="hw-events")
    assert row["Event Count:page-faults"] == row["Sample Count:page-faults"] == "2000"
    assert totals(sonde)["no_such_event"] is None and totals(sonde)["software/x=1,y=2/"] is None
    assert "no_such_event" in sonde.findings()["no-counters"]
    for wrong in "cycles:sa=0", "cycles:u", "../../x", "a/b", ",".join(f"e{i}" for i in range(33)):
        assert (
            ":sa=PERIOD"
            in sonde("collect", "hotspots", "-k", f"event-config={wrong}", "true", status=2).stderr
        )


TOP_DOWN = ["retiring", "bad_speculation", "front_end_bound", "back_end_bound"]
XEON = "vendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 85\n"


def amd(family, model):
    return f"vendor_id\t: AuthenticAMD\ncpu family\t: {family}\nmodel\t\t: {model}\n"


def arm(part):
    return f"CPU implementer\t: 0x41\nCPU part\t: {part}\n"


def pmu(events, name="cpu", **files):
    """The files of a pretended PMU, whose events are page faults, each times its own scale."""
    files |= {"type": 1, "format/low": "config:0", "format/high": "config:3,1"}
    for event, scale in events.items():
        files |= {f"events/{event}": "low=0,high=0x2", f"events/{event}.scale": scale}
    return {f"{name}/{path}": text for path, text in files.items()}


def pretend(sonde, files, model=XEON):
    """The options for this machine with those PMUs, and cores of that model."""
    top = Path(tempfile.mkdtemp(dir=sonde.cwd.parent))
    for path, text in files.items():
        (top / "devices" / path).parent.mkdir(parents=True, exist_ok=True)
        (top / "devices" / path).write_text(f"{text}\n")
    cpus = range(os.cpu_count())
    (top / "cpuinfo").write_text("".join(f"processor\t: {cpu}\n{model}\n" for cpu in cpus))
    return within(
        f"mount --bind {top}/devices /sys/bus/event_source/devices;"
        f"mount --bind {top}/cpuinfo /proc/cpuinfo"
    )


def top_down(sonde, pages, files, model=XEON, sampled=()):
    config = "event-config=" + ",".join(f"{name}:sa=10" for name in sampled)
    sonde(
        "collect",
        "uarch-exploration",
        *pretend(sonde, files, model),
        "-k",
        config,
        "-k",
        "stack-size=512",
        pages,
    )
    summary = sonde.summary()
    return [summary[f"{name}_percent"] for name in TOP_DOWN]


def test_top_down_on_intel_before_ice_lake(sonde, pages):
    names = "total-slots", "slots-issued", "slots-retired", "fetch-bubbles", "recovery-bubbles"
    events = dict(zip((f"topdown-{name}" for name in names), (20, 9, 8, 3, 1)))
    assert top_down(sonde, pages, pmu(events), sampled=events) == pytest.approx([40, 10, 15, 35])
    [row] = sonde.rows("-filter", "function=fill_table")
    assert float(row["Retiring"]) == pytest.approx(40, abs=1)
    threaded = {
        "cpu/events/topdown-total-slots": "low=0,high=2,any=1",
        "cpu/format/any": "config1:0",
    }
    assert top_down(sonde, pages, pmu(events) | threaded) == [None] * 4


def test_top_down_from_ice_lake_on(sonde, pages):
    events = {"retiring": 8, "bad-spec": 2, "fe-bound": 3, "be-bound": 7}
    files = pmu({"slots": 20} | {f"topdown-{name}": scale for name, scale in events.items()})
    assert top_down(sonde, pages, files) == pytest.approx([40, 10, 15, 35])
    assert "topdown-retiring" in sonde.findings()["counted-only"]


def test_top_down_on_arm(sonde, pages):
    """Of 20 slots 12 stall, and three quarters of what the others start is retired."""
    events = {"stall_slot": 12, "stall_slot_frontend": 5, "stall_slot_backend": 7}
    events |= {"cpu_cycles": 4, "op_spec": 12, "op_retired": 9}
    files = pmu(events, "armv9", cpus="0-4095", **{"caps/slots": "0x00000005"})
    assert top_down(sonde, pages, files, arm("0xd4f")) == pytest.approx([30, 10, 25, 35])
    assert top_down(sonde, pages, files, arm("0xd49")) == [None] * 4


# Every bit of an event's number lands on the one that means page faults.
ANY_EVENT = {
    "cpu/type": 1,
    "cpu/format/event": "config:" + ",".join("1" * 12),
    "cpu/format/umask": "config1:0-7",
}


@pytest.mark.parametrize(
    "model, slots", [(amd(25, 0x61), 6), (amd(26, 0x44), 8), (amd(25, 0x21), None), (XEON, None)]
)
def test_top_down_on_amd(sonde, pages, model, slots):
    """Every event counts the same page faults, so each has one of the slots of a cycle."""
    shares = top_down(sonde, pages, ANY_EVENT, model)
    assert shares == (
        pytest.approx([100 / slots, 0, 100 / slots, 100 / slots], abs=0.1) if slots else [None] * 4
    )


@pytest.mark.parametrize(
    "model, key", [(arm("0xd08"), "llc_miss_percent"), (amd(23, 0x31), "dTLB-loads")]
)
def test_a_core_that_needs_other_events_than_the_kernels(sonde, pages, model, key):
    sonde("collect", "memory-access", *pretend(sonde, ANY_EVENT, model), pages)
    assert (sonde.summary() | totals(sonde))[key] == pytest.approx(
        100 if "percent" in key else 6100, rel=0.05
    )


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_two_types_of_core(sonde, pages):
    little, big = sorted(os.sched_getaffinity(0))[:2]
    files = pmu({"steps": 3, "op_spec": 1}, "big", cpus=big) | pmu(
        {"steps": 1}, "little", cpus=little
    )
    # Small copies, so that the bursts of faults fit in the ring.
    knobs = (
        "-k",
        "stack-size=512",
        "-k",
        "event-config=steps:sa=10,op_spec:sa=10,little/steps/:sa=10",
    )
    both = f"taskset -c {big} {pages}; taskset -c {little} {pages}"
    sonde("collect", "hotspots", *pretend(sonde, files), *knobs, "sh", "-c", both)
    options = "-group-by", "core-type", "-filter", "function=fill_table"
    for event, expected in {
        "steps": (9000, 3000),
        "op_spec": (3000, 0),
        "little/steps/": (0, 3000),
    }.items():
        found = counts(sonde, event, *options)
        assert (found["big"], found["little"]) == pytest.approx(expected, abs=40)
    assert "little did not count these events" in sonde.findings()["some-cores-only"]
    assert "multiplexed" not in sonde.findings()
    assert {row["Core Type"] for row in sonde.summary()["core_types"]} >= {"big", "little"}


def test_a_board_that_throttles(sonde):
    policy = "/sys/devices/system/cpu/cpufreq/policy4"
    zone = "/sys/class/thermal/thermal_zone1"
    script = f"""
        mount -t tmpfs none /sys/class; cd /sys/devices/system; cp cpu/present cpu/online /sys/class
        mount -t tmpfs none cpu; cp /sys/class/* cpu; mkdir -p {policy} {zone}; cd {policy}
        echo 1800000 | tee scaling_cur_freq scaling_max_freq >cpuinfo_max_freq
        echo 51000 >{zone}/temp"""
    heat = f"""
        sleep 0.6; echo 85400 >{zone}/temp
        echo 900000 | tee {policy}/scaling_cur_freq >{policy}/scaling_max_freq; sleep 0.6"""
    sonde("collect", "general-exploration", *within(script), "sh", "-c", heat)
    summary, bins = sonde.summary(), sonde.rows(report="timeline")
    assert (summary["least_mhz"], summary["most_celsius"]) == (900, 85)
    assert [
        (row["CPU Frequency (MHz)"], row["Temperature (C)"]) for row in (bins[5], bins[-1])
    ] == [("1800", "51"), ("900", "85")]
    assert "down to 50%" in sonde.findings()["cpu-throttled"]
    events = json.loads(sonde("export", "trace").stdout)["traceEvents"]
    assert max(e["args"]["value"] for e in events if e["name"] == "Temperature (C)") == 85


def test_without_perf_events_all_is_unavailable(sonde, pages):
    sonde("collect", "uarch-exploration", "-knob", "sampler=ptrace", pages)
    assert set(totals(sonde).values()) == {None} and sonde.summary()["cpi"] is None
    assert sonde.rows()[0]["cycles"] == "" and "CPI Rate" not in sonde.rows()[0]


@pytest.mark.board
def test_cycles_and_instructions_on_an_emulated_pmu(sonde, workload, tmp_path):
    """With -icount an instruction takes one cycle."""
    program = workload("steps.c", "-O2", "-g", cc=cross_cc("arm64"))
    events = ["cycles", "instructions", "cpu_cycles", "r11"]
    with Board(tmp_path / "board", "arm64", "--icount", "--cpus", "1") as board:
        config = [
            "-k",
            "event-config=" + ",".join(f"{event}:sa=20000003" for event in events),
        ]
        sonde(
            "collect", "hotspots", *board.options, *config, "-upload", program, "./steps", 3000000
        )
        # Eleven events take turns on its seven counters.
        crowd = ",".join(f"r{'0' * zeros}11:sa=20000003" for zeros in range(11))
        collect = [
            "collect",
            "hotspots",
            *board.options,
            "-k",
            f"event-config={crowd}",
            "-r",
            "crowd",
        ]
        sonde(*collect, "-upload", program, "./steps", 3000000)
        # The kernel stops a counter that interrupts more often than this.
        board.run("sysctl -w kernel.perf_event_max_sample_rate=500")
        often = ["-k", "event-config=cycles:sa=200003,instructions:sa=20000003", "-r", "often"]
        sonde("collect", "hotspots", *board.options, *often, "-upload", program, "./steps", 600000)
    cycles, instructions = (row["Count"] for row in sonde.summary("-r", "often")["events"])
    assert "throttled" in sonde.findings("-r", "often")
    assert cycles == pytest.approx(instructions, rel=0.05)
    assert_split(counts(sonde, "cycles", "-r", "often"), 3)
    shutil.rmtree(sonde.cwd / "often")
    crowded = sonde.summary("-r", "crowd")["events"]
    assert "multiplexed" in sonde.findings("-r", "crowd")
    shutil.rmtree(sonde.cwd / "crowd")
    assert all(row["Time Measured"] < 80 for row in crowded)
    assert [row["Count"] for row in crowded] == pytest.approx(
        [totals(sonde)["cycles"]] * 11, rel=0.1
    )
    for event in events:
        assert_split(counts(sonde, event), 3)
    assert sonde.summary()["cpi"] == pytest.approx(1, rel=0.02)
    assert float(sonde.rows()[0]["CPI Rate"]) == pytest.approx(1, rel=0.1)


@pytest.mark.full
def test_counters_that_cannot_interrupt(sonde, boards, workload):
    program = workload("steps.c", "-O2", "-g", cc=cross_cc("riscv64"))
    sonde(
        "collect",
        "hpc-performance",
        *boards("riscv64").options,
        "-upload",
        program,
        "./steps",
        100000,
    )
    assert totals(sonde)["cycles"] > 1e7 and sonde.summary()["cpi"] > 0
    assert "cycles" in sonde.findings()["counted-only"] and "CPI Rate" not in sonde.rows()[0]
