"""The counting calls of `fvcore.nn`, with fvcore's figures. docs/fvcore.md describes them."""

from netc.fvcore.analysis import (
    ActivationCountAnalysis,
    FlopCountAnalysis,
    JitModelAnalysis,
    activation_count,
    flop_count,
)
from netc.fvcore.jit_handles import Handle, get_shape
from netc.fvcore.tables import flop_count_str, flop_count_table, parameter_count, parameter_count_table

__all__ = [
    "ActivationCountAnalysis",
    "FlopCountAnalysis",
    "Handle",
    "JitModelAnalysis",
    "activation_count",
    "flop_count",
    "flop_count_str",
    "flop_count_table",
    "get_shape",
    "parameter_count",
    "parameter_count_table",
]
