"""Sources of evidence on the true class. None lets a sample, or a copy of it, vouch for itself."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from nlc.judging.candidates import Candidates, looked_up, taken
from nlc.judging.labels import Labels
from nlc.judging.settings import SETTINGS
from nlc.similarity import nearest
from nlc.similarity.groups import firsts_of
from nlc.similarity.scaling import parts, stitched


class Source(Protocol):
    name: str

    def scores(self, candidates: Candidates, targets: Tensor) -> Tensor:
        """How well each sample fits each candidate, as learned from the other samples' chances of theirs."""


class Predictions:
    """The logits (N, C) of a model that has learned already."""

    name = "predictions"

    def __init__(self, logits: Tensor) -> None:
        self.logits = logits

    def all_scores(self) -> Iterator[tuple[Tensor, Tensor]]:
        return ((rows, self.logits[rows]) for rows in parts(torch.arange(len(self.logits)), self.logits.shape[1]))

    def scores(self, candidates: Candidates, targets: Tensor) -> Tensor:
        return self.logits.T.gather(0, candidates.classes)


class Centres:
    """The cosine to each class's mean, after partial whitening. It treats a class of 5 like one of 5,000."""

    name = "centres"

    def __init__(self, x: Tensor, labels: Labels) -> None:
        # One row of each group, or whitening would take the most from the samples that have copies.
        rows = firsts_of(labels.groups)
        rows = rows if len(rows) >= SETTINGS.fewest_groups else torch.arange(len(x))
        sample = x[rows[:: math.ceil(len(rows) / SETTINGS.sampled)]]
        spreads, self.axes = _principal(sample)
        variances = spreads / len(sample)
        ridge = SETTINGS.centre_ridge * variances.sum() / x.shape[1] + 1e-12
        whitening, self.labels = self.axes / (variances + ridge).sqrt(), labels
        self.points = x.new_empty(len(x), whitening.shape[1], dtype=torch.half)
        for rows in parts(torch.arange(len(x)), x.shape[1] // 4):
            self.points[rows] = F.normalize(x[rows] @ whitening).half()

    def all_scores(self, labels: Labels) -> Iterator[tuple[Tensor, Tensor]]:
        """Of all classes, as learned from these labels, in lots of rows."""
        given = Candidates(labels.current[None], labels.classes)
        for fold, sums in _without_each_fold(given, self.labels.weights[None], self.points, self.labels):
            centres = F.normalize(sums)
            yield from ((rows, taken(self.points, rows) @ centres.T) for rows in parts(fold, len(centres)))

    def scores(self, candidates: Candidates, targets: Tensor) -> Tensor:
        scores = torch.empty_like(targets)
        for fold, sums in _without_each_fold(candidates, targets * self.labels.weights, self.points, self.labels):
            scores[:, fold] = candidates.products(F.normalize(sums), self.points, fold)
        return scores


class Neighbours:
    """The votes of the nearest samples outside one's own group."""

    name = "neighbours"

    def __init__(self, points: Tensor, labels: Labels) -> None:
        distances, rows = nearest(points, SETTINGS.neighbours, labels.groups, probes=SETTINGS.neighbour_probes)
        # A clip's frames stand side by side in this list, and together take one place in it.
        weights = labels.weights[rows] * (rows >= 0)
        votes = weights / (weights.cumsum(1) + 2)
        self.rows, self.votes = rows.clamp_min(0), F.normalize(votes, p=1)
        self.distance = (distances.nan_to_num(posinf=0) * self.votes).sum(1)

    def mean(self, values: Tensor) -> Tensor:
        """Of a value of each sample's neighbours."""
        return stitched(((looked_up(values, rows) * votes).sum(1) for rows, votes in self._lots()), len(values))

    def agreement(self, given: Tensor) -> Tensor:
        """How often two of each sample's neighbours have the same label."""
        return stitched((_agreement(given[rows], votes) for rows, votes in self._lots()), len(given))

    def _lots(self) -> Iterator[tuple[Tensor, Tensor]]:
        return zip(*(parts(table, 4 * table.shape[1]) for table in (self.rows, self.votes)), strict=True)

    def scores(self, candidates: Candidates, targets: Tensor) -> Tensor:
        chances, ranks = targets.topk(2, dim=0)  # the rest of a posterior is small
        classes, scores = candidates.classes.gather(0, ranks), torch.empty_like(targets)
        tables, width = (
            (self.rows, self.votes, candidates.classes.T, scores.T),
            max(candidates.count, self.rows.shape[1]),
        )
        for rows, shares, asked, answers in zip(*(parts(table, width) for table in tables), strict=True):
            votes = targets.new_zeros(len(rows), candidates.count)
            for label, chance in zip(classes, chances, strict=True):
                votes.scatter_add_(1, looked_up(label, rows), looked_up(chance, rows) * shares)
            answers.copy_(votes.gather(1, asked))
        return scores.add_(SETTINGS.vote_floor).log_()


class Kernel:
    """Ridge regression with a Gaussian kernel, for classes that no straight line separates (Nyström's form)."""

    name = "kernel"

    def __init__(self, x: Tensor, labels: Labels) -> None:
        order = _witnesses_first(labels)
        trial = order[: SETTINGS.kernel_trial]
        self.width, ridge = _best_kernel(x[trial], labels.current[trial])
        landmarks = x[order[: max(SETTINGS.fewest_landmarks, int(math.sqrt(SETTINGS.kernel_budget / len(x))))]]
        among = self._similarity(landmarks, landmarks).double()
        among.diagonal().add_(1e-3)
        root = torch.linalg.cholesky(among).float()
        self.features, self.labels = x.new_ones(len(x), len(landmarks) + 1, dtype=torch.half), labels
        middle = self._similarity(x[order[: SETTINGS.kernel_middle]], landmarks).mean(0)
        for rows in parts(torch.arange(len(x)), len(landmarks) // 4):
            similar = self._similarity(x[rows], landmarks).sub_(middle)
            self.features[rows, 1:] = torch.linalg.solve_triangular(root.T, similar, upper=True, left=False).half()
        grams = [sum(map(self._gram, parts(fold, len(landmarks) // 4)), torch.zeros(())) for fold in labels.folds]
        total = sum(grams, (SETTINGS.kernel_relief * ridge + 1e-7 * len(x)) * torch.eye(len(landmarks) + 1))
        self.roots = [torch.linalg.cholesky(total - gram, out=gram.T) for gram in grams]  # in their memory

    def _similarity(self, x: Tensor, landmarks: Tensor) -> Tensor:
        return torch.cdist(x, landmarks).square_().mul_(-self.width).clamp_min_(-20).exp_()

    def _gram(self, rows: Tensor) -> Tensor:
        features = taken(self.features, rows)
        return (features.T * self.labels.weights[rows]) @ features

    def scores(self, candidates: Candidates, targets: Tensor) -> Tensor:
        scores = torch.empty_like(targets)
        lots = _without_each_fold(candidates, targets * self.labels.weights, self.features, self.labels)
        for (fold, sums), root in zip(lots, self.roots, strict=True):
            halfway = torch.linalg.solve_triangular(root, sums.T, upper=False)
            vectors = torch.linalg.solve_triangular(root.T, halfway, upper=True).T
            scores[:, fold] = candidates.products(vectors, self.features, fold)
        return scores

    def mean(self, values: Tensor) -> Tensor:
        """What the other samples predict of a value of each."""
        return self.scores(Candidates(torch.zeros(1, len(values), dtype=torch.long), 1), values[None])[0]


class Trees:
    """A random forest, for tables whose classes follow thresholds on a few columns. It learns from the labels once."""

    name = "trees"

    def __init__(self, x: Tensor, labels: Labels) -> None:
        self.x, self.labels = x, labels

    @staticmethod
    def suit(x: Tensor, labels: Labels) -> bool:
        return x.shape[1] <= SETTINGS.table_width and labels.classes <= SETTINGS.tree_classes

    @cached_property
    def _votes(self) -> Tensor:
        from sklearn.ensemble import RandomForestClassifier  # takes a second to import

        labels, order = self.labels, _witnesses_first(self.labels)
        votes = torch.zeros(len(labels), labels.classes)
        halves = min(5, len(labels.folds))
        for fold in (torch.cat(labels.folds[start::halves]) for start in range(halves * (halves > 1))):
            rows = order[~torch.isin(order, fold)][: SETTINGS.sampled]
            forest = RandomForestClassifier(SETTINGS.trees, min_samples_leaf=4, max_features=0.4, random_state=0)
            forest.fit(self.x[rows].numpy(), labels.current[rows].numpy(), labels.weights[rows].numpy())
            shares = torch.from_numpy(forest.predict_proba(self.x[fold].numpy())).float()
            votes[fold[:, None], torch.from_numpy(forest.classes_)] = shares
        return votes

    def scores(self, candidates: Candidates, targets: Tensor) -> Tensor:
        return (self._votes.T.gather(0, candidates.classes) + SETTINGS.vote_floor).log()


def _agreement(labels: Tensor, votes: Tensor) -> Tensor:
    shifts = range(1, min(5, labels.shape[1]))
    pairs = [votes * votes.roll(shift, 1) for shift in shifts]
    same = sum((pair * (labels == labels.roll(shift, 1))).sum(1) for pair, shift in zip(pairs, shifts, strict=True))
    return same / torch.stack(pairs).sum((0, 2)).clamp_min(1e-12)


def _without_each_fold(
    candidates: Candidates, targets: Tensor, features: Tensor, labels: Labels
) -> Iterator[tuple[Tensor, Tensor]]:
    """Each fold, with the sum of the features of each class in all other folds."""
    sums = [candidates.sums(targets, features, fold) for fold in labels.folds]
    total = sum(sums[1:], sums[0])
    for fold, own in zip(labels.folds, sums, strict=True):
        rest = total - own
        yield fold, rest * (rest.norm(dim=1, keepdim=True) > 1e-4 * total.norm(dim=1, keepdim=True))  # not rounding


def _witnesses_first(labels: Labels) -> Tensor:
    """The rows in a random order, in which each copy after a group's first comes late."""
    draws = torch.rand(len(labels), generator=torch.Generator().manual_seed(0))
    least = torch.ones(len(labels)).scatter_reduce_(0, labels.groups, draws, "amin")[labels.groups]
    order = draws.argsort()
    order = order[labels.weights[order] > 0]
    first = (draws == least)[order]
    return order[first] if first.sum() >= SETTINGS.fewest_groups else torch.cat([order[first], order[~first]])


def _principal(x: Tensor) -> tuple[Tensor, Tensor]:
    """The sums of squares along the principal axes, and those axes as columns, widest first."""
    if len(x) < x.shape[1]:
        _, singular, axes = torch.linalg.svd(x, full_matrices=False)
        return singular.square(), axes.T
    squares, axes = torch.linalg.eigh(x.T @ x)
    return squares.flip(0).clamp_min(0), axes.flip(1)


def _best_kernel(x: Tensor, given: Tensor) -> tuple[float, float]:
    """The factor on squared distances and the ridge that best predict each label from the others."""
    squares, targets = torch.cdist(x, x).square(), F.one_hot(given.unique(return_inverse=True)[1]).float()
    targets -= targets.mean(0)
    usual = float(squares.median()) or 1.0
    errors: dict[tuple[float, float], float] = {}
    for width in SETTINGS.kernel_widths:
        values, vectors = torch.linalg.eigh((-width / usual * squares).clamp_min(-20).exp())
        best = min(errors.values(), default=math.inf)
        for ridge in SETTINGS.kernel_ridges:
            errors[width / usual, ridge] = float(left_out_residuals(values, vectors, ridge, targets).norm())
        if min(errors.values()) == best:
            break
    return min(errors, key=errors.__getitem__)


def left_out_residuals(values: Tensor, vectors: Tensor, ridge: float, targets: Tensor) -> Tensor:
    """Of kernel ridge regression, given the kernel's eigensystem: `(A y)ₙ / Aₙₙ` with `A = (K + λ I)⁻¹`."""
    inverse = 1 / (values + ridge)
    return (vectors * inverse) @ (vectors.T @ targets) / (vectors.square() @ inverse)[:, None]
