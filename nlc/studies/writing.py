"""The files that compare the finished cells of a study."""

import base64
import warnings
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from nlc.files import write_text
from nlc.outputs import plots
from nlc.outputs.labels import write_matrix
from nlc.reviewing.run import Run
from nlc.studies import tables
from nlc.studies.cells import folder_of
from nlc.studies.grid import Cell, Grid, slug

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NOT_COLUMNS = ("data", "method", "test/acc_per_class")  # of a summary
PLOTTED = ("test/acc", "test/loss", "labels/f1", "transition/rre")


def tidy_rows(records: dict[Cell, dict[str, Any]]) -> list[dict[str, Any]]:
    """One row for each finished run, and one column for each entry of its summary."""
    return [
        {"data": cell.data, "method": cell.method, "seed": cell.seed}
        | {name: value for name, value in record["summary"].items() if name not in NOT_COLUMNS}
        for cell, record in records.items()
    ]


def write_comparison(grid: Grid, records: dict[Cell, dict[str, Any]], failed: dict[str, str], out: Path) -> str:
    """The tables, plots and page. Returns the tables in Markdown."""
    sets: dict[str, dict[str, tables.Runs]] = defaultdict(lambda: defaultdict(dict))
    for cell, record in records.items():
        sets[cell.data][cell.method][cell.seed] = record | {"folder": folder_of(cell, out)}
    by_set = {name: tables.table(methods, grid.baseline) for name, methods in sets.items()}
    markdown = "\n".join(tables.markdown(title, table) for title, table in by_set.items())
    write_text(out / "tables.md", markdown)
    write_text(out / "tables.tex", "\n".join(tables.latex(title, table) for title, table in by_set.items()))
    templates = jinja2.Environment(loader=jinja2.PackageLoader("nlc.studies", ""), autoescape=True, trim_blocks=True)
    page = templates.get_template("study.html").render(
        title=grid.title,
        finished=len(records),
        cells=len(grid.cells),
        failed=failed,
        tables=by_set,
        figures={name: _figures(name, methods, grid.curves, out) for name, methods in sets.items()},
    )
    write_text(out / "study.html", page)
    return markdown


def _figures(data: str, methods: dict[str, tables.Runs], curves: list[str], out: Path) -> dict[str, str]:
    """Write the plots and mean matrices of one data set, and return each plot as a PNG file in base64."""
    for folder in ("plots", "matrices"):
        (out / folder).mkdir(exist_ok=True)
    figures = {}
    panels = {
        tables.METRICS[metric].title: {name: [*tables.values(runs, metric).values()] for name, runs in methods.items()}
        for metric in PLOTTED
    }
    if panels := {title: groups for title, groups in panels.items() if any(groups.values())}:
        figures["boxes"] = plots.box_plots(panels)
    for column in curves:
        lines = {name: line for name, runs in methods.items() if (line := _mean_curve(runs, column))}
        if lines:
            figures[column] = plots.curves(lines, column)
        else:
            warnings.warn(f"No curve for {column}: the metrics.csv of {data} has no such numbers.", stacklevel=1)
    matrices = {}
    for name, runs in methods.items():
        (matrix, error), classes = tables.mean_matrix(runs), next(iter(runs.values()))["classes"]
        write_matrix(out / "matrices" / f"{slug(data, name)}.csv", matrix, classes)
        matrices[name if error is None else f"{name}\nRRE {error:.3f}"] = matrix
    figures["matrices"] = plots.small_heat_maps(matrices)
    return {name: _saved(figure, out / "plots" / f"{slug(data, name)}.png") for name, figure in figures.items()}


def _mean_curve(runs: tables.Runs, column: str) -> dict[int, float]:
    """By epoch, over the seeds that reached it."""
    points = defaultdict(list)
    for run in runs.values():
        for row in Run(run["folder"], run["summary"]).table("metrics"):
            if row.get(column) and column != "stage":
                points[int(row["epoch"])].append(float(row[column]))
    return {epoch: sum(values) / len(values) for epoch, values in sorted(points.items())}


def _saved(figure: "Figure", path: Path) -> str:
    figure.savefig(path, dpi=100)
    return base64.b64encode(path.read_bytes()).decode()
