"""From a data set's source to the samples of each split, with their labels after noise and review."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

from nlc.data.planting import Noise
from nlc.data.preparing import TrainingSet, training_set, with_classes
from nlc.data.presenting import Presentation
from nlc.data.review import Review, read_review
from nlc.data.samples import Samples, Source
from nlc.data.votes import numbered
from nlc.errors import InputError, about
from nlc.protocol import Votes

TEST_SAMPLES = "labelled test samples: x_test with y_test, or a test/ folder"


def forget(owner: object) -> None:
    """Let all its cached properties be worked out again."""
    for name in [name for name in vars(owner) if isinstance(getattr(type(owner), name, None), cached_property)]:
        delattr(owner, name)


@dataclass
class Sets:
    """Each is worked out when it is first asked for, so a command needs only the files that it uses."""

    read: Callable[[], Source]
    title: Callable[[], str]
    form: Presentation
    noise: Noise
    chosen_classes: Sequence[int | str] | None = None
    train_size: int | None = None
    review: str | Path | None = None
    seed: int = 0
    tests_all: bool = False

    @cached_property
    def _as_read(self) -> Source:
        return self.read()

    @cached_property
    def reviews(self) -> Review:
        return read_review(self.review, self._as_read) if self.review else Review()

    @cached_property
    def source(self) -> Source:
        """The chosen classes, before any noise or review."""
        source = self._as_read
        if self.chosen_classes is not None:
            with about(self.title()):
                source = with_classes(source, self.chosen_classes, outsiders=self.noise.open_rate > 0)
        for samples in source.splits:
            self.form.add(samples)
        return source

    @cached_property
    def classes(self) -> list[str]:
        return self.reviews.classes(self.source.classes)

    @cached_property
    def training(self) -> TrainingSet:
        samples = self._needed(self.source.train, "labelled training samples")
        with about(self.title()):
            made = training_set(samples, self.source.classes, self.noise, self.train_size, self.reviews, self.seed)
        for samples in filter(None, (made.samples, made.dropped)):
            self.form.add(samples)
        return made

    @cached_property
    def votes(self) -> Votes | None:
        if not (ballots := self.source.ballots):
            return None
        position = {name: number for number, name in enumerate(self.classes)}
        classes = position | {name: position[self.reviews.merged(name)] for name in self.source.classes}
        return numbered([ballots[name] for name in self.training.samples.names], classes)

    @cached_property
    def val(self) -> Samples | None:
        """The data's own validation split."""
        return self.source.val and self._after_review(self.source.val, "val")

    @cached_property
    def trusted(self) -> Samples | None:
        """The data's own samples with true labels."""
        return self.source.trusted and self._after_review(self.source.trusted, "trusted")

    @cached_property
    def test(self) -> Samples:
        if self.tests_all and self.source.train and self.source.test is None:
            return self._after_review(self.source.train, "train")
        return self._after_review(self._needed(self.source.test, TEST_SAMPLES), "test")

    @property
    def to_predict(self) -> Samples:
        return self._needed(self.source.unlabelled or self.source.test or self.source.train, "samples")

    def skipped(self) -> dict[str, str]:
        """All that this process could not use so far, with the cause."""
        return dict(chain(self.source.skipped, *(split.x.failed.items() for split in self.form.splits)))

    def _after_review(self, samples: Samples, split: str) -> Samples:
        return self.form.add(self.reviews.apply(samples, self.source.classes, split)[0])

    def _needed(self, samples: Samples | None, what: str) -> Samples:
        if samples is None or not len(samples.x):
            cause = self.source.no_labels
            raise InputError(f"{self.title()}: {cause}" if cause else f"{self.title()} has no {what}")
        return samples
