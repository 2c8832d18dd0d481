"""What `Relabel` trains on: the posterior of each sample's true class, from one of two kinds of evidence.

Both kinds keep `samples["log drawn"]`, how often each true class is drawn, which the loss adds to the logits.
"""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from nlc.judging import Judgement, Labels, judge_epoch
from nlc.judging.noise_model import sizes_behind
from nlc.judging.settings import SETTINGS
from nlc.losses import log_columns
from nlc.protocol import Batch
from nlc.training import ranks

if TYPE_CHECKING:
    from nlc.methods.relabel import Relabel


def ramp(point: float, start: float, stop: float) -> float:
    return min(1, max(0, (point - start) / (stop - start)))


def log_shares(sizes: Tensor) -> Tensor:
    return ((sizes + 1) / (sizes + 1).mean()).log()


def _running_mean(earlier: Tensor, latest: Tensor) -> Tensor:
    """A row of zeros is a sample that has not been drawn before."""
    return latest.lerp(earlier, SETTINGS.remembering * earlier.any(1, keepdim=True))


def is_warm(method: "Relabel") -> bool:
    """Whether a noise model has been fitted to the network, which also tells how likely each sample is no junk."""
    return "belongs" in method.samples


class Judged:
    """Feature vectors were judged before training, by evidence that is held out."""

    weak_view = False

    def __init__(self, method: "Relabel", judged: Judgement, repeats: Tensor) -> None:
        self.method, self.judged, self.seen = method, judged, list[tuple[Tensor]]()
        self.classes, self.posterior = (
            table.T.contiguous().to(method.device) for table in (judged.candidates.classes, judged.posterior)
        )
        method.adopt(judged, judged.expected_matrix(), judged.sizes(judged.labels.weights))
        drawn = judged.sizes(torch.zeros(len(judged.labels)).index_put((method.data.train_ids,), repeats.float()))
        method.samples.setdefault("log drawn", log_shares(drawn).to(method.device))

    def __call__(self, batch: Batch, logits: Tensor) -> Tensor:
        self.seen.append((batch.ids,))
        return torch.zeros_like(logits).scatter_add_(1, self.classes[batch.ids], self.posterior[batch.ids])

    def end_epoch(self) -> None:
        (ids,), self.seen = ranks.collect(self.seen), []
        drawn = self.judged.sizes(ids.cpu().bincount(minlength=len(self.judged.labels)))
        self.method.samples["log drawn"].copy_(log_shares(drawn))


class Predicted:
    """The network is its own evidence, and the noise model is fitted to it after each epoch."""

    def __init__(self, method: "Relabel", labels: Labels, repeats: Tensor) -> None:
        self.method, self.labels, self.seen = method, labels, list[tuple[Tensor, Tensor]]()
        self.unquestioned = (method.data.reviewed | labels.too_small[labels.current]).to(method.device)
        self.consistency, self.weak_view = method.consistency, method.takes_weak_view
        epochs, samples = SETTINGS.youth
        # The part of the fit over which the plain labels fade.
        self.young = method.from_scratch * min(epochs, samples / len(repeats)) / method.stage.epochs
        drawn = method.data.given[method.data.train_ids].bincount(repeats.float(), labels.classes)
        method.samples.setdefault("log drawn", log_shares(drawn).to(method.device))

    def __call__(self, batch: Batch, logits: Tensor) -> Tensor:
        """The posterior under these logits, plus that under steadier ones. Junk and a falling trust weigh it."""
        method, labels = self.method, self.method.one_hot(batch.y)
        self.seen.append((batch.ids, logits))
        if not is_warm(method):
            return labels
        point, said = method.stage_point, log_columns(method.matrix, batch.y) + method.log_sizes
        trust = 1 + (method.trust - 1) * ramp(point, *SETTINGS.tempering)
        # Only the label is tempered. Were the sizes too, a common class would lose a little at every step.
        targets = (logits + said.lerp(method.samples["log drawn"], 1 - trust)).softmax(1) / trust
        weight: Tensor | float = 0
        if self.consistency:
            steadier, worth = self._weak(batch) if self.weak_view else self._remembered(batch, logits)
            weight = self.consistency * ramp(point, 0, SETTINGS.tempering[0]) * worth
            targets = targets + weight * (steadier + said).softmax(1)
        targets = targets * method.samples["belongs"][batch.ids, None]
        # A weak network takes its own mistakes for noise, and then learns little from the labels.
        if point < self.young:
            targets = labels.lerp(targets, point / self.young)
        return (labels * (1 / trust + weight)).where(self.unquestioned[batch.ids, None], targets)

    @torch.no_grad()
    def _weak(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """It is worth as much as the labels tell the classes apart, or agreeing with itself would drown them."""
        matrix = self.method.matrix
        return self.method.network(batch.x[: len(batch.y)]), (matrix.trace() - 1) / (len(matrix) - 1)

    def _remembered(self, batch: Batch, logits: Tensor) -> tuple[Tensor, float]:
        """The running mean has seen other augmentations, and a network that knew less of the label by heart."""
        earlier = self.method.samples.get("remembered")
        return logits if earlier is None else _running_mean(earlier[batch.ids], logits), 1

    def _remember(self, ids: Tensor, logits: Tensor) -> None:
        samples, shape = self.method.samples, (len(self.labels), logits.shape[1])
        earlier = samples["remembered"].cpu() if "remembered" in samples else logits.new_zeros(shape)
        latest = earlier.scatter_reduce(0, ids[:, None].expand_as(logits), logits, "mean", include_self=False)
        samples["remembered"] = _running_mean(earlier, latest).to(self.method.device)

    def end_epoch(self) -> None:
        """The logits of the steps cost nothing, and under augmentation and dropout they show less of their labels."""
        (ids, logits), self.seen = (column.cpu() for column in ranks.collect(self.seen)), []
        if self.consistency and not self.weak_view:
            self._remember(ids, logits)
        if is_warm(self.method) or self._has_slowed(ids, logits):
            self.method.samples["log drawn"].copy_(log_shares(self._refit(ids, logits)))

    def _has_slowed(self, ids: Tensor, logits: Tensor) -> bool:
        """While the network is still learning fast, its mistakes would be taken for noise, and be kept."""
        method, samples = self.method, self.method.samples
        guesses = (logits + samples["log drawn"].cpu()).argmax(1)
        gain = (guesses == method.data.given[ids]).float().mean() - 1 / self.labels.classes
        before, samples["gain"] = float(samples.get("gain", 0)), gain.to(method.device)
        longest, least_gain = SETTINGS.warm_up
        return method.progress.epochs >= longest * method.stage.epochs or 0 < before * least_gain > float(gain)

    def _refit(self, ids: Tensor, logits: Tensor) -> Tensor:
        """Fit the noise model to an epoch's logits, and return how often each true class was drawn.

        The sizes come from the labels. Were they the network's, a class that it finds hard would shrink away.
        """
        method, labels, oddness = self.method, self.labels.drawn(ids), self.method.data.oddness
        # At first with the sizes, or a rare label that a common class often gets would pass for that class's own.
        prior = 0 if is_warm(method) else log_shares(labels.witnesses)
        judged = judge_epoch(logits + prior, labels, oddness[ids])
        matrix = judged.expected_matrix()
        method.adopt(judged, matrix, sizes := sizes_behind(labels.witnesses, matrix))
        junk = torch.zeros(len(oddness)).scatter_reduce(0, ids, judged.p_junk, "mean", include_self=False)
        method.samples["belongs"] = (1 - junk).to(method.device)
        repeats = labels.current.bincount(minlength=len(sizes)) / labels.witnesses.clamp_min(1e-9)
        return sizes * (matrix @ repeats)
