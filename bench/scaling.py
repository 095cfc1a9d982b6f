"""`--time resnet50` on one thread against the FMA peak, and on two threads against one.

Runs on one thread and on two alternate, so that both of a pair meet the same noise.
"""

from statistics import median

from .setting import Setting, heading, row, verdict

PAIRS = 21


def run(setting: Setting) -> bool:
    heading("ResNet-50 on one thread and on two", ("Figure", "Median", "Least", "Most"))
    pairs = [
        [setting.report("--time", "resnet50", "--threads", threads)["timing"] for threads in (1, 2)]
        for _ in range(PAIRS)
    ]
    counted = [one["gflops"] / one["peak_gflops"] for one, _ in pairs]
    executed = [one["executed_gflops"] / one["peak_gflops"] for one, _ in pairs]
    gains = [one["median_ms"] / two["median_ms"] for one, two in pairs]
    for label, figures, form in (
        ("One thread: counted FLOPs / peak", counted, ".0%"),
        ("One thread: executed FLOPs / peak", executed, ".0%"),
        ("Speed-up of two threads", gains, ".2f"),
    ):
        row(label, *(format(pick(figures), form) for pick in (median, min, max)))
    holds = median(counted) >= 0.7 and median(gains) >= 1.7
    return verdict("70% of the peak, and 1.7 times as fast on two threads", holds)
