"""Counts by operator and by module, from a trace and a handle for each kind of op."""

from __future__ import annotations

import copy
import logging
import numbers
import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from netc.fvcore.jit_handles import ACTIVATION_HANDLES, FLOP_HANDLES, Handle, Translation, fvcore_counts
from netc.fvcore.tracing import all_names, trace

logger = logging.getLogger("netc.fvcore")

# The ops that fvcore takes to be free, and so does not list as unsupported.
FREE_OPS = frozenset(
    f"aten::{name}"
    for names in (
        "Int ScalarImplicit size to type_as detach contiguous copy_ dropout",
        "arange empty full full_like new_empty new_full new_zeros ones zeros zeros_like",
        "view reshape flatten squeeze unsqueeze unsqueeze_ expand permute transpose t roll constant_pad_nd",
        "cat stack chunk split split_with_sizes unbind narrow select slice gather index index_put_ nonzero",
        "relu relu_ clamp clamp_ max masked_fill floor floor_divide remainder eq ge gt __and__ bitwise_not",
    )
    for name in names.split()
)


@dataclass
class Results:
    counts: dict[str, Counter[str]]
    unsupported: dict[str, Counter[str]]
    uncalled: set[str]


def with_parents(name: str) -> set[str]:
    parts = name.split(".")
    return {".".join(parts[:length]) for length in range(len(parts) + 1)}


def kind_of(node: Any) -> str:
    return f"prim::PythonOp.{node.pyname()}" if node.kind() == "prim::PythonOp" else node.kind()


def checked(kind: str, answer: Any) -> Counter[str]:
    counts = {kind.split("::", 1)[-1]: answer} if isinstance(answer, numbers.Number) else answer
    if not isinstance(counts, Mapping) or not all(isinstance(count, numbers.Real) for count in counts.values()):
        raise ValueError(f"the handle of {kind} must give a number or a Counter, not {answer!r}")
    if any(getattr(count, "itemsize", 8) < 8 for count in counts.values()):
        raise ValueError(f"the handle of {kind} gave {answer!r}, whose type is narrow enough to overflow")
    # NumPy's numbers become Python's, whose sums cannot wrap.
    return Counter({name: count.item() if hasattr(count, "item") else count for name, count in counts.items()})


def chosen(mode: str, *modes: str) -> str:
    if mode not in modes:
        raise ValueError(f"the mode must be one of {', '.join(modes)}, not {mode!r}")
    return mode


class JitModelAnalysis:
    """Counts the ops that have a handle. The model is traced when a figure is first asked for."""

    _default_handles: ClassVar[Mapping[str, Handle | Translation]] = {}

    def __init__(self, model: Any, inputs: Any) -> None:
        self._model, self._inputs = model, inputs
        self._name_modules()
        self._op_handles = dict(self._default_handles)
        self._ignored_ops = set(FREE_OPS)
        self._results: Results | None = None
        self._warns_of_ops = self._warns_of_modules = True
        self._tracer_warnings, self._ancestor_mode = "no_tracer_warning", "owner"

    def total(self, module_name: str = "") -> int:
        return sum(self.by_operator(module_name).values())

    def by_operator(self, module_name: str = "") -> Counter[str]:
        return self._analyze().counts[self.canonical_module_name(module_name)]

    def by_module_and_operator(self) -> dict[str, Counter[str]]:
        return self._analyze().counts

    def by_module(self) -> Counter[str]:
        return Counter({name: sum(counts.values()) for name, counts in self._analyze().counts.items()})

    def unsupported_ops(self, module_name: str = "") -> Counter[str]:
        """How often each op ran that is neither counted nor ignored."""
        return self._analyze().unsupported[self.canonical_module_name(module_name)]

    def uncalled_modules(self) -> set[str]:
        return self._analyze().uncalled

    def set_op_handle(self, *args: str | Handle | None, **kwargs: Handle | None) -> Self:
        """Takes names and handles in turn, or as keywords. An op whose handle is None is ignored."""
        if len(args) % 2:
            raise TypeError("set_op_handle takes a handle after each name")
        pairs: list[Any] = [*kwargs.items(), *zip(args[::2], args[1::2], strict=True)]
        for kind, handle in pairs:
            # As in fvcore, None does not take away a handle that is there.
            if handle is None:
                self._ignored_ops.add(kind)
            else:
                self._op_handles[kind] = handle
        self._results = None
        return self

    def clear_op_handles(self) -> Self:
        self._op_handles, self._ignored_ops, self._results = {}, set(FREE_OPS), None
        return self

    def canonical_module_name(self, name: str) -> str:
        """A module with several names is reported under its first."""
        if name not in self._aliases:
            raise KeyError(f"the model has no module {name!r}")
        return self._aliases[name]

    def copy(self, new_model: Any = None, new_inputs: Any = None) -> Self:
        """An analysis with the same handles and settings, for another model or other inputs."""
        other = copy.copy(self)
        other._model = self._model if new_model is None else new_model
        other._inputs = self._inputs if new_inputs is None else new_inputs
        other._op_handles, other._ignored_ops = dict(self._op_handles), set(self._ignored_ops)
        other._results = None
        other._name_modules()
        return other

    def tracer_warnings(self, mode: str) -> Self:
        self._tracer_warnings = chosen(mode, "all", "no_tracer_warning", "none")
        return self

    def ancestor_mode(self, mode: str) -> Self:
        """Whether an op also counts for the modules that own its module, or for those that called it."""
        self._ancestor_mode = chosen(mode, "owner", "caller")
        self._results = None
        return self

    def unsupported_ops_warnings(self, enabled: bool) -> Self:
        self._warns_of_ops = enabled
        return self

    def uncalled_modules_warnings(self, enabled: bool) -> Self:
        self._warns_of_modules = enabled
        return self

    def _name_modules(self) -> None:
        self._first_names: dict[Any, str] = {}
        self._aliases = {name: self._first_names.setdefault(module, name) for name, module in all_names(self._model)}

    def _trace(self) -> Any:
        import torch

        with warnings.catch_warnings():
            if self._tracer_warnings != "all":
                api: Any = torch.jit
                warnings.simplefilter("ignore", Warning if self._tracer_warnings == "none" else api.TracerWarning)
            # The tracer joins scopes with slashes, which a name may hold too, so a scope is a number.
            return trace(self._model, self._inputs, {module: str(i) for i, module in enumerate(self._first_names)})

    def _counts_of(self, nodes: list[Any]) -> list[Counter[str] | None]:
        """For each node, its counts, or None if it has none."""
        counts: list[Counter[str] | None] = [None] * len(nodes)
        waiting: dict[str, list[tuple[int, str]]] = defaultdict(list)
        for i, node in enumerate(nodes):
            handle = self._op_handles.get(kind_of(node))
            if isinstance(handle, Translation):
                inputs, outputs = list(node.inputs()), list(node.outputs())
                waiting[handle.expression(inputs, outputs)].append((i, handle.name))
            elif handle is not None:
                counts[i] = checked(kind_of(node), handle(list(node.inputs()), list(node.outputs())))
        for users, count in zip(waiting.values(), fvcore_counts(list(waiting)), strict=True):
            for i, name in users:
                counts[i] = None if count is None else Counter({name: count})
        return counts

    def _is_ignored(self, kind: str) -> bool:
        is_call = kind.startswith(("prim::PythonOp", "prim::CallFunction"))
        return kind in self._ignored_ops or (kind.startswith("prim::") and not is_call)

    def _analyze(self) -> Results:
        if self._results is not None:
            return self._results
        names = list(self._first_names.values())
        results = Results({name: Counter() for name in names}, {name: Counter() for name in names}, set(names))
        graph = self._trace()
        nodes = list(graph.nodes())
        for node, counts in zip(nodes, self._counts_of(nodes), strict=True):
            callers = ["", *(names[int(scope)] for scope in node.scopeName().split("/") if scope.isdecimal())]
            owners = with_parents(callers[-1]) if self._ancestor_mode == "owner" else set(callers)
            results.uncalled -= {*callers, *owners}
            for name in owners:
                if counts is not None:
                    results.counts[name] += counts
                elif not self._is_ignored(kind_of(node)):
                    results.unsupported[name][kind_of(node)] += 1
        self._results = results
        self._warn(results)
        return results

    def _warn(self, results: Results) -> None:
        from torch import nn

        for kind, times in results.unsupported[""].items() if self._warns_of_ops else ():
            logger.warning("%s has no handle, and its %d call(s) are left out; netc.cost counts every op", kind, times)
        idle = (nn.Module.forward, nn.Identity.forward)
        missed = sorted(
            name
            for module, name in self._first_names.items()
            if name in results.uncalled and type(module).forward not in idle
        )
        if missed and self._warns_of_modules:
            logger.warning(
                "These modules were never called, so any work of theirs is their caller's: %s", ", ".join(missed)
            )


class FlopCountAnalysis(JitModelAnalysis):
    """fvcore's "flops", in which a multiply-accumulate is 1."""

    _default_handles = FLOP_HANDLES


class ActivationCountAnalysis(JitModelAnalysis):
    """The elements that convolutions and matrix products give."""

    _default_handles = ACTIVATION_HANDLES


Scaled = tuple[defaultdict[str, float], Counter[str]]


def scaled(analysis: JitModelAnalysis, handles: Mapping[str, Handle | None] | None, unit: float) -> Scaled:
    counts = analysis.set_op_handle(**(handles or {})).by_operator()
    return defaultdict(float, {name: count / unit for name, count in counts.items()}), analysis.unsupported_ops()


def flop_count(model: Any, inputs: Any, supported_ops: Mapping[str, Handle | None] | None = None) -> Scaled:
    """Billions by operator, and the unsupported ops."""
    return scaled(FlopCountAnalysis(model, inputs), supported_ops, 1e9)


def activation_count(model: Any, inputs: Any, supported_ops: Mapping[str, Handle | None] | None = None) -> Scaled:
    """Millions by operator, and the unsupported ops."""
    return scaled(ActivationCountAnalysis(model, inputs), supported_ops, 1e6)
