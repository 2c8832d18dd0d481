"""Residual networks that learn small images in few epochs, laid out as in Jordan (2024): whiten, and pool early."""

from collections.abc import Sequence

import torch
from scipy.fft import dct
from torch import Tensor, nn
from torch.nn import functional as F

FEATURE_SCALE = 0.25  # maxima are large, and the head learns at the rate of the other layers


def fast_resnet(shape: Sequence[int]) -> nn.Module:
    """Three blocks of three convolutions, with 64, 192 and 256 channels: a fifth of the arithmetic of ResNet-18."""
    return _network(shape, (64, 192, 256))


def fast_resnet_wide(shape: Sequence[int]) -> nn.Module:
    """The same with twice the channels."""
    return _network(shape, (128, 384, 512))


def _network(shape: Sequence[int], widths: Sequence[int]) -> nn.Module:
    channels, *sides = shape
    layers: list[nn.Module] = [_Whitening(channels, size := min(2, *sides))]
    channels, side = 2 * channels * size**2, min(sides) - size + 1
    for width in widths:
        layers.append(_Block(channels, width, pools=side > 3))
        channels, side = width, side // 2 if side > 3 else side
    return nn.Sequential(*layers, _Maxima())


class _Whitening(nn.Module):
    """The cosine transform of each patch is close to the principal axes of photos. BatchNorm scales them alike."""

    filters: Tensor

    def __init__(self, channels: int, size: int) -> None:
        super().__init__()
        colours, places = (torch.from_numpy(dct(torch.eye(n).numpy(), norm="ortho", axis=0)) for n in (channels, size))
        filters = colours.kron(places.kron(places)).view(-1, channels, size, size)
        self.register_buffer("filters", torch.cat([filters, -filters]).to(memory_format=torch.channels_last), False)
        self.norm = nn.BatchNorm2d(2 * len(filters), affine=False)

    def forward(self, x: Tensor) -> Tensor:
        return F.gelu(self.norm(F.conv2d(x, self.filters)))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, pools: bool) -> None:
        super().__init__()
        self.entry = _layer(inputs, outputs, pools)
        self.residual = nn.Sequential(_layer(outputs, outputs), _layer(outputs, outputs))

    def forward(self, x: Tensor) -> Tensor:
        x = self.entry(x)
        return x + self.residual(x)


def _layer(inputs: int, outputs: int, pools: bool = False) -> nn.Module:
    pooling = [nn.MaxPool2d(2)] * pools
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), *pooling, nn.BatchNorm2d(outputs), nn.GELU()
    )


class _Maxima(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return FEATURE_SCALE * x.amax((2, 3))
