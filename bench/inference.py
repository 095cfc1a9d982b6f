"""netc, ONNX Runtime and OpenVINO on the same exported model and the same inputs."""

import statistics
from functools import partial
from pathlib import Path

import numpy as np

from .contest import Result, contest
from .runners import NUMPY_TYPES, Array, open_netc, open_onnxruntime, open_openvino
from .setting import Setting, heading, row, verdict

SUITE = (
    ("resnet18", 1),
    ("resnet50", 1),
    ("resnet50", 8),
    ("vgg16", 1),
    ("mobilenet_v2", 1),
    ("efficientnet_b0", 1),
    ("convnext_tiny", 1),
    ("vit_b_16", 1),
    ("bert_base", 1),
    ("gpt2", 1),
)
TOLERANCE = 1e-4  # Of the largest output.


def random_inputs(setting: Setting, model: Path) -> list[Array]:
    random = np.random.default_rng(0)
    inputs = []
    for port in setting.report(model)["inputs"]:
        # Ids of 0 and 1 are in range for every table.
        values = (
            random.uniform(-1, 1, port["shape"]) if port["dtype"] == "f32" else random.integers(2, size=port["shape"])
        )
        inputs.append(values.astype(NUMPY_TYPES[port["dtype"]]))
    return inputs


def race(setting: Setting, model: Path, threads: int) -> dict[str, Result]:
    given = str(model), random_inputs(setting, model), threads
    contestants = {
        "netc": partial(open_netc, *given, setting.library),
        "netc, --math fast": partial(open_netc, *given, setting.library, "fast"),
        "ONNX Runtime": partial(open_onnxruntime, *given),
        "OpenVINO": partial(open_openvino, *given),
    }
    return contest(contestants, setting.seconds)


def peak_gflops(setting: Setting, threads: int) -> float:
    probe = setting.write_model("probe", "net probe(x: f32[256, 256]) { return linear(x, 256) }")
    return float(setting.report("--time", probe, "--threads", threads)["timing"]["peak_gflops"])


def difference(output: Array, reference: Array) -> float:
    return float(np.abs(output - reference).max() / np.abs(reference).max())


def least_mean_speedup() -> float:
    return 1.25 if "avx512f" in Path("/proc/cpuinfo").read_text().split() else 1.4


def run(setting: Setting) -> bool:
    times = "netc", "netc, fast", "ONNX Runtime", "OpenVINO"
    heading(
        "Inference, in ms", ("Model", "Threads", *times, "Speed-up", "With fast", "Counted FLOPs / peak", "Difference")
    )
    speedups: dict[int, list[tuple[float, float]]] = {threads: [] for threads in setting.threads}
    differences = []
    for name, batch in SUITE:
        label = name if batch == 1 else f"{name}, batch {batch}"
        if not setting.wants(label):
            continue
        model = setting.export(name, "-D", f"batch={batch}")
        flops = setting.report(name, "-D", f"batch={batch}")["total"]["flops"]
        for threads in setting.threads:
            netc, fast, *peers = race(setting, model, threads).values()
            peer_ms = min(peer.ms for peer in peers)
            speedups[threads].append((peer_ms / netc.ms, peer_ms / fast.ms))
            differences.append(max(difference(own.output, peer.output) for own in (netc, fast) for peer in peers))
            share = flops / netc.ms / 1e6 / peak_gflops(setting, threads)
            cells = [f"{result.ms:.1f}" for result in (netc, fast, *peers)]
            cells += [f"{ratio:.2f}" for ratio in speedups[threads][-1]]
            row(label, threads, *cells, f"{share:.0%}", f"{differences[-1]:.0e}")
    met = verdict(f"outputs agree within {TOLERANCE:g}", all(each <= TOLERANCE for each in differences))
    target = least_mean_speedup()
    for threads, pairs in speedups.items():
        ratios, fast_ratios = zip(*pairs, strict=True)
        mean = statistics.geometric_mean(ratios)
        claim = (
            f"on {threads} thread(s), a mean speed-up of {target} ({mean:.2f}) and none under 1 ({min(ratios):.2f}); "
            f"--math fast gives {statistics.geometric_mean(fast_ratios):.2f} and {min(fast_ratios):.2f}"
        )
        met &= verdict(claim, mean >= target and min(ratios) >= 1)
    return met
