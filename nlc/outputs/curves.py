"""Callbacks that measure each epoch for a plot. Neither changes the fit."""

from pathlib import Path

import numpy as np
import torch
from lightning import Callback, Trainer
from torch import Tensor

from nlc.files import replacing
from nlc.outputs.access import Run, data_of
from nlc.training.scores import held_out_scores, renumbered


class TestCurve(Callback):
    """Adds `test/acc`, `test/loss` and `test/acc_top5` to the metrics of each epoch."""

    __test__ = False  # for a pytest that meets the name

    def setup(self, trainer: Trainer, method: Run, stage: str) -> None:
        if stage == "fit":
            data_of(trainer).test_dataloader()  # refuses data without a test split before training

    def on_train_epoch_end(self, trainer: Trainer, method: Run) -> None:
        data = data_of(trainer)
        _, labels, logits = method.run_over(data.test_dataloader())
        method.record(held_out_scores(logits, renumbered(labels, data.classes, method.info.classes)))


class SampleHistory(Callback):
    """Writes `epoch-N.npz` after each epoch, with `id`, `given`, `predicted`, `loss` and `margin` of every sample.

    Args:
        path: The folder.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()

    def on_train_epoch_end(self, trainer: Trainer, method: Run) -> None:
        data = data_of(trainer)
        ids, given, logits = method.run_over(data.scan())
        if trainer.is_global_zero:
            columns = {name: column.cpu().numpy() for name, column in _columns(logits, given).items()}
            self.path.mkdir(parents=True, exist_ok=True)
            path = self.path / f"epoch-{method.fit_state.progress.epochs:04}.npz"
            with replacing(path) as draft, draft.open("wb") as file:
                np.savez(file, allow_pickle=False, id=[str(data.train.name(row)) for row in ids.tolist()], **columns)


def _columns(logits: Tensor, given: Tensor) -> dict[str, Tensor]:
    own = logits.gather(1, given[:, None]).squeeze(1)
    margin = own - logits.scatter(1, given[:, None], -torch.inf).amax(1)
    return {"given": given, "predicted": logits.argmax(1), "loss": logits.logsumexp(1) - own, "margin": margin}
