#!/usr/bin/env python3
"""What a release gave, every later build must give: only new keys, options and symbols are allowed.

record/ holds the release's answers to commands.txt, and stored/ the files that it read or wrote.
`NETC=release/bin/netc promise_test.py --record` adds the records that are missing. Edit a record only
to correct a wrong result, and give the reason in the commit.
"""

import json
import math
import os
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
NETC = Path(os.environ["NETC"]).resolve()

# What a clock or the CPU at hand decides keeps only its keys and their kinds.
MEASURED = re.compile(
    r"/report/(timing/(?!runs|threads)"
    r"|validation/(tuned_flops|max_error|outputs/\d+/(error|allowed))"
    r"|comparison/(cpu|variants/\d+/(rank|\w+_ms|same_code_as))"
    r"|training/(compile_ms|seconds|phases/\d+/ms|hooks/\w+/elapsed))"
)
# Sums are rounded in another order on another CPU.
COMPUTED = re.compile(r"/report/(results/|training/(\w+_loss|epoch_losses))")


def differences(old, new, path=""):
    measured = MEASURED.match(path)
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from differences(value, new[key], f"{path}/{key}") if key in new else [f"{path}/{key} is gone"]
    elif isinstance(old, list) and isinstance(new, list):
        if len(old) != len(new) and not (measured and new):
            yield f"{path} had {len(old)} items, and has {len(new)}"
        for index, pair in enumerate(zip(old, new, strict=False)):
            yield from differences(*pair, f"{path}/{index}")
    elif type(old) is not type(new):
        yield f"{path} was {old!r}, and is {new!r}"
    elif isinstance(old, float) and COMPUTED.match(path):
        if not math.isclose(old, new, rel_tol=1e-4, abs_tol=1e-6):
            yield f"{path} was {old!r}, and is {new!r}"
    elif old != new and not measured:
        yield f"{path} was {old!r}, and is {new!r}"


def answer(arguments):
    done = subprocess.run([NETC, *arguments, "--format", "json"], cwd=HERE / "stored", capture_output=True, text=True)
    return f'{{"status": {done.returncode}, "report":\n{done.stdout or "null"}}}\n'


def names(command, pattern):
    found = re.findall(pattern, subprocess.check_output(command, text=True), re.MULTILINE)
    return json.dumps(dict.fromkeys(found, True), indent=0) + "\n"


def answers():
    for line in (HERE / "commands.txt").read_text().splitlines():
        if not line.startswith("#"):
            name, *arguments = line.split()
            yield name, answer(arguments)
    yield "options", names([NETC, "--help"], r"^  (-\S+)")
    yield "symbols", names(["nm", "--dynamic", "--defined-only", NETC.parents[1] / "lib/libnetc.so"], r" T (\S+)")


def check_the_check():
    old = {"a": 1, "b": [1.5, "x"]}
    assert not list(differences(old, {**old, "new": 2}))
    for new in ({"b": old["b"]}, {**old, "a": 2}, {**old, "a": 1.0}, {**old, "b": [1.5]}, {**old, "b": [1.5, "x", 0]}):
        assert list(differences(old, new)), new


def main():
    check_the_check()
    unseen = set((HERE / "record").iterdir())
    faults = []
    for name, text in answers():
        record = HERE / "record" / f"{name}.json"
        if "--record" in sys.argv and not record.exists():
            record.write_text(text)
        unseen.discard(record)
        faults += [f"{name}: {fault}" for fault in differences(json.loads(record.read_text()), json.loads(text))]
    faults += [f"{record.name} has no command" for record in unseen]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
