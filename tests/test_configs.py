"""Every shipped config and study, shrunken to a few tiny images."""

import numpy as np
import pytest
import yaml

from nlc.studies.grid import read_grid, shipped
from tests.helpers import REPOSITORY, blobs, cli, summary

FITS = [
    path for folder in ("baselines", "relabel", "mlcgr") for path in (REPOSITORY / "configs" / folder).rglob("*.yaml")
]


def shrunken_fit(args, capsys, out):
    """Check the options as they are, then run them on other data and a small network."""
    with pytest.raises(SystemExit, match="0"):
        cli("fit", *args, "--print_config")
    options = yaml.safe_load(capsys.readouterr().out)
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
