"""Finds the layouts of an op's results by running it on the meta device, once for each kind of call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from .values import META, Layout, Value, instances, replaced


class Inferred(NamedTuple):
    results: Any  # As the op gives them, with a layout for each tensor.
    layouts: list[Layout]
    aliases: bool = False  # They share the memory of the first argument.


def inferred_from(results: Any, aliases: bool = False) -> Inferred:
    layouts = replaced(results, torch.Tensor, Layout.of)
    return Inferred(layouts, instances(layouts, Layout), aliases)


def _key(item: Any) -> Any:
    kind = type(item)
    if kind is Value:
        return item.layout
    if kind is list or kind is tuple:
        return tuple([_key(part) for part in item])
    return item if kind is int else (kind, item)  # 1, 1.0 and True are equal, but promote differently.


def _recurrent(function: Any, x: torch.Tensor, *args: Any) -> Any:
    """PyTorch would loop over the positions."""
    axis = int(args[-1])
    y, *states = function(x.narrow(axis, 0, 1), *args)
    return y.new_empty(*x.shape[:2], y.shape[2]), *states


def _grouped_product(function: Any, x: torch.Tensor, weights: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    """On the meta device, PyTorch takes only the types of its GPU kernel."""
    if (x.ndim, weights.ndim) != (2, 3):
        return function(x, weights, *args, **kwargs)
    return x.new_empty(x.shape[0], weights.shape[2])


SHORTCUTS: dict[str, Callable[..., Any]] = {
    "aten::lstm": _recurrent,
    "aten::gru": _recurrent,
    "aten::rnn_tanh": _recurrent,
    "aten::_grouped_mm": _grouped_product,
}


def on_meta(item: Any) -> Any:
    return replaced(item, Value, lambda value: value.layout.on_meta())


def infer(function: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Inferred:
    args, changed = on_meta((args, kwargs))
    schema = getattr(function, "_schema", None)
    is_factory = schema and any(argument.name == "device" and argument.kwarg_only for argument in schema.arguments)
    if is_factory or "device" in changed:
        changed["device"] = META
    changed.pop("pin_memory", None)
    if changed.get("generator"):
        changed["generator"] = None
    shortcut = SHORTCUTS.get(name)
    results = shortcut(function, *args, **changed) if shortcut else function(*args, **changed)
    tensors = instances(results, torch.Tensor)
    first = args[0] if args else None
    aliases = (
        bool(tensors) and isinstance(first, torch.Tensor) and tensors[0].untyped_storage() is first.untyped_storage()
    )
    return inferred_from(results, aliases)


class Shapes:
    def __init__(self) -> None:
        self.known: dict[Any, Inferred] = {}

    def infer(self, function: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Inferred:
        key = (function, _key(args), _key(list(kwargs.items())) if kwargs else None)
        inferred = self.known.get(key)
        if inferred is None:
            inferred = self.known[key] = infer(function, name, args, kwargs)
        return inferred
