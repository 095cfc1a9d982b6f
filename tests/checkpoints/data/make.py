"""Writes the files of this folder with transformers, llama.cpp's converter and the gguf package.

    python tests/checkpoints/data/make.py LLAMA_CPP_SOURCE

NAME.npy holds transformers' logits for ids.npy from the model that NAME.gguf was converted from, or NAME/ holds.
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
TINY_GEMMA4 = {"num_hidden_layers": 2, "layer_types": ["sliding_attention", "full_attention"], "head_dim": 4}
TINY_GEMMA4 |= {"global_head_dim": 8, "num_attention_heads": 2, "hidden_size_per_layer_input": 0}
TINY_GEMMA4 |= {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
TINY_LATENT = {"num_attention_heads": 2, "num_key_value_heads": 2, "first_k_dense_replace": 0, "q_lora_rank": 4}
TINY_LATENT |= {"n_routed_experts": 4, "n_group": 2, "topk_group": 1, "moe_intermediate_size": 4}
MODELS = {
    "llama": ("llama", {"attention_bias": True}),
    "mixtral": ("mixtral", {"num_local_experts": 3}),
    "gpt2": ("gpt2", {"vocab_size": 8, "n_embd": 8, "n_layer": 1, "n_head": 2, "n_positions": 8, "n_ctx": 8}),
    "deepseek2": ("deepseek_v3", peer.LATENT | TINY_LATENT),
    "qwen35": ("qwen3_5_text", peer.DELTA | {"num_hidden_layers": 1, "layer_types": ["linear_attention"]}),
    "gemma4": ("gemma4_text", peer.GEMMA4 | TINY_GEMMA4),
    "stacked": ("qwen3_moe", {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 4}),
}
for name, (family, changes) in MODELS.items():
    model = peer.small_model(family, **changes).to(torch.bfloat16)
    with tempfile.TemporaryDirectory() as work:
        folder = here / name if name in ("llama", "stacked") else Path(work)
        model.save_pretrained(folder, save_original_format=name != "stacked")
        if name != "stacked":
            peer.convert(folder, here / f"{name}.gguf", has_tokenizer=False)
        for unneeded in ["generation_config.json", "tokenizer.json"]:
            (folder / unneeded).unlink(missing_ok=True)
    # The buffers of `model` have been rounded too, so its weights go into a new one.
    exact = peer.small_model(family, **changes).eval()
    exact.load_state_dict(model.state_dict())
    np.save(here / f"{name}.npy", exact(ids, use_cache=False).logits.detach().numpy())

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
