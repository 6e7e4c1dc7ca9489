"""Events beside the clock: the kernel's own here, and an emulated PMU's on a board."""

import json
import shlex
import shutil

import pytest

from board import Board
from harness import assert_split, cross_cc, needs_root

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


def test_formulas_against_a_worked_example(sonde, pages):
    """A pretended PMU's events are page faults, each times its own scale."""
    scales = {
        "total-slots": 20,
        "slots-issued": 9,
        "slots-retired": 8,
        "fetch-bubbles": 3,
        "recovery-bubbles": 1,
    }
    arm = {"op_spec": 10, "op_retired": 8, "stall_slot_frontend": 4, "stall_slot_backend": 6}
    keys = [
        "retiring_percent",
        "bad_speculation_percent",
        "front_end_bound_percent",
        "back_end_bound_percent",
    ]
    for events, expected in (
        ({f"topdown-{name}": scale for name, scale in scales.items()}, [40, 10, 15, 35]),
        (arm, [40, 10, 20, 30]),
    ):
        script = (
            "cd /sys/bus/event_source; mount -t tmpfs none devices; mkdir -p devices/cpu/events "
            "devices/cpu/format; cd devices/cpu; echo 1 >type; "
            "echo config:0 >format/low; echo config:3,1 >format/high"
        )
        for name, scale in events.items():
            script += f"; echo low=0,high=0x2 >events/{name}; echo {scale} >events/{name}.scale"
        config = "event-config=" + ",".join(f"{name}:sa=10" for name in events)
        sonde("collect", "uarch-exploration", *within(script + "; cd /"), "-k", config, pages)
        assert [sonde.summary()[key] for key in keys] == pytest.approx(expected)
        [row] = sonde.rows("-filter", "function=fill_table")
        assert float(row["Retiring"]) == pytest.approx(40, abs=1)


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
