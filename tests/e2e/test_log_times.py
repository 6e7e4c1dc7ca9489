"""A line in a target's log leads to the samples of that time."""

import re

import pytest

SPIN = "timeout 0.5 {} -c 'while :; do :; done'"


def processes(sonde, times):
    seconds = sonde.seconds("-group-by", "process-name", "-time-filter", times)
    return {name for name in seconds if name in ("first", "second")}


def two_phases(directory, shell, stamp):
    links = f"cd {directory}; ln -sf {shell} first; ln -sf {shell} second"
    return f"{links}; {SPIN.format('./first')}; sleep 0.1; {stamp}; {SPIN.format('./second')}"


@pytest.mark.parametrize("zone", ["UTC0", "<+0530>-5:30", "AEST-10AEDT,M10.1.0,M4.1.0/3"])
def test_the_wall_clock(sonde, zone):
    forms = "%T.%N%n%FT%T.%N%:z%n%b %e %T.%N%n@%s.%N"
    script = two_phases(".", "/bin/sh", f"LC_ALL=C date '+{forms}'")
    done = sonde("collect", "hotspots", "-no-summary", "sh", "-c", script, env={"TZ": zone})
    times = done.stdout.splitlines()
    assert len(times) == 4
    for time in times:
        assert processes(sonde, f"..{time}") == {"first"}
        assert processes(sonde, f"{time}..") == {"second"}


def test_a_time_outside_the_run_is_refused_with_its_range(sonde):
    sonde("collect", "hotspots", "true")
    done = sonde("report", "hotspots", "-time-filter", "2001-02-03 04:05:06", status=1)
    assert re.search(r"outside the run.* \d{4}-.*\.\.\d{4}-", done.stderr)


def test_the_kernels_log(sonde, board):
    spin = "timeout 1 {} /dev/zero"
    script = f"{spin.format('md5sum')}; sleep 0.2; echo turn >/dev/kmsg; {spin.format('sha1sum')}"
    sonde("collect", "hotspots", *board.options, "sh", "-c", script)
    stamp = re.findall(r"(\[.*\]) turn", board.run("dmesg"))[-1]
    for times, there, absent in (f"..{stamp}", "md5", "sha1"), (f"{stamp}..", "sha1", "md5"):
        seconds = sonde.seconds("-group-by", "process-name", "-time-filter", times)
        assert f"{there}sum" in seconds and f"{absent}sum" not in seconds
