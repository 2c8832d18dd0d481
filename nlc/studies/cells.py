"""One cell in its folder: running it, resuming it, and reading its result."""

import json
import multiprocessing
import os
import shutil
import sys
import threading
import traceback
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from nlc.commands.lightning_cli import run
from nlc.errors import NlcError, reading, require
from nlc.files import write_text
from nlc.outputs.access import data_of
from nlc.studies.grid import Cell

RECORD, LOG, LOCKS = "cell.json", "log.txt", ".locks"


def folder_of(cell: Cell, out: Path) -> Path:
    return out / "runs" / cell.name


def record_of(cell: Cell, out: Path) -> dict[str, Any]:
    """The options of a started cell, and its result or error once it has one."""
    path = folder_of(cell, out) / RECORD
    if not path.exists():
        return {}
    with reading(path, "JSON"):
        return json.loads(path.read_text(encoding="utf-8"))


def is_finished(cell: Cell, out: Path) -> bool:
    """A folder that was trained under other options is refused, so that its results are neither used nor lost."""
    record, folder = record_of(cell, out), folder_of(cell, out)
    trained = "summary" in record or (folder / "metrics.csv").exists()
    require(
        not trained or sorted(record.get("args", ())) == sorted(cell.args),
        f"{folder} was run with other options: delete it, or choose another folder for the study",
    )
    return "summary" in record


def run_cell(cell: Cell, out: Path, environment: dict[str, str], threads: int | None, wandb: str | None) -> None:
    """Meant for a process of its own, whose output and environment it takes over.

    It waits while another process holds the cell, such as the job of a study that was killed.
    """
    if study := multiprocessing.parent_process():
        threading.Thread(target=_end_with, args=(study,), daemon=True).start()
    with FileLock(out / LOCKS / cell.name):
        if not is_finished(cell, out):
            _train(cell, out, environment, threads, wandb)


def _end_with(study: multiprocessing.process.BaseProcess) -> None:
    """A study that is killed cannot stop its cells."""
    study.join()
    os._exit(1)


def _train(cell: Cell, out: Path, environment: dict[str, str], threads: int | None, wandb: str | None) -> None:
    folder = folder_of(cell, out)
    resumed = (folder / "metrics.csv").exists()
    if not resumed:  # it holds no finished epoch
        shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    os.environ |= environment
    torch.set_num_threads(threads or torch.get_num_threads())
    record: dict[str, Any] = {"args": cell.args}
    write_text(folder / RECORD, json.dumps(record))
    with (folder / LOG).open("a", encoding="utf-8") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    args = [*cell.args, f"--out={folder}", f"--shared_stages={out / 'stages'}"]
    args += [f"--wandb={wandb}"] * bool(wandb) + [f"--ckpt_path={folder / 'checkpoints' / 'last.ckpt'}"] * resumed
    try:
        cli = run("fit", args)
        data = data_of(cli.trainer)
        record |= {
            "summary": cli.model.summary,
            "classes": data.classes,
            "transition": cli.model.transition.tolist(),
            "true_transition": data.truth and data.truth.transition.tolist(),
        }
    except Exception as error:
        traceback.print_exc()
        record["error"] = str(error) if isinstance(error, NlcError) else repr(error)
    write_text(folder / RECORD, json.dumps(record))
