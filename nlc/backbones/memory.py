"""How much a device can hold, and how many samples fit into one pass without gradients."""

import math
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

CORE_BYTES = 2**26  # of a pass, for each core of a CPU, which is fastest on what stays in its cache
MOST_BYTES = 2**31  # of a pass. No device gains from more
MOST_SAMPLES = 4096


def free_bytes(device: torch.device) -> float:
    """What tensors could still take on an accelerator. It is infinite if the device does not say."""
    module: Any = torch.get_device_module(device)
    if device.type == "mps":
        return module.recommended_max_memory() - module.current_allocated_memory()
    if not hasattr(module, "mem_get_info"):
        return math.inf
    return module.mem_get_info(device)[0] + module.memory_reserved(device) - module.memory_allocated(device)


def has_float64(device: torch.device) -> bool:
    try:
        torch.empty(0, dtype=torch.float64, device=device)
    except TypeError:  # as on Apple's GPUs
        return False
    return True


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    """To the device without waiting for it, except on Apple's GPUs, which would read memory that is already freed."""
    return tensor.to(device, non_blocking=device.type not in ("cpu", "mps"))


def batch_size(compute: Callable[[Any], object], example: Any, device: torch.device) -> int:
    """How many samples like those of the batch `example` to compute at once. It costs a pass with two of them.

    It is a power of two, so that a little more or less free memory seldom changes it, and with it the rounding.
    """
    # A kernel's own workspace goes unseen, and gets the other half.
    room = CORE_BYTES * torch.get_num_threads() if device.type == "cpu" else free_bytes(device) / 2
    count = min(room, MOST_BYTES) / max(1, sample_bytes(compute, example[:2]))
    return min(MOST_SAMPLES, 2 ** int(math.log2(max(1, count))))


def sample_bytes(compute: Callable[[Any], object], batch: Any) -> float:
    """The peak of the memory that `compute` takes, for each sample of a tensor or of `Fields`."""
    inputs = _tensors(dict(batch) if isinstance(batch, dict) else batch)
    with (
        torch.no_grad(),
        torch.random.fork_rng(devices=[]),
        torch.compiler.set_stance("force_eager"),
        _Watch(inputs) as watch,
    ):
        compute(batch)
    return watch.peak / max(1, len(inputs[0]))


def _tensors(values: Any) -> list[Tensor]:
    return [each for each in tree_leaves(values) if isinstance(each, Tensor) and each.layout == torch.strided]


class _Watch(TorchDispatchMode):
    """Adds up the living tensors that descend from the inputs. Others, such as weights in 16 bits, are no sample's."""

    def __init__(self, inputs: list[Tensor]) -> None:
        super().__init__()
        self._sizes = weakref.WeakKeyDictionary({tensor.untyped_storage(): 0 for tensor in inputs})
        self.peak = 0

    def __torch_dispatch__(self, operation: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        result = operation(*args, **kwargs or {})
        if any(tensor.untyped_storage() in self._sizes for tensor in _tensors((args, kwargs))):
            for tensor in _tensors(result):
                shared = operation.is_view or operation._schema.is_mutable
                self._sizes.setdefault(tensor.untyped_storage(), 0 if shared else tensor.nbytes)
            self.peak = max(self.peak, sum(self._sizes.values()))
        return result
