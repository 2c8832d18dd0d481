"""Checkpoints of earlier formats, brought to the present one as they are read.

A step changes the checkpoint in place. tests/contract/test_format_1.py runs them on real files of that format.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch

from nlc.backbones.pretrained import timm_name
from nlc.errors import require

FORMAT = 2

Checkpoint = dict[str, Any]


def upgrade(checkpoint: Any) -> None:
    require(isinstance(checkpoint, dict) and "nlc" in checkpoint, "not a checkpoint of nlc")
    saved = checkpoint["nlc"]
    found = saved["format"]
    require(
        found in (*STEPS, FORMAT), f"the checkpoint has format {found}, but this release reads {FORMAT}: upgrade nlc"
    )
    while saved["format"] != FORMAT:
        for step in STEPS[saved["format"]]:
            step(checkpoint)
        saved["format"] += 1


def all_weights(checkpoint: Checkpoint) -> Iterator[dict[str, Any]]:
    """Each state dict of the whole method that the checkpoint holds."""
    progress = checkpoint["nlc"].get("progress", {})
    reserve = progress.get("reserve") or (None,)
    held = checkpoint["state_dict"], checkpoint.get("current_model_state"), progress.get("chosen"), reserve[0]
    return filter(None, held)


def _backbone_traits(checkpoint: Checkpoint) -> None:
    """Every backbone got a head, only timm's counted as pretrained, and an explicit rate applied to the head too."""
    saved = checkpoint["nlc"]
    options = saved["model"]["init_args"]
    pretrained = bool(timm_name(options["backbone"]))
    saved["traits"] = {"width": checkpoint["state_dict"]["network.head.weight"].shape[1], "pretrained": pretrained}
    if pretrained and options["lr"]:
        saved["implied"] = {"head_lr_factor": 1.0}  # options that the run had no need to name


def _relabel_sizes(checkpoint: Checkpoint) -> None:
    """Relabel kept factors on its logits, and left the sizes of the classes to its network."""
    for weights in all_weights(checkpoint):
        if {"scale", "boost", "estimated"} <= weights.keys():
            del weights["scale"], weights["boost"], weights["estimated"]
            weights |= {"log_sizes": torch.zeros(len(weights["matrix"])), "prior_exponent": torch.ones(())}


def _revision_sharpening(checkpoint: Checkpoint) -> None:
    """T-Revision learned its matrix from the predictions as they were."""
    saved = checkpoint["nlc"]
    if saved["model"]["class_path"].startswith("nlc.TRevision"):
        saved.setdefault("implied", {})["sharpening"] = 1.0


# For each format, the steps that lead to the next.
STEPS: dict[int, list[Callable[[Checkpoint], None]]] = {
    1: [_backbone_traits, _relabel_sizes, _revision_sharpening],
}
