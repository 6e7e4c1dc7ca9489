"""The I/O analysis, on programs that know what they read and write."""

import json
import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, NOBODY, cross_cc, needs_root, printed, running

pytestmark = needs_root

BLOCK = 4096
ALL = 100 * BLOCK
WAYS = "twice,through,tiny,synced,brief,mapped,copied,streams,real-time"
FIGURES = "Read Bytes", "Write Bytes", "I/O Operations"
FILES = {
    "cold": (2 * ALL, ALL, 301),
    "through": (ALL, ALL, 201),
    "tiny": (200, 300, 200),
    "log": (0, 10000, 200),
    "even": (0, 20000, 100),
    "odd": (0, 30000, 100),
    "mapped": (0, ALL, 201),
    "from": (ALL, ALL, 200),
    "to": (0, ALL, 100),
    "urgent": (0, ALL, 100),
}


@pytest.fixture(scope="module")
def files(workload):
    return workload("files.c", "-O2", "-g")


@pytest.fixture
def disk(sonde):
    """The working directory, which is on a disk."""
    device = sonde.cwd.stat().st_dev
    if not Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}").exists():
        pytest.skip("needs temporary files on a disk")
    return sonde.cwd


def figures(sonde, *options, by="file"):
    rows = sonde.rows("-group-by", by, *options)
    return {next(iter(r.values())): tuple(int(r[key]) for key in FIGURES) for r in rows}


def operations(sonde, path):
    rows = sonde.rows("-group-by", "operation", "-filter", f"file={path}")
    return {(row["Operation"], row["Served By"]): int(row["I/O Operations"]) for row in rows}


def check_all_ways(sonde, directory, output, is_blind, faulting="touch_pages"):
    by_file = figures(sonde)
    for name in FILES.keys() - ({"even", "odd"} if is_blind else set()):
        assert by_file[f"{directory}/{name}"] == FILES[name], name
    if output:
        address = f"127.0.0.1:{printed(output, 'port'):.0f}"
        assert by_file[f"UDP {address} to {address}"] == (50000, 50000, 300)
    assert (7000, 7000, 200) in [by_file[name] for name in by_file if name.startswith("pipe:")]

    cold = operations(sonde, f"{directory}/cold")
    assert cold["read", "device"] == cold["read", "cache"] == 100
    assert operations(sonde, f"{directory}/through")["read", "device"] == 100
    assert operations(sonde, f"{directory}/mapped")["major fault", ""] == 100

    by_function = figures(sonde, "-call-stack-mode", "user-only", by="function")
    assert by_function["commit"] == by_function[faulting] == (0, 0, 100)
    findings = sonde.findings()
    assert re.match(f"{directory}/log is synced 100 times.* in commit", findings["frequent-syncs"])
    assert f"{directory}/urgent" in findings["real-time-io"]
    device = max(sonde.rows("-group-by", "device"), key=lambda row: int(row["Write Bytes"]))
    assert int(device["Device Write Bytes"]) >= 3 * ALL + 100 * 1024


def test_every_operation_is_counted_for_its_file(sonde, disk, files):
    done = sonde("collect", "io", "-no-summary", files, disk, WAYS)
    # Whether these have names depends on this kernel.
    is_blind = "CONFIG_KPROBE_EVENTS" in str(sonde.findings())
    check_all_ways(sonde, disk, done.stdout, is_blind)
    sent = subprocess.check_output([BUILD / "tests/decode", disk / "r000io/0.rec"], env=sonde.env)
    assert b"/cold".hex().encode() in sent and b"stay-on".hex().encode() not in sent


@pytest.mark.parametrize("arch", ["arm64", "armhf", "riscv64", "mipsel", "s390x"])
def test_a_static_program_on_a_board(sonde, boards, workload, arch):
    board = boards(arch)
    program = board.put(workload("files.c", "-O2", "-g", "-static", cc=cross_cc(arch)), "/tmp/f")
    done = sonde("collect", "io", "-no-summary", *board.options, program, "/data", WAYS)
    is_blind = arch != "arm64" and "CONFIG_KPROBE_EVENTS" in str(sonde.findings())
    # There the C library uses socketcall, whose arguments are not seen.
    output = arch != "s390x" and done.stdout
    faulting = "[unsampled]" if arch == "riscv64" else "touch_pages"
    check_all_ways(sonde, "/data", output, is_blind, faulting)
    probes = "mount -t tracefs none /sys/kernel/tracing; cat /sys/kernel/tracing/kprobe_events"
    assert not board.run(f"unshare -m sh -c '{probes}'", status=None)


def test_a_32_bit_program_under_a_64_bit_kernel(sonde, workload):
    program = workload("files.c", "-O2", "-static", cc=cross_cc("i386"))
    sonde("collect", "io", program, ".", "real-time")
    assert figures(sonde)[f"{sonde.cwd}/urgent"] == FILES["urgent"]


def test_a_file_that_was_open_before_the_attach(sonde, files):
    with running(files, sonde.cwd, "served") as server:
        server.stdout.readline()
        collecting = sonde.start("collect", "io", "-target-pid", server.pid)
        sonde.await_state("running")
        os.write(server.stdin.fileno(), b"\n")
        server.stdout.readline()
        collecting.send_signal(signal.SIGINT)
        collecting.communicate(timeout=60)
        assert server.poll() is None
    assert figures(sonde)[f"{sonde.cwd}/served"] == (0, ALL, 100)


def test_a_flood_of_tiny_calls_is_counted_whole(sonde, files):
    sonde("collect", "io", files, ".", "tiny", 5000)
    assert figures(sonde)[f"{sonde.cwd}/tiny"] == (10000, 15000, 10000)
    assert sonde.findings().keys() >= {"tiny-reads", "tiny-writes"}


def test_functions_that_share_a_file_keep_their_own_bytes(sonde, files):
    sonde("collect", "io", files, ".", "mixed", 1000)
    written = figures(sonde, "-call-stack-mode", "user-only", by="function")
    assert written["write_header"] == (0, 1000000, 1000)
    assert written["write_field"] == (0, 900000, 9000)


def test_no_file_gets_the_name_of_another(sonde):
    long = "n" * 200
    script = f"mkdir x y; ln -s x to; echo 1 >to/f; ln -sfn y to; echo 22 >{long}; sleep 0.3"
    sonde("collect", "io", "sh", "-c", script)
    written = {name: size for name, (_, size, _) in figures(sonde).items() if size}
    true = {f"{sonde.cwd}/{name}" for name in ("x/f", "to/f", long)} | {"[unknown file]"}
    assert written.keys() <= true and sum(written.values()) == 5


@pytest.mark.alone
@pytest.mark.parametrize("way, side", [("randread", "read"), ("randwrite", "write")])
def test_it_agrees_with_fio(sonde, disk, way, side):
    (disk / "data").write_bytes(os.urandom(128 << 20))
    os.sync()
    job = f"fio --name=j --filename=data --rw={way} --bs=1m --direct=1 --output-format=json"
    done = sonde("collect", "io", "-no-summary", "--", *job.split(), "--loops=2")
    theirs = json.loads(done.stdout)["jobs"][0][side]
    only = ["-filter", f"file={disk}/data", "-filter", f"operation={side}"]
    [ours] = sonde.rows("-group-by", "operation", *only)
    assert int(ours[f"{side.title()} Bytes"]) == theirs["io_bytes"] == 256 << 20
    assert int(ours["I/O Operations"]) == theirs["total_ios"] and ours["Served By"] == "device"
    mean_ns = 1e9 * float(ours["I/O Wait Time"]) / theirs["total_ios"]
    assert mean_ns == pytest.approx(theirs["clat_ns"]["mean"], rel=0.1)


def test_the_syncs_of_sqlite_lead(sonde, disk):
    inserts = "".join(f"insert into t values ({number});" for number in range(200))
    # SQLite opens by whole paths, of which a kernel without kprobes shows only short ones.
    with tempfile.TemporaryDirectory() as short:
        sonde("collect", "io", "sqlite3", f"{short}/db", f"create table t (a); {inserts}")
    first = sonde.rows("-group-by", "file,operation")[0]
    assert (first["File"], first["Operation"]) == (f"{short}/db-journal", "sync")
    assert re.match(f"{short}/db-journal is synced", sonde.findings()["frequent-syncs"])
    stacks = sonde.stacks("-filter", "operation=sync")
    assert all("sqlite3_step" in frames for frames, _ in stacks) and stacks
    [syncs] = sonde.rows("-group-by", "operation", "-filter", "operation=sync")
    assert int(syncs["I/O Operations"]) == 4 * 201


def test_without_root_it_says_what_it_takes(sonde):
    done = sonde("collect", "io", *NOBODY, "true", status=1)
    assert "-sudo" in done.stderr and "system-overview" in done.stderr
    assert re.search("no +Following I/O", sonde("doctor", *NOBODY, status=None).stdout)
    assert re.search("yes +Following I/O", sonde("doctor").stdout)


@pytest.mark.parametrize("way", ["latency -with io", "io -with latency"])
def test_new_threads_and_children_are_followed_beside_latency(sonde, way):
    script = """import os, threading
def write(name, size):
    open(name, "wb", 0).write(bytes(size))
thread = threading.Thread(target=write, args=("thread", 300))
thread.start()
thread.join()
write("child", 7000) if os.fork() == 0 else os.wait()"""
    sonde("collect", *way.split(), "/usr/bin/python3", "-S", "-c", script)
    rows = sonde.rows("-group-by", "file", "-filter", "operation=write", "-metric", "write-bytes")
    assert sorted(int(row["Write Bytes"]) for row in rows) == [300, 7000]


def test_the_probes_own_calls_are_left_out(sonde):
    command = "dd", "if=/dev/zero", "of=/dev/null", "count=5", "status=none"
    files = []
    for more in [], ["-with", "heap"]:
        sonde("collect", "io", *more, *command)
        rows = sonde.rows("-group-by", "file", "-filter", "operation!=major fault")
        files.append({row["File"]: row["I/O Operations"] for row in rows})
    assert files[0] == files[1] and files[0]["/dev/zero"] == "5"


def test_bytes_that_are_not_known_are_not_zero(sonde):
    script = """import ctypes, socket
open("/dev/null", "wb", 0).write(bytes(100))
near, far = socket.socketpair(type=socket.SOCK_DGRAM)
near.send(bytes(7))
assert ctypes.CDLL(None).sendmmsg(near.fileno(), bytes(64), 1, 0) == 1"""
    sonde("collect", "io", "-return-app-exitcode", "/usr/bin/python3", "-S", "-c", script)
    written = {row["File"]: row["Write Bytes"] for row in sonde.rows("-group-by", "file")}
    assert written["/dev/null"] == "100" and list(written.values()).count("") == 1
    assert sonde.summary()["write_bytes"] is None
    assert "" in [row["Write Bytes"] for row in sonde.rows("-group-by", "process-name")]
    for report in "hotspots", "callstacks":
        rows = sonde.rows("-metric", "write-bytes", "-filter", "operation!=write", report=report)
        assert "1" in [row["Unsized Transfers"] for row in rows]
    assert sonde.summary("-filter", "operation=write")["write_bytes"] == 107
    assert sum(int(row["Unsized Transfers"]) for row in sonde.rows()) == 1
    for grouping in "function", "file", "process-name":
        rows = sonde.rows("-metric", "write-bytes", "-group-by", grouping)
        assert {row["Share"] for row in rows} == {""}
    assert {row["Write Bytes:Total"] for row in sonde.rows(report="top-down")} == {""}
    [name] = sonde.results()
    for words in "export folded", "report gprof-cc", f"report hotspots -baseline {name}":
        command = [*words.split(), "-metric", "write-bytes"]
        assert "Write Bytes is unknown" in sonde(*command, status=1).stderr
        assert sonde(*command, "-filter", "operation!=unsized transfer").stdout
