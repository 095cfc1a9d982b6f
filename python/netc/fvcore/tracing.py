"""Traces a module with `torch.jit`. Handles are written for that tracer's ops and values, and no others."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any


def all_names(module: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each module under every name that it has."""
    yield name, module
    for key, child in module._modules.items():
        if child is not None:
            yield from all_names(child, f"{name}.{key}" if name else key)


@contextlib.contextmanager
def state_kept(module: Any) -> Iterator[None]:
    """In training mode, a forward pass moves running statistics and draws random numbers."""
    import torch

    def restore(owner: Any, key: str, buffer: Any, values: Any) -> None:
        owner._buffers[key] = buffer
        # Through `data`, so that a backward pass that is still to come sees no new version.
        if not buffer.is_inference():
            buffer.data.copy_(values)

    with contextlib.ExitStack() as stack:
        devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []  # type: ignore[no-untyped-call, unused-ignore]
        stack.enter_context(torch.random.fork_rng(devices=devices))
        for owner in module.modules():
            for key, buffer in owner._buffers.items():
                if owner.training and buffer is not None and not torch.nn.parameter.is_lazy(buffer):
                    stack.callback(restore, owner, key, buffer, buffer.detach().clone())
        yield


def trace(module: Any, inputs: Any, scopes: Mapping[Any, str]) -> Any:
    """The graph of one call, in which a node's scope is the path of the modules that were running."""
    import torch

    api: Any = torch

    def enter(called: Any, *_: Any) -> None:
        if state := api._C._get_tracing_state():
            state.push_scope(scopes[called])

    def leave(*_: Any) -> None:
        if state := api._C._get_tracing_state():
            state.pop_scope()

    if isinstance(module, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        module = module.module
    with state_kept(module), contextlib.ExitStack() as hooks:
        for each in module.modules():
            hooks.enter_context(each.register_forward_pre_hook(enter))
            hooks.enter_context(each.register_forward_hook(leave))
        return api.jit._get_trace_graph(module, inputs)[0]
