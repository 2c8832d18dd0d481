"""Suggestions for the samples that have no label."""

import torch

from nlc.data import NoisyData
from nlc.data.samples import NO_LABEL
from nlc.methods import Relabel
from nlc.outputs.findings import Finding
from nlc.similarity.scaling import parts


@torch.no_grad()
def unlabelled(method: Relabel, data: NoisyData) -> list[Finding]:
    """What the model makes of each, the least sure first. Nothing if all have a label."""
    names, everything = {name for name, cause in data.source.skipped if cause == NO_LABEL}, data.source.unlabelled
    if not (names and everything):
        return []
    samples = everything.select(torch.tensor([row for row, name in enumerate(everything.names) if str(name) in names]))
    x = samples.x.array.cpu()
    best = [method(part.to(method.device)).softmax(1).max(1) for part in parts(x, len(data.classes) + x.shape[1])]
    chances, labels = (torch.cat(column).tolist() for column in zip(*best, strict=True))
    rows = [
        (str(samples.name(row)), data.classes[labels[row]], round(chances[row], 6))
        for row in sorted(range(len(x)), key=chances.__getitem__)
        if not samples.x.has_failed(row)
    ]
    return [Finding("unlabelled", len(rows), ["id", "suggested", "probability"], rows)]
