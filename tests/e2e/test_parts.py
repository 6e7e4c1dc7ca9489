"""Over a slow link only parts of binaries are fetched, and they say what the whole files say."""

import json
import os
import pty
import re
import select
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness import BUILD, ROOT, cross_cc, needs_root, strip, wait_until
from resolver import run

THROTTLE = Path(__file__).with_name("throttle.py")
HOST_LIBC = Path("/lib/x86_64-linux-gnu/libc.so.6")
HOST_LOADER = Path("/lib64/ld-linux-x86-64.so.2")
FULL = pytest.mark.full
RARER = [pytest.param(arch, marks=FULL) for arch in "armel i386 riscv64 mipsel s390x".split()]


def sysroot(arch):
    command = [ROOT / "cross" / "sysroot", arch, "glibc"]
    return Path(subprocess.check_output(command, text=True).strip())


def libc_of(arch):
    return HOST_LIBC if arch == "x86_64" else next(sysroot(arch).glob("usr/lib/*/libc.so.6"))


def compare(file, cache, *served, seed=1, count=100, target="board"):
    """What tests/tools/parts_check.c prints."""
    command = [BUILD / "tests" / "parts_check", file, cache, seed, count, *served]
    env = {**os.environ, "TARGET": target}
    lines = subprocess.check_output(list(map(str, command)), text=True, env=env).splitlines()
    pairs = (line.split(" ", 1) for line in lines)
    return {key: int(value) if value.isdigit() else value for key, value in pairs}


def check(*args, **options):
    """No rule or name may ever be wrong."""
    found = compare(*args, **options)
    assert "error" in found or found["wrong_rules"] == found["wrong_names"] == 0, found
    return found


def assert_equal_to_whole(found):
    assert found["missing_rules"] == found["missing_names"] == found["merged_names"] == 0
    assert found["gaps"] == ""


@pytest.fixture(scope="module")
def large(workload):
    """Gives a static program, which has all its symbols and 600 KB of code."""
    return lambda *flags: workload("library.c", "-O2", "-static", "-Wl,--eh-frame-hdr", *flags)


@pytest.mark.parametrize("arch", ["x86_64", "arm64", "armhf", *RARER])
@pytest.mark.full_after(1)
def test_each_c_library(tmp_path, arch):
    libc = libc_of(arch)
    first = check(libc, tmp_path, libc)
    assert first["missing_rules"] == first["missing_names"] == 0
    # Their functions have no unwind entries, and so are told apart by reading all the code.
    if arch in ("armhf", "armel", "mipsel"):
        assert first["merged_names"] > 0 and "may stand for several" in first["gaps"]
    else:
        assert_equal_to_whole(first)
    assert first["sent_bytes"] < libc.stat().st_size / 2
    assert check(libc, tmp_path, libc) == {**first, "sent_bytes": 0}

    # Without the target, other addresses are right or missing, and that is said.
    alone = check(libc, tmp_path, seed=2, count=1000)
    assert 0 < alone["missing_rules"] < 1000 and "not there to ask" in alone["gaps"]
    assert check(libc, tmp_path, libc, seed=2)["missing_rules"] == 0


def test_a_small_arm_library_is_named_as_if_whole(tmp_path):
    loader = next(sysroot("armhf").glob("usr/lib/*/ld-linux-armhf.so.3"))
    assert_equal_to_whole(check(loader, tmp_path, loader, count=500))


@pytest.mark.parametrize("form", ["symbols", "dwarf", "no_sections", "no_index", "no_build_id"])
def test_forms_of_file(tmp_path, large, form):
    flags = {
        "dwarf": ["-g"],
        "no_index": ["-Wl,--no-eh-frame-hdr"],
        "no_build_id": ["-Wl,--build-id=none"],
    }
    file = large(*flags.get(form, []))
    if form == "no_sections":
        run("llvm-objcopy", "--strip-sections", HOST_LIBC, file := tmp_path / "bare")
    found = check(file, tmp_path / "cache", file, count=200)
    assert_equal_to_whole(found)
    assert found["sent_bytes"] < file.stat().st_size / 2


def test_an_index_that_libdw_overlooks(tmp_path, workload):
    """gold puts .eh_frame_hdr after .eh_frame."""
    whole = "-Wl,--whole-archive,-Bstatic,-lz,-Bdynamic,--no-whole-archive"
    file = strip(workload("split.c", "-O2", "-fuse-ld=gold", whole), tmp_path / "app")
    assert_equal_to_whole(check(file, tmp_path / "cache", file, count=40))
    assert list((tmp_path / "cache").glob("*.parts"))


def test_large_debug_data_is_left_out_and_that_is_said(tmp_path, large):
    (tmp_path / "more").write_bytes(os.urandom(200000))
    run("objcopy", f"--add-section=.debug_more={tmp_path}/more", large("-g"), tmp_path / "app")
    run("objcopy", "--strip-debug", large("-g"), tmp_path / "plain")
    found = check(tmp_path / "plain", tmp_path / "cache", tmp_path / "app", count=10)
    assert "no source lines" in found["gaps"] and found["sent_bytes"] < 200000


@pytest.mark.parametrize("moments", [(4, 40), pytest.param((*range(2, 12), 25), marks=FULL)])
@pytest.mark.parametrize("fault, words", [([], "link broke"), (["change"], "changed")])
def test_a_fault_at_any_moment(tmp_path, fault, words, moments):
    outcomes = set()
    for requests in moments:
        found = check(HOST_LIBC, tmp_path / str(requests), HOST_LIBC, requests, *fault)
        assert words in (found.get("error") or found["gaps"])
        outcomes.add("error" in found)
        # Nothing that came with the fault has been kept.
        assert_equal_to_whole(check(HOST_LIBC, tmp_path / str(requests), HOST_LIBC))
    assert outcomes == {True, False}


def test_a_target_that_sends_only_zeros(tmp_path):
    found = check(HOST_LIBC, tmp_path, HOST_LIBC, 0, "change")
    assert_equal_to_whole(found)
    assert found["sent_bytes"] > HOST_LIBC.stat().st_size and not list(tmp_path.glob("*.parts"))


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_parts_of_another_build_are_refused(tmp_path, large, build_id):
    ran, other = (large(f"-Wl,--build-id={build_id}", level) for level in ("-O2", "-O1"))
    assert "no longer the build that ran" in check(ran, tmp_path, other)["error"]
    assert not list(tmp_path.iterdir())


def test_parts_of_two_copies_of_one_build_are_not_mixed(tmp_path, large):
    stripped = strip(large(), tmp_path / "app")
    check(stripped, tmp_path / "cache", stripped)
    assert_equal_to_whole(check(large(), tmp_path / "cache", large(), seed=2))


def test_one_target_cannot_spoil_anothers_names(tmp_path):
    """The forged file has the true one's build ID, size and date."""
    forged, cache = tmp_path / "forged", tmp_path / "cache"
    forged.write_bytes(HOST_LIBC.read_bytes().replace(b"\0__", b"\0xx").replace(b"\0get", b"\0bad"))
    shutil.copystat(HOST_LIBC, forged)
    assert compare(HOST_LIBC, cache, forged, target="liar")["wrong_names"] > 0
    assert "cannot find" in check(HOST_LIBC, cache)["error"]
    assert_equal_to_whole(check(HOST_LIBC, cache, HOST_LIBC))


def test_damaged_parts_are_fetched_again(tmp_path):
    first = check(HOST_LIBC, tmp_path, HOST_LIBC)
    [saved] = tmp_path.iterdir()
    content = saved.read_bytes()
    for damaged in content[:50000], content[:50000] + b"junk" + content[50004:], b"":
        saved.write_bytes(damaged)
        assert "cannot find" in check(HOST_LIBC, tmp_path)["error"]
        assert check(HOST_LIBC, tmp_path, HOST_LIBC) == first


class Link:
    """Limits and counts what a target sends."""

    def __init__(self, sonde, shell):
        self.sonde = sonde
        self.count = sonde.cwd.parent / "count"
        self.cache = sonde.cwd.parent / "cache"
        sonde.env["XDG_CACHE_HOME"] = str(self.cache)
        self.target = f"exec:{shell} | {sys.executable} {THROTTLE} {self.count}"
        self.command = "collect", "hotspots", "-t", self.target, "-k", "sampling-interval=10"

    def start(self, rate, *args, **options):
        return self.sonde.start(*self.command, *args, env={"BYTES_PER_S": str(rate)}, **options)

    def collect(self, rate, *args, free_bytes=0):
        """Returns the bytes that were not samples."""
        env = {"BYTES_PER_S": str(rate), "FREE_BYTES": str(free_bytes)}
        self.sonde(*self.command, *args, env=env, timeout=300)
        return self.count.stat().st_size - self.sonde.summary()["targets"][0]["stream_bytes"]

    def parts(self):
        return list(self.cache.glob("sonde/*.parts"))


def with_other_build_id(file, copy):
    """So that the host's own copy and debug files are of no use."""
    notes = subprocess.check_output(["readelf", "-n", file], text=True)
    build_id = bytes.fromhex(re.search(r"Build ID: (\w+)", notes)[1])
    copy.write_bytes(file.read_bytes().replace(build_id, build_id[::-1]))
    copy.chmod(0o755)


@pytest.fixture
def hidden(sonde, workload, tmp_path):
    """A target that has a program and its libraries at `link.app`, where the host has nothing."""
    files, mount = tmp_path / "files", tmp_path / "mount"
    mount.mkdir()
    flags = "-O2", f"-Wl,-rpath,{mount},--dynamic-linker,{mount}/ld.so"
    strip(workload("library.c", *flags), files / "app")
    with_other_build_id(HOST_LIBC, files / "libc.so.6")
    with_other_build_id(HOST_LOADER, files / "ld.so")
    script = shlex.quote(f"mount --bind {files} {mount} && exec sh")
    link = Link(sonde, f"unshare -m sh -c {script}")
    link.files, link.app = files, mount / "app"
    return link


def finalize_whole(sonde, directory):
    """With an empty cache, but for the vDSO, which only the target has."""
    for parts in Path(sonde.env["XDG_CACHE_HOME"]).glob("sonde/*.parts"):
        parts.unlink()
    sonde("finalize", "-search-dir", directory)
    assert not {"partial-binary", "no-binary"} & set(sonde.findings())
    return sorted(sonde.stacks())


def assembly(sonde, function, *args):
    options = "-source-object", f"function={function}", "-group-by", "address", "-format", "csv"
    return sonde("report", "hotspots", *options, *args)


@needs_root
def test_a_slow_link_and_then_a_fast_one(sonde, hidden):
    parts_bytes = hidden.collect(60000, hidden.app, 0.6)
    stacks = sorted(sonde.stacks())
    assert any("qsort_r" in frames and frames[0] == "app" for frames, _ in stacks)
    assert hidden.parts() and not {"partial-binary", "no-binary"} & set(sonde.findings())

    sonde("finalize")
    assert sorted(sonde.stacks()) == stacks

    # What is shown of a function is true, and it is said when that is not all.
    function = "__libc_start_main"
    partly = assembly(sonde, function)
    wholly = assembly(sonde, function, "-search-dir", hidden.files)
    assert len(partly.stdout.splitlines()) > 1 and "only parts of" not in wholly.stderr
    assert set(partly.stdout.splitlines()) <= set(wholly.stdout.splitlines())
    assert (partly.stdout != wholly.stdout) <= ("only parts of" in partly.stderr)
    # Sampled code is always shown. On x86, the bytes before a call's end may decode in two ways.
    hottest = sonde.rows("-filter", "module=libc.so.6")[0]["Function"]
    lines = assembly(sonde, hottest).stdout.splitlines()
    shown = {line for line in lines if ",,,0.000000," not in line}
    wholly = assembly(sonde, hottest, "-search-dir", hidden.files)
    assert len(shown) > 1 and shown <= set(wholly.stdout.splitlines())

    assert "only the parts that were fetched" in sonde("archive").stderr
    elsewhere = {"XDG_CACHE_HOME": str(hidden.cache / "empty")}
    sonde("finalize", env=elsewhere)
    assert sorted(sonde.stacks()) == stacks

    assert hidden.collect(1e9, hidden.app, 0.2) > 6 * parts_bytes
    libc = (hidden.files / "libc.so.6").read_bytes()
    assert libc in [file.read_bytes() for file in hidden.cache.glob("sonde/*.elf")]

    shutil.rmtree(sonde.cwd / sonde.results()[1])
    shutil.rmtree(sonde.cwd / sonde.results()[0] / "binaries")
    assert finalize_whole(sonde, hidden.files) == stacks


@FULL
@needs_root
@pytest.mark.parametrize("is_in_place", [True, False])
def test_a_library_is_replaced_while_it_is_fetched(sonde, hidden, tmp_path, is_in_place):
    """The new one has the same size and date. The agent holds the old one if it is only renamed."""
    libc, new, old = hidden.files / "libc.so.6", hidden.files / "new", tmp_path / "old"
    shutil.copytree(hidden.files, old)
    new.write_bytes(HOST_LIBC.read_bytes().replace(b"qsort", b"wrong"))
    shutil.copystat(libc, new)
    process = hidden.start(11000, "sh", "-c", f"{hidden.app} 0.4; echo ended")
    assert process.stdout.readline() == "ended\n"
    wait_until(lambda: hidden.count.stat().st_size > 35000)
    (shutil.copy2 if is_in_place else os.rename)(new, libc)
    assert process.wait(60) == 0
    stacks = sorted(sonde.stacks())
    if is_in_place:
        assert re.search("libc.so.6.*changed on the target", sonde.findings()["no-binary"])
        assert "wrong" not in str(stacks)
    else:
        assert "qsort_r" in str(stacks) and finalize_whole(sonde, old) == stacks


@FULL
@needs_root
def test_ctrl_c_skips_the_rest(sonde, hidden):
    process = hidden.start(11000, "sh", "-c", f"{hidden.app} 0.4; echo ended")
    assert process.stdout.readline() == "ended\n"
    wait_until(lambda: hidden.count.stat().st_size > 35000)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 0 and hidden.count.stat().st_size < 80000
    missing = [f["text"] for f in sonde.summary()["findings"] if f["id"] == "no-binary"]
    assert any(re.search("libc.so.6: interrupted", text) for text in missing), missing


@FULL
@needs_root
def test_an_archive_has_the_parts_of_each_target(sonde, hidden):
    hidden.collect(60000, "-t", hidden.target + "2", hidden.app, 0.6)
    stacks = sorted(sonde.stacks())
    assert "qsort_r" in str(stacks) and not {"partial-binary", "no-binary"} & set(sonde.findings())
    sonde("archive")
    archived = sonde.cwd.glob("*/binaries/*.parts")
    assert {file.name for file in archived} == {file.name for file in hidden.parts()}
    assert len({file.suffixes[0] for file in hidden.parts()}) == 2
    sonde("finalize", env={"XDG_CACHE_HOME": str(hidden.cache / "empty")})
    assert sorted(sonde.stacks()) == stacks


@FULL
@needs_root
def test_the_time_left_is_shown(hidden):
    master, slave = pty.openpty()
    process = hidden.start(11000, hidden.app, 0.2, stderr=slave)
    pattern = rb"finalizing: [\d.]+ \w+ of ([\d.]+ \w+), about (\d+) s left"
    transfers = {}
    while process.poll() is None:
        shown = os.read(master, 4096) if select.select([master], [], [], 0.05)[0] else b""
        for total, left_s in re.findall(pattern, shown):
            transfers.setdefault(total, []).append((time.monotonic(), int(left_s)))
    os.close(master), os.close(slave)
    estimates = max(transfers.values(), key=len)
    assert process.returncode == 0 and len(estimates) > 5
    # Some tables pack twice as well as others. The line is drawn only as chunks arrive.
    for shown_s, left_s in estimates:
        true_s = estimates[-1][0] - shown_s
        assert true_s / 2 <= left_s <= 2 * true_s + 2, estimates


@needs_root
def test_a_link_that_breaks_among_the_parts(sonde, hidden):
    """The cache has only what a run needed that never left main()."""
    # With that knob the host finds all frames.
    hidden.collect(1e9, "-knob", "stack-data=full", hidden.app, 0.6)
    whole = sorted(sonde.stacks())
    libc = hidden.files / "libc.so.6"
    [cached] = [f for f in hidden.cache.glob("sonde/*") if f.stat().st_size == libc.stat().st_size]
    cached.unlink()
    check(libc, hidden.cache / "sonde", libc, count=1, target=hidden.target)
    assert "without losing" in sonde("finalize", status=1).stderr
    (sonde.cwd / sonde.results()[0] / "0.prof").unlink()
    sonde("finalize")
    assert re.search("libc.so.6.*stacks end early", sonde.findings()["partial-binary"])
    # Each stack is the inner end of a true one.
    ends = {tuple(frames[i:]) for frames, _ in whole for i in range(len(frames))}
    for frames, _ in sonde.stacks():
        inner = frames[2:] if frames[1] == "[truncated]" else frames
        assert tuple(inner[inner[0] == "[not fetched]" :]) in ends | {()}, frames
    assert any("[truncated]" in frames for frames, _ in sonde.stacks())


@FULL
@pytest.mark.slow
@needs_root
def test_parts_against_whole_files(sonde, hidden):
    """A link that passes its first bytes at once is taken for a fast one."""
    costs = {}
    for way, free_bytes in ("parts", 0), ("parts again", 0), ("whole", 16000):
        began_s = time.monotonic()
        sent_bytes = hidden.collect(11000, hidden.app, 10, free_bytes=free_bytes)
        costs[way] = sent_bytes, round(time.monotonic() - began_s, 1)
        assert not {"partial-binary", "no-binary"} & set(sonde.findings())
    print("\nbytes and seconds:", costs)
    assert 4 * costs["parts again"][0] < costs["parts"][0] < costs["whole"][0] / 6


@FULL
@pytest.mark.parametrize("arch", ["arm64", "armhf"])
@pytest.mark.alone
def test_a_serial_line_to_a_board(sonde, boards, workload, tmp_path, arch):
    board = boards(arch)
    program = workload("library.c", "-O2", "-Wl,--build-id", cc=cross_cc(arch))
    app = board.put(strip(program, tmp_path / "app"), "/usr/bin/app")
    link = Link(sonde, f"ssh -F {board.config} board sh")
    first, second = link.collect(11000, app, 10), link.collect(11000, app, 10)
    print(f"\n{arch}: {first} bytes, then {second}")
    assert 4 * second < first < (150000 if arch == "arm64" else 300000)
    stacks, findings, merged = sorted(sonde.stacks()), sonde.findings(), without_addresses(sonde)
    whole = finalize_whole(sonde, sysroot(arch))
    if arch == "arm64":
        assert stacks == whole and "partial-binary" not in findings
    else:
        assert "may stand for several" in findings["partial-binary"]
        assert merged == without_addresses(sonde)


def without_addresses(sonde):
    """Nanoseconds by stack. The folded export rounds each stack, so its sums would differ."""
    totals = {}

    def add(row, frames):
        frames = (*frames, re.sub("func@0x[0-9a-f]+", "func", row["Function Stack"]))
        if row["CPU Time:Self"]:
            totals[frames] = totals.get(frames, 0) + round(row["CPU Time:Self"] * 1e9)
        for child in row.get("children", []):
            add(child, frames)

    for root in json.loads(sonde("report", "top-down", "-format", "json").stdout):
        add(root, ())
    return totals
