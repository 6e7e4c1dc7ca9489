"""The system overview, beside what the kernel and sysstat count."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import time

import pytest

from harness import NOBODY, needs_root

pytestmark = needs_root


@contextlib.contextmanager
def overview(sonde, *options):
    collecting = sonde.start("collect", "system-overview", *options)
    sonde.await_state("running")
    yield
    collecting.send_signal(signal.SIGINT)
    _, errors = collecting.communicate(timeout=60)
    assert collecting.returncode == 0, errors


def by(sonde, grouping, *options):
    return {next(iter(r.values())): r for r in sonde.rows("-group-by", grouping, *options)}


def storage_written(sonde):
    """By program. A brief one's own bytes may be unknown, and are then in a row of children."""
    rows = by(sonde, "process-name").items()
    return {name: int(row["Storage Write Bytes"] or 0) for name, row in rows}


def series(sonde):
    return {row["Series"]: row for row in sonde.summary()["series"]}


def count_in(text, name):
    [line] = [line for line in text.splitlines() if re.search(rf"(^|\s){name}(:|$)", line)]
    return sum(map(int, re.match(r"\s*\S+:([\d ]+) ", line + " ")[1].split()))


def test_a_script_that_forks_is_one_program(sonde, tmp_path):
    script = tmp_path / "nightly"
    script.write_text("#!/bin/sh\ni=0; while [ $((i += 1)) -le 146 ]; do date >/dev/null; done\n")
    script.chmod(0o755)
    sonde("collect", "system-overview", script)
    date = by(sonde, "process-name")["date"]
    assert date["Process Count"] == date["Starts"] == "146"
    assert 0 < float(date["Start-up Time"]) < float(date["CPU Time"])
    assert sonde.findings()["many-starts"].startswith("nightly started 146 processes")
    tree = sonde("report", "top-down", "-group-by", "process-tree").stdout
    [(outer, inner)] = re.findall(r"^( *)nightly .*\n( *)date .* 146 ", tree, re.M)
    assert len(inner) > len(outer)


@pytest.mark.parametrize("user", [[], NOBODY], ids=["root", "nobody"])
def test_it_agrees_with_sysstat(sonde, user):
    """sysstat's three seconds are the run, and all of the load lies within them.

    mpstat counts by ticks, so it is a fair judge only of steady work.
    """
    os.sync()
    tools = "mpstat -o JSON 3 1 >cpus & iostat -dyk -o JSON 3 1 >disks &"
    write = "dd if=/dev/zero of=out bs=1M count=40 oflag=direct"
    spin = "timeout 2.5 sh -c 'while :; do :; done'"
    with overview(sonde, *user):
        script = f"{tools} sleep 0.1; {spin} & {spin} & {write}; wait"
        subprocess.run(script, shell=True, cwd=sonde.cwd, check=True)

    def statistics(name):
        return json.loads((sonde.cwd / name).read_text())["sysstat"]["hosts"][0]["statistics"][0]

    [cpus] = statistics("cpus")["cpu-load"]
    busy_s = sum(cpus[key] for key in ("usr", "nice", "sys", "irq", "soft")) * 3 * os.cpu_count()
    assert sonde.summary()["cpu_s"] == pytest.approx(busy_s / 100, rel=0.05 + cpus["steal"] / 25)
    assert float(by(sonde, "process-name")["sh"]["CPU Time"]) > 0.9
    disk = max(statistics("disks")["disk"], key=lambda disk: disk["kB_wrtn"])
    if disk["kB_wrtn"] >= 40 << 10:
        ours = by(sonde, "device")[disk["disk_device"]]
        assert int(ours["Write Bytes"]) == pytest.approx(disk["kB_wrtn"] * 1024, rel=0.05)
    assert ("CONFIG_FTRACE" in sonde.findings().get("unavailable", "")) == bool(user)


def test_a_brief_childs_bytes_are_not_its_parents(sonde, board):
    script = "dd if=/dev/zero of=/data/$$ bs=64k count=64 conv=fsync; sleep 2.2; rm /data/$$; true"
    sonde("collect", "system-overview", *board.options_for("user"), "sh", "-c", script)
    written = storage_written(sonde)
    assert written.get("dd", 0) + written.get("[brief children of sh]", 0) >= 4 << 20
    assert written["sh"] < 1 << 20 and "sonde-agent" not in written


WRITE = "dd if=/dev/zero of=written bs=64k count=64 conv=fsync"
THREADED = f"""
import os, threading, time
def write():
    with open("own", "wb") as file:
        file.write(bytes(2 << 20))
    os.system("{WRITE}")
    print(open("/proc/thread-self/io").read(), open("/proc/self/io").read())
    time.sleep(2.2)
threading.Thread(target=write).start()
"""


@pytest.mark.parametrize(
    "command",
    [
        ["sh", "-c", f"{WRITE}; grep ^write_bytes /proc/$$/task/$$/io /proc/$$/io"],
        pytest.param(["/usr/bin/python3", "-c", THREADED], marks=pytest.mark.full),
    ],
    ids=["exits", "has threads"],
)
def test_bytes_that_may_be_a_childs_are_not_called_its_parents(sonde, command):
    output = sonde("collect", "hotspots", "-with", "system", "--", *command).stdout
    counts = list(map(int, re.findall(r"\bwrite_bytes: (\d+)", output)))
    if not any(counts):
        pytest.skip("the kernel counts no bytes for this file system")
    own, whole = counts
    written = storage_written(sonde)
    assert written.pop(os.path.basename(command[0]), 0) == pytest.approx(own, abs=1 << 20)
    assert sum(written.values()) == pytest.approx(whole - own, abs=1 << 20)


def test_a_program_that_keeps_all_cpus_busy_is_named(sonde):
    load = ["stress-ng", "--cpu", 2 * os.cpu_count(), "--timeout", 2]
    sonde("collect", "system-overview", "--", *load)
    assert re.search(r"stress-ng used.* hotspots .*-- stress", sonde.findings()["cpu-saturated"])
    waiters = [row for row in by(sonde, "thread").values() if "stress-ng-cpu" in row["Thread"]]
    # Half of them are ready at any moment.
    waited_s = sum(float(row["Run-Queue Delay"]) for row in waiters)
    assert waited_s == pytest.approx(sum(float(row["CPU Time"]) for row in waiters), rel=0.25)


def flood(port, seconds):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for _ in range(seconds * 2000):
            for _ in range(3):
                sender.sendto(bytes(500), ("127.0.0.1", port))
            time.sleep(0.0004)


@pytest.mark.full
def test_a_flood_on_an_idle_board(sonde, board):
    counts = "cat /proc/interrupts /proc/softirqs"
    before = board.run(counts)
    with overview(sonde, *board.options):
        flood(int(re.search(r"Port (\d+)", board.config.read_text())[1]), 3)
    after = board.run(counts)
    interrupts = by(sonde, "interrupt")
    card = next(name for name, row in interrupts.items() if name.startswith("virtio"))
    assert next(iter(interrupts)) == "NET_RX" and "NET_RX has" in sonde.findings()["interrupt-load"]
    by_count = sorted(interrupts, key=lambda name: -int(interrupts[name]["Interrupt Count"]))
    assert set(by_count[:2]) == {card, "NET_RX"}
    # The kernel's counts also hold the logins and the agent's upload.
    for name in card, "NET_RX":
        theirs = count_in(after, name) - count_in(before, name)
        assert 0.95 * theirs - 300 <= int(interrupts[name]["Interrupt Count"]) <= theirs
    assert series(sonde)["eth0 Received (KiB/s)"]["Highest"] > 100


def test_a_kill_for_memory_and_the_kernels_log(sonde, board):
    with overview(sonde, *board.options, "-with", "kernel-log"):
        board.run("echo 'valve stuck' >/dev/kmsg")
        hog = "echo 1000 >/proc/self/oom_score_adj; exec dd if=/dev/zero of=/dev/null bs=200M"
        board.run(hog, status=None)
    assert re.search(r"killed 1 process, first dd", sonde.findings()["out-of-memory"])
    assert "valve stuck" in sonde("export", "trace").stdout
    with overview(sonde, *board.options):
        board.run("echo 'valve stuck' >/dev/kmsg")
    assert "valve stuck" not in sonde("export", "trace").stdout


def test_a_wait_for_the_disk_has_its_kernel_stack(sonde, board):
    command = "dd if=/dev/zero of=/data/out bs=4k count=300 oflag=direct".split()
    sonde("collect", "system-overview", *board.options, "--", *command)
    stacks = sonde.stacks("-metric", "uninterruptible-time", "-filter", "process-name=dd")
    frames, _ = max(stacks, key=lambda stack: stack[1])
    assert any(name.startswith("ext4_") for name in frames), frames
    assert int(by(sonde, "device")["vda"]["Write Bytes"]) >= 300 * 4096
    assert series(sonde)["vda Latency (us)"]["Lowest"] > 0


@needs_root
def test_a_brief_writer_is_not_shown_as_having_written_nothing(sonde):
    script = f"{WRITE}; grep ^write_bytes /proc/$$/io; true"
    output = sonde("collect", "system-overview", "sh", "-c", script).stdout
    if not (size := int(re.search(r"^write_bytes: (\d+)", output, re.M)[1])):
        pytest.skip("the kernel counts no bytes for this file system")
    rows = by(sonde, "process-name")
    assert rows["dd"]["Storage Write Bytes"] == "" and rows["sh"]["Process Count"] == "1"
    writers = sonde.summary()["top_storage_writers"]
    assert size <= sum(r["Storage Write Bytes"] for r in writers if "brief" in r["Thread"])
