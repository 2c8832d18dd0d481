"""The DataModule that all data sets share. It holds the options, and leaves the work to `Sets` and `Split`."""

import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from lightning import LightningDataModule
from torch import Tensor

from nlc.backbones.pretrained import QUICK_SIDES, timm_name
from nlc.data import describing, holding_out
from nlc.data.decisions import Decision
from nlc.data.download import ROOT
from nlc.data.groups import find_groups, no_copies
from nlc.data.loaders import Place, TrainLoader
from nlc.data.oddness import oddness
from nlc.data.planting import NAMES, Noise
from nlc.data.preparing import Truth
from nlc.data.presenting import Presentation
from nlc.data.review import Review
from nlc.data.samples import Samples, Source
from nlc.data.scanning import ScanLoader, scan_size
from nlc.data.sets import TEST_SAMPLES, Sets, forget
from nlc.data.split import Split
from nlc.errors import InputError, require, require_one_of
from nlc.protocol import Arithmetic, Batch, Info, Plan, Votes

PATH_OPTIONS = {"root", "path", "images", "human_file", "review", "cache"}  # stored in full, to work from any folder
CACHE = f"{ROOT}/features"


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
        encoder_size: The side of the images that it sees. By default 112 to 224, by their own and the device.
        encoder_arithmetic: In which it computes: int8, bf16 or fp32. By default the quickest that suits it here.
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
    embedding_place: Place | None = None  # while an audit's ranks share the embedding, before there is a Trainer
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
        encoder_arithmetic: Arithmetic | None = None,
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
        self.own_val, self.shift, self.flip = own_val, shift, flip
        self.trusted_count, self.balanced, self.epoch_size = trusted, balanced, epoch_size
        self.cache = Path(cache).expanduser()
        require(encoder_size is None or encoder_size > 0, f"encoder_size must be positive, not {encoder_size}")
        require(not encoder or timm_name(encoder), f"the encoder {encoder!r} is not resnet50 or timm/NAME")
        require_one_of(Arithmetic, encoder_arithmetic=encoder_arithmetic or "fp32")
        require(
            encoder_arithmetic != "int8" or not encoder or timm_name(encoder) in QUICK_SIDES,
            f"{encoder} cannot compute in int8: choose fp32",
        )
        self.form = Presentation(self.cache, self._place, self.whole, encoder, encoder_size, encoder_arithmetic)
        chosen = self.default_classes if classes is None else classes
        options = chosen, train_size, review, split_seed, self.tests_all
        self.sets = Sets(self._announced, partial(getattr, self, "title"), self.form, self.noise, *options)
        self.split = Split(self.sets, partial(getattr, self, "groups"), val_share, trusted)
        self.size: int | None = None  # the side of image files, if the user chose it
        self._side_chosen, self._stage = bool(encoder_size), "fit"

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

    def _announced(self) -> Source:
        source = self.read()
        if source.notes and not self._place().rank:
            print(f"{self.title}: {'; '.join(source.notes)}.", file=sys.stderr)
        if skipped := source.skipped:
            name, cause = skipped[0]
            warnings.warn(f"{self.title}: {len(skipped)} left out, such as {name} ({cause}).", stacklevel=1)
        return source if self.own_val else replace(source, val=None)

    def _read_again(self) -> None:
        """For other options or splits."""
        self.form.splits.clear()
        forget(self.sets)
        forget(self.split)
        for name in ("groups", "oddness"):
            vars(self).pop(name, None)

    # The samples.

    @property
    def source(self) -> Source:
        return self.sets.source

    @property
    def reviews(self) -> Review:
        return self.sets.reviews

    @property
    def decisions(self) -> dict[str, Decision]:
        return self.reviews.decisions

    @property
    def classes(self) -> list[str]:
        return self.sets.classes

    @property
    def train(self) -> Samples:
        return self.sets.training.samples

    @property
    def given(self) -> Tensor:
        return self.train.y

    @property
    def unreviewed(self) -> Tensor:
        return self.given if self.train.unreviewed is None else self.train.unreviewed

    @property
    def reviewed(self) -> Tensor:
        return self.sets.training.reviewed

    @property
    def votes(self) -> Votes | None:
        return None if self.hparams["noise"] or self.noise.open_rate else self.sets.votes  # planted labels are no votes

    @property
    def truth(self) -> Truth | None:
        return self.sets.training.truth

    @property
    def val(self) -> Samples | None:
        return self.sets.val

    @property
    def test(self) -> Samples:
        return self.sets.test

    @property
    def has_test(self) -> bool:
        return self.source.test is not None

    @property
    def to_predict(self) -> Samples:
        return self.sets.to_predict

    @property
    def _used(self) -> Samples:
        """By the running command."""
        if self._stage in ("test", "predict"):
            return self.test if self._stage == "test" else self.to_predict
        return (self._stage == "validate" and self.val) or self.train

    def dropped_vectors(self) -> tuple[Tensor, Tensor] | None:
        dropped = self.sets.training.dropped
        return no_copies(dropped, self.train) if dropped and len(self.train.x.shape) == 1 else None

    def skipped(self) -> dict[str, str]:
        return self.sets.skipped()

    def known_transition(self) -> Tensor:
        if self.truth is None:
            raise InputError(f"{self.title} has no known transition matrix: let it be estimated, or give one")
        return self.truth.transition

    @cached_property
    def groups(self) -> Tensor:
        found = find_groups(self.train)
        return self.trainer.strategy.broadcast(found) if self.trainer else found  # machines may round differently

    @cached_property
    def oddness(self) -> Tensor:
        return oddness(self.train.x)

    # The split, and what a checkpoint keeps of it.

    @property
    def val_apart(self) -> bool:
        return self.val is not None

    @property
    def val_ids(self) -> Tensor:
        return self.split.val_ids

    @property
    def train_ids(self) -> Tensor:
        return self.split.train_ids

    @property
    def trusted(self) -> Samples | None:
        return self.split.trusted

    def fingerprint(self) -> dict[str, str]:
        return self.split.fingerprint()

    def held_out(self) -> dict[str, Any]:
        return self.split.record()

    def resume(self, origin: Mapping[str, Any]) -> None:
        self._recall(origin)
        self.split.resume(origin)

    def _validation_of(self, origin: Mapping[str, Any]) -> tuple[Samples, Tensor]:
        self._recall(origin)
        return self.split.held_out_by(origin)

    def _recall(self, origin: Mapping[str, Any]) -> None:
        """Read the data as that run did. It may not have used the data's own validation split."""
        if self.val_apart and not origin.get("held_out", {}).get("apart"):
            self.own_val = self.hparams["own_val"] = False
            self._read_again()

    def _is_new_to(self, origin: Mapping[str, Any] | None) -> bool:
        """Whether these are not the training samples of a run, where they were or moved elsewhere."""
        if not origin or origin["data"]["init_args"].get("path") == str(self.hparams.get("path")):
            return False
        trained = origin.get("held_out", {}).get("trained")
        return trained is None or holding_out.share_found(trained.cpu(), self.test.x) < 0.5

    # The inputs.

    @property
    def shape(self) -> list[int]:
        return self._used.x.shape

    @property
    def info(self) -> Info:
        mean, std = describing.statistics(self.train.x, self.train_ids)
        form, shape = self.form, self.train.x.shape
        encoder, size = (form.backbone, form.side) if form.encoder else (None, None)
        prepared, arithmetic = self.prepared and not encoder, form.arithmetic or "fp32"
        return Info(self.classes, shape, mean, std, encoder, size, form.whole, prepared, form.views, arithmetic)

    def level(self) -> float:
        return describing.level(self._used.x)

    def example(self) -> Any:
        return self._used.x.example()

    def decode_as(self, shape: list[int], unless_chosen: bool = False) -> None:
        if not (unless_chosen and self.size):
            self.form.change(shape=shape)

    def frame(self, info: Info) -> None:
        """The defaults for an encoder depend on the machine, so the options keep what they came to."""
        side = self.form.side if self._side_chosen else info.encoder_size
        self.form.change(whole=info.whole, views=info.encoder_views, side=side, arithmetic=info.encoder_arithmetic)
        if info.encoder and self.hparams["encoder"]:
            self.hparams.update(encoder_size=side, encoder_arithmetic=info.encoder_arithmetic)

    def embed_as(self, encoder: str, size: int | None) -> None:
        self.form.change(backbone=encoder, side=size)

    # The loaders.

    def steps(self, batch_size: int) -> int:
        return self.train_dataloader().shape(batch_size)[0]

    def scan(self, ids: Tensor | None = None) -> ScanLoader:
        return self._scan(self.train, ids)

    def validation(self) -> Iterable[Batch]:
        return self._scan(*self.split.held_out)

    def train_dataloader(self) -> TrainLoader:
        """Epochs as the attached method plans them. Any other module gets shuffled batches of 128."""
        plan = self._of_module("plan") or (lambda: Plan(128, int(torch.randint(2**31, ()))))
        x = self.train.x
        shift = x.margin or min(x.shape[1:], default=0) // 28 if self.shift is None else self.shift
        options = shift, self.flip, self.trusted, self.balanced, self.epoch_size
        return TrainLoader(self.train, self.train_ids, plan, self._place(), *options)

    def val_dataloader(self) -> ScanLoader | list[ScanLoader]:
        origin = self._stage == "validate" and self._of_module("origin")
        samples, rows = self._validation_of(origin) if origin else self.split.held_out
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
        if self.embedding_place or self.trainer is None:
            return self.embedding_place or Place(torch.device("cpu"), 0, 1)
        return Place(self.trainer.strategy.root_device, self.trainer.global_rank, self.trainer.world_size)
