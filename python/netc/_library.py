"""The binding to libnetc: finding it, its prototypes, and its statuses as exceptions."""

from __future__ import annotations

import ctypes
import functools
import os
import warnings
import weakref
from collections.abc import Sequence
from pathlib import Path

OK, BAD_INPUT, BAD_USAGE, CHECK_FAILED = range(4)
PACKAGE = Path(__file__).resolve().parent


class Error(Exception):
    """netc refused a model, a file or a request. The text is netc's own message."""


class UsageError(Error, ValueError):
    """An option is unknown, has a bad value, or does not go with the call."""


class CheckFailed(Error):
    """A validation or a budget failed."""


class NetcWarning(UserWarning):
    """What the command would print as a warning."""


@functools.cache
def library() -> ctypes.CDLL:
    """libnetc: the package's own, or the one that NETC_LIBRARY names."""
    path = os.environ.get("NETC_LIBRARY") or PACKAGE / "lib" / "libnetc.so"
    try:
        loaded = ctypes.CDLL(os.fspath(path))
    except OSError as error:
        raise Error(f"cannot load libnetc: {error}. In a checkout, set NETC_LIBRARY to build/lib/libnetc.so") from None
    handle, text, status = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int
    for name, result, *arguments in (
        ("netc_version", text),
        ("netc_new", handle),
        ("netc_free", None, handle),
        ("netc_messages", text, handle),
        ("netc_set_option", status, handle, text, text),
        ("netc_command", status, handle, ctypes.c_int, ctypes.POINTER(text)),
        ("netc_text", ctypes.c_void_p, handle, ctypes.POINTER(ctypes.c_size_t)),
        ("netc_load", status, handle, text),
        ("netc_load_text", status, handle, text),
        ("netc_report", status, handle, text),
    ):
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


class Handle:
    """One `Netc *`, which is freed with this object."""

    def __init__(self) -> None:
        self.pointer = ctypes.c_void_p(library().netc_new())
        if not self.pointer:
            raise MemoryError
        weakref.finalize(self, library().netc_free, self.pointer)

    def check(self, status: int) -> None:
        """Turns the status and the messages of the last call into an exception, or into warnings."""
        messages = library().netc_messages(self.pointer).decode(errors="replace").rstrip()
        if status != OK:
            raise {BAD_USAGE: UsageError, CHECK_FAILED: CheckFailed}.get(status, Error)(messages)
        if messages:
            warnings.warn(messages, NetcWarning, stacklevel=2)

    def output(self) -> bytes:
        """What the last call made for standard output."""
        length = ctypes.c_size_t()
        return ctypes.string_at(library().netc_text(self.pointer, ctypes.byref(length)), length.value)

    def command(self, arguments: Sequence[str]) -> bytes:
        """Does what `netc` does with these arguments, and returns its output."""
        words = (ctypes.c_char_p * len(arguments))(*map(os.fsencode, arguments))
        self.check(library().netc_command(self.pointer, len(words), words))
        return self.output()
