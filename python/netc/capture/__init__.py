"""Records one forward pass of a PyTorch module as a graph of netc's ops. docs/pytorch.md tells how.

Importing this package does not import torch; using `capture` or `Captured` does.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from .costs import set_cost

if TYPE_CHECKING:
    from .captured import Captured, capture
    from .recorder import Call

__all__ = ["Call", "Captured", "capture", "set_cost"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(".recorder" if name == "Call" else ".captured", __name__), name)
