"""A user's own module: how it is called, what it returns, and whether it has been trained."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from nlc.errors import require
from nlc.protocol import Fields

NORMS = (nn.modules.batchnorm._NormBase, nn.LayerNorm, nn.GroupNorm, nn.RMSNorm)
OUTPUTS = ("logits", "pooler_output")  # as the models of Hugging Face name them
WEIGHTED = (nn.Linear, nn.modules.conv._ConvNd)


@contextmanager
def eval_mode(root: nn.Module) -> Iterator[None]:
    """No gradients, dropout or BatchNorm updates. Each module gets its own mode back."""
    modes = [(module, module.training) for module in root.modules()]
    root.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, mode in modes:
            module.training = mode


def takes_fields_apart(module: nn.Module, x: Any) -> bool:
    """Whether `forward` has an argument for each field of a batch, as the models of Hugging Face do."""
    if not isinstance(x, Fields):
        return False
    given, names = x.as_given(), inspect.signature(module.forward).parameters.keys()
    return given.keys() <= names if isinstance(given, dict) else len(given) <= len(names)


def call(module: Callable[..., Any], x: Any, apart: bool) -> Tensor:
    """The module's output as rows, (B, d)."""
    x = x.as_given() if isinstance(x, Fields) else x
    output = module(x) if not apart else module(**x) if isinstance(x, dict) else module(*x)
    if not isinstance(output, Tensor):
        named = [key for key in OUTPUTS if isinstance(output, Mapping) and key in output]
        require(named, f"the backbone returns a {type(output).__name__}, but should return features or logits")
        output = output[named[0]]
    return output.flatten(1)


def final_layer(module: nn.Module, x: Any, apart: bool) -> str | None:
    """The name of the linear layer whose output the module returns unchanged, if there is one."""
    ran: list[tuple[str, nn.Linear]] = []
    with ExitStack() as hooks:
        for name, layer in module.named_modules():
            if isinstance(layer, nn.Linear):
                hooks.enter_context(layer.register_forward_hook(lambda layer, *_, name=name: ran.append((name, layer))))
        logits = call(module, x, apart)
    if not ran:
        return None
    name, layer = ran[-1]
    try:
        same = layer(call(without(module, name), x, apart)).allclose(logits, atol=1e-6)
    except (AttributeError, RuntimeError):  # `forward` relies on the layer's weights, or on the shape of its output
        return None
    return name if same else None


def without(module: nn.Module, name: str) -> nn.Module:
    """A view of the module that skips one layer. It shares all weights, and the module itself stays as it is."""
    if not name:
        return nn.Identity()
    child, _, rest = name.partition(".")
    view = copy.copy(module)
    view._modules = {**module._modules, child: without(module.get_submodule(child), rest)}
    return view


def looks_trained(module: nn.Module) -> bool:
    """A new module scales all channels of a norm alike, and its biases are equal or within `1 / √fan_in`."""
    for layer in module.modules():
        if isinstance(layer, NORMS) and layer.weight is not None and _varies(layer.weight):
            return True
        if isinstance(layer, WEIGHTED) and layer.bias is not None and _varies(layer.bias):
            limit = layer.weight[0].numel() ** -0.5
            if layer.bias.abs().max() > 1.001 * limit:
                return True
    return False


def _varies(values: Tensor) -> bool:
    return bool(values.min() < values.max())


@torch.no_grad()
def shuffle_weights(module: nn.Module) -> None:
    """A new draw from whatever distribution each trained tensor was initialised with."""
    for weight in module.parameters():
        if weight.requires_grad:
            weight.copy_(weight.flatten()[torch.randperm(weight.numel())].view(weight.shape))
