"""EM over the true class of each sample, with "fits no class" as one more."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from nlc.judging.anchors import Anchors
from nlc.judging.annotators import Annotators
from nlc.judging.candidates import Candidates
from nlc.judging.junk import Junk
from nlc.judging.labels import JUNK, Labels
from nlc.judging.noise_model import NoiseModel, expected_matrix
from nlc.judging.settings import SETTINGS
from nlc.judging.sharpening import lookalike_pull, reviewed_sharpening, usual_sharpening
from nlc.judging.sources import Source
from nlc.judging.weighing import Weighing


class Mixture:
    """`posterior ∝ chances · likelihoods`, where the evidence gives the first and the noise model the second.

    Its tables have a last row for junk.
    """

    evidence: Tensor  # weighted
    bias: Tensor
    prior: Tensor  # the part of each class's bias that follows from its size
    anchors: Anchors
    log_likelihood: float  # of the labels, and of what reviews found
    noiseless = False
    likelihoods: Tensor
    fitted = False

    def __init__(
        self, sources: Sequence[Source], candidates: Candidates, labels: Labels, junk: Junk, exempt: Tensor
    ) -> None:
        """The labels of the `exempt` samples are taken as they are, and say nothing about the evidence."""
        self.sources, self.candidates, self.labels, self.junk = sources, candidates, labels, junk
        self.fixed, self.counts = labels.reviewed | exempt, labels.weights * ~exempt
        dropped = labels.known == JUNK
        self.posterior = torch.cat([(candidates.classes == labels.current) & ~dropped, dropped[None]]).float()
        self.as_labelled = self.posterior
        self.noise: NoiseModel | Annotators = NoiseModel(candidates, self.counts)
        self.sharpening, self.pull, self.doubt = 1.0, 0.0, 1.0
        self._no_noise = 0.0, 0.5 / len(labels)  # as bounds on its rate
        self.scores = torch.stack([self._learned(source) for source in sources])
        agreement = torch.stack([self._mean(scores[0] >= scores.amax(0)) for scores in self.scores])
        self.first_shares = (20 * agreement).softmax(0)
        self.weighing = Weighing.of_sources(candidates, self.first_shares, junk.priors)

    def learn(self) -> None:
        """Let the sources learn from the posterior. One that a fit has given no say keeps its scores."""
        for scores, source, weight in zip(self.scores, self.sources, self.weighing.weights.tolist(), strict=False):
            if weight > 0:
                scores.copy_(self._learned(source))

    def _learned(self, source: Source) -> Tensor:
        scores = _unit(source.scores(self.candidates, self.posterior[:-1]))
        # Their level matters only to junk, for which it is a sign only among many classes.
        return scores - (1 - self.junk.clarity) * scores.amax(0)

    def guess(self) -> None:
        """Count the noise on the surer half of each class. Started from the labels, EM would take noise for doubt."""
        evidence = SETTINGS.first_weight * torch.tensordot(self.first_shares, self.scores, 1)
        anchors = Anchors(evidence, self.candidates, self.counts)
        sure = torch.zeros_like(evidence).scatter_(0, anchors.best[None], anchors.surer_half.float()[None])
        self.noiseless = anchors.blind  # then any pattern that the sources find is their own
        for _ in range(5):
            likelihoods = self.noise.likelihoods(sure, self._no_noise if self.noiseless else (0, anchors.first_rate()))
        joint = evidence + self.candidates.stands_for.log() + likelihoods.log()
        self._believe(F.pad(joint.softmax(0), (0, 0, 0, 1)))

    def fit(self, steps: int) -> None:
        """Fit the weights and the noise model to the labels."""
        signs = self.junk.signs(self.posterior[-1], self.explained() if self.fitted else None)
        sizes = self.candidates.totals(self.posterior[:-1] * self.labels.weights) + 0.1
        self.prior = SETTINGS.prior_share * (sizes / sizes.mean()).log()
        self.anchors = Anchors(self.weighing.evidence(self.scores, signs)[:-1], self.candidates, self.counts)
        bounds = self._no_noise if self.noiseless else self.anchors.bounds(self.doubt)
        slips = self.anchors.beyond_the_gap
        slips = slips[~(self.fixed[slips] | self.noiseless)]
        for _ in range(steps):
            chances, joint = self._expect(signs, self.noise.likelihoods(self.posterior[:-1], bounds))
            counts = self.counts * self._credible(chances)
            self.weighing.step(self.scores, signs, chances, self._lesson(chances, slips), counts)
        self.log_likelihood = float(
            (joint * self.as_labelled.where(self.fixed, 1)).sum(0).clamp_min(1e-30).log() @ self.counts
        )
        self.doubt, self.fitted = float(self._mean(1 - self.chances().amax(0))), True

    def follow(self, pilot: "Mixture") -> None:
        """In place of a fit, take what one found on a draw of the samples."""
        self.weighing, self.prior, self.noise = pilot.weighing, pilot.prior, pilot.noise
        self.anchors, self.doubt, self.fitted = pilot.anchors, pilot.doubt, True
        matrix = expected_matrix(pilot.candidates, pilot.posterior[:-1] * pilot.counts, pilot.labels.given)
        likelihoods = matrix.take(self.candidates.classes * len(matrix) + self.labels.given)
        self._expect(self.junk.signs(self.posterior[-1], None), likelihoods)

    def _expect(self, signs: Tensor, likelihoods: Tensor) -> tuple[Tensor, Tensor]:
        """The E step. Returns the chances before the labels are seen, and those of class and label together."""
        self.evidence = self.weighing.evidence(self.scores, signs)
        bias = self.candidates.of(self.prior + self.weighing.bias).add_(self.candidates.stands_for.log())
        self.bias, self.likelihoods = F.pad(bias, (0, 0, 0, 1)), torch.cat([likelihoods, self.junk.likelihood[None]])
        chances = (self.evidence + self.bias).softmax(0)
        joint = chances * self.likelihoods
        self._believe(joint / joint.sum(0))
        return chances, joint

    def explained(self) -> Tensor:
        """The chance of each label, if its sample is no junk."""
        return (self.chances() * self.likelihoods[:-1]).sum(0)

    def simplest(self) -> "Mixture":
        """Where the classes run into each other, noise has to explain the labels clearly better than overlap does."""
        needed = min(SETTINGS.most_proof, SETTINGS.proof * (self.anchors.crowding - SETTINGS.gap))
        level = self.labels.classes > 2 and self.anchors.level  # which weak evidence on two classes can be too
        if needed <= 0 or self.noiseless or level:
            return self
        clean = copy.copy(self)
        clean.noiseless, clean.noise, clean.weighing = True, copy.copy(self.noise), copy.copy(self.weighing)
        clean.fit(SETTINGS.steps)
        return self if self.log_likelihood - clean.log_likelihood > needed else clean

    def _lesson(self, chances: Tensor, slips: Tensor) -> Tensor:
        """The posterior, in which the labels of a few `slips` say nothing about the class.

        They would otherwise flatten the evidence until they passed for an overlap of the classes. Where there are many,
        the noise model can count them, and they keep the evidence from growing too sure.
        """
        lesson, share = self.posterior.clone(), min(1, SETTINGS.few_slips / max(1, len(slips)))
        expected = F.normalize(chances[:-1, slips], p=1, dim=0) * (1 - lesson[-1, slips])
        lesson[:-1, slips] = lesson[:-1, slips].lerp(expected, share)
        return lesson

    def _credible(self, chances: Tensor) -> Tensor:
        """A decision that the evidence all but rules out may be a slip, and must not discredit the evidence."""
        decided = (chances * self.as_labelled).sum(0)
        return (decided / (decided + SETTINGS.slips / self.labels.classes)).where(self.labels.known >= 0, 1)

    @property
    def junk_count(self) -> int:
        return int((self.posterior[-1] > 0.5).sum())

    def chances(self) -> Tensor:
        """Of each candidate before the label is seen, if the sample is no junk."""
        return (self.evidence + self.bias)[:-1].softmax(0)

    def sharpen(self, votes: float = 1) -> None:
        """Call it after `fit`. Where errors are rare beside the doubt, only the clear ones show their kind.

        With more `votes` on a sample, their disagreement shows the errors, and less sharpening is needed.
        """
        wrong = self.posterior[1:-1].sum(0) ** max(1, SETTINGS.noise_to_doubt * self.doubt / self.noise.rate)
        self.pull = lookalike_pull(self.evidence[:-1], wrong * self.counts, self.candidates.stands_for)
        usual = usual_sharpening(self.pull, self.labels.classes, self.noise.rate, self.doubt, self.anchors.crowding)
        self.sharpening = usual ** (1 / votes)
        if len(rows := (self.labels.known >= 0).nonzero().squeeze(1)):
            right = self.labels.known[rows] == self.labels.given[rows]

            def likelihood(factor: float) -> float:
                p_right = self._sharpened(factor, rows)[0].clamp(SETTINGS.slips, 1 - SETTINGS.slips)
                return float(p_right.where(right, 1 - p_right).log() @ self.labels.weights[rows])

            self.sharpening = reviewed_sharpening(self.sharpening, likelihood)
        junk = self.posterior[-1:]
        self._believe(torch.cat([self._sharpened(self.sharpening, slice(None)) * (1 - junk), junk]))

    def _sharpened(self, factor: float, rows: Tensor | slice) -> Tensor:
        return (factor * self.evidence[:-1, rows] + self.bias[:-1, rows] + self.likelihoods[:-1, rows].log()).softmax(0)

    def _believe(self, posterior: Tensor) -> None:
        self.posterior = self.as_labelled.where(self.fixed, posterior)

    def _mean(self, values: Tensor) -> Tensor:
        return values.float() @ self.counts / self.counts.sum().clamp_min(1e-6)


def _unit(scores: Tensor) -> Tensor:
    """So that a typical sample's best candidate has 0, and the mean candidate −1."""
    best = scores.amax(0).mean()
    return (scores - best) / (best - scores.mean()).clamp_min(1e-3)
