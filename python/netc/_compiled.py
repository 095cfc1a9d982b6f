"""A compiled model's inputs and outputs, as NumPy arrays or PyTorch tensors."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from netc._library import Handle, UsageError, c_strings, library
from netc._options import words_of


@dataclass(frozen=True)
class Port:
    """The memory of an input or an output. It lasts until the handle compiles again."""

    name: str
    dtype: str  # As NumPy and PyTorch spell it.
    shape: tuple[int, ...]
    memory: ctypes.Array[ctypes.c_char]

    def check(self, shape: Sequence[int], dtype: object, can_cast: bool) -> None:
        if tuple(shape) != self.shape or not can_cast:
            raise UsageError(
                f"netc: error: input '{self.name}' is {self.dtype}{list(self.shape)}, "
                f"but {str(dtype).removeprefix('torch.')}{list(shape)} was given"
            )

    def array(self) -> Any:
        import numpy

        return numpy.frombuffer(memoryview(self.memory), self.dtype).reshape(self.shape)

    def write_array(self, value: Any) -> None:
        import numpy

        given = numpy.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
        # Whole numbers may change their type where none changes its value.
        is_exact = given.dtype.kind in "iu" and numpy.array_equal(given, given.astype(self.dtype))
        is_real = self.dtype.startswith("float") and given.dtype.kind in "fiu"
        self.check(given.shape, given.dtype, is_exact or is_real or numpy.can_cast(given.dtype, self.dtype))
        self.array()[...] = given

    def tensor(self) -> Any:
        import torch

        dtype = getattr(torch, self.dtype)
        if len(self.memory) == 0:
            return torch.empty(self.shape, dtype=dtype, device="cpu")
        return torch.frombuffer(self.memory, dtype=dtype).reshape(self.shape)

    def write_tensor(self, value: Any) -> None:
        """Its type and shape have been checked."""
        self.tensor().copy_(value.detach().reshape(self.shape))


def ports_of(handle: Handle, find: Callable[..., Any]) -> list[Port]:
    ports = []
    for pointer in itertools.takewhile(bool, (find(handle.pointer, index) for index in itertools.count())):
        tensor = pointer.contents
        dtype = tensor.dtype.decode()
        dtype = {"f": "float", "i": "int", "u": "uint"}.get(dtype[0], dtype[0]) + dtype[1:]
        memory = (ctypes.c_char * tensor.bytes).from_address(tensor.data or 0)
        ports.append(Port(tensor.name.decode(errors="replace"), dtype, tuple(tensor.shape[: tensor.rank]), memory))
    return ports


class Compiled:
    """The handle's model as native code."""

    def __init__(self, handle: Handle, options: Mapping[str, object]) -> None:
        words = words_of(options)
        handle.check(handle.call(library().netc_compile_with, len(words), c_strings(words)))
        self.handle = handle
        self.inputs = ports_of(handle, library().netc_input)
        self.outputs = ports_of(handle, library().netc_output)

    def run(self) -> None:
        self.handle.check(self.handle.call(library().netc_run))
