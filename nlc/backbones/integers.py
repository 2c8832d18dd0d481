"""A transformer's linear layers in 8-bit integers, which a CPU multiplies twice as fast as floats."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

MOST_INPUT, MOST_WEIGHT = 127, 63  # AVX2 adds two products in 16 bits, so one more bit would overflow
ZERO = 128  # the kernel takes its inputs without a sign


def has_fast_int8(device: torch.device) -> bool:
    on_x86 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return on_x86 and torch.backends.mkldnn.is_available()


class IntegerLinear(nn.Module):
    """Each token has its own scale, so a result does not depend on the rest of the batch.

    Without the kernel, and when it is exported, it multiplies the same whole numbers as floats.
    """

    whole: Tensor
    scales: Tensor

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        weight, self.bias = layer.weight.detach(), layer.bias
        self.register_buffer("scales", _scales(weight, MOST_WEIGHT).squeeze(1))
        self.register_buffer("whole", (weight / self.scales[:, None]).round())

    def forward(self, x: Tensor) -> Tensor:
        scales = _scales(x, MOST_INPUT)
        shifted = (x * scales.reciprocal()).add_(ZERO + 0.5)
        if has_fast_int8(x.device) and not (torch.compiler.is_compiling() or torch.jit.is_tracing()):
            options: tuple = None, 1.0, 0, torch.float32, "none", [], ""  # no bias, floats out, no activation
            unsigned = shifted.int().byte()  # quicker than in one step
            products = torch.ops.onednn.qlinear_pointwise(unsigned, 1.0, ZERO, *self._packed, *options)
        else:
            products = (shifted.floor() - ZERO) @ self.whole.T * self.scales
        return products.mul_(scales) if self.bias is None else products.mul_(scales).add_(self.bias)

    @cached_property
    def _packed(self) -> tuple[Tensor, Tensor, Tensor]:
        zeros = torch.zeros_like(self.scales, dtype=torch.long)
        return torch.ops.onednn.qlinear_prepack(self.whole.char(), None), self.scales, zeros

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_packed"}  # it is opaque


def _scales(x: Tensor, most: int) -> Tensor:
    return x.abs().amax(-1, keepdim=True).clamp_min_(1e-12).div_(most)


def use_integers(model: Any) -> None:
    """In the blocks of a timm transformer. The first one's perceptron keeps its floats: drawings need its digits."""
    for name, layer in list(model.blocks.named_modules()):
        if isinstance(layer, nn.Linear) and not name.startswith("0.mlp."):
            model.blocks.set_submodule(name, IntegerLinear(layer))
