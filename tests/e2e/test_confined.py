"""The probe makes no call that a seccomp filter could punish, and needs little of a C library."""

import subprocess

import pytest

from harness import BUILD

COLLECT = ["collect", "memory-consumption", "-no-summary", "-return-app-exitcode"]


@pytest.fixture(scope="module")
def confined(workload):
    return workload("confined.c", "-O2", "-g")


def allocations(sonde):
    return {row["Function"]: int(row["Allocations"]) for row in sonde.rows()}["allocate"]


@pytest.mark.parametrize("what", [[], ["thread"]], ids=["main", "thread"])
@pytest.mark.parametrize("how", ["prctl", "syscall", "instruction"])
def test_a_confined_program_is_counted(sonde, confined, how, what):
    assert sonde(*COLLECT, confined, how, *what).stdout == "done\n"
    assert allocations(sonde) == pytest.approx(50101, rel=0.05)
    assert not {"no-probe", "probe-drops"} & set(sonde.findings())


@pytest.mark.parametrize("how", ["strict", "instruction"])
def test_waiting_for_the_agent_takes_no_call(sonde, confined, how):
    every_block = ["-knob", "mem-object-size-min-thres=1"]
    assert sonde(*COLLECT, *every_block, confined, how).stdout == "done\n"
    assert allocations(sonde) == (50001 if how == "strict" else 50101)


@pytest.mark.parametrize("how", ["prctl", "instruction"])
@pytest.mark.parametrize("what, finding", [("fork", "no-probe"), ("large", "probe-drops")])
def test_what_cannot_be_counted_is_said(sonde, confined, how, what, finding):
    assert sonde(*COLLECT, confined, how, what).stdout == "done\n"
    assert "seccomp" in sonde.findings()[finding]


def test_the_probe_stands_aside_under_an_inherited_filter(sonde, confined):
    assert sonde(*COLLECT, confined, "exec", "/bin/echo", "done").stdout == "done\n"
    assert "could not follow echo" in sonde.findings()["no-probe"]


@pytest.mark.parametrize("analysis", ["memory-consumption", "hotspots -knob runtimes=java"])
@pytest.mark.parametrize("how", ["exec", "instruction-exec"])
def test_a_confined_program_starts_another(sonde, confined, analysis, how):
    command = confined, how, "/bin/echo", "done"
    assert sonde("collect", *analysis.split(), *COLLECT[2:], *command).stdout == "done\n"


def test_a_filter_that_the_agent_has_too_is_no_obstacle(sonde, workload):
    """As in a container."""
    target = f"exec:{workload('refuse.c')} 38 sh"
    sonde(*COLLECT, "-t", target, workload("heap.c", "-O2", "-g"))
    assert sonde.summary()["peak_heap_bytes"] == 16_000_000


@pytest.mark.parametrize("probe", sorted(BUILD.glob("sonde-probe-*.so")), ids=lambda so: so.stem)
def test_the_probe_needs_only_what_every_c_library_has(probe):
    """uClibc also lacks GNU hash tables by default. It has no port to s390x."""
    lines = subprocess.check_output(["llvm-readelf", "-d", "--dyn-syms", probe], text=True)
    needed = {line.split()[-1] for line in lines.splitlines() if "GLOBAL" in line and "UND" in line}
    assert needed == {"environ", "dl_iterate_phdr", "__errno_location"}
    assert "(HASH)" in lines or "s390x" in probe.name
