"""netc tells you what a neural network costs, and proves it.

report = netc.cost(module, x)            # a PyTorch module, and the arguments of its forward
model = netc.load("resnet50", batch=8)   # or any model that the command takes
model.cost(device="h100"), model.time(), model.validate(), model.run(x)
"""

from netc._library import CheckFailed, Error, NetcWarning, UsageError, library
from netc.capture import set_cost
from netc.model import Model, cost, load, trace
from netc.report import Figures, Report

__all__ = [
    "CheckFailed",
    "Error",
    "Figures",
    "Model",
    "NetcWarning",
    "Report",
    "UsageError",
    "cost",
    "load",
    "set_cost",
    "trace",
]
__version__: str = library().netc_version().decode()

# Tracebacks then show the names that users know.
Error.__module__ = UsageError.__module__ = CheckFailed.__module__ = NetcWarning.__module__ = __name__
