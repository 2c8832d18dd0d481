"""What the command line shows: a bar for each stage, and a short result."""

import sys
from typing import Any

from lightning import Trainer
from lightning.pytorch.callbacks import ProgressBar
from tqdm import tqdm

from nlc.outputs.access import Run

SHOWN = ("train/loss", "val/loss", "val/acc")
LINES = {
    "epochs": "{method} on {data}: {epochs} epochs in {seconds:.0f} s, chose epoch {chosen_epoch}",
    "val/acc": "  validation     {val/acc:.2%} agree with the given labels, loss {val/loss:.4f}",
    "test/acc": "  test accuracy  {test/acc:.2%}, loss {test/loss:.4f}",
    "test/acc_top5": "  top-5 accuracy {test/acc_top5:.2%}",
    "labels/count": "  flagged        {labels/flagged:,} of {labels/count:,} labels",
    "labels/expected_wrong": "  wrong labels   about {labels/expected_wrong:,.0f}, flagged or not",
    "relabel/in_doubt": "  in doubt       {relabel/in_doubt:,} more labels disagree with the evidence, "
    "and come next in the list",
    "audit/test_labels": "  test labels    {audit/test_labels:,} flagged",
    "audit/duplicates": "  duplicates     {audit/duplicates:,} pairs differ in label or split",
    "audit/groups": "  groups         {audit/groups:,} sets of copies count as one sample each",
    "audit/strays": "  strays         {audit/strays:,} samples fit no class",
    "audit/faults": "  faults         {audit/faults:,} images are blank, dark, blurred or otherwise faulty",
    "audit/merges": "  merges         {audit/merges:,} of the classes seem to be another under a second name",
    "audit/annotators": "  annotators     {audit/annotators:,}, rated in annotators.csv; see also consensus.csv",
    "audit/unlabelled": "  unlabelled     {audit/unlabelled:,} samples have a suggestion in unlabelled.csv",
    "labels/f1": "  truly wrong    {labels/noise_rate:.1%}, found with F1 {labels/f1:.3f}",
    "labels/accuracy": "  corrected      {labels/accuracy:.1%} of the labels are right",
    "transition/source": "  matrix         {transition/source}",
    "transition/rre": "  matrix error   RRE {transition/rre:.4f}",
    "trusted_labels": "  trusted labels {trusted_labels:,}",
}
NOT_IF_ZERO = {"relabel/in_doubt", "trusted_labels"} | {
    f"audit/{name}" for name in ("groups", "faults", "merges", "annotators", "unlabelled")
}


class StageBar(ProgressBar):
    """On a terminal, a bar over the steps of the stage. In a log file, a line for each epoch."""

    def __init__(self) -> None:
        super().__init__()
        self._enabled = True
        self._bar: tqdm | None = None
        self._shown = 0

    def disable(self) -> None:
        self._enabled = False

    def enable(self) -> None:
        self._enabled = True

    def print(self, *args: Any, **kwargs: Any) -> None:
        tqdm.write(" ".join(map(str, args)))

    def on_train_start(self, trainer: Trainer, method: Run) -> None:
        self._shown = method.fit_state.progress.epochs

    def on_train_epoch_start(self, trainer: Trainer, method: Run) -> None:
        self._show_epoch(method)
        if self._bar is None or not method.fit_state.progress.stage_epochs:
            self._close()
            steps = int(trainer.num_training_batches)
            self._bar = tqdm(
                desc=method.fit_state.stage_name,
                total=steps * method.fit_state.stage.epochs,
                initial=steps * method.fit_state.progress.stage_epochs,
                disable=not (self._enabled and sys.stderr.isatty()),
                bar_format="{desc:<9}{percentage:3.0f}%|{bar:20}| {elapsed}<{remaining}{postfix}",
            )

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        if self._bar is not None:
            self._bar.update()

    def on_train_end(self, trainer: Trainer, method: Run) -> None:
        self._show_epoch(method)
        self._close()

    def on_exception(self, *_: Any, **__: Any) -> None:
        self._close()

    def _show_epoch(self, method: Run) -> None:
        for row in method.fit_state.progress.history[self._shown :] if self._enabled else ():
            numbers = ", ".join(f"{name} {row[name]:.3f}" for name in SHOWN if name in row)
            if self._bar is None or self._bar.disable:
                print(f"epoch {row['epoch']} ({row['stage']}): {numbers}", file=sys.stderr)
            else:
                self._bar.set_postfix_str(f"epoch {row['epoch']}: {numbers}")
        self._shown = method.fit_state.progress.epochs

    def _close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None


def result_text(summary: dict[str, Any]) -> str:
    """The lines of a summary that a person wants to see."""
    shown = (key for key in LINES if key in summary and (summary[key] or key not in NOT_IF_ZERO))
    return "\n".join(LINES[key].format_map(summary) for key in shown)
