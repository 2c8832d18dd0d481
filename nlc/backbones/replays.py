"""A module's passes as CUDA graphs. A small network otherwise leaves the GPU waiting for each of its kernels."""

import weakref
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.func import functional_call

MOST_VALUES = 2**22  # of an input. Larger ones keep the GPU busy anyway
MOST_MEMORY = 0.25  # the share of the card in use, up to which more is recorded. A graph never frees its memory
MOST_RECORDINGS = 8
PLAIN_CALLS = 3  # of one kind, before it is worth recording


class Replays:
    """Stands in for a module that does the same at every call, with the same weights and no hooks.

    Unlike `torch.cuda.make_graphed_callables`, it serves several calls in a step, and gradients that accumulate.
    """

    def __init__(self, module: nn.Module) -> None:
        self.module, self._first = module, _first_tensors(module)
        self._calls: Counter[tuple] = Counter()
        self.recordings: list[tuple[tuple, Recording]] = []

    def __reduce__(self) -> tuple[type, tuple]:
        """A copy of the network gets none."""
        return type(None), ()

    def __call__(self, x: Tensor) -> Tensor:
        swapped = _first_tensors(self.module) != self._first  # by `functional_call`
        if swapped or x.requires_grad or not 0 < x.numel() <= MOST_VALUES:
            return self.module(x)
        kind = x.shape, x.stride(), self.module.training, torch.is_grad_enabled()
        recording = next((each for of, each in self.recordings if of == kind and not each.waiting()), None)
        if recording is None:
            self._calls[kind] += 1
            if self._calls[kind] <= PLAIN_CALLS or len(self.recordings) == MOST_RECORDINGS or _is_full(x.device):
                return self.module(x)
            self.recordings.append((kind, recording := Recording(self.module, x)))
        return _Replay.apply(recording, x, *recording.weights) if recording.weights else recording.forward(x)


class Recording:
    """One forward pass and its backward pass, each on memory of its own."""

    def __init__(self, module: nn.Module, x: Tensor) -> None:
        trained = {name: w for name, w in module.named_parameters() if w.requires_grad and torch.is_grad_enabled()}
        # New leaves on the same memory, since autograd ties the weights themselves to the stream of the training.
        leaves = {name: weight.detach().requires_grad_() for name, weight in trained.items()}
        self.x, self.weights = x.clone(), list(trained.values())
        self.waiting: Callable[[], object] = lambda: None  # whether a backward pass may still come
        self._forward, self._backward, stream = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph(), _stream(x.device)

        def gradients(output: Tensor, incoming: Tensor) -> list[Tensor]:
            with torch.autocast("cuda", enabled=False):
                return [*torch.autograd.grad(output, [*leaves.values()], incoming, retain_graph=True)] if leaves else []

        stream.wait_stream(torch.cuda.current_stream())
        with torch.random.fork_rng([x.device]), torch.cuda.stream(stream):  # a rehearsal, which leaves no trace
            buffers = {name: buffer.clone() for name, buffer in module.named_buffers()}
            output = functional_call(module, leaves | buffers, (self.x,))
            gradients(output, torch.zeros_like(output))
        del output
        with torch.cuda.graph(self._forward, stream=stream, capture_error_mode="thread_local"):
            output = functional_call(module, leaves, (self.x,))
        self.output, self.incoming = output.detach(), torch.empty_like(output)
        if leaves:
            with torch.cuda.graph(self._backward, self._forward.pool(), stream, "thread_local"):
                self.gradients = gradients(output, self.incoming)

    def forward(self, x: Tensor) -> Tensor:
        self.x.copy_(x)
        self._forward.replay()
        return self.output.clone()

    def backward(self, incoming: Tensor) -> tuple[Tensor, ...]:
        self.incoming.copy_(incoming)
        self._backward.replay()
        return torch._foreach_mul(self.gradients, 1)  # copies, in one kernel


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, recording: Recording, x: Tensor, *weights: Tensor) -> Tensor:
        context.backward_pass = recording.backward  # a new object, which lives as long as this node
        recording.waiting = weakref.ref(context.backward_pass)
        return recording.forward(x)

    @staticmethod
    @once_differentiable
    def backward(context: Any, incoming: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *context.backward_pass(incoming)


def _is_full(device: torch.device) -> bool:
    return torch.cuda.memory_reserved(device) > MOST_MEMORY * torch.cuda.get_device_properties(device).total_memory


def _first_tensors(module: nn.Module) -> tuple[int, int]:
    return id(next(module.parameters(), None)), id(next(module.buffers(), None))


@cache
def _stream(device: torch.device) -> torch.cuda.Stream:
    """cuBLAS keeps a workspace for each stream that it has met."""
    return torch.cuda.Stream(device)
