"""Fast settings that depend on the machine."""

from typing import Literal

import torch


def has_fast_bf16(accelerator: object) -> bool:
    """Whether the device that this Trainer option leads to computes in bfloat16 itself, and does not emulate it."""
    if accelerator in ("auto", "gpu", "cuda") and torch.cuda.is_available():
        return torch.cuda.is_bf16_supported(including_emulation=False)
    on_cpu = accelerator == "cpu" or (accelerator == "auto" and not torch.mps.is_available())
    return on_cpu and torch.cpu._is_avx512_bf16_supported()


def keep_freed_memory() -> None:
    """Once glibc has freed a block of this size, it keeps twice as much for reuse.

    Before that, it gives a network's activations back to the system after each layer, at a third of the layer's time.
    """
    torch.empty(2**25 - 2**16, dtype=torch.uint8)


def default_precision(accelerator: object) -> Literal["bf16-mixed", "32-true"]:
    return "bf16-mixed" if has_fast_bf16(accelerator) else "32-true"
