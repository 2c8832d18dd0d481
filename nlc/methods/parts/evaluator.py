"""Validation and test. The logits of all ranks are gathered, so that each sample counts once."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from nlc.errors import require
from nlc.protocol import Batch, Data, Info
from nlc.training import ranks
from nlc.training.scores import accuracy, class_accuracies, counted_loss, held_out_scores, renumbered
from nlc.training.stages import Weights

if TYPE_CHECKING:
    from nlc.methods.base import Method

SCALE_GAP = 30  # images this much brighter or darker than the training data are on another scale


class Validation(NamedTuple):
    ids: Tensor
    given: Tensor
    logits: Tensor
    loss: float


class Evaluator:
    def __init__(self) -> None:
        self.scores: dict[str, Any] = {}  # of `validate` and `test`, for the summary
        self.latest: Validation | None = None  # until the driver has taken it
        self._batches: list[tuple[Tensor, ...]] = []

    def start(self, method: "Method") -> None:
        """Before `validate`, `test` or `predict`: give the data the model's form, or refuse it."""
        data, info, command = method.data, method.info, method.command
        match_inputs(data, info, resizes=bool(method.network.size))
        unknown = [name for name in data.classes if command != "predict" and name not in info.classes]
        require(not unknown, f"{data.title} has the classes {unknown}, but the model knows {info.classes}")
        same = data.classes == info.classes
        require(same or command != "validate", "validation needs data with the classes of the checkpoint")

    def clear(self) -> None:
        self._batches, self.latest = [], None

    def add(self, method: "Method", batch: Batch, others: Weights | None = None) -> None:
        """Keep the logits of a batch, and the classes that other weights predict."""
        with method.full_precision():
            columns = batch.ids, batch.y, method.network.piecewise(method, batch.x)
            if others:
                moved = {name: value.to(method.device) for name, value in others.items() if name != "matrix"}
                logits = method.network.piecewise(lambda x: torch.func.functional_call(method, moved, (x,)), batch.x)
        self._batches.append((*columns, logits.argmax(1)) if others else columns)

    def _gathered(self) -> list[Tensor]:
        batches, self._batches = self._batches, []
        return ranks.collect(batches)

    def end_validation(self, method: "Method") -> None:
        self.validate(method, *self._gathered())

    def validate(self, method: "Method", ids: Tensor, given: Tensor, logits: Tensor) -> None:
        """Report the likelihood of the validation labels."""
        loss = float((counted_loss if method.data.val_apart else method.validation_loss)(logits, given))
        scores = {"val/loss": loss, "val/acc": float(accuracy(logits, given))}
        method.record(scores)
        if method.command == "validate":
            self.scores |= scores
        elif not method.trainer.sanity_checking:
            self.latest = Validation(ids, given, logits, loss)

    def end_test(self, method: "Method") -> None:
        _, labels, logits, *last = self._gathered()
        classes = method.info.classes
        labels = renumbered(labels, method.data.classes, classes)
        scores = held_out_scores(logits, labels)
        if last:
            scores["test/acc_last"] = float((last[0] == labels).float().mean())
        method.record(scores)
        self.scores |= {**scores, "test/acc_per_class": class_accuracies(logits, labels, classes)}


def match_inputs(data: Data, info: Info, resizes: bool) -> None:
    if info.encoder:
        data.embed_as(info.encoder, info.encoder_size)
    data.decode_as(info.shape)
    data.frame(info)
    compared = 1 if resizes else None
    require(
        len(data.shape) == len(info.shape) and data.shape[:compared] == info.shape[:compared],
        f"the model takes samples of shape {info.shape}, but {data.title} has {data.shape}",
    )
    if len(info.shape) == 3:
        usual, found = math.hypot(*info.mean, *info.std) / len(info.mean) ** 0.5, data.level()
        require(
            max(usual, found) <= max(1, SCALE_GAP * min(usual, found)),
            f"the model was trained on pixel values of about {usual:.3g}, but those of {data.title} are about "
            f"{found:.3g}: scale them alike (whole numbers up to 255 are divided by 255, others are not)",
        )
