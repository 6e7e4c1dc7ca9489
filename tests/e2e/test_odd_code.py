"""Code without symbols or tables, code that has moved, and functions that a linker has folded."""

import subprocess

import pytest

from harness import BUILD, assert_split, cross_cc, needs_root, running, strip

NO_TABLES = ["-O2", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]


def functions_of(program):
    """As (address, size, name)."""
    listing = subprocess.check_output(["llvm-nm", "-S", "-n", "--defined-only", program], text=True)
    rows = [line.split() for line in listing.splitlines()]
    return [(int(r[0], 16), int(r[1], 16), r[3]) for r in rows if r[2] in "tTW" and int(r[1], 16)]


def assert_guessed_split(sonde, program):
    names = {f"func@{addr:#x}": name for addr, _, name in functions_of(program)}
    assert_split({names.get(key, key): value for key, value in sonde.seconds().items()}, 6)
    assert sonde.rows()[0]["Function (Full)"].endswith(" (guessed start)")


def test_functions_without_symbols_or_tables(sonde, workload, tmp_path):
    program = workload("split.c", *NO_TABLES)
    sonde("collect", "hotspots", strip(program, tmp_path / "bare"), "plain", 0.6)
    assert_guessed_split(sonde, program)


def test_the_same_on_a_board(sonde, board, workload, tmp_path):
    program = workload("split.c", *NO_TABLES, cc=cross_cc("arm64"))
    remote = board.put(strip(program, tmp_path / "bare"), "/tmp/bare")
    sonde("collect", "hotspots", *board.options, remote, "plain", 1.5)
    assert_guessed_split(sonde, program)


@pytest.mark.parametrize("arch", ["x86_64", "arm64", "i386", "riscv64", "mipsel", "s390x"])
def test_guessed_starts_against_a_c_librarys_symbols(workload, tmp_path, arch):
    program = workload("library.c", "-O2", "-static", cc=cross_cc(arch))
    bare = tmp_path / "bare"
    subprocess.run(
        ["llvm-objcopy", "-S", "-R.eh_frame", "-R.eh_frame_hdr", program, bare], check=True
    )
    real = sorted({(addr, size) for addr, size, _ in functions_of(program)})
    middles = [addr + size // 2 for addr, size in real]
    questions = f"find {bare} {bare}\n" + "".join(f"{addr:x}\n" for addr in middles)
    done = subprocess.run(
        [BUILD / "tests/resolve"], input=questions, text=True, capture_output=True
    )
    guesses = [
        int(line.split("func@")[1].split()[0], 16)
        for line in done.stdout.splitlines()
        if "func@" in line
    ]
    starts = {addr for addr, _ in real}
    right, cut = len(set(guesses) & starts), len(set(guesses) - starts)
    print(arch, len(real), right, cut)
    assert len(real) > 500 and right > 0.8 * len(real) and cut < 0.08 * len(real)


def test_busybox_has_a_row_for_each_function(sonde, board):
    script = "timeout 0.7 md5sum /dev/zero; timeout 0.7 sha256sum /dev/zero"
    sonde("collect", "hotspots", *board.options, "sh", "-c", script)
    hottest = {
        sonde.rows("-filter", f"process-name={name}", "-filter", "module=busybox")[0]["Function"]
        for name in ("md5sum", "sha256sum")
    }
    assert len(hottest) == 2


def assert_spin_is_named(sonde, module):
    hottest = sonde.rows()[0]
    assert (hottest["Function"], hottest["Module"]) == ("spin", module)
    assert "main" in max(sonde.stacks(), key=lambda stack: stack[1])[0]


@needs_root
@pytest.mark.parametrize("how", ["copied", "mapped"])
def test_code_on_anonymous_pages(sonde, workload, how):
    program = workload("moved.c", "-O2", "-g")
    sonde("collect", "hotspots", program, how, 0.2)
    assert_spin_is_named(sonde, "moved")
    with running(program, how, 100) as process:
        process.stdout.readline()
        sonde("collect", "hotspots", "-target-pid", process.pid, "-d", 0.2)
    assert_spin_is_named(sonde, "moved")


def test_code_in_an_archive(sonde, anywhere, workload, tmp_path):
    flags = "-O2", "-g", "-shared", "-fPIC", "-Wl,-e,spin", f"-Wl,--build-id=0x{id(anywhere):016x}"
    library = workload("moved.c", *flags, name="member.so")
    archive = tmp_path / "app.zip"
    archive.write_bytes(b"PK".ljust(8192, b"x") + library.read_bytes() + b"another member")
    sonde(
        "collect", "hotspots", *anywhere, workload("moved.c", "-O2", "-g"), "archive", 0.2, archive
    )
    assert_spin_is_named(sonde, "app.zip+0x2000")


@pytest.mark.parametrize("debug", ["-g", "-g0"])
def test_folded_functions_show_both_names(sonde, workload, debug):
    flags = "-O2", debug, "-ffunction-sections", "-fuse-ld=lld", "-Wl,--icf=all"
    sonde("collect", "hotspots", workload("twins.c", *flags, cc="clang"))
    assert sonde.rows()[0]["Function"] == "parse | scan"
    for name in "parse", "scan":
        assert list(sonde.seconds("-filter", f"function={name}")) == ["parse | scan"]
        assert "parse | scan" not in sonde.seconds("-filter", f"function!={name}")
    assert not sonde.rows("-filter", "function=pars")


@pytest.mark.full
@pytest.mark.parametrize("arch", ["armhf", "arm64"])
def test_the_kernels_helpers(sonde, boards, workload, arch):
    board = boards(arch)
    program = workload("kuser.c", "-O2", "-g", "-static", cc=cross_cc("armhf"))
    sonde(
        "collect",
        "hotspots",
        *board.options,
        "-search-dir",
        program,
        board.put(program, "/tmp/kuser"),
    )
    for helper in "__kuser_cmpxchg", "__kuser_cmpxchg64":
        stacks = [stack for stack in sonde.stacks() if stack[0][-1] == helper]
        assert stacks and all(frames[-2] == "swap" for frames, _ in stacks)
        assert any(frames[-3] == "main" for frames, _ in stacks)


RUST = """#define NAMED(name) __asm__(name) __attribute__((noinline))
void sort(void) NAMED("_ZN4core5slice4sort7recurse17h0123456789abcdefE");
void work(void) NAMED("_ZN3app4work17h0123456789abcdefE");
void sort(void) { for (volatile int i = 0; i < 100000000; i++) continue; }
void work(void) { sort(); __asm__(""); }
int main(void) { work(); }
"""


def test_rusts_library_is_not_user_code_and_a_source_may_have_bare_crs(sonde, tmp_path):
    source = tmp_path / "app.c"
    source.write_bytes(RUST.replace("\n", "\r").encode())
    subprocess.run(["gcc", "-O2", "-g", "-o", tmp_path / "app", source], check=True)
    sonde("collect", "hotspots", tmp_path / "app")
    assert sonde.rows("-call-stack-mode", "user-only")[0]["Function"] == "app::work"
    lines = sonde.rows("-source-object", f"function={sonde.rows()[0]['Function']}")
    hottest = max(lines, key=lambda line: float(line["CPU Time"]))
    assert hottest["Source"] == RUST.splitlines()[3]
