"""What the samples with the clearest evidence say about the rate of wrong labels.

A likelihood hardly tells noise from the errors of the evidence itself. But where that is sure, it is right.
"""

import math

from torch import Tensor

from nlc.judging.candidates import Candidates
from nlc.judging.settings import SETTINGS
from nlc.similarity.scaling import medians


class Anchors:
    def __init__(self, evidence: Tensor, candidates: Candidates, counts: Tensor) -> None:
        top, self.best = evidence.max(0)
        lead = top - evidence.scatter(0, self.best[None], -math.inf).amax(0)
        guessed = candidates.classes.gather(0, self.best[None])[0]
        usual = medians(lead, guessed)
        self.surer_half, self.counts = lead >= usual, counts
        # The share of samples next to a boundary. Unlike any measure of accuracy, it does not depend on the noise.
        self.crowding = float(counts[lead <= SETTINGS.boundary * lead.mean()].sum() / counts.sum().clamp_min(1e-6))
        # Each class gives its surest samples, or noise in one would be missed. But weak evidence errs even on those.
        self.order = (lead / usual.clamp_min(1e-6)).argsort(descending=True, stable=True)
        weakness = min(1, 4 * max(0, self.rate(1) - self.rate(SETTINGS.anchors)))
        least = weakness * float(lead.kthvalue(math.ceil(0.75 * len(lead))).values) + 1e-6
        self.order = (lead / usual.clamp_min(least)).argsort(descending=True, stable=True)
        # Whether the labels agree with the evidence no more often than by chance.
        total = float(counts.sum()) + 1
        shares = [classes.bincount(counts, candidates.count) / total for classes in (guessed, candidates.classes[0])]
        chance = float(shares[0] @ shares[1])
        self.blind = 1 - self.rate(1) - chance < SETTINGS.luck * math.sqrt(chance * (1 - chance) / total)

    def rate(self, share: float, luck: float = 0) -> float:
        """Of the labels that differ from the evidence in its surest share, give or take `luck` deviations."""
        rows = self._surest(share)
        errors = float(self.counts[rows] @ (self.best[rows] != 0).float())
        return (errors + luck * math.sqrt(errors + 1)) / (float(self.counts[rows].sum()) + 1)

    @property
    def level(self) -> bool:
        """Whether the very surest samples differ from their labels almost as often as all do."""
        return self.rate(SETTINGS.anchors / 4, luck=-1) > SETTINGS.level * self.rate(1)

    @property
    def beyond_the_gap(self) -> Tensor:
        """The rows whose labels differ from the evidence, too far from any boundary to be its own errors."""
        rows = self._surest(1 - SETTINGS.doubt_reach * self.crowding)
        return rows[self.best[rows] != 0]

    def _surest(self, share: float) -> Tensor:
        return self.order[: max(0, int(share * len(self.order)))]

    def first_rate(self) -> float:
        return min(self.rate(SETTINGS.anchors / part, luck=1) for part in (1, 2, 4))

    def bounds(self, doubt: float) -> tuple[float, float]:
        """Noise is level up to the very surest samples, while the errors of the evidence die away there."""
        wide, narrow = (self.rate(SETTINGS.anchors / part, luck=part**0.5) for part in (1, 4))
        clear = 1 - SETTINGS.doubt_reach * min(doubt, self.crowding)  # the share that the evidence has surely right
        highest = SETTINGS.anchor_slack * wide * min(1, narrow / wide) ** 2
        return self.rate(clear, luck=-0.5), max(highest, self.rate(clear, luck=1) * (clear > SETTINGS.anchors))
