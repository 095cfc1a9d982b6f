"""Checks the zoo against torchvision, timm and transformers.

    python tests/peers/zoo.py [--netc PATH] [--only REGEX] [GROUP ...]

vision       each torchvision model gives the same logits from the same random weights
checkpoints  published checkpoints load as they are and give the same outputs (downloads 1.1 GB)
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import save_file

TOLERANCE = 1e-4  # of the largest expected magnitude
VISION = """alexnet vgg16 resnet18 resnet34 resnet50 resnext50_32x4d densenet121 squeezenet1_1
    mobilenet_v2 mobilenet_v3_large efficientnet_b0 convnext_tiny vit_b_16"""

Check = Callable[[str, Path], str]


def call(netc: str, *arguments: object) -> str:
    done = subprocess.run([netc, *map(str, arguments)], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise AssertionError(done.stderr)
    return done.stdout


def compare(netc: str, scratch: Path, model: list[object], x: torch.Tensor, want: Any) -> str:
    """Runs the model on x, and compares its first output."""
    report = json.loads(call(netc, "--cost", *model[: model.index("--weights")], "--format", "json"))
    np.save(scratch / "x.npy", x.numpy())
    given = f"{report['inputs'][0]['name']}={scratch / 'x.npy'}"
    call(netc, "--run", *model, "--input", given, "--output", scratch / "y.npy")
    got = torch.from_numpy(np.load(scratch / "y.npy"))
    assert got.shape == want.shape, f"{got.shape} against {want.shape}"
    error = float((got - want).abs().max() / want.abs().max())
    assert error <= TOLERANCE, f"off by {error:.1e}"
    return f"{error:.1e}"


def unsettle(model: torch.nn.Module) -> None:
    """Moves weights that start as constants, which would hide a mix-up."""
    for weight in model.parameters():
        if weight.min() == weight.max():
            weight.add_(0.1 * torch.randn_like(weight))


def check_vision(name: str, netc: str, scratch: Path) -> str:
    model = torchvision.models.get_model(name)
    unsettle(model)
    image = torch.randn(2, 3, 224, 224)
    # Real statistics keep the signal alive through all layers.
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    model.train()(image)
    weights = scratch / "model.safetensors"
    save_file({key: value.contiguous() for key, value in model.state_dict().items()}, weights)
    arguments: list[object] = [name, "-D", "batch=2", "--weights", weights]
    return compare(netc, scratch, arguments, image, model.eval()(image))


def check_checkpoint(name: str, repository: str, netc: str, scratch: Path) -> str:
    arguments: list[object] = [name, "--weights", hf_hub_download(repository, "model.safetensors")]
    if repository.startswith("timm/"):
        image = torch.randn(1, 3, 224, 224)
        logits = timm.create_model(f"hf_hub:{repository}", pretrained=True).eval()(image)
        return compare(netc, scratch, arguments, image, logits)
    kind = transformers.AutoModelForCausalLM if name == "gpt2" else transformers.AutoModel
    ids = torch.randint(1000, 30000, (1, 128))
    return compare(netc, scratch, arguments, ids, kind.from_pretrained(repository)(ids)[0])


def checks() -> Iterator[tuple[str, str, Check]]:
    for name in VISION.split():
        yield "vision", name, partial(check_vision, name)
    for name, repository in (
        ("resnet18", "timm/resnet18.a1_in1k"),
        ("resnet50", "timm/resnet50.a1_in1k"),
        ("gpt2", "openai-community/gpt2"),
        ("bert_base", "google-bert/bert-base-uncased"),
    ):
        yield "checkpoints", name, partial(check_checkpoint, name, repository)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("groups", metavar="GROUP", nargs="*")
    parser.add_argument("--netc", default="build/bin/netc")
    parser.add_argument("--only", default="", metavar="REGEX")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    passed = failed = 0
    for group, name, check in checks():
        if group not in (options.groups or [group]) or not re.search(options.only, name):
            continue
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as scratch:
            try:
                print(f"{group} {name}: {check(options.netc, Path(scratch))}", flush=True)
                passed += 1
            except AssertionError as fault:
                print(f"{group} {name}: FAILED: {fault}", flush=True)
                failed += 1
    print(f"{passed} passed, {failed} failed")
    return 0 if passed and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
