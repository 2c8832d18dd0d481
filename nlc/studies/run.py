"""From a study's file to its results."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from nlc.commands.lightning_cli import check_spelling
from nlc.errors import InputError, require, writing
from nlc.studies.cells import LOCKS, LOG, folder_of, is_finished, record_of
from nlc.studies.grid import Grid, read_grid
from nlc.studies.launch import on_cluster, on_this_machine
from nlc.studies.writing import tidy_rows, write_comparison
from nlc.tables import write_records

FILES = ("results.csv", "tables.md", "tables.tex", "study.html", "runs", "plots", "matrices", "stages")
MARK = ".nlc-study"


@dataclass(frozen=True)
class Study:
    """The result."""

    rows: list[dict[str, Any]]  # of results.csv
    tables: str  # in Markdown
    failed: dict[str, str]  # the cause, by the name of the cell


def study(
    config: str | Path,
    out: str | Path,
    options: Sequence[str] = (),
    seeds: Sequence[int] | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    wandb: str | None = None,
) -> Study:
    """Run the cells of a study that `out` lacks, and compare all that have finished.

    The cells run in other processes, so a script calls this under `if __name__ == "__main__":`.

    Args:
        config: A YAML file, or the name of a shipped study.
        out: The folder of the study.
        options: Options of `nlc fit` for every cell, such as "--trainer.max_epochs=3".
        seeds: In place of the file's.
        jobs: How many cells run at once on this machine. By default one for each GPU, or else for each core.
        cluster: "slurm" submits the cells as a job array. "local" runs that array here, to try it out.
        wandb: A W&B project, in which the runs form a group.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("small.yaml").write_text("{methods: [GCE], data: [Digits], seeds: 1}")
        >>> result = nlc.study("small.yaml", "runs/small", ["--trainer.max_epochs=1"])
        >>> [(row["method"], row["seed"], row["epochs"]) for row in result.rows]
        [('GCE', 0, 1)]
    """
    require(jobs is None or jobs > 0, f"jobs must be positive, not {jobs}")
    grid, out = read_grid(config, options, seeds), Path(out).expanduser().absolute()
    _check_spelling(grid, config)
    with _claimed(out):
        return _run(grid, out, jobs, cluster, wandb)


def _check_spelling(grid: Grid, config: str | Path) -> None:
    """Each option is tried with the first cell that has it."""
    seen: set[str] = set()
    for cell in grid.cells:
        if cell.seed == grid.cells[0].seed and not seen.issuperset(cell.args):
            seen.update(cell.args)
            try:
                check_spelling(list(cell.args))
            except InputError as error:
                raise InputError(f"{config}: {cell.method} on {cell.data}: {error}") from error


def _run(grid: Grid, out: Path, jobs: int | None, cluster: str | None, wandb: str | None) -> Study:
    todo = [cell for cell in grid.cells if not is_finished(cell, out)]
    failed = {}
    ended = on_cluster(todo, out, cluster, grid.cluster, wandb) if cluster else on_this_machine(todo, out, jobs, wandb)
    print(f"{grid.title}: {len(todo):,} of {len(grid.cells):,} cells to run", file=sys.stderr)
    for count, cell in enumerate(ended if todo else (), start=1):
        record = record_of(cell, out)
        if summary := record.get("summary"):
            outcome = f"{summary['test/acc']:.2%}" if "test/acc" in summary else "finished"
        else:
            failed[cell.name] = record.get("error", "its process was killed")
            outcome = f"failed: {failed[cell.name]} (see {folder_of(cell, out) / LOG})"
        print(f"[{count}/{len(todo)}] {cell.data}; {cell.method}; seed {cell.seed}: {outcome}", file=sys.stderr)
    records = {cell: record for cell in grid.cells if "summary" in (record := record_of(cell, out))}
    rows = tidy_rows(records)
    write_records(out / "results.csv", rows)
    return Study(rows, write_comparison(grid, records, failed, out), failed)


@contextmanager
def _claimed(out: Path) -> Iterator[None]:
    """A study replaces its own tables, and never another's files. One command at a time runs it."""
    taken = [name for name in FILES if (out / name).exists() and not (out / MARK).exists()]
    require(not taken, f"{out} is no study's folder, but holds {', '.join(taken)}: choose another")
    with writing(out):
        (out / LOCKS).mkdir(parents=True, exist_ok=True)
        (out / MARK).touch()
    try:
        with FileLock(out / LOCKS / "study", blocking=False):
            yield
    except Timeout:
        raise InputError(f"{out}: another command is running this study") from None
