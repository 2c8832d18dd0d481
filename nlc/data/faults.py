"""Images that are blank, too dark or bright, blurred, tiny or of odd shape, judged against their own set."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from nlc.data.samples import THUMBNAIL

MEASURES = ("width", "height", "darkest", "brightest", "contrast", "sharpness")
SIDE = 128  # at most, at which sharpness is measured: finer blur is lost on a network too
TAIL = 0.003  # the share of pixels that may be darker than `darkest`, or brighter than `brightest`
REACH = 4  # pixels over which a sharp edge changes no more than over one
FEWEST = 8  # samples, for a class to set its own standard


class Rule(NamedTuple):
    """A value is a fault if it is below the limit, and also far below what is usual."""

    limit: float
    share: float  # of the usual value


# An image gets the first that fits: a black one is blank, and no more needs to be said.
RULES = {
    "blank": Rule(0.02, 0.15),  # contrast
    "tiny": Rule(128, 1 / 3),  # the side of a square of the same area
    "oddly shaped": Rule(0.4, 0.5),  # the shorter side over the longer
    "dark": Rule(0.3, 0.45),  # the brightest tone
    "bright": Rule(0.3, 0.45),  # the darkest tone's distance from white
    "blurred": Rule(0.25, 0.55),  # sharpness
}


def tones(images: np.ndarray) -> np.ndarray:
    """The darkest and brightest tone and the contrast (n, 3) of images (n, H, W, C)."""
    channels = np.ascontiguousarray(images.reshape(len(images), -1, images.shape[3]).transpose(2, 0, 1))
    tail = int(TAIL * channels.shape[2])
    darkest, brightest = np.sort(channels.min(0))[:, tail], np.sort(channels.max(0))[:, -1 - tail]
    return np.stack([darkest, brightest, np.ptp(channels, axis=2).max(0)], 1)


def measured(images: Tensor) -> np.ndarray:
    """A row of `MEASURES` for each image of an array (N, H, W, C). Floats are scaled by the range of all."""
    _, height, width, _ = images.shape
    low, high = (0, 255) if images.dtype == torch.uint8 else map(float, images.aminmax())
    rows = []
    for part in images.split(max(1, 2**18 // images[0].numel())):
        x = ((part[..., :3].cpu().float() - low) / ((high - low) or 1)).permute(0, 3, 1, 2).contiguous()
        small, grey = _shrunk(x, THUMBNAIL).permute(0, 2, 3, 1), _shrunk(x.mean(1), SIDE)
        rows.append(np.c_[np.tile([width, height], (len(x), 1)), tones(small.numpy()), sharpness(grey.numpy())])
    return np.concatenate(rows)


def _shrunk(x: Tensor, side: int) -> Tensor:
    return F.adaptive_avg_pool2d(x, (min(x.shape[-2], side), min(x.shape[-1], side))) if max(x.shape[-2:]) > side else x


def sharpness(grey: np.ndarray) -> np.ndarray:
    """How much of the strongest bends in brightness is left from one pixel to the next, in the worse direction.

    It does not depend on the contrast of the images (n, H, W), nor on how much of them is sky or out of focus.
    """
    if min(grey.shape[1:]) <= 2 * REACH:
        return np.ones(len(grey), np.float32)
    directions = (grey, grey.swapaxes(1, 2))
    return np.min([_bends(each, 1) / _bends(each, REACH) for each in directions], 0)


def _bends(grey: np.ndarray, step: int) -> np.ndarray:
    """The 4-norm of the second differences. It has a floor, so that a direction without any is not blurred."""
    squares = np.square(grey[:, 2 * step :] + grey[:, : -2 * step] - 2 * grey[:, step:-step])
    return (np.einsum("nij,nij->n", squares, squares) / squares[0].size + 1e-10) ** 0.25


def find_faults(measures: np.ndarray, labels: np.ndarray) -> list[tuple[int, str, float]]:
    """The row and fault of each faulty image, and its value as a share of the usual. The worst come first.

    Usual is the lower quartile of the set, or the median of the image's class if that is lower. So neither a set of
    X-rays nor a class of night scenes is dark.
    """
    width, height, darkest, brightest, contrast, sharp = measures.T
    shape = np.minimum(width, height) / np.maximum(width, height)
    values = np.stack([contrast, np.sqrt(width * height), shape, brightest, 1 - darkest, sharp], 1)
    usual = np.tile(np.nanquantile(values, 0.25, axis=0, method="higher"), (len(values), 1))
    order = np.argsort(labels, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        if len(rows) >= FEWEST:
            usual[rows] = np.fmin(usual[rows], np.median(values[rows], axis=0))
    limit, share = np.array(list(RULES.values())).T
    faulty, names = (values < limit) & (values < share * usual), list(RULES)
    firsts = ((int(row), int(faulty[row].argmax())) for row in np.flatnonzero(faulty.any(1)))
    found = [(row, names[kind], float(values[row, kind] / usual[row, kind])) for row, kind in firsts]
    return sorted(found, key=lambda fault: fault[2])
