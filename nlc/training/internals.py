"""All that relies on private parts of Lightning. tests/contract/test_internals.py fails when one of them changes."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning import Callback, LightningDataModule, LightningModule, Trainer
from lightning.pytorch.callbacks import StochasticWeightAveraging, WeightAveraging
from lightning.pytorch.core.hooks import DataHooks
from lightning.pytorch.loops import _FitLoop
from lightning.pytorch.strategies import DDPStrategy, Strategy
from lightning.pytorch.trainer.connectors.checkpoint_connector import _CheckpointConnector
from lightning.pytorch.trainer.states import RunningStage
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch import nn
from torch.optim.swa_utils import AveragedModel

from nlc.protocol import Batch
from nlc.training import ranks

IDLE_HOOKS = {name: getattr(DataHooks, name) for name in ("on_before_batch_transfer", "on_after_batch_transfer")}


class Conductor(Callback):
    """A callback with three more hooks. Each runs after all that other callbacks and the module do at that point."""

    def before_epochs(self, trainer: Trainer, module: Any) -> None:
        """The optimiser of a checkpoint is restored, and no loader is made yet."""

    def between_epochs(self, trainer: Trainer, module: Any) -> None:
        """The epoch's checkpoints are written, and Lightning has yet to look at `should_stop`."""

    def after_epochs(self, trainer: Trainer, module: Any) -> None:
        """After `on_train_end`, with the module still on its device."""


def conduct(trainer: Any, conductor: Conductor) -> list[Callback]:
    """Put it before all other callbacks, which are returned."""
    others = [callback for callback in trainer.callbacks if not isinstance(callback, Conductor)]
    trainer.callbacks = [conductor, *others]
    trainer.reload_dataloaders_every_n_epochs = 1  # stages differ in batch size, and so in steps
    trainer.fit_loop.__class__, trainer._checkpoint_connector.__class__ = _ConductedLoop, _OwnCheckpoints
    if trainer.max_epochs is None:  # or Lightning puts 1000 there, which looks like the user's choice
        set_limits(trainer, -1, trainer.max_steps)
    return others


class _ConductedLoop(_FitLoop):
    def _tell(self, hook: str) -> bool:
        first = next(iter(vars(self.trainer)["callbacks"]), None)
        if conducted := isinstance(first, Conductor):
            getattr(first, hook)(self.trainer, self.trainer.lightning_module)
        return conducted

    @property
    def skip(self) -> bool:
        """A resumed fit that has reached its limit still has its final pass to make."""
        return False

    def _iteration_based_training(self) -> bool:
        """With `max_steps`, Lightning would replay the end of the saved epoch."""
        return False

    def run(self) -> None:
        if self._tell("before_epochs") or self.max_steps == -1:
            super().run()
            return
        # A tuner has put the callbacks aside, and counts in steps. Our stages' length must not cut it short.
        epochs, self.max_epochs = self.max_epochs, -1
        super().run()
        self.max_epochs = epochs

    def on_advance_end(self) -> None:
        super().on_advance_end()
        self._tell("between_epochs")

    def on_run_end(self) -> None:
        super().on_run_end()
        self._tell("after_epochs")


class _OwnCheckpoints(_CheckpointConnector):
    """Under SLURM, Lightning gives every command the newest hpc_ckpt_*.ckpt of its root folder, whoever wrote it."""

    @property
    def _hpc_resume_path(self) -> str | None:
        requeued = self.trainer.state.fn == "fit" and int(os.environ.get("SLURM_RESTART_COUNT", 0))
        for callback in self.trainer.checkpoint_callbacks if requeued else ():
            if isinstance(callback, Requeues):
                return callback.checkpoint_to_resume()
        return super()._hpc_resume_path if requeued else None

    def hpc_save_path(self, folderpath: Any) -> str:  # type: ignore[override]
        own = (callback.path for callback in self.trainer.checkpoint_callbacks if isinstance(callback, Requeues))
        return super().hpc_save_path(next(own, folderpath))


class Requeues:
    """A checkpoint callback whose folder a requeued SLURM job goes on in."""

    path: Path

    def checkpoint_to_resume(self) -> str | None:
        raise NotImplementedError


class Module(LightningModule):
    """A LightningModule that learns when a Trainer takes it up, and whose steps may have several batches."""

    def attach(self, trainer: Trainer) -> None:
        """The first moment of `fit`, `validate`, `test` or `predict`: the data is known, and no hook has run."""

    @property
    def command(self) -> str | None:
        """What the Trainer is doing with it: fit, validate, test, predict or nothing."""
        state = self._trainer and self._trainer.state
        return state.fn.value if state and state.fn and not state.stopped else None

    @LightningModule.trainer.setter  # type: ignore[attr-defined]
    def trainer(self, trainer: Trainer | None) -> None:
        self._trainer = trainer
        if trainer is not None and self.command:
            self.attach(trainer)

    def __setattr__(self, name: str, value: Any) -> None:
        """Lightning names the running hook 40 times in a step, and torch would look for a parameter each time."""
        if name == "_current_fx_name":
            vars(self)[name] = value
        else:
            super().__setattr__(name, value)

    def _call_batch_hook(self, hook_name: str, batch: Any, *args: Any) -> Any:
        """A hook such as `on_after_batch_transfer` gets one `Batch` at a time.

        Lightning takes 2% of a small step to find that nobody has overridden it.
        """
        owners, idle = (self, (self._trainer and vars(self._trainer)["datamodule"]) or self), IDLE_HOOKS.get(hook_name)
        if idle and all(getattr(getattr(owner, hook_name), "__func__", None) is idle for owner in owners):
            return batch
        if type(batch) is tuple:
            return tuple(self._call_batch_hook(hook_name, part, *args) for part in batch)
        return super()._call_batch_hook(hook_name, batch, *args)


def delivered(module: LightningModule, batch: Batch) -> Batch:
    """A batch as the Trainer would hand it to `validation_step`, after the three hooks of the transfer."""
    with _stage(module.trainer, RunningStage.VALIDATING):
        return module._apply_batch_transfer_handler(module._on_before_batch_transfer(batch))


@contextmanager
def _stage(trainer: Trainer, stage: RunningStage) -> Iterator[None]:
    before, trainer.state.stage = trainer.state.stage, stage
    try:
        yield
    finally:
        trainer.state.stage = before


def given_data(trainer: Trainer) -> tuple[LightningDataModule | None, dict[str, Any]]:
    """The DataModule or the loaders by split that the running command got, or else the DataModule of the one before."""
    loops = trainer.fit_loop, trainer.validate_loop, trainer.test_loop, trainer.predict_loop
    sources = (vars(loop)["_data_source"] for loop in loops)
    loaders = {
        source.name.removesuffix("_dataloader"): source.dataloader()
        for source in sources
        if source.is_defined() and not isinstance(source.instance, LightningDataModule)
    }
    return None if loaders else vars(trainer)["datamodule"], loaders


def use_datamodule(trainer: Trainer, data: LightningDataModule) -> None:
    trainer._data_connector.attach_datamodule(trainer.lightning_module, data)


def set_limits(trainer: Trainer, epochs: int, steps: int) -> None:
    """`max_epochs` and `max_steps` have no setters."""
    trainer.fit_loop.max_epochs, trainer.fit_loop.epoch_loop.max_steps = epochs, steps


def is_plain_ddp(strategy: Strategy) -> bool:
    """Whether the first rank is this process. The results of a spawned or forked one never come back."""
    return isinstance(strategy, DDPStrategy) and strategy._start_method == "popen"


def running_average(callback: WeightAveraging) -> AveragedModel | None:
    return callback._average_model


def swa_average(callback: StochasticWeightAveraging) -> nn.Module | None:
    """None until it has seen an epoch."""
    return callback._average_model if callback.n_averaged else None


def exit_on_sigterm(trainer: Trainer) -> None:
    """Stop at once. Nothing needs saving, since last.ckpt is always whole.

    Lightning's handler only sets a flag that no long pass looks at, and with several ranks its broadcast deadlocks
    with the collective that the signal interrupted. Lightning restores the first handler at the end.
    """
    earlier: Callable[..., Any] | int | None = signal.getsignal(signal.SIGTERM)

    def stop(number: int, frame: object) -> None:
        if trainer.strategy.launcher:
            trainer.strategy.launcher.kill(signal.SIGTERM)
        if callable(earlier) and not ranks.several():
            earlier(number, frame)
        raise SIGTERMException

    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, stop)
