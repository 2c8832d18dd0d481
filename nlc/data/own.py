"""A user's own Dataset, DataLoader or LightningDataModule, behind the protocol of our data sets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from lightning import LightningDataModule
from lightning.pytorch.utilities.model_helpers import is_overridden
from lightning.pytorch.utilities.seed import isolate_rng
from torch import Tensor
from torch.utils.data import ConcatDataset

from nlc.data import holding_out
from nlc.data.base import NoisyData
from nlc.data.examples import BATCH, ExampleLoader, Examples, probes, survey
from nlc.data.labels import MAX_CLASSES, class_names, class_numbers, group_numbers, label_column, true_numbers
from nlc.data.loaders import TrainLoader
from nlc.data.pipeline import Pipeline, Reader, Transform
from nlc.data.samples import Samples, Source
from nlc.data.scanning import ScanLoader
from nlc.data.unwrapping import Unwrapped, unwrap
from nlc.errors import about, require

BATCH_HOOKS = ("on_before_batch_transfer", "transfer_batch_to_device", "on_after_batch_transfer")
SPLITS = {"fit": ("train", "val"), "validate": ("val",), "test": ("test",), "predict": ("predict",)}


@dataclass(frozen=True)
class Own:
    """What the user brought. None of it is stored with a run."""

    splits: Mapping[str, Any]  # Datasets or DataLoaders: train, val, test, predict and trusted
    module: LightningDataModule | None = None  # which gives those that are not named
    transforms: Mapping[str, Transform] = field(default_factory=dict)
    collate: Callable[[list], Any] | None = None
    workers: int | None = None
    names: list[str] | None = None  # of the label numbers
    known: list[str] | None = None  # the classes of a model that is trained already
    true: Any = None
    groups: Any = None


def from_dataset(
    train: Any = None,
    test: Any = None,
    *,
    val: Any = None,
    predict: Any = None,
    weak: Transform | None = None,
    strong: Transform | None = None,
    plain: Transform | None = None,
    collate_fn: Callable[[list], Any] | None = None,
    num_workers: int | None = None,
    class_names: Sequence[str] | None = None,
    true_labels: Any = None,
    groups: Any = None,
    trusted: Any = 0,
    **options: Any,
) -> "FromDataset":
    """A DataModule for every method, from map-style Datasets or DataLoaders of `(x, y)`.

    Args:
        train: The samples whose labels may be wrong, or a LightningDataModule with all splits.
        test: Samples to test on.
        val: Samples that choose the checkpoint. By default `val_share` of the training samples do.
        predict: Samples to predict, with or without labels. By default the test samples.
        weak: Augments the `x` of one training sample.
        strong: Takes the place of `weak` where a method asks for more. By default RandAugment follows `weak`.
        plain: Takes the place of `weak` in all passes but training. By default `weak`, with a fixed seed.
        collate_fn: As in a DataLoader, and by default that of the loader.
        num_workers: Likewise.
        class_names: Of the label numbers. By default the Dataset's `classes`.
        true_labels: Of the training samples, for metrics only. -1 stands for no class.
        groups: A name or number for each training sample, equal for those that belong together.
        trusted: A Dataset with true labels for MLC and MSLC, or how many true labels they may use.
        options: Those of every data set, such as `noise` and `val_share`.

    Examples:
        >>> import torch
        >>> true = torch.arange(100) % 2
        >>> dataset = torch.utils.data.TensorDataset(torch.randn(100, 8), true)
        >>> data = nlc.from_dataset(dataset, noise="symmetric", noise_rate=0.2)
        >>> data.classes, int((data.given != true).sum())
        (['0', '1'], 20)
    """
    module = train if isinstance(train, LightningDataModule) else None
    require(not isinstance(train, NoisyData), "from_dataset takes your own data: give nlc's DataModules as they are")
    splits = {"train": None if module else train, "val": val, "test": test, "predict": predict}
    if not isinstance(trusted, int):
        splits["trusted"], trusted = trusted, len((unwrap(trusted) or Unwrapped(None, torch.empty(0))).rows)
    views = {"weak": weak or plain, "strong": strong, "plain": plain or weak}
    own = Own(
        {split: given for split, given in splits.items() if given is not None},
        module,
        {view: transform for view, transform in views.items() if transform},
        collate_fn,
        num_workers,
        None if class_names is None else [str(name) for name in class_names],
        true=true_labels,
        groups=groups,
    )
    return FromDataset(own, trusted=trusted, **options)


def adapt(
    datamodule: LightningDataModule | None = None, *, classes: list[str] | None = None, **loaders: Any
) -> NoisyData:
    """What a Trainer was given, as one of our DataModules. `classes` are those of a model that has some."""
    if isinstance(datamodule, NoisyData):
        return datamodule
    return FromDataset(
        Own({split: each for split, each in loaders.items() if each is not None}, datamodule, known=classes)
    )


class FromDataset(NoisyData):
    """Your own Datasets. `nlc.from_dataset` makes one.

    Args:
        own: The Datasets, with their transforms.
    """

    prepared = True

    def __init__(self, own: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require(own, "a Dataset is not stored with a run: give it again in Python, or name a DataModule with --data")
        self.own: Own = own
        self.origin_of = module = self.own.module
        self._given = dict(self.own.splits)
        self._stages_set_up: set[str] = set()
        self._surveyed: dict[str, tuple[Unwrapped, Examples]] = {}
        if module:
            self.prepare_data_per_node = module.prepare_data_per_node

    @property
    def title(self) -> str:
        given = self.origin_of or next(iter(self._given.values()), None)
        return type(getattr(given, "dataset", given) if given is not self.origin_of else given).__name__

    @property
    def has_test(self) -> bool:
        return "test" in self._given or self._offers("test")

    # The user's DataModule lives as it would under the Trainer.

    def prepare_data(self) -> None:
        if self.origin_of:
            self.origin_of.trainer = self.trainer
            self.origin_of.prepare_data()

    def setup(self, stage: str | None = None) -> None:
        stage = stage or "fit"
        wanted = SPLITS[stage][0]
        if wanted in self._given or self._offers(wanted):
            self._set_up_module(stage)
        else:  # the training samples hold the validation split, and the test samples stand for those to predict
            self._set_up_module("test" if stage == "predict" and self.has_test else "fit")
        super().setup(stage)

    def _offers(self, split: str) -> bool:
        return bool(self.origin_of) and is_overridden(f"{split}_dataloader", self.origin_of, LightningDataModule)

    def _set_up_module(self, stage: str) -> None:
        if not (module := self.origin_of):
            return
        module.trainer = self.trainer
        if stage not in self._stages_set_up:
            self._stages_set_up.add(stage)
            module.setup(stage)
            new = [split for split in SPLITS[stage] if split not in self._given and self._offers(split)]
            self._given |= {split: getattr(module, f"{split}_dataloader")() for split in new}
            if new:
                self._read_again()

    def teardown(self, stage: str) -> None:
        if self.origin_of:
            self.origin_of.teardown(stage)

    def state_dict(self) -> dict[str, Any]:
        return self.origin_of.state_dict() if self.origin_of else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if self.origin_of:
            self.origin_of.load_state_dict(state_dict)

    # Reading.

    def read(self) -> Source:
        if not self._stages_set_up:
            self._set_up_module("fit")
        parts = {}
        for split, given in self._given.items():
            with about(f"{self.title} ({split})"):
                if part := unwrap(given):
                    parts[split] = part
        for split in [split for split in parts if split != "trusted" and split not in self._surveyed]:
            with about(f"{self.title} ({split})"):
                self._survey(split, parts)
        with about(self.title):
            return _source(self._surveyed, self.own)

    def part(self, split: str) -> tuple[Unwrapped, np.ndarray | None]:
        """The user's rows of a split that has been read, and their labels as the Dataset gives them."""
        part, examples = self._surveyed[split]
        return part, examples.survey.labels

    def _survey(self, split: str, parts: dict[str, Unwrapped]) -> None:
        own, part = self.own, parts[split]
        reader = Reader(part.dataset, part.dataset, own.transforms, own.collate or part.collate)
        if split == "train" and Reader(part.dataset, part.dataset, {}).is_random(probes(part.rows)):
            twins = (part.transformed_as(parts[other]) for other in ("val", "test") if other in parts)
            reader.plain = next((twin for twin in twins if twin is not None), part.dataset)
        members = {split: part}
        if split == "train" and (trusted := parts.get("trusted")):  # one batch holds both kinds
            reader.dataset, reader.plain = (
                ConcatDataset([each, trusted.dataset]) for each in (reader.dataset, reader.plain)
            )
            members["trusted"] = replace(trusted, rows=trusted.rows + len(part.dataset))
        hooked = own.module and any(is_overridden(hook, own.module, LightningDataModule) for hook in BATCH_HOOKS)
        options = part.options if own.workers is None else {"num_workers": own.workers}
        pipeline = Pipeline(reader, options, own.module if hooked else None, labelled=split != "predict")
        size = part.batch_size or BATCH
        for name, member in members.items():
            found = survey(pipeline, member.rows, size, self._place())
            self._surveyed[name] = parts[name], Examples(pipeline, found, size, self._place, self.title)

    @property
    def batch_size(self) -> int | None:  # type: ignore[override]
        _ = self.source
        return self._surveyed["train"][0].batch_size if "train" in self._surveyed else None

    def train_dataloader(self) -> TrainLoader:
        loader = super().train_dataloader()
        loader.shift = self.shift or 0  # augmentation is the user's
        return ExampleLoader(**vars(loader)) if isinstance(self.train.x, Examples) else loader

    def test_dataloader(self) -> ScanLoader:
        if self.has_test and "test" not in self._given:  # asked during a fit, as by `TestCurve`
            with isolate_rng():
                self._set_up_module("test")
                super().setup(self._stage)
        return super().test_dataloader()

    # Validation samples that the user names are scored as they are, unless they were trained on.

    def held_out(self) -> dict[str, Any]:
        return super().held_out() | {"trained": holding_out.content_keys(self.train.x, self.train_ids)}

    def _validation_of(self, origin: Mapping[str, Any]) -> tuple[Samples, Tensor]:
        held = origin.get("held_out", {})
        if not (self.val and "trained" in held):
            return super()._validation_of(origin)
        samples, rows = self.split.held_out
        if torch.isin(holding_out.content_keys(samples.x, rows), held["trained"].cpu()).any():
            with about(self.title):
                rows = holding_out.find_again(samples.x, held)
        return samples, rows


def _source(surveyed: Mapping[str, tuple[Unwrapped, Examples]], own: Own) -> Source:
    labels = {
        split: _named(label_column(examples.survey.labels, f"the {split} labels"), own.names or part.classes)
        for split, (part, examples) in surveyed.items()
        if examples.survey.labels is not None
    }
    first = next((surveyed[split][0] for split in ("train", *labels) if split in labels), None)
    classes = _classes(labels, own.names or (first.classes if first else None), own.known)
    made = {}
    for split, (part, examples) in surveyed.items():
        names: list = part.names
        if split in ("val", "test") and isinstance(names[0], str):  # a training file may have the same path
            names = [f"{split}:{name}" for name in names]
        made[split] = Samples.without_labels(examples, names)
        if split in labels:
            made[split].y = _numbers(labels[split], surveyed[split][1].survey.labels, classes, f"the {split} labels")
    if train := made.get("train"):
        train.weights = surveyed["train"][0].weights
        for name, column in (("true_labels", own.true), ("groups", own.groups)):
            count = len(train.y)
            require(column is None or len(column) == count, f"{name} needs an entry for each of the {count} samples")
        if own.true is not None:
            train.true = true_numbers(np.asarray(own.true), classes, "true_labels", listed=not _numbered(classes))
        train.groups = None if own.groups is None else group_numbers(np.asarray(own.groups), "groups")
    return Source(classes, train, made.get("test"), made.get("predict"), made.get("trusted"), val=made.get("val"))


def _named(labels: np.ndarray, names: list[str] | None) -> np.ndarray:
    """A Dataset's own names hold even if its numbers are shifted, as by a class folder that a split lacks."""
    return np.array(names)[labels] if names and labels.dtype.kind == "i" and labels.max() < len(names) else labels


def _classes(labels: Mapping[str, np.ndarray], names: list[str] | None, known: list[str] | None) -> list[str]:
    """Label numbers keep their value, since the user's network has an output for each."""
    if not labels or (known and "train" not in labels):
        return known or []
    first = labels.get("train", next(iter(labels.values())))
    if first.dtype.kind != "i":
        classes = names if names and set(first.tolist()) <= set(names) else class_names(first)
        require(len(set(classes)) == len(classes), "two classes have one name: give class_names")
        return classes
    count = 1 + max(int(column.max()) for column in labels.values() if column.dtype.kind == "i")
    require(count <= MAX_CLASSES, f"it has the label {count - 1:,}: number the classes from 0")
    return known if known and len(known) >= count else [str(number) for number in range(count)]


def _numbers(named: np.ndarray, given: Any, classes: list[str], key: str) -> Tensor:
    """By name where both sides have names, and else by number."""
    numbered = _numbered(classes)
    if numbered and not set(named.astype(str).tolist()) <= set(classes):
        named = label_column(given, key)
    return class_numbers(named.astype(str) if numbered else named, classes, key, listed=True)


def _numbered(classes: list[str]) -> bool:
    return all(name.isdecimal() for name in classes)
