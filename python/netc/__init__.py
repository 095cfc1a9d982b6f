"""netc tells you what a neural network costs, and proves it."""

from netc._library import CheckFailed, Error, NetcWarning, UsageError

__all__ = ["CheckFailed", "Error", "NetcWarning", "UsageError"]
