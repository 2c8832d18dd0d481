"""People err most where the evidence is unsure, and a likelihood takes those errors for doubt.

So where errors go to lookalike classes, and are common enough to be seen beside the doubt, the evidence is sharpened.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from nlc.judging.settings import SETTINGS


def lookalike_pull(evidence: Tensor, wrong: Tensor, stands_for: Tensor) -> float:
    """From 0, if a wrong label is any other class, to 1, if it is always the next likeliest. By reciprocal ranks."""
    if (classes := round(float(stands_for.sum()))) < 3:
        return 0.0
    ranks = ((evidence > evidence[0]) * stands_for).sum(0).clamp_min(1)
    chance = float((1 / torch.arange(1, classes)).mean())
    return (float((wrong / ranks).sum() / wrong.sum().clamp_min(1e-9)) - chance) / (1 - chance)


def reviewed_sharpening(usual: float, likelihood: Callable[[float], float]) -> float:
    """The factor that best explains what reviews found, given the log of their chance under a factor."""
    shifts = [step / 10 for step in range(-15, 16)]
    best = max(
        shifts, key=lambda shift: likelihood(usual * math.exp(shift)) - (shift / SETTINGS.sharpening_doubt) ** 2 / 2
    )
    return usual * math.exp(best)


def usual_sharpening(pull: float, classes: int, rate: float, doubt: float, crowding: float) -> float:
    """The factor on the evidence, given the share of wrong labels and that of samples which the evidence misjudges."""
    shown, pairs = float(np.interp(pull, SETTINGS.lookalike, (0, 1, 1, 0))), classes * (classes - 2)
    human = (pairs * shown + 4 * SETTINGS.lookalike_prior) / (pairs + 4)
    ratios, factors = zip(*SETTINGS.sharpening, strict=True)
    by_noise = np.interp(rate / (doubt + 1e-9), ratios, factors)
    return 1 + float((by_noise - 1) * human * np.interp(crowding, SETTINGS.too_crowded, (1, 0)))
