#!/usr/bin/env python3
"""Holds every #include to the table of folders in docs/architecture.md, which must have no cycle."""

import graphlib
import re
import sys
from pathlib import Path

ROW = re.compile(r"^\| `([a-z_/]+)/` \|[^|]*\|([^|]*)\|$", re.MULTILINE)
INCLUDE = re.compile(r'^#include (?:"([a-z_/]+)/\w+\.h"|<(llvm)-c/)')


def read_table(text: str) -> dict[str, set[str]]:
    """The folders that each may include: those that it builds on, and all that these may include."""
    table = {folder: set(re.findall(r"[a-z_/]+", bases.lower())) for folder, bases in ROW.findall(text)}
    try:
        order = list(graphlib.TopologicalSorter(table).static_order())
    except graphlib.CycleError as error:
        sys.exit(f"docs/architecture.md: the table has a cycle: {' -> '.join(error.args[1])}")
    if unknown := set(order) - set(table) - {"llvm"}:
        sys.exit(f"docs/architecture.md: the table has no row for {', '.join(sorted(unknown))}")
    for folder in filter(table.__contains__, order):
        table[folder] = table[folder].union(*(table.get(base, ()) for base in table[folder]))
    return table


def faults(table: dict[str, set[str]], paths: list[Path]) -> list[str]:
    folders = {str(path.parent) for path in paths}
    found = [f"docs/architecture.md: {folder}/ needs a row in the table" for folder in folders - set(table)]
    found += [f"docs/architecture.md: {folder}/ has a row, but no code" for folder in set(table) - folders]
    for path in paths:
        folder = str(path.parent)
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            match = INCLUDE.match(line)
            if match and folder in table and (match[1] or match[2]) not in table[folder] | {folder}:
                found.append(f"{path}:{number}: {folder}/ does not build on {match[1] or 'LLVM'}")
    return sorted(found)


if __name__ == "__main__":
    sources = [path for top in sys.argv[1:] for path in Path(top).rglob("*.[chly]")]
    sys.exit("\n".join(faults(read_table(Path("docs/architecture.md").read_text(encoding="utf-8")), sources)) or None)
