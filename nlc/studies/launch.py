"""Where cells run: side by side on this machine, or through submitit. Each way yields cells as they end."""

import multiprocessing
import os
import sys
from collections.abc import Iterator
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import torch

from nlc.errors import InputError
from nlc.studies.cells import run_cell
from nlc.studies.grid import Cell


def on_this_machine(cells: list[Cell], out: Path, jobs: int | None, wandb: str | None) -> Iterator[Cell]:
    """One cell for each GPU, or else for each core. Each has a process, so that even a crash costs only that cell."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    gpus = _visible_gpus()
    jobs = min(jobs or len(gpus) or cores, len(cells))
    threads = int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or max(1, cores // jobs))
    context: Any = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
    multiprocessing.set_forkserver_preload(["nlc.studies.cells"])  # torch is imported once, not for each cell
    waiting, free = cells[::-1], list(range(jobs))
    running: dict[Any, tuple[Any, Cell, int]] = {}
    try:
        while waiting or running:
            while waiting and free:
                cell, slot = waiting.pop(), free.pop()
                gpu = {"CUDA_VISIBLE_DEVICES": gpus[slot % len(gpus)]} if gpus else {}
                environment = {**os.environ, **_group(out), **gpu}
                process = context.Process(target=run_cell, args=(cell, out, environment, threads, wandb))
                process.start()
                running[process.sentinel] = process, cell, slot
            for sentinel in wait(list(running)):
                process, cell, slot = running.pop(sentinel)
                process.join()
                free.append(slot)
                yield cell
    finally:
        for process, _, _ in running.values():
            process.kill()  # last.ckpt is always whole


def on_cluster(
    cells: list[Cell], out: Path, cluster: str, parameters: dict[str, Any], wandb: str | None
) -> Iterator[Cell]:
    """A job array. submitit's cluster "local" runs the same jobs here, all at once."""
    import submitit

    try:
        executor = submitit.AutoExecutor(out / "submitit", cluster=cluster)
        executor.update_parameters(**{"name": out.name, "timeout_min": 24 * 60, **parameters})
    except (NameError, RuntimeError, AssertionError) as error:
        raise InputError(f"cannot submit to the cluster {cluster}: {error}") from error
    with executor.batch():
        jobs = [(executor.submit(run_cell, cell, out, _group(out), None, wandb), cell) for cell in cells]
    cell_of = {job.job_id: cell for job, cell in jobs}
    try:
        for job in submitit.helpers.as_completed([job for job, _ in jobs], poll_frequency=1):
            yield cell_of.pop(job.job_id)
    finally:  # or the next start would submit them a second time
        for job, _ in jobs:
            if job.job_id in cell_of:
                job.cancel(check=False)


def _visible_gpus() -> list[str]:
    count = torch.cuda.device_count()
    return (os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(count)))).split(",")[:count]


def _group(out: Path) -> dict[str, str]:
    return {"WANDB_RUN_GROUP": os.environ.get("WANDB_RUN_GROUP", out.name)}
