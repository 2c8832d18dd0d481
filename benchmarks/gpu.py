"""The headline figures of one GPU, as tables for the docs. `make gpu` runs it after the GPU tests."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import bare
import lightning as L
import speed
import stock
import torch
from speed import header, row
from torch.profiler import ProfilerActivity, profile
from work import Work

import nlc
from nlc.outputs.quiet import quiet_lightning

CIFAR = (32, 32, 3)
CONFIGS = Path(__file__).parents[1] / "configs" / "relabel"


def loops(scratch: Path, args: argparse.Namespace) -> None:
    """Thousands of 32×32 images a second under `Baseline`, validation included."""
    runs: dict[str, tuple] = {"Stock Lightning": (stock.epoch_seconds, 8), "Bare loop": (bare.epoch_seconds,)}
    runs |= {"`nlc fit`": (speed.through_cli,), "Python": (speed.through_python,)}
    runs |= {"With graphs": (speed.through_python, "graphs")}
    header("Backbone", "Batch", *runs)
    for backbone, batch in (("cnn", 128), ("resnet32", 128), ("preact_resnet18", 128), ("fast_resnet", 512)):
        work = Work(50 * batch, batch, 3, backbone, CIFAR)
        times = (loop(work, Path(tempfile.mkdtemp(dir=scratch)), *more) for loop, *more in runs.values())
        row(f"`{backbone}`", batch, *(f"{work.size / statistics.median(each[1:]) / 1000:.1f}" for each in times))


class Launches(L.Callback):
    """Counts the kernels, copies and graphs of the last epoch."""

    def on_train_epoch_start(self, trainer: L.Trainer, method: Any) -> None:
        if trainer.current_epoch == trainer.max_epochs - 1:
            self.profile = profile(activities=[ProfilerActivity.CUDA])
            self.profile.start()

    def on_train_batch_end(self, trainer: L.Trainer, method: Any, *_: Any) -> None:
        if trainer.current_epoch == trainer.max_epochs - 1 and trainer.is_last_batch:
            self.profile.stop()
            calls = self.profile.key_averages()
            sent = (call.count for call in calls if any(word in call.key for word in ("Launch", "cudaMem")))
            self.each_step = sum(sent) / trainer.num_training_batches


def launches(scratch: Path, args: argparse.Namespace) -> None:
    """Launches in a step with `cnn`, the loader's included."""
    header("Method", "Launches", "With graphs")
    data = Work(6400, 128, 4, shape=CIFAR).data()
    for cls, options in ((nlc.Baseline, {}), (nlc.Relabel, {}), (nlc.DivideMix, {}), (nlc.SOP, {"plus": True})):
        counts = {False: Launches(), "graphs": Launches()}
        for choice, count in counts.items():
            speed.fitted(cls(epochs=4, compile=choice, **options), data, scratch, callbacks=[count])
        row(f"`{cls.__name__}`", *(f"{count.each_step:.0f}" for count in counts.values()))


def files(scratch: Path, args: argparse.Namespace) -> None:
    """JPEG files into ResNet-50 at 224 pixels, beside arrays that are already on the device."""
    speed.image_files()


def accuracy(scratch: Path, args: argparse.Namespace) -> None:
    """`Relabel` from scratch on CIFAR-10N worst: the whole command, one seed."""
    own = ["--data=Arrays", f"--data.path={args.cifar10n}"] if args.cifar10n else []
    config, out = CONFIGS / f"cifar10n-worst-{args.minutes}-minutes.yaml", scratch / "run"
    started = time.perf_counter()
    command = [sys.executable, "-m", "nlc", "fit", f"--config={config}", *own, f"--out={out}"]
    subprocess.run([*command, "--trainer.enable_progress_bar=false"], check=True, stdout=subprocess.DEVNULL)
    seconds, summary = time.perf_counter() - started, json.loads((out / "summary.json").read_text())
    header("Config", "Seconds", "Of them in epochs", "Accuracy", "F1 on wrong labels")
    scores = f"{100 * summary['test/acc']:.2f}", f"{summary['labels/f1']:.3f}"
    row(f"`{config.name}`", f"{seconds:.0f}", f"{summary['seconds']:.0f}", *scores)


def main() -> None:
    parts = {part.__name__: part for part in (loops, launches, files, accuracy)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--cifar10n", type=Path, help="an .npz file with the worst labels, in place of a download")
    parser.add_argument("--minutes", type=int, choices=(3, 10), default=3, help="which recipe to train")
    args = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("torch finds no CUDA device")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch, quiet_lightning():
        for name in args.parts:
            print(f"\n{parts[name].__doc__}")
            parts[name](Path(scratch), args)


if __name__ == "__main__":
    main()
