"""What an audit concludes from the votes of several annotators."""

import torch
from torch import Tensor

from nlc.data import NoisyData
from nlc.judging import Judgement
from nlc.noise.verdict import DROP
from nlc.outputs.findings import Finding
from nlc.protocol import Votes

LEAST_LISTED = 0.5  # expected votes in a cell of an annotator's matrix


def of_votes(judgement: Judgement, data: NoisyData) -> list[Finding]:
    """Nothing if there are no annotators."""
    if not (votes := data.votes):
        return []
    true, chances = judgement.candidates.classes[:, votes.samples], judgement.posterior[:, votes.samples].double()
    return [
        consensus(judgement, votes, data),
        annotators(votes, true, chances, data.unreviewed),
        confusions(votes, true, chances, data.classes),
    ]


def consensus(judgement: Judgement, votes: Votes, data: NoisyData) -> Finding:
    """The class of each training sample as labels.csv has it, the least sure first."""
    count, names = len(data.given), [*data.classes, ""]  # `DROP` names the last
    verdict = judgement.verdict(count)
    chosen = verdict.suggested
    chances = (judgement.posterior[:, :count] * (judgement.candidates.classes[:, :count] == chosen)).sum(0)
    chances = chances.where(chosen != DROP, verdict.p_junk).double().clamp_max(1).round(decimals=6)
    agreeing = votes.samples[votes.labels == chosen[votes.samples]]
    columns = (
        chances,
        chosen,
        data.unreviewed,
        *(each.bincount(minlength=count) for each in (votes.samples, agreeing)),
    )
    order = chances.argsort(stable=True)
    rows = [
        (str(data.train.name(row)), names[label], chance, names[majority], *counts)
        for row, chance, label, majority, *counts in zip(
            order.tolist(), *(c[order].tolist() for c in columns), strict=True
        )
    ]
    return Finding("consensus", count, ["id", "consensus", "probability", "majority", "votes", "agreeing"], rows)


def annotators(votes: Votes, true: Tensor, chances: Tensor, majority: Tensor) -> Finding:
    """The expected share of each one's votes that are right, the lowest first."""
    cast = votes.by.bincount()
    right, agreeing = (chances * (true == votes.labels)).sum(0), (votes.labels == majority[votes.samples]).double()
    shares = ((votes.by.bincount(each) / cast).round(decimals=4).tolist() for each in (right, agreeing))
    rows = sorted(zip(votes.names, cast.tolist(), *shares, strict=True), key=lambda row: row[2])
    return Finding("annotators", len(rows), ["annotator", "votes", "quality", "with_majority"], rows)


def confusions(votes: Votes, true: Tensor, chances: Tensor, classes: list[str]) -> Finding:
    """The cells of each annotator's matrix: the largest first, and those of right votes last."""
    count = len(classes)
    cells, places = ((votes.by * count + true) * count + votes.labels).unique(return_inverse=True)
    cast = places.flatten().bincount(chances.flatten())
    lines = (cells // count).unique(return_inverse=True)[1]
    columns = cells // count**2, cells // count % count, cells % count, cast, cast / lines.bincount(cast)[lines]
    listed = torch.nonzero(cast >= LEAST_LISTED).squeeze(1)
    rows = [
        (votes.names[by], classes[real], classes[label], round(expected, 1), round(share, 4))
        for by, real, label, expected, share in zip(*(column[listed].tolist() for column in columns), strict=True)
    ]
    rows.sort(key=lambda row: (row[1] == row[2], -row[3]))
    header = ["annotator", "true", "given", "votes", "share"]
    return Finding("confusions", sum(row[1] != row[2] for row in rows), header, rows)
