"""Every speed ratio and peak memory, on the GPU if there is one. Each run has a process of its own."""

import argparse
import io
import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import bare
import lightning as L
import numpy as np
import stock
import timm
import torch
from PIL import Image
from work import Work

import nlc
import nlc.methods
from nlc.commands.lightning_cli import run
from nlc.data import files
from nlc.outputs.quiet import quiet_lightning
from nlc.training.hardware import default_precision

GPU = torch.cuda.is_available


def _in_child(work: Callable[..., Any], *args: Any) -> tuple[Any, str]:
    with tempfile.TemporaryDirectory() as scratch, quiet_lightning(), redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        result = work(args[0], Path(scratch), *args[1:])
    memory = f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f}"
    return result, memory + (f" + {torch.cuda.max_memory_allocated() / 2**20:,.0f} GPU" if GPU() else "")


def measured(work: Callable[..., Any], *args: Any) -> tuple[Any, str]:
    """The result, and the peak memory in MB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_in_child, work, *args).result()


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def fitted(method: nlc.Method, data: nlc.NoisyData, scratch: Path, **options: Any) -> list[float]:
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "default_root_dir": scratch}
    L.Trainer(**{"devices": 1, "precision": default_precision("auto"), **quiet, **options}).fit(method, data)
    return [float(epoch["seconds"]) for epoch in method.progress.history]


def through_cli(work: Work, scratch: Path) -> list[float]:
    np.savez(scratch / "set.npz", x_train=work.images, y_train=work.labels)
    data = ["--data=Arrays", f"--data.path={scratch / 'set.npz'}", "--data.shift=1", "--data.flip=true"]
    model = [f"--model.backbone={work.backbone}", f"--model.batch_size={work.batch}", f"--model.epochs={work.epochs}"]
    quiet = [f"--out={scratch / 'run'}", "--trainer.enable_progress_bar=false"]
    method = run("fit", ["--model=Baseline", *data, *model, *quiet]).model
    return [float(epoch["seconds"]) for epoch in method.progress.history]


def through_python(work: Work, scratch: Path, compile: Any = False, precision: str | None = None) -> list[float]:
    method = nlc.Baseline(work.backbone, work.epochs, work.batch, compile=compile)
    return fitted(method, work.data(), scratch, precision=precision or default_precision("auto"))


def loops() -> None:
    """`Baseline` with `cnn` and augmentation, validation included, beside our two baselines."""
    counts = [count for count in (0, 2, 8, 16) if count <= (os.cpu_count() or 1)]
    runs: dict[str, tuple] = {f"stock Lightning, {n} workers": (stock.epoch_seconds, n) for n in counts}
    runs |= {"bare loop": (bare.epoch_seconds,), "nlc fit": (through_cli,), "Python": (through_python,)}
    runs |= {"Python, fp32": (through_python, False, "32-true")}
    header("Images", "Batch", "Run", "Seconds an epoch", "Speed against stock", "Time against bare", "Peak MB")
    for work in (Work(3_000, 128, 8), Work(30_000, 128, 4), Work(6_000, 32, 8)):
        results = {name: measured(loop, work, *more) for name, (loop, *more) in runs.items()}
        seconds = {name: statistics.median(times[1:]) for name, (times, _) in results.items()}
        best = min((name for name in seconds if name.startswith("stock")), key=seconds.__getitem__)
        for name, value in seconds.items():
            if name == best or not name.startswith("stock"):
                ratios = f"{seconds[best] / value:.2f}x", f"{value / seconds['bare loop']:.2f}x"
                row(f"{work.size:,}", work.batch, name, f"{value:.2f}", *ratios, results[name][1])


class Steps(L.Callback):
    """The seconds from each step of the last stage to the next, for each image that the step draws."""

    def __init__(self) -> None:
        self.seconds: list[float] = []

    def on_train_batch_end(self, trainer: L.Trainer, method: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        if GPU():
            torch.cuda.synchronize()
        now, images = time.perf_counter(), sum(len(part.y) for part in ([batch] if hasattr(batch, "y") else batch))
        if batch_idx and method.in_last_stage:
            self.seconds.append((now - self.last) / images)
        self.last = now


def step_seconds(names: list[str], scratch: Path) -> dict[str, float]:
    """Methods take turns, so that a slow moment of the machine does not fall on one of them."""
    steps = {name: Steps() for name in names}
    data = Work(1200, 128, 2).data(noise="symmetric", noise_rate=0.3, trusted=200)
    for _ in range(3):
        for name, watch in steps.items():
            method = getattr(nlc, name)(epochs=2)
            fitted(method, data, scratch, callbacks=[watch], logger=False, enable_checkpointing=False)
    return {name: statistics.median(watch.seconds) for name, watch in steps.items()}


def methods() -> None:
    """A step of each method with its defaults."""
    seconds, _ = measured(step_seconds, [name for name in nlc.methods.__all__ if name != "Method"])
    header("Method", "Images a second", "Time against Baseline")
    for name, value in sorted(seconds.items(), key=lambda item: item[1]):
        row(name, f"{1 / value:,.0f}", f"{value / seconds['Baseline']:.2f}x")


def resnet50_seconds(count: int, scratch: Path, source: str) -> float:
    """For each image. The files are photo-sized, and decoded afresh in every epoch."""
    files.CACHE_BYTES, rng = 0, np.random.default_rng(0)
    for number in range(count):
        (folder := scratch / "set" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (60, 80, 3), np.uint8)).resize((500, 375)).save(folder / f"{number}.jpg")
    arrays = {"x_train": rng.integers(0, 256, (count, 224, 224, 3), np.uint8), "y_train": np.arange(count) % 2}
    options = {"val_share": 0, "shift": 16, "flip": True}
    data = nlc.Arrays(arrays=arrays, **options) if source == "arrays" else nlc.Images(scratch / "set", **options)
    if source == "files alone":
        data.setup("fit")
        started = time.perf_counter()
        images = sum(len(batch.y) for batch in data.train_dataloader())
        return (time.perf_counter() - started) / images
    method = nlc.Baseline(
        backbone=timm.create_model("resnet50", num_classes=0), epochs=2, batch_size=128 if GPU() else 16
    )
    return fitted(method, data, scratch, logger=False, enable_checkpointing=False)[-1] / count


def image_files() -> None:
    """JPEG files into ResNet-50 at 224 pixels, beside arrays that are already on the device."""
    count = 4096 if GPU() else 64
    results = {
        source: measured(resnet50_seconds, max(count, 1024) if source == "files alone" else count, source)
        for source in ("arrays", "files", "files alone")
    }
    header("Source", "Images a second", "Share of the time lost to files", "Peak MB")
    for source, (seconds, memory) in results.items():
        lost = f"{1 - results['arrays'][0] / seconds:.0%}" if source == "files" else ""
        row(source, f"{1 / seconds:,.0f}", lost, memory)


def audit_seconds(count: int, scratch: Path) -> float:
    rng = np.random.default_rng(0)
    y, centres, x = np.arange(count) % 10, rng.normal(size=(10, 384)) / 4, np.empty((count, 384), np.float32)
    for start in range(0, count, 10_000):
        x[start : start + 10_000] = centres[y[start : start + 10_000]] + rng.standard_normal((10_000, 384), np.float32)
    started = time.perf_counter()
    nlc.audit(x, y, out=scratch / "run", noise="symmetric", noise_rate=0.2)
    return time.perf_counter() - started


def scaling() -> None:
    """A whole audit of feature vectors, 384 wide in fp32, with its run folder."""
    results = {count: measured(audit_seconds, count) for count in (100_000, 1_000_000)}
    header("Vectors", "Their MB", "Seconds", "Time against the first", "Peak MB")
    for count, (seconds, memory) in results.items():
        ratio = f"{seconds / results[100_000][0]:.1f}x"
        row(f"{count:,}", f"{count * 384 * 4 / 2**20:,.0f}", f"{seconds:.1f}", ratio, memory)


def start() -> None:
    """Commands that train nothing."""
    header("Command", "Seconds")
    for args in ("--help", "fitt", "audit --help", "audit --oops", "study --help", "fit --help"):
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "nlc", *args.split()], capture_output=True)
        row(f"`nlc {args}`", f"{time.perf_counter() - started:.2f}")


def main() -> None:
    parts = {part.__name__: part for part in (loops, methods, image_files, scaling, start)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    multiprocessing.set_forkserver_preload(["nlc.commands.lightning_cli", "timm", "stock"])
    for name in args.parts:
        print(f"\n{parts[name].__doc__}")
        parts[name]()


if __name__ == "__main__":
    main()
