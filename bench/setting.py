"""What every benchmark works with: the built netc, a folder for models, and tables to print."""

import json
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Setting:
    build: Path
    scratch: Path
    only: str
    threads: tuple[int, ...]
    seconds: float  # For each contestant of one contest.

    @property
    def netc(self) -> str:
        return str(self.build / "bin" / "netc")

    @property
    def library(self) -> str:
        return str((self.build / "lib" / "libnetc.so").resolve())

    def wants(self, name: str) -> bool:
        return re.search(self.only, name) is not None

    def call(self, *arguments: object) -> str:
        command = [self.netc, *map(str, arguments)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def report(self, *arguments: object) -> Any:
        return json.loads(self.call(*arguments, "--format", "json"))

    def write_model(self, name: str, source: str) -> Path:
        path = self.scratch / f"{name}.net"
        path.write_text(source)
        return path

    def export(self, model: str, *arguments: object) -> Path:
        path = self.scratch / "exported.onnx"
        command = [self.netc, "--emit", "onnx", model, *map(str, arguments), "-o", str(path)]
        # The weights are random on purpose, so the warning would only break up the table.
        done = subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False)
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
        return path


def heading(title: str, columns: Sequence[str]) -> None:
    """Starts a table in Markdown, as the docs hold it."""
    print(f"\n## {title}\n")
    row(*columns)
    print("|---|" + "--:|" * (len(columns) - 1), flush=True)


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def verdict(claim: str, holds: bool) -> bool:
    print(f"\n{'met' if holds else 'MISSED'}: {claim}", flush=True)
    return holds
