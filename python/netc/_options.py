"""Keywords as the words of a command line. The library alone knows which options exist."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

from netc._library import UsageError

# The options whose own names would make poor keywords.
SHORT_OPTIONS = {"settings": "-D", "import_dirs": "-I", "output_file": "-o", "depfile": "-MF"}


def is_list(value: object) -> bool:
    return isinstance(value, list | tuple | range | set | frozenset)


def text_of(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Iterable) and is_list(value):
        return f"[{','.join(map(text_of, value))}]"
    if type(value).__name__.lower().endswith("dtype"):
        return dtype_name(value)
    return str(value)


def dtype_name(dtype: object) -> str:
    """netc's name for a type of PyTorch's or NumPy's."""
    name = str(dtype).removeprefix("torch.").replace("float8_e4m3fn", "f8")
    return name.replace("float", "f").replace("uint", "u").replace("int", "i")


def assignment(keyword: str, name: object, value: object) -> str:
    separator = {"shape": "x", "sweep": ","}.get(keyword)
    if separator and isinstance(value, Iterable) and is_list(value):
        return f"{name}={separator.join(map(text_of, value))}"
    return f"{name}={text_of(value)}"


def pairs_of(options: Mapping[str, object]) -> list[tuple[str, str | None]]:
    """Each option's name and value. True is a flag, a list repeats the option, and a dict gives NAME=VALUE."""
    pairs: list[tuple[str, str | None]] = []
    for keyword, value in options.items():
        name = SHORT_OPTIONS.get(keyword, "--" + keyword.replace("_", "-"))
        if value is True:
            pairs.append((name, None))
        elif isinstance(value, Mapping):
            pairs += [(name, assignment(keyword, key, each)) for key, each in value.items()]
        elif isinstance(value, Iterable) and is_list(value):
            pairs += [(name, text_of(each)) for each in value]
        elif value is not None and value is not False:
            pairs.append((name, text_of(value)))
    return pairs


def words_of(options: Mapping[str, object]) -> list[str]:
    words = []
    for name, value in pairs_of(options):
        if name.startswith("--"):
            words.append(name if value is None else f"{name}={value}")
        elif value is None:
            raise UsageError(f"netc: error: {name} needs a value, not True")
        else:
            words += [name, value]
    return words
