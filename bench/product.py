"""A 1024 x 1024 x 1024 matrix product against the FMA peak that the same run measures.

The peak is the best of many bursts, so the product is judged by its best spell too. The spells of
the products alternate over a minute or two, since a shared core can be busy for many seconds.
"""

from .setting import Setting, heading, row, verdict

SOURCES = {
    "by a weight": "net m(a: f32[1024, 1024]) { return a @ weight([1024, 1024]) as b }",
    "of two inputs": "net m(a: f32[1024, 1024], b: f32[1024, 1024]) { return a @ b }",
}
LEVELS = ("standard", "fast")
SPELLS = 60
RUNS_PER_SPELL = 10


def run(setting: Setting) -> bool:
    heading(
        "A 1024³ matrix product, on one thread",
        ("Product", "--math", "Peak, GFLOP/s", "Best spell, ms", "Of the peak", "Median spell, ms", "Of the peak"),
    )
    models = {label: setting.write_model(f"product{i}", SOURCES[label]) for i, label in enumerate(SOURCES)}
    cases = [(label, level) for level in LEVELS for label in SOURCES]
    timed = "--time", "--threads", 1, "--runs", RUNS_PER_SPELL
    rounds = [
        [setting.report(*timed, models[label], "--math", level)["timing"] for label, level in cases]
        for _ in range(SPELLS)
    ]
    shares = []
    for i, (label, level) in enumerate(cases):
        spells = sorted((timings[i] for timings in rounds), key=lambda timing: timing["median_ms"])
        peak = max(spell["peak_gflops"] for spell in spells)
        best, median = spells[0], spells[SPELLS // 2]
        shares.append(best["gflops"] / peak)
        figures = ((f"{spell['median_ms']:.1f}", f"{spell['gflops'] / peak:.0%}") for spell in (best, median))
        row(label, level, f"{peak:.1f}", *(figure for pair in figures for figure in pair))
    return verdict("90% of the peak", min(shares) >= 0.9)
