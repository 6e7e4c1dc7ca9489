"""Code without symbols or tables, code that has moved, and functions that a linker has folded."""

import shutil
import subprocess

import pytest

from go_program import MAGICS, TEXT, go_program
from harness import BUILD, assert_split, cross_cc, move_code, needs_root, running, strip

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
    guesses = [int(name[5:], 16) for name, *_ in resolve(bare, middles) if name[:5] == "func@"]
    starts = {addr for addr, _ in real}
    right, cut = len(set(guesses) & starts), len(set(guesses) - starts)
    print(arch, len(real), right, cut)
    assert len(real) > 500 and right > 0.8 * len(real) and cut < 0.08 * len(real)


@pytest.mark.parametrize(
    "cc, flags", [("gcc", "-O2"), ("gcc", "-Os"), ("gcc", "-O2 -fno-pic -no-pie"), ("clang", "-O2")]
)
def test_switches_pointers_and_functions_that_never_return(sonde, workload, tmp_path, cc, flags):
    program = workload("dispatch.c", *NO_TABLES, *flags.split(), cc=cc)
    sonde("collect", "hotspots", strip(program, tmp_path / "bare"))
    names = {f"func@{addr:#x}": name.split(".")[0] for addr, _, name in functions_of(program)}
    stacks = [([names.get(name, name) for name in frames], n) for frames, n in sonde.stacks()]
    for function in "by_pointer", "with_default", "interpret":
        own = [(frames, n) for frames, n in stacks if frames[-1] == function]
        assert sum(n for _, n in own) > 0.2 * sum(n for _, n in stacks), stacks
        for frames, _ in own:
            assert frames[1] == "_start" and frames[-3:-1] == ["main", "run_and_exit"], stacks


def resolve(path, addrs):
    """For each address, the fields that tests/tools/resolve.c gives for its frames."""
    questions = f"find {path} {path}\n" + "".join(f"{addr:x}\n" for addr in addrs)
    answers = subprocess.check_output(
        [BUILD / "tests/resolve"], input=questions, text=True, timeout=20
    )
    return [line.split("\t")[2:] for line in answers.splitlines() if line.startswith("frames")]


@pytest.mark.parametrize("megabytes", [2, 200])
def test_guessing_starts_keeps_to_the_limit_on_memory(sonde, tmp_path, megabytes):
    """Each byte of the filler is a function, and their list takes 24 times its size."""
    source = tmp_path / "app.c"
    source.write_text(
        '__asm__(".text; .fill 1500000, 1, 0xc3");\n'
        "int main(void) { for (volatile int i = 0; i < 50000000; i++) continue; }\n"
    )
    subprocess.run(["gcc", *NO_TABLES, "-O0", "-o", tmp_path / "app", source], check=True)
    [main] = [addr for addr, _, name in functions_of(tmp_path / "app") if name == "main"]
    sonde.env["SONDE_MEMORY_MB"] = str(30 + megabytes)
    done = sonde("collect", "hotspots", strip(tmp_path / "app", tmp_path / "bare"))
    is_named = sonde.rows()[0]["Function"] == f"func@{main:#x}"
    assert is_named == (megabytes == 200)
    assert is_named != ("may stand for several" in " ".join(done.stdout.replace("|", "").split()))


@pytest.mark.parametrize("release", MAGICS)
def test_go_tables_of_each_release_and_a_call_that_is_its_own_caller(tmp_path, release):
    (tmp_path / "good").write_bytes(go_program(release))
    outer, inner = resolve(tmp_path / "good", [TEXT + 8, TEXT + 16])
    assert (outer[0], outer[3], outer[4]) == ("main.work", "main.go", "10")
    assert (inner[0::6], inner[4::6]) == (["main.inner", "main.work"], ["20", "10"])
    (tmp_path / "bad").write_bytes(go_program(release, inlined_name=2**31, call_offset=16))
    [damaged] = resolve(tmp_path / "bad", [TEXT + 16])
    assert (damaged[0::6], damaged[4]) == (["main.work"], "0")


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


def patchelf(path):
    """To make room for the path, it moves all that follows the headers by a page."""
    if not shutil.which("patchelf"):
        pytest.skip("patchelf is not installed")
    subprocess.run(["patchelf", "--set-rpath", "/" + "x" * 300, path], check=True)
    return path


@pytest.mark.parametrize(
    "rewrite, flag",
    [(move_code, "-pie"), pytest.param(patchelf, "-no-pie", marks=pytest.mark.full)],
)
def test_a_rewritten_file_has_the_names_of_its_original(sonde, workload, tmp_path, rewrite, flag):
    program = workload("moved.c", "-O2", "-g", flag, "-Wl,--build-id")
    copy = rewrite(strip(program, tmp_path / "copy"))
    sonde("collect", "hotspots", "-search-dir", program, copy, "plain", 0.2)
    assert_spin_is_named(sonde, "copy")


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
