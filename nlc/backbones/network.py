"""A backbone with its preprocessing and a linear head."""

import copy
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nlc.backbones import resnet, small
from nlc.backbones.pretrained import from_timm, pretrained_side, timm_name
from nlc.backbones.views import with_views
from nlc.errors import require
from nlc.protocol import Info

Builder = Callable[[Sequence[int]], nn.Module]

FOR_ANY_INPUT: dict[str, Builder] = {"linear": small.linear, "shallow": small.shallow, "mlp": small.mlp}
FOR_IMAGES: dict[str, Builder] = {
    "cnn": small.cnn,
    "resnet18": resnet.resnet18,
    "resnet34": resnet.resnet34,
    "preact_resnet18": resnet.preact_resnet18,
    "resnet32": resnet.resnet32,
    "wrn28_10": resnet.wrn28_10,
}


def check_backbone(backbone: str | nn.Module) -> None:
    """Refuse an unknown name."""
    names = ["auto", *FOR_ANY_INPUT, *FOR_IMAGES]
    require(
        isinstance(backbone, nn.Module) or backbone in names or timm_name(backbone),
        f"unknown backbone {backbone!r}: choose from {', '.join(names)}, resnet50 or timm/NAME, or pass a torch module",
    )


class Network(nn.Module):
    """Maps a batch to fp32 logits. Mixed precision applies inside it, and nowhere else."""

    mean: Tensor
    mean_rest: Tensor
    std: Tensor

    def __init__(
        self,
        backbone: str | nn.Module,
        info: Info,
        image_size: int | None = None,
        normalize: bool = True,
        download: bool = True,
    ) -> None:
        super().__init__()
        images = len(info.shape) == 3
        self.name = backbone if isinstance(backbone, str) else None
        require(images or not image_size, "image_size needs images, but the data holds feature vectors")
        require(
            images or self.name in (None, *FOR_ANY_INPUT),
            f"the backbone {self.name} needs images, but the data holds feature vectors: use linear, shallow or mlp",
        )
        self.size = image_size or pretrained_side(backbone)
        self.pretrained = bool(timm_name(backbone))
        shape = [info.shape[0], image_size, image_size] if image_size else info.shape
        self.inputs = math.prod(shape)
        self.autocast: torch.dtype | None = None
        self._training_pass: Callable[[Network, Tensor], Tensor] | None = None
        mean, std = info.mean, info.std
        if isinstance(backbone, nn.Module):
            self.body = backbone
        elif name := timm_name(backbone):
            require(info.shape[0] in (1, 3), f"{backbone} needs grey or RGB images, not {info.shape[0]} channels")
            self.body, mean, std = from_timm(name, image_size, download)  # three means also make grey into RGB
        else:
            self.body = (FOR_ANY_INPUT | FOR_IMAGES)[backbone](shape)
        axes = (-1, 1, 1) if images else (-1,)
        exact = torch.tensor(mean if normalize else [0.0] * len(mean), dtype=torch.float64).view(axes)
        self.register_buffer("mean", exact.float())
        # What 32 bits lose of a large offset. Not every device can hold 64.
        self.register_buffer("mean_rest", (exact - self.mean).float(), persistent=False)
        self.register_buffer("std", torch.tensor(std if normalize else [1.0] * len(std)).view(axes))
        self.head = nn.Linear(self._width(info.shape), len(info.classes))
        # Equal first predictions, so that a loss that weighs samples by them starts with no favourite class.
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=torch.channels_last)

    @property
    def starts_with_features(self) -> bool:
        """Whether the features are given or pretrained, and need not be learned from scratch."""
        return (
            self.pretrained
            or self.name == "shallow"
            or not any(weight.requires_grad for weight in self.body.parameters())
        )

    def default_lr(self, sgd: bool) -> float:
        """A peak rate for SGD or Adam."""
        if self.pretrained:
            return 2e-3 if sgd else 1e-4
        by_fan_in = 0.06 / self.inputs**0.5
        return 0.05 if sgd else {"cnn": 4e-3, "linear": by_fan_in, "shallow": by_fan_in}.get(str(self.name), 1e-3)

    def twin(self) -> "Network":
        """A copy with other initial weights. Of a pretrained backbone or a user's, only the head differs."""
        twin = copy.deepcopy(self)
        for module in (twin if self.name in FOR_ANY_INPUT | FOR_IMAGES else twin.head).modules():
            if hasattr(module, "reset_parameters"):
                module.reset_parameters()  # type: ignore[operator]
        return twin

    def compile_training(self) -> None:
        """Training batches all have one shape. Evaluation's vary, and stay uncompiled."""
        mode = "reduce-overhead" if self.mean.is_cuda else None
        self._training_pass = torch.compile(Network._features, mode=mode, dynamic=False)

    def features(self, x: Tensor) -> Tensor:
        """The input of the head, (B, d)."""
        compiled = self.training and torch.is_grad_enabled() and self._training_pass
        return compiled(self, x) if compiled else self._features(x)

    def _features(self, x: Tensor) -> Tensor:
        if self.size and x.shape[2:] != (self.size, self.size):
            x = F.interpolate(x, (self.size, self.size), mode="bilinear", antialias=x.shape[-1] > self.size)
        x = self.standardized(x)
        with torch.autocast(x.device.type, self.autocast, self.autocast is not None, cache_enabled=False):
            return self.body(x).flatten(1).to(x.dtype)

    def standardized(self, x: Tensor) -> Tensor:
        """Feature vectors may come in 64 bits, which hold until their offset is gone."""
        centred = x - self.mean
        return ((centred - self.mean_rest if x.ndim == 2 else centred) / self.std).to(self.std.dtype)

    def outputs(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The features and the logits."""
        features = self.features(x)
        return features, self.head(features)

    def forward(self, x: Tensor) -> Tensor:
        return self.outputs(x)[1]

    @torch.no_grad()
    def _width(self, shape: Sequence[int]) -> int:
        modes = [(module, module.training) for module in self.body.modules()]
        self.body.cpu().eval()
        width = self.features(torch.zeros(2, *shape)).shape[1]
        for module, mode in modes:
            module.training = mode
        return width


def encoder_network(name: str, size: int, views: bool) -> Network:
    """A pretrained backbone with its preprocessing, whose output is its features."""
    network = Network(name, Info(["none"], [3, size, size], [], []), size)
    network.head = nn.Identity()  # type: ignore[assignment]
    if views:
        network.body = with_views(network.body.eval(), size)
    return network.eval().requires_grad_(False)
