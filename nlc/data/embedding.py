"""Images as the features of a frozen pretrained backbone, computed once and kept in a cache."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from tqdm import tqdm

from nlc.backbones import Network, encoder_network
from nlc.data.cache import CHUNK, Cache, opened
from nlc.data.loaders import Place
from nlc.data.samples import Inputs, as_input
from nlc.errors import require
from nlc.training.hardware import has_fast_bf16

BATCH = {"cpu": 32, "cuda": 256}


@dataclass
class Encoder:
    """A pretrained backbone at one image size. It is loaded once, and only if the cache lacks an image."""

    name: str
    size: int
    views: bool
    cache: Path
    place: Callable[[], Place]

    @cached_property
    def network(self) -> Network:
        with torch.random.fork_rng(devices=[]):  # or a run would depend on what the cache holds
            return encoder_network(self.name, self.size, self.views)

    def embed(self, images: Inputs) -> Tensor:
        """The features (N, d) in 16 bits. The cache knows an image by its content, so moving it costs nothing."""
        require(images.shape[0] in (1, 3), f"{self.name} needs grey or RGB images, not {images.shape[0]} channels")
        images.decode_as([3, self.size, self.size])
        variant = "-whole" * images.stretched + "-views" * self.views
        path = self.cache / f"{self.name.removeprefix('timm/')}-{self.size}{variant}.sqlite"
        chunks = torch.arange(len(images)).split(CHUNK)
        _, rank, ranks = self.place()
        first = rank * len(chunks) // ranks  # each rank starts elsewhere, and then finds the others' work done
        parts: dict[int, Tensor] = {}
        bar = tqdm(desc="embedding", total=len(images), delay=1, disable=rank > 0 or not sys.stderr.isatty())
        with opened(path) as cache, bar:
            for number in (*range(first, len(chunks)), *range(first)):
                parts[number] = self._chunk(images, chunks[number], cache, bar)
        if "network" in vars(self):
            self.network.cpu()  # free the device for training
        return torch.cat([parts[number] for number in range(len(chunks))])

    def _chunk(self, images: Inputs, rows: Tensor, cache: Cache, bar: tqdm) -> Tensor:
        keys = dict(zip(rows.tolist(), images.cache_keys(rows), strict=True))
        found = cache.get(list(keys.values()))
        missing = torch.tensor([row for row, key in keys.items() if key not in found])
        bar.update(len(rows) - len(missing))
        device = self.place().device
        batches = missing.split(BATCH.get(device.type, 32)) if len(missing) else ()
        if batches:
            self.network.to(device).autocast = torch.bfloat16 if has_fast_bf16(device.type) else None
        for batch, stored in zip(batches, images.fetch([b.to(device) for b in batches], device), strict=False):
            fresh = dict(zip(batch.tolist(), map(np.ndarray.tobytes, self._features(stored)), strict=True))
            found |= {keys[row]: value for row, value in fresh.items()}
            # A file that failed to decode stays out, so that the next run lists it too.
            cache.put((keys[row], value) for row, value in fresh.items() if not images.has_failed(row))
            bar.update(len(batch))
        joined = bytearray().join(found[key] for key in keys.values())
        return torch.frombuffer(joined, dtype=torch.float16).view(len(rows), -1)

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
