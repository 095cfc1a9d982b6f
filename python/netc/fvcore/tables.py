"""Parameter counts, and the counts of an analysis as text in fvcore's layouts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from netc.fvcore.analysis import JitModelAnalysis

Cells = dict[str, str]  # By the column's title.


def parameter_count(model: Any) -> defaultdict[str, int]:
    """The elements of each parameter and of each module's parameters. The whole model's name is empty."""
    counts: defaultdict[str, int] = defaultdict(int)
    for name, parameter in model.named_parameters():
        parts = name.split(".")
        for length in range(len(parts) + 1):
            counts[".".join(parts[:length])] += parameter.numel()
    return counts


def parameter_shapes(model: Any) -> dict[str, str]:
    return {name: str(tuple(parameter.shape)) for name, parameter in model.named_parameters()}


def with_unit(count: float, decimals: int, units: str = "KMGTP", trimmed: bool = True) -> str:
    """A unit takes over above a tenth of itself: 150 is 0.15K."""
    for power in range(len(units), 0, -1):
        if abs(count) > 1000**power // 10:
            digits = f"{count / 1000**power:.{decimals}f}"
            return (digits.rstrip("0").rstrip(".") if trimmed else digits) + units[power - 1]
    return str(count)


def children_of(names: Iterable[str]) -> defaultdict[str, list[str]]:
    children: defaultdict[str, list[str]] = defaultdict(list)
    for name in filter(None, names):
        children[name.rpartition(".")[0]].append(name)
    return children


def markdown(titles: list[str], rows: list[list[str]]) -> str:
    widths = [max(len(title) + 2, *(len(row[i]) for row in rows)) for i, title in enumerate(titles)]
    lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in (titles, *rows)]
    lines.insert(1, "|" + "|".join(":" + "-" * (width + 1) for width in widths) + "|")
    return "\n".join(lines)


def parameter_count_table(model: Any, max_depth: int = 3) -> str:
    counts, shapes = parameter_count(model), parameter_shapes(model)
    children = children_of(counts)
    rows = []

    def add(name: str, depth: int) -> None:
        size = shapes.get(name) or with_unit(counts[name], 1, "KMG", trimmed=False)
        rows.append([" " * depth + cell for cell in (name or "model", size)])
        for child in children[name] if depth < max_depth else ():
            add(child, depth + 1)

    add("", 0)
    return markdown(["name", "#elements or shape"], rows)


def gather(title: str, analyses: Mapping[str, JitModelAnalysis]) -> dict[str, dict[str, float]]:
    """The figures of each parameter and module, by column. `title` is that of the parameters."""
    columns: dict[str, Mapping[str, float]] = {title: parameter_count(next(iter(analyses.values()))._model)}
    for name, analysis in analyses.items():
        analysis.unsupported_ops_warnings(False).uncalled_modules_warnings(False).tracer_warnings("none")
        columns[name] = analysis.by_module()
    figures: dict[str, dict[str, float]] = {}
    for column, counts in columns.items():
        for name, count in counts.items():
            figures.setdefault(name, {})[column] = count
    return figures


def merged(outer: Cells, inner: Cells) -> Cells | None:
    """One row for both, unless they disagree."""
    if outer.keys() != inner.keys() or any(outer[key] and inner[key] not in ("", outer[key]) for key in outer):
        return None
    return {key: outer[key] or inner[key] for key in outer}


def flop_count_table(
    flops: JitModelAnalysis,
    max_depth: int = 3,
    activations: JitModelAnalysis | None = None,
    show_param_shapes: bool = True,
) -> str:
    """A Markdown table of the modules. One that only wraps another shares its row."""
    title = "#parameters or shape" if show_param_shapes else "#parameters"
    analyses = {"#flops": flops} | ({"#activations": activations} if activations else {})
    figures, shapes = gather(title, analyses), parameter_shapes(flops._model)
    family = children_of(figures)
    cells: dict[str, Cells] = {}

    def select(name: str) -> bool:
        has_children = sum(map(select, family[name]))
        if name and not has_children and not any(figures[name].values()):
            return False
        if name not in shapes:
            cells[name] = {column: with_unit(count, 3) for column, count in figures[name].items()}
            cells[name] |= {column: "" for column, each in analyses.items() if name in each.uncalled_modules()}
        elif show_param_shapes:
            cells[name] = {title: shapes[name]}
        return True

    select("")
    children, titles = children_of(cells), [title, *analyses]
    rows = []

    def add(name: str, depth: int, prefix: str) -> None:
        row = cells[name]
        while len(children[name]) == 1 and (both := merged(row, cells[children[name][0]])):
            name, row = children[name][0], both
        texts = [name.removeprefix(prefix) or "model", *(row.get(column, "") for column in titles)]
        rows.append([" " * depth + text for text in texts])
        for child in children[name] if depth < max_depth else ():
            add(child, depth + 1, prefix if depth else f"{name}.")

    add("", 0, "")
    return markdown(["module", *titles], rows)


def flop_count_str(flops: JitModelAnalysis, activations: JitModelAnalysis | None = None) -> str:
    """The model as `print` shows it, with each module's figures."""
    analyses = {"#flops": flops} | ({"#acts": activations} if activations else {})
    figures = gather("#params", analyses)
    uncalled = set().union(*(analysis.uncalled_modules() for analysis in analyses.values()))

    def figures_line(name: str) -> list[str]:
        counts = {"#params": 0} | figures.get(name, {})
        if not any(counts.values()) and name not in (uncalled or {""}):
            return []
        texts = {column: with_unit(count, 2) for column, count in counts.items()}
        texts |= {column: "N/A" for column, each in analyses.items() if name in each.uncalled_modules()}
        return [", ".join(f"{column}: {text}" for column, text in texts.items())]

    def describe(module: Any, name: str) -> str:
        lines = module.extra_repr().splitlines() + figures_line(name)
        for key, child in module._modules.items():
            inner = "None" if child is None else describe(child, f"{name}.{key}" if name else key)
            lines += f"({key}): {inner}".split("\n")
        if len(lines) <= 1 and not module._modules:
            return f"{module._get_name()}({''.join(lines)})"
        return "\n  ".join([f"{module._get_name()}(", *lines]) + "\n)"

    legend = "N/A marks a module that was never called. Any work of its own counts for its caller.\n"
    return (legend if uncalled else "") + describe(flops._model, "")
