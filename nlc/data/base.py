"""The DataModule that all data sets share. It holds the options, and asks plain functions for the work."""

import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from lightning import LightningDataModule
from torch import Tensor

from nlc.backbones.pretrained import timm_name
from nlc.data import describing, holding_out
from nlc.data.decisions import Decision
from nlc.data.download import ROOT
from nlc.data.groups import find_groups, no_copies
from nlc.data.loaders import Place, TrainLoader
from nlc.data.oddness import oddness
from nlc.data.planting import NAMES, Noise
from nlc.data.preparing import TrainingSet, Truth, training_set, trusted_samples, with_classes
from nlc.data.presenting import Presentation
from nlc.data.review import Review, read_review
from nlc.data.samples import Samples, Source, digest
from nlc.data.scanning import ScanLoader, scan_size
from nlc.data.votes import numbered
from nlc.errors import InputError, about, require
from nlc.protocol import Batch, Info, Plan, Votes

PATH_OPTIONS = {"root", "path", "images", "human_file", "review", "cache"}  # stored in full, to work from any folder
CACHE = f"{ROOT}/features"
TEST_SAMPLES = "labelled test samples: x_test with y_test, or a test/ folder"


class NoisyData(LightningDataModule, ABC):
    """A classification data set whose training labels may be wrong. A subclass implements `read`.

    All that follows from the options is worked out when it is first asked for.

    Args:
        noise: Noise to plant: symmetric, uniform, pair, flip, asymmetric or instance, or a transition
            matrix as a list of rows or a CSV file.
        noise_rate: The rate of a named noise.
        imbalance: Plant a long tail: class sizes fall evenly, on a log scale, until the first is this many times
            the last.
        open_rate: Plant open-set noise: this share of the training samples comes from the classes that `classes`
            leaves out, with random labels.
        classes: Keep only these classes, by name or number, in this order.
        val_share: The share of training samples held out, with their noisy labels, to choose a checkpoint.
        own_val: Validate on the data's own validation split instead, if it has one.
        train_size: Keep only this many training samples, validation split included.
        review: A CSV file of decisions from report.html. Reviewed labels are not flagged again.
        trusted: How many true labels a method that needs them (MLC, MSLC) may use. No other method sees them.
        balanced: Draw all given classes equally often.
        epoch_size: The samples in an epoch. By default as many as are trained on.
        shift: Augment images by moving them up to this many pixels. By default 1 for each 28 of their side.
        flip: Augment images by mirroring them.
        encoder: A pretrained backbone, timm/NAME, whose frozen features stand for the images. They are computed once.
        encoder_size: The side of the images that it sees. By default 224, or 112 for images that are no larger.
        cache: The folder that keeps those features.
        noise_seed: Decides which labels are corrupted.
        split_seed: Decides the validation split, and the samples that `train_size` keeps.
    """

    default_classes: tuple[int, ...] | None = None
    default_noise: tuple[str, float] | None = None
    whole = True  # whether image files are resized whole, or else cut to their middle
    tests_all = False  # whether all samples are tested on if there is no test split, unless they were trained on
    prepared = False  # whether the inputs come from the user's own pipeline
    batch_size: int | None = None
    origin_of: LightningDataModule | None = None  # the user's DataModule, if this one stands in for it

    def __init__(
        self,
        noise: str | Path | list[list[float]] | None = None,
        noise_rate: float | None = None,
        classes: list[int | str] | None = None,
        val_share: float = 0.1,
        train_size: int | None = None,
        review: str | Path | None = None,
        trusted: int = 0,
        balanced: bool = False,
        epoch_size: int | None = None,
        shift: int | None = None,
        flip: bool = False,
        noise_seed: int = 0,
        split_seed: int = 0,
        encoder: str | None = None,
        encoder_size: int | None = None,
        cache: str | Path = CACHE,
        imbalance: float = 1.0,
        open_rate: float = 0.0,
        own_val: bool = True,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(ignore=["arrays", "frame", "own"], logger=False)
        for name in self.hparams.keys() & PATH_OPTIONS:
            self.hparams[name] = self.hparams[name] and Path(self.hparams[name]).expanduser().absolute()
        require(0 <= val_share < 1, f"val_share is a share from 0 to below 1, not {val_share}")
        require(train_size is None or train_size >= 2, f"train_size must be at least 2, not {train_size}")
        require(epoch_size is None or epoch_size >= 2, f"epoch_size must be at least 2, not {epoch_size}")
        require(trusted >= 0, f"trusted cannot be negative, but is {trusted}")
        require(shift is None or shift >= 0, f"shift cannot be negative, but is {shift}")
        require(0 <= noise_seed < 2**32 and 0 <= split_seed < 2**32, "noise_seed and split_seed go from 0 to 2³² − 1")
        if noise is None and self.default_noise:
            noise, noise_rate = (self.default_noise[0], self.default_noise[1] if noise_rate is None else noise_rate)
        self.noise = Noise(noise, noise_rate, noise_seed, imbalance, open_rate)
        if isinstance(noise, str) and noise not in NAMES:
            self.hparams["noise"] = Path(noise).absolute()
        self.chosen_classes = self.default_classes if classes is None else classes
        self.val_share, self.own_val, self.train_size = val_share, own_val, train_size
        self.shift, self.flip, self.split_seed = shift, flip, split_seed
        self.trusted_count, self.balanced, self.epoch_size = trusted, balanced, epoch_size
        self.review, self.cache = review, Path(cache).expanduser()
        require(encoder_size is None or encoder_size > 0, f"encoder_size must be positive, not {encoder_size}")
        require(not encoder or timm_name(encoder), f"the encoder {encoder!r} is not resnet50 or timm/NAME")
        self.form = Presentation(self.cache, self._place, self.whole, encoder, encoder_size)
        self.size: int | None = None  # the side of image files, if the user chose it
        self._stage = "fit"

    @abstractmethod
    def read(self) -> Source:
        """Read the data set from its files."""

    @property
    def title(self) -> str:
        """What messages call this data set."""
        return type(self).__name__

    def choose_size(self, size: int | None) -> None:
        require(size is None or size > 0, f"size must be positive, not {size}")
        self.size = size

    def setup(self, stage: str | None = None) -> None:
        """Prepare what the command needs, so that bad input is refused before it starts."""
        self._stage = stage or "fit"
        _ = self._used, self._stage == "fit" and (self.train_ids, self.trusted, self._place().ranks > 1 and self.groups)

    # The samples.

    @cached_property
    def _as_read(self) -> Source:
        source = self.read()
        if source.notes and not self._place().rank:
            print(f"{self.title}: {'; '.join(source.notes)}.", file=sys.stderr)
        if skipped := source.skipped:
            name, cause = skipped[0]
            warnings.warn(f"{self.title}: {len(skipped)} left out, such as {name} ({cause}).", stacklevel=1)
        return source if self.own_val else replace(source, val=None)

    @cached_property
    def reviews(self) -> Review:
        return read_review(self.review, self._as_read) if self.review else Review()

    @cached_property
    def source(self) -> Source:
        """The chosen classes, before any noise or review."""
        source = self._as_read
        if self.chosen_classes is not None:
            with about(self.title):
                source = with_classes(source, self.chosen_classes, outsiders=self.noise.open_rate > 0)
        for samples in source.splits:
            self.form.add(samples)
        return source

    @cached_property
    def _training(self) -> TrainingSet:
        samples = self._needed(self.source.train, "labelled training samples")
        with about(self.title):
            made = training_set(
                samples, self.source.classes, self.noise, self.train_size, self.reviews, self.split_seed
            )
        for samples in filter(None, (made.samples, made.dropped)):
            self.form.add(samples)
        return made

    def _after_review(self, samples: Samples, split: str) -> Samples:
        return self.form.add(self.reviews.apply(samples, self.source.classes, split)[0])

    @property
    def decisions(self) -> dict[str, Decision]:
        return self.reviews.decisions

    @cached_property
    def classes(self) -> list[str]:
        return self.reviews.classes(self.source.classes)

    @property
    def train(self) -> Samples:
        return self._training.samples

    @property
    def given(self) -> Tensor:
        return self.train.y

    @property
    def unreviewed(self) -> Tensor:
        return self.given if self.train.unreviewed is None else self.train.unreviewed

    @property
    def reviewed(self) -> Tensor:
        return self._training.reviewed

    @cached_property
    def votes(self) -> Votes | None:
        ballots = self.source.ballots
        if not ballots or self.hparams["noise"] or self.noise.open_rate:  # planted labels are not the votes' majority
            return None
        position = {name: number for number, name in enumerate(self.classes)}
        classes = position | {name: position[self.reviews.merged(name)] for name in self.source.classes}
        return numbered([ballots[name] for name in self.train.names], classes)

    @property
    def dropped(self) -> Samples | None:
        return self._training.dropped

    def dropped_vectors(self) -> tuple[Tensor, Tensor] | None:
        return no_copies(self.dropped, self.train) if self.dropped and len(self.train.x.shape) == 1 else None

    @property
    def truth(self) -> Truth | None:
        return self._training.truth

    @cached_property
    def val(self) -> Samples | None:
        """The data's own validation split."""
        return self.source.val and self._after_review(self.source.val, "val")

    @cached_property
    def test(self) -> Samples:
        if self.tests_all and self.source.train and not self.has_test:
            return self._after_review(self.source.train, "train")
        return self._after_review(self._needed(self.source.test, TEST_SAMPLES), "test")

    @property
    def has_test(self) -> bool:
        return self.source.test is not None

    @property
    def to_predict(self) -> Samples:
        return self._needed(self.source.unlabelled or self.source.test or self.source.train, "samples")

    @property
    def _used(self) -> Samples:
        """By the running command."""
        if self._stage in ("test", "predict"):
            return self.test if self._stage == "test" else self.to_predict
        return (self._stage == "validate" and self.val) or self.train

    def _needed(self, samples: Samples | None, what: str) -> Samples:
        if samples is None or not len(samples.x):
            cause = self.source.no_labels
            raise InputError(f"{self.title}: {cause}" if cause else f"{self.title} has no {what}")
        return samples

    def skipped(self) -> dict[str, str]:
        """All that this process could not use so far, with the cause."""
        return dict(chain(self.source.skipped, *(split.x.failed.items() for split in self.form.splits)))

    def known_transition(self) -> Tensor:
        if self.truth is None:
            raise InputError(f"{self.title} has no known transition matrix: let it be estimated, or give one")
        return self.truth.transition

    # The split.

    @cached_property
    def groups(self) -> Tensor:
        found = find_groups(self.train)
        return self.trainer.strategy.broadcast(found) if self.trainer else found  # machines may round differently

    @cached_property
    def oddness(self) -> Tensor:
        return oddness(self.train.x)

    @property
    def val_apart(self) -> bool:
        return self.val is not None

    @cached_property
    def val_ids(self) -> Tensor:
        order = self._training.order
        if self.val_apart or not round(self.val_share * len(order)):
            return order[:0]
        ids = holding_out.whole_groups(order, self.val_share, self.groups, self.given)
        if not len(ids):
            warnings.warn(f"{self.title} has no validation split: each group is most of a class.", stacklevel=1)
        return ids

    @cached_property
    def train_ids(self) -> Tensor:
        ids = torch.ones(len(self.given), dtype=torch.bool).index_fill(0, self.val_ids, False).nonzero().squeeze(1)
        require(len(ids) >= 2, f"{self.title} leaves fewer than two samples to train on")
        return ids

    @cached_property
    def trusted(self) -> Samples | None:
        if not self.trusted_count:
            return None
        own = self.source.trusted and self._after_review(self.source.trusted, "trusted")
        with about(self.title):
            return self.form.add(trusted_samples(self._training, self.train_ids, own, self.trusted_count))

    @property
    def _held_out(self) -> tuple[Samples, Tensor]:
        val = self.val
        return (val, torch.arange(len(val.y))) if val else (self.train, self.val_ids)

    # What a checkpoint keeps of the data.

    def fingerprint(self) -> dict[str, str]:
        return {
            "classes": "\n".join(self.classes),
            "inputs": self.train.x.digest(),
            "labels": digest(self.given),
            "validation split": digest(self.val_ids),
            "trusted samples": self.trusted.x.digest() + digest(self.trusted.y) if self.trusted else "",
        }

    def held_out(self) -> dict[str, Any]:
        samples, rows = self._held_out
        some = self.train_ids[:: len(self.train_ids) // holding_out.TRAINED + 1]
        return {
            "trained": holding_out.content_keys(self.train.x, some),
            **holding_out.record(samples.x, rows),
            "apart": self.val_apart,
            "options": [self.val_share, self.split_seed],
        }

    def resume(self, origin: Mapping[str, Any]) -> None:
        held = self._recall(origin)
        if not held:
            self.val_ids = holding_out.at_random(self._training.order, self.val_share)
        elif not held["apart"] and held["options"] == [self.val_share, self.split_seed]:
            self.val_ids = held["rows"][held["rows"] < len(self.given)].cpu()
        self._forget("train_ids", "trusted")
        for part, now in self.fingerprint().items():
            require(
                now == origin["fingerprint"][part],
                f"cannot resume on other data: {self.title} differs from that of the checkpoint in its {part}",
            )

    def _validation_of(self, origin: Mapping[str, Any]) -> tuple[Samples, Tensor]:
        """The samples that a finished run held out. Any others may have been trained on."""
        if held := self._recall(origin):
            require(self.val_apart or not held["apart"], f"{self.title} lacks the validation split that the run used")
            samples = self.val or self.train
            with about(self.title):
                return samples, holding_out.find_again(samples.x, held)
        rows = holding_out.at_random(self._training.order, self.val_share)
        with about(self.title):
            return self.train, holding_out.unchanged(self.train.x, rows, origin["fingerprint"])

    def _is_new_to(self, origin: Mapping[str, Any] | None) -> bool:
        """Whether these are not the training samples of a run, where they were or moved elsewhere."""
        if not origin or origin["data"]["init_args"].get("path") == str(self.hparams.get("path")):
            return False
        trained = origin.get("held_out", {}).get("trained")
        return trained is None or holding_out.share_found(trained.cpu(), self.test.x) < 0.5

    def _recall(self, origin: Mapping[str, Any]) -> dict[str, Any]:
        """The record of a run's split, if it has one. A run that did not use the data's own is read as it was then."""
        held = origin.get("held_out", {})
        if self.val_apart and not held.get("apart"):
            self.own_val = self.hparams["own_val"] = False
            self._read_again()
        return held

    def _read_again(self) -> None:
        """For other options or splits."""
        self.form.splits.clear()
        self._forget(*(name for name, value in vars(NoisyData).items() if isinstance(value, cached_property)))

    def _forget(self, *names: str) -> None:
        for name in names:
            vars(self).pop(name, None)

    # The inputs.

    @property
    def shape(self) -> list[int]:
        return self._used.x.shape

    @property
    def info(self) -> Info:
        mean, std = describing.statistics(self.train.x, self.train_ids)
        form, shape = self.form, self.train.x.shape
        encoder, size = (form.backbone, form.side) if form.encoder else (None, None)
        return Info(
            self.classes, shape, mean, std, encoder, size, form.whole, self.prepared and not encoder, form.views
        )

    def level(self) -> float:
        return describing.level(self._used.x)

    def example(self) -> Any:
        return self._used.x.example()

    def decode_as(self, shape: list[int], unless_chosen: bool = False) -> None:
        if not (unless_chosen and self.size):
            self.form.change(shape=shape)

    def frame(self, info: Info) -> None:
        self.form.change(whole=info.whole, views=info.encoder_views)

    def embed_as(self, encoder: str, size: int | None) -> None:
        self.form.change(backbone=encoder, side=size)

    # The loaders.

    def steps(self, batch_size: int) -> int:
        return self.train_dataloader().shape(batch_size)[0]

    def scan(self, ids: Tensor | None = None) -> ScanLoader:
        return self._scan(self.train, ids)

    def validation(self) -> Iterable[Batch]:
        return self._scan(*self._held_out)

    def train_dataloader(self) -> TrainLoader:
        """Epochs as the attached method plans them. Any other module gets shuffled batches of 128."""
        plan = self._of_module("plan") or (lambda: Plan(128, int(torch.randint(2**31, ()))))
        x = self.train.x
        shift = x.margin or min(x.shape[1:], default=0) // 28 if self.shift is None else self.shift
        options = shift, self.flip, self.trusted, self.balanced, self.epoch_size
        return TrainLoader(self.train, self.train_ids, plan, self._place(), *options)

    def val_dataloader(self) -> ScanLoader | list[ScanLoader]:
        origin = self._stage == "validate" and self._of_module("origin")
        samples, rows = self._validation_of(origin) if origin else self._held_out
        return self._scan(samples, rows) if len(rows) else []

    def test_dataloader(self) -> ScanLoader:
        require(
            self.has_test or self._is_new_to(self._of_module("origin")),
            f"{self.title} has no {TEST_SAMPLES}. The model was trained on those that it has",
        )
        return self._scan(self.test)

    def predict_dataloader(self) -> ScanLoader:
        return self._scan(self.to_predict)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch  # the loaders make it there

    def _scan(self, samples: Samples, ids: Tensor | None = None) -> ScanLoader:
        ids, place = torch.arange(len(samples.y)) if ids is None else ids.cpu(), self._place()
        return ScanLoader(samples, ids, samples.x.batch_size or scan_size(samples.x.shape, place.device), place)

    def _of_module(self, name: str) -> Any:
        """What a method says of itself. Another LightningModule says nothing."""
        return getattr(self.trainer and self.trainer.lightning_module, name, None)

    def _place(self) -> Place:
        if self.trainer is None:
            return Place(torch.device("cpu"), 0, 1)
        return Place(self.trainer.strategy.root_device, self.trainer.global_rank, self.trainer.world_size)
