"""The packages that cpack makes, and what they install beside the programs."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, assert_split, cross_cc, needs_root, strip, wait_until

pytestmark = pytest.mark.slow

NOBODY = 65534


@pytest.fixture(scope="module")
def packages():
    """A directory that anyone can read, with the two packages unpacked as `deb` and `tar`."""
    with tempfile.TemporaryDirectory() as name:
        place = Path(name)
        place.chmod(0o755)
        config = BUILD / "CPackConfig.cmake"
        subprocess.run(["cpack", "--config", config, "-B", place], check=True)
        subprocess.run(["dpkg-deb", "-x", *place.glob("*.deb"), place / "deb"], check=True)
        (place / "tar").mkdir()
        unpack = ["tar", "--strip-components=1", "-C", place / "tar", "-xf"]
        subprocess.run([*unpack, *place.glob("*.tar.gz")], check=True)
        yield place


def files(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()}


def test_both_hold_everything(packages):
    held = files(packages / "tar")
    assert held == files(packages / "deb/usr")
    for arch in "aarch64 arm i386 mipsel riscv64 s390x x86_64".split():
        for name in f"sonde-agent-{arch}", f"sonde-small-agent-{arch}", f"sonde-probe-{arch}.so":
            copy = packages / "tar/libexec/sonde" / name
            assert copy.read_bytes() == (BUILD / name).read_bytes()
    notices = packages / "tar/share/doc/sonde/notices"
    for library, words in {
        "musl": "Rich Felker",
        "lz4": "Yann Collet",
        "protobuf-c": "Dave Benson",
    }.items():
        assert words in (notices / library).read_text()


def test_the_deb_depends_on_each_library(packages):
    listed = subprocess.check_output(["dpkg-deb", "-f", *packages.glob("*.deb"), "Depends"])
    dynamic = subprocess.check_output(["readelf", "-d", packages / "tar/bin/sonde"], text=True)
    needed = [f"*/{name}" for name in re.findall(r"NEEDED.*\[(.+)\]", dynamic)]
    program = (packages / "tar/bin/sonde").read_bytes()
    for name in "ssh", "capstone", "sqlite3", "microhttpd", "stdc++":  # loaded on demand
        assert f"[lib{name}.so" not in dynamic
        soname = re.search(rf"lib{re.escape(name)}\.so\.\d+".encode(), program)[0]
        needed.append(f"*/{soname.decode()}")
    owners = subprocess.check_output(["dpkg", "-S", *needed], text=True)
    for pattern in needed:
        suppliers = re.findall(rf"^([^:]+).*/{re.escape(pattern[2:])}$", owners, re.M)
        assert set(suppliers) & set(listed.decode().replace(",", " ").split()), pattern
    assert len(needed) > 10


def test_the_man_page_has_all_that_help_has(packages, sonde):
    page = packages / "tar/share/man/man1/sonde.1.gz"
    done = subprocess.run(
        ["man", "--warnings", "-l", page],
        capture_output=True,
        text=True,
        env={**os.environ, "MANWIDTH": "200", "LC_ALL": "C.UTF-8"},
    )
    assert done.stderr == ""
    for words in ["collect"], ["collect", "threading"], ["report"], ["export"], ["view"]:
        terms = re.findall(r"^  (?:-\w, )?(\S+)", sonde("help", *words).stdout, re.M)
        assert terms and set(terms) <= set(done.stdout.split())


# What is typed before Tab, and what the line then is.
COMPLETIONS = {
    "sonde col": "sonde collect ",
    "sonde collect memory-c": "sonde collect memory-consumption ",
    "sonde -R top": "sonde -R top-down ",
    "sonde -r x -comm": "sonde -r x -command ",
    "sonde help export fl": "sonde help export flamegraph ",
    "sonde collect hotspots -t a:22 -no-f": "sonde collect hotspots -t a:22 -no-follow-child ",
    "sonde -c memory-consumption -k mem": "sonde -c memory-consumption -k "
    "mem-object-size-min-thres=",
    "sonde report hotspots -format=j": "sonde report hotspots -format=json ",
    "sonde report hotspots -group-by thread,mod": "sonde report hotspots -group-by thread,module ",
    "sonde report hotspots -r res": "sonde report hotspots -r result/",
    "sonde collect hotspots cat -form": "sonde collect hotspots cat -form",
    "sonde collect hotspots cat resum": "sonde collect hotspots cat resume.txt ",
}
SHELLS = {
    "bash": (
        "bash --norc",
        ". {share}/bash-completion/completions/sonde; "
        "bind -x '\"\\C-t\": echo \"$READLINE_LINE|\" >>lines; READLINE_LINE='",
    ),
    "zsh": (
        "zsh -f",
        "fpath+=({share}/zsh/vendor-completions); autoload compinit; compinit -uD; "
        "keep() {{ print -r \"$BUFFER|\" >>lines; BUFFER=; }}; zle -N keep; bindkey '^t' keep",
    ),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_completion(packages, tmp_path, shell):
    """In the real shell, on a terminal. Ctrl-T notes the line and clears it."""
    (tmp_path / "result").mkdir()
    (tmp_path / "resume.txt").touch()
    (tmp_path / "lines").touch()
    command, setup = SHELLS[shell]
    keys = setup.format(share=packages / "tar/share") + "; touch ready\n"
    with subprocess.Popen(
        ["script", "-qc", command, "/dev/null"],
        cwd=tmp_path,
        env={**os.environ, "HOME": str(tmp_path), "TERM": "xterm"},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        text=True,
    ) as terminal:
        try:
            print(keys, end="", file=terminal.stdin, flush=True)
            wait_until((tmp_path / "ready").exists)
            for count, typed in enumerate(COMPLETIONS, 1):
                print(typed + "\t\x14", end="", file=terminal.stdin, flush=True)
                wait_until(lambda: (tmp_path / "lines").read_text().count("\n") == count)
        finally:
            terminal.terminate()
    assert (tmp_path / "lines").read_text().split("|\n")[:-1] == list(COMPLETIONS.values())


@needs_root
@pytest.mark.parametrize("prefix", ["deb/usr", "tar"])
def test_an_ordinary_user_profiles_the_board(packages, prefix, board, workload, sonde, tmp_path):
    program = workload("split.c", "-O2", "-g", cc=cross_cc("arm64"))
    board.put(strip(program, tmp_path / "split"), "/tmp/packaged")
    home = Path(tempfile.mkdtemp(dir=packages))
    for path in program, board.state / "keys/id", board.state / "known_hosts":
        shutil.copy(path, home)
    config = board.config.read_text().replace(f"{board.state}/keys", str(home))
    (home / "config").write_text(config.replace(str(board.state), str(home)))
    subprocess.run(["chown", "-R", str(NOBODY), home], check=True)
    command = "collect hotspots -ssh-config config -t root@board -search-dir . -r r"
    subprocess.run(
        [packages / prefix / "bin/sonde", *command.split(), "/tmp/packaged", "plain", "1.5"],
        cwd=home,
        env={"HOME": str(home)},
        user=NOBODY,
        group=NOBODY,
        extra_groups=[],
        check=True,
    )
    # A busy emulator spends much of each function's time in its kernel.
    own = ["-call-stack-mode", "user-only", "-filter", "module=packaged"]
    assert_split(sonde.seconds("-r", home / "r", *own), 6)
