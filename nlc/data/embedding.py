"""Images as the features of a frozen pretrained backbone, computed once and kept in a cache."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from tqdm import tqdm

from nlc.backbones import Network, encoder_network
from nlc.backbones.memory import batch_size
from nlc.data.cache import Cache, shares
from nlc.data.loaders import Place
from nlc.data.samples import Inputs, as_input
from nlc.errors import require
from nlc.protocol import Arithmetic
from nlc.training.hardware import has_fast_bf16, keep_freed_memory

LOT, DEVICE_LOT = 64, 2048  # images that are one rank's work at a time, and go into the cache together
THREAD_BATCH, DEVICE_BATCH = 8, 256  # more images are no quicker


@dataclass
class Encoder:
    """A pretrained backbone at one image size. It is loaded once, and only if the cache lacks an image."""

    name: str
    size: int
    views: bool
    arithmetic: Arithmetic
    cache: Path
    place: Callable[[], Place]

    @cached_property
    def network(self) -> Network:
        keep_freed_memory()
        # A run must not depend on what the cache holds, and weights made in a test could not be moved after it.
        with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
            return encoder_network(self.name, self.size, self.views, self.arithmetic)

    def embed(self, images: Inputs) -> Tensor:
        """The features (N, d) in 16 bits. The cache knows an image by its content, so moving it costs nothing."""
        features = None
        for rows, lot in self.lots(images):
            features = lot.new_empty(len(images), lot.shape[1]) if features is None else features
            features[rows] = lot
        assert features is not None
        return features

    def lots(self, images: Inputs, own_only: bool = False) -> Iterator[tuple[Tensor, Tensor]]:
        """Rows with their features: this rank's share, and then the rest, which the others may have cached by then."""
        require(images.shape[0] in (1, 3), f"{self.name} needs grey or RGB images, not {images.shape[0]} channels")
        images.decode_as([3, self.size, self.size])
        device, rank, ranks = self.place()
        stem = f"{self.name.removeprefix('timm/')}-{self.size}{'-whole' * images.stretched}{'-views' * self.views}"
        cache = Cache(*(self.cache / f"{stem}-{kind}" for kind in (self._arithmetic_on(device), self.arithmetic)))
        lots = torch.arange(len(images)).split(LOT if device.type == "cpu" else DEVICE_LOT)
        own, others = shares(len(lots), rank, ranks)
        with tqdm(desc="embedding", total=len(images), delay=1, disable=rank > 0 or not sys.stderr.isatty()) as bar:
            for number in own if own_only else (*own, *others):
                yield lots[number], self._lot(images, lots[number], cache)
                bar.update(len(lots[number]))
        if "network" in vars(self):
            self.network.cpu()  # free the device for training

    def _arithmetic_on(self, device: torch.device) -> Arithmetic:
        """A device that would have to emulate bf16 computes what that is a rounding of."""
        return "fp32" if self.arithmetic == "bf16" and not has_fast_bf16(device.type) else self.arithmetic

    def _lot(self, images: Inputs, rows: Tensor, cache: Cache) -> Tensor:
        keys = dict(zip(rows.tolist(), images.cache_keys(rows), strict=True))
        found = cache.get(keys.values())
        if missing := [row for row, key in keys.items() if key not in found]:
            fresh = dict(zip(missing, self._computed(images, torch.tensor(missing)), strict=True))
            found |= {keys[row]: value for row, value in fresh.items()}
            # A file that failed to decode stays out, so that the next run lists it too.
            cache.put((keys[row], value) for row, value in fresh.items() if not images.has_failed(row))
        joined = bytearray().join(found[key] for key in keys.values())
        return torch.frombuffer(joined, dtype=torch.float16).view(len(rows), -1)

    def _computed(self, images: Inputs, rows: Tensor) -> list[bytes]:
        device = self.place().device
        self.network.to(device).autocast = torch.bfloat16 if self._arithmetic_on(device) == "bf16" else None
        batches = rows.to(device).split(self._batch_size)
        return [row.tobytes() for stored in images.fetch(batches, device) for row in self._features(stored)]

    @cached_property
    def _batch_size(self) -> int:
        if (device := self.place().device).type == "cpu":
            return THREAD_BATCH * torch.get_num_threads()
        example = torch.zeros(2, 3, self.size, self.size, device=device)
        return min(DEVICE_BATCH, batch_size(self.network.features, example, device))

    @torch.no_grad()
    def _features(self, stored: Tensor) -> np.ndarray:
        require(
            not stored.is_floating_point() or (stored.min() >= 0 and stored.max() <= 1),
            f"{self.name} needs pixel values from 0 to 1, or whole numbers up to 255: undo their scaling",
        )
        return self.network.features(as_input(stored)).half().cpu().numpy()


class Embedded(Inputs):
    """The features of some images, computed when first used. People still get to see the images."""

    def __init__(self, images: Inputs, encoder: Encoder) -> None:
        self.images, self.encoder, self.failed = images, encoder, images.failed

    @cached_property
    def array(self) -> Tensor:  # type: ignore[override]
        return self.encoder.embed(self.images)

    def __len__(self) -> int:
        return len(self.images)

    def select(self, rows: Tensor) -> "Embedded":
        return Embedded(self.images.select(rows), self.encoder)

    def frame(self, whole: bool) -> None:
        stretched = self.images.stretched
        self.images.frame(whole)
        if self.images.stretched != stretched:
            vars(self).pop("array", None)

    def keys(self, rows: Tensor) -> list[bytes]:
        return self.images.keys(rows)

    def thumbnails(self, rows: Tensor) -> Tensor:
        return self.images.thumbnails(rows)

    def pictures(self, rows: Tensor) -> list[Image.Image | None]:
        return self.images.pictures(rows)

    def show(self, row: int, side: int | None = None) -> Image.Image | str | dict[str, object] | None:
        return self.images.show(row, side)

    def digest(self) -> str:
        return f"{self.images.digest()} {self.encoder.name} {self.encoder.size}"
