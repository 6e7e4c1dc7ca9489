"""-search-dir on the output of Buildroot and Yocto, built elsewhere and then moved."""

import shutil
import subprocess

import pytest

from harness import compile_workload, strip

SOURCE = """int main(void)
{
    for (volatile int i = 0; i < 60000000; i++) continue; // the %s's
}
"""


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def build(directory, owner, *flags):
    source = put(directory / "src/main.c", SOURCE % owner)
    return compile_workload(directory / "app", source, "-g", *flags)


def buildroot(output):
    """It has no build IDs, and it clears the RPATH of what it installs."""
    flags = "-Wl,--build-id=none", "-Wl,-rpath,/from/the/build"
    build(output / "build/host-app-1.0", "host", "-O1", *flags)
    put(output / "build/other-2.0/src/main.c", SOURCE % "stranger")
    installed = strip(build(output / "build/app-1.0", "target", *flags), output / "target/bin/app")
    put(installed, installed.read_bytes().replace(b"/from/the/build", bytes(15)))
    put(output / "host/bin/app", (output / "build/host-app-1.0/app").read_bytes())
    (output / "host/tuple/sysroot").mkdir(parents=True)
    (output / "staging").symlink_to(output / "host/tuple/sysroot")
    (output / "host/usr").symlink_to(".")
    return installed, "build/app-1.0/src/main.c"


def yocto(tmp):
    """With rm_work, only the packages are left. Each file is in two of their directories."""
    work, debug = tmp / "work/cortexa53-poky-linux/app/1.0", "usr/src/debug/app/1.0"
    build(tmp / "work/x86_64-linux/app-native/1.0/build", "host", "-O1")
    program = build(work / "build", "target", f"-ffile-prefix-map={work}/build=/{debug}")
    symbols = put(work / "package/usr/bin/.debug/app", "")
    subprocess.run(["objcopy", "--only-keep-debug", program, symbols], check=True)
    installed = strip(program, work / "package/usr/bin/app")
    subprocess.run(["objcopy", f"--add-gnu-debuglink={symbols}", installed], check=True)
    for package in "package", "packages-split/app-src":
        put(work / package / debug / "src/main.c", SOURCE % "target")
    put(work / "recipe-sysroot-native" / debug / "src/main.c", SOURCE % "host")
    put(work / "package/usr/src/debug/other/1.0/src/main.c", SOURCE % "stranger")
    (work / "package/loop").symlink_to("loop")
    shutil.rmtree(work / "build")
    return installed, f"work/*/app/1.0/package*/**/{debug}/src/main.c"


@pytest.mark.parametrize("layout", [buildroot, yocto])
def test_names_and_sources(sonde, tmp_path, layout):
    installed, sources = layout(tmp_path / "ci/output")
    program = shutil.copy(installed, tmp_path / "app")
    output = (tmp_path / "ci/output").rename(tmp_path / "moved")
    assert "ignoring" not in sonde("collect", "hotspots", "-search-dir", output, program).stderr
    assert sonde.rows()[0]["Function"] == "main"

    def hottest_line():
        rows = sonde.rows("-source-object", "function=main")
        return max(rows, key=lambda row: float(row["CPU Time"]))["Source"]

    assert hottest_line().endswith("the target's")
    # Another package's file of that name is never shown in its place.
    for path in list(output.glob(sources)):
        path.rename(path.with_suffix(".gone"))
    assert hottest_line() == ""
    for path in list(output.rglob("main.gone")):
        path.rename(path.with_suffix(".c"))

    sonde("archive")
    shutil.rmtree(output)
    sonde("finalize")
    assert hottest_line().endswith("the target's")


@pytest.mark.parametrize("claimed", ["/etc/board/key", "/include/../etc/board/key"])
def test_a_key_in_the_output_does_not_pass_for_a_source(sonde, tmp_path, claimed):
    put(tmp_path / "output/target/etc/board/key", "hunter2\n" * 9)
    source = put(tmp_path / "main.c", f'#line 1 "{claimed}"\n{SOURCE}')
    program = compile_workload(tmp_path / "output/app", source, "-g")
    sonde("collect", "hotspots", "-search-dir", tmp_path / "output", program)
    assert {row["Source"] for row in sonde.rows("-source-object", "function=main")} == {""}
    sonde("archive")
    assert not list(sonde.cwd.rglob("key"))
