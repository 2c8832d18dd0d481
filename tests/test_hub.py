"""Hugging Face data sets in memory and by name. A folder stands in for the hub."""

import io
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import nlc
from nlc.data import open_data
from nlc.serving.desk import Desk
from tests.helpers import blobs, cli, fit, refusal, rows, summary
from tests.test_export import labels_in, png, run_on

datasets = pytest.importorskip("datasets")

NAMES = ["fox", "cat", "dog"]
WRONG = list(range(3, 120, 10))


def table():
    """Vectors with tokens and a label in two spellings, of which a tenth are wrong, and the true training labels."""
    arrays = blobs(120, spread=0.3)
    true = arrays["y_train"].tolist()
    arrays["y_train"][WRONG] = (arrays["y_train"][WRONG] + 1) % 3
    splits = {}
    for split in ("test", "train"):
        x, y = arrays[f"x_{split}"], arrays[f"y_{split}"]
        cells = {"vector": x, "tokens": [[1] * (1 + n % 4) for n in range(len(y))], "label": y}
        splits[split] = datasets.Dataset.from_dict(cells | {"label_text": [NAMES[n].upper() for n in y]})
    return datasets.DatasetDict(splits).cast_column("label", datasets.ClassLabel(names=NAMES)), true


@pytest.fixture
def hub(monkeypatch):
    """The requests that were made of it."""
    for name, split in table()[0].items():
        split.to_parquet(f"hub/data/{name}-00000-of-00001.parquet")
    asked, load, folder = [], datasets.load_dataset, Path("hub").absolute()

    def from_folder(**request):
        asked.append(request)
        return load(str(folder), cache_dir=str(folder.with_name("downloads")))

    monkeypatch.setattr(datasets, "load_dataset", from_folder)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    return asked


def test_a_set_in_memory_is_audited_reviewed_and_returned():
    splits, true = table()
    audit = nlc.audit(splits.with_format("torch"), out="run", cache="cache")
    assert audit.data.shape == [8]
    assert sorted(row["id"] for row in audit.labels if row["flagged"]) == WRONG
    fixed = audit.apply(above=0.5).data
    assert isinstance(fixed["train"][0]["vector"], torch.Tensor)
    fixed.reset_format()
    assert fixed["train"].features == splits["train"].features
    assert fixed["train"]["label"] == true != splits["train"]["label"]
    assert fixed["train"]["label_text"] == [NAMES[n].upper() for n in true]
    assert fixed["test"].to_dict() == splits["test"].to_dict()
    assert Desk("run").exportable
    cli("export", "run", "cleaned", "--above=0.5")
    assert datasets.load_from_disk("cleaned")["train"].to_dict() == fixed["train"].to_dict()


def test_a_set_by_name_goes_through_every_command(hub):
    name = "hf://datasets/zoo/pets@v1/small"
    cli("fit", "--data=Table", f"--data.path={name}", "--data.cache=cache", "--trainer.max_epochs=5", "--out=fit")
    assert hub[0] == {"path": "hf://datasets/zoo/pets", "revision": "v1", "name": "small"}
    assert f"path: {name}" in Path("fit/config.yaml").read_text()
    cli("test", "--ckpt_path=fit/checkpoints/best.ckpt", "--out=tested")
    assert summary("tested")["test/acc"] > 0.95
    cli("predict", "--ckpt_path=fit/checkpoints/best.ckpt", "--out=predicted")
    assert len(rows("predicted/predictions.csv")) == 161
    cli("audit", name, "--cache=cache", "--out=run")
    cli("export", "run", "cleaned", "--above=0.5")
    assert datasets.load_from_disk("cleaned")["train"]["label"] == table()[1]
    assert len(list(Path("cache/datasets").glob("[!.]*"))) == 1


def test_a_mistyped_path_is_not_sent_to_the_hub(hub):
    assert "is named hf://datasets/zoo/pets" in refusal("audit", "zoo/pets")
    assert refusal("audit", "hub/dta").endswith("no such file")
    assert "no such file" in refusal("fit", "--data=Table", "--data.path=zoo/pets")
    assert "OWNER/NAME" in refusal("audit", "hf://pets")
    assert not hub


def pictures(start):
    return [Image.open(io.BytesIO(png(start + n))) for n in range(12)]


def test_packed_images_are_told_from_stale_paths_and_from_each_other():
    cells = {"image_file_path": [f"/gone/{n}.jpg" for n in range(12)], "photo": pictures(0), "labels": [0, 1, 2] * 4}
    photos = datasets.Dataset.from_dict(cells).shuffle(0).with_transform(lambda batch: 1 / 0)
    data = nlc.Images(photos, cache="cache")
    assert np.array_equal(data.train.x.show(3), photos.with_format(None)[3]["photo"])
    pairs = datasets.Dataset.from_dict(cells | {"sketch": pictures(20)})
    with pytest.raises(nlc.InputError, match=r"^Dataset: several columns could name the images, 'photo', 'sketch'"):
        open_data(pairs, cache="cache").setup()
    assert np.array_equal(open_data(pairs, id_column="sketch", cache="cache").train.x.show(3), pictures(20)[3])


def test_images_are_exported_for_the_library_to_load():
    cells = {"img": pictures(0), "label": NAMES * 4, "split": ["train"] * 9 + ["test"] * 3}
    splits = datasets.DatasetDict(train=datasets.Dataset.from_dict(cells).class_encode_column("label"))
    run_on(splits, "train/0.png,dog,\ntrain/1.png,,yes\n")
    assert labels_in(nlc.export("run", "clean").data) == ["dog", "dog", *NAMES * 2]
    assert np.array_equal(datasets.load_from_disk("clean")["train"][1]["img"], pictures(0)[2])


def test_changed_files_are_not_taken_from_the_cache():
    for seed in (0, 1):
        Path("a.png").write_bytes(png(seed))
        photos = datasets.Dataset.from_dict({"image": ["a.png"] * 2, "label": [0, 1]})
        data = nlc.Images(photos.cast_column("image", datasets.Image()), cache="cache")
        assert np.array_equal(data.train.x.show(0), pictures(0)[seed])


def test_a_method_fits_a_set_in_memory_but_no_stream():
    splits = table()[0]
    assert fit(nlc.Baseline(), nlc.Table(splits, cache="cache"), max_epochs=15).summary["test/acc"] > 0.95
    with pytest.raises(nlc.InputError, match="streaming"):
        nlc.audit(splits["train"].to_iterable_dataset())


def test_images_in_memory_are_returned_with_a_relative_cache():
    photos = datasets.Dataset.from_dict({"img": pictures(0), "label": NAMES * 4})
    audit = nlc.audit(photos, backbone="timm/resnet18.a1_in1k", size=32, cache="cache")
    Path("review.csv").write_text("id,label\n0.png,dog\n")
    fixed = audit.apply(review="review.csv").data
    assert fixed["label"] == ["dog", *photos["label"][1:]]
    assert np.array_equal(fixed[0]["img"], pictures(0)[0])
