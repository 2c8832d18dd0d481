"""A second device, "spare", which computes on the CPU and is as strict as a GPU.

It refuses to mix its tensors with the host's, has a limited memory, and counts what a GPU would be slow at. A process
cannot get rid of it again, so tests call `install` in a process of their own.
"""

import math
import weakref
from collections import Counter
from dataclasses import dataclass, field

import torch
from lightning.pytorch.accelerators import AcceleratorRegistry, CPUAccelerator
from lightning.pytorch.strategies import SingleDeviceStrategy
from lightning.pytorch.trainer.connectors.accelerator_connector import _AcceleratorConnector
from torch import Tensor
from torch.utils import backend_registration

NAME = "spare"
aten, HostGenerator = torch.ops.aten, torch.Generator
COPIES = (aten._to_copy, aten.copy_)
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
NO_KERNEL = (aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty, aten.new_empty_strided, aten._unsafe_view)
READS_VALUES = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}


@dataclass
class Card:
    """What the device is like, and what it has been asked to do."""

    float64: bool = True
    memory: float = 2**34
    operations: Counter = field(default_factory=Counter)  # by name; views and allocations are free
    transfers: Counter = field(default_factory=Counter)
    waits: Counter = field(default_factory=Counter)  # where the host stands still until the device has caught up
    peak: int = 0
    used: int = 0
    refusals: int = 0  # for want of memory
    storages: weakref.WeakSet = field(default_factory=weakref.WeakSet)

    def hold(self, storage):
        if storage not in self.storages:
            if self.used + storage.nbytes() > self.memory:
                self.refusals += 1
                raise torch.OutOfMemoryError(f"{storage.nbytes():,} bytes more than {self.used:,} do not fit")
            self.storages.add(storage)
            self.used += storage.nbytes()
            self.peak = max(self.peak, self.used)
            weakref.finalize(storage, self._free, storage.nbytes())

    def _free(self, size):
        self.used -= size


card = Card()


class SpareTensor(Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        if values.dtype == torch.float64 and not card.float64:
            raise TypeError("this device has no float64")
        card.hold(values.untyped_storage())
        layout = values.shape, values.stride(), values.storage_offset()
        self = Tensor._make_wrapper_subclass(cls, *layout, dtype=values.dtype, device=torch.device(NAME, 0))
        self.on_host = values
        return self

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _dispatch(operation, *args, **kwargs or {})

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, force=False):
        if not force:
            raise TypeError(f"can't convert {NAME}:0 device type tensor to numpy")
        return self.detach().cpu().numpy()

    def as_subclass(self, cls):
        return self

    def __repr__(self):
        return f"{NAME} {self.on_host!r}"

    def __format__(self, spec):
        return format(self.detach().cpu(), spec)

    def __reduce_ex__(self, protocol):
        return self.detach().cpu().__reduce_ex__(protocol)


class _AnyGenerator(type(HostGenerator)):
    def __instancecheck__(cls, instance):
        return isinstance(instance, HostGenerator)


class Generator(HostGenerator, metaclass=_AnyGenerator):
    """torch cannot make generators for a device that is written in Python."""

    on_spare = set()  # noqa: RUF012

    def __new__(cls, device="cpu"):
        made = HostGenerator()
        (cls.on_spare.add if torch.device(device).type == NAME else cls.on_spare.discard)(made._cdata)
        return made


def _each(function, value):
    return type(value)(_each(function, part) for part in value) if type(value) in (list, tuple) else function(value)


def _dispatch(operation, *args, **kwargs):
    if operation is aten._copy_from.default:
        return _dispatch(aten.copy_.default, args[1], args[0], *args[2:])
    if torch.is_inference_mode_enabled() and (whole := operation.decompose(*args, **kwargs)) is not NotImplemented:
        return whole
    given, strangers = {}, []

    def unwrapped(value):
        if not isinstance(value, Tensor):
            return value
        inner = getattr(value, "on_host", value)
        given[id(inner)] = value
        if inner is value:
            strangers.append(value)
        return inner

    inner, options = _each(unwrapped, args), {name: _each(unwrapped, value) for name, value in kwargs.items()}
    stays = (options.get("device") or torch.device(NAME)).type == NAME
    if "device" in options:
        options["device"] = torch.device("cpu")
    _account(operation, args, kwargs, strangers, stays)

    def wrapped(value):
        if not isinstance(value, Tensor) or not stays:
            return value
        if id(value) in given and operation._schema.is_mutable:
            return _reshaped(given[id(value)], value)
        with torch.inference_mode(args[0].is_inference() if operation.is_view else torch.is_inference_mode_enabled()):
            return SpareTensor(value)

    return _each(wrapped, operation(*inner, **options))


def _reshaped(tensor, values):
    """An operation in place may change the shape."""
    if isinstance(tensor, SpareTensor) and (tensor.shape, tensor.stride()) != (values.shape, values.stride()):
        tensor.data = SpareTensor(values)
    return tensor


def _account(operation, args, kwargs, strangers, stays):
    """Refuse what CUDA or MPS would, and count the rest."""
    kind, name = operation.overloadpacket, operation.overloadpacket.__name__
    if (generator := kwargs.get("generator")) and generator._cdata not in Generator.on_spare:
        raise RuntimeError(f"{name} expected a generator of {NAME}, but got one of the CPU")
    if kind in COPIES and (strangers or not stays):
        to_host = not stays or (kind is aten.copy_ and not isinstance(args[0], SpareTensor))
        prompt = kwargs.get("non_blocking") or any(args[2:])
        if to_host and prompt:
            raise RuntimeError("a non-blocking copy to the host can be read before it has arrived")
        card.transfers[name := "to the host" if to_host else "to the device"] += 1
        card.waits[name] += not prompt
        return
    waits = not READS_VALUES.isdisjoint(operation.tags) and kwargs.get("output_size") is None
    if kind in INDEXING and isinstance(args[0], SpareTensor):  # its indices may come from the host
        indices = [index for index in args[1] if index is not None]
        sent = [index for index in indices if not isinstance(index, SpareTensor)]
        strangers = [tensor for tensor in strangers if all(tensor is not index for index in sent)]
        card.transfers["indices"] += len(sent)
        waits = bool(sent) or any(index.dtype == torch.bool for index in indices)
    written = operation._schema.is_mutable and args[0]
    if any(tensor.ndim or tensor is written for tensor in strangers):
        raise RuntimeError(f"{name} expected all tensors on one device, but found {NAME} and the CPU")
    card.waits[name] += waits
    card.operations[name] += not (operation.is_view or kind in NO_KERNEL or torch.Tag.inplace_view in operation.tags)


class _Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

    def mem_get_info(self, device=None):
        return math.floor(card.memory - card.used), math.floor(card.memory)

    def memory_reserved(self, device=None):
        return card.used

    memory_allocated = memory_reserved

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)


class _Accelerator(CPUAccelerator):
    def setup_device(self, device):
        pass


def install():
    """Add the device, and let Lightning's `accelerator="auto"` choose it."""
    backend_registration._setup_privateuseone_for_python_backend(NAME, _Backend())
    install.libraries = everything, tensors = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    everything.fallback(_dispatch, "PrivateUse1")
    for made in (aten._to_copy.default, aten.arange.default, aten.arange.start, aten.arange.start_step, *_FACTORIES):
        tensors.impl(made, lambda *args, made=made, **kwargs: _dispatch(made, *args, **kwargs), "PrivateUse1")
    torch.Generator = Generator
    torch.__future__.set_swap_module_params_on_conversion(True)  # a parameter stays the same object, as on a GPU
    AcceleratorRegistry.register(NAME, _Accelerator)
    usual = _AcceleratorConnector._choose_strategy
    _AcceleratorConnector._choose_auto_accelerator = staticmethod(lambda: NAME)
    _AcceleratorConnector._choose_strategy = lambda self: (
        SingleDeviceStrategy(torch.device(NAME, 0)) if self._accelerator_flag == NAME else usual(self)
    )


# torch would make these by resizing an empty tensor, which a wrapper cannot follow.
_FACTORIES = (
    aten.eye.default,
    aten.eye.m,
    aten.linspace.default,
    aten.randperm.default,
    aten.randperm.generator,
)
