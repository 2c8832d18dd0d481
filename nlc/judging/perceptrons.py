"""A source of evidence for large sets: small networks, each of which judges the samples that it does not learn from."""

import math
from dataclasses import replace
from itertools import chain, repeat
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.optim.adamw import adamw

from nlc.judging.candidates import Candidates, taken
from nlc.judging.labels import Labels
from nlc.judging.settings import SETTINGS
from nlc.similarity.scaling import parts

ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}


class Perceptrons:
    """One hidden layer each. They train side by side, and go on from where they were when the targets change."""

    name = "perceptrons"

    def __init__(self, x: Tensor, labels: Labels) -> None:
        self.x, self.labels, self.generator = x, labels, torch.Generator().manual_seed(0)
        count, hidden = min(SETTINGS.perceptrons, len(labels.folds)), SETTINGS.perceptron_width
        self.unseen = [torch.cat(labels.folds[start::count]) for start in range(count)]
        first = torch.randn(count, x.shape[1], hidden, generator=self.generator) / math.sqrt(3 * x.shape[1])
        offsets = torch.randn(count, 1, hidden, generator=self.generator) / math.sqrt(x.shape[1])
        last = torch.zeros(count, hidden, labels.classes), torch.zeros(count, 1, labels.classes)
        self.weights = [weight.to(x.device).requires_grad_() for weight in (first, offsets, *last)]
        self.epochs = chain(SETTINGS.perceptron_epochs, repeat(SETTINGS.perceptron_epochs[-1]))
        # Adam's state. An `Optimizer` would take seconds to import torch's compiler.
        self.means, self.squares = ([torch.zeros_like(weight) for weight in self.weights] for _ in range(2))
        self.steps = [torch.zeros((), device=x.device) for _ in self.weights]

    @staticmethod
    def suit(labels: Labels) -> bool:
        """With fewer samples, the kernel does as well in less time."""
        return len(labels.folds) > 1 and float(labels.weights.sum()) >= max(
            SETTINGS.perceptron_samples, 100 * labels.classes
        )

    def scores(self, candidates: Candidates, targets: Tensor) -> Tensor:
        device = self.x.device
        candidates, targets = replace(candidates, classes=candidates.classes.to(device)), targets.to(device)
        self._learn(candidates, targets)
        scores = torch.empty_like(targets)
        for number, unseen in enumerate(self.unseen):
            own = [weight.detach()[number, None] for weight in self.weights]
            for rows in parts(unseen.to(device), max(self.x.shape[1], candidates.count)):
                log_p = _logits(taken(self.x, rows[None]), own)[0].log_softmax(1)
                scores[:, rows] = log_p.T.gather(0, candidates.classes[:, rows])
        return scores.cpu()

    @torch.enable_grad()
    def _learn(self, candidates: Candidates, targets: Tensor) -> None:
        (fewest, most), size, width = SETTINGS.perceptron_steps, SETTINGS.perceptron_batch, self.x.shape[1]
        steps = min(most, max(fewest, int(next(self.epochs) * len(self.x) / size)))
        pools = (torch.cat(self.unseen[:number] + self.unseen[number + 1 :]) for number in range(len(self.unseen)))
        rows = torch.stack([self._drawn(pool, steps * size).view(steps, size) for pool in pools], dim=1)
        # They would learn the doubt in soft targets, and with it the habits of the labellers.
        firm = F.normalize(targets**SETTINGS.firmness, p=1, dim=0) * targets.sum(0)
        weighted = firm * self.labels.weights.to(firm.device)
        log_sizes = (candidates.totals(weighted) + 1).log()  # added in the loss, so the networks need not learn them
        dropped = SETTINGS.dropped_columns * (width > SETTINGS.table_width)  # a table's few have no stand-ins
        masks = ((torch.rand(4 * size, width, generator=self.generator) >= dropped) / (1 - dropped)).to(firm.device)
        for step, batch in enumerate(rows.to(firm.device)):
            x = taken(self.x, batch).mul_(masks[step * 97 % (3 * size) :][:size])
            log_p = (_logits(x, self.weights) + log_sizes).log_softmax(2).flatten(0, 1)
            loss, point = (-log_p * candidates.dense(weighted, batch.flatten())).sum() / size, (step + 0.5) / steps
            self._step(loss, SETTINGS.perceptron_rate / math.sqrt(width) * min(10 * point, (1 - point) / 0.9))

    def _step(self, loss: Tensor, rate: float) -> None:
        gradients = list(torch.autograd.grad(loss, self.weights))
        state = self.weights, gradients, self.means, self.squares, list[Tensor](), self.steps
        with torch.no_grad():
            adamw(*state, fused=loss.is_cpu or loss.is_cuda, lr=rate, weight_decay=SETTINGS.perceptron_decay, **ADAM)

    def _drawn(self, pool: Tensor, count: int) -> Tensor:
        shuffles = [torch.randperm(len(pool), generator=self.generator) for _ in range(math.ceil(count / len(pool)))]
        return pool[torch.cat(shuffles)[:count]]


def _logits(x: Tensor, weights: list[Tensor]) -> Tensor:
    first, offsets, last, biases = weights
    return torch.baddbmm(biases, torch.baddbmm(offsets, x, first).relu_(), last)
