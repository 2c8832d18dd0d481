"""Backbones from timm, which is imported only when one is asked for."""

import re
from typing import Any

from torch import nn

from nlc.errors import InputError

ALIASES = {"resnet50": "resnet50.a1_in1k"}
DINO = "vit_small_patch14_dinov2.lvd142m"
# The encoders that are known to bear int8, each with a side that is enough where time is short.
QUICK_SIDES = {DINO: 140}


def timm_name(backbone: object) -> str | None:
    """The name in timm's own list. A prefix such as `hf-hub:`, which could name anyone's files, is not one."""
    match = isinstance(backbone, str) and re.fullmatch(r"timm/([\w.-]+)", backbone)
    return match[1] if match else ALIASES.get(str(backbone))


def timm_config(name: str) -> Any:
    """What the model expects as its input."""
    import timm

    try:
        return timm.models.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError as error:
        raise InputError(f"timm has no pretrained model {name!r}") from error


def pretrained_side(backbone: object) -> int | None:
    """The side of the images that a pretrained backbone was trained on."""
    return timm_config(name).input_size[-1] if (name := timm_name(backbone)) else None


def from_timm(name: str, side: int | None, weights: bool, channels: int = 3) -> tuple[nn.Module, int | None]:
    """The model without its classifier, and the side that it takes: this one, unless it cannot leave its own."""
    import timm

    config = timm_config(name)
    try:
        model = timm.create_model(name, pretrained=weights, num_classes=0, in_chans=channels)
    except Exception as error:  # the hub's client has many errors, with no common base
        raise InputError(f"the weights of {name} could not be loaded: {error}") from error
    if side and callable(getattr(model, "set_input_size", None)):  # a transformer's position embedding has to follow
        model.set_input_size(img_size=(side, side))
    elif config.fixed_input_size:
        side = config.input_size[-1]
    return model, side
