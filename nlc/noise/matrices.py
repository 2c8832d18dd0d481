"""The named kinds of class-dependent noise, and arithmetic on transition matrices."""

from collections.abc import Sequence

import torch
from torch import Tensor

from nlc.errors import InputError, require

MANY_CLASSES = 1_000  # above this, checkpoints and files hold only the confusions that exist
KINDS = ("symmetric", "uniform", "pair", "flip", "asymmetric")

CIFAR10_CONFUSIONS = {"truck": "automobile", "bird": "airplane", "deer": "horse", "cat": "dog", "dog": "cat"}
CIFAR100_SUPERCLASSES = [
    "beaver dolphin otter seal whale",
    "aquarium_fish flatfish ray shark trout",
    "orchid poppy rose sunflower tulip",
    "bottle bowl can cup plate",
    "apple mushroom orange pear sweet_pepper",
    "clock keyboard lamp telephone television",
    "bed chair couch table wardrobe",
    "bee beetle butterfly caterpillar cockroach",
    "bear leopard lion tiger wolf",
    "bridge castle house road skyscraper",
    "cloud forest mountain plain sea",
    "camel cattle chimpanzee elephant kangaroo",
    "fox porcupine possum raccoon skunk",
    "crab lobster snail spider worm",
    "baby boy girl man woman",
    "crocodile dinosaur lizard snake turtle",
    "hamster mouse rabbit shrew squirrel",
    "maple_tree oak_tree palm_tree pine_tree willow_tree",
    "bicycle bus motorcycle pickup_truck train",
    "lawn_mower rocket streetcar tank tractor",
]


def named_matrix(kind: str, rate: float, classes: Sequence[str], generator: torch.Generator) -> Tensor:
    """The matrix of one of `KINDS`. Only `flip` draws from the generator."""
    count = len(classes)
    identity = torch.eye(count, dtype=torch.float64)
    match kind:
        case "symmetric":
            targets = (1 - identity) / (count - 1)
        case "uniform":
            targets = torch.full_like(identity, 1 / count)
        case "pair":
            targets = identity.roll(1, dims=1)
        case "flip":
            offsets = torch.randint(1, count, (count,), generator=generator)
            targets = identity[(torch.arange(count) + offsets) % count]
        case "asymmetric":
            targets = identity[_look_alikes(classes)]
        case _:
            raise InputError(f"unknown noise {kind!r}: choose from {', '.join(KINDS)}")
    return (1 - rate) * identity + rate * targets


def _look_alikes(classes: Sequence[str]) -> list[int]:
    """For each CIFAR class, the class that it is mistaken for, or itself."""
    confusions = dict(CIFAR10_CONFUSIONS)
    for superclass in CIFAR100_SUPERCLASSES:
        members = [name for name in superclass.split() if name in classes]
        confusions.update(zip(members, members[1:] + members[:1], strict=True))
    position = {name: number for number, name in enumerate(classes)}
    targets = [position.get(confusions.get(name, name), number) for number, name in enumerate(classes)]
    require(
        targets != list(range(len(classes))),
        "asymmetric noise needs CIFAR classes that are confused with each other; use pair or flip noise",
    )
    return targets


def row_stochastic(weights: Tensor, floor: float = 0.0) -> Tensor:
    """Scale each row to sum to 1, with no entry much below `floor`. An empty row means no noise."""
    return _normalized(weights.clone(), floor)


def _normalized(weights: Tensor, floor: float) -> Tensor:
    """In place, since the matrix of many classes is large."""
    weights.diagonal().add_(weights.sum(1) <= 0)
    weights.div_(weights.sum(1, keepdim=True)).clamp_min_(floor)
    return weights.div_(weights.sum(1, keepdim=True))


def confusion(rows: Tensor, columns: Tensor, count: int, floor: float = 0.0) -> Tensor:
    """The share of each column label among the samples of each row label."""
    pairs = torch.zeros(count, count, device=rows.device)
    return _normalized(pairs.index_put_((rows, columns), pairs.new_ones(()), accumulate=True), floor)


def packed(matrix: Tensor) -> Tensor:
    """A large matrix as a sparse one: what exceeds each row's least entry, and those in one more column."""
    if len(matrix) <= MANY_CLASSES:
        return matrix
    floors = matrix.amin(1, keepdim=True)
    above = matrix > floors
    if above[:: len(matrix) // 100].float().mean() > 1 / 8:  # such as a learned one
        return matrix
    rows, columns = above.nonzero().T
    count, every = len(matrix), torch.arange(len(matrix), device=matrix.device)
    places = torch.stack([torch.cat([rows, every]), torch.cat([columns, torch.full_like(every, count)])])
    values = torch.cat([matrix[rows, columns], floors.squeeze(1)])
    return torch.sparse_coo_tensor(places.cpu(), values.cpu(), (count, count + 1), check_invariants=True)


def unpacked(stored: Tensor) -> Tensor:
    if not stored.is_sparse:
        return stored
    (rows, columns), values = stored.coalesce().indices(), stored.coalesce().values()
    floor = columns == len(stored)
    matrix = values[floor, None].repeat(1, len(stored))
    return matrix.index_put_((rows[~floor], columns[~floor]), values[~floor])


def relative_error(estimate: Tensor, truth: Tensor) -> float:
    """The relative reconstruction error, RRE = ‖T − T̂‖ / ‖T‖ in the Frobenius norm."""
    return float((truth.cpu() - estimate.cpu()).norm() / truth.norm())
