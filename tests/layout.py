"""Checks the includes against the order of folders in docs/architecture.md, and for circles."""

import graphlib
import re
import sys
from pathlib import Path, PurePath

ROOT = Path(__file__).resolve().parent.parent
TOPS = "proto", "agent", "host", "package"
CROSSINGS = {("agent", "proto"), ("host", "proto"), ("package", "host")}


def read_ranks():
    """Each folder's row in the table. Those of one row may include each other."""
    text = (ROOT / "docs" / "architecture.md").read_text()
    section = text.split("## Folders\n")[1].split("\n## ")[0]
    return {
        folder.relative_to(ROOT): rank
        for rank, cell in enumerate(re.findall(r"^\| (`[^|]*)\|", section, re.M))
        for pattern in re.findall(r"`(.+?)`", cell)
        for folder in (ROOT.glob(pattern) if "*" in pattern else [ROOT / pattern])
        if not folder.is_file()
    }


def find_faults():
    ranks = read_ranks()
    sources = [path.relative_to(ROOT) for top in TOPS for path in (ROOT / top).rglob("*.[ch]")]
    for folder in set(ranks) ^ {source.parent for source in sources}:
        yield f"{folder} is either not in the table, or has no sources"
    modules = graphlib.TopologicalSorter()
    for source in sources:
        for name in re.findall(r'^#include "(.+)"', (ROOT / source).read_text(), re.M):
            header = PurePath(name)
            tops = source.parts[0], header.parts[0]
            is_later = ranks.get(header.parent, 0) > ranks.get(source.parent, 0)
            if is_later or (tops[0] != tops[1] and tops not in CROSSINGS):
                yield f"{source} may not include {header}"
            if header.with_suffix("") != source.with_suffix(""):
                modules.add(str(source.with_suffix("")), str(header.with_suffix("")))
    try:
        modules.prepare()
    except graphlib.CycleError as error:
        yield "these include each other: " + ", ".join(error.args[1])


if __name__ == "__main__":
    sys.exit("\n".join(sorted(find_faults())) or None)
