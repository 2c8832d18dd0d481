"""The faulty images of an audit."""

from collections.abc import Sequence

import numpy as np

from nlc.data import NoisyData
from nlc.data.decisions import sample_id
from nlc.data.embedding import Embedded
from nlc.data.faults import find_faults, measured
from nlc.data.files import Files
from nlc.data.samples import Inputs
from nlc.outputs.findings import Finding

HEADER = ["id", "split", "given", "fault", "of_usual", "width", "height"]


def faults(data: NoisyData) -> Sequence[Finding]:
    """One finding if the samples are image files or arrays, and else none. Reviewed samples are not listed again."""
    splits = {"train": data.train, **({"test": data.test} if data.has_test else {})}
    parts = [found for samples in splits.values() if (found := _measures(samples.x)) is not None]
    if len(parts) < len(splits):
        return ()
    measures, labels = np.concatenate(parts), np.concatenate([samples.y for samples in splits.values()])
    rows, trained = [], len(data.given)
    for n, fault, share in find_faults(measures, labels):
        split, row = ("train", n) if n < trained else ("test", n - trained)
        if (name := sample_id(splits[split], row, split)) not in data.decisions:
            rows.append((name, split, data.classes[labels[n]], fault, round(share, 3), *map(int, measures[n, :2])))
    return (Finding("faults", len(rows), HEADER, rows),)


def _measures(inputs: Inputs) -> np.ndarray | None:
    """A Dataset's images have been through its own transforms, which say nothing of their faults."""
    images = inputs.images if isinstance(inputs, Embedded) else inputs
    if isinstance(images, Files):
        return images.small.measures(images.names)
    return measured(images.array) if type(images) is Inputs and len(images.shape) == 3 else None
