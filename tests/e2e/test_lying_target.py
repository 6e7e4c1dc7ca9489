"""A target that lies can cost its own result, and nothing else of the host's."""

import os
import re
import struct
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, needs_root

LIAR = ["-agent", Path(__file__).with_name("liar.py")]


def capped(sonde, lie):
    """Collect in 2 GB of address space, of which sonde takes a quarter."""
    command = ["prlimit", "--as=2000000000", sonde.program, "collect", "hotspots", *LIAR, "true"]
    options = {"cwd": sonde.cwd, "capture_output": True, "text": True, "timeout": 60}
    return subprocess.run(command, env={**sonde.env, "LIE": lie}, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "lie, status, finding, words",
    [
        ("forks", 3, "incomplete", "more than 500 MB of memory"),
        ("threads", 3, "incomplete", "more than 500 MB of memory"),
        ("samples", 3, "incomplete", "more than 500 MB of memory"),
        ("stacks", 3, "incomplete", "more than 500 MB of memory"),
        ("mappings", 3, "incomplete", "more than 65536 executable mappings"),
        ("endless_binary", 0, "no-binary", "more memory than SONDE_MEMORY_MB allows"),
    ],
)
@pytest.mark.full_after(2)
def test_memory_is_not_exhausted(sonde, lie, status, finding, words):
    done = capped(sonde, lie)
    assert done.returncode == status and "Data Quality" in done.stdout, done.stderr
    assert words in sonde.findings()[finding]


@needs_root
def test_a_containers_memory_limit_counts(sonde, split):
    """The cgroup's files are stand-ins, in a mount namespace."""
    sonde("collect", "hotspots", split, "plain", 0.1)
    files = "memory.max memory/memory.limit_in_bytes"
    setup = "mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && mkdir memory"
    for limit, status in ("max", 0), (4000000, 1):
        script = f'({setup} && echo {limit} | tee {files}) && exec "$0" finalize'
        command = ["unshare", "-m", "sh", "-c", script, BUILD / "sonde"]
        done = subprocess.run(command, cwd=sonde.cwd, capture_output=True, text=True)
        assert done.returncode == status and ("SONDE_MEMORY_MB" in done.stderr) == bool(status)


def test_a_result_past_the_limit_is_whole_under_a_higher_one(sonde, split):
    sonde("collect", "hotspots", split, "plain", 0.3, env={"SONDE_MEMORY_MB": "1"}, status=3)
    assert "SONDE_MEMORY_MB" in sonde.findings()["incomplete"]
    sonde("finalize")
    assert sonde.summary()["complete"] and next(iter(sonde.seconds())) == "sixty"
    assert "SONDE_MEMORY_MB" in sonde("finalize", env={"SONDE_MEMORY_MB": "1"}, status=1).stderr
    assert sonde.summary()["complete"]
    assert "ignoring SONDE_MEMORY_MB" in sonde("version", env={"SONDE_MEMORY_MB": "2G"}).stderr


def test_debug_data_that_claims_a_terabyte(sonde, workload, tmp_path):
    identity = "ab" * 20
    program = workload("split.c", "-O2", "-g", "-gz", f"-Wl,--build-id=0x{identity}")
    sections = subprocess.check_output(["readelf", "-SW", program], text=True)
    offset = int(re.search(r"\.debug_info +PROGBITS +\w+ (\w+)", sections)[1], 16)
    content = bytearray(program.read_bytes())
    struct.pack_into("<Q", content, offset + 8, 10**12)
    (tmp_path / "bomb").write_bytes(content)
    env = {"LIE": "binary", "LIE_PATH": str(tmp_path / "bomb"), "LIE_ID": identity}
    done = sonde("collect", "hotspots", *LIAR, "true", env=env)
    assert "debug data in" in done.stderr and "needs more memory" in done.stderr


@pytest.mark.slow
def test_a_binary_that_makes_libdw_take_gigabytes(sonde, workload):
    greedy = workload("greedy.c", "-O2")
    on_host = "-knob", "stack-data=full"
    done = sonde("collect", "hotspots", *on_host, greedy, env={"SONDE_MEMORY_MB": "100"}, status=1)
    assert "stopped at 700 MB of memory" in done.stderr and sonde.results() == ["r000hs"]


def test_the_disk_is_not_filled(sonde):
    flood = {"LIE": "flood"}
    done = sonde("collect", "hotspots", *LIAR, "-data-limit", 1, "true", env=flood, status=3)
    assert "far past the data limit" in done.stderr
    assert (sonde.cwd / "r000hs" / "0.rec").stat().st_size < 40e6


def test_no_file_is_written_outside_or_read_back(sonde, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("the host's own words")
    sonde.env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    sonde("collect", "hotspots", *LIAR, "true", env={"LIE": "paths", "LIE_PATH": str(secret)})
    assert "secret.planted" in sonde("report", "hotspots").stdout
    sonde("archive")
    sonde("finalize")
    heard = (sonde.cwd / "heard").read_bytes()
    assert b"true" in heard and secret.read_bytes() not in heard
    assert set(os.listdir(tmp_path)) <= {"cwd", "cache", "secret"}
    assert set(os.listdir(sonde.cwd)) == {"r000hs", "heard"}


def test_the_hosts_own_records_cannot_be_forged(sonde):
    done = sonde("collect", "hotspots", *LIAR, "true", env={"LIE": "header"}, status=3)
    assert "cannot understand the agent" in done.stderr
