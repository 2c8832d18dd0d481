"""The ways to judge labels: from feature vectors, from a finished model's logits, and from those of an epoch."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from nlc.judging.annotators import Annotators, voted_first
from nlc.judging.candidates import Candidates
from nlc.judging.judgement import Judgement
from nlc.judging.junk import Junk
from nlc.judging.labels import Labels
from nlc.judging.merges import common_names
from nlc.judging.mixture import Mixture
from nlc.judging.perceptrons import Perceptrons
from nlc.judging.settings import SETTINGS
from nlc.judging.sources import Centres, Kernel, Neighbours, Predictions, Source, Trees
from nlc.judging.twins import twins
from nlc.protocol import Votes
from nlc.similarity import standardized


def judge_features(
    x: Tensor,
    labels: Labels,
    oddness: Tensor | None = None,
    rough: bool = False,
    votes: Votes | None = None,
    device: torch.device | str = "cpu",
) -> Judgement:
    """Several sources learn the classes from the vectors (N, d), each time from the corrected labels of the last.

    The vectors are `rough` if a network made them, so that those of one input can differ in their last bits. With
    `votes`, the labels are their majority's, and each annotator gets a noise model. The perceptrons, which take the
    longest, train on the `device`.
    """
    alike, x = twins(x.cpu(), labels, rough), standardized(x.cpu())
    centres, around = _centres_and_surroundings(x, labels)
    x = x.half() if x.shape[1] > SETTINGS.table_width else x  # from here on, only the perceptrons need a wide one
    junk, exempt = Junk(labels, oddness, around), labels.too_small[labels.current] & (alike < 0)

    def start(labels: Labels) -> Mixture:
        sources: list[Source] = [centres, *around]
        sources += [Trees(x, labels)] if Trees.suit(x, labels) else []
        sources += [Perceptrons(x.to(device), labels)] if Perceptrons.suit(labels) else []
        scores = centres.all_scores(labels)
        scores = voted_first(scores, votes, len(labels)) if votes else scores
        candidates = Candidates.best(scores, labels.given, labels.current, labels.classes)
        return Mixture(sources, candidates, labels, junk, exempt)

    mixture = start(labels)
    names = common_names(mixture.scores, mixture.candidates, labels)
    if len(names.unique()) < len(names):
        mixture = start(labels.renamed(names))
    mixture.guess()
    if votes:
        votes = replace(votes, labels=names[votes.labels])
        mixture.noise = Annotators(mixture.candidates, mixture.counts, votes, junk.likelihood)
        mixture.posterior = mixture.as_labelled.where(mixture.fixed, mixture.noise.start(mixture.posterior))
    for number in range(2 * SETTINGS.rounds):
        junk_before = mixture.junk_count
        mixture.learn()
        mixture.fit(SETTINGS.steps * (1 if number else 2))
        if not (number or votes):  # votes that disagree prove the noise
            mixture = mixture.simplest()
        mixture.sharpen(len(votes.by) / len(votes.samples.unique()) if votes else 1)
        # Junk is found from its middle outwards, which can take more rounds.
        growth, slack = SETTINGS.junk_growth
        if number + 1 >= SETTINGS.rounds and mixture.junk_count <= growth * junk_before + max(1, slack * len(labels)):
            break
    if isinstance(mixture.noise, Annotators):
        mixture.posterior = mixture.noise.calibrated(mixture.posterior, mixture.evidence)
    return _concluded(mixture, labels, names, alike)


def judge_logits(
    logits: Tensor,
    labels: Labels,
    x: Tensor | None = None,
    oddness: Tensor | None = None,
    names: Tensor | None = None,
) -> Judgement:
    """From the logits (N, C) of a model of the true classes that has learned from other samples.

    Args:
        x: Feature vectors, which help to find junk.
        names: For each class the commonest of its names, if that is known.
    """
    logits = logits.detach().cpu().float()
    around = None if x is None else _centres_and_surroundings(standardized(x.cpu()), labels)[1]
    alike, junk = twins(logits, labels, rough=True), Junk(labels, oddness, around)
    names = torch.arange(labels.classes) if names is None else names
    if len(names.unique()) < len(names):
        lowest = logits.amin(1, keepdim=True).expand_as(logits)
        logits = lowest.scatter_reduce(1, names.expand_as(logits), logits, "amax")
    mixture = _of_logits(logits, labels.renamed(names), junk, exempt=torch.zeros(len(labels), dtype=torch.bool))
    mixture.guess()
    for _ in range(SETTINGS.rounds):
        mixture.fit(SETTINGS.steps)
    mixture = mixture.simplest()
    mixture.sharpen()
    return _concluded(mixture, labels, names, alike)


def judge_epoch(logits: Tensor, labels: Labels, oddness: Tensor | None = None) -> Judgement:
    """From the logits (N, C) of a model that is still learning from these samples.

    It cannot know a class that has too few, and sharpening would lock its mistakes in. In a large set, the noise model
    is fitted to a draw of the rows, and then judges all.
    """
    logits = logits.detach().cpu().float()
    alike, names = twins(logits, labels, rough=True), torch.arange(labels.classes)
    junk, exempt = Junk(labels, oddness, None), labels.too_small[labels.current] & (alike < 0)
    pilot = mixture = _of_logits(logits, labels, junk, exempt)
    enough = max(SETTINGS.pilot[0], SETTINGS.pilot[1] * labels.classes)
    if len(labels) > 2 * enough:
        rows = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))[:enough]
        pilot = _of_logits(logits[rows], labels.drawn(rows), junk.drawn(rows), exempt[rows])
    pilot.guess()
    pilot.fit(SETTINGS.steps)
    if pilot is not mixture:
        mixture.follow(pilot)
    return _concluded(mixture, labels, names, alike)


def _of_logits(logits: Tensor, labels: Labels, junk: Junk, exempt: Tensor) -> Mixture:
    source = Predictions(logits - logits.mean(1, keepdim=True))
    candidates = Candidates.best(source.all_scores(), labels.given, labels.current, labels.classes)
    return Mixture([source], candidates, labels, junk, exempt)


def _centres_and_surroundings(x: Tensor, labels: Labels) -> tuple[Centres, tuple[Neighbours, Kernel]]:
    centres = Centres(x, labels)
    axes = centres.axes[:, : SETTINGS.neighbour_width]
    neighbours = Neighbours(F.normalize(x @ axes) if x.shape[1] > SETTINGS.table_width else x, labels)
    return centres, (neighbours, Kernel(x, labels))


def _concluded(mixture: Mixture, labels: Labels, names: Tensor, alike: Tensor) -> Judgement:
    candidates, posterior = mixture.candidates, _shared(mixture, alike)
    own_names = labels.current.where(candidates.classes == names[labels.current], candidates.classes)
    weights, chances = mixture.weighing.weights.tolist(), mixture.chances()
    choices = {
        **{f"weight_{source.name}": round(weight, 2) for source, weight in zip(mixture.sources, weights, strict=False)},
        "noise_rate": round(mixture.noise.rate, 4),
        "crowding": round(mixture.anchors.crowding, 3),
        "doubt": round(mixture.doubt, 4),
        "in_doubt": int(((chances[1:].amax(0) > 0.5) & (posterior[0] >= 0.5) & ~mixture.fixed).sum()),
        "lookalike_pull": round(mixture.pull, 3),
        "sharpening": round(mixture.sharpening, 2),
    }
    table, junk = replace(candidates, classes=own_names), mixture.junk
    return Judgement(labels, table, posterior[:-1], posterior[-1], chances, junk.odd, junk.distance, names, choices)


def _shared(mixture: Mixture, alike: Tensor) -> Tensor:
    """The posterior, pooled over identical samples. Each of their labels counts as far as the evidence explains it."""
    posterior, rows, count = mixture.posterior.clone(), (alike >= 0).nonzero().squeeze(1), mixture.labels.classes
    if not len(rows):
        return posterior
    say = (mixture.explained() * (mixture.labels.weights + 1e-3) + 1e6 * mixture.labels.reviewed)[rows]
    say *= 1 + 1e-2 * mixture.labels.given[rows] / count  # so that two labels never tie
    classes = F.pad(mixture.candidates.classes[:, rows], (0, 0, 0, 1), value=count)
    cells = (alike[rows] * (count + 1) + classes).unique(return_inverse=True)[1]
    pooled = cells.flatten().bincount((posterior[:, rows] * say).flatten())[cells]
    posterior[:, rows] = (pooled / pooled.sum(0)).where(~mixture.labels.reviewed[rows], posterior[:, rows])
    return posterior
