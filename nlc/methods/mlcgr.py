"""Meta Label Correction with Generalization Regularizer (Tong et al. 2025)."""

from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nlc.errors import require, require_one_of
from nlc.filters import CLEAN, COMPLEX, FILTERS, NOISY, Filter, GradientScore, split_by_score
from nlc.losses import generalization_loss, log_columns, negative_loss
from nlc.methods.bilevel import BiLevel
from nlc.noise.estimate import confident_confusion, floor
from nlc.noise.matrices import confusion
from nlc.protocol import Batch, Draw, View
from nlc.training import meta, ranks
from nlc.training.checkpoints import OWN
from nlc.training.stages import Stage

HIDDEN = 200
GOOD_FEATURES_TEMPERATURE = 0.4
META_REACH = 4.0  # how far the logarithms of `Weighing` can move in a fit of up to `META_STEPS`
META_STEPS = 100
META_SHARE = 0.125  # of the batch size, which the clean set and the noisy set each add for the meta step
AFTER_WARM_UP = ("negative_weight", "regularizer", "meta_view", "train_on_all", "lookahead", "meta_lr")


class Weighing(nn.Module):
    """How much the prediction counts in a corrected label, and how much the given label. Both start at 1."""

    def __init__(self) -> None:
        super().__init__()
        self.log_weights = nn.Parameter(torch.zeros(2))

    def forward(self, features: Tensor, logits: Tensor) -> Tensor:
        return logits * self.log_weights[0].exp()


class FeatureCorrector(nn.Sequential):
    """A change of the logits, from the features. It starts at none."""

    def __init__(self, width: int, classes: int) -> None:
        last = nn.Linear(HIDDEN, classes)
        for weight in last.parameters():
            nn.init.zeros_(weight)
        super().__init__(nn.Linear(width, HIDDEN), nn.ReLU(), last)

    def forward(self, features: Tensor, logits: Tensor) -> Tensor:  # type: ignore[override]
        return logits + super().forward(features)


class MLCGR(BiLevel):
    """A filter finds clean and noisy samples. They teach a corrector, whose soft labels train the network.

    Args:
        filter: gradient_score (the paper's), gradient_norm, gmm, bmm, or a `Filter`. Null switches it off.
        share: T, the share of each given class in the clean set, and in the noisy set.
        cosine_weight: λs of gradient_score.
        label_rate: 1 − λy, how far a stored label moves towards the corrector's at each update.
        negative_weight: λny, of negative learning on the noisy set.
        regularizer: γ, of the generalisation regulariser. 0 switches it off.
        meta_view: The augmentation of the clean and noisy sets.
        train_on_all: Train on the corrected labels of all three sets. False takes only the complex set, in which the
            surest samples of a class have only wrong labels left.
        use_given: Let the corrector weigh the given label, by a counted transition matrix.
        temperature: By default the corrector has "learned" how sharp its labels are. With a number it learns a change
            of the logits from the features instead, and they are divided by a number that falls from 1 to this by the
            middle of the stage. Null is 0.4 on fixed or pretrained features, and 1 when they are learned from scratch.
        filter_every: The epochs between passes over all samples, which filter and update every label.
    """

    warmup_share = 0.2

    def __init__(
        self,
        filter: str | Filter | None = "gradient_score",
        share: float = 0.1,
        cosine_weight: float = 0.3,
        label_rate: float = 0.8,
        negative_weight: float = 0.1,
        regularizer: float = 0.1,
        meta_view: View = "strong",
        train_on_all: bool = True,
        use_given: bool = True,
        temperature: float | Literal["learned"] | None = "learned",
        filter_every: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(0 < share < 0.5, f"share is above 0 and below 0.5, not {share}")
        require(0 < label_rate <= 1, f"label_rate is above 0 and at most 1, not {label_rate}")
        require_one_of(View, meta_view=meta_view)
        self.weighs, fixed = temperature == "learned", 1.0 if temperature == "learned" else temperature
        self.require_positive(filter_every=filter_every, temperature=fixed)
        if isinstance(filter, Filter):
            self.hparams["filter"] = OWN
        elif filter not in (None, OWN):
            require(filter in tuple(FILTERS), f"unknown filter {filter!r}: choose from {', '.join(FILTERS)}")
            filter = GradientScore(cosine_weight) if filter == "gradient_score" else FILTERS[str(filter)]()
        self.filter = filter if isinstance(filter, Filter) else None
        self.share, self.label_rate, self.negative_weight = share, label_rate, negative_weight
        self.regularizer, self.meta_view, self.train_on_all = regularizer, meta_view, train_on_all
        self.use_given, self.temperature, self.filter_every = use_given, fixed, filter_every
        self.centred = self.weighs
        self.joined = train_on_all and not self.weighs  # whether the meta batch is a part of the training batch

    def make_corrector(self, width: int, classes: int) -> nn.Module:
        return Weighing() if self.weighs else FeatureCorrector(width, classes)

    def default_meta_lr(self) -> float:
        """Labels that turn sharp early repeat what the network knew then, and it stops learning.

        Each step compounds their sharpness, so a fit of twice the steps may move half as far.
        """
        if not self.weighs:
            return 1e-5
        steps = self.fit_state.stages[-1].epochs * self.data.steps(self.batch_size)
        return META_REACH * min(1, META_STEPS / steps) / steps

    def corrected_loss(self, batches: tuple[Batch, Batch, Batch]) -> Tensor:
        first, clean, noisy = batches
        x, given, ids = map(torch.cat, zip(*batches, strict=True)) if self.joined else first
        step, stored = meta.real_pass(self.network, x), self.samples["targets"][ids]
        penalty = self.generalization(step.features, stored.argmax(1))

        def target() -> Tensor:
            return self.moved(stored, self.corrected(step.features, step.logits), given)

        meta_x, meta_loss = torch.cat([clean.x, noisy.x]), partial(self.meta_loss, clean.y, noisy.y)
        seen = step.features[len(first.y) :] if self.joined else None
        self.meta_step(step, target(), meta_x, meta_loss, penalty, seen)
        with torch.no_grad():
            corrected = target()
        self.samples.write("targets", ids, corrected)
        return F.cross_entropy(step.logits, corrected) + penalty

    def meta_loss(self, clean: Tensor, noisy: Tensor, features: Tensor, logits: Tensor) -> Tensor:
        """Of the samples with the labels `clean`, followed by those with the labels `noisy`."""
        count, weight = len(clean), self.negative_weight if self.filter else 0
        negative = weight and weight * negative_loss(logits[count:], noisy)
        return F.cross_entropy(logits[:count], clean) + negative + self.generalization(features[:count], clean)

    def corrected(self, features: Tensor, logits: Tensor) -> Tensor:
        return self.corrector(features.detach(), logits.detach())

    def moved(self, stored: Tensor, logits: Tensor, given: Tensor) -> Tensor:
        """`ŷ = λy ŷ + (1 − λy) q`."""
        evidence = log_columns(self.samples["matrix"], given) if self.use_given else 0
        if isinstance(self.corrector, Weighing):
            evidence = evidence * self.corrector.log_weights[1].exp()
        temperature = 1 if self.warming_up else 1 + (self.last_temperature - 1) * min(1, 2 * self.stage_point)
        return stored.lerp((logits / temperature + evidence).softmax(1), self.label_rate)

    @property
    def last_temperature(self) -> float:
        return self.temperature or (GOOD_FEATURES_TEMPERATURE if self.network.starts_with_features else 1)

    def validation_loss(self, logits: Tensor, given: Tensor) -> Tensor:
        """Where errors depend on the image, the likelihood prefers a network that repeats them to a sharpened one."""
        if self.last_temperature < 1:
            return 1 - self.accuracy(logits, given)
        return super().validation_loss(logits, given)

    def generalization(self, features: Tensor, labels: Tensor) -> Tensor | float:
        if not (self.regularizer and features.requires_grad):
            return 0.0
        return self.regularizer * generalization_loss(features, labels, len(self.matrix), ranks.total)

    def final_logits(self) -> Tensor:
        return self.scan(lambda x: self.corrected(*self.network.outputs(x)))

    # Filtering, between epochs.

    def setup(self, stage: str) -> None:
        super().setup(stage)
        lacking = stage == "fit" and not self.filter and self.hparams["filter"] == OWN
        require(not lacking, "this run used your own filter: pass it again")
        if self.filter:
            self.filter.state = self.samples

    def stage_identity(self, stage: Stage) -> object:
        """A sweep over the options of the meta step shares its warm-up."""
        if stage.name != "warm_up" or self.hparams["filter"] == OWN:
            return None
        return {name: value for name, value in self.hparams.items() if name not in AFTER_WARM_UP}

    def start_fit(self) -> None:
        self.samples["targets"] = self.one_hot(self.data.given.to(self.device))

    def end_epoch(self) -> None:
        last_of_warmup = self.warming_up and self.progress.is_over(self.stage, self.patience)
        if last_of_warmup or not self.progress.epochs % self.filter_every:
            self._filter(relabel=last_of_warmup or not self.warming_up)

    def end_stage(self) -> None:
        if not self.progress.is_over(self.stage, self.patience):  # an EarlyStopping has ended the warm-up
            self._filter(relabel=True)

    @torch.no_grad()
    def _filter(self, relabel: bool) -> None:
        ids = self.data.train_ids.to(self.device)
        given, classes = self.data.given.to(self.device)[ids], len(self.matrix)
        logits, corrected, features = self.scan(self._outputs, ids).tensor_split([classes, 2 * classes], dim=1)
        if self.weighs:  # among the surer predictions are the labels that the network has learned by heart
            self.samples["matrix"] = confusion(logits.argmax(1), given, classes, floor(classes))
        else:
            self.samples["matrix"] = confident_confusion(logits.softmax(1), given)
        if self.filter:
            self.samples["subset"] = torch.full_like(self.data.given, -1, device=self.device)
            self.samples["subset"][ids] = split_by_score(self.filter(logits, given, features), given, self.share)
        if relabel:
            self.samples["targets"][ids] = self.moved(self.samples["targets"][ids], corrected, given)

    def _outputs(self, x: Tensor) -> Tensor:
        features, logits = self.network.outputs(x)
        kept = features if self.filter and self.filter.needs_features else features[:, :0]
        return torch.cat([logits, self.corrected(features, logits), kept], dim=1)

    def draws(self) -> tuple[Draw, ...]:
        if self.warming_up:
            return super().draws()
        each = META_SHARE if self.weighs else self.share if self.joined else 0.5
        meta_draws = (Draw(self._members(subset), self.meta_view, each) for subset in (CLEAN, NOISY))
        members = None if self.train_on_all and not self.joined else self._members(COMPLEX)
        return Draw(members, share=1 - 2 * each * self.joined), *meta_draws

    def _members(self, subset: int) -> Tensor | None:
        """Without a filter, or if it left the subset empty, all samples stand in."""
        members = (self.samples["subset"] == subset).nonzero().squeeze(1) if self.filter else ()
        return members if isinstance(members, Tensor) and len(members) else None
