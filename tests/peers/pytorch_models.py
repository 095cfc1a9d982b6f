"""Checks captured models against PyTorch. It needs the package netc, torchvision, timm and transformers.

    python tests/peers/pytorch_models.py [--only REGEX] [GROUP ...]

torchvision, timm, transformers
         On the meta device, parameters equal PyTorch's, and MACs equal half of FlopCounterMode's total with fused
         attention off, plus the products that it has no formula for. The two are also timed.
real     The same with real tensors.
run      Outputs equal PyTorch's, and the counts validate.
large    The time and memory of Llama-3-70B on the meta device. Run it alone.
"""

import argparse
import re
import resource
import statistics
import sys
import time
import warnings
from collections import Counter
from functools import partial

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import netc

TOLERANCE = 2e-4  # of the largest expected magnitude
aten = torch.ops.aten
# Products that FlopCounterMode takes for free, in FLOPs.
OVERLOOKED = {
    aten.mv: lambda a, b, **_: 2 * a.numel(),
    aten.dot: lambda a, b, **_: 2 * a.numel(),
    aten._grouped_mm: lambda a, b, *_, **__: 2 * a.numel() * b[-1],
}

TEXT = """albert bert bloom cohere distilbert electra falcon gemma gemma2 gemma3_text gpt2
    gpt_bigcode gpt_neo gpt_neox gptj granite llama mistral mobilebert modernbert mpnet mpt olmo2 opt phi phi3 qwen2
    qwen3 roberta stablelm starcoder2 t5 xlm-roberta mamba"""
EXPERTS = "mixtral qwen3_moe gpt_oss deepseek_v3 llama4_text"
IMAGES = "vit deit beit swin convnext dinov2 segformer"
REAL = {
    "torchvision": """resnet18 resnext50_32x4d mobilenet_v2 mobilenet_v3_small shufflenet_v2_x0_5 squeezenet1_1
        efficientnet_b0 googlenet regnet_y_400mf mnasnet0_5""",
    "timm": "test_vit convnext_atto levit_128s mobilevit_xxs poolformer_s12 edgenext_xx_small",
    # From bart on, they read values, so FlopCounterMode cannot count them on the meta device.
    "transformers": "bert gpt2 llama t5 mixtral swin bart pegasus longformer convbert deberta-v2 roformer xlnet",
}
SMALL = {
    "bert": dict(hidden_size=64, num_hidden_layers=2, num_attention_heads=4, intermediate_size=96),
    "gpt2": dict(n_embd=64, n_layer=2, n_head=4),
    "t5": dict(d_model=64, d_kv=16, d_ff=96, num_layers=2, num_heads=4),
    "swin": dict(image_size=56, embed_dim=16, depths=[2, 2], num_heads=[2, 4]),
}
SMALL["bart"] = dict(d_model=64, encoder_layers=2, decoder_layers=2, encoder_ffn_dim=96, decoder_ffn_dim=96)
SMALL["longformer"] = SMALL["bert"] | dict(attention_window=8)
SMALL["xlnet"] = dict(d_model=64, n_layer=2, n_head=4, d_inner=96)
SMALL["convbert"] = SMALL["deberta-v2"] = SMALL["roformer"] = SMALL["bert"]
SMALL["pegasus"] = SMALL["bart"]
SMALL["llama"] = SMALL["mixtral"] = SMALL["bert"] | dict(num_key_value_heads=2)


def from_torchvision(name):
    import torchvision

    options = {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
    # A RegNet works out its widths with tensors, which therefore cannot be on the meta device.
    with torch.device("cpu" if name.startswith("regnet") else torch.get_default_device()):
        model = torchvision.models.get_model(name, **options)
    side = 299 if name == "inception_v3" else 224
    return model.to(torch.get_default_device()), {"x": torch.randn(1, 3, side, side)}


def from_timm(name):
    import timm

    model = timm.create_model(name)
    return model, {"x": torch.randn(1, *model.pretrained_cfg["input_size"])}


def from_transformers(name, **changes):
    import transformers

    changes = changes or (SMALL[name] if torch.get_default_device().type == "cpu" else {})
    config = transformers.AutoConfig.for_model(name, **changes)
    # On the meta device, PyTorch's grouped product takes only 16-bit floats.
    halved = name in EXPERTS.split() and torch.get_default_device().type == "meta"
    is_causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not config.is_encoder_decoder
    auto = transformers.AutoModelForCausalLM if is_causal else transformers.AutoModel
    model = auto.from_config(config, dtype=torch.bfloat16 if halved else torch.float32)
    if name in IMAGES.split():
        side = getattr(config, "image_size", 224)
        return model, {"pixel_values": torch.randn(1, 3, side, side)}
    inputs = {"input_ids": torch.randint(5, 100, (1, 32))}
    return model, inputs | ({"decoder_input_ids": torch.randint(5, 100, (1, 8))} if config.is_encoder_decoder else {})


def timm_families():
    """The first model of each."""
    import timm

    families = (timm.list_models(module=module) for module in timm.list_modules())
    return [names[0] for names in families if names]


def torchvision_classifiers():
    import torchvision

    return torchvision.models.list_models(torchvision.models)


BUILDERS = {"torchvision": from_torchvision, "timm": from_timm, "transformers": from_transformers}
NAMES = {
    "torchvision": torchvision_classifiers,
    "timm": timm_families,
    "transformers": f"{TEXT} {EXPERTS} {IMAGES}".split,
}


def arguments(inputs):
    return ([inputs["x"]], {}) if "x" in inputs else ([], inputs)


def timed(function):
    start = time.process_time()
    return function(), time.process_time() - start


class NoPeer(Exception):
    """PyTorch itself cannot build or run the model on this device."""


def count_flops(model, args, kwargs):
    with (
        torch.no_grad(),
        sdpa_kernel(SDPBackend.MATH),
        FlopCounterMode(display=False, custom_mapping=OVERLOOKED) as mode,
    ):
        model(*args, **kwargs)
    return Counter(mode.get_flop_counts()["Global"])


def compare_counts(build, device, ratios):
    try:
        with torch.device(device):
            model, inputs = build()
        args, kwargs = arguments(inputs)
        flops, peers_time = timed(partial(count_flops, model.eval().requires_grad_(False), args, kwargs))
    except (RuntimeError, NotImplementedError) as error:
        raise NoPeer(str(error).splitlines()[0]) from None
    report, own_time = timed(partial(netc.cost, model, *args, **kwargs))
    ratios.append(own_time / peers_time)
    params = sum(parameter.numel() for parameter in model.parameters())
    assert report.params == params, f"{report.params:,} parameters against {params:,}"
    macs = flops.total() // 2
    assert report.macs == macs, f"{report.macs:,} MACs against {macs:,}: {report.macs - macs:+,}"
    overlooked = "".join(f", of which {flops[op] // 2:,} in {op}" for op in OVERLOOKED if flops[op])
    return f"{params:,} parameters, {macs:,} MACs{overlooked}; {ratios[-1]:.2f} of the time"


@torch.no_grad()
def compare_outputs(build):
    torch.manual_seed(0)
    model, inputs = build()
    args, kwargs = arguments(inputs)
    # Weights that start as constants would hide a mix-up, and statistics that fit keep the signal alive.
    for weight in model.parameters():
        if weight.min() == weight.max():
            weight.add_(0.1 * torch.randn_like(weight))
    if "x" in inputs:
        for module in model.modules():
            module.momentum = 1.0
        model.train()(torch.randn(4, *args[0].shape[1:]))
    traced = netc.trace(model.eval(), *args, **kwargs)
    got, want = (
        result if "x" in inputs else result[0] for result in (traced.run(*args, **kwargs), model(*args, **kwargs))
    )
    assert got.shape == want.shape, f"{got.shape} against {want.shape}"
    error = float((got - want).abs().max() / want.abs().max())
    assert error <= TOLERANCE, f"off by {error:.1e}"
    traced.validate()
    return f"off by {error:.1e}, and it validates"


def measure_llama():
    sizes = dict(hidden_size=8192, intermediate_size=28672, num_hidden_layers=80, vocab_size=128256)
    with torch.device("meta"):
        model, _ = from_transformers("llama", num_attention_heads=64, num_key_value_heads=8, **sizes)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    report, seconds = timed(partial(netc.cost, model, torch.zeros(1, 8192, dtype=torch.long, device="meta")))
    assert report.params == 70_553_706_496, f"{report.params:,} parameters"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"{seconds:.1f} s, and the process grew from {before // 1024} to {peak // 1024} MiB"


def checks_of(group, ratios):
    if group == "large":
        return [("llama-3-70b", measure_llama)]
    if group in NAMES:
        return [
            (name, partial(compare_counts, partial(BUILDERS[group], name), "meta", ratios)) for name in NAMES[group]()
        ]
    check = compare_outputs if group == "run" else partial(compare_counts, device="cpu", ratios=ratios)
    return [(name, partial(check, partial(BUILDERS[kind], name))) for kind in REAL for name in REAL[kind].split()]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="")
    parser.add_argument("groups", nargs="*", default=[*NAMES, "real", "run"])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    failed = False
    for group in options.groups:
        ratios, verdicts = [], Counter()
        for name, check in checks_of(group, ratios):
            if not re.search(options.only, name):
                continue
            try:
                verdict, detail = "ok", check()
            except NoPeer as reason:
                verdict, detail = "skipped", f"PyTorch fails: {reason}"
            except Exception as error:
                verdict, detail = "FAILED", f"{type(error).__name__}: {error}"
            verdicts[verdict] += 1
            print(f"{verdict:8}{name}: {detail}", flush=True)
        median = f"; the median takes {statistics.median(ratios):.2f} of FlopCounterMode's time" if ratios else ""
        print(f"{group}: {dict(verdicts)}{median}", flush=True)
        failed |= verdicts["FAILED"] > 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
