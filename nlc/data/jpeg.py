"""The usual JPEG file by the fastest way: libjpeg-turbo and torch's resize on the CPU, and nvJPEG on a GPU.

Whatever is unusual about a file, such as CMYK or any damage, leaves it to Pillow.
"""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import simplejpeg
import torch
from PIL import ExifTags, Image, ImageOps
from torch import Tensor
from torch.nn import functional as F

START = b"\xff\xd8\xff"
# For each EXIF orientation, the axes to mirror, after those from 5 on have swapped rows and columns.
MIRRORED = {2: [1], 3: [0, 1], 4: [0], 6: [1], 7: [0, 1], 8: [0]}
SWAPPED = (5, 6, 7, 8)
NVJPEG_KINDS = {("YCbCr", "444"), ("YCbCr", "422"), ("YCbCr", "420"), ("Gray", "Gray")}
MOST_PIXELS = 2**26  # that nvJPEG decodes in one call
MOST_GAP = 3  # of 255, as the mean over an image. Decoders smooth the edges of colours differently


class Frame(NamedTuple):
    """The whole image stretched to this size, or else the middle that fills it."""

    height: int
    width: int
    whole: bool

    def before(self, orientation: int) -> "Frame":
        """For the image as it is stored."""
        return Frame(self.width, self.height, self.whole) if orientation in SWAPPED else self


class Sound(NamedTuple):
    """A file that the CPU has decoded without a fault, and that nvJPEG's hardware takes. nvJPEG overlooks damage."""

    length: int
    pixels: int
    orientation: int


def on_cpu(path: Path, frame: Frame) -> tuple[np.ndarray, Sound | None] | None:
    """Bytes (H, W, 3), at most one step of 255 from Pillow's. None for any other file."""
    try:
        with path.open("rb") as file:
            if file.read(len(START)) != START:
                return None
            content = START + file.read()
        *_, colours, sampling = simplejpeg.decode_jpeg_header(content)
        if colours not in ("YCbCr", "Gray"):
            return None
        with Image.open(io.BytesIO(content), formats=["JPEG"]) as header:
            size, orientation = header.size, header.getexif().get(ExifTags.Base.Orientation)
            header.draft(None, (max(frame[:2]),) * 2)
        width, height = (0, 0) if header.size == size else header.size
        pixels = simplejpeg.decode_jpeg(content, min_height=height, min_width=width, strict=True)
    except Exception:  # Pillow will say what is wrong, if anything
        return None
    orientation = int(orientation or 0) if orientation in range(9) else 0
    usual = (colours, sampling) in NVJPEG_KINDS and not header.info.get("progressive")
    image = _turned(_resized(pixels, frame.before(orientation)), orientation).numpy()
    return image, Sound(len(content), size[0] * size[1], orientation) if usual else None


def _resized(pixels: np.ndarray, frame: Frame) -> Tensor:
    if not frame.whole:  # its edges lie between pixels, which torch cannot do
        middle = ImageOps.fit(Image.fromarray(pixels), (frame.width, frame.height), Image.Resampling.BILINEAR)
        return torch.from_numpy(np.array(middle))
    batch = torch.from_numpy(pixels)[None].permute(0, 3, 1, 2)  # channels-last bytes have a kernel of their own
    return F.interpolate(batch, frame[:2], mode="bilinear", antialias=True)[0].permute(1, 2, 0)


def _turned(image: Tensor, orientation: int) -> Tensor:
    image = image.transpose(0, 1) if orientation in SWAPPED else image
    return image.flip(MIRRORED[orientation]) if orientation in MIRRORED else image


@cache
def has_decoder(device: torch.device) -> bool:
    """Whether this is a GPU with JPEG hardware. On others nvJPEG works on one core, and our threads on all."""
    if device.type != "cuda" or not torch.version.cuda:
        return False
    import torchvision.io  # takes a second

    capability = torch.cuda.get_device_capability(device)
    return hasattr(torchvision.io, "decode_jpeg") and (capability == (8, 0) or capability >= (8, 9))


def on_gpu(files: Sequence[tuple[bytearray, Sound]], frame: Frame, device: torch.device) -> Tensor:
    """Bytes (N, H, W, 3) on the device. Training's queued steps go on meanwhile."""
    count = max(1, MOST_PIXELS // max(sound.pixels for _, sound in files))
    made: list[Tensor] = []
    with _aside(device, made):
        images = torch.empty(len(files), frame.height, frame.width, 3, device=device)
        for start in range(0, len(files), count):
            contents, sounds = zip(*files[start : start + count], strict=True)
            for number, (pixels, sound) in enumerate(zip(_decoded(contents, device), sounds, strict=True), start):
                images[number] = _turned(_resampled(pixels, frame.before(sound.orientation)), sound.orientation)
        made.append(images.round_().byte())
    return made[0]


def compare(of_gpu: Tensor, of_cpu: Tensor) -> None:
    gap = float((of_gpu.cpu().float() - of_cpu).abs_().mean((1, 2, 3)).max())
    if gap > MOST_GAP:
        raise RuntimeError(f"its pixels differ from the CPU's by {gap:.1f} of 255 on average in one image")


@cache
def _stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device, priority=-1)


@contextmanager
def _aside(device: torch.device, results: list[Tensor]) -> Iterator[None]:
    """Work on a stream of our own, and hand the results over to the caller's."""
    with torch.cuda.stream(_stream(device)), torch.autocast("cuda", enabled=False):
        yield
    (caller := torch.cuda.current_stream(device)).wait_stream(_stream(device))
    for result in results:
        result.record_stream(caller)


def _decoded(contents: Sequence[bytearray], device: torch.device) -> list[Tensor]:
    from torchvision.io import ImageReadMode, decode_jpeg

    # The hardware does not wait for the stream, and would overwrite freed memory that queued kernels still read.
    _stream(device).synchronize()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return decode_jpeg([torch.frombuffer(each, dtype=torch.uint8) for each in contents], ImageReadMode.RGB, device)


def _resampled(pixels: Tensor, frame: Frame) -> Tensor:
    """From bytes (3, H, W) to floats (H, W, 3), as Pillow would."""
    _, height, width = pixels.shape
    zoom = min(height / frame.height, width / frame.width)
    spans = (height, width) if frame.whole else (zoom * frame.height, zoom * frame.width)
    down = _weights(height, spans[0], frame.height, pixels.device)
    across = _weights(width, spans[1], frame.width, pixels.device)
    return (down @ (pixels.float() @ across.T)).permute(1, 2, 0)


@lru_cache(128)
def _weights(length: int, span: float, side: int, device: torch.device) -> Tensor:
    """The share (side, length) of each old pixel in each new one, when the middle `span` of them is resized."""
    step = span / side
    first = (length - span + step - 1) / 2
    centres = torch.linspace(first, first + span - step, side, device=device)
    weights = (max(step, 1) - (torch.arange(length, device=device) - centres[:, None]).abs_()).clamp_min_(0)
    return weights / weights.sum(1, keepdim=True)
