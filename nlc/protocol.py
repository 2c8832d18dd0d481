"""What methods and data know of each other. Neither imports the other."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from nlc.errors import require_one_of

Arithmetic = Literal["int8", "bf16", "fp32"]  # in which an encoder computes
View = Literal["weak", "strong", "harsh"]  # the data's shifts and flips; also RandAugment; also a cut-out square


class Fields(dict[Any, Tensor]):
    """The inputs of a batch that has several, such as tokens and their mask. They are cut and joined like one."""

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice | Tensor):
            return Fields({name: part[key] for name, part in self.items()})
        return super().__getitem__(key)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        if function is not torch.cat or args[1:] or kwargs:
            return NotImplemented
        return cls({name: torch.cat([fields[name] for fields in args[0]]) for name in args[0][0]})

    @property
    def device(self) -> torch.device:
        return next(iter(self.values())).device

    def to(self, device: torch.device | str, **options: Any) -> "Fields":
        return Fields({name: part.to(device, **options) for name, part in self.items()})

    def as_given(self) -> dict[str, Tensor] | tuple[Tensor, ...]:
        """As the user's collate_fn made them."""
        return tuple(self.values()) if 0 in self else dict(self)


class Batch(NamedTuple):
    """Samples with their given labels. True labels enter only the batches of the test split."""

    x: Tensor  # float images (B, C, H, W), in [0, 1] if they were bytes, feature vectors (B, d), or the user's own
    y: Tensor
    ids: Tensor  # positions in the split; training samples and those held out from them share one numbering


@dataclass(frozen=True)
class Votes:
    """The labels of several annotators. Each tensor has an entry for each vote."""

    samples: Tensor
    by: Tensor
    labels: Tensor
    names: list[str]  # of the annotators


@dataclass(frozen=True)
class Draw:
    """One batch that a method wants at every step."""

    subset: Tensor | None = None  # the ids to draw from; None for all that are trained on
    view: View | tuple[View, ...] = "weak"  # with several, `x` holds the whole batch once for each, in turn
    share: float = 1.0  # of the batch size
    trusted: bool = False  # draw from the trusted samples, which have true labels and their own ids
    strength: float = 1.0  # the share of the batch that gets more than the weak view

    def __post_init__(self) -> None:
        for view in self.views:
            require_one_of(View, view=view)

    @property
    def views(self) -> tuple[View, ...]:
        return (self.view,) if isinstance(self.view, str) else self.view


@dataclass(frozen=True)
class Plan:
    """The batches that a method wants in the coming epoch."""

    batch_size: int  # per rank
    seed: int  # the same on all ranks
    draws: tuple[Draw, ...] = (Draw(),)


@dataclass(frozen=True)
class Info:
    """All that it takes to build a network for a data set."""

    classes: list[str]
    shape: list[int]  # (C, H, W) or (d,); empty for other inputs, such as tokens, which need the user's network
    mean: list[float]  # per channel or feature
    std: list[float]
    encoder: str | None = None  # the frozen backbone that made images into the feature vectors of `shape`
    encoder_size: int | None = None
    whole: bool = False  # whether image files are resized whole, or else cut to their middle
    prepared: bool = False  # the inputs come from the user's own pipeline, as their own network takes them
    encoder_views: bool = False  # whether the features also hold the means of two of the encoder's blocks
    encoder_arithmetic: Arithmetic = "fp32"
    columns: list[dict[str, Any]] = field(default_factory=list)  # how those of a table became features


class Data(Protocol):
    """The part of a DataModule that methods may use."""

    trusted_count: int
    balanced: bool  # whether all given classes are drawn equally often
    batch_size: int | None  # of the user's own loader

    @property
    def title(self) -> str:
        """For messages."""

    @property
    def classes(self) -> list[str]: ...

    @property
    def given(self) -> Tensor:
        """The labels of all training samples, those held out included."""

    @property
    def unreviewed(self) -> Tensor:
        """The same as they were before a review of single samples."""

    @property
    def reviewed(self) -> Tensor:
        """For each training sample, whether a person has confirmed its label."""

    @property
    def votes(self) -> Votes | None:
        """On the training samples, if several annotators labelled them. `given` is then the majority's."""

    @property
    def groups(self) -> Tensor:
        """A number from 0 up for each training sample. Copies share one, as do the members of a user's group."""

    @property
    def oddness(self) -> Tensor:
        """For each training sample, by how many deviations it is less like a picture than the others."""

    @property
    def train_ids(self) -> Tensor:
        """The samples that are trained on."""

    @property
    def val_ids(self) -> Tensor:
        """The training samples that are held out for validation."""

    @property
    def val_apart(self) -> bool:
        """Whether validation has samples of its own instead, with their own ids and with labels that may be clean."""

    @property
    def shape(self) -> list[int]:
        """Of the samples that the running command uses."""

    @property
    def info(self) -> Info:
        """Of the training samples."""

    def decode_as(self, shape: list[int], unless_chosen: bool = False) -> None:
        """Give image files this shape. Arrays keep theirs."""

    def frame(self, info: Info) -> None:
        """Frame image files, take the encoder's views and read a table's columns as for this model."""

    def embed_as(self, encoder: str, size: int | None) -> None:
        """Turn images into the features of this backbone. Feature vectors stay as they are."""

    def level(self) -> float:
        """The root mean square of some inputs of the running command, as the network gets them."""

    def example(self) -> Any:
        """The `x` of a small batch of the running command, on the CPU."""

    def validation(self) -> Iterable[Batch]:
        """This rank's share of the validation samples."""

    def scan(self, ids: Tensor | None = None) -> Iterable[Batch]:
        """This rank's share of the training samples, without augmentation."""

    def steps(self, batch_size: int) -> int:
        """The number of batches in an epoch."""

    def dropped_vectors(self) -> tuple[Tensor, Tensor] | None:
        """The feature vectors that a review dropped and their old labels, less the copies of kept ones."""

    def known_transition(self) -> Tensor:
        """The true matrix, for a user who asked for it."""

    def fingerprint(self) -> dict[str, str]:
        """A digest of each part of the training data, by name."""

    def held_out(self) -> dict[str, Any]:
        """What a method keeps as `origin["held_out"]`, by which `validate` finds the run's own samples."""

    def resume(self, origin: Mapping[str, Any]) -> None:
        """Take the split of the run with this fingerprint and `held_out`, or refuse. It may change `train_ids`."""


def derive_seed(*parts: int) -> int:
    """A seed for an independent stream, such as that of one epoch on one rank."""
    return int(np.random.SeedSequence([len(parts), *parts]).generate_state(1)[0])
