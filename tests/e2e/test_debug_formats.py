"""Every way to store debug data or to lay out a file gives the answers of the plain build."""

import lzma
import os
import random
import socket
import shutil
import subprocess
import urllib.request

import pytest

from harness import WORKLOADS, assert_split, strip, wait_until
from resolver import Store, instructions, resolve, run, symbols


def answers(store, addrs):
    return [store.frames(addr) for addr in addrs]


def build_two_units(root, source, command):
    """Both objects have one base name, and the interesting one comes second."""
    for unit, path in ("a", WORKLOADS / "plt.c"), ("b", WORKLOADS / source):
        (root / unit).mkdir(parents=True)
        run(*command, "-O2", "-fPIC", "-c", path, "-o", "unit.o", cwd=root / unit)
    run(command[0], "-shared", "a/unit.o", "b/unit.o", "-o", "app", cwd=root)
    return root / "app"


@pytest.mark.parametrize(
    "command, source, packer",
    [
        ("gcc -gdwarf-4", "symbols.c", "dwp"),
        ("gcc -gdwarf-5 -gz -ffunction-sections", "symbols.c", None),
        ("clang -gdwarf-4 -ffunction-sections", "symbols.c", "llvm-dwp"),
        ("clang -gdwarf-5", "symbols.cpp", "llvm-dwp"),
    ],
)
@pytest.mark.full_after(2)
def test_split_dwarf(tmp_path, command, source, packer):
    plain = build_two_units(tmp_path / "plain", source, command.split())
    built = build_two_units(tmp_path / "built", source, [*command.split(), "-gsplit-dwarf"])
    addrs = instructions(plain)[:1500:3]
    expected = resolve(plain, addrs)
    assert any(len(chain) >= 3 for chain in expected)
    assert resolve(built, addrs) == expected

    def check(*search):
        flat = tmp_path / "flat"
        flat.mkdir()
        with Store(*search) as store:
            store.find(tmp_path / "moved" / "app")
            assert (answers(store, addrs), store.warnings) == (expected, [])
            store.ask("copy", flat)
        with Store(flat) as store:
            store.find(tmp_path / "moved" / "app")
            assert (answers(store, addrs), store.warnings) == (expected, [])
        shutil.rmtree(flat)

    moved = built.parent.rename(tmp_path / "moved")
    check(moved)
    if packer:
        run(packer, "-o", tmp_path / "app.dwp", "a/unit.dwo", "b/unit.dwo", cwd=moved)
        check(moved / "app", tmp_path / "app.dwp")

    # With only another unit's file of that name, the lines remain.
    with Store(moved / "app", moved / "a") as store:
        store.find(moved / "app")
        start = symbols(plain)["main"].start
        [frame] = store.frames(start)
        assert (frame.name, frame.line) == ("main", resolve(plain, [start])[0][0].line)
        [warning] = store.warnings
        assert "unit.dwo" in warning


def test_damaged_package_still_gets_an_answer(tmp_path):
    app = build_two_units(tmp_path, "symbols.c", ["clang", "-gdwarf-5", "-gsplit-dwarf"])
    run("llvm-dwp", "-o", "app.dwp", "a/unit.dwo", "b/unit.dwo", cwd=tmp_path)
    for unit in "ab":
        shutil.rmtree(tmp_path / unit)
    original, rng = (tmp_path / "app.dwp").read_bytes(), random.Random(1)
    addrs = instructions(app)[:300:5]
    for _ in range(int(os.environ.get("SONDE_DAMAGE_ROUNDS", 30))):
        damaged = bytearray(original)
        for _ in range(8):
            # The index, the offsets and the section headers are near the two ends.
            damaged[rng.randrange(-1500, 1500)] = rng.choice([0, 255, rng.randrange(256)])
        (tmp_path / "app.dwp").write_bytes(damaged)
        with Store(app) as store:
            assert store.find(app) and all(answers(store, addrs))


def test_mini_debug_info(workload, tmp_path):
    full, mini = workload("symbols.c", "-O2", "-g"), tmp_path / "mini"
    run("objcopy", "--only-keep-debug", full, mini)
    run("objcopy", "--strip-debug", mini)
    packed, start = lzma.compress(mini.read_bytes()), symbols(full)["outer"].start
    for section, expected in (packed, "outer"), (packed[:-40], f"func@{start:#x}"):
        mini.write_bytes(section)
        run("objcopy", "-S", f"--add-section=.gnu_debugdata={mini}", full, tmp_path / "app")
        with Store(tmp_path / "app") as store:
            store.find(full)
            assert store.name(start) == expected
            assert (store.quality() == "table") == (expected == "outer")
            assert any("MiniDebugInfo" in text for text in store.warnings) == (expected != "outer")


def test_zstd_sections(workload, tmp_path):
    full = workload("symbols.c", "-O2", "-g")
    run("objcopy", "--compress-debug-sections=zstd", full, tmp_path / "app")
    assert "ZSTD" in run("readelf", "-t", tmp_path / "app")
    addrs = instructions(full)[:300]
    assert resolve(tmp_path / "app", addrs) == resolve(full, addrs)

    zstd_magic = b"\x28\xb5\x2f\xfd"
    (tmp_path / "app").write_bytes((tmp_path / "app").read_bytes().replace(zstd_magic, bytes(4)))
    with Store(tmp_path) as store:
        store.find(full)
        assert store.quality() == "table" and "damaged" in store.warnings[0]


@pytest.mark.parametrize(
    "flags",
    [
        "-Wl,-z,max-page-size=65536,-z,noseparate-code",
        "-fuse-ld=lld -Wl,-z,max-page-size=65536,--build-id=none",
        "-no-pie -Wl,--section-start=.text=0x10000120",
        "-static -DSTATIC -fuse-ld=lld -Wl,-N",
    ],
)
def test_segment_layouts(sonde, workload, tmp_path, flags):
    program = workload("split.c", "-O2", "-g", *flags.split())
    stripped = strip(program, tmp_path / "app")
    sonde("collect", "hotspots", "-search-dir", program.parent, "--", stripped, "plain", 0.4)
    assert_split(sonde.seconds(), 3)


def unused_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def server(workload, tmp_path_factory):
    """A debuginfod that has one program, as code and a debug file. Gives its URL and metrics."""
    root, port = tmp_path_factory.mktemp("served"), unused_port()
    full = workload("symbols.c", "-O2", "-g")
    strip(full, root / "app")
    run("objcopy", "--only-keep-debug", full, root / "app.debug")
    shutil.copy(workload("split.c", "-O2", "-g"), root)
    url = f"http://127.0.0.1:{port}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def metrics():
        try:
            return direct.open(f"{url}/metrics", timeout=10).read().decode()
        except OSError:
            return ""

    command = ["debuginfod", "-d", ":memory:", "-c1", "-p", str(port), "-F", root]
    loopback = workload("loopback.c", "-shared", "-fPIC", name="loopback.so")
    env = {**os.environ, "DEBUGINFOD_URLS": "", "LD_PRELOAD": str(loopback)}
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: 'scanned_files_total{source="file"} 3' in metrics())
            wait_until(lambda: 'thread_busy{role="scan"} 0' in metrics())
            assert f"00000000:{port:04X} " not in run("sh", "-c", "cat /proc/net/tcp*")
            yield url, metrics
        finally:
            process.kill()


@pytest.fixture
def use_urls(monkeypatch, tmp_path):
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(tmp_path / "downloads"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return lambda urls: monkeypatch.setenv("DEBUGINFOD_URLS", urls)


def test_debuginfod_is_asked_only_when_wanted(workload, server, use_urls, tmp_path):
    (url, metrics), full = server, workload("symbols.c", "-O2", "-g")
    stripped, start = strip(full, tmp_path / "app"), symbols(full)["outer"].start
    unknown = workload("symbols.c", "-O1")
    use_urls(url)
    with Store() as store:
        assert store.find(full, fetch=stripped) and store.quality() == "dynamic"
        assert store.ask("kernel", unknown) is None
    with Store(full, debuginfod=True) as store:
        assert store.find(full) and store.quality() == "debug"
    assert 'type="buildid"' not in metrics() and not (tmp_path / "downloads").exists()

    with Store(debuginfod=True) as store:
        assert store.find(unknown, fetch=unknown) and store.fetches == 1
        assert store.find(full, fetch=stripped) and store.fetches == 1
        assert [store.frames(start)] == resolve(full, [start]) and not store.warnings
    with Store(debuginfod=True) as store:
        assert store.ask("kernel", full) and store.frames(start)[-1].line


@pytest.mark.parametrize("urls", ["", "http://127.0.0.1:{}"])
def test_debuginfod_trouble_costs_one_warning(workload, use_urls, urls):
    use_urls(urls.format(unused_port()))
    with Store(debuginfod=True) as store:
        for program in workload("symbols.c", "-O1"), workload("symbols.c", "-O2", "-g"):
            assert store.find(program, fetch=program)
        [warning] = store.warnings
        assert "DEBUGINFOD_URLS" in warning


def test_the_debuginfod_flag(sonde, workload, server, use_urls, tmp_path):
    use_urls(server[0])
    env = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache")}
    app = strip(workload("split.c", "-O2", "-g"), tmp_path / "app")
    sonde("collect", "hotspots", app, "plain", 0.2, env=env)
    assert "sixty" not in sonde.seconds()
    sonde("finalize", "-debuginfod", env=env)
    assert "sixty" in sonde.seconds()
