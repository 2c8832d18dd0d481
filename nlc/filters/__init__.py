"""Per-sample scores, and how they split a data set. A higher score is always more suspect."""

from nlc.filters.base import CLEAN, COMPLEX, NOISY, Filter, rank_in_class, split_by_score
from nlc.filters.gradients import GradientNorm, GradientScore
from nlc.filters.mixtures import BetaMixture, GaussianMixture

FILTERS: dict[str, type[Filter]] = {
    "gradient_norm": GradientNorm,
    "gradient_score": GradientScore,
    "gmm": GaussianMixture,
    "bmm": BetaMixture,
}

__all__ = [
    "CLEAN",
    "COMPLEX",
    "FILTERS",
    "NOISY",
    "BetaMixture",
    "Filter",
    "GaussianMixture",
    "GradientNorm",
    "GradientScore",
    "rank_in_class",
    "split_by_score",
]
