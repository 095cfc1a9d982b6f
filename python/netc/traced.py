"""A PyTorch module as a model. Importing this imports torch."""

from __future__ import annotations

import ctypes
import itertools
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from netc._compiled import Compiled
from netc._library import Error, Handle, warn
from netc._options import words_of
from netc.capture import capture
from netc.model import Model
from netc.report import Report

BACKWARD_OPTIONS = ("backward", "optimizer", "loss", "grad_input")


def checksum(tensor: torch.Tensor) -> int:
    if tensor.is_meta or tensor.numel() == 0:
        return 0
    tensor = tensor.detach().cpu().contiguous()
    return zlib.crc32(memoryview((ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr())))


class TracedModel(Model):
    """One recorded forward pass, with the module's own weights."""

    def __init__(
        self, module: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], allow_unknown: bool
    ) -> None:
        super().__init__(Handle())
        self._module = getattr(module, "__self__", module)
        self._captured = capture(self._handle, module, args, kwargs, allow_unknown)
        self._weights = self._current_weights()
        self._compiled_weights: list[int] = []

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        """Takes the arguments of `forward`, in the shapes that were traced, and gives what it gives."""
        with self._lock:
            inputs = self._captured.inputs(args, kwargs)
            # Compiling packs a copy of the weights, and PyTorch keeps no record of a change through `.data`.
            if self._compiled and self._compiled_weights != self._checksums():
                self._compiled = None
            code = self._code()
            for port in code.inputs:
                port.write_tensor(inputs[port.name])
            code.run()
            return self._captured.outputs([port.tensor().clone() for port in code.outputs])

    def _report(self, mode: str, options: Mapping[str, object], needs_weights: bool) -> Report:
        if mode == "--train" or any(options.get(key) for key in BACKWARD_OPTIONS):
            for reason, place in self._captured.gradient_doubts.items():
                warn(f"{place}: warning: {reason}, so the backward pass may differ from PyTorch's")
        return super()._report(mode, options, needs_weights)

    def _current_weights(self) -> dict[str, torch.Tensor]:
        if not isinstance(self._module, torch.nn.Module):
            return {}
        return dict(itertools.chain(self._module.named_parameters(), self._module.named_buffers()))

    def _require_the_same_weights(self) -> None:
        current = self._current_weights()
        for name, tensor in self._weights.items():
            if current.get(name) is not tensor:
                raise Error(f"netc: error: the module's '{name}' has been replaced: trace the module again")

    def _checksums(self) -> list[int]:
        self._require_the_same_weights()
        return [checksum(tensor) for tensor in self._captured.weights.values()]

    def _compile(self, options: Mapping[str, object]) -> Compiled:
        absent = self._captured.weights_without_values
        if absent and not options.get("weights"):
            raise Error(
                f"netc: error: '{absent[0]}' is on the meta device, so it has no values to run with\n"
                "  hint: model.compile(weights=FILE) reads them from a file"
            )
        self._compiled_weights = self._checksums()
        return Compiled(self._handle, options)

    def _words(self, options: Mapping[str, object], needs_weights: bool) -> list[str]:
        if needs_weights:
            self._require_the_same_weights()
        return words_of(options)

    def __repr__(self) -> str:
        return f"<netc.Model of {getattr(self._module, '__name__', type(self._module).__name__)}>"
