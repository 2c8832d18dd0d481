"""Image files as inputs: decoded by worker threads, a few batches ahead of the training step."""

import hashlib
import os
import warnings
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from nlc.backbones.memory import sent
from nlc.data import jpeg
from nlc.data.decoding import WORKERS, Thumbnails, content_keys, decode, upright
from nlc.data.samples import MOST_SKETCHED, Inputs, on_host
from nlc.errors import FileError, require

CACHE_BYTES = 2**31  # a split that is no larger once decoded stays in memory
ZOOM_FROM = 128  # from this side on, cropping is the usual "resize to 256, crop 224"
PICTURE = 448  # the longer side of a picture for people, at most
MOST_FAILED = 0.001  # more unreadable files than this share mean a broken copy or a lost disk
CHUNK = 16  # images in one task of a worker
TAIL = 1024  # bytes at the end of a file, which with its size tell nearly all files apart
Encoded = dict[int, tuple[bytearray, jpeg.Sound]]  # by their position in a batch


class Files(Inputs):
    """Image files under a root. Only their names are held, so a million of them cost about 100 MB."""

    def __init__(
        self, root: Path, names: list[str], shape: list[int], small: Thumbnails | None = None, whole: bool = True
    ) -> None:
        self.root, self.names, self.small = root, names, small or Thumbnails(root)
        self.failed = {}
        self._sound = np.zeros((len(names), len(jpeg.Sound._fields)), np.uint32)
        self._lay_out(shape, whole)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def shape(self) -> list[int]:
        return self._shape

    def decode_as(self, shape: list[int]) -> None:
        if shape != self._shape and len(shape) == 3 and shape[0] in (1, 3):
            self._lay_out(shape, self.stretched)

    def frame(self, whole: bool) -> None:
        if whole != self.stretched:
            self._lay_out(self._shape, whole)

    def _lay_out(self, shape: list[int], whole: bool) -> None:
        self._shape, self.stretched = list(shape), whole
        channels, *sides = shape
        self.margin = min(sides) // 14 if not whole and min(sides) >= ZOOM_FROM else 0
        self._decoded = channels, sides[0] + 2 * self.margin, sides[1] + 2 * self.margin
        self._frame = jpeg.Frame(*self._decoded[1:], whole)
        self._gpu_agrees: bool | None = None  # with the CPU, on the first batch that both could decode
        self._cache: dict[int, np.ndarray] | None = {} if len(self) * np.prod(self._decoded) <= CACHE_BYTES else None

    def select(self, rows: Tensor) -> "Files":
        return Files(self.root, self._named(rows), self.shape, self.small, self.stretched)

    def _named(self, rows: Tensor) -> list[str]:
        return [self.names[row] for row in rows.tolist()]

    def take(self, rows: Tensor) -> Tensor:
        return next(self.fetch([rows], torch.device("cpu")))

    def thumbnails(self, rows: Tensor) -> Tensor:
        return torch.from_numpy(self.small.of(self._named(rows)))

    def show(self, row: int, side: int | None = None) -> Image.Image | None:
        """The whole image in its own proportions, no larger than `side`. None if it cannot be read."""
        try:
            image = upright(self.root / self.names[row], side)
        except FileError:
            return None
        image.thumbnail((side, side) if side else image.size)
        return image

    def pictures(self, rows: Tensor) -> list[Image.Image | None]:
        with ThreadPoolExecutor(WORKERS) as pool:
            return list(pool.map(lambda row: self.show(row, PICTURE), rows.tolist()))

    def digest(self) -> str:
        """Of the names alone: reading every file would take as long as an epoch."""
        return hashlib.sha256("\n".join(self.names).encode(errors="surrogateescape")).hexdigest()

    def keys(self, rows: Tensor) -> list[bytes]:
        return content_keys(self.root, self._named(rows))

    def copies(self, labels: Tensor) -> Tensor:
        if len(self) <= MOST_SKETCHED:
            return super().copies(labels)
        # None is decoded. Only files that end alike are read whole, and each once, however many links lead to it.
        root = str(self.root)
        marks = np.fromiter((_mark(os.path.join(root, name)) for name in self.names), "i8,u8", len(self))  # noqa: PTH118
        files, firsts, of_row = np.unique(marks, return_index=True, return_inverse=True)
        _, kinds, counts = np.unique(files["f0"], return_inverse=True, return_counts=True)
        numbers = np.arange(len(files))
        known: dict[bytes, int] = {}
        for part in torch.from_numpy(np.flatnonzero(counts[kinds] > 1)).split(4096):
            keys = self.keys(torch.from_numpy(firsts)[part])
            numbers[part.tolist()] = [known.setdefault(key, n) for key, n in zip(keys, part.tolist(), strict=True)]
        own = len(files) + np.arange(len(self))
        return torch.from_numpy(np.unique(np.where(marks["f0"] < 0, own, numbers[of_row]), return_inverse=True)[1])

    def has_failed(self, row: int) -> bool:
        return self.names[row] in self.failed

    def _stored(self, batches: Sequence[Tensor], device: torch.device) -> Iterator[Tensor]:
        channels, height, width = self._decoded
        rows = on_host(batches)
        ahead = 2 + 2 * WORKERS * CHUNK // max(1, len(rows[0]))
        pending: deque[tuple[Tensor, Tensor, list[Future[Encoded]]]] = deque()
        suits = self._cache is None and jpeg.has_decoder(device)
        with ThreadPoolExecutor(WORKERS) as pool:
            for batch in rows:
                images = torch.empty(
                    len(batch), height, width, channels, dtype=torch.uint8, pin_memory=device.type == "cuda"
                )
                chunks, leave = [*enumerate(batch.tolist())], suits and self._gpu_agrees is not False
                tasks = [
                    pool.submit(self._fill, images.numpy(), chunks[start : start + CHUNK], leave)
                    for start in range(0, len(chunks), CHUNK)
                ]
                pending.append((batch, images, tasks))
                if len(pending) > ahead:
                    yield self._finished(*pending.popleft(), device)
            while pending:
                yield self._finished(*pending.popleft(), device)

    def _fill(self, images: np.ndarray, rows: Iterable[tuple[int, int]], leave: bool) -> Encoded:
        """Decode each row into its position. With `leave`, sound JPEG files are only read, and left to the GPU."""
        cache, left = {} if self._cache is None else self._cache, {}
        for position, row in rows:
            if leave and (encoded := self._encoded(row)):
                left[position] = encoded
                continue
            if row not in cache:
                cache[row] = self._decode(row)
            images[position] = cache[row]
        return left

    def _encoded(self, row: int) -> tuple[bytearray, jpeg.Sound] | None:
        sound = jpeg.Sound(*self._sound[row].tolist())
        with suppress(OSError):
            if sound.length and len(content := (self.root / self.names[row]).read_bytes()) == sound.length:
                return bytearray(content), sound
        return None

    def _finished(self, rows: Tensor, images: Tensor, tasks: list[Future[Encoded]], device: torch.device) -> Tensor:
        left = {position: encoded for task in tasks for position, encoded in task.result().items()}
        if left and self._gpu_agrees:
            with self._else_on_cpu():
                decoded = jpeg.on_gpu([*left.values()], self._frame, device)
                if len(left) == len(images):
                    return decoded
                return sent(images, device).index_copy_(0, sent(torch.tensor([*left]), device), decoded)
        self._fill(images.numpy(), [(position, int(rows[position])) for position in left], leave=False)
        if left and self._gpu_agrees is None:
            with self._else_on_cpu():
                jpeg.compare(jpeg.on_gpu([*left.values()], self._frame, device), images[[*left]])
                self._gpu_agrees = True
        return sent(images, device)

    @contextmanager
    def _else_on_cpu(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            self._gpu_agrees = False
            warnings.warn(f"nvJPEG failed, so the CPU decodes these files ({error})", stacklevel=1)

    def _decode(self, row: int) -> np.ndarray:
        """One damaged file must not end a run of hours, so it counts as black and is listed."""
        name = self.names[row]
        quick = self._decoded[0] == 3 and jpeg.on_cpu(self.root / name, self._frame)
        self._sound[row] = (quick and quick[1]) or 0
        try:
            return quick[0] if quick else decode(self.root / name, *self._decoded, self.stretched)
        except FileError as error:
            self.failed[name] = error.cause
            require(len(self.failed) <= max(1, MOST_FAILED * len(self)), f"{error}; {len(self.failed)} files so far")
            warnings.warn(f"{error}; it counts as a black image", stacklevel=1)
            channels, height, width = self._decoded
            return np.zeros((height, width, channels), dtype=np.uint8)


def _mark(path: str) -> tuple[int, int]:
    """A number for a file's size and last bytes, and its inode. A million `Path`s or file objects take seconds."""
    try:
        file = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            status = os.fstat(file)
            os.lseek(file, max(0, status.st_size - TAIL), os.SEEK_SET)
            return status.st_size % 2**31 << 32 | zlib.crc32(os.read(file, TAIL)), status.st_ino % 2**64
        finally:
            os.close(file)
    except OSError:  # decoding will fail too, and list it
        return -1, 0
