"""The binding to libnetc: finding it, its prototypes, and its statuses as exceptions."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import sys
import threading
import warnings
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from netc.report import Report

OK, BAD_INPUT, BAD_USAGE, CHECK_FAILED = range(4)
PACKAGE = Path(__file__).resolve().parent
POLL_SECONDS = 0.05


class Error(Exception):
    """netc refused a model, a file or a request. The text is netc's own message."""


class UsageError(Error, ValueError):
    """An option is unknown, has a bad value, or does not go with the call."""


class CheckFailed(Error):
    """A validation or a budget failed. `report` shows how."""

    report: Report


class NetcWarning(UserWarning):
    """What the command would print as a warning."""


class Tensor(ctypes.Structure):
    """NetcTensor."""

    _fields_ = [
        ("name", ctypes.c_char_p),
        ("dtype", ctypes.c_char_p),
        ("rank", ctypes.c_int),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("data", ctypes.c_void_p),
        ("bytes", ctypes.c_size_t),
    ]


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
        ("netc_interrupt", None, handle),
        ("netc_report", status, handle, text),
        ("netc_copy_report", status, handle, handle),
        ("netc_compile_with", status, handle, ctypes.c_int, ctypes.POINTER(text)),
        ("netc_input", ctypes.POINTER(Tensor), handle, ctypes.c_int),
        ("netc_output", ctypes.POINTER(Tensor), handle, ctypes.c_int),
        ("netc_run", status, handle),
    ):
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


def warn(message: str) -> None:
    """Warns at the line that called into this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(os.path.dirname(__file__) + os.sep):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, NetcWarning, stacklevel=level)


def c_strings(words: Sequence[str]) -> ctypes.Array[ctypes.c_char_p]:
    if any("\0" in word for word in words):
        raise UsageError("netc: error: an argument holds a zero byte")
    return (ctypes.c_char_p * len(words))(*map(os.fsencode, words))


class Handle:
    """One `Netc *`, which is freed with this object. One thread at a time may use it."""

    def __init__(self) -> None:
        self.pointer = ctypes.c_void_p(library().netc_new())
        if not self.pointer:
            raise MemoryError
        # At exit, a call that was abandoned may still be using it.
        weakref.finalize(self, library().netc_free, self.pointer).atexit = False
        self._last_call: Future[int] | None = None

    def __reduce__(self) -> NoReturn:
        raise TypeError("a netc model cannot be pickled or copied; save it, or pickle its report")

    def call(self, function: Callable[..., int], *arguments: object) -> int:
        """Gives the status of `function(pointer, *arguments)`, which Ctrl-C can interrupt.

        Python handles a signal only between its own instructions, so the call runs on another thread. A second
        Ctrl-C leaves that thread to complete its kernel alone.
        """
        self._stop_last_call()
        status: Future[int] = Future()

        def work() -> None:
            if status.set_running_or_notify_cancel():
                try:
                    status.set_result(function(self.pointer, *arguments))
                except Exception as error:
                    status.set_exception(error)

        try:
            self._last_call = status
            threading.Thread(target=work, name="netc", daemon=True).start()
            # With no timeout, a signal that another thread receives would not wake this one.
            while not wait([status], POLL_SECONDS).done:
                pass
            return status.result()
        finally:
            self._stop_last_call()

    def _stop_last_call(self) -> None:
        while self._last_call and not self._last_call.cancel() and not self._last_call.done():
            library().netc_interrupt(self.pointer)
            wait([self._last_call], POLL_SECONDS)

    def check(self, status: int) -> None:
        """Turns the status and the messages of the last call into an exception, or into warnings."""
        messages = library().netc_messages(self.pointer).decode(errors="replace").rstrip()
        if status != OK:
            raise {BAD_USAGE: UsageError, CHECK_FAILED: CheckFailed}.get(status, Error)(messages)
        # The lines that continue a message are indented.
        for message in re.split(r"\n(?=\S)", messages) if messages else ():
            warn(message)

    def set_option(self, name: str, value: str | None) -> None:
        words = c_strings([name, value or ""])
        self.check(library().netc_set_option(self.pointer, words[0], None if value is None else words[1]))

    def output(self) -> bytes:
        """What the last call made for standard output."""
        length = ctypes.c_size_t()
        return ctypes.string_at(library().netc_text(self.pointer, ctypes.byref(length)), length.value)

    def command(self, arguments: Sequence[str]) -> bytes:
        """Does what `netc` does with these arguments, and returns its output."""
        self.check(self.call(library().netc_command, len(arguments), c_strings(arguments)))
        return self.output()
