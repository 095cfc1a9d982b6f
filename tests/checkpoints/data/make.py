"""Writes the files of this folder with transformers, llama.cpp's converter and the gguf package.

    python tests/checkpoints/data/make.py LLAMA_CPP_SOURCE

NAME.npy holds transformers' logits for ids.npy from the model that NAME.gguf was converted from.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np
import torch

here = Path(__file__).parent
sys.path.append(str(here.parents[1] / "peers"))
import checkpoints as peer  # noqa: E402

peer.options = argparse.Namespace(llama_cpp=sys.argv[1])


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


# Two random blocks of each format, and then the numbers that they stand for.
writer = gguf.GGUFWriter(here / "blocks.gguf", "test")
writer.add_token_list(["a", "b"])
writer.add_array("test.nested", [[1], [2, 3]])
random = np.random.default_rng(1)
for name in peer.DECODED:
    kind = gguf.GGMLQuantizationType[name]
    values = np.nan
    while not np.isfinite(values).all():
        data = random.integers(256, size=(2, gguf.GGML_QUANT_SIZES[kind][1]), dtype="u1")
        values = gguf.dequantize(data, kind)
    writer.add_tensor(name.lower(), data, raw_dtype=kind)
    writer.add_tensor(f"{name.lower()}.values", values)
finish(writer)

ids = torch.tensor([[3, 1, 4, 7, 5, 2]])
np.save(here / "ids.npy", ids.numpy())
peer.SMALL |= {"vocab_size": 8, "hidden_size": 16, "intermediate_size": 4, "num_hidden_layers": 1}
MODELS = {
    "llama": ("llama", {"attention_bias": True}),
    "mixtral": ("mixtral", {"num_local_experts": 3}),
    "gpt2": ("gpt2", {"vocab_size": 8, "n_embd": 8, "n_layer": 1, "n_head": 2, "n_positions": 8, "n_ctx": 8}),
}
for name, (family, changes) in MODELS.items():
    model = peer.small_model(family, **changes).to(torch.bfloat16)
    with tempfile.TemporaryDirectory() as work:
        folder = here / "llama" if name == "llama" else Path(work)
        model.save_pretrained(folder)
        peer.convert(folder, here / f"{name}.gguf", has_tokenizer=False)
        for unneeded in ["generation_config.json", "tokenizer.json"]:
            (folder / unneeded).unlink()
    # The buffers of `model` have been rounded too, so its weights go into a new one.
    exact = peer.small_model(family, **changes).eval()
    exact.load_state_dict(model.state_dict())
    np.save(here / f"{name}.npy", exact(ids).logits.detach().numpy())

# A model in three parts, whose matrices are quantised.
model = peer.small_model("llama", hidden_size=32, intermediate_size=32, tie_word_embeddings=True)
with tempfile.TemporaryDirectory() as work:
    model.save_pretrained(work)
    peer.convert(Path(work), Path(work) / "whole.gguf", has_tokenizer=False)
    reader = gguf.GGUFReader(Path(work) / "whole.gguf")
    writer = gguf.GGUFWriter(here / "split.gguf", "llama", split_max_tensors=4)
    for key, field in reader.fields.items():
        if key.startswith("llama."):
            writer.add_key_value(key, field.contents(), field.types[0])
    for tensor in reader.tensors:
        kind = "F32" if tensor.data.ndim == 1 else "Q4_0" if "ffn" in tensor.name else "Q8_0"
        kind = gguf.GGMLQuantizationType[kind]
        writer.add_tensor(tensor.name, gguf.quantize(tensor.data, kind), raw_dtype=kind)
    finish(writer)
