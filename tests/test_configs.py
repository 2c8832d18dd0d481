"""Every shipped config and study, shrunken to a few tiny images."""

from numbers import Number
from pkgutil import resolve_name

import numpy as np
import pytest
import yaml

from nlc.studies.grid import read_grid, shipped
from tests.helpers import REPOSITORY, blobs, cli, summary

pytestmark = pytest.mark.xdist_group("configs")

FITS = [
    path for folder in ("baselines", "relabel", "mlcgr") for path in (REPOSITORY / "configs" / folder).rglob("*.yaml")
]


FITTED = set()


def is_new(options):
    """Whether no earlier fit had such a model, data or Trainer. Numbers count only as zero or not."""

    def kind(values):
        kept = {name: value for name, value in values.items() if name not in ("backbone", "root", "path")}
        return repr({name: bool(value) if isinstance(value, Number) else value for name, value in kept.items()})

    model, data = options["model"], options["data"]
    kinds = {model["class_path"] + kind(model["init_args"]), kind(data["init_args"]), kind(options["trainer"])}
    new = kinds - FITTED
    FITTED.update(new)
    return bool(new)


def shrunken_fit(args, capsys, out):
    """Check the options as they are, then run them on other data and a small network, unless their like has run."""
    with pytest.raises(SystemExit, match="0"):
        cli("fit", *args, "--print_config")
    options = yaml.safe_load(capsys.readouterr().out)
    model = options["model"]["init_args"]
    if not (is_new(options) or any(isinstance(value, dict) for value in model.values())):
        resolve_name(options["model"]["class_path"])(**model)  # it checks the numbers
        return
    arrays = blobs(60, classes=4, shape=(8, 8, 3))
    np.savez("images.npz", **arrays, y_train_true=arrays["y_train"])
    data = {
        "path": "images.npz",
        "trusted": 10,
        "train_size": None,
        "epoch_size": None,
        "encoder": None,
        "classes": None,
    }
    if options["data"]["init_args"]["noise"] is None:  # it may be the class that names the noise
        data["noise_rate"] = None
    flags = [f"--data.{name}={'null' if value is None else value}" for name, value in data.items()]
    small = ["--model.backbone=cnn", "--model.image_size=null", "--trainer.max_epochs=3"]
    small.append("--trainer.enable_progress_bar=false")
    cli("fit", *args, "--data=Arrays", *flags, *small, f"--out={out}")
    capsys.readouterr()
    assert (f"nlc.{summary(out)['method']}", summary(out)["epochs"]) == (options["model"]["class_path"], 3)


@pytest.mark.parametrize("config", sorted(FITS), ids=lambda path: path.stem)
def test_a_config_runs(config, capsys):
    data = [] if "data" in yaml.safe_load(config.read_text()) else ["--data=Digits"]
    shrunken_fit(["-c", config, *data], capsys, "run")


@pytest.mark.parametrize("name", shipped())
def test_a_study_runs(name, capsys):
    """Enough cells to meet each method and each data set. Of a grid over options, its two ends."""
    cells = read_grid(name, ["--data.root=root"], seeds=[0]).cells
    methods, sets = (list(dict.fromkeys(getattr(cell, key) for cell in cells)) for key in ("method", "data"))
    methods, sets = ([names[0], names[-1]] if "=" in names[0] else names for names in (methods, sets))
    wanted = {(methods[n % len(methods)], sets[n % len(sets)]) for n in range(max(len(methods), len(sets)))}
    for cell in cells:
        if (cell.method, cell.data) in wanted:
            shrunken_fit(cell.args, capsys, cell.name)
