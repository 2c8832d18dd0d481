"""What all data sets share: classes, noise, the validation split and the loaders."""

import math
import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from lightning import LightningDataModule
from torch import Tensor

from nlc.backbones.pretrained import timm_name
from nlc.data.download import ROOT
from nlc.data.embedding import Embedded, Encoder
from nlc.data.loaders import Place, ScanLoader, TrainLoader
from nlc.data.planting import NAMES, Noise
from nlc.data.review import Review, read_review
from nlc.data.samples import UNKNOWN, Samples, Source, as_input, digest
from nlc.errors import InputError, require
from nlc.noise.matrices import confusion
from nlc.protocol import Info, Plan, derive_seed

PATH_OPTIONS = {"root", "path", "human_file", "review", "cache"}  # stored in full, to work from any folder
SMALL_SIDE = 112  # images up to this side are embedded at it, and others at twice that
STATISTICS_VALUES = 20_000_000  # the mean and deviation come from a sample of about this many values


@dataclass(frozen=True)
class Truth:
    """The true labels and matrix of the training samples. For metrics only."""

    labels: Tensor
    transition: Tensor


class NoisyData(LightningDataModule, ABC):
    """A classification data set whose training labels may be wrong. A subclass implements `read`.

    Args:
        noise: Noise to plant: symmetric, uniform, pair, flip, asymmetric or instance, or a transition
            matrix as a list of rows or a CSV file.
        noise_rate: The rate of a named noise.
        classes: Keep only these classes, by name or number, in this order.
        val_share: The share of training samples held out, with their noisy labels, to choose a checkpoint.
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
        cache: str | Path = f"{ROOT}/features",
    ) -> None:
        super().__init__()
        self.save_hyperparameters(ignore=["arrays"], logger=False)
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
        self.noise = Noise(noise, noise_rate, noise_seed)
        if isinstance(noise, str) and noise not in NAMES:
            self.hparams["noise"] = Path(noise).absolute()
        self.chosen_classes = self.default_classes if classes is None else classes
        self.val_share, self.train_size = val_share, train_size
        self.shift, self.flip, self.split_seed = shift, flip, split_seed
        self.trusted_count, self.balanced, self.epoch_size = trusted, balanced, epoch_size
        self.review, self.cache = review, Path(cache).expanduser()
        require(encoder_size is None or encoder_size > 0, f"encoder_size must be positive, not {encoder_size}")
        require(not encoder or timm_name(encoder), f"the encoder {encoder!r} is not resnet50 or timm/NAME")
        self.encoder: Encoder | None = None
        self.reviews = Review()
        self.decisions = self.reviews.decisions
        self.size: int | None = None  # the side of image files, if the user chose it
        self.source: Source | None = None
        self.truth: Truth | None = None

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
        if self.source is None:
            read = self.read()
            if self.review:
                self.reviews = read_review(self.review, read)
                self.decisions = self.reviews.decisions
            self.source = self._with_chosen_classes(read)
            if self.hparams["encoder"]:
                self.embed_as(self.hparams["encoder"], self.hparams["encoder_size"])
            if skipped := self.source.skipped:
                name, cause = skipped[0]
                warnings.warn(f"{self.title}: {len(skipped)} left out, such as {name} ({cause}).", stacklevel=1)
        source = self.source
        if stage == "predict":
            used = self.to_predict = self._needed(source.unlabelled or source.test or source.train, "samples")
        elif stage == "test":
            test = self._needed(source.test, "labelled test samples: x_test with y_test, or a test/ folder")
            used = self.test = self.reviews.apply(test, source.classes, "test")[0]
        else:
            used = self._needed(source.train, "labelled training samples")
            if not hasattr(self, "train"):
                self._split(used, source.classes)
        self.classes = self.reviews.classes(source.classes)
        self._used = used if stage in ("predict", "test") else self.train

    @property
    def shape(self) -> list[int]:
        return self._used.x.shape

    def skipped(self) -> dict[str, str]:
        """All that this process could not use so far, with the cause."""
        assert self.source
        splits = (*self.source.splits, self._used)
        return dict(self.source.skipped) | {name: cause for split in splits for name, cause in split.x.failed.items()}

    def level(self) -> float:
        rows = torch.arange(len(self._used.y))[:: math.ceil(len(self._used.y) / 64)]
        return float(as_input(self._used.x.take(rows)).square().mean().sqrt())

    def decode_as(self, shape: list[int], unless_chosen: bool = False) -> None:
        if not (unless_chosen and self.size):
            for samples in self._all_samples():
                samples.x.decode_as(shape)

    def frame(self, whole: bool) -> None:
        self.whole = whole
        for samples in self._all_samples():
            samples.x.frame(whole)

    def embed_as(self, encoder: str, size: int | None) -> None:
        if self.encoder and (self.encoder.name, self.encoder.size) == (encoder, size):
            return
        self.encoder = None
        for samples in self._all_samples():
            images = samples.x.images if isinstance(samples.x, Embedded) else samples.x
            if len(images.shape) == 3:
                size = size or (SMALL_SIDE if min(images.shape[1:]) <= SMALL_SIDE else 2 * SMALL_SIDE)
                self.encoder = self.encoder or Encoder(encoder, size, self.cache, self._place)
                samples.x = Embedded(images, self.encoder)

    def _all_samples(self) -> list[Samples]:
        made = (getattr(self, name, None) for name in ("train", "test", "trusted"))
        return [*(self.source.splits if self.source else ()), *filter(None, made)]

    def _needed(self, samples: Samples | None, what: str) -> Samples:
        if samples is None or not len(samples.x):
            raise InputError(f"{self.title} has no {what}")
        return samples

    def _with_chosen_classes(self, source: Source) -> Source:
        if self.chosen_classes is None:
            return source
        position: dict[int | str, int] = {number: number for number in range(len(source.classes))}
        if all(name.isdigit() for name in source.classes):  # a number then means the label, not its rank
            position = {int(name): number for number, name in enumerate(source.classes)}
        position |= {name: number for number, name in enumerate(source.classes)}
        for name in self.chosen_classes:
            require(name in position, f"{self.title} has no class {name!r}; it has {', '.join(source.classes)}")
        kept = [position[name] for name in self.chosen_classes]
        require(len(set(kept)) == len(kept), f"classes names a class twice: {self.chosen_classes}")
        numbers = torch.full((len(source.classes),), UNKNOWN)
        numbers[kept] = torch.arange(len(kept))
        train, test, trusted = (
            split and split.renumbered(numbers) for split in (source.train, source.test, source.trusted)
        )
        return replace(source, classes=[source.classes[n] for n in kept], train=train, test=test, trusted=trusted)

    def _split(self, samples: Samples, classes: list[str]) -> None:
        count = len(self.reviews.classes(classes))
        require(count >= 2, f"{self.title} has only one class; training needs at least two")
        generator = torch.Generator().manual_seed(derive_seed(self.split_seed))
        if self.train_size:
            size = len(samples.y)
            require(self.train_size <= size, f"train_size is {self.train_size}, but {self.title} has {size} samples")
            samples = samples.select(torch.randperm(size, generator=generator)[: self.train_size].sort().values)
        samples, stated = self.noise.plant(samples, classes)
        samples, self.reviewed = self.reviews.apply(samples, classes)
        stated = None if self.review else stated
        if samples.true is not None:
            known = samples.true != UNKNOWN
            realised = confusion(samples.true[known], samples.y[known], count)
            self.truth = Truth(samples.true, realised if stated is None else stated)
        order = torch.randperm(len(samples.y), generator=generator)
        held_out = round(self.val_share * len(order))
        require(len(order) - held_out >= 2, f"{self.title} leaves fewer than two samples to train on")
        self.val_ids, self.train_ids = order[:held_out].sort().values, order[held_out:].sort().values
        self.train, self.given = samples, samples.y
        self.trusted = self._trusted(generator) if self.trusted_count else None

    def _trusted(self, generator: torch.Generator) -> Samples:
        """From the data set's own trusted samples, or else from the training samples with their true labels."""
        assert self.source
        if self.source.trusted:
            samples, _ = self.reviews.apply(self.source.trusted, self.source.classes, "trusted")
            rows = torch.arange(len(samples.y))
        elif (true := self.train.true) is not None:
            samples, rows = replace(self.train, y=true), self.train_ids[true[self.train_ids] != UNKNOWN]
        else:
            raise InputError(f"trusted is {self.trusted_count}, but {self.title} has no true labels")
        require(self.trusted_count <= len(rows), f"trusted is {self.trusted_count}, but {self.title} has {len(rows)}")
        return samples.select(rows[torch.randperm(len(rows), generator=generator)[: self.trusted_count]])

    @property
    def info(self) -> Info:
        rows = self.train_ids[:: math.ceil(len(self.train_ids) * math.prod(self.train.x.shape) / STATISTICS_VALUES)]
        x = as_input(self.train.x.take(rows))
        std, mean = torch.std_mean(x, dim=(0, 2, 3) if x.ndim == 4 else 0)
        std = torch.where(std > 1e-6 * mean.abs(), std, 1)
        encoder = (self.encoder.name, self.encoder.size) if self.encoder else (None, None)
        return Info(self.classes, self.train.x.shape, mean.tolist(), std.tolist(), *encoder, self.whole)

    def known_transition(self) -> Tensor:
        if self.truth is None:
            raise InputError(f"{self.title} has no known transition matrix: let it be estimated, or give one")
        return self.truth.transition

    def fingerprint(self) -> dict[str, str]:
        return {
            "classes": "\n".join(self.classes),
            "inputs": self.train.x.digest(),
            "labels": digest(self.given),
            "validation split": digest(self.val_ids),
            "trusted samples": self.trusted.x.digest() + digest(self.trusted.y) if self.trusted else "",
        }

    def steps(self, batch_size: int) -> int:
        return self.train_dataloader().shape(batch_size)[0]

    def scan(self, ids: Tensor | None = None) -> ScanLoader:
        return self._scan(self.train, ids)

    def train_dataloader(self) -> TrainLoader:
        """Epochs as the attached method plans them. Any other module gets shuffled batches of 128."""
        module = self.trainer.lightning_module if self.trainer else None
        plan = getattr(module, "plan", lambda: Plan(128, int(torch.randint(2**31, ()))))
        x = self.train.x
        shift = x.margin or min(x.shape[1:], default=0) // 28 if self.shift is None else self.shift
        options = shift, self.flip, self.trusted, self.balanced, self.epoch_size
        return TrainLoader(self.train, self.train_ids, plan, self._place(), *options)

    def val_dataloader(self) -> ScanLoader | list[ScanLoader]:
        return self._scan(self.train, self.val_ids) if len(self.val_ids) else []

    def test_dataloader(self) -> ScanLoader:
        return self._scan(self.test)

    def predict_dataloader(self) -> ScanLoader:
        return self._scan(self.to_predict)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch  # the loaders make it there

    def _scan(self, samples: Samples, ids: Tensor | None = None) -> ScanLoader:
        # A CPU is fastest on batches that stay in its cache, a GPU on large ones.
        values = 2**18 if self._place().device.type == "cpu" else 2**23
        batch_size = min(4096, max(16, values // math.prod(samples.x.shape)))
        ids = torch.arange(len(samples.y)) if ids is None else ids.cpu()
        return ScanLoader(samples, ids, batch_size, self._place())

    def _place(self) -> Place:
        if self.trainer is None:
            return Place(torch.device("cpu"), 0, 1)
        return Place(self.trainer.strategy.root_device, self.trainer.global_rank, self.trainer.world_size)
