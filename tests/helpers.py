import csv
import json
from pathlib import Path

import lightning as L
import numpy as np
import pytest

import nlc
import nlc.cli
import nlc.methods

REPOSITORY = Path(__file__).parents[1]

# Every method that nlc exports. A new one is held to the contract without being named here.
METHODS = [getattr(nlc, name) for name in nlc.methods.__all__ if name != "Method"]
each_method = pytest.mark.parametrize("cls", METHODS, ids=lambda cls: cls.__name__)
# For what the base class does alike for all: own targets, three stages, trusted labels and a meta step, two networks,
# and parameters of each sample.
each_family = pytest.mark.parametrize("cls", [nlc.Relabel, nlc.TRevision, nlc.MLC, nlc.DivideMix, nlc.SOP])
each_device = pytest.mark.parametrize("accelerator", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


def blobs(size=300, classes=3, shape=(8,), seed=0, spread=1.0):
    """Gaussian classes, as feature vectors or as byte images."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(classes, *shape))
    arrays = {}
    for split, count in (("train", size), ("test", size // 3 + 1)):
        y = np.arange(count) % classes
        x = centres[y] + spread * rng.normal(size=(count, *shape))
        x = x.astype(np.float32) if len(shape) == 1 else (x * 40 + 128).clip(0, 255).astype(np.uint8)
        arrays |= {f"x_{split}": x, f"y_{split}": y}
    return arrays


def trainer(**options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    checkpointing = any(isinstance(c, L.pytorch.callbacks.Checkpoint) for c in options.get("callbacks", ()))
    return L.Trainer(**{"accelerator": "cpu", "devices": 1, "enable_checkpointing": checkpointing, **quiet, **options})


def fit(method, data, seed=0, ckpt_path=None, **options):
    """Fit and test, and return the method."""
    L.seed_everything(seed, verbose=False)
    runner = trainer(**options)
    runner.fit(method, data, ckpt_path=ckpt_path)
    runner.test(method, data, verbose=False)
    return method


def cli(*args):
    nlc.cli.main([str(arg) for arg in args])


def refusal(*args):
    """The message with which the command line stops. It is all that the user sees: there is no traceback."""
    with pytest.raises(SystemExit) as stop:
        cli(*args)
    assert str(stop.value.code).startswith("nlc: error: ")
    assert "\n" not in stop.value.code
    return stop.value.code


def rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())
