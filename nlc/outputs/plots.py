"""Figures."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ACROSS = 6
MOST_DRAWN = 300
MOST_NAMED = 30
MOST_NUMBERED = 12


def _figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure  # slow to import, and a plain fit does not need it

    return Figure(figsize=(width, height), layout="constrained")


def _most_confused(transition: Tensor) -> Tensor:
    """As many classes as a figure has room for."""
    kept = transition.diagonal().argsort(stable=True)[:MOST_DRAWN].sort().values
    return transition[kept][:, kept]


def heat_map(transition: Tensor, classes: Sequence[str]) -> "Figure":
    """The transition matrix, with names and numbers as far as they fit."""
    figure = _figure(6, 5)
    transition = _most_confused(transition)
    axes = figure.subplots()
    values = transition.cpu().numpy()
    figure.colorbar(axes.imshow(values, cmap="Blues", vmin=0, vmax=1))
    axes.set(xlabel="given label", ylabel="true class")
    if len(classes) <= MOST_NAMED:
        axes.set_xticks(range(len(classes)), classes, rotation=45, ha="right", parse_math=False)
        axes.set_yticks(range(len(classes)), classes, parse_math=False)
    if len(classes) <= MOST_NUMBERED:
        for (row, column), value in np.ndenumerate(values):
            color = "white" if value > 0.5 else "black"
            axes.text(column, row, f"{value:.2f}", ha="center", va="center", color=color, fontsize=8)
    return figure


def small_heat_maps(matrices: dict[str, Tensor]) -> "Figure":
    """Titled matrices side by side, true classes down and given labels across."""
    rows = math.ceil(len(matrices) / ACROSS)
    figure = _figure(11, 2.1 * rows)
    for number, (title, matrix) in enumerate(matrices.items(), start=1):
        axes = figure.add_subplot(rows, ACROSS, number, xticks=[], yticks=[])
        axes.imshow(_most_confused(matrix).numpy(), cmap="Blues", vmin=0, vmax=1)
        axes.set_title(title, fontsize=8, parse_math=False)
    return figure


def box_plots(panels: dict[str, dict[str, list[float]]]) -> "Figure":
    """For each metric a panel, with a box for each method."""
    names = list(next(iter(panels.values())))
    figure = _figure(11, 1 + 0.3 * len(names))
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, groups) in zip(row, panels.items(), strict=True):
        axes.boxplot(list(groups.values()), orientation="horizontal", widths=0.6, manage_ticks=False)
        axes.set_xlabel(title)
        axes.grid(alpha=0.3)
        axes.locator_params("x", nbins=3)
    row[0].set_yticks(range(1, len(names) + 1), names, parse_math=False)
    row[0].invert_yaxis()
    return figure


def curves(lines: dict[str, dict[int, float]], metric: str) -> "Figure":
    """A metric over the epochs, for each method."""
    figure = _figure(8, 4)
    axes = figure.subplots()
    drawn = [axes.plot(list(line), list(line.values()))[0] for line in lines.values()]
    axes.set_xlabel("epoch")
    axes.set_ylabel(metric, parse_math=False)
    for text in figure.legend(drawn, list(lines), loc="outside right upper", fontsize=8).get_texts():
        text.set_parse_math(False)
    return figure
