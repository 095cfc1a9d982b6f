"""Writes the files of this folder with NumPy and safetensors. Each holds [[0, 1, 2], [3, 4, 5]] as "w"."""

import json
import zipfile
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

here = Path(__file__).parent
w = np.arange(6, dtype=np.float32).reshape(2, 3)

np.save(here / "f64.npy", w.astype(np.float64))
np.save(here / "fortran.npy", np.asfortranarray(w))
np.save(here / "big-endian-fortran.npy", np.asfortranarray(w.astype(">i2")))
np.save(here / "objects.npy", w.astype(object))
np.save(here / "complex.npy", w.astype(np.complex64))
np.save(here / "records.npy", np.zeros(2, dtype=[("a", "f4")]))
with open(here / "version3.npy", "wb") as file:
    np.lib.format.write_array(file, w.astype(np.float16), version=(3, 0))
np.savez(here / "stored.npz", w=w)
np.savez_compressed(here / "compressed.npz", w=w.astype(">f8"))
safetensors.torch.save_file({"w": torch.tensor(w).bfloat16()}, here / "bf16.safetensors", {"format": "pt"})

shards = {"extra": "model-00001-of-00002.safetensors", "w": "model-00002-of-00002.safetensors"}
for name, shard in shards.items():
    safetensors.torch.save_file({name: torch.tensor(w).half()}, here / shard)
(here / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": shards}) + "\n")

np.savez(here / "empty.npz")
with zipfile.ZipFile(here / "bzip2.npz", "w", zipfile.ZIP_BZIP2) as archive:
    archive.write(here / "f64.npy", "w.npy")

# With this limit, small archives get the zip64 fields and records that those past 2 GiB have.
zipfile.ZIP64_LIMIT = 0
np.savez(here / "zip64-stored.npz", before=w + 1, w=w)
np.savez_compressed(here / "zip64-compressed.npz", before=w + 1, w=w)
