"""Which host or target file the symbol store takes for a binary, and which it refuses."""

import os
import re
import shutil
from types import SimpleNamespace

import pytest

from harness import compile_workload
from resolver import Store, run, symbols


def make_builds(root, build_id):
    """A program, its stripped and debug-only forms, and another build of it."""
    flags = ["-g", f"-Wl,--build-id={build_id}", "-ffunction-sections", "-Wl,--gc-sections"]
    app = SimpleNamespace(
        **{
            name: root / name
            for name in ("full", "other", "stripped", "linked", "debug", "other_debug")
        }
    )
    compile_workload(app.full, "symbols.c", "-O2", *flags)
    compile_workload(app.other, "symbols.c", "-O1", *flags)
    run("strip", app.full, "-o", app.stripped)
    run("objcopy", "--only-keep-debug", app.full, app.debug)
    run("objcopy", "--only-keep-debug", app.other, app.other_debug)
    run("objcopy", f"--add-gnu-debuglink={app.debug}", app.stripped, app.linked)
    app.main = symbols(app.full)["main"].start
    return app


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    return {kind: make_builds(tmp_path_factory.mktemp(kind), kind) for kind in ("sha1", "none")}


@pytest.fixture(params=["sha1", "none"])
def app(builds, request):
    return builds[request.param]


def put(source, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, path)
    return path


def has_lines(store, app):
    frame = store.frames(app.main)[-1]
    return store.quality() == "debug" and frame.name == "main" and frame.line > 0


def test_original_is_found_under_any_name_in_an_awkward_tree(app, tmp_path):
    original = put(app.full, tmp_path / "deep" / "er" / "renamed")
    put(app.stripped, tmp_path / "app")
    put(app.other, tmp_path / "old" / "app")
    (tmp_path / "deep" / "loop").symlink_to("..")
    (tmp_path / "self").symlink_to("self")
    (tmp_path / "dangling").symlink_to("nowhere")
    os.mkfifo(tmp_path / "deep" / "app")
    (tmp_path / "script").write_text("#!/bin/sh\n" * 20)
    (tmp_path / "cut").write_bytes(app.full.read_bytes()[:2000])
    compile_workload(tmp_path / "object", "symbols.c", "-c")
    with Store(tmp_path) as store:
        assert store.find(app.stripped, fetch=app.stripped) == str(original)
        assert has_lines(store, app)
        assert (store.warnings, store.fetches) == ([], 0)


def test_other_build_of_the_same_name_is_rejected(app, tmp_path):
    wrong = put(app.other, tmp_path / "app")
    with Store(tmp_path) as store:
        assert store.find(app.stripped) is None
        assert "-search-dir" in store.error
        assert store.find(app.stripped, fetch=app.stripped)
        assert store.name(app.main) == f"func@{app.main:#x}"
        [warning] = store.warnings
        assert str(wrong) in warning


def test_missing_search_path_is_reported(app, tmp_path):
    with Store(tmp_path / "typo", app.full) as store:
        assert store.find(app.stripped) == str(app.full)
        [warning] = store.warnings
        assert "typo" in warning


def test_host_file_at_the_target_path_must_match(app, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with Store() as store:
        for path in app.other, tmp_path / "fifo", tmp_path:
            assert store.find(app.stripped, path) is None
        assert store.find(app.stripped, app.full) == str(app.full)


def test_fetched_file_is_verified_and_cached(app, tmp_path):
    cache = tmp_path / "cache"
    (tmp_path / "cut").write_bytes(app.stripped.read_bytes()[:2000])
    with Store(cache=cache) as store:
        for wrong in app.other, tmp_path / "cut", app.debug:
            assert store.find(app.stripped, fetch=wrong) is None
            assert "no longer the build" in store.error
        assert store.find(app.stripped, fetch=tmp_path / "gone") is None
        assert "gone" in store.error and not cache.exists()
        path = store.find(app.stripped, "/../../app", fetch=app.stripped)
        assert store.find(app.full, fetch=app.stripped) == path and store.fetches == 5
    [entry] = cache.iterdir()
    assert str(entry) == path and re.fullmatch(r"(hash-)?[0-9a-f]+\.elf", entry.name)
    assert (cache.stat().st_mode | entry.stat().st_mode) & 0o077 == 0
    with Store(cache=cache) as store:
        assert store.find(app.stripped) == path


def test_damaged_cache_entry_is_replaced(app, tmp_path):
    with Store(cache=tmp_path) as store:
        entry = store.find(app.stripped, fetch=app.stripped)
    shutil.copy(app.other, entry)
    with Store(cache=tmp_path) as store:
        assert store.find(app.stripped, fetch=app.full) == entry
        assert has_lines(store, app)


def test_better_host_file_replaces_the_cached_one_and_outlives_a_rebuild(app, tmp_path):
    cache, local = tmp_path / "cache", put(app.full, tmp_path / "app")
    with Store(cache=cache) as store:
        store.find(app.stripped, fetch=app.stripped)
        assert store.quality() == "dynamic"
    with Store(cache=cache) as store:
        store.find(app.stripped, local)
        local.write_bytes(app.other.read_bytes())
        assert has_lines(store, app)
    with Store(cache=cache) as store:
        store.find(app.stripped, local)
        assert has_lines(store, app)


@pytest.mark.parametrize("truncate", [False, True])
def test_search_file_overwritten_while_held(app, tmp_path, truncate):
    held = put(app.full, tmp_path / "app")
    os.utime(held, (0, 0))
    with Store(tmp_path) as store:
        store.find(app.stripped)
        held.write_bytes(b"" if truncate else app.other.read_bytes())
        [frame] = store.frames(app.main)
        assert (frame.name, frame.line, store.quality()) == ("main", 0, "table")
        [warning] = store.warnings
        assert "overwritten" in warning


def test_unusable_cache_costs_one_warning(app, tmp_path):
    (tmp_path / "file").touch()
    with Store(cache=tmp_path / "file" / "cache") as store:
        assert store.find(app.other, fetch=app.other) and store.find(app.full, fetch=app.full)
        assert has_lines(store, app)
        assert len(store.warnings) == 1


def test_cache_drops_the_least_recently_used(builds, tmp_path):
    first, second, third = builds["sha1"].full, builds["sha1"].other, builds["none"].full
    limit = sum(path.stat().st_size for path in (first, second, third)) - 1
    with Store(cache=tmp_path, cache_limit=limit) as store:
        entries = [store.find(path, fetch=path) for path in (first, second)]
    for time, entry in enumerate(entries):
        os.utime(entry, (time, time))
    (tmp_path / "foreign").write_bytes(bytes(limit))
    with Store(cache=tmp_path, cache_limit=limit) as store:
        kept = {store.find(first), store.find(third, fetch=third), str(tmp_path / "foreign")}
    assert set(map(str, tmp_path.iterdir())) == kept


def test_debug_only_file_gives_names_and_the_target_gives_code(builds, tmp_path):
    app = builds["sha1"]
    with Store(put(app.debug, tmp_path / "anything")) as store:
        assert store.find(app.stripped) is None
        assert store.find(app.stripped, fetch=app.stripped) and has_lines(store, app)


def test_debug_directory_is_searched_by_build_id(builds, tmp_path):
    app = builds["sha1"]
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", app.full))[1]
    for debug, expected in (app.debug, "debug"), (app.other_debug, "dynamic"):
        put(debug, tmp_path / ".build-id" / build_id[:2] / f"{build_id[2:]}.debug")
        with Store(debug_dir=tmp_path) as store:
            store.find(app.stripped, app.stripped)
            assert store.quality() == expected


@pytest.mark.parametrize("place", ["bin", "bin/.debug", "search/sub", "host/{}/bin"])
def test_debuglink(app, tmp_path, place):
    program = put(app.linked, tmp_path / "bin" / "app")
    put(app.debug, tmp_path / place.format(tmp_path) / "debug")
    with Store(tmp_path / "search", cache=tmp_path / "cache", debug_dir=tmp_path / "host") as store:
        store.find(app.stripped, program)
        assert has_lines(store, app)


def test_stale_debug_file_leaves_symbol_table_names(app, tmp_path):
    run("objcopy", "--strip-debug", f"--add-gnu-debuglink={app.debug}", app.full, tmp_path / "app")
    stale = put(app.other_debug, tmp_path / "debug")
    with Store(tmp_path) as store:
        store.find(app.stripped)
        assert (store.quality(), store.name(app.main)) == ("table", "main")
        [warning] = store.warnings
        assert str(stale) in warning


def test_dwz_file_is_found_and_verified(tmp_path):
    program = compile_workload(tmp_path / "bin" / "app", "symbols.cpp", "-O2", "-g", cc="g++")
    start, size = symbols(program)["main"]
    with Store(program) as store:
        store.find(program)
        expected = [store.frames(addr) for addr in range(start, start + size)]
    common = tmp_path / "sysroot" / "common"
    common.parent.mkdir()
    run(
        "dwz",
        "-m",
        common,
        "-M",
        "/usr/lib/debug/.dwz/common",
        program,
        put(program, tmp_path / "twin"),
    )
    with Store(program, common.parent) as store:
        store.find(program)
        assert [store.frames(addr) for addr in range(start, start + size)] == expected
        (tmp_path / "flat").mkdir()
        store.ask("copy", tmp_path / "flat")
    with Store(tmp_path / "flat") as store:
        store.find(program)
        assert [store.frames(addr) for addr in range(start, start + size)] == expected

    build_id = bytes.fromhex(re.search(r"Build ID: (\w+)", run("readelf", "-n", common))[1])
    common.write_bytes(common.read_bytes().replace(build_id, bytes(len(build_id))))
    with Store(program, common.parent) as store:
        store.find(program)
        assert (store.quality(), store.name(start)) == ("table", "main")
        [warning] = store.warnings
        assert "dwz" in warning


def test_debug_strings_without_an_end_are_refused(app, tmp_path):
    (tmp_path / "strings").write_text("x" * 1000)
    run(
        "objcopy",
        f"--update-section=.debug_line_str={tmp_path}/strings",
        app.full,
        tmp_path / "app",
    )
    with Store(tmp_path) as store:
        store.find(app.stripped)
        assert (store.quality(), store.name(app.main)) == ("table", "main")
        [warning] = store.warnings
        assert "damaged" in warning


def test_image_in_memory(app, tmp_path):
    (tmp_path / "text").write_text("no ELF file")
    with Store(app.full) as store:
        assert store.ask("image", tmp_path / "text") is None
        assert store.ask("image", app.stripped) and has_lines(store, app)


def test_copied_files_give_the_same_answers(app, tmp_path):
    (tmp_path / "flat").mkdir()
    with Store(app.debug) as store:
        store.find(app.stripped, fetch=app.linked)
        assert has_lines(store, app) and store.ask("copy", tmp_path / "flat")
        expected = store.frames(app.main)
        assert store.find(app.other, fetch=app.other) and store.ask("copy", tmp_path / "flat")
    assert len(list((tmp_path / "flat").iterdir())) == 3
    with Store(tmp_path / "flat") as store:
        assert store.find(app.other) and store.find(app.stripped)
        assert (store.frames(app.main), store.warnings) == (expected, [])


@pytest.mark.parametrize("form", ["--remove-section=.comment", "--only-keep-debug"])
@pytest.mark.parametrize("headers", ["", "PHDRS { all PT_LOAD; }"])
def test_kernel_is_found_by_build_id(builds, tmp_path, form, headers):
    base, script = 0xFFFFFFFF81000000, tmp_path / "script"
    script.write_text(
        f"{headers} SECTIONS {{ . = {base:#x}; .text : {{ _stext = .; *(.text*) }}"
        f"{' :all' if headers else ''} .notes : {{ *(.note.gnu.build-id) }} }}"
    )
    flags = "-O2 -g -nostdlib -static -fno-pie -mcmodel=kernel -Wl,--build-id,-e,main".split()
    kernel = compile_workload(tmp_path / "built", "symbols.c", *flags, "-T", script)
    wrong = put(builds["sha1"].full, tmp_path / "boot" / "vmlinux")
    with Store(wrong.parent) as store:
        assert store.ask("kernel", kernel) is None
        [warning] = store.warnings
        assert str(wrong) in warning
    run("objcopy", form, kernel, wrong.parent / "vmlinux-6.1")
    start, size = symbols(kernel)["outer"]
    with Store(wrong.parent) as store:
        assert store.ask("kernel", kernel) and not store.warnings
        assert store.ask("symbol", "_stext") == [str(base)]
        assert store.ask("symbol", "_stex") is None
        chains = [store.frames(addr) for addr in range(start, start + size)]
    assert ["innermost", "middle", "outer"] in [[f.name for f in c if f.line] for c in chains]


def test_unpacked_sections_are_cached_and_checked(tmp_path):
    source, program, cache = tmp_path / "big.c", tmp_path / "big", tmp_path / "cache"
    filler = "".join(f"int filler_{'x' * 200}_{i};\n" for i in range(1000))
    source.write_text(filler + "int main(void) { return 0; }\n")
    compile_workload(program, source, "-g", "-gz")

    def resolve():
        with Store(program, cache=cache) as store:
            store.find(program)
            frame = store.frames(symbols(program)["main"].start)[-1]
            assert (frame.name, frame.line, store.warnings) == ("main", 1001, [])
        [entry] = cache.glob("*.section")
        return entry, entry.stat().st_ino

    entry, first = resolve()
    assert resolve() == (entry, first)
    whole = entry.read_bytes()
    entry.write_bytes(whole.replace(b"main\0", b"evil\0"))
    assert entry.read_bytes() != whole
    resolve()
    assert entry.read_bytes() == whole


ALIASED = """static inline __attribute__((always_inline)) int inner(volatile int *p) { return *p; }
int loop_312(volatile int *p) { return inner(p) * 3; }
int loop(volatile int *p) __attribute__((alias("loop_312")));
int twin_a(int n) { return n * 77; }
int main(void) { return 0; }
"""


@pytest.mark.parametrize("cc, debug", [("gcc", "-g"), ("clang", "-g"), ("clang", "-gsplit-dwarf")])
def test_an_alias_keeps_its_lines_and_a_folded_function_has_none(tmp_path, cc, debug):
    (tmp_path / "a.c").write_text(ALIASED)
    (tmp_path / "b.c").write_text("int twin_b(int n) { return n * 77; }\n")
    for name in "ab":
        flags = "-c", "-O2", "-g", debug, "-ffunction-sections", "-fcf-protection=none"
        compile_workload(tmp_path / f"{name}.o", tmp_path / f"{name}.c", *flags, cc=cc)
    program = tmp_path / "app"
    run("clang", *tmp_path.glob("*.o"), "-fuse-ld=lld", "-Wl,--icf=all", "-o", program)
    with Store(program) as store:
        store.find(program)
        frames = store.frames(symbols(program)["loop"].start)
        assert [(frame.name, frame.line) for frame in frames] == [("inner", 1), ("loop_312", 2)]
        [frame] = store.frames(symbols(program)["twin_b"].start)
        assert (frame.name, frame.line) == ("twin_a | twin_b", 0)


@pytest.mark.parametrize("linker", ["lld", "gold"])
def test_a_function_without_debug_data_is_not_taken_for_an_alias(tmp_path, linker):
    (tmp_path / "a.c").write_text(ALIASED)
    (tmp_path / "b.c").write_text("int twin_b(int n) { return n * 77; }\n")
    for name, debug in ("a", "-g"), ("b", "-g0"):
        flags = "-c", "-O2", debug, "-ffunction-sections", "-fno-asynchronous-unwind-tables"
        compile_workload(tmp_path / f"{name}.o", tmp_path / f"{name}.c", *flags)
    objects, folded, plain = sorted(tmp_path.glob("*.o")), tmp_path / "folded", tmp_path / "plain"
    run("clang", *objects, f"-fuse-ld={linker}", "-Wl,--icf=all", "-o", folded)
    run("clang", *objects, "-fuse-ld=bfd", "-o", plain)
    with Store(folded, plain) as store:
        store.find(folded)
        [frame] = store.frames(symbols(folded)["twin_b"].start)
        assert (frame.name, frame.line) == ("twin_a | twin_b", 0)
        # GNU ld cannot fold, so there a second name is an alias.
        store.find(plain)
        assert store.frames(symbols(plain)["loop"].start)[-1].line == 2


@pytest.mark.parametrize("cc", ["gcc", "clang"])
def test_a_folded_function_may_be_weak_or_have_a_reserved_name(tmp_path, cc):
    (tmp_path / "a.c").write_text(
        """int check(int n) { return n * 77; }
        int _hash(int n) { return n * 77; }
        __attribute__((weak)) int hook(int n) { return n * 77; }
        int __check(int n) __attribute__((weak, alias("check")));
        int main(void) { return 0; }"""
    )
    flags = "-O1", "-g", "-ffunction-sections", "-fuse-ld=lld", "-Wl,--icf=all"
    program = compile_workload(tmp_path / "app", tmp_path / "a.c", *flags, cc=cc)
    with Store(program) as store:
        store.find(program)
        [frame] = store.frames(symbols(program)["check"].start)
        assert (set(frame.name.split(" | ")), frame.line) == ({"check", "_hash", "hook"}, 0)
