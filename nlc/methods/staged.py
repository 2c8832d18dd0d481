"""Runs a method's stages inside one `Trainer.fit`, on any number of ranks, and resumes them."""

import os
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor

from nlc.errors import require
from nlc.methods.classifier import Classifier
from nlc.noise.verdict import Verdict, judge
from nlc.outputs.dashboard import Dashboard
from nlc.outputs.findings import Finding
from nlc.outputs.metrics import TruthMetrics
from nlc.protocol import Batch, derive_seed
from nlc.training import checkpoints, limits, ranks
from nlc.training.divergence import check_finite
from nlc.training.samples import SampleState
from nlc.training.stages import Progress, Stage, Weights, snapshot


class Staged(Classifier, ABC):
    """Each stage ends on its chosen weights. After the last, `verdict` lists the wrong labels."""

    batch_size: int
    patience: int | None
    tolerance: float
    progress: Progress
    stage_name = ""  # of the running stage, or of the one that a checkpoint was saved in
    transition_source = "counted from the final predictions"
    needs_trusted = False  # whether it draws samples with true labels
    verdict: Verdict  # on all training samples, once the fit has ended
    interim: Verdict | None = None  # on the validation split, in an epoch that was validated

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.samples = SampleState()
        self._losses: list[Tensor] = []
        self._row: dict[str, float] = {}
        self._last: Weights | None = None
        self.findings: list[Finding] = []  # what an audit adds to the verdict

    @abstractmethod
    def loss(self, batch: Any) -> Tensor:
        """The mean loss of a `Batch`, or of a tuple with one `Batch` for each of several draws."""

    @abstractmethod
    def stages(self) -> list[Stage]:
        """The stages of a fit, in order."""

    def start_fit(self) -> None:
        """Called once before the first stage, and not on resume."""

    def end_epoch(self) -> None:
        """Called after each epoch that is not the last, before its checkpoint."""

    def end_stage(self) -> None:
        """Called when a stage that is not the last has ended, with its chosen weights in place."""

    def unquestioned(self) -> Tensor:
        """For each sample, whether its label is never flagged."""
        return self.data.reviewed

    def final_logits(self) -> Tensor:
        """The evidence on the true class of all samples, which the final pass weighs against their labels."""
        return self.scan()

    @property
    def stage(self) -> Stage:
        return self._stages[self.progress.stage]

    @property
    def in_last_stage(self) -> bool:
        return self.progress.stage == len(self._stages) - 1

    @property
    def finished(self) -> bool:
        return self._out_of_steps or (self.in_last_stage and self.progress.is_over(self.stage, self.patience))

    @property
    def _out_of_steps(self) -> bool:
        return 0 <= self._max_steps <= self.trainer.global_step

    # The start of a fit.

    @LightningModule.trainer.setter  # type: ignore[attr-defined]
    def trainer(self, trainer: Trainer | None) -> None:
        # The last moment at which an unset max_epochs can be told from the 1000 that Lightning puts there.
        if trainer is not None and trainer.max_epochs is None:
            trainer.fit_loop.max_epochs = -1
        self._trainer = trainer

    def configure_callbacks(self) -> list[Callback]:
        present = {type(callback) for callback in self.trainer.callbacks}
        return [kind() for kind in (TruthMetrics, Dashboard) if kind not in present]

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage != "fit":
            return
        trainer, data = self.trainer, self.data
        limits.check_fit(trainer)
        require(
            data.trusted_count or not self.needs_trusted,
            f"{type(self).__name__} needs trusted labels: set the data's option trusted to their number, such as 1000",
        )
        trainer.reload_dataloaders_every_n_epochs = 1  # stages differ in batch size, and so in steps
        self.progress = Progress(seed=trainer.strategy.broadcast(int(torch.randint(2**31, ()))))
        self._losses, self._row, self._last, self.summary = [], {}, None, {}
        self.samples.clear()
        if side := self.wanted_side():
            data.decode_as([3, side, side], unless_chosen=True)
        self._origin = {
            "data": checkpoints.describe(data),
            "trainer": checkpoints.describe_trainer(trainer),
            "seed_everything": int(os.environ.get("PL_GLOBAL_SEED", 0)),
            "fingerprint": data.fingerprint(),
            "held_out": data.held_out(),
        }
        if not hasattr(self, "network"):
            torch.manual_seed(self.progress.seed)
            self.build(data.info)
        data.frame(self.info)
        require(
            (self.info.classes, self.info.shape) == (data.classes, data.shape),
            f"this model was built for other classes or another shape than {data.title} has: create a new one",
        )
        if not self.training:
            self.train()
        self._plan_stages()
        self._max_epochs, self._max_steps, self._resumed = trainer.max_epochs, trainer.max_steps, False
        self.stage_name = self.stage.name

    def _plan_stages(self) -> None:
        steps = self.data.steps
        self._stages = limits.fit_into(self.stages(), self.trainer, lambda s: steps(s.batch_size or self.batch_size))

    def on_fit_start(self) -> None:
        self.data.frame(self.info)
        self.use_trainer_precision()
        if self._resumed:
            self.samples.update({name: state.to(self.device) for name, state in self.samples.items()})
            # Lifted until training starts. With max_steps, Lightning would replay the end of the saved epoch,
            # and with either limit reached it would skip the final pass.
            self._set_limits(-1, -1)
            return
        require(not self.trainer.current_epoch, "this Trainer has been used: create a new one, or resume by ckpt_path")
        if any(stage.fresh for stage in self._stages):
            self.progress.initial = snapshot(self.network)
        self.start_fit()

    def on_train_start(self) -> None:
        self._set_limits(self._max_epochs, self._max_steps)
        self.trainer.should_stop = self.finished
        ranks.exit_on_sigterm(self.trainer)
        self._begin_stage()
        self._clock = time.perf_counter()

    def _set_limits(self, epochs: int | None, steps: int) -> None:
        self.trainer.fit_loop.max_epochs, self.trainer.fit_loop.epoch_loop.max_steps = epochs, steps

    def _begin_stage(self) -> None:
        trained = {weight for group in self.trainer.optimizers[0].param_groups for weight in group["params"]}
        self._idle = [weight for weight in self.parameters() if weight.requires_grad and weight not in trained]
        self._seed_epoch()

    # An epoch.

    def on_train_epoch_start(self) -> None:
        self._seed_epoch()

    def _seed_epoch(self) -> None:
        torch.manual_seed(derive_seed(self.progress.seed, self.progress.epochs, self.global_rank))
        self.shared_random = np.random.default_rng([self.progress.seed, self.progress.epochs])  # alike on all ranks

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        with self.full_precision():
            loss = self.loss(batch)
        self._losses.append(loss.detach())
        if self.trainer.world_size > 1:  # DDP expects a gradient for every parameter, also for those that wait
            loss = loss + 0 * sum(weight.sum() for weight in self._idle)
        return loss

    def validated(self, ids: Tensor, given: Tensor, logits: Tensor) -> float:
        loss = super().validated(ids, given, logits)
        if self.trainer.state.fn == "fit" and not self.trainer.sanity_checking and logits.isfinite().all():
            self.interim = None if self.data.val_apart else self._judged(ids, logits, given)
            self.progress.observe(loss, self, self.tolerance)
        return loss

    def _judged(self, ids: Tensor, logits: Tensor, given: Tensor) -> Verdict:
        assumed = self.assumed_transition()
        verdict = judge(ids, logits, given, assumed)
        if assumed is None:
            self.matrix.copy_(verdict.transition)
        return verdict.trusting(self.unquestioned()[verdict.ids])

    def record(self, metrics: dict[str, float]) -> None:
        super().record(metrics)
        if not self.trainer.sanity_checking:
            self._row |= metrics

    def on_train_epoch_end(self) -> None:
        progress = self.progress
        ranks.follow_first([*self.buffers(), *self.samples.values()])
        if self._losses:  # none, if a checkpoint of the epoch's last step was resumed
            losses = ranks.mean(torch.stack(self._losses))
            check_finite(losses, self, f"epoch {progress.epochs + 1} ({self.stage.name})", str(self.trainer.precision))
            self.record({"train/loss": float(losses.mean())})
        ending = self._out_of_steps or progress.stage_epochs + 1 >= self.stage.epochs
        if ending and progress.chosen and "val/loss" not in self._row:  # or this epoch could never be chosen
            with self.evaluating():
                evaluated = [(batch.ids, batch.y, self(batch.x)) for batch in self.data.validation()]
            self.validated(*ranks.collect(evaluated))
        self.record({"stage": progress.stage, "lr": self.trainer.optimizers[0].param_groups[0]["lr"]})
        progress.history.append({"epoch": progress.epochs + 1, **self._row, "stage": self.stage.name})
        self._losses, self._row, self.interim = [], {}, None
        if not self.finished:
            self.end_epoch()
        started, self._clock = self._clock, time.perf_counter()
        progress.history[-1]["seconds"] = self._clock - started
        if progress.is_over(self.stage, self.patience):
            self._stage_is_over()
        if self.finished:
            self.trainer.should_stop = True
        elif progress.is_over(self.stage, self.patience):
            self._next_stage()

    def _stage_is_over(self) -> None:
        """Before anything of the stage is given up, also for the last."""

    def _next_stage(self) -> None:
        progress = self.progress
        self.load_state_dict(progress.chosen or self.state_dict())
        self.end_stage()
        progress.advance()
        self.stage_name = self.stage.name
        if self.stage.fresh and progress.initial:
            self.network.load_state_dict(progress.initial)
        if not any(stage.fresh for stage in self._stages[progress.stage + 1 :]):
            progress.initial = None
        self.zero_grad()
        self.trainer.strategy.setup_optimizers(self.trainer)
        self._begin_stage()

    # The end of a fit.

    def on_train_end(self) -> None:
        """Take the chosen weights, and judge every training label in one pass."""
        if not self.in_last_stage:
            warnings.warn(f"The fit was stopped in the stage {self.stage.name!r}, before the last.", stacklevel=1)
        self._last = snapshot(self)
        self.load_state_dict(self.progress.chosen or self._last)
        given = self.data.given.to(self.device)
        self.verdict = self._judged(torch.arange(len(given)), self.final_logits(), given)
        self.eval()

    @contextmanager
    def chosen_weights(self) -> Iterator[None]:
        """Hold the chosen weights of the running stage for a moment."""
        current = snapshot(self)
        self.load_state_dict(self.progress.chosen or current)
        yield
        self.load_state_dict(current)

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        super().test_step(batch, batch_idx)
        if self._last:  # after a fit, also test its last epoch
            last = {name: value.to(self.device) for name, value in self._last.items()}
            with self.full_precision():
                self._evaluated[-1] += (torch.func.functional_call(self, last, batch.x),)

    # Resuming.

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["nlc"]["stage"] = self.stage_name
        if "optimizer_states" in checkpoint and hasattr(self, "progress"):
            saved = {"progress": vars(self.progress), "samples": dict(self.samples), "finished": self.finished}
            checkpoint["nlc"] |= saved

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        origin = self._origin
        super().on_load_checkpoint(checkpoint)
        saved = checkpoint["nlc"]
        self.stage_name = saved["stage"]
        if not self._fitting:
            if saved.get("finished"):  # such as the one checkpoint of a stock Trainer, which `test` then loads
                checkpoint["state_dict"] = saved["progress"]["chosen"] or checkpoint["state_dict"]
            return
        require("progress" in saved, "this checkpoint holds only weights: resume from last.ckpt")
        self.data.resume(saved["origin"])
        origin |= {"fingerprint": self.data.fingerprint(), "held_out": self.data.held_out()}
        origin["data"] = checkpoints.describe(self.data)
        self._plan_stages()
        self.progress, self._origin, self._resumed = Progress(**saved["progress"]), origin, True
        self.samples.update(saved["samples"])

    def fixed_options(self) -> list[str]:
        return list(self.hparams) if self._fitting else super().fixed_options()

    @property
    def _fitting(self) -> bool:
        return self._trainer is not None and self.trainer.state.fn == "fit"
