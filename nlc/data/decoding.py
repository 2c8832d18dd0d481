"""An image file as pixels, and from one pass over all files: a thumbnail, its measures, and whether it can be read."""

import hashlib
import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from nlc.data import faults
from nlc.data.cache import CHUNK, Cache, shares
from nlc.data.samples import THUMBNAIL
from nlc.errors import FileError, reading, require

WORKERS = min(16, os.cpu_count() or 1)
LOT = 256  # files that one rank inspects at a time
PIXELS = 3 * THUMBNAIL**2
UNREADABLE = bytes(PIXELS) + np.full(len(faults.MEASURES), np.nan, np.float32).tobytes()


def upright(path: Path, side: int | None = None) -> Image.Image:
    """The image as a person sees it, in RGB and on white. A JPEG decodes smaller, and faster, if `side` is enough."""
    with reading(path, "an image"), Image.open(path) as file:
        size = file.size
        file.draft(None, (side, side) if side else None)
        ImageOps.exif_transpose(file, in_place=True)
        image: Image.Image = file
        if image.mode.startswith("I;16") or (image.mode, file.format) == ("I", "PPM"):
            deep = np.asarray(image)  # Pillow would clip 16 bits to 8, not scale them
            require(not 0 < deep.max() < 2**12, "it uses at most 12 of its 16 bits, and would look black: rescale it")
            image = Image.fromarray((deep // 257).astype(np.uint8))
        require(image.mode not in ("F", "I"), "its 32-bit pixels have no fixed range: save it with 8 or 16 bits")
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        image = image.convert("RGB")
        image.info["stored size"] = size
        return image


def decode(path: Path, channels: int, height: int, width: int, whole: bool = True) -> np.ndarray:
    """The whole image stretched to this shape, or else the middle that fills it, as bytes (H, W, C)."""
    image = upright(path, max(height, width))
    image = image.convert("L") if channels == 1 else image
    resize = Image.Image.resize if whole else ImageOps.fit
    return np.asarray(resize(image, (width, height), Image.Resampling.BILINEAR)).reshape(height, width, -1)


def inspected(path: Path) -> bytes:
    """The pixels of a thumbnail, and then the measures by which faults are found."""
    image = upright(path, faults.SIDE)
    small = np.asarray(image.resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BILINEAR))
    grey = image.convert("L").resize([min(side, faults.SIDE) for side in image.size], Image.Resampling.BOX)
    tones, sharpness = faults.tones(small[None])[0] / 255, faults.sharpness(np.asarray(grey, np.float32)[None] / 255)
    return small.tobytes() + np.array([*image.info["stored size"], *tones, *sharpness], np.float32).tobytes()


def content_keys(root: Path, names: Sequence[str]) -> list[bytes]:
    """A digest of each file, or nothing for one that cannot be opened."""

    def key(name: str) -> bytes:
        try:
            return hashlib.sha256((root / name).read_bytes()).digest()
        except OSError:  # decoding will fail too, and say why
            return b""

    size = math.ceil(len(names) / WORKERS) or 1  # a task for each file would cost more than its digest
    with ThreadPoolExecutor(WORKERS) as pool:
        lots = pool.map(lambda start: [*map(key, names[start : start + size])], range(0, len(names), size))
        return list(chain.from_iterable(lots))


@dataclass
class Thumbnails:
    """Of the files under a root. Each is decoded once in a run, and with a cache folder once and for all."""

    root: Path
    cache: Path | None = None
    kept: dict[str, bytes] = field(default_factory=dict, repr=False)
    causes: dict[str, str] = field(default_factory=dict, repr=False)

    def unreadable(self, names: Sequence[str], rank: int = 0, ranks: int = 1) -> dict[str, str]:
        """The files that do not decode, each with the cause. Ranks share the work through the cache."""
        for lot in chain(*shares(math.ceil(len(names) / LOT), rank, ranks)):
            self.kept |= self._load(names[lot * LOT : (lot + 1) * LOT])
        return {name: self.causes[name] for name in names if name in self.causes}

    def of(self, names: Sequence[str]) -> np.ndarray:
        """Bytes (N, H, W, 3), black for a file that does not decode."""
        return self._joined(names, slice(PIXELS), np.uint8).reshape(-1, THUMBNAIL, THUMBNAIL, 3)

    def measures(self, names: Sequence[str]) -> np.ndarray:
        """A row of `faults.MEASURES` for each file, which is NaN if it does not decode."""
        chunks = (names[start : start + CHUNK] for start in range(0, len(names), CHUNK))
        found = [self._joined(chunk, slice(PIXELS, None), np.float32) for chunk in chunks]
        return np.concatenate(found).reshape(len(names), -1)

    def _joined(self, names: Sequence[str], part: slice, dtype: type) -> np.ndarray:
        found = self._load([name for name in names if name not in self.kept])
        joined = bytearray().join((self.kept.get(name) or found.get(name, UNREADABLE))[part] for name in names)
        return np.frombuffer(joined, dtype)

    @cached_property
    def _store(self) -> Cache | None:
        return Cache(self.cache / f"thumbnails-{THUMBNAIL}") if self.cache else None

    def _load(self, names: Sequence[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        if not names:
            return found
        if self._store:
            keys = dict(zip(names, content_keys(self.root, names), strict=True))
            known = self._store.get(keys.values())
            found = {name: known[key] for name, key in keys.items() if key in known}
        missing = [name for name in names if name not in found]
        with ThreadPoolExecutor(WORKERS) as pool:
            fresh = {name: made for name, made in zip(missing, pool.map(self._make, missing), strict=True) if made}
        if self._store:
            self._store.put((keys[name], pixels) for name, pixels in fresh.items())
        return found | fresh

    def _make(self, name: str) -> bytes | None:
        try:
            return inspected(self.root / name)
        except FileError as error:
            self.causes[name] = error.cause
            return None
