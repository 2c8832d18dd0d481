"""The callbacks that fill the folder of a run."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import yaml
from lightning import Trainer
from lightning.pytorch.callbacks import Checkpoint
from torch import Tensor, nn

from nlc.errors import InputError, NlcError, require, writing
from nlc.files import replacing, write_text
from nlc.outputs.access import Run, data_of
from nlc.outputs.findings import KINDS
from nlc.outputs.writing import write_metrics, write_results, write_skipped, write_summary
from nlc.protocol import Batch
from nlc.tables import write_rows
from nlc.training import checkpoints, ranks
from nlc.training.internals import Requeues
from nlc.training.stages import holding

FIT_FILES = ("config.yaml", "checkpoints", "metrics.csv", "labels.csv", "transition.csv", "report.html", "summary.json")
AUDIT_FILES = tuple(f"{name}.csv" for name in KINDS)
FILES = {
    "fit": (*FIT_FILES, *AUDIT_FILES, "contents.csv", "skipped.csv", "history"),
    "validate": ("summary.json",),
    "test": ("summary.json",),
    "predict": ("predictions.csv", "predictions-skipped.csv"),
}
PAUSE = 10  # the least seconds between checkpoints on an accelerator, where a write can take longer than an epoch


class Checkpoints(Checkpoint, Requeues):
    """Writes config.yaml, the checkpoints and metrics.csv of a fit. It never replaces those of another run.

    The folder is created only when training starts, so a refused command leaves nothing in the way of the next.

    Args:
        path: The folder.
        config: The text of config.yaml. By default it describes the method, the data and the Trainer.
    """

    path: Path
    # Loggers that upload checkpoints read these, as they do from Lightning's ModelCheckpoint.
    save_top_k = 1
    current_score = best_model_score = None

    def __init__(self, path: str | Path, config: str | None = None) -> None:
        self.path, self.config = Path(path).expanduser(), config
        self.best_model_path = str(self.path / "checkpoints" / "best.ckpt")
        self.last_model_path = str(self.path / "checkpoints" / "last.ckpt")
        self._fitted: Run | None = None
        self._saved_epoch, self._saved_at = 0, 0.0

    def check_free(self, command: str) -> None:
        """Refuse a folder that holds what this command would write."""
        taken = [name for name in FILES[command] if (self.path / name).exists()]
        last = command == "fit" and self.checkpoint_to_resume()
        advice = f", or resume it with --ckpt_path {last}" if last else ""
        require(not taken, f"{self.path}: it holds another run ({', '.join(taken)}): choose another folder{advice}")

    def checkpoint_to_resume(self) -> str | None:
        """None for an audit, since a resumed fit would write its report again without the findings."""
        audit = any((self.path / name).exists() for name in AUDIT_FILES)
        return self.last_model_path if Path(self.last_model_path).exists() and not audit else None

    def _on_first_rank(self, trainer: Trainer, work: Callable[[], object]) -> None:
        """All ranks learn of a failure, so that none waits."""
        problem = None
        if trainer.is_global_zero:
            try:
                with writing(self.path):
                    work()
            except InputError as error:
                problem = str(error)
        problem = trainer.strategy.broadcast(problem)
        require(problem is None, str(problem))

    def _claim(self, command: str) -> None:
        self.check_free(command)
        self.path.mkdir(parents=True, exist_ok=True)
        if command == "fit":
            (self.path / "checkpoints").mkdir()  # fails for the second of two runs that start at once

    def on_train_start(self, trainer: Trainer, method: Run) -> None:
        self._fitted, last = method, self.checkpoint_to_resume()
        self._saved_epoch, self._saved_at = method.fit_state.progress.epochs, time.monotonic()
        resumed = bool(last and trainer.ckpt_path and Path(last).samefile(trainer.ckpt_path))
        if trainer.strategy.broadcast(resumed):
            return
        self._on_first_rank(trainer, lambda: self._claim("fit"))
        try:  # a run that is stopped in its first epoch resumes like any other
            self._on_first_rank(trainer, lambda: write_text(self.path / "config.yaml", self.config or _config(method)))
            self._save(trainer, self.last_model_path)
        except NlcError:  # such as a full disk. Nothing is trained yet, and nothing may be in the way of the next try
            if trainer.is_global_zero:
                shutil.rmtree(self.path / "checkpoints")
                (self.path / "config.yaml").unlink(missing_ok=True)
            raise
        self._write_skipped(trainer)

    def on_train_epoch_end(self, trainer: Trainer, method: Run) -> None:
        state, progress = method.fit_state, method.fit_state.progress
        soon = trainer.strategy.root_device.type != "cpu" and time.monotonic() < self._saved_at + PAUSE
        if trainer.strategy.broadcast(soon and not (state.finished or trainer.should_stop)):
            return
        if state.in_last_stage and progress.delivered_epoch > self._saved_epoch:
            with holding(cast(nn.Module, method), progress.chosen):
                self._save(trainer, self.best_model_path, weights_only=True)
        self._save(trainer, self.last_model_path)
        if trainer.is_global_zero:
            write_metrics(self.path, progress.history)
        self._saved_epoch, self._saved_at = progress.epochs, time.monotonic()

    def on_fit_end(self, trainer: Trainer, method: Run) -> None:
        self._save(trainer, self.best_model_path, weights_only=True)
        self._write_skipped(trainer)
        for logger in trainer.loggers if trainer.is_global_zero else ():
            logger.finalize("success")  # again, so that one that uploads checkpoints gets the final best.ckpt

    def _save(self, trainer: Trainer, path: str, weights_only: bool = False) -> None:
        if trainer.is_global_zero:
            with replacing(Path(path)) as draft:
                trainer.save_checkpoint(draft, weights_only=weights_only)
            for logger in trainer.loggers:
                logger.after_save_checkpoint(self)  # type: ignore[arg-type]
        else:
            trainer.save_checkpoint(path, weights_only=weights_only)  # writes nothing, but waits for rank 0

    def _write_skipped(self, trainer: Trainer, name: str = "skipped.csv") -> None:
        skipped = ranks.merged(data_of(trainer).skipped())
        if trainer.is_global_zero:
            write_skipped(self.path / name, skipped)


class RunFolder(Checkpoints):
    """Writes the checkpoints and results of a run. It never replaces those of another.

    Args:
        path: The folder.
        config: The text of config.yaml. By default it describes the method, the data and the Trainer.
    """

    def __init__(self, path: str | Path, config: str | None = None) -> None:
        super().__init__(path, config)
        self._predicted: list[tuple[Tensor, ...]] = []

    def on_fit_end(self, trainer: Trainer, method: Run) -> None:
        super().on_fit_end(trainer, method)
        if trainer.is_global_zero:
            write_results(self.path, method.result, data_of(trainer))

    def on_test_end(self, trainer: Trainer, method: Run) -> None:
        if self._fitted is None:
            self._on_first_rank(trainer, lambda: self._claim("test"))
        elif self._fitted is method:
            self._write_skipped(trainer)
        if trainer.is_global_zero and self._fitted in (None, method):  # another model's results are not this run's
            write_summary(self.path, method.summary)

    def on_validation_end(self, trainer: Trainer, method: Run) -> None:
        if trainer.state.fn == "validate":
            self.on_test_end(trainer, method)

    def on_predict_epoch_start(self, trainer: Trainer, method: Run) -> None:
        self._on_first_rank(trainer, lambda: self._claim("predict"))
        self._predicted = []

    def on_predict_batch_end(self, trainer: Trainer, method: Run, outputs: Tensor, batch: Batch, *_: Any) -> None:
        self._predicted.append((batch.ids, *outputs.max(1)))

    def on_predict_epoch_end(self, trainer: Trainer, method: Run) -> None:
        columns = [column.tolist() for column in ranks.collect(self._predicted)]
        samples, classes = data_of(trainer).to_predict, method.info.classes
        rows = ((samples.name(row), classes[label], round(p, 6)) for row, p, label in zip(*columns, strict=True))
        if trainer.is_global_zero:
            write_rows(self.path / "predictions.csv", ["id", "predicted", "confidence"], rows)
        beside_a_fit = any((self.path / name).exists() for name in FILES["fit"])  # whose list is not to be replaced
        self._write_skipped(trainer, "predictions-skipped.csv" if beside_a_fit else "skipped.csv")


def _config(method: Run) -> str:
    others = {name: method.fit_state.origin[name] for name in ("seed_everything", "data", "trainer")}
    return yaml.safe_dump({"model": checkpoints.describe(method), **others}, sort_keys=False)
