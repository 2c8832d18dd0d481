"""How much two images differ once they are aligned, whatever their brightness, contrast and colour."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from nlc.similarity.scaling import parts

SIDE = 32
BORDER = 2  # pixels that are not compared, since another crop has other ones there
BLURS = (3.0, 2.0, 2.0, 1.0, 1.0)  # one step of the alignment at each, from coarse to fine
DETAIL = (0.7, 1.4)  # the fine detail is the difference between these blurs
OUTLINE = (2.0, 6.0)  # likewise the outline, which survives a small shift
ALIKE = 0.6  # images whose outlines correlate less are not worth aligning
MOST_MOVED = 0.2  # each image is shifted by up to this share of half its side, and stretched by as much
AXIS = torch.linspace(-1, 1, SIDE)


class Pixels:
    """Small grey copies of the images of a set, each fetched when first needed."""

    def __init__(self, fetch: Callable[[Tensor], Tensor], count: int) -> None:
        self.fetch, self.fetched = fetch, torch.zeros(count, dtype=torch.bool)
        self.grey = torch.empty(count, SIDE, SIDE, dtype=torch.uint8)

    def mismatch(self, pairs: Tensor, quick: bool = False) -> Tensor:
        """For each pair of rows, 1 minus the correlation of their fine detail, up to 1.

        With `quick`, pairs of unlike outline get 1 unseen. That leaves time to try mirror images too.
        """
        needed = pairs.unique()
        for rows in needed[~self.fetched[needed]].split(256):
            if len(rows):
                self.grey[rows], self.fetched[rows] = _grey(self.fetch(rows)), True
        compare = _quick_mismatch if quick else _mismatch
        return torch.cat([compare(*self.grey[part.T].float()) for part in parts(pairs, 4 * SIDE**2)])


def _mismatch(first: Tensor, second: Tensor) -> Tensor:
    return _unlikeness(*(_band(image, *DETAIL) for image in _aligned(first, second)))


def _quick_mismatch(first: Tensor, second: Tensor) -> Tensor:
    outline, other = _band(first, *OUTLINE), _band(second, *OUTLINE)
    result = torch.ones(len(first))
    for turned, its_outline in ((second, other), (second.flip(2), other.flip(2))):
        alike = _unlikeness(outline, its_outline) < 1 - ALIKE
        result[alike] = result[alike].minimum(_mismatch(first[alike], turned[alike]))
    return result


def _grey(images: Tensor) -> Tensor:
    """Images with or without an axis of channels, first or last, as bytes (n, SIDE, SIDE) of full contrast."""
    images = images.float()
    if images.ndim == 4:
        images = images.mean(1 if images.shape[1] < images.shape[3] else 3)
    images = F.interpolate(images[:, None], (SIDE, SIDE), mode="bilinear", antialias=True)[:, 0]
    images = images - images.amin((1, 2), keepdim=True)
    return (255 * images / images.amax((1, 2), keepdim=True).clamp_min(1e-12)).round().byte()


def _aligned(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Both images, shifted and stretched to meet halfway, by the Gauss-Newton steps of Lucas and Kanade (1981)."""
    moves = torch.zeros(len(first), 4)
    for blur in BLURS:
        one, other = _band(_moved(first, -moves), blur, 3 * blur), _band(_moved(second, moves), blur, 3 * blur)
        down, across = torch.gradient(one + other, dim=(1, 2), spacing=2 / (SIDE - 1))
        inner = AXIS[BORDER:-BORDER]
        slopes = torch.stack([across * inner, across, down * inner[:, None], down], 1).flatten(2)
        step = torch.linalg.solve(
            slopes @ slopes.mT + 1e-3 * torch.eye(4), slopes @ (one - other).flatten(1)[..., None]
        )
        moves = (moves + step[..., 0]).clamp(-MOST_MOVED, MOST_MOVED)
    return _moved(first, -moves), _moved(second, moves)


def _moved(images: Tensor, moves: Tensor) -> Tensor:
    """Each image under its own stretch and shift across, and stretch and shift down."""
    places = (AXIS * (1 + moves[:, ::2, None]) + moves[:, 1::2, None]).clamp(-1, 1)
    across, down = (places[..., None] - AXIS).abs_().mul_(-(SIDE - 1) / 2).add_(1).relu_().unbind(1)
    return down @ images @ across.mT


def _band(images: Tensor, fine: float, coarse: float) -> Tensor:
    """What lies between two blurs, without the border, at mean 0 and length 1. A blank image stays at 0."""
    band = _blur(fine) @ images @ _blur(fine).T - _blur(coarse) @ images @ _blur(coarse).T
    band -= band.mean((1, 2), keepdim=True)
    return band / torch.linalg.vector_norm(band, dim=(1, 2), keepdim=True).clamp_min(1)


@cache
def _blur(width: float) -> Tensor:
    steps = torch.arange(SIDE)
    weights = (-(((steps[BORDER:-BORDER, None] - steps) / width) ** 2) / 2).softmax(1)
    return weights * (weights > 1e-6)  # smaller ones only make denormal numbers, which are slow


def _unlikeness(first: Tensor, second: Tensor) -> Tensor:
    return (1 - (first * second).sum((1, 2))).clamp(0, 1)
