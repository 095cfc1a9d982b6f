"""Checks --generate against transformers' `generate`.

    python tests/peers/generation.py [--netc PATH] [--only REGEX] [--seeds N] [NAME...]

Each family that generates is drawn at a small size, as in families.py, with perturbed weights. It
must choose transformers' greedy tokens, its counts must be the sums of single steps, and it must
validate. With NAMEs, such as openai-community/gpt2, those models are downloaded and checked in f32.
"""

import argparse
import copy
import json
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from families import BATCH, SEQ, build, call, defines, describe, image_prompt, perturb
from family_cases import CASES, IMAGE_TOKEN, Keys

PROMPT = "The three laws of thermodynamics, in plain words, are"
NEW_TOKENS = 32


def netc_tokens(netc: str, scratch: Path, arguments: list[object], ids: Any) -> Any:
    np.save(scratch / "ids.npy", ids.numpy())
    files = ["--input", f"input_ids={scratch / 'ids.npy'}", "--output", scratch / "new.npy"]
    command = [netc, "--run", *arguments, *defines(batch=len(ids), seq=ids.shape[1]), "--generate", NEW_TOKENS, *files]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return torch.from_numpy(np.load(scratch / "new.npy"))


def greedy_tokens(model: Any, ids: Any, **images: Any) -> Any:
    model = copy.deepcopy(model)  # Some rotary scalings remember the longest sequence.
    model.generation_config.eos_token_id = None
    if model.config.model_type == "phi3":  # Its `generate` reads everything again when the frequencies change.
        chosen, cache = [ids], None
        for _ in range(NEW_TOKENS):
            output = model(chosen[-1], cache=cache, use_cache=True)
            chosen, cache = [*chosen, output.logits[:, -1:].argmax(-1)], output.cache
        return torch.cat(chosen[1:], 1)
    all_ids = model.generate(
        ids, attention_mask=torch.ones_like(ids), max_new_tokens=NEW_TOKENS, do_sample=False, **images
    )
    return all_ids[:, ids.shape[1] :]


def check_counts(netc: str, arguments: list[object], seq: int) -> None:
    want = call(netc, "--cost", *arguments, *defines(seq=seq), "--generate", 1)["generation"]
    for past in range(seq, seq + NEW_TOKENS - 1):
        step = call(netc, "--cost", *arguments, *defines(seq=1, past=past))["total"]
        want = {key: want[key] + step[key] for key in ("macs", "flops")} | {"state_bytes": step["state_bytes"]}
    got = call(netc, "--cost", *arguments, *defines(seq=seq), "--generate", NEW_TOKENS)["generation"]
    assert got == want | {"tokens": NEW_TOKENS}, f"{got} against {want}"


def check_images(netc: str, scratch: Path, model: Any) -> None:
    settings, places, shape, arguments = image_prompt(netc, scratch / "config.json", model, BATCH)
    ids, pixels = torch.randint(3, 40, (BATCH, SEQ)).masked_fill(places, IMAGE_TOKEN), torch.rand(shape)
    np.save(scratch / "pixels.npy", pixels.numpy())
    got = netc_tokens(netc, scratch, [scratch, *settings, "--input", f"pixel_values={scratch / 'pixels.npy'}"], ids)
    want = greedy_tokens(model, ids, pixel_values=pixels, **arguments)
    assert torch.equal(got, want), f"after images, {got.tolist()} against {want.tolist()}"


def check_family(netc: str, scratch: Path, keys: Keys, seq: int) -> str:
    if keys["model_type"] == "gpt2":
        keys = keys | dict.fromkeys(keys.keys() & {"n_positions", "max_position_embeddings"}, SEQ + NEW_TOKENS)
    text = keys.get("text_config", keys)
    if "vocab_size_per_layer_input" in text:  # Any token may be chosen.
        text["vocab_size_per_layer_input"] = text["vocab_size"]
    text.pop("is_causal", None)  # An encoder does not generate, and its draw would check nothing.
    if text.get("use_bidirectional_attention") in (True, "all"):
        del text["use_bidirectional_attention"]
    model = build(keys)
    perturb(model)
    model.save_pretrained(scratch)
    known = call(netc, "--cost", scratch)["settings"]
    if "past" not in known or not known.get("lm_head"):
        return "does not generate"
    ids = torch.randint(3, 40, (BATCH, seq))
    want = greedy_tokens(model, ids)
    for extra in [[], defines(absorbed="true")][: 1 + ("absorbed" in known)]:
        got = netc_tokens(netc, scratch, [scratch, *extra], ids)
        assert torch.equal(got, want), f"{got.tolist()} against {want.tolist()}"
        check_counts(netc, [scratch, *extra], seq)
        call(netc, "--validate", scratch, *extra, *defines(seq=SEQ), "--generate", NEW_TOKENS, "--runs", 1)
    if "images" in known:
        check_images(netc, scratch, model)
    return f"the same tokens, {len(want.unique())} distinct"


def check_named(netc: str, scratch: Path, name: str) -> str:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    ids = tokenizer(PROMPT, return_tensors="pt").input_ids
    want = greedy_tokens(transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32), ids)
    got = netc_tokens(netc, scratch, [name, "--dtype", "f32"], ids)
    assert torch.equal(got, want), f"{tokenizer.decode(got[0])!r} against {tokenizer.decode(want[0])!r}"
    return f"the same {got.shape[1]} tokens: {tokenizer.decode(got[0])!r}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--netc", default="build/bin/netc")
    parser.add_argument("--only", default="", metavar="REGEX")
    parser.add_argument("--seeds", type=int, default=2, metavar="N")
    parser.add_argument("names", nargs="*", metavar="NAME")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    families = [
        name for name in CASES if re.search(options.only, name) and hasattr(getattr(transformers, name), "generate")
    ]
    cases = [(name, 0) for name in options.names] or [
        (name, seed) for name in families for seed in range(1, options.seeds + 1)
    ]
    failed = 0
    for name, seed in cases:
        torch.manual_seed(seed)
        draws = random.Random(f"{name}{seed}")
        keys = describe(name, CASES[name](draws)) if seed else {}
        with tempfile.TemporaryDirectory() as folder:
            try:
                if seed:
                    outcome = check_family(options.netc, Path(folder), keys, draws.choice([1, 3, 10]))
                else:
                    outcome = check_named(options.netc, Path(folder), name)
            except Exception as fault:  # Also one of transformers, on keys that it cannot take.
                outcome = f"FAILED: {fault!r}\n{json.dumps(keys)}"
                failed += 1
        print(f"{name} {seed or ''}: {outcome}", flush=True)
    print(f"{len(cases) - failed} passed, {failed} failed")
    return 0 if cases and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
