"""A source of evidence for large sets: small networks, each of which judges the samples that it does not learn from."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from nlc.judging.candidates import Candidates
from nlc.judging.labels import Labels
from nlc.judging.settings import SETTINGS
from nlc.similarity.scaling import parts

BATCH = 512
RATE, DECAY = 0.06, 0.3  # the first is divided by the root of the number of columns
DROPPED = 0.2  # of the columns, at each step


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
        self.weights = [weight.requires_grad_() for weight in (first, offsets, *last)]
        self.optimizer = torch.optim.AdamW(self.weights, weight_decay=DECAY, fused=True)

    @staticmethod
    def suit(labels: Labels) -> bool:
        """With fewer samples, the kernel does as well in less time."""
        return len(labels.folds) > 1 and float(labels.weights.sum()) >= max(
            SETTINGS.perceptron_samples, 100 * labels.classes
        )

    def scores(self, candidates: Candidates, targets: Tensor) -> Tensor:
        self._learn(candidates, targets)
        scores = torch.empty_like(targets)
        for number, unseen in enumerate(self.unseen):
            own = [weight.detach()[number, None] for weight in self.weights]
            for rows in parts(unseen, max(self.x.shape[1], candidates.count)):
                scores[:, rows] = (
                    _logits(self.x[None, rows], own)[0].log_softmax(1).T.gather(0, candidates.classes[:, rows])
                )
        return scores

    @torch.enable_grad()
    def _learn(self, candidates: Candidates, targets: Tensor) -> None:
        fewest, most = SETTINGS.perceptron_steps
        steps, count = min(most, max(fewest, int(SETTINGS.perceptron_epochs * len(self.x) / BATCH))), len(self.unseen)
        pools = (torch.cat(self.unseen[:number] + self.unseen[number + 1 :]) for number in range(count))
        rows = torch.stack([self._drawn(pool, steps * BATCH).view(steps, BATCH) for pool in pools], dim=1)
        # They would learn the doubt in soft targets, and with it the habits of the labellers.
        firm = F.normalize(targets**SETTINGS.firmness, p=1, dim=0) * targets.sum(0)
        weighted, width = firm * self.labels.weights, self.x.shape[1]
        log_sizes = (
            candidates.totals(weighted) + 1
        ).log()  # added in the loss, so that the networks need not learn them
        dropped = DROPPED * (width > SETTINGS.table_width)  # a table's few columns do not stand in for each other
        masks = (torch.rand(4 * BATCH, width, generator=self.generator) >= dropped) / (1 - dropped)
        for step, batch in enumerate(rows):
            point = (step + 0.5) / steps
            self.optimizer.param_groups[0]["lr"] = RATE / math.sqrt(width) * min(10 * point, (1 - point) / 0.9)
            x = F.embedding(batch, self.x).mul_(masks[step * 97 % (3 * BATCH) :][:BATCH])
            log_p = (_logits(x, self.weights) + log_sizes).log_softmax(2).flatten(0, 1)
            self.optimizer.zero_grad()
            (-log_p * candidates.dense(weighted, batch.flatten())).sum().div(BATCH).backward()
            self.optimizer.step()

    def _drawn(self, pool: Tensor, count: int) -> Tensor:
        shuffles = [torch.randperm(len(pool), generator=self.generator) for _ in range(math.ceil(count / len(pool)))]
        return pool[torch.cat(shuffles)[:count]]


def _logits(x: Tensor, weights: list[Tensor]) -> Tensor:
    first, offsets, last, biases = weights
    return torch.baddbmm(biases, torch.baddbmm(offsets, x, first).relu_(), last)
