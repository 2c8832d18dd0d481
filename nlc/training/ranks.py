"""Agreement between the ranks of a DDP job. With one process, each function changes nothing."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch import distributed as dist
from torchmetrics.utilities.distributed import gather_all_tensors


def several() -> bool:
    return dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1


def mean(tensor: Tensor) -> Tensor:
    """The mean over ranks."""
    if not several():
        return tensor
    summed = tensor.detach().clone()
    dist.all_reduce(summed)
    return summed / dist.get_world_size()


def means(tensors: Sequence[Tensor]) -> list[Tensor]:
    """The mean over ranks of each tensor, in one exchange."""
    if not several():
        return list(tensors)
    parts = mean(torch.cat([tensor.flatten() for tensor in tensors])).split([tensor.numel() for tensor in tensors])
    return [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]


def total(tensor: Tensor) -> Tensor:
    """The sum over ranks, for use in a loss. Its gradient is exact once the ranks' gradients are averaged."""
    if not several():
        return tensor
    return (mean(tensor) + (tensor - tensor.detach())) * dist.get_world_size()


def whole_batch(share: Tensor) -> Tensor:
    """The rows of all ranks, which must each have as many, in the order that one rank would have them."""
    if not several():
        return share.detach()
    shares = [torch.empty_like(share, memory_format=torch.contiguous_format) for _ in range(dist.get_world_size())]
    dist.all_gather(shares, share.detach().contiguous())
    return torch.cat(shares)


def joined(share: Tensor) -> Tensor:
    """`whole_batch`, for a loss that all ranks compute alike. Its gradient is exact as that of `total` is."""
    if not several():
        return share
    shares = list(whole_batch(share).chunk(dist.get_world_size()))
    shares[dist.get_rank()] = share.detach() + (share - share.detach()) * len(shares)
    return torch.cat(shares)


def own_share(whole: Tensor) -> Tensor:
    """This rank's rows of a whole batch."""
    return whole.chunk(dist.get_world_size())[dist.get_rank()] if several() else whole


def follow_first(tensors: Iterable[Tensor]) -> None:
    """Overwrite tensors with those of rank 0."""
    if several():
        for tensor in tensors:
            dist.broadcast(tensor, src=0)


def collect(batches: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    """Join the columns of all ranks' batches, sorted by the first column: the samples' ids."""
    columns = [torch.cat(column) for column in zip(*batches, strict=True)]
    if several():
        columns = [torch.cat(gather_all_tensors(column)) for column in columns]
    if (columns[0].diff() > 0).all():  # a copy of the logits of many classes is large
        return columns
    order = columns[0].argsort()
    return [column[order] for column in columns]


def merged(entries: dict[str, str]) -> dict[str, str]:
    """The entries of all ranks."""
    if not several():
        return entries
    each: list[dict[str, str]] = [{} for _ in range(dist.get_world_size())]
    dist.all_gather_object(each, entries)
    return {key: value for share in each for key, value in share.items()}
