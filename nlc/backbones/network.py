"""A backbone with its preprocessing and a linear head."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nlc.backbones import fast, memory, own, resnet, small
from nlc.backbones.integers import use_integers
from nlc.backbones.pretrained import from_timm, timm_config, timm_name
from nlc.backbones.replays import Replays
from nlc.backbones.views import with_views
from nlc.errors import require
from nlc.protocol import Arithmetic, Fields, Info

Builder = Callable[[Sequence[int]], nn.Module]

FOR_ANY_INPUT: dict[str, Builder] = {"linear": small.linear, "shallow": small.shallow, "mlp": small.mlp}
FOR_IMAGES: dict[str, Builder] = {
    "cnn": small.cnn,
    "fast_resnet": fast.fast_resnet,
    "fast_resnet_wide": fast.fast_resnet_wide,
    "resnet18": resnet.resnet18,
    "resnet34": resnet.resnet34,
    "preact_resnet18": resnet.preact_resnet18,
    "resnet32": resnet.resnet32,
    "wrn28_10": resnet.wrn28_10,
}


def check_backbone(backbone: str | nn.Module, pretrained: bool | None = None) -> None:
    """Refuse an unknown name."""
    names = ["auto", *FOR_ANY_INPUT, *FOR_IMAGES]
    require(not (pretrained and backbone in names), f"the backbone {backbone} has no pretrained weights: use timm/NAME")
    require(
        isinstance(backbone, nn.Module) or backbone in names or timm_name(backbone),
        f"unknown backbone {backbone!r}: choose from {', '.join(names)}, resnet50 or timm/NAME, or pass a torch module",
    )


@dataclass(frozen=True)
class Traits:
    """What was found out about a backbone when it first met the data. Checkpoints hold it."""

    width: int  # of the features
    pretrained: bool = False
    classifies: bool = False  # it returns logits, and gets no head of ours
    head: str | None = None  # the name of the linear layer that gives those logits
    apart: bool = False  # it takes the fields of a batch as separate arguments
    interpolation: str = "bilinear"


class NoHead(nn.Identity):
    """Stands for the head of a module whose logits don't come from a linear layer."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.in_features = self.out_features = classes


class Network(nn.Module):
    """Maps a batch to fp32 logits. Mixed precision applies inside it, and nowhere else.

    Args:
        pretrained: Whether the backbone has learned its features. By default timm's have, and a user's is examined.
        example: A batch of inputs with which to examine the backbone. By default zeros.
        traits: Those of a checkpoint, in place of that examination.
    """

    mean: Tensor
    mean_rest: Tensor
    std: Tensor
    head: nn.Linear

    def __init__(
        self,
        backbone: str | nn.Module,
        info: Info,
        image_size: int | None = None,
        normalize: bool = True,
        download: bool = True,
        pretrained: bool | None = None,
        example: Any = None,
        traits: Traits | None = None,
    ) -> None:
        super().__init__()
        images = len(info.shape) == 3
        self.name = backbone if isinstance(backbone, str) else None
        require(info.shape or not self.name, "these inputs are neither images nor vectors: pass a module as backbone")
        require(images or not image_size, "image_size needs images, but the data holds feature vectors")
        require(
            images or self.name in (None, *FOR_ANY_INPUT),
            f"the backbone {self.name} needs images, but the data holds feature vectors: use linear, shallow or mlp",
        )
        self.size = image_size
        shape = [info.shape[0], image_size, image_size] if image_size else info.shape
        self.inputs = math.prod(shape)
        self.autocast: torch.dtype | None = None
        self._training_pass: Callable[[Network, Tensor], Tensor] | None = None
        self.replays: Replays | None = None
        self._piece_sizes: dict[tuple, int] = {}
        mean, std, interpolation = info.mean, info.std, "bilinear"
        if isinstance(backbone, nn.Module):
            self.body = backbone
        elif (name := timm_name(backbone)) and pretrained is False:
            self.body, self.size = from_timm(name, image_size or max(shape[1:]), False, shape[0])
        elif name:
            require(shape[0] in (1, 3), f"{backbone} needs grey or RGB images, not {shape[0]} channels")
            config, pretrained = timm_config(name), True
            self.body, self.size = from_timm(name, image_size or config.input_size[-1], download)
            mean, std = list(config.mean), list(config.std)  # three means also make grey into RGB
            interpolation = "bicubic" if config.interpolation == "bicubic" else "bilinear"
        else:
            self.body = (FOR_ANY_INPUT | FOR_IMAGES)[backbone](shape)
        axes = (-1, 1, 1) if images else (-1,)
        exact = torch.tensor(mean, dtype=torch.float64).view(axes)
        self.register_buffer("mean", exact.float())
        # What 32 bits lose of a large offset. Not every device can hold 64.
        self.register_buffer("mean_rest", (exact - self.mean).float(), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(axes))
        self._standardizes = bool(info.shape)
        scaled = pretrained and images and example is not None and example.min() < 0
        if not normalize or (info.prepared and (scaled or not self.name)):
            self._keep_scale()
        self.traits = traits or Traits(0, interpolation=interpolation)
        if not traits:
            self.traits = self._examined(torch.zeros(2, *info.shape) if example is None else example, info, pretrained)
        self._add_head(len(info.classes))
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=torch.channels_last)

    def _keep_scale(self) -> None:
        for buffer, neutral in ((self.mean, 0), (self.mean_rest, 0), (self.std, 1)):
            buffer.fill_(neutral)

    def _examined(self, example: Any, info: Info, pretrained: bool | None) -> Traits:
        """A module of the user's with one output for each class is taken to return logits."""
        body, x, apart = self.body.cpu(), self._prepared(example), own.takes_fields_apart(self.body, example)
        with own.eval_mode(body):
            output = own.call(body, x, apart)
            width = output.shape[1]
            classifies = not self.name and width == len(info.classes) and bool([*body.parameters()])
            head = own.final_layer(body, x, apart) if classifies else None
        shares = output.min() >= 0 and (output.sum(1) - 1).abs().max() < 1e-5
        require(not (classifies and shares), "the backbone returns probabilities: leave out its softmax")
        if head is not None:
            width = cast(nn.Linear, body.get_submodule(head)).in_features
        pretrained = not self.name and own.looks_trained(body) if pretrained is None else pretrained
        return Traits(width, pretrained, classifies, head, apart, self.traits.interpolation)

    def _add_head(self, classes: int) -> None:
        if not self.traits.classifies:
            self.head = nn.Linear(self.traits.width, classes)
            # Equal first predictions, so that a loss that weighs samples by them starts with no favourite class.
            nn.init.zeros_(self.head.weight)
            nn.init.zeros_(self.head.bias)
            return
        if self.pretrained:  # a classifier already, of inputs on the scale that they come in
            self._keep_scale()
        if self.traits.head is None:
            self.head = cast(nn.Linear, NoHead(classes))
        else:  # the same function in two parts, since some methods need the features
            self.head = cast(nn.Linear, self.body.get_submodule(self.traits.head))
            self.body = own.without(self.body, self.traits.head)

    @property
    def pretrained(self) -> bool:
        return self.traits.pretrained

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
        rates = {"cnn": 4e-3, "fast_resnet": 4e-3, "fast_resnet_wide": 3e-3, "linear": by_fan_in, "shallow": by_fan_in}
        return 0.05 if sgd else rates.get(str(self.name), 1e-3)

    def twin(self) -> "Network":
        """A copy with other initial weights. Of a pretrained backbone, only the last layer differs."""
        twin = copy.deepcopy(self)
        layers: list[Any] = [module for module in twin.modules() if isinstance(module, (*own.WEIGHTED, *own.NORMS))]
        if self.name not in FOR_ANY_INPUT | FOR_IMAGES:
            layers = [layer for layer in layers if isinstance(layer, own.WEIGHTED)][-1:]
            if not self.pretrained:
                own.shuffle_weights(twin.body)
        for layer in layers:
            layer.reset_parameters()
        return twin

    def compile_training(self, graphs: bool = True) -> None:
        """Training batches all have one shape. Evaluation's vary, and stay uncompiled.

        CUDA graphs reuse the memory of their gradients, so they cannot be used where gradients accumulate.
        """
        mode = "reduce-overhead" if graphs and self.mean.is_cuda else None
        self._training_pass = torch.compile(Network._features, mode=mode, dynamic=False)

    def replay(self, wanted: bool) -> None:
        """Begin anew to run the body as CUDA graphs, or stop. Only ours are known to do the same at every call."""
        alone = not any(isinstance(layer, nn.SyncBatchNorm) for layer in self.modules())
        suits = self.mean.is_cuda and self.name in FOR_IMAGES and alone and not self.size
        self.replays = Replays(self.body) if wanted and suits else None

    def features(self, x: Tensor) -> Tensor:
        """The input of the head, (B, d)."""
        compiled = self.training and torch.is_grad_enabled() and self._training_pass
        return compiled(self, x) if compiled else self._features(x)

    def _features(self, x: Tensor) -> Tensor:
        x = self._prepared(x)
        with torch.autocast(self.mean.device.type, self.autocast, self.autocast is not None, cache_enabled=False):
            return own.call(self.replays or self.body, x, self.traits.apart).to(self.mean.dtype)

    def _prepared(self, x: Tensor) -> Tensor:
        if self.size and x.shape[2:] != (self.size, self.size):
            shrinks = x.shape[-1] > self.size
            x = F.interpolate(x, (self.size, self.size), mode=self.traits.interpolation, antialias=shrinks)
        return self.standardized(x) if self._standardizes else x

    def standardized(self, x: Tensor) -> Tensor:
        """Feature vectors may come in 64 bits, which hold until their offset is gone."""
        centred = x - self.mean
        return ((centred - self.mean_rest if x.ndim == 2 else centred) / self.std).to(self.std.dtype)

    def piecewise(self, compute: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        """`compute(x)`, which runs this network without gradients, in pieces that fit into memory."""
        while True:
            pieces = self.pieces(x)
            try:
                return torch.cat([*map(compute, pieces)]) if len(pieces) > 1 else compute(x)
            except torch.OutOfMemoryError:  # such as on a card that others have filled meanwhile
                if (size := _count(pieces[0])) < 2:
                    raise
                self._piece_sizes[self._kind(x)] = size // 2

    def pieces(self, x: Tensor) -> list[Tensor]:
        """A batch in even parts. What a sample needs is measured once for each shape."""
        if (count := _count(x)) <= 2:
            return [x]
        if (kind := self._kind(x)) not in self._piece_sizes:
            with own.eval_mode(self):
                self._piece_sizes[kind] = memory.batch_size(self, x, self.mean.device)
        parts = math.ceil(count / self._piece_sizes[kind])
        return [x[count * part // parts : count * (part + 1) // parts] for part in range(parts)]

    def _kind(self, x: Tensor) -> tuple:
        return self.mean.device, self.autocast, *(part.shape[1:] for part in _parts(x))

    def mixable(self, x: Tensor) -> tuple[Tensor, nn.Module]:
        """What mixup can blend, and the module from there to the logits. Tokens are blended as features."""
        return (x, self) if isinstance(x, Tensor) and x.is_floating_point() else (self.features(x), self.head)

    def outputs(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The features and the logits."""
        features = self.features(x)
        return features, self.head(features)

    def forward(self, x: Tensor) -> Tensor:
        return self.outputs(x)[1]


def _parts(x: Any) -> list[Tensor]:
    return [*x.values()] if isinstance(x, Fields) else [x]


def _count(x: Any) -> int:
    return len(_parts(x)[0])


def encoder_network(name: str, size: int, views: bool, arithmetic: Arithmetic = "fp32") -> Network:
    """A pretrained backbone with its preprocessing, whose output is its features. bf16 is left to its `autocast`."""
    network = Network(name, Info(["none"], [3, size, size], [], []), size)
    network.head = nn.Identity()  # type: ignore[assignment]
    network.traits = replace(network.traits, interpolation="bilinear")  # as for the features that caches hold
    if arithmetic == "int8":
        use_integers(network.body)
    if views:
        network.body = with_views(network.body.eval(), network.size or size)
    return network.eval().requires_grad_(False)
