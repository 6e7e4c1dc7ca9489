"""The parts of the manual that are made from the code."""

import re
import subprocess

from harness import BUILD, ROOT


def test_the_vtune_tables_are_current(tmp_path):
    """To renew them: build/package/sonde-describe vtune docs/vtune.md"""
    page = (ROOT / "docs/vtune.md").read_text()
    rows = [line for line in page.splitlines(True) if "report-width" in line or "| `hs`" in line]
    assert len(rows) == 2 and page.count("<!-- table: ") == 4
    (tmp_path / "stale.md").write_text(page.replace(rows[0], "").replace(rows[1], "| stale |\n"))
    command = [BUILD / "package/sonde-describe", "vtune", tmp_path / "stale.md"]
    assert subprocess.check_output(command, text=True) == page


def test_no_message_names_a_kernel_option_that_cannot_be_set():
    hidden = re.findall(r"`(CONFIG_\w+)`.*cannot set it", (ROOT / "docs/kernel.md").read_text())
    assert len(hidden) >= 2
    for program in BUILD / "sonde", *BUILD.glob("sonde-agent-*"):
        assert not [name for name in hidden if name.encode() in program.read_bytes()], program
