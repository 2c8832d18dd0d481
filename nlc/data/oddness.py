"""How unlike a picture an image is. A pretrained backbone finds static and blank images quite ordinary."""

import torch
from torch import Tensor

from nlc.data.embedding import Embedded
from nlc.data.samples import MOST_SKETCHED, Inputs, as_input
from nlc.similarity.scaling import deviations

GRAIN = 6 / 255  # differences in brightness that mean nothing: large static shrinks to less in a thumbnail
LEAST_SPREAD = 0.3
GAIN = 1.4  # the measure ends at about 7 deviations, where that of a distance goes on


def oddness(inputs: Inputs) -> Tensor:
    """In deviations from the usual: how little each image's pixels resemble their neighbours. 0 for other inputs."""
    images = inputs.images if isinstance(inputs, Embedded) else inputs
    if len(images.shape) != 3 or min(images.shape[1:]) < 2 or len(images) > MOST_SKETCHED:
        return torch.zeros(len(inputs))
    parts = torch.arange(len(images)).split(64)
    alike = torch.cat([_correlation(as_input(images.thumbnails(rows))) for rows in parts])
    return GAIN * deviations((-alike.clamp(0.03, 0.999).log()).log(), LEAST_SPREAD)


def _correlation(images: Tensor) -> Tensor:
    """Of each pixel with the next, across or down, whichever is higher."""
    grey = images.mean(1)
    grey = grey - grey.mean((1, 2), keepdim=True)
    across, down = (grey[:, :, 1:] * grey[:, :, :-1]).mean((1, 2)), (grey[:, 1:] * grey[:, :-1]).mean((1, 2))
    return across.maximum(down) / (grey.square().mean((1, 2)) + GRAIN**2)
