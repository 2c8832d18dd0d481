"""The W&B panels beyond plain numbers. Without a `WandbLogger` this does nothing, and wandb is not imported."""

import warnings
from typing import Any

import numpy as np
from lightning import Callback, Trainer
from lightning.pytorch.loggers import WandbLogger

from nlc.noise.verdict import Verdict
from nlc.outputs.access import Run, data_of
from nlc.outputs.plots import heat_map

SUSPECTS = 100


def saved_run_id(checkpoint: dict[str, Any]) -> str | None:
    """The W&B run that a checkpoint belongs to."""
    return checkpoint.get("callbacks", {}).get(Dashboard.__qualname__, {}).get("run_id")


class Dashboard(Callback):
    """The matrix and the scores of each epoch, and at the end a table of the most suspect samples."""

    run_id: str | None = None

    def state_dict(self) -> dict[str, Any]:
        return {"run_id": self.run_id}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.run_id = state_dict["run_id"]

    def on_fit_start(self, trainer: Trainer, method: Run) -> None:
        for logger in _loggers(trainer):
            if self.run_id not in (None, logger.version):
                warnings.warn(
                    f"To go on with the checkpoint's W&B run, pass id={self.run_id!r} to WandbLogger.", stacklevel=1
                )
            self.run_id = logger.version

    def on_train_epoch_end(self, trainer: Trainer, method: Run) -> None:
        for logger in _loggers(trainer):
            if method.interim:
                logger.log_metrics(_panels(method.interim, method, "filter"), trainer.global_step)

    def on_fit_end(self, trainer: Trainer, method: Run) -> None:
        for logger in _loggers(trainer):
            panels = _panels(method.result.verdict, method, "labels") | {"labels/suspects": _suspects(trainer, method)}
            logger.log_metrics(panels, trainer.global_step)
            logger.experiment.summary.update(method.summary)


def _loggers(trainer: Trainer) -> list[WandbLogger]:
    return [logger for logger in trainer.loggers if isinstance(logger, WandbLogger) and trainer.is_global_zero]


def _panels(verdict: Verdict, method: Run, prefix: str) -> dict[str, Any]:
    import wandb

    histogram = np.histogram(verdict.p_wrong.numpy(), bins=50, range=(0, 1))
    return {
        "transition/matrix": wandb.Image(heat_map(verdict.transition, method.info.classes)),
        f"{prefix}/p_wrong": wandb.Histogram(np_histogram=histogram),
    }


def _suspects(trainer: Trainer, method: Run) -> Any:
    import wandb

    verdict, classes, samples = method.result.verdict, method.info.classes, data_of(trainer).train
    rows = verdict.most_suspect_first()[:SUSPECTS]
    table = wandb.Table(columns=["id", "image", "given", "suggested", "p_wrong"])
    for row, picture in zip(rows.tolist(), samples.x.pictures(rows), strict=True):
        image = picture and wandb.Image(picture)
        labels = classes[verdict.given[row]], [*classes, "(no class)"][verdict.suggested[row]]
        table.add_data(str(samples.name(row)), image, *labels, float(verdict.p_wrong[row]))
    return table
