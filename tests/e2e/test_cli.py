"""The command line's grammar, its errors, and result directories."""

import os
import re
import shutil
import stat
import subprocess

import pytest

from harness import BUILD, assert_split, strip


def error(sonde, *args, status):
    """The one message of a command that fails and leaves nothing behind."""
    before = sorted(sonde.cwd.rglob("*"))
    done = sonde(*args, status=status)
    assert sorted(sonde.cwd.rglob("*")) == before
    assert done.stdout == "" and done.stderr.count("\n") == 1 and done.stderr.startswith("sonde: ")
    return done.stderr


@pytest.mark.parametrize(
    "line",
    [
        "collect hotspots -r out -- echo -r",
        "-collect hotspots -result-dir=out echo -r",
        "--result-d out -c lightweight-hotspots echo -r",
        "-r out --collect=hotspots -t local echo -r",
        "collect -r out/ advanced-hotspots -no-summary=false echo -r",
    ],
)
def test_spellings(sonde, line):
    assert sonde(*line.split()).stdout.startswith("-r\nElapsed Time:")
    assert sonde.results() == ["out"]


@pytest.mark.parametrize(
    "line, expected",
    [
        ("", "sonde help"),
        ("colect hotspots true", "'collect'"),
        ("collect hotsport true", "'hotspots'"),
        ("collect hotspots -serch-dir . true", "-search-dir"),
        ("collect hotspots -knob sampling-intervall=1 true", "'sampling-interval'"),
        ("collect hotspots -knob sampling-interval=0 true", "from 0.01 to 1000"),
        ("collect hotspots -knob sampling-interval=nan true", "from 0.01 to 1000"),
        ("collect hotspots -knob stack-data true", "NAME=VALUE"),
        ("collect hotspots -re x true", "ambiguous"),
        ("collect hotspots -d soon true", "-duration takes a number"),
        ("collect hotspots -env X true", "NAME=VALUE"),
        ("collect hotspots -format csv true", "does not apply to collect"),
        ("collect hotspots -t", "needs a value"),
        ("collect hotspots", "no application"),
        ("collect", "needs a TYPE"),
        ("collect hotspots -t a -t host-launch:b true", "every -t or to none"),
        ("-collect hotspots -report summary", "two actions"),
        ("report sumary", "'summary'"),
        ("report hotspots r000hs", "-r"),
        ("report hotspots -group-by modul", "'module'"),
        ("report hotspots -filter modul=x", "'module'"),
        ("report hotspots -format spreadsheet", "text, csv, json"),
        ("report hotspots -limit 0", "whole number"),
        ("report hotspots -time-filter 2:1", "BEGIN:END"),
        ("export foldd", "'folded'"),
        ("help collect nothing", "hotspots"),
    ],
)
def test_wrong_usage(sonde, line, expected):
    assert expected in error(sonde, *line.split(), status=2)


def test_help_and_version(sonde):
    assert "collect" in sonde("help").stdout == sonde("--help").stdout
    knobs = sonde("-help", "collect", "hotspots").stdout
    assert "sampling-interval" in knobs and "-target-system" in knobs
    assert sonde("collect", "hotspots", "-h").stdout == knobs
    assert sonde("version").stdout == sonde("-version").stdout != ""
    assert "source-line" in sonde("report", "hotspots", "-group-by=?").stdout


@pytest.mark.parametrize(
    "program, expected",
    [
        ("/no/such/app", "no such file"),
        ("no-such-app", "not in PATH"),
        ("/etc/passwd", "may not be executed"),
    ],
)
def test_missing_program(sonde, anywhere, program, expected):
    message = error(sonde, "collect", "hotspots", "-q", *anywhere, "-r", "a/b/c", program, status=1)
    assert program in message and expected in message


def test_program_for_another_architecture(sonde, board, split):
    message = error(
        sonde, "collect", "hotspots", "-q", *board.options, "-upload", split, "./split", status=1
    )
    assert "not a program for aarch64" in message


def test_missing_upload(sonde):
    assert "nowhere" in error(sonde, "collect", "hotspots", "-upload", "nowhere", "true", status=1)


def test_results_count_up_and_are_never_overwritten(sonde):
    assert "no result" in error(sonde, "report", "summary", status=1)
    for status in 0, 1:
        sonde("collect", "hotspots", "sh", "-c", f"exit {status}")
    sonde("collect", "hotspots", "-r", "run@@-{at}", "sh", "-c", "exit 2")
    assert sonde.results() == ["r000hs", "r001hs", "run00-hs"]
    assert stat.S_IMODE((sonde.cwd / "r000hs").stat().st_mode) == 0o700
    assert sonde.summary()["exit_code"] == 2
    assert sonde.summary("-r", "r@@@{at}")["exit_code"] == 1
    assert sonde.summary("-r", "r000hs/")["exit_code"] == 0
    assert "already exists" in error(
        sonde, "collect", "hotspots", "-r", "r000hs", "touch", "x", status=1
    )
    assert "holds no recording" in error(sonde, "report", "summary", "-r", "/", status=1)


def test_finalize_with_symbols_found_later(sonde, split, tmp_path):
    sonde.env["XDG_CACHE_HOME"] = str(tmp_path / "own-cache")
    app = strip(split, tmp_path / "deployed" / "app")
    assert "finalize -search-dir" in " ".join(
        sonde("collect", "hotspots", app, "plain", 0.6).stdout.replace("|", "").split()
    )
    nameless = sonde.seconds()
    assert_split(nameless, 3, list(nameless)[:3])
    assert all(name.startswith("func@0x") for name in list(nameless)[:3])

    symbols = shutil.copytree(split.parent, tmp_path / "symbols")
    sonde("finalize", "-search-dir", symbols)
    for directory in symbols, app.parent, tmp_path / "own-cache":
        shutil.rmtree(directory)
    assert_split(sonde.seconds(), 3)
    assert "without losing the symbols" in sonde("finalize", status=1).stderr
    assert_split(sonde.seconds(), 3)


def test_damaged_files(sonde, split):
    sonde("collect", "hotspots", "-r", "r", split, "plain", 1)
    whole = sonde.summary()["samples"]
    profile, recording = sonde.cwd / "r" / "0.prof", sonde.cwd / "r" / "0.rec"
    os.truncate(profile, profile.stat().st_size - 1)
    assert "sonde finalize" in sonde("report", "summary", status=1).stderr
    sonde("finalize")
    assert sonde.summary()["samples"] == whole
    profile.unlink()
    os.truncate(recording, recording.stat().st_size * 2 // 3)
    summary = sonde.summary()
    assert not summary["complete"] and 0 < summary["samples"] < whole


def test_installed_tree_is_relocatable(sonde, tmp_path):
    subprocess.run(
        ["cmake", "--install", BUILD, "--prefix", tmp_path / "here"],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    (tmp_path / "here").rename(tmp_path / "there")
    (tmp_path / "link").symlink_to(tmp_path / "there" / "bin" / "sonde")
    sonde.program = tmp_path / "link"
    assert sonde("collect", "hotspots", "echo", "ran").stdout.startswith("ran\n")
    shutil.rmtree(tmp_path / "there" / "libexec")
    assert "agent" in sonde("collect", "hotspots", "true", status=1).stderr


def test_help_lists_every_knob(sonde):
    def knobs(text):
        return set(re.findall(r"^  ([a-z][\w-]+)", text.split("\nKnobs", 1)[1], re.M))

    rare = {"mem-object-size-min-thres", "analyze-openmp", "sampling-mode", "event-config"}
    for words in [], ["io"], ["memory-consumption"]:
        assert rare <= knobs(sonde("help", "collect", *words).stdout.split("\nOptions")[0])
    # It takes these from the waits that it records.
    own = sonde("help", "collect", "performance-snapshot").stdout.split("\nKnobs that")[0]
    assert knobs(own) & rare == {"analyze-openmp", "sampling-mode"} and "tracepoints" in knobs(own)
