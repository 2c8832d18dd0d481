"""The chance of each true class before the label is seen: a softmax of weighted evidence."""

from collections.abc import Sequence
from itertools import starmap

import torch
from torch import Tensor

from nlc.judging.candidates import Candidates, summed
from nlc.judging.settings import SETTINGS
from nlc.similarity.scaling import VALUES


class Weighing:
    """Weights on the sources (S, K, N) and on the signs of junk (J, N), and a bias for each class.

    All evidence is held out, so the weights that make the labels likeliest favour no source for having memorised.
    Tables have one more row here, the last, for "fits no class".
    """

    def __init__(self, candidates: Candidates, means: Tensor, covariance: Tensor, free: Tensor, bias: float) -> None:
        """The weights have a normal prior, and are not negative unless `free`. `bias` is the deviation of a bias."""
        self.candidates, self.means, self.precisions, self.free = candidates, means, covariance.inverse(), free
        self.weights, self.bias, self.bias_precision = means.clone(), torch.zeros(candidates.count), bias**-2

    @classmethod
    def of_sources(cls, candidates: Candidates, shares: Tensor, signs: Sequence[tuple[float, float]]) -> "Weighing":
        """With a prior that leans to these shares of the sources. `signs` has the mean and deviation of each sign's.

        In a small set the sources' weights rise together more easily than apart, or a few labels could give all to a
        lucky one.
        """
        (total, together), count = SETTINGS.total_weight, len(shares)
        apart = together * min(1, candidates.classes.shape[1] / SETTINGS.weighing_samples)
        of_signs, deviations = torch.tensor(signs).T
        means = torch.cat([total * (shares + 1 / count) / 2, of_signs])
        among = apart**2 * torch.eye(count) + (together**2 - apart**2) / count
        return cls(
            candidates, means, torch.block_diag(among, deviations.square().diag()), means < 0, SETTINGS.class_bias
        )

    def evidence(self, scores: Tensor, signs: Tensor) -> Tensor:
        """The weighted sum, without the biases."""
        on_scores, on_signs = self.weights.split([len(scores), len(signs)])
        return torch.cat([torch.tensordot(on_scores, scores, 1), (on_signs @ signs)[None]])

    def step(self, scores: Tensor, signs: Tensor, chances: Tensor, posterior: Tensor, counts: Tensor) -> None:
        """One step of Newton's method, which moves `chances` towards the posterior. A sample counts `counts` times."""
        tables = scores, signs, chances, posterior, counts, self.candidates.classes
        lots = zip(*(table.split(VALUES // scores[..., 0].numel(), dim=-1) for table in tables), strict=True)
        terms = zip(*starmap(self._derivatives, lots), strict=True)
        gradient, curvature, pull, stiffness = (torch.stack(each).sum(0) for each in terms)
        gradient, curvature = gradient - self.precisions @ (self.weights - self.means), curvature + self.precisions
        moving = self.free | (self.weights > 0) | (gradient > 0)
        step = torch.linalg.solve(curvature[moving][:, moving].double(), gradient[moving].double()).float()
        weights = self.weights + torch.zeros_like(gradient).masked_scatter(moving, step / step.abs().max().clamp_min(1))
        self.weights = weights.where(self.free, weights.clamp_min(0))
        pull, stiffness = pull - self.bias_precision * self.bias, stiffness + self.bias_precision
        self.bias = self.bias + (pull / stiffness / 2).clamp(-1, 1)  # half, since all classes move at once

    def _derivatives(
        self, scores: Tensor, signs: Tensor, chances: Tensor, posterior: Tensor, counts: Tensor, classes: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The slope and curvature of some samples' log-likelihood: in the weights, and then in the biases."""
        gap, mass, flat = (posterior - chances).mul_(counts), chances * counts, scores.flatten(1)
        expected = torch.cat([(scores * chances[:-1]).sum(1), signs * chances[-1]])
        squares = torch.block_diag((flat * mass[:-1].flatten()) @ flat.T, (signs * mass[-1]) @ signs.T)
        return (
            torch.cat([flat @ gap[:-1].flatten(), signs @ gap[-1]]),
            squares - (expected * counts) @ expected.T,
            summed(gap[:-1], classes, len(self.bias)),
            summed(mass[:-1] * (1 - chances[:-1]), classes, len(self.bias)),
        )
