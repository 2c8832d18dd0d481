"""`nlc audit` and `nlc.audit`. The tests on images download a ResNet-18 from the model hub."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageFile

import nlc
from nlc.data import embedding, jpeg
from tests.helpers import blobs, cli, refusal, rows, summary

BACKBONE = "timm/resnet18.a1_in1k"
OPTIONS = {"backbone": BACKBONE, "size": 32, "cache": "cache"}
FLAGS = [f"--{name}={value}" for name, value in OPTIONS.items()]
KINDS = ("=rows", "columns é", "plain")


def pattern(kind, seed):
    rng = np.random.default_rng(seed)
    stripes = np.arange(32) // rng.integers(2, 4) % 2 * 150
    base = (stripes[:, None, None], stripes[None, :, None], 75)[KINDS.index(kind)]
    return (base + rng.integers(0, 60, 3) + rng.integers(0, 40, (32, 32, 3))).astype(np.uint8)


def save(path, kind, seed):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pattern(kind, seed)).save(path)


def photos():
    """Each class has 5 wrong training labels. One image is in both splits, one is broken, one test label wrong."""
    for number, kind in enumerate(KINDS):
        for n in range(40):
            save(f"set/{'train' if n < 30 else 'test'}/{kind}/{n}.png", kind, 100 * number + n)
        for n in range(5):
            save(f"set/train/{kind}/wrong{n}.png", KINDS[number - 1], 1000 + 100 * number + n)
    save("set/test/plain/wrong.png", "=rows", 5000)
    shutil.copy("set/train/plain/0.png", "set/test/plain/copy.png")
    Path("set/train/plain/broken.jpg").write_text("no image")


@pytest.fixture
def embedded(monkeypatch):
    """The number of images in each batch that went through the backbone."""
    counts, original = [], embedding.Encoder._features
    monkeypatch.setattr(embedding.Encoder, "_features", lambda self, x: counts.append(len(x)) or original(self, x))
    return counts


def test_from_a_folder_to_a_review_and_to_predictions(capsys):
    photos()
    before = {path: path.read_bytes() for path in Path("set").rglob("*.*")}
    with pytest.warns(UserWarning, match="broken.jpg"):
        cli("audit", "set", "--out=run", *FLAGS)
    flagged = summary("run")["labels/flagged"]
    assert flagged == 15
    assert f"{flagged} of 105 labels" in capsys.readouterr().out
    assert {path: path.read_bytes() for path in Path("set").rglob("*.*")} == before
    assert all("wrong" in row["id"] for row in rows("run/labels.csv")[:15])
    assert rows("run/test_labels.csv")[0]["id"] == "test/plain/wrong.png"
    copy = rows("run/duplicates.csv")[0]
    assert (copy["id"], copy["other_id"], copy["distance"]) == ("train/plain/0.png", "test/plain/copy.png", "0.0")
    assert [row["id"] for row in rows("run/skipped.csv")] == ["train/plain/broken.jpg"]
    assert summary("run")["test/acc"] == pytest.approx(31 / 32)
    assert summary("run")["audit/strays"] <= 2  # the images of one class are all static
    assert "another run" in refusal("audit", "set", "--out=run", *FLAGS)

    Path("set/train/plain/broken.jpg").unlink()
    decisions = "train/plain/wrong0.png,columns é,\ntest/plain/wrong.png,'=rows,\ntest/plain/copy.png,,yes\n"
    Path("review.csv").write_text(f"id,label,drop\n{decisions}", encoding="utf-8")
    again = nlc.audit("set", review="review.csv", **OPTIONS)
    assert {row["p_wrong"] for row in again.labels if row["id"] == "train/plain/wrong0.png"} == {0}
    assert (again.summary["audit/test_labels"], again.summary["test/acc"]) == (0, 1)
    assert "test/plain/copy.png" not in {row["other_id"] for row in again.duplicates}

    for number, kind in enumerate(KINDS):
        save(f"new/{number}.jpg", kind, 9000)
    checkpoint = "run/checkpoints/best.ckpt"
    cli(
        "predict",
        f"--ckpt_path={checkpoint}",
        "--data=Images",
        "--data.path=new",
        "--data.cache=cache",
        "--out=new-run",
    )
    assert [row["predicted"].lstrip("'") for row in rows("new-run/predictions.csv")] == list(KINDS)
    method = nlc.Method.load_from_checkpoint(checkpoint)
    x = torch.tensor(np.stack([pattern(kind, 9001) for kind in KINDS])).permute(0, 3, 1, 2) / 255
    exported = torch.export.export(method.standalone(), (x,)).module()
    assert [method.info.classes[label] for label in exported(x).argmax(1)] == list(KINDS)


def test_only_changed_and_added_files_are_embedded_again(embedded):
    for n in range(12):
        save(f"set/{KINDS[n % 2]}/{n}.png", KINDS[n % 2], n)
    first = nlc.audit("set", **OPTIONS)
    assert nlc.audit("set", **OPTIONS).labels == first.labels
    assert sum(embedded) == 12
    save("set/=rows/0.png", "plain", 50)
    save("set/=rows/new.png", "plain", 51)
    Path("set/=rows/2.png").rename("set/columns é/moved.png")
    nlc.audit("set", **OPTIONS)
    assert sum(embedded) == 12 + 2
    nlc.audit("set", **OPTIONS | {"size": 40})
    assert sum(embedded) == 12 + 2 + 13


def test_an_interrupted_embedding_goes_on(embedded, monkeypatch):
    arrays = np.stack([pattern(KINDS[n % 2], n) for n in range(70)]), np.arange(70) % 2
    counted = embedding.Encoder._features
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            embedding.Encoder, "_features", lambda self, x: 1 / 0 if sum(embedded) >= 64 else counted(self, x)
        )
        nlc.audit(*arrays, out="run", **OPTIONS)
    nlc.audit(*arrays, out="run", **OPTIONS)
    assert sum(embedded) == 70


def test_images_on_another_scale_and_a_cache_that_cannot_be_written_are_refused():
    x, y = np.random.default_rng(0).normal(size=(8, 8, 8, 3)), np.arange(8) % 2
    with pytest.raises(nlc.InputError, match="pixel values from 0 to 1"):
        nlc.audit(x, y, **OPTIONS)
    Path("cache").write_text("no folder")
    with pytest.raises(nlc.InputError, match="the cache cannot be written"):
        nlc.audit(x.clip(0, 1), y, **OPTIONS)
    with pytest.raises(nlc.InputError, match="needs a backbone"):
        nlc.audit(x, y, backbone=None)


def test_a_second_audit_decodes_nothing_and_loads_no_encoder(monkeypatch):
    for n in range(12):
        save(f"set/{KINDS[n % 2]}/{n}.jpg", KINDS[n % 2], n)
    nlc.audit("set", out="first", **OPTIONS)
    monkeypatch.setattr(embedding, "encoder_network", None)
    monkeypatch.setattr(ImageFile.ImageFile, "load", None)
    monkeypatch.setattr(jpeg, "on_cpu", None)
    nlc.audit("set", out="second", **OPTIONS)
    first, second = (
        re.findall(r"data:image/jpeg[^\"]+", Path(run, "report.html").read_text()) for run in ("first", "second")
    )
    assert len(first) == 12
    assert second == first


def features():
    return blobs(3000, classes=5, shape=(64,), spread=2.0)


def test_feature_vectors_need_no_backbone_and_all_findings_are_right(monkeypatch):
    monkeypatch.setattr(embedding, "encoder_network", None)
    arrays = features()
    arrays["y_train"][100:400] = (arrays["y_train"][100:400] + 1) % 5
    arrays["y_test"][10:110] = (arrays["y_test"][10:110] + 2) % 5
    arrays["x_test"][0] = arrays["x_train"][5] + 0.1
    arrays["x_train"][[7, 11]] = arrays["x_train"][6] + 0.1  # 11 has the label of 6, and 7 another
    arrays["x_train"][20:23] *= 2.5
    result = nlc.audit(arrays)
    assert len({row["id"] for row in result.labels if row["flagged"]} ^ {*range(100, 400)}) < 30
    assert len({row["id"] for row in result.test_labels if row["flagged"]} ^ {*range(10, 110)}) < 15
    pairs = {(row["id"], row["other_id"]) for row in result.duplicates}
    assert pairs == {(5, 0), (6, 7), (7, 11)}
    assert {row["id"] for row in result.strays[:3]} == {20, 21, 22}
    assert len(result.strays) < 20
    assert not list(Path().iterdir())


def test_the_test_split_steers_nothing_and_a_clean_one_is_left_alone():
    arrays = features()
    noise = {"noise": "symmetric", "noise_rate": 0.4}
    with_test, without = nlc.audit(arrays, **noise), nlc.audit(arrays["x_train"], arrays["y_train"], **noise)
    assert with_test.labels == without.labels
    assert with_test.summary["audit/test_labels"] < 10


@pytest.mark.parametrize("x", [np.zeros((6, 4)), np.eye(6, 2000), np.arange(6.0)[:, None]], ids=["flat", "wide", "one"])
def test_degenerate_features_and_a_class_of_one(x):
    assert len(nlc.audit(x, ["a", "a", "a", "b", "b", "c"]).labels) == 6


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["nowhere"], "nowhere: no such file"),
        (["a.npz", "--backbone=cnn"], "timm/NAME"),
        (["a.npz", "--size=0"], "size"),
    ],
)
def test_bad_input_leaves_no_folder(args, cause):
    assert cause in refusal("audit", *args, "--out=run")
    assert not Path("run").exists()


def test_copies_of_a_wrong_label_do_not_vouch_for_each_other():
    arrays = blobs(150, shape=(400,), spread=3.0)
    x, y = arrays["x_train"], arrays["y_train"]
    y[:12] = (y[:12] + 1) % 3
    result = nlc.audit(np.concatenate([x, x[:12], x[:12] + 0.1]), np.concatenate([y, y[:12], y[:12]]))
    assert {row["id"] for row in result.labels if row["flagged"]} == {*range(12), *range(150, 174)}


def test_a_class_too_small_to_learn_is_not_flagged_away():
    arrays = blobs(90, shape=(64,))
    arrays["y_train"][0] = 3
    with pytest.warns(UserWarning, match="such as '3', have fewer than 5"):
        assert (
            nlc.audit(torch.tensor(arrays["x_train"], requires_grad=True).bfloat16(), arrays["y_train"]).summary[
                "labels/flagged"
            ]
            == 0
        )


@pytest.mark.parametrize("name", ["faults.csv", "contents.csv"])
def test_a_file_of_the_users_is_not_overwritten(name):
    np.savez("a.npz", **blobs(60))
    Path(name).write_text("mine")
    assert name in refusal("audit", "a.npz", "--out=.")


def test_a_finished_audit_is_not_overwritten_and_predicts_without_its_review():
    np.savez("a.npz", **blobs(60))
    Path("r.csv").write_text("id,label\n0,1.0\n")
    cli("audit", "a.npz", "--review=r.csv", "--out=run")
    assert "another run" in refusal("fit", "--ckpt_path=run/checkpoints/last.ckpt")
    Path("r.csv").unlink()
    cli("predict", "--ckpt_path=run/checkpoints/best.ckpt", "--out=new")
    assert len(rows("new/predictions.csv")) == 21


def test_samples_of_several_shapes_are_refused():
    with pytest.raises(nlc.InputError, match="differ in shape"):
        nlc.audit([np.zeros((4, 4)), np.zeros((5, 4))], [0, 1])
