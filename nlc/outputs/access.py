"""What outputs see: all of the data, true labels included, and of a method only what `Run` names."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from lightning import Trainer
from torch import Tensor

from nlc.data import NoisyData
from nlc.noise.verdict import Verdict
from nlc.outputs.result import Result
from nlc.protocol import Batch, Info
from nlc.training.stages import FitState


class Run(Protocol):
    """A method, as a callback gets it."""

    fit_state: FitState

    @property
    def info(self) -> Info: ...

    @property
    def interim(self) -> Verdict | None: ...

    @property
    def result(self) -> Result: ...

    @property
    def summary(self) -> dict[str, Any]: ...

    def record(self, metrics: dict[str, float]) -> None: ...

    def run_over(self, batches: Iterable[Batch], compute: Callable[[Tensor], Tensor] | None = None) -> list[Tensor]: ...


def data_of(trainer: Trainer) -> NoisyData:
    return trainer.datamodule  # type: ignore[attr-defined]
