"""One job that the loops under comparison all do."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import nn

import nlc
from nlc.backbones.network import FOR_IMAGES


@dataclass(frozen=True)
class Work:
    """Random images in ten classes, a tenth of them for validation. They are shifted by a pixel and mirrored."""

    size: int
    batch: int
    epochs: int
    backbone: str = "cnn"
    shape: tuple[int, int, int] = (28, 28, 1)

    @cached_property
    def images(self) -> np.ndarray:
        return np.random.default_rng(0).integers(0, 256, (self.size, *self.shape), np.uint8)

    @cached_property
    def labels(self) -> np.ndarray:
        return np.arange(self.size) % 10

    def data(self, **options: object) -> nlc.Arrays:
        return nlc.Arrays(arrays={"x_train": self.images, "y_train": self.labels}, shift=1, flip=True, **options)

    def network(self) -> nn.Sequential:
        *sides, channels = self.shape
        body = nn.Sequential(FOR_IMAGES[self.backbone]([channels, *sides]), nn.Flatten())
        return nn.Sequential(body, nn.Linear(body(torch.zeros(2, channels, *sides)).shape[1], 10))
