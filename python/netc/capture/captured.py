"""Runs a forward pass under the recorder, leaves everything as it was, and loads the graph into netc."""

from __future__ import annotations

import contextlib
import ctypes
import inspect
import random
import re
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.overrides import TorchFunctionMode

from .._library import Error, Handle, UsageError, library
from .graph import Names, Node, Ref
from .nesting import Snapshot, map_tensors, named_tensors, plain_values
from .recorder import Call, Recorder, Traced, users_line
from .values import Evaluator, Layout, Source, unrecorded

Fetch = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_size_t)
SET_DATA = Tensor.data.__set__  # type: ignore[attr-defined, unused-ignore]
READ_MEMORY = {Tensor.tolist, Tensor.numpy, Tensor.__array__}
FROM_DATA = {torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor}
DIFFERENTIATE = {torch.autograd.grad, torch.autograd.backward, Tensor.backward}
SHOW = {Tensor.__repr__}
WATCHED = {SET_DATA, *SHOW, *READ_MEMORY, *FROM_DATA, *DIFFERENTIATE}


class _AroundTheDispatcher(TorchFunctionMode):  # type: ignore[misc, unused-ignore]
    """Catches the few calls that touch a tensor without an op."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self.recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func not in WATCHED:
            return func(*args, **kwargs)
        if func in READ_MEMORY:
            return self.recorder.with_values(func, *args, **kwargs)
        if func in DIFFERENTIATE:
            raise Error(f"{users_line()}: netc records a forward pass alone; cost(backward=True) adds its gradients")
        if func == SET_DATA:
            if self.recorder.slot_of(args[0]).value.learns:
                self.recorder.doubt_gradients("netc does not pass a gradient around this assignment to .data")
            return self.recorder.rebind(*args)
        if func in SHOW:
            with unrecorded():
                return func(*args, **kwargs)
        made = func(*args, **kwargs)
        if made.is_meta and not isinstance(made, Traced) and not any(made is arg for arg in args):
            return func(*args, **{**kwargs, "device": "cpu"}).to("meta")  # This way its values stay known.
        return made


@contextlib.contextmanager
def _random_state_kept() -> Iterator[None]:
    numpy = sys.modules.get("numpy.random")
    python_state, numpy_state = random.getstate(), numpy and numpy.get_state()
    with torch.random.fork_rng(range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []):
        try:
            yield
        finally:
            random.setstate(python_state)
            if numpy:
                numpy.set_state(numpy_state)


@contextlib.contextmanager
def _modules_followed(recorder: Recorder, paths: Mapping[int, str], called: set[str]) -> Iterator[None]:
    thread = threading.get_ident()

    def enter(module: Module, args: Any) -> None:
        if paths.get(id(module)) and threading.get_ident() == thread:
            recorder.modules += (paths[id(module)],)
            called.add(paths[id(module)])

    def leave(module: Module, args: Any, result: Any) -> None:
        if paths.get(id(module)) and threading.get_ident() == thread:
            recorder.modules = recorder.modules[:-1]

    with register_module_forward_pre_hook(enter), register_module_forward_hook(leave, always_call=True):
        yield


@contextlib.contextmanager
def _recording(recorder: Recorder) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        # A cast that autocast had cached would not be recorded, and one that it cached now would have no values.
        stack.callback(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled())
        torch.set_autocast_cache_enabled(False)
        # The fused paths of nn.Transformer would hide its layers.
        stack.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        torch.backends.mha.set_fastpath_enabled(False)
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        # The caller's own no_grad says nothing about the model, but one inside the forward pass does.
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        if unfused := getattr(torch.jit, "optimized_execution", None):
            stack.enter_context(unfused(False))
        stack.enter_context(torch._C._AutoDispatchBelowAutograd())
        views = torch._C.DispatchKeySet(torch._C.DispatchKey.ADInplaceOrView)
        stack.enter_context(torch._C._ExcludeDispatchKeyGuard(views))
        stack.enter_context(_AroundTheDispatcher(recorder))
        stack.enter_context(recorder)
        yield


def _declare_weights(recorder: Recorder, owner: Module) -> None:
    for kind, named in (("parameter", owner.named_parameters), ("buffer", owner.named_buffers)):
        names: dict[int, tuple[Tensor, list[str]]] = {}
        for name, tensor in named(remove_duplicate=False):
            names.setdefault(id(tensor), (tensor, []))[1].append(name)
        for tensor, (name, *aliases) in names.values():
            if torch.nn.parameter.is_lazy(tensor):
                raise Error(f"'{name}' has no shape yet: call the module once before netc does")
            entry: dict[str, Any] = {"aliases": aliases} if aliases else {}
            if kind == "parameter" and not tensor.requires_grad:
                entry["frozen"] = True
            recorder.add_source(kind, name, tensor, **entry)


def _unknown_ops_error(nodes: Sequence[Node]) -> Error:
    first: dict[str, Node] = {}
    for node in nodes:
        first.setdefault(node.entry["attributes"]["op_type"], node)
    lines = [
        f"{node.place}: netc has no rule for {name}" + (f", which '{node.module}' calls" if node.module else "")
        for name, node in first.items()
    ]
    lines.append(
        f'  hint: give it a cost: netc.set_cost("{next(iter(first))}", flops=lambda x, *rest, **options: x.numel())'
    )
    lines.append("  hint: or pass allow_unknown=True, which lists it under `uncounted`")
    return Error("\n".join(lines))


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    if isinstance(a, Tensor):
        return a.shape == b.shape and bool(((a.cpu() == b.cpu()) | (a != a).cpu() & (b != b).cpu()).all())
    if hasattr(a, "tobytes") or hasattr(b, "tobytes"):  # From NumPy.
        return type(a) is type(b) and (a.shape, a.dtype, a.tobytes()) == (b.shape, b.dtype, b.tobytes())
    return bool(a == b or a != a and b != b)


class Captured:
    """One recorded forward pass. netc reads the module's weights whenever it needs them, so they are never stale."""

    def __init__(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        if not callable(function):
            raise UsageError(f"netc records a torch.nn.Module or a function of tensors, not {type(function).__name__}")
        owner = function if isinstance(function, Module) else getattr(function, "__self__", None)
        modules = dict(owner.named_modules()) if isinstance(owner, Module) else {}
        self._name = type(owner).__name__ if modules else getattr(function, "__name__", "model").strip("<>")
        parameters = self._parameters(function)
        self._positional = [part.name for part in parameters if part.kind < part.VAR_POSITIONAL]
        self._defaults = {part.name: part.default for part in parameters if part.default is not part.empty}
        self._inputs: dict[str, tuple[str, Source]] = {}  # By their paths among the arguments.
        self._outputs: dict[str, Ref] = {}
        self._output_layouts: list[tuple[Layout, torch.device]] = []
        self.called_modules = {""}

        snapshot = Snapshot(owner, args, kwargs)
        recorder = self._recorder = Recorder(snapshot.names, finds_parameters=not modules)
        self.calls: list[Call] = recorder.calls
        self._arguments = self._named(args, kwargs)
        self._plain_values = plain_values(self._defaults | self._arguments)
        traced = self._declare_inputs()
        if isinstance(owner, Module):
            _declare_weights(recorder, owner)
        paths = {id(module): path for path, module in modules.items()}
        try:
            with _random_state_kept(), _modules_followed(recorder, paths, self.called_modules), _recording(recorder):
                given = list(traced.values())
                self._result = function(*given[: len(args)], **dict(zip(kwargs, given[len(args) :], strict=True)))
                self._declare_outputs()
        finally:
            snapshot.restore()
            recorder.finished = True
            recorder.evaluator = Evaluator()
        if recorder.place_in_other_thread:
            raise Error(
                f"{recorder.place_in_other_thread}: this runs on another thread, and netc records only the caller's"
            )
        self.gradient_doubts = recorder.gradient_doubts
        recorder.graph.prune(self._outputs)
        recorder.graph.name_rows({path: not module._modules for path, module in modules.items()})
        self._fetch = Fetch(self._copy_values)

    @staticmethod
    def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
        try:
            signature = inspect.signature(function.forward if isinstance(function, Module) else function)
        except (TypeError, ValueError):
            return []
        return list(signature.parameters.values())

    def _named(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        names = self._positional + [f"input_{position}" for position in range(len(self._positional), len(args))]
        return dict(zip(names, args, strict=False), **kwargs)

    def _declare_inputs(self) -> dict[str, Any]:
        names = Names()
        declared: dict[int, tuple[Traced, str, Source]] = {}

        def declare(path: str, tensor: Tensor) -> Traced:
            if id(tensor) not in declared:  # Code may ask whether two arguments are one tensor.
                name = names.fresh(re.sub(r"\W", "_", path))
                slot = self._recorder.add_source("input", name, tensor, gradient=tensor.requires_grad)
                assert isinstance(slot.value.origin, Source)
                declared[id(tensor)] = self._recorder.traced(slot), name, slot.value.origin
            self._inputs[path] = declared[id(tensor)][1:]
            return declared[id(tensor)][0]

        return map_tensors(self._arguments, declare)

    def _declare_outputs(self) -> None:
        names = Names()

        def declare(path: str, tensor: Tensor) -> Tensor:
            value = self._recorder.read(tensor)
            name = re.sub(r"\W", "_", path)
            self._outputs[names.fresh(name if name[:1].isalpha() else f"output_{name}".rstrip("_"))] = value.ref
            self._output_layouts.append((value.layout, value.device))
            return torch.Tensor.detach(tensor)

        # A copy, since the result may be an argument that is about to be restored.
        calls = len(self.calls)
        self._result = map_tensors(self._result, declare)
        del self.calls[calls:]
        if not self._outputs:
            raise Error(f"the forward pass of {self._name} returns no tensor")

    def _copy_values(self, context: int, name: bytes, destination: int, size: int) -> int:
        try:
            with unrecorded():
                tensor = self._recorder.sources[name.decode()].detach().cpu().resolve_conj().resolve_neg().contiguous()
                if type(tensor) is not Tensor or tensor.nbytes != size:
                    return 1
                ctypes.memmove(destination, tensor.data_ptr(), size)
        except BaseException:  # ctypes would print it and go on.
            return 1
        return 0

    def load(self, handle: Handle, allow_unknown: bool = False) -> None:
        """Makes it the handle's model."""
        graph = self._recorder.graph
        unknown = [node for node in graph.nodes if node.entry.get("op") == "unknown"]
        if unknown and not allow_unknown:
            raise _unknown_ops_error(unknown)
        vars(handle)["captured"] = self  # The library calls back for as long as the handle lives.
        load_graph = library().netc_load_graph
        load_graph.argtypes = [ctypes.c_void_p, ctypes.c_char_p, Fetch, ctypes.c_void_p]
        handle.check(handle.call(load_graph, graph.to_json(self._name, self._outputs), self._fetch, None))

    @property
    def weights(self) -> Mapping[str, Tensor]:
        """The tensors that netc reads, by their names in the graph."""
        return self._recorder.sources

    @property
    def weights_without_values(self) -> list[str]:
        """The names of those on the meta device, for which netc makes up values."""
        return [name for name, tensor in self._recorder.sources.items() if tensor.is_meta]

    def inputs(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Tensor]:
        """The graph's inputs, by name and in order, from arguments like those that were recorded."""
        arguments = self._named(args, kwargs)
        for name in arguments.keys() - self._arguments.keys():
            raise UsageError(f"the model was recorded without the argument '{name}'")
        given = dict(named_tensors(arguments))
        if given.keys() != self._inputs.keys():
            raise UsageError(f"the model takes the tensors {list(self._inputs)}, not {list(given)}")
        self._check_plain_values(plain_values(self._defaults | arguments))
        tensors: dict[Source, Tensor] = {}
        for path, (_, source) in self._inputs.items():
            tensor, recorded = given[path], source.tensor
            if (tensor.shape, tensor.dtype) != (recorded.shape, recorded.dtype):
                raise UsageError(
                    f"'{path}' was recorded as {recorded.dtype} {list(recorded.shape)}, not {tensor.dtype} "
                    f"{list(tensor.shape)}: trace the model again"
                )
            if tensor.is_meta:
                raise UsageError(f"'{path}' is on the meta device, so it has no values to run on")
            if tensors.setdefault(source, tensor) is not tensor and not _same(tensors[source], tensor):
                raise UsageError(f"'{path}' was the same tensor as '{source.name}' when the model was recorded")
        self._check_readings(tensors)
        return {
            source.name: (torch.view_as_real(tensor) if tensor.is_complex() else tensor).detach().cpu().contiguous()
            for source, tensor in tensors.items()
        }

    def _check_plain_values(self, given: Mapping[str, Any]) -> None:
        """The graph holds them as constants."""
        for path, recorded in self._plain_values.items():
            if path not in given or not _same(recorded, given[path]):
                raise UsageError(f"the model was recorded with {path}={recorded!r}: pass that, or trace it again")
        for path in given.keys() - self._plain_values.keys():
            raise UsageError(f"the model was recorded without the argument '{path}'")

    def _check_readings(self, tensors: Mapping[Source, Tensor]) -> None:
        evaluator = Evaluator(tensors)
        for reading in self._recorder.readings:
            with _random_state_kept():
                if not _same(reading.result, evaluator.result(reading.step)):
                    raise Error(
                        f"{reading.place}: the code reads a value here that differs with these inputs, so the recorded "
                        "graph does not hold for them: trace the model again"
                    )

    def outputs(self, arrays: Sequence[Any]) -> Any:
        """What the forward pass returned, from the graph's outputs in order, as tensors or NumPy arrays."""
        pending = iter(zip(arrays, self._output_layouts, strict=True))

        def rebuilt(path: str, recorded: Tensor) -> Tensor:
            array, (layout, device) = next(pending)
            tensor = torch.as_tensor(array).reshape(layout.held_shape)
            tensor = torch.view_as_complex(tensor) if layout.dtype.is_complex else tensor
            return tensor.to("cpu" if device.type == "meta" else device, layout.dtype)

        return map_tensors(self._result, rebuilt)


def capture(
    handle: Handle,
    module: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    allow_unknown: bool = False,
) -> Captured:
    """Records `module(*args, **kwargs)`, and makes it the handle's model."""
    captured = Captured(module, args, kwargs)
    captured.load(handle, allow_unknown)
    return captured
