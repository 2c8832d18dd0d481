"""Several processes embed the images of one audit. They meet only in the cache, so none ever waits for another.

The first goes on to the others' shares when it has done its own. So it gets the same features if they are slow,
killed, or cannot see its cache.
"""

import multiprocessing
import os
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import torch

from nlc.data import NoisyData, Table
from nlc.data.embedding import Embedded
from nlc.data.loaders import Place
from nlc.errors import InputError, require

# The variables of torchrun and of srun that hold a `Rank`.
LAUNCHERS = ("RANK", "WORLD_SIZE", "LOCAL_RANK"), ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID")


class Rank(NamedTuple):
    number: int = 0
    of: int = 1
    on_node: int = 0

    @classmethod
    def launched(cls) -> "Rank":
        for names in LAUNCHERS:
            if all(name in os.environ for name in names):
                return cls(*(int(os.environ[name]) for name in names))
        return cls()

    def place(self) -> Place:
        """SLURM may show each task only its own GPU."""
        gpus = torch.cuda.device_count()
        return Place(torch.device("cuda", self.on_node % gpus) if gpus else torch.device("cpu"), self.number, self.of)


def embed_together(data: NoisyData, opened: Callable[[], NoisyData], devices: int) -> None:
    """With the ranks of a launcher, or else with as many processes here, which get their data from `opened`."""
    gpus = torch.cuda.device_count()
    require(devices >= 1, f"devices must be at least 1, not {devices}")
    if isinstance(data, Table):
        return
    if (rank := Rank.launched()).of > 1:
        _embed(data, rank)
    elif devices > 1:
        require(not 0 < gpus < devices, f"devices is {devices}, but this machine has {gpus} GPU(s)")
        with _helpers(opened, devices):
            _embed(data, Rank(0, devices, 0))


def embed_share(opened: Callable[[], NoisyData], rank: Rank) -> None:
    """All that a rank other than the first has to do."""
    with warnings.catch_warnings(action="ignore"):  # the first rank gives them
        if not isinstance(data := opened(), Table):
            data.embedding_place = rank.place()
            for inputs in _embedded(data):
                deque(inputs.encoder.lots(inputs.images, own_only=True), maxlen=0)


def _embed(data: NoisyData, rank: Rank) -> None:
    data.embedding_place = rank.place()
    for inputs in _embedded(data):
        _ = inputs.array
    data.embedding_place = None


def _embedded(data: NoisyData) -> list[Embedded]:
    splits = [data.train, data.test] if data.has_test else [data.train]
    return [split.x for split in splits if isinstance(split.x, Embedded)]


@contextmanager
def _helpers(opened: Callable[[], NoisyData], count: int) -> Iterator[None]:
    """The ranks from 1 on, which share this process's threads with it."""
    context, before = multiprocessing.get_context("spawn"), torch.get_num_threads()
    threads, started = max(1, before // count), []
    try:
        torch.set_num_threads(threads)
        for number in range(1, count):
            helper = context.Process(target=_help, args=(opened, Rank(number, count, number), threads), daemon=True)
            helper.start()
            started.append(helper)
        yield
    finally:
        torch.set_num_threads(before)
        for helper in started:
            helper.kill()
            helper.join()


def _help(opened: Callable[[], NoisyData], rank: Rank, threads: int) -> None:
    torch.set_num_threads(threads)
    with suppress(InputError, KeyboardInterrupt):  # the first rank meets the same, and tells the user
        embed_share(opened, rank)
