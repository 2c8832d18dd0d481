"""Runs a method's stages inside one `Trainer.fit`, on any number of ranks, and resumes them."""

import os
import time
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from lightning import Trainer
from torch import Tensor

from nlc.backbones import pretrained_side
from nlc.data import adapt
from nlc.errors import require
from nlc.methods.parts import sharing
from nlc.methods.parts.guests import Guests
from nlc.noise.verdict import Verdict
from nlc.outputs import Result, metrics
from nlc.outputs.access import data_of
from nlc.protocol import derive_seed
from nlc.training import checkpoints, internals, limits, ranks
from nlc.training.divergence import check_finite
from nlc.training.optimizers import set_rate
from nlc.training.stages import FitState, Progress, Weights, snapshot

if TYPE_CHECKING:
    from nlc.methods.base import Method

AUTOCAST = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


class Driver(internals.Conductor):
    """The first of the Trainer's callbacks, so that the others find the network built and the rate set.

    A stage gives way to the next between two epochs, so that checkpoints and callbacks see its trained weights.
    """

    def __init__(self) -> None:
        self.guests, self.limits = Guests(), limits.Limits()
        self.row: dict[str, Any] = {}  # the metrics of the running epoch
        self.interim: Verdict | None = None  # on the validation split, if the epoch was validated
        self.last_weights: Weights | None = None
        self.result: Result | None = None
        self._losses: list[Tensor] = []
        self._idle: list[Tensor] = []
        self._resumed, self._planned_lr, self._rate, self._clock = False, 0.0, 0.0, 0.0

    # The start of a command.

    def join(self, trainer: Trainer, method: "Method", classes: list[str] | None) -> None:
        """Take the lead among the callbacks, and turn the user's own data into one of our DataModules."""
        self._take_lead(trainer)
        limits.check_trainer(trainer)
        module, loaders = internals.given_data(trainer)
        require(module or loaders, f"{method.command} needs data: a DataModule or a DataLoader")
        internals.use_datamodule(trainer, adapt(module, classes=classes, **loaders))

    def _take_lead(self, trainer: Trainer) -> None:
        self.guests = Guests(internals.conduct(trainer, self))
        self.guests.refuse_unfit()

    def setup(self, trainer: Trainer, method: "Method", stage: str) -> None:
        self._take_lead(trainer)  # again: Lightning has added the module's callbacks, and put its tuners first
        if stage != "fit":
            return
        data, name = method.data, type(method).__name__
        limits.check_fit(trainer)
        require(
            data.trusted_count or not method.needs_trusted,
            f"{name} needs trusted labels: set the data's option trusted to their number, such as 1000",
        )
        require(method.automatic_optimization, "manual optimisation is not supported: take other steps inside `loss`")
        progress = Progress(seed=trainer.strategy.broadcast(int(torch.randint(2**31, ()))))
        method.samples.clear()
        method.fit_state, method.evaluator.scores = FitState(progress=progress, samples=method.samples), {}
        self.last_weights, self.result, self._resumed = None, None, False
        own_side = method.hparams["pretrained"] is not False and pretrained_side(method.given["backbone"])
        if side := method.hparams["image_size"] or own_side:
            data.decode_as([3, side, side], unless_chosen=True)
        torch.manual_seed(progress.seed)
        method.prepare(data.info)
        data.frame(method.info)
        require(
            (method.info.classes, method.info.shape) == (data.classes, data.shape),
            f"this model was built for other classes or another shape than {data.title} has: create a new one",
        )
        if not method.training:
            method.train()
        method.origin["trainer"] = checkpoints.describe_trainer(trainer)
        self.limits = limits.given_limits(trainer, len(method.stages()))
        self._plan(method)
        self.guests.welcome(method)

    def _plan(self, method: "Method") -> None:
        """Work out the stages, and tell the Trainer their length."""
        trainer, data, state = method.trainer, data_of(method.trainer), method.fit_state
        state.origin |= {
            "data": checkpoints.describe(data.origin_of or data),
            "seed_everything": int(os.environ.get("PL_GLOBAL_SEED", 0)),
            "fingerprint": data.fingerprint(),
            "held_out": data.held_out(),
        }
        state.stages = limits.fit_into(
            method.stages(), self.limits, trainer, lambda stage: data.steps(stage.batch_size or method.batch_size)
        )
        state.stage_name, self._planned_lr = state.stage.name, method.lr
        self._apply_limits(method)

    def _apply_limits(self, method: "Method") -> None:
        epochs = method.fit_state.total_epochs if self.limits.epochs == -1 else self.limits.epochs
        ahead = max(0, method.trainer.current_epoch - method.progress.epochs)  # an epoch that a resume repeats
        internals.set_limits(method.trainer, epochs + ahead, self.limits.steps)

    def resume(self, method: "Method", origin: dict[str, Any]) -> None:
        """Go on from the progress of a checkpoint with this origin."""
        method.data.resume(origin)
        self._plan(method)
        self._resumed = True

    def on_fit_start(self, trainer: Trainer, method: "Method") -> None:
        method.data.frame(method.info)
        self._use_precision(trainer, method)
        if method.hparams["compile"]:
            require(method.hparams.get("lookahead") != "full", "compile cannot be combined with lookahead full")
        if method.hparams["compile"] is True:
            for network in method.networks():
                network.compile_training(graphs=trainer.accumulate_grad_batches == 1)
        metrics.log_options(trainer, checkpoints.describe(method), method.origin)
        if not self._resumed:
            require(not trainer.current_epoch, "this Trainer has been used: create a new one, or resume by ckpt_path")
            built = set(method.parameters())
            method.fit_state.start(method.network)
            method.start_fit()
            require(set(method.parameters()) <= built, "what start_fit creates would never be trained: use `build`")
            while sharing.take_over(method):
                self._next_stage(trainer, method)
        self._begin_stage(trainer, method)

    def before_epochs(self, trainer: Trainer, method: "Method") -> None:
        if method.lr != self._planned_lr:  # a LearningRateFinder has set it
            self._plan(method)
            trainer.strategy.setup_optimizers(trainer)
        self.guests.check_start(method)
        self.guests.thaw_resumed(method)
        internals.exit_on_sigterm(trainer)
        self.between_epochs(trainer, method)

    def on_train_start(self, trainer: Trainer, method: "Method") -> None:
        self._apply_limits(method)
        self._begin_epoch(method)  # a resume from inside an epoch has no `on_train_epoch_start`
        self._clock = time.perf_counter()

    def _use_precision(self, trainer: Trainer, method: "Method") -> None:
        for network in method.networks():
            network.autocast = AUTOCAST.get(str(trainer.precision))

    def on_test_start(self, trainer: Trainer, method: "Method") -> None:
        method.evaluator.clear()
        if method.command != "fit":
            internals.exit_on_sigterm(trainer)
            method.evaluator.start(method)
            self._use_precision(trainer, method)

    def on_predict_start(self, trainer: Trainer, method: "Method") -> None:
        self.on_test_start(trainer, method)

    def on_validation_start(self, trainer: Trainer, method: "Method") -> None:
        self.on_test_start(trainer, method)
        ranks.follow_first(method.buffers())  # each rank has its own BatchNorm statistics of the last step
        self.guests.complete_averages(method)

    # An epoch.

    def on_train_epoch_start(self, trainer: Trainer, method: "Method") -> None:
        self._begin_epoch(method)
        if not self.guests.swa_sets_rate(trainer.current_epoch):
            self.on_train_batch_start(trainer, method, None, 0)

    def _begin_epoch(self, method: "Method") -> None:
        progress = method.progress
        torch.manual_seed(derive_seed(progress.seed, progress.epochs, method.global_rank))
        method.shared_random = np.random.default_rng([progress.seed, progress.epochs])
        self._losses, self.row, self.interim = [], {"epoch": progress.epochs + 1}, None

    def on_train_batch_start(self, trainer: Trainer, method: "Method", batch: Any, batch_idx: int) -> None:
        state, schedule = method.fit_state, method.given["schedule"]
        epochs = state.progress.stage_epochs + (batch_idx + 0.5) / trainer.num_training_batches
        state.point = epochs / state.stage.epochs
        if not trainer.lr_scheduler_configs:  # any scheduler takes the place of ours
            set_rate(trainer.optimizers[0], schedule, state.point)
        self._rate = trainer.optimizers[0].param_groups[0]["lr"]

    def stepped(self, loss: Tensor) -> Tensor:
        """Note the loss of a step. DDP expects a gradient for every parameter, also for those that wait."""
        self._losses.append(loss.detach())
        return loss + 0 * sum(weight.sum() for weight in self._idle) if self._idle else loss

    def on_validation_end(self, trainer: Trainer, method: "Method") -> None:
        latest, method.evaluator.latest = method.evaluator.latest, None
        if latest and latest.logits.isfinite().all():
            self.interim = None if method.data.val_apart else method.judge(latest.ids, latest.logits, latest.given)
            method.progress.observe(latest.loss, None if self.guests.average else method, method.tolerance)

    def on_train_epoch_end(self, trainer: Trainer, method: "Method") -> None:
        state, progress, data = method.fit_state, method.progress, data_of(trainer)
        ranks.follow_first([*method.buffers(), *method.samples.values()])
        if self._losses:  # none, if a checkpoint of the epoch's last step was resumed
            losses = ranks.mean(torch.stack(self._losses))
            check_finite(losses, method, f"epoch {progress.epochs + 1} ({state.stage.name})", str(trainer.precision))
            method.record({"train/loss": float(losses.mean())})
        ending = self._out_of_steps(trainer) or progress.stage_epochs + 1 >= state.stage.epochs
        if ending and progress.chosen and "val/loss" not in self.row:  # or this epoch could never be chosen
            with torch.no_grad():
                method.evaluator.validate(method, *method.run_over(data.validation()))
            self.on_validation_end(trainer, method)
        method.record(metrics.of_epoch(self.interim, method.samples, data))
        method.record({"stage": progress.stage, "lr": float(self._rate)})
        self.row["stage"] = state.stage.name
        state.end_epoch(self.row)
        self._note_if_finished(trainer, method)
        if state.finished:
            self.guests.choose_swa(method)
        else:
            method.end_epoch()
        started, self._clock = self._clock, time.perf_counter()
        self.row["seconds"] = self._clock - started

    def on_save_checkpoint(self, trainer: Trainer, method: "Method", checkpoint: dict[str, Any]) -> None:
        if method.command == "fit":
            self._note_if_finished(trainer, method)
            self.guests.complete_averages(method)

    # From stage to stage.

    def _out_of_steps(self, trainer: Trainer) -> bool:
        return 0 <= self.limits.steps <= trainer.global_step

    def _stage_is_over(self, method: "Method") -> bool:
        return method.progress.is_over(method.stage, method.patience) or self.guests.out_of_patience

    def _note_if_finished(self, trainer: Trainer, method: "Method") -> None:
        over = method.in_last_stage and self._stage_is_over(method)
        method.fit_state.finished = over or self._out_of_steps(trainer)

    def between_epochs(self, trainer: Trainer, method: "Method") -> None:
        self._note_if_finished(trainer, method)
        trainer.should_stop |= method.fit_state.finished
        if not self._stage_is_over(method):
            return
        sharing.offer(method)
        if not method.fit_state.finished and (self.guests.out_of_patience or not trainer.should_stop):
            trainer.should_stop = False
            self._next_stage(trainer, method)

    def _next_stage(self, trainer: Trainer, method: "Method") -> None:
        if method.progress.chosen:
            method.load_state_dict(method.progress.chosen)
        method.end_stage()
        method.fit_state.advance(method, method.network)
        method.zero_grad()
        trainer.strategy.setup_optimizers(trainer)
        self.guests.begin_stage()
        self._begin_stage(trainer, method)

    def _begin_stage(self, trainer: Trainer, method: "Method") -> None:
        trained = {weight for group in trainer.optimizers[0].param_groups for weight in group["params"]}
        sure = trained & {weight for network in method.networks() for weight in network.parameters()}
        self._idle = [w for w in method.parameters() if w.requires_grad and w not in sure and trainer.world_size > 1]
        self._replay(method, method.hparams["compile"] == "graphs")

    def _replay(self, method: "Method", wanted: bool) -> None:
        for network in method.networks():
            network.replay(wanted)

    # The end of a fit.

    def on_train_end(self, trainer: Trainer, method: "Method") -> None:
        self._replay(method, False)
        self.last_weights = snapshot(method)
        self.guests.complete_averages(method)
        if not method.fit_state.finished:
            self.guests.choose_swa(method)

    def on_exception(self, trainer: Trainer, method: "Method", exception: BaseException) -> None:
        self._replay(method, False)

    def after_epochs(self, trainer: Trainer, method: "Method") -> None:
        """Take the chosen weights, and judge every training label in one pass."""
        state, data = method.fit_state, data_of(trainer)
        require(state.progress.epochs, "the fit was stopped before its first epoch, so there is no model")
        epoch = state.deliver(method)
        if state.stage_name != state.stages[-1].name:
            warnings.warn(
                f"The fit was stopped in the stage {state.stage.name!r}, and ends on the weights of "
                f"{state.stage_name!r}, which is not the last.",
                stacklevel=1,
            )
        self.interim = None
        verdict = method.final_verdict()
        method.eval()
        history, numbers = state.progress.history, metrics.of_fit(verdict, data)
        for logger in trainer.loggers:
            logger.log_metrics(numbers, trainer.global_step)
            logger.save()
        summary = {
            "method": type(method).__name__,
            "data": state.origin["data"]["class_path"].rpartition(".")[2],
            "stage": state.stage_name,
            "epochs": len(history),
            "chosen_epoch": epoch,
            "seconds": sum(row["seconds"] for row in history),
            "transition/source": method.transition_source,
            "trusted_labels": data.trusted_count if method.needs_trusted else 0,
            "backbone/pretrained": method.network.pretrained,
            "backbone/returns": "logits" if method.network.traits.classifies else "features",
            **method.choices(),
            **numbers,
        }
        transition = verdict.transition if method.assumed_transition() is None else method.transition.cpu()
        self.result = Result(verdict, transition, data.classes, tuple(map(dict, history)), summary)
