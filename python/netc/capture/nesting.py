"""Walks the containers and objects in which arguments, outputs and a module's state hold their tensors."""

from __future__ import annotations

import copy
import enum
import operator
import sys
import types
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

import torch

from .graph import joined

ATOMS = frozenset({int, float, bool, str, bytes, type(None)})
PLAIN = (int, float, complex, str, bytes, slice, range, enum.Enum, torch.dtype)


def _has_state(kind: type) -> bool:
    """Whether its attributes are the model's business. Those of a logger or a thread are not."""
    if issubclass(kind, type | types.ModuleType) or not kind.__dictoffset__:
        return False
    return kind is types.SimpleNamespace or kind.__module__.partition(".")[0] not in sys.stdlib_module_names


def map_tensors(item: Any, change: Callable[[str, Any], Any], path: str = "", around: tuple[int, ...] = ()) -> Any:
    """Changes each tensor, which comes with its path. Whatever holds a changed one is copied."""
    if isinstance(item, torch.Tensor):
        return change(path, item)
    if type(item) in ATOMS or isinstance(item, torch.nn.Module) or id(item) in around:
        return item

    def changes(parts: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
        inside = (*around, id(item))
        mapped = ((key, part, map_tensors(part, change, joined(path, str(key)), inside)) for key, part in parts)
        return {key: new for key, old, new in mapped if new is not old}

    if isinstance(item, tuple):
        changed = changes(enumerate(item))
        parts = [changed.get(position, part) for position, part in enumerate(item)]
        return getattr(type(item), "_make", type(item))(parts) if changed else item
    if isinstance(item, list | deque | dict):
        changed = changes(item.items() if isinstance(item, dict) else enumerate(item))
        item = copy.copy(item) if changed else item
        for key, part in changed.items():
            item[key] = part
    elif _has_state(type(item)) and (changed := changes(vars(item).items())):
        item = copy.copy(item)
        vars(item).update(changed)
    return item


def named_tensors(item: Any) -> list[tuple[str, torch.Tensor]]:
    found = []

    def note(path: str, tensor: torch.Tensor) -> torch.Tensor:
        found.append((path, tensor))
        return tensor

    map_tensors(item, note)
    return found


def plain_values(item: Any, path: str = "", around: tuple[int, ...] = ()) -> dict[str, Any]:
    """Copies of the numbers, strings, types and arrays beside its tensors, by their paths."""
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(item, numpy.ndarray | numpy.generic):
        return {path: item.copy()}
    if item is None or isinstance(item, PLAIN):
        return {path: item}
    if isinstance(item, torch.Tensor | torch.nn.Module) or id(item) in around:
        return {}
    parts: Iterable[tuple[Any, Any]]
    if isinstance(item, tuple | list | deque | dict):
        parts = item.items() if isinstance(item, dict) else enumerate(item)
    else:
        parts = vars(item).items() if _has_state(type(item)) else ()
    found: dict[str, Any] = {}
    for key, part in parts:
        found |= plain_values(part, joined(path, str(key)), (*around, id(item)))
    return found


class Snapshot:
    """Remembers what every container below some objects holds, so that a forward pass leaves no trace in them."""

    def __init__(self, *roots: object) -> None:
        self.names: dict[int, str] = {}  # Of the tensors, by their id.
        self.empty: list[Any] = []
        self.filled: list[tuple[Any, list[Any], list[Any]]] = []
        seen = set()
        pending: deque[tuple[str, Any]] = deque(("", root) for root in roots)
        while pending:
            path, item = pending.popleft()
            if id(item) in seen:
                continue
            seen.add(id(item))
            if isinstance(item, torch.Tensor):
                self.names[id(item)] = path
            elif isinstance(item, dict | list | tuple | set | deque):
                self._note(path, item, pending)
            elif _has_state(type(item)):
                self._note(path, vars(item), pending)

    def _note(self, path: str, container: Any, pending: deque[tuple[str, Any]]) -> None:
        keys, parts = (list(container), list(container.values())) if isinstance(container, dict) else ([], [*container])
        if not isinstance(container, tuple):
            self.filled.append((container, keys, parts))
        for key, part in zip(keys or range(len(parts)), parts, strict=True):
            if type(part) in ATOMS:
                continue
            if isinstance(part, dict | list | set) and not part:  # Most of a module's are.
                self.empty.append(part)
            else:
                pending.append((path if key == "_modules" else joined(path, str(key)), part))

    def restore(self) -> None:
        for container in filter(None, self.empty):
            container.clear()
        for container, keys, parts in self.filled:
            now = container.values() if isinstance(container, dict) else container
            if len(now) == len(parts) and all(map(operator.is_, now, parts)):
                continue
            container.clear()
            if isinstance(container, dict):
                for key, part in zip(keys, parts, strict=True):
                    container[key] = part
            else:
                (container.update if isinstance(container, set) else container.extend)(parts)
