#!/usr/bin/env python3
"""Holds netc.fvcore against fvcore: every figure by module and operator, the unsupported ops, and the tables.

Needs torch, torchvision, timm, transformers and fvcore. From the project's root:

    PYTHONPATH=python NETC_LIBRARY=build/lib/libnetc.so tests/peers/fvcore_figures.py [NAME...]
"""

import logging
import re
import sys
import warnings

import torch
import torch.nn.functional as F
from torch import nn

import netc.fvcore

# fvcore compiles its focal loss on import, with a call that recent versions of PyTorch lack. Counting does not use it.
if not hasattr(torch.jit, "script"):
    torch.jit.script = lambda function: function

import fvcore.nn  # noqa: E402
from fvcore.nn.jit_handles import elementwise_flop_counter  # noqa: E402


class Sampler(nn.Module):
    """Each default handle, a shared module, one that is never called, and one that another owns."""

    def __init__(self):
        super().__init__()
        self.up = nn.ConvTranspose2d(4, 6, 3, stride=2, padding=2, groups=2)
        self.norms = nn.Sequential(
            nn.GroupNorm(2, 6),
            nn.InstanceNorm2d(6),
            nn.BatchNorm2d(6, affine=False),
            nn.Conv2d(6, 6, 3, padding="same"),
        )
        self.parts = nn.ModuleDict({"a": nn.Linear(8, 8), "unused": nn.Linear(3, 3)})
        self.again = self.parts["a"]
        self.rnn = nn.LSTM(8, 8)

    def forward(self, x):
        x = F.interpolate(F.interpolate(self.norms(self.up(x)), scale_factor=2), 8, mode="bilinear")
        x = F.grid_sample(x, x[:, :2].permute(0, 2, 3, 1), align_corners=False)
        x = F.grid_sample(x[:, None], torch.zeros(2, 6, 8, 8, 3), align_corners=False)[:, 0]
        x = F.conv2d(x, x[0, :, None, :1, :1], groups=x.size(1))
        a, m = self.again(self.parts["a"](x))[0], x[0, 0]
        a = torch.einsum("abc,abd->acd", a, a) + torch.einsum("bij,bjk,kl->bil", a, a, m) + m @ a + torch.bmm(a, a)
        return self.rnn(a)[0] + torch.addmm(m, m, m.mm(m)), F.adaptive_avg_pool2d(a, 3), F.layer_norm(a, [8, 8])


class Logits(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids):
        return self.model(ids)[0]


def vision(name, *shape, **options):
    import torchvision

    return torchvision.models.get_model(name, **options).eval(), torch.randn(shape or (1, 3, 224, 224))


def from_timm(name):
    import timm

    return timm.create_model(name).eval(), torch.randn(1, 3, 224, 224)


def language(kind, **settings):
    import transformers

    config = transformers.AutoConfig.for_model(kind, vocab_size=500, use_cache=False, **settings)
    return Logits(transformers.AutoModel.from_config(config, attn_implementation="eager")).eval(), torch.arange(16)[
        None
    ]


MODELS = {
    "sampler": lambda: (Sampler().eval(), torch.randn(2, 4, 5, 5)),
    "sampler_training": lambda: (Sampler(), torch.randn(2, 4, 5, 5)),
    "transformer": lambda: (nn.Transformer(32, 4, 2, 2, 64).eval(), (torch.randn(5, 2, 32), torch.randn(7, 2, 32))),
    "resnet50": lambda: vision("resnet50"),
    "mobilenet_v3_small": lambda: vision("mobilenet_v3_small"),
    "googlenet": lambda: vision("googlenet", init_weights=False),
    "convnext_tiny": lambda: vision("convnext_tiny"),
    "swin_t": lambda: vision("swin_t"),
    "r3d_18": lambda: vision("r3d_18", 1, 3, 4, 56, 56),
    "lraspp": lambda: vision("lraspp_mobilenet_v3_large", weights_backbone=None),
    "deit_tiny": lambda: from_timm("deit_tiny_patch16_224"),
    "bert": lambda: language("bert", hidden_size=48, num_hidden_layers=2, intermediate_size=96),
    "gpt2": lambda: language("gpt2", n_embd=48, n_layer=2, bos_token_id=0, eos_token_id=0),
}


def words(table):
    """Some versions of tabulate drop the indentation. The legend of N/A is worded differently."""
    return re.sub(r"^N/A.*\n|-+| +", "", table)


def answers(tool, model, inputs):
    flops, acts = tool.FlopCountAnalysis(model, inputs), tool.ActivationCountAnalysis(model, inputs)
    custom = tool.FlopCountAnalysis(model, inputs).ancestor_mode("caller")
    custom.set_op_handle("aten::add", elementwise_flop_counter(0, 1), "aten::mul", None)
    custom.set_op_handle(**{"aten::linear": lambda _, outputs: len(outputs[0].type().sizes())})
    found = {}
    for name, analysis in (("flops", flops), ("activations", acts), ("custom", custom)):
        found[name] = analysis.total()
        found[f"{name} by module"] = list(analysis.by_module().items())
        found[f"{name} by module and operator"] = analysis.by_module_and_operator()
        found[f"{name} unsupported"] = {module: analysis.unsupported_ops(module) for module in analysis.by_module()}
        found[f"{name} uncalled"] = analysis.uncalled_modules()
    return found | {
        "parameters": list(tool.parameter_count(model).items()),
        "parameter table": words(tool.parameter_count_table(model)),
        "table": words(tool.flop_count_table(flops, activations=acts)),
        "deep table": words(tool.flop_count_table(flops, max_depth=9, show_param_shapes=False)),
        "string": re.sub(r"^N/A.*\n", "", tool.flop_count_str(flops, acts)),
    }


def main():
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    failures = 0
    for name in sys.argv[1:] or MODELS:
        model, inputs = MODELS[name]()
        ours, theirs = answers(netc.fvcore, model, inputs), answers(fvcore.nn, model, inputs)
        differing = [key for key in theirs if ours[key] != theirs[key]]
        print(f"{name}: {ours['flops']:,} flops", f"DIFFERS in {differing}" if differing else "agrees", flush=True)
        failures += bool(differing)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
