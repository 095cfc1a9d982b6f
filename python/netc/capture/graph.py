"""The description of a graph that `netc_load_graph` reads."""

from __future__ import annotations

import itertools
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(slots=True, eq=False)
class Node:
    entry: dict[str, Any]
    operands: Sequence[Ref | None] = ()
    module: str = ""
    optional: bool = False  # It is left out unless something reads it.
    label: str = ""  # Names its row in place of the op.
    place: str = ""  # In the user's code, for an unknown op.


class Ref(NamedTuple):
    """One result of a node."""

    node: Node
    result: int = 0


class Names:
    """Hands out names, each once."""

    def __init__(self) -> None:
        self.uses: dict[str, int] = {}

    def fresh(self, wanted: str) -> str:
        name = wanted
        while name in self.uses:
            self.uses[wanted] = self.uses.get(wanted, 0) + 1
            name = f"{wanted}_{self.uses[wanted]}"
        self.uses[name] = 0
        return name


def joined(module: str, name: str) -> str:
    return f"{module}.{name}" if module else name


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Node] = []

    def add(self, node: Node) -> Ref:
        self.nodes.append(node)
        return Ref(node)

    def prune(self, outputs: Mapping[str, Ref]) -> None:
        read = {output.node for output in outputs.values()}
        kept = []
        for node in reversed(self.nodes):
            if not node.optional or node in read:
                kept.append(node)
                read.update([operand.node for operand in node.operands if operand])
        self.nodes = kept[::-1]

    def name_rows(self, modules: Mapping[str, bool]) -> None:
        """As in .net, a layer's one op has the layer's name. `modules` tells which paths have no submodules."""
        rows = [node for node in self.nodes if "op" in node.entry]
        incidental = ("cast", "detach")
        own_rows = Counter(row.module for row in rows if row.entry["op"] not in incidental)
        numbers: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)
        for row in rows:
            op, module = row.entry["op"], row.module
            if module and modules.get(module) and own_rows[module] == 1 and op not in incidental:
                row.entry["name"] = module
            else:
                stem = joined(module, row.label or op)
                row.entry["name"] = next(name for n in numbers[stem] if (name := f"{stem}_{n}") not in modules)

    def to_json(self, name: str, outputs: Mapping[str, Ref]) -> bytes:
        positions = {node: position for position, node in enumerate(self.nodes)}

        def written(ref: Ref) -> int | list[int]:
            return [positions[ref.node], ref.result] if ref.result else positions[ref.node]

        for node in self.nodes:
            if node.operands:
                node.entry["operands"] = [operand and written(operand) for operand in node.operands]
        description = {
            "name": name,
            "nodes": [node.entry for node in self.nodes],
            "outputs": {key: written(ref) for key, ref in outputs.items()},
        }
        return json.dumps(description, separators=(",", ":"), check_circular=False).encode()
