"""Checks the families of stdlib/hugging_face/ against transformers, at random small sizes.

    python tests/peers/families.py [--netc PATH] [--only REGEX] [--seeds N] [--record]

Each case must have transformers' parameters, give its outputs from perturbed weights, and validate.
That holds for the keys that were given, and for the config.json that transformers writes from them.
A decoder must also continue from transformers' cache as transformers does, and one with a vision
tower must agree on a prompt with images. The defaults of each
class must have as many parameters too.

--record writes the answers that tests/frontend/families_test.py holds netc to.
"""

import argparse
import copy
import json
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from family_cases import CASES, IMAGE_TOKEN, Keys
from safetensors.torch import load_file, save_file

sys.path.append(str(Path(__file__).resolve().parents[1] / "frontend"))
import families_test

TOLERANCE = 2e-4  # of the largest expected magnitude
BATCH, SEQ = 2, 19
EAGER = {"attn_implementation": "eager", "experts_implementation": "eager"}


def call(netc: str, *arguments: object) -> Any:
    command = [netc, *map(str, arguments), "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr or done.stdout
    assert "does not read" not in done.stderr, done.stderr
    return json.loads(done.stdout)


def defines(**settings: object) -> list[str]:
    return [f"-D{name}={value}" for name, value in settings.items()]


def describe(architecture: str, keys: Keys) -> Keys:
    kind = getattr(transformers, architecture)
    return {"model_type": kind.config_class.model_type, "architectures": [architecture]} | keys


def build(keys: Keys) -> Any:
    kind = getattr(transformers, keys["architectures"][0])
    config = kind.config_class.from_dict(copy.deepcopy(keys), **EAGER)
    return kind(config).eval()


def perturb(model: Any) -> None:
    """Weights that start as constants would hide a mix-up, and small ones would hide attention."""
    for name, tensor in model.state_dict().items():
        if name.endswith("tid2eid"):
            tensor.copy_(torch.rand(len(tensor), model.config.n_routed_experts).topk(tensor.shape[1])[1])
        elif name.endswith(("put_min", "put_max")):
            tensor.copy_((1 + torch.rand([])) * (-1 if name.endswith("min") else 1))
        elif name.endswith(("std_bias", "std_scale")):
            tensor.normal_()
        elif tensor.is_floating_point() and tensor.numel() > 0:
            constant = tensor.min() == tensor.max()
            tensor.copy_(0.2 * torch.randn_like(tensor) + (tensor if constant else 0))


def check_params(netc: str, config: Path, model: Any) -> int:
    got = call(netc, "--cost", config)["total"]["params"]
    want = sum(weight.numel() for weight in model.parameters())
    assert got == want, f"{got} params against {want}"
    return want


def compare(netc: str, scratch: Path, arguments: list[object], inputs: dict[str, Any], want: Any) -> float:
    given = []
    for name, tensor in inputs.items():
        np.save(scratch / f"{name}.npy", tensor.numpy())
        given += ["--input", f"{name}={scratch / name}.npy"]
    call(netc, "--run", *arguments, *given, "--output", scratch / "y.npy")
    got = torch.from_numpy(np.load(scratch / "y.npy"))
    assert got.shape == want.shape, f"{got.shape} against {want.shape}"
    error = float((got - want).abs().max() / want.abs().max())
    assert error <= TOLERANCE, f"off by {error:.1e} with {arguments[3:]}"
    return error


def first_output(model: Any, inputs: dict[str, Any]) -> Any:
    output = model(**inputs)
    return torch.stack([output.start_logits, output.end_logits], -1) if "start_logits" in output else output[0]


def random_inputs(netc: str, arguments: list[object]) -> dict[str, Any]:
    return {
        row["name"]: torch.randint(3, 40, row["shape"]) if row["dtype"] == "i64" else torch.randn(row["shape"])
        for row in call(netc, "--cost", *arguments)["inputs"]
    }


def paired(halves: Any, size: int) -> Any:
    """Where it interleaves, transformers also moves the turned features apart."""
    first, second = halves[..., :size].chunk(2, -1)
    return torch.cat([torch.stack([first, second], -1).flatten(-2), halves[..., size:]], -1)


def stored_positions(name: str, cache: Any, config: Any, tensors: dict[str, Any], past: int) -> Any:
    """What transformers holds for one of netc's caches."""
    layer = cache.layers[int(re.findall(r"\d+", name)[0])]
    if name.endswith(".conv1d.inputs"):
        return layer.conv_states[0][..., 1:]
    if name.endswith(".state"):
        return layer.recurrent_states[0]
    part = "indexer" if ".indexer." in name else "compressor"
    if ".pending_" in name:
        # The tail has room for whole groups, and lacks the bias of each place in a group.
        values, scores = layer.compression_tails[part].chunk(2, -1)
        bias = tensors[name.split(".pending_")[0] + ".ape"]
        rows = values if "values" in name else scores + bias.repeat(scores.shape[1] // len(bias), 1)
        return rows[:, : rows.shape[1] - len(bias) + past % len(bias)]
    if ".groups." in name:
        return layer.compressed_states[part][:, : past // len(tensors[name.split(".groups.")[0] + ".ape"])]
    if part == "indexer":
        keys = layer.compressed_states[part]
        return paired(keys, config.qk_rope_head_dim) if config.model_type == "glm_moe_dsa" else keys
    if ".latents." in name:
        interleaved = getattr(config, "rope_interleave", True)
        return torch.cat([layer.keys, paired(layer.values, config.qk_rope_head_dim if interleaved else 0)], -1)
    return layer.keys if ".keys." in name else layer.values


def check_decoding(netc: str, scratch: Path, model: Any, ids: Any, extra: list[str]) -> Iterator[float]:
    for past, seq in ((SEQ - 1, 1), (SEQ - 8, 3), (2, 4)):
        cache = copy.deepcopy(model)(ids[:, :past], use_cache=True).cache
        settings = defines(batch=BATCH, seq=seq, past=past) + extra
        tensors = load_file(scratch / "model.safetensors")
        for row in call(netc, "--list", scratch / "config.json", *settings)["weights"]:
            if row["role"] in ("cache", "state") and row["elements"]:
                held = stored_positions(row["name"], cache, model.config, tensors, past)
                tensors[row["name"]] = held[..., -row["shape"][-2] :, :].reshape(row["shape"]).contiguous()
        save_file(tensors, scratch / "step.safetensors")
        step = ids[:, past : past + seq]
        want = copy.deepcopy(model)(step, cache=cache).logits
        if getattr(model.config, "time_step_limit", [0])[0]:  # transformers forgets it in a step of one token.
            want = model(ids[:, : past + seq]).logits[:, past:]
        arguments = [scratch / "config.json", "--weights", scratch / "step.safetensors", *settings]
        yield compare(netc, scratch, arguments, {"input_ids": step}, want)
    call(netc, "--validate", scratch / "config.json", *settings)


def image_prompt(netc: str, config: Path, model: Any, batch: int) -> tuple[list[str], Any, Any, Keys]:
    """Settings, the places of two images in each sequence, their pixels' shape, and transformers' other arguments."""
    vision = model.config.vision_config
    settings = defines(batch=batch, images=2)
    tokens, arguments = 4, {}
    if model.config.model_type != "llama4":
        merge = getattr(vision, "pooling_kernel_size", None) or vision.spatial_merge_size
        tokens, rows, columns = 6, 2 * merge, 3 * merge
        settings += defines(image_size=f"{rows * vision.patch_size},{columns * vision.patch_size}")
        arguments = {"image_grid_thw": torch.tensor([[1, rows, columns]] * 2 * batch)}
        if model.config.model_type == "gemma4":
            grid = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).flip(-1)
            arguments = {"image_position_ids": grid.expand(2 * batch, -1, -1)}
    places = torch.zeros(batch, SEQ, dtype=torch.bool)
    for row in range(batch):
        places[row, row : row + tokens] = places[row, tokens + 3 : 2 * tokens + 3] = True
    if model.config.model_type.startswith(("qwen", "gemma")):
        arguments["mm_token_type_ids"] = places.int()
    settings += defines(seq=SEQ)
    return settings, places, call(netc, "--cost", config, *settings)["inputs"][1]["shape"], arguments


def check_images(netc: str, scratch: Path, model: Any, ids: Any) -> float:
    settings, places, shape, arguments = image_prompt(netc, scratch / "config.json", model, BATCH)
    inputs = {"input_ids": ids.masked_fill(places, IMAGE_TOKEN), "pixel_values": torch.rand(shape)}
    call(netc, "--validate", scratch / "config.json", *settings)
    want = copy.deepcopy(model)(**inputs, **arguments).logits
    return compare(netc, scratch, [scratch / "config.json", "--weights", scratch, *settings], inputs, want)


def check(netc: str, scratch: Path, keys: Keys) -> str:
    model = build(keys)
    perturb(model)
    model.save_pretrained(scratch)
    (scratch / "given.json").write_text(json.dumps(keys))
    known = call(netc, "--cost", scratch / "given.json")["settings"]
    settings = defines(batch=BATCH) + defines(seq=SEQ) * ("seq" in known)
    inputs = random_inputs(netc, [scratch / "given.json", *settings])
    want = first_output(copy.deepcopy(model), inputs)
    errors = []
    for config in (scratch / "given.json", scratch / "config.json"):
        params = check_params(netc, config, model)
        errors += [compare(netc, scratch, [config, "--weights", scratch, *settings], inputs, want)]
    call(netc, "--validate", scratch / "config.json", *settings)
    text = keys.get("text_config", keys)
    both_ways = text.get("is_causal") is False or text.get("use_bidirectional_attention") in (True, "all")
    if "past" in known and known.get("lm_head") and not both_ways:
        for extra in [[], defines(absorbed="true")][: 1 + ("absorbed" in known)]:
            errors += check_decoding(netc, scratch, model, inputs["input_ids"], extra)
    if "images" in known:
        errors += [check_images(netc, scratch, model, inputs["input_ids"])]
    return f"{params:,} params, off by {max(errors):.1e} in {len(errors)} runs"


def check_defaults(netc: str, scratch: Path, architecture: str) -> str:
    keys = describe(architecture, {})
    with torch.device("meta"):
        model = build(keys)
    (scratch / "given.json").write_text(json.dumps(keys))
    model.config.to_json_file(scratch / "config.json", use_diff=False)
    check_params(netc, scratch / "given.json", model)
    return f"{check_params(netc, scratch / 'config.json', model):,} params"


def record(netc: str, scratch: Path, keys: Keys) -> Keys:
    """Only the shapes of the inputs come from netc."""
    model = build(keys)
    model.save_pretrained(scratch)
    shapes = {name: list(tensor.shape) for name, tensor in load_file(scratch / "model.safetensors").items()}
    families_test.write_checkpoint(scratch / "model.safetensors", shapes)
    model = type(model).from_pretrained(scratch, **EAGER)
    known = call(netc, "--cost", scratch / "config.json")["settings"]
    settings, image_places, arguments = defines(seq=SEQ) * ("seq" in known), [], {}
    if "images" in known:
        settings, places, _, arguments = image_prompt(netc, scratch / "config.json", model, 1)
        image_places = places[0].nonzero().flatten().tolist()
    inputs = {
        name: torch.tensor(families_test.input_values(name, like.numel(), image_places)).reshape(like.shape)
        for name, like in random_inputs(netc, [scratch / "config.json", *settings]).items()
    }
    last = first_output(model, inputs | arguments).flatten()[-8:]
    return {
        "config": keys,
        "settings": settings,
        "image_places": image_places,
        "shapes": families_test.pack_shapes(shapes),
        "params": sum(weight.numel() for weight in model.parameters()),
        "last": [float(f"{value:.7g}") for value in last],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--netc", default="build/bin/netc")
    parser.add_argument("--only", default="", metavar="REGEX")
    parser.add_argument("--seeds", type=int, default=3, metavar="N")
    parser.add_argument("--record", action="store_true")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    passed = failed = 0
    records: dict[str, Keys] = {}
    for architecture, draw in CASES.items():
        for seed in range(options.seeds + 1 if re.search(options.only, architecture) else 0):
            torch.manual_seed(seed)
            keys = describe(architecture, draw(random.Random(f"{architecture}{seed}")))
            with tempfile.TemporaryDirectory() as folder:
                scratch = Path(folder)
                if options.record:
                    lacks_tower = "text_config" in keys and "vision_config" not in keys
                    if keys["model_type"] not in records and not lacks_tower:
                        records[keys["model_type"]] = record(options.netc, scratch, keys)
                    continue
                try:
                    outcome = (
                        check(options.netc, scratch, keys)
                        if seed
                        else check_defaults(options.netc, scratch, architecture)
                    )
                    passed += 1
                except Exception as fault:  # Also one of transformers, on keys that it cannot take.
                    outcome = f"FAILED: {fault!r}\n{json.dumps(keys) if seed else ''}"
                    failed += 1
                print(f"{architecture} {seed or 'defaults'}: {outcome}", flush=True)
    if options.record:
        families_test.RECORDS.write_text("".join(json.dumps(each) + "\n" for each in records.values()))
        return 0
    print(f"{passed} passed, {failed} failed")
    return 0 if passed and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
