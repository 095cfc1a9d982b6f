"""What a handle is, and how the ops that fvcore counts are said in `.net`, so that libnetc can count them."""

from __future__ import annotations

import json
import math
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from netc import _library

Values = list[Any]  # Of torch._C.Value.
Handle = Callable[[Values, Values], "Counter[str] | float"]


def get_shape(value: Any) -> list[int] | None:
    """The shape of a handle's input or output, or None if that is no tensor."""
    return value.type().sizes() if value.isCompleteTensor() else None


def sizes(value: Any) -> list[int]:
    shape = get_shape(value)
    if shape is None:
        raise _library.Error(f"netc: error: the trace has no shape for a tensor of {value.node().kind()}")
    return shape


def tensor(value: Any) -> str:
    return f"weight({sizes(value)})"


def is_given(value: Any) -> str:
    return "true" if value.isCompleteTensor() else "false"


def product(op: str, operands: int) -> Callable[[Values, Values], str]:
    return lambda inputs, _: f'op("{op}")({", ".join(map(tensor, inputs[:operands]))})'


def convolution(inputs: Values, outputs: Values) -> str:
    """A trace may compute strides and groups, so this is the convolution of stride 1 that does the same work."""
    x, filters, y = sizes(inputs[0]), sizes(inputs[1]), sizes(outputs[0])
    image, features = (y, x) if inputs[6].toIValue() else (x, y)
    reach = [positions + taps - 1 for positions, taps in zip(features[2:], filters[2:], strict=True)]
    return f'op("conv{len(reach)}d")(weight({image[:2] + reach}), weight({filters}), groups={image[1] // filters[1]})'


def einsum(inputs: Values, _: Values) -> str:
    operands = ", ".join(map(tensor, inputs[1].node().inputs()))
    return f'einsum("{inputs[0].toIValue().replace(" ", "")}", {operands})'


def norm(scale: int) -> Callable[[Values, Values], str]:
    """fvcore has one rule for all norms that gather statistics, whichever axes they are over."""
    return lambda inputs, _: f"layer_norm({tensor(inputs[0])}, affine={is_given(inputs[scale])})"


def batch_norm(inputs: Values, outputs: Values) -> str:
    if inputs[5].toIValue():
        return norm(1)(inputs, outputs)
    return f"batch_norm({tensor(inputs[0])}, affine={is_given(inputs[1])})"


def resize(mode: str) -> Callable[[Values, Values], str]:
    return lambda inputs, outputs: f'interpolate({tensor(inputs[0])}, {sizes(outputs[0])[2:]}, mode="{mode}")'


def adaptive_pool(inputs: Values, outputs: Values) -> str:
    return f"adaptive_avg_pool2d(weight({([1] + sizes(inputs[0]))[-4:]}), {sizes(outputs[0])[-2:]})"


def grid_sample(inputs: Values, outputs: Values) -> str:
    """A volume is laid out as an image, since only the number of samples counts."""
    x, y = sizes(inputs[0]), sizes(outputs[0])
    return f"grid_sample(weight({x[:2] + x[-2:]}), weight({[y[0], math.prod(y[2:-1]), y[-1], 2]}))"


@dataclass(frozen=True)
class Translation:
    """A default handle. It gives an expression of `.net`, whose count is filed under `name`."""

    name: str
    expression: Callable[[Values, Values], str]


FLOP_HANDLES = {
    "aten::_convolution": Translation("conv", convolution),
    "aten::linear": Translation("linear", product("linear", 2)),
    "aten::addmm": Translation("addmm", product("addmm", 3)),
    "aten::bmm": Translation("bmm", product("bmm", 2)),
    "aten::mm": Translation("mm", product("matmul", 2)),
    "aten::matmul": Translation("matmul", product("matmul", 2)),
    "aten::einsum": Translation("einsum", einsum),
    "aten::batch_norm": Translation("batch_norm", batch_norm),
    "aten::group_norm": Translation("group_norm", norm(2)),
    "aten::layer_norm": Translation("layer_norm", norm(2)),
    "aten::instance_norm": Translation("instance_norm", norm(1)),
    "aten::upsample_nearest2d": Translation("upsample_nearest2d", resize("nearest")),
    "aten::upsample_bilinear2d": Translation("upsample_bilinear2d", resize("bilinear")),
    "aten::adaptive_avg_pool2d": Translation("adaptive_avg_pool2d", adaptive_pool),
    "aten::grid_sampler": Translation("grid_sampler", grid_sample),
}


def result_size(name: str) -> Handle:
    return lambda _, outputs: Counter({name: math.prod(sizes(outputs[0]))})


ACTIVATION_HANDLES = {
    kind: result_size(FLOP_HANDLES[kind].name)
    for kind in ("aten::_convolution", "aten::linear", "aten::addmm", "aten::bmm", "aten::matmul", "aten::einsum")
}


def fvcore_counts(expressions: Sequence[str]) -> list[int | None]:
    """What `--convention fvcore` gives for each expression, or None where it has no rule."""
    if not expressions:
        return []
    lines = [f"y = {expression} as row{i}" for i, expression in enumerate(expressions)]
    source = "net traced() {\n" + "\n".join(lines) + "\nreturn y\n}\n"
    with tempfile.NamedTemporaryFile(suffix=".net") as file:
        file.write(source.encode())
        file.flush()
        report = json.loads(_library.Handle().command([file.name, "--convention=fvcore", "--format=json"]))
    uncounted = {row["name"] for row in report["uncounted"]}
    return [None if row["name"] in uncounted else row["count"] for row in report["ops"]]
