#!/usr/bin/env python3
"""A small model of each family has the parameters and the outputs that transformers gave.

families.jsonl holds those answers, and `tests/peers/families.py --record` writes it. Weights and inputs
follow from their names, so none is stored.
"""

import json
import math
import os
import random
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

RECORDS = Path(__file__).resolve().with_name("families.jsonl")
TOLERANCE = 2e-4


def pack_shapes(shapes):
    """Rows of a name with # for each number in it, a shape, and the numbers of each such tensor."""
    rows = {}
    for name, shape in shapes.items():
        numbers = ".".join(re.findall(r"(?<=\.)\d+(?=\.)", name))
        rows.setdefault((re.sub(r"(?<=\.)\d+(?=\.)", "#", name), tuple(shape)), []).append(numbers)
    return [[name, shape, " ".join(numbers)] for (name, shape), numbers in rows.items()]


def unpack_shapes(rows):
    return {
        name.replace("#", "{}").format(*each.split(".")): shape
        for name, shape, numbers in rows
        for each in numbers.split(" ")
    }


def uniform(name, count):
    source = random.Random(name)
    return [source.random() - 0.5 for _ in range(count)]


def input_values(name, count, image_places):
    """The id 0 stands for an image."""
    values = uniform(name, count)
    ids = [0 if i in image_places else int(20 + 30 * value) for i, value in enumerate(values)]
    return ids if name.endswith("ids") else values


def write_checkpoint(path, shapes):
    header, data = {}, b""
    for name, shape in shapes.items():
        count = math.prod(shape)
        if name.endswith("tid2eid"):  # The experts of each token.
            dtype, values = "I64", struct.pack(f"<{count}q", *[i % 3 for i in range(count)])
        else:
            centre = 1 if len(shape) == 1 and "bias" not in name else 0
            centre = {"_min": -2, "_max": 2}.get(name[-4:], centre)  # Bounds of a clipped layer.
            dtype, values = "F32", struct.pack(f"<{count}f", *[centre + 0.6 * each for each in uniform(name, count)])
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [len(data), len(data) + len(values)]}
        data += values
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_input(path, name, shape, image_places):
    descr, code = ("<i8", "q") if name.endswith("ids") else ("<f4", "f")
    text = f"{{'descr': '{descr}', 'fortran_order': False, 'shape': {tuple(shape)}}}\n".encode()
    values = input_values(name, math.prod(shape), image_places)
    data = struct.pack(f"<{len(values)}{code}", *values)
    path.write_bytes(b"\x93NUMPY\x01\x00" + struct.pack("<H", len(text)) + text + data)


def faults(record, scratch):
    (scratch / "config.json").write_text(json.dumps(record["config"]))
    write_checkpoint(scratch / "model.safetensors", unpack_shapes(record["shapes"]))
    model = [os.environ["NETC"], scratch / "config.json", *record["settings"], "--format", "json"]
    report = json.loads(subprocess.check_output(model, stderr=subprocess.DEVNULL))
    if report["total"]["params"] != record["params"]:
        yield f"{report['total']['params']} params against {record['params']}"
    files = ["--weights", scratch / "model.safetensors", "--output", scratch / "y.npy"]
    for row in report["inputs"]:
        write_input(scratch / f"{row['name']}.npy", row["name"], row["shape"], record["image_places"])
        files += ["--input", f"{row['name']}={scratch / row['name']}.npy"]
    done = subprocess.run([*model, "--run", *files], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        yield done.stderr
        return
    want = record["last"]
    got = struct.unpack(f"<{len(want)}f", (scratch / "y.npy").read_bytes()[-4 * len(want) :])
    if not all(abs(a - b) <= TOLERANCE * max(map(abs, want)) for a, b in zip(got, want, strict=True)):
        yield f"{got} against {want}"


def main():
    records = [json.loads(line) for line in RECORDS.read_text().splitlines()]
    families = {path.stem for path in (RECORDS.parents[2] / "stdlib/hugging_face").glob("*.net")}
    found = [f"{name} has no record" for name in families - {record["config"]["model_type"] for record in records}]
    for record in records:
        with tempfile.TemporaryDirectory() as scratch:
            found += [f"{record['config']['model_type']}: {fault}" for fault in faults(record, Path(scratch))]
    sys.exit("\n".join(found) or None)


if __name__ == "__main__":
    main()
