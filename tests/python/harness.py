"""What the tests of the Python package share. Import it before netc.

Each NAME_test.py here is an executable script of unittest cases that ends in `harness.main()`. It tests the
checkout's package against the build that $NETC belongs to, or the installed package if NETC_INSTALLED is set.
"""

import importlib
import os
import sys
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COMMAND = Path(os.environ.get("NETC", ROOT / "build/bin/netc"))


def skip(reason):
    """Skips the whole script."""
    print(reason)
    sys.exit(77)


def require(name):
    """The module, without which the whole script is skipped."""
    try:
        return importlib.import_module(name)
    except ImportError:
        skip(f"it needs the Python package {name}")


def main():
    """Runs the script's cases, and prints their results in the form that tests/run counts."""

    class Result(unittest.TextTestResult):
        def addSuccess(self, test):
            super().addSuccess(test)
            print(f"[       OK ] {test.id()}")

        def addSkip(self, test, reason):
            super().addSkip(test, reason)
            print(f"[ RUN      ] {test.id()}\n{reason}\n[  SKIPPED ] {test.id()}")

    sys.stdout.reconfigure(line_buffering=True)
    unittest.main(testRunner=unittest.TextTestRunner(resultclass=Result, verbosity=0))


os.environ.setdefault("OMP_NUM_THREADS", "1")
if not os.environ.get("NETC_INSTALLED"):
    library = COMMAND.parents[1] / "lib/libnetc.so"
    if b"__asan_init" in library.read_bytes():
        skip("Python cannot load a library that was built with AddressSanitizer")
    os.environ["NETC_LIBRARY"] = str(library)
    os.environ["PYTHONPATH"] = str(ROOT / "python")
    sys.path.insert(0, str(ROOT / "python"))
