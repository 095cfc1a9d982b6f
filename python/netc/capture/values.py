"""What is known of a tensor while a forward pass is recorded: its layout, and how to compute it if code asks."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from .._library import Error
from .graph import Ref

DTYPES = {
    torch.float32: "f32",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float64: "f64",
    torch.float8_e4m3fn: "f8",
    torch.bool: "bool",
    torch.int8: "i8",
    torch.uint8: "u8",
    torch.int16: "i16",
    torch.uint16: "u16",
    torch.int32: "i32",
    torch.uint32: "u32",
    torch.int64: "i64",
    torch.uint64: "u64",
    # In the graph, a complex tensor has a last axis of two reals.
    torch.complex64: "f32",
    torch.complex128: "f64",
}
CPU, META = torch.device("cpu"), torch.device("meta")


def dtype_name(dtype: torch.dtype) -> str:
    if dtype not in DTYPES:
        raise Error(f"netc has no element type for {dtype}")
    return DTYPES[dtype]


class Layout(NamedTuple):
    """A tensor without its values."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    dtype: torch.dtype

    @staticmethod
    def of(tensor: torch.Tensor) -> Layout:
        if tensor.layout != torch.strided or tensor.is_nested:
            raise Error(f"netc records dense tensors, not {'nested ones' if tensor.is_nested else tensor.layout}")
        return Layout(tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()), tensor.dtype)

    @property
    def held_shape(self) -> tuple[int, ...]:
        return (*self.shape, 2) if self.dtype.is_complex else self.shape

    def described(self) -> dict[str, Any]:
        return {"dtype": dtype_name(self.dtype), "shape": self.held_shape}

    def contiguous(self) -> Layout:
        strides = [1] * len(self.shape)
        for axis in range(len(strides) - 1, 0, -1):
            strides[axis - 1] = strides[axis] * max(self.shape[axis], 1)
        return Layout(self.shape, tuple(strides), 0, self.dtype)

    def on_meta(self) -> torch.Tensor:
        tensor = torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device=META)
        if not self.offset:
            return tensor
        extent = self.offset + tensor.untyped_storage().nbytes() // self.dtype.itemsize
        return tensor.new_empty(extent).as_strided(self.shape, self.strides, self.offset)


@dataclass(slots=True, eq=False)
class Step:
    """A call without side effects, whose tensor arguments are `Value`s."""

    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    order: int = field(default_factory=itertools.count().__next__)


@dataclass(slots=True, eq=False)
class Source:
    """A tensor that the forward pass did not compute."""

    name: str
    tensor: torch.Tensor


@dataclass(slots=True, eq=False)
class Value:
    """What a tensor holds at one moment. It never changes."""

    layout: Layout
    device: torch.device
    ref: Ref
    origin: Step | Source
    position: int = 0  # Among the tensors that the step gives.
    varies: bool = False  # With the inputs.
    learns: bool = False  # A gradient could flow from it, in netc's graph, to a parameter or an input.
    cut: bool = False  # But in PyTorch none does.
    requires_grad: bool = False  # What PyTorch would answer.
    detached: Value | None = None  # The same behind a `detach` node, once something needs that.

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape

    @property
    def ndim(self) -> int:
        return len(self.layout.shape)

    @property
    def dtype(self) -> torch.dtype:
        return self.layout.dtype


def replaced(item: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """An op's arguments or results, with each instance of `kind` changed."""
    if isinstance(item, kind):
        return change(item)
    if isinstance(item, list):
        return [replaced(part, kind, change) for part in item]
    if isinstance(item, tuple):
        return tuple([replaced(part, kind, change) for part in item])
    if isinstance(item, dict):
        return {key: replaced(part, kind, change) for key, part in item.items()}
    return item


def instances(item: Any, kind: type) -> list[Any]:
    found: list[Any] = []
    replaced(item, kind, found.append)
    return found


@contextmanager
def unrecorded() -> Iterator[None]:
    """Lets ops really run."""
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch(), torch._C._DisableAutocast():
        with torch.no_grad():
            yield


class NoValues(Exception):
    """Holds the name of a tensor on the meta device."""


class Evaluator:
    """Runs the steps behind a value, and no others, on real tensors."""

    def __init__(self, substitutes: Mapping[Source, torch.Tensor] | None = None) -> None:
        self.substitutes = substitutes or {}
        self.results: dict[Step, Any] = {}

    def result(self, wanted: Step) -> Any:
        needed, pending = set(), [wanted]
        while pending:
            step = pending.pop()
            if step not in needed and step not in self.results:
                needed.add(step)
                for value in instances((step.args, step.kwargs), Value):
                    if isinstance(value.origin, Step):
                        pending.append(value.origin)
                    elif self.substitutes.get(value.origin, value.origin.tensor).is_meta:
                        raise NoValues(value.origin.name)
        with unrecorded():
            for step in sorted(needed, key=lambda step: step.order):
                args, kwargs = replaced((step.args, step.kwargs), Value, self._operand)
                kwargs.pop("generator", None)  # The user's own must not advance.
                if kwargs.get("device") == META:
                    kwargs["device"] = CPU
                self.results[step] = step.function(*args, **kwargs)
        return self.results[wanted]

    def _operand(self, value: Value) -> torch.Tensor:
        if isinstance(value.origin, Step):
            return instances(self.results[value.origin], torch.Tensor)[value.position]
        tensor = self.substitutes.get(value.origin, value.origin.tensor)
        # Norms update their statistics without declaring it.
        return tensor.clone() if tensor.ndim == 1 else tensor
