"""One SGD step of ResNet-18 at batch 8, against PyTorch in the better of its two layouts."""

from functools import partial

from .contest import contest
from .runners import open_netc_step, open_torch_step
from .setting import Setting, heading, row, verdict

BATCH = 8


def run(setting: Setting) -> bool:
    heading(
        "A training step of ResNet-18, in ms",
        ("Threads", "netc", "netc, fast", "PyTorch", "PyTorch, channels last", "Speed-up", "With fast"),
    )
    speedups = []
    for threads in setting.threads:
        contestants = {
            "netc": partial(open_netc_step, BATCH, threads, setting.library, "standard"),
            "fast": partial(open_netc_step, BATCH, threads, setting.library, "fast"),
            "torch": partial(open_torch_step, BATCH, threads, False),
            "channels last": partial(open_torch_step, BATCH, threads, True),
        }
        netc, fast, *peers = contest(contestants, setting.seconds).values()
        peer_ms = min(peer.ms for peer in peers)
        speedups.append(peer_ms / netc.ms)
        times = (f"{result.ms:.0f}" for result in (netc, fast, *peers))
        row(threads, *times, f"{speedups[-1]:.2f}", f"{peer_ms / fast.ms:.2f}")
    return verdict("as fast as PyTorch", min(speedups) >= 1)
