"""Lightning's own callbacks in a fit with stages. Each does what its docs say, or is refused with the reason."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeVar

import torch
from lightning import Callback
from lightning.pytorch import callbacks as stock
from lightning.pytorch.callbacks.early_stopping import EarlyStoppingReason

from nlc.errors import require
from nlc.training import internals, ranks
from nlc.training.stages import holding, snapshot

if TYPE_CHECKING:
    from nlc.methods.base import Method

REFUSED = {
    stock.BatchSizeFinder: "it tries only the first stage, and later ones draw more for each step. Set batch_size",
    stock.ModelPruning: "it renames the weights, so a stage could not end on its chosen ones. Prune the trained model",
}
WATCHERS = (
    stock.Checkpoint,
    stock.ProgressBar,
    stock.ModelSummary,
    stock.LearningRateMonitor,
    stock.DeviceStatsMonitor,
)

C = TypeVar("C")


class Guests:
    def __init__(self, callbacks: Iterable[Callback] = ()) -> None:
        self._callbacks = list(callbacks)

    def __getstate__(self) -> dict[str, list[Callback]]:
        """Averaging callbacks copy the method, and should not copy themselves with it."""
        return {"_callbacks": []}

    def _of(self, kind: type[C]) -> list[C]:
        return [callback for callback in self._callbacks if isinstance(callback, kind)]

    @property
    def only_watch(self) -> bool:
        return all(isinstance(c, WATCHERS) or type(c).__module__.startswith("nlc.") for c in self._callbacks)

    @property
    def unfreeze(self) -> bool:
        """Whether one of them adds frozen weights to the optimiser later."""
        return bool(self._of(stock.BaseFinetuning))

    @property
    def average(self) -> bool:
        """Whether the fit delivers an average, in place of the weights of one epoch."""
        return bool(self._of(stock.WeightAveraging) or self._of(stock.StochasticWeightAveraging))

    @property
    def out_of_patience(self) -> bool:
        """An `EarlyStopping` ends the stage when its patience runs out. Its thresholds end the fit."""
        reasons = {stopper.stopping_reason for stopper in self._of(stock.EarlyStopping)}
        return reasons - {EarlyStoppingReason.NOT_STOPPED} == {EarlyStoppingReason.PATIENCE_EXHAUSTED}

    def refuse_unfit(self) -> None:
        for kind, reason in REFUSED.items():
            require(not self._of(kind), f"{kind.__name__} is not supported: {reason}")

    def welcome(self, method: "Method") -> None:
        """Before their own `setup`."""
        for tuner in self._of(stock.BaseFinetuning):
            name, stages = type(tuner).__name__, method.fit_state.stages
            require(len(stages) == 1, f"{name} needs one optimiser, but each stage of this method has its own")
            require(len(method.networks()) == 1, f"{name} needs one network, but this method has several")
            require(not ranks.several(), f"{name} needs one device: DDP would not synchronise what it unfreezes")
            vars(method).setdefault("backbone", method.network.body)  # where Lightning looks, and not as a submodule

    def check_start(self, method: "Method") -> None:
        """After their `on_fit_start`."""
        for average in filter(None, map(internals.running_average, self._of(stock.WeightAveraging))):
            if not (average.avg_fn or average.multi_avg_fn):  # a GPU's default fails on BatchNorm's integer counter
                average.avg_fn = torch.optim.swa_utils.get_swa_avg_fn()
        before = method.fit_state.total_epochs - method.fit_state.stages[-1].epochs
        for swa in self._of(stock.StochasticWeightAveraging):
            require(
                swa.swa_start >= before,
                f"StochasticWeightAveraging must start in the last stage: set swa_epoch_start to {before + 1} or more",
            )

    def thaw_resumed(self, method: "Method") -> None:
        """On resume a finetuning callback freezes the backbone again, also if it had been released."""
        stepped = method.trainer.optimizers[0].state
        for module in method.modules() if self.unfreeze else ():
            if any(weight in stepped for weight in module.parameters(recurse=False)):
                stock.BaseFinetuning.make_trainable(module)

    def begin_stage(self) -> None:
        """Losses and weights of different stages don't compare."""
        for stopper in self._of(stock.EarlyStopping):
            stopper.wait_count, stopper.stopping_reason = 0, EarlyStoppingReason.NOT_STOPPED
            stopper.best_score = torch.tensor(torch.inf if stopper.mode == "min" else -torch.inf)
        for average in filter(None, map(internals.running_average, self._of(stock.WeightAveraging))):
            average.n_averaged.zero_()

    @torch.no_grad()
    def complete_averages(self, method: "Method") -> None:
        """Before an average is used. An empty one is the present weights, and the method's estimates are no weights."""
        for average in filter(None, map(internals.running_average, self._of(stock.WeightAveraging))):
            averaged = {id(tensor) for network in method.networks() for tensor in network.buffers()}
            averaged = averaged | set(map(id, method.parameters())) if average.n_averaged else set()
            ours, theirs = ([*each.parameters(), *each.buffers()] for each in (method, average.module))
            for tensor, copy in zip(ours, theirs, strict=True):
                if id(tensor) not in averaged:
                    copy.copy_(tensor)

    def swa_sets_rate(self, epoch: int) -> bool:
        """Also at the start of a resumed epoch, when its scheduler is yet to be made again."""
        return any(swa.swa_start < epoch for swa in self._of(stock.StochasticWeightAveraging))

    def choose_swa(self, method: "Method") -> None:
        """SWA would update BatchNorm in one more epoch, in which a method would also change its labels and matrix."""
        for swa in self._of(stock.StochasticWeightAveraging):
            if average := internals.swa_average(swa):
                ids = method.data.train_ids[method.shared_random.permutation(len(method.data.train_ids))]
                with holding(method, method.state_dict()):
                    swa.transfer_weights(average, method)  # type: ignore[arg-type]
                    for network in method.networks():
                        batches = (internals.delivered(method, batch) for batch in method.data.scan(ids))
                        torch.optim.swa_utils.update_bn((x for b in batches for x in network.pieces(b.x)), network)
                    ranks.follow_first(method.buffers())
                    method.progress.chosen, method.progress.chosen_epoch = snapshot(method), method.progress.epochs
