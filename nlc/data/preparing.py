"""From samples as they were read to a training set. Every function is pure, and none needs a Trainer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from nlc.data.decisions import DROP, sample_id
from nlc.data.planting import Noise
from nlc.data.review import Review
from nlc.data.samples import UNKNOWN, Samples, Source
from nlc.errors import require
from nlc.noise.matrices import confusion
from nlc.protocol import derive_seed


@dataclass(frozen=True)
class Truth:
    """The true labels and matrix of the training samples. For metrics only."""

    labels: Tensor  # `UNKNOWN` for a sample that belongs to no class
    given: Tensor
    count: int  # of classes
    stated: Tensor | None = None  # the matrix that was planted, if nothing else changed a label

    @cached_property
    def transition(self) -> Tensor:
        known = self.labels != UNKNOWN
        return confusion(self.labels[known], self.given[known], self.count) if self.stated is None else self.stated


@dataclass(frozen=True)
class TrainingSet:
    """The training samples with the labels that a method gets, before any are held out."""

    samples: Samples
    reviewed: Tensor
    dropped: Samples | None  # by the review, with the labels that they had
    truth: Truth | None
    order: Tensor  # in which samples are considered for the validation split
    random_state: Tensor  # that draws the trusted samples


def with_classes(source: Source, chosen: Sequence[int | str], outsiders: bool) -> Source:
    """Only the chosen classes. With `outsiders`, the training samples of the others stay, as `UNKNOWN`."""
    position: dict[int | str, int] = {number: number for number in range(len(source.classes))}
    if all(name.isdigit() for name in source.classes):  # a number then means the label, not its rank
        position = {int(name): number for number, name in enumerate(source.classes)}
    position |= {name: number for number, name in enumerate(source.classes)}
    for name in chosen:
        require(name in position, f"it has no class {name!r}, only {', '.join(source.classes)}")
    kept = [position[name] for name in chosen]
    require(len(set(kept)) == len(kept), f"classes names a class twice: {chosen}")
    numbers = torch.full((len(source.classes),), UNKNOWN)
    numbers[kept] = torch.arange(len(kept))
    train, val, test, trusted = (
        split and split.renumbered(numbers) for split in (source.train, source.val, source.test, source.trusted)
    )
    return replace(
        source,
        classes=[source.classes[number] for number in kept],
        train=train if outsiders else train and train.labelled(),
        val=val and val.labelled(),
        test=test and test.labelled(),
        trusted=trusted and trusted.labelled(),
    )


def training_set(
    samples: Samples, classes: list[str], noise: Noise, size: int | None, review: Review, seed: int
) -> TrainingSet:
    """Keep `size` of the samples, plant the noise, and apply the review."""
    count = len(review.classes(classes))
    require(count >= 2, "it has only one class; training needs at least two")
    generator = torch.Generator().manual_seed(derive_seed(seed))
    samples = noise.thin_out(samples, len(classes))
    if size:
        require(size <= len(samples.y), f"train_size is {size}, but it has {len(samples.y)} samples")
        samples = samples.select(torch.randperm(len(samples.y), generator=generator)[:size].sort().values)
    samples, stated = noise.plant(samples, classes)
    dropped = _dropped(samples, classes, review)
    samples, reviewed = review.apply(samples, classes)
    stated = None if review.rows() else stated
    order = torch.randperm(len(samples.y), generator=generator)
    truth = None if samples.true is None else Truth(samples.true, samples.y, count, stated)
    return TrainingSet(samples, reviewed, dropped, truth, order, generator.get_state())


def _dropped(samples: Samples, classes: list[str], review: Review) -> Samples | None:
    kept = {name: decision for name, decision in review.decisions.items() if decision.label != DROP}
    gone = review.decisions.keys() - kept.keys()
    rows = [row for row in range(len(samples.y)) if sample_id(samples, row, "train") in gone] if gone else []
    return replace(review, decisions=kept).apply(samples.select(torch.tensor(rows)), classes)[0] if rows else None


def trusted_samples(training: TrainingSet, train_ids: Tensor, own: Samples | None, count: int) -> Samples:
    """From the data set's own trusted samples, or else from the training samples with their true labels."""
    if own:
        samples, rows = own, torch.arange(len(own.y))
    else:
        require(training.truth, f"trusted is {count}, but it has no true labels")
        assert training.truth
        true = training.truth.labels
        samples, rows = replace(training.samples, y=true), train_ids[true[train_ids] != UNKNOWN]
    require(count <= len(rows), f"trusted is {count}, but it has {len(rows)}")
    generator = torch.Generator()
    generator.set_state(training.random_state)
    return samples.select(rows[torch.randperm(len(rows), generator=generator)[:count]])
