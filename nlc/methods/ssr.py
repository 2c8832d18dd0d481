from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nlc.errors import require
from nlc.losses import mixup
from nlc.methods.base import Method
from nlc.protocol import Batch, Draw, Info, derive_seed
from nlc.similarity import nearest
from nlc.training import ranks

HIDDEN, PROJECTED = 256, 128
MIXUP = 4.0


def projection(width: int) -> nn.Module:
    """Without statistics of the batch, it would give all samples one projection, and so teach the features nothing."""
    norm = nn.BatchNorm1d(HIDDEN, track_running_stats=False)
    return nn.Sequential(nn.Linear(width, HIDDEN), norm, nn.ReLU(), nn.Linear(HIDDEN, PROJECTED))


def support(features: Tensor, labels: Tensor, classes: int, neighbours: int) -> Tensor:
    """The votes of each sample's nearest, itself included, for its label over those for the leading class.

    A vote counts in inverse proportion to the size of its class.
    """
    voters = torch.cat([labels[:, None], labels[nearest(F.normalize(features), neighbours - 1)[1]]], dim=1)
    weights = 1 / labels.bincount()
    votes = features.new_zeros(len(labels), classes).scatter_add_(1, voters, weights[voters])
    return votes.gather(1, labels[:, None]).squeeze(1) / votes.amax(1)


class SSR(Method):
    """Feng et al. (2022): sure predictions replace labels, and a sample trains if its neighbours agree with its label.

    All samples also train the features to be alike in a weak and a strong view.

    Args:
        relabel_threshold: θr, the confidence above which a prediction replaces the label.
        select_threshold: θs. At 1, a label must have the most votes.
        neighbours: How many vote, but at most a quarter of the mean class.
        consistency: The weight of the negative cosine between the projections of the two views.
    """

    def __init__(
        self,
        relabel_threshold: float = 0.9,
        select_threshold: float = 1.0,
        neighbours: int = 200,
        consistency: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(0 < relabel_threshold <= 1 and 0 <= select_threshold <= 1, "the two thresholds are shares up to 1")
        self.require_positive(neighbours=neighbours)
        self.relabel_threshold, self.select_threshold = relabel_threshold, select_threshold
        self.neighbours, self.consistency = neighbours, consistency

    def build(self, info: Info) -> None:
        super().build(info)
        self.projector, self.predictor = projection(self.network.head.in_features), projection(PROJECTED)

    def start_fit(self) -> None:
        self.samples["labels"] = self.data.given.to(self.device, copy=True)
        self.samples["selected"] = torch.zeros_like(self.samples["labels"])
        self.end_epoch()

    @torch.no_grad()
    def end_epoch(self) -> None:
        ids, classes = self.data.train_ids, len(self.matrix)
        features = self.scan(self.network.features, ids)
        confidence, predicted = self.network.head(features).softmax(1).max(1)
        labels = predicted.where(confidence > self.relabel_threshold, self.data.given[ids].to(self.device))
        voters = max(2, min(self.neighbours, len(ids) // (4 * classes)))
        self.samples["labels"][ids] = labels
        self.samples["selected"][ids] = (support(features, labels, classes, voters) >= self.select_threshold).long()

    def draws(self) -> tuple[Draw, ...]:
        """The selected samples, with each class as often as any other, and all samples."""
        selected = self.samples["selected"].cpu().nonzero().squeeze(1)
        labels, pool = self.samples["labels"].cpu()[selected], None
        if len(selected):
            generator = torch.Generator().manual_seed(derive_seed(self.progress.seed, self.progress.epochs))
            weights = 1 / labels.bincount()[labels]
            pool = selected[weights.multinomial(len(self.data.given), replacement=True, generator=generator)]
        return Draw(pool, ("strong", "strong")), Draw(view=("weak", "strong"))

    def loss(self, batches: tuple[Batch, Batch]) -> Tensor:
        selected, batch = batches
        x, network = self.network.mixable(selected.x)
        labels = self.one_hot(self.samples["labels"][selected.ids].repeat(2))
        x, targets = mixup(self.shared_random.beta(MIXUP, MIXUP), x, labels)
        with torch.no_grad():
            weak = self.projected(batch.x[: len(batch.y)])
        agreement = F.cosine_similarity(self.predictor(self.projected(batch.x[len(batch.y) :])), weak).mean()
        return F.cross_entropy(network(x), targets) - self.consistency * agreement

    def projected(self, x: Tensor) -> Tensor:
        """Of the samples of all ranks."""
        return self.projector(ranks.joined(self.network.features(x)))
