"""More of what a pretrained model sees, from the same one pass."""

from typing import Any

import torch
from torch import Tensor, nn

DEPTH = 3 / 4  # an earlier block knows more of texture and layout, and less of the classes it was trained on


class Views(nn.Module):
    """A timm model's pooled output, followed by the mean over all places of an earlier block and of the last."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.blocks, self.count = model, [max(0, round(DEPTH * len(model.feature_info)) - 1), -1], 3

    def each(self, x: Tensor) -> list[Tensor]:
        final, maps = self.model.forward_intermediates(x, indices=self.blocks, norm=True)
        return [self.model.forward_head(final).flatten(1), *(one.mean((2, 3)) for one in maps)]

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat(self.each(x)[: self.count], 1)


@torch.no_grad()
def with_views(model: nn.Module, size: int) -> nn.Module:
    """The model, in evaluation mode, with as many views as it has. Most CNNs pool by the last mean, and so have two."""
    if not hasattr(model, "forward_intermediates"):
        return model
    views = Views(model)
    pooled, *means = views.each(torch.rand(1, 3, size, size, generator=torch.Generator().manual_seed(0)))
    views.count -= pooled.shape == means[-1].shape and torch.allclose(pooled, means[-1], rtol=1e-3, atol=1e-5)
    return views
