"""Which samples are held out for validation, and how a run finds its own again."""

import math
import warnings
from collections import Counter
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from nlc.data.embedding import Embedded
from nlc.data.samples import Inputs, digest
from nlc.errors import require

RARE = 10  # a class keeps this many samples for training, unless most classes are about as small
TRAINED = 256  # samples by whose content a run's training data is known again
ROWS = 4096  # whose content is held at once


def at_random(order: Tensor, share: float) -> Tensor:
    """The first samples of the order, whatever they are. Checkpoints that list no split were trained with this."""
    return order[: round(share * len(order))].sort().values


def whole_groups(order: Tensor, share: float, groups: Tensor, labels: Tensor) -> Tensor:
    """About this share of the samples: the first groups of the order that fit, and that no rare class needs."""
    wanted, sizes, class_sizes = round(share * len(order)), groups.bincount(), labels.bincount()
    kept = min(RARE, math.ceil((1 - share) * len(labels) / int(class_sizes.count_nonzero()) / 2))
    spare = (class_sizes - kept).tolist()
    members, starts = groups.argsort(stable=True), sizes.cumsum(0) - sizes
    # A group's turn is that of its first member, so that a large one is no likelier to be taken.
    turns = order.argsort()[members[starts]].argsort().numpy()
    size_of, start_of, sorted_labels = sizes.numpy(), starts.numpy(), labels[members].numpy()

    def take(group: int) -> bool:
        counts = Counter(sorted_labels[start_of[group] : start_of[group] + size_of[group]].tolist())
        if any(count > spare[label] for label, count in counts.items()):
            return False
        for label, count in counts.items():
            spare[label] -= count
        return True

    taken, room = [], wanted
    for group in turns:
        if not room:
            break
        if size_of[group] <= room and take(group):
            taken.append(group)
            room -= size_of[group]
    if not taken:  # every group is larger than the share
        taken = next(([group] for group in turns[size_of[turns].argsort(stable=True)] if take(group)), [])
    return torch.isin(groups, torch.tensor(taken, dtype=torch.long)).nonzero().squeeze(1)


def content_keys(x: Inputs, rows: Tensor) -> Tensor:
    """A number for the content of each of these inputs, which its name and its row do not change."""
    keys = (key[:8].ljust(8, b"\0") for part in rows.split(ROWS) if len(part) for key in x.keys(part))
    return torch.from_numpy(np.frombuffer(b"".join(keys), dtype="<i8").copy())


def share_found(keys: Tensor, x: Inputs) -> float:
    """Of these keys, among the inputs."""
    return float(torch.isin(keys, content_keys(x, torch.arange(len(x)))).float().mean())


def record(x: Inputs, rows: Tensor) -> dict[str, Tensor]:
    """What it takes to find these samples again, however the data has changed."""
    keys = content_keys(x, rows)
    telling = keys != 0  # which stands for an unreadable file
    if len(rows) and len(x.shape) == 1 and not isinstance(x, Embedded):  # rows of a table can be equal and no copies
        others = torch.ones(len(x), dtype=torch.bool).index_fill(0, rows, False).nonzero().squeeze(1)
        telling &= torch.isin(keys, content_keys(x, others), invert=True)
    return {"rows": rows, "keys": keys, "telling": telling}


def find_again(x: Inputs, held: Mapping[str, Tensor]) -> Tensor:
    """Where the samples of a `record` are now."""
    rows, keys, telling = (held[name].cpu() for name in ("rows", "keys", "telling"))
    require(len(keys), "the run held out no samples: score labelled ones with test")
    if int(rows.max()) < len(x) and content_keys(x, rows).equal(keys):
        return rows
    now = content_keys(x, torch.arange(len(x)))
    found = torch.isin(now, keys[telling]).nonzero().squeeze(1)
    require(len(found), "it has none of the samples that the run held out: score other data with test")
    if missing := len(keys) - int(torch.isin(keys[telling], now).sum()):
        warnings.warn(f"{missing} of the run's {len(keys)} validation samples are not in this data.", stacklevel=1)
    return found


def unchanged(x: Inputs, rows: Tensor, fingerprint: Mapping[str, str]) -> Tensor:
    """These rows, if the digests of a run with no `record` show that it held out the same."""
    inputs = {text.split()[0] for text in (x.digest(), fingerprint["inputs"])}  # less the encoder's name
    require(
        len(inputs) == 1 and digest(rows) == fingerprint["validation split"],
        "it may hold out samples that the model was trained on: use the run's own data and options",
    )
    return rows
