import os
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import nlc
from nlc.data import decoding, files, images, listing
from nlc.data.image_table import from_table
from nlc.tables import read_rows, write_rows
from tests.helpers import cli, fit, refusal, rows, summary

COLOURS = {"red": (220, 30, 30), "vert é": (30, 220, 30), "=blue": (30, 30, 220)}


def picture(path, colour, size=(12, 10)):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, colour).save(path)


def class_folders(root, count=8):
    for name, colour in COLOURS.items():
        for n in range(count):
            picture(f"{root}/{name}/img {n}.{['jpg', 'PNG'][n % 2]}", colour, size=(10 + n, 10))


def ready(data):
    data.setup("fit")
    return data


def listed(samples, classes):
    return {name: classes[label] for name, label in zip(samples.names, samples.y, strict=True)}


def test_class_folders_from_fit_to_predict():
    class_folders("set/train", 20)
    class_folders("set/Test", 2)
    picture("set/train/red/stray.png", COLOURS["=blue"])
    picture("set/train/.hidden/a.png", "black")
    Path("set/train/red/.DS_Store").touch()
    Path("set/train/red/broken.jpg").write_bytes(Path("set/train/red/img 0.jpg").read_bytes()[:300])
    with pytest.warns(UserWarning, match="1 left out"):
        cli("fit", "--model=Forward", "--data=Images", "--data.path=set", "--model.batch_size=16", "--out=run")
    first = rows("run/labels.csv")[0]
    assert (first["id"], first["given"], first["suggested"]) == ("train/red/stray.png", "red", "'=blue")
    assert (summary("run")["labels/count"], summary("run")["test/acc"]) == (61, 1)
    assert [row["id"] for row in rows("run/skipped.csv")] == ["train/red/broken.jpg"]

    picture("new/a.webp", COLOURS["vert é"], size=(300, 200))
    cli("predict", "--ckpt_path=run/checkpoints/best.ckpt", "--data=Images", "--data.path=new", "--out=predicted")
    assert [(row["id"], row["predicted"]) for row in rows("predicted/predictions.csv")] == [("a.webp", "vert é")]


@pytest.mark.parametrize(
    "text",
    [
        "path,label\nim/a.png,cat\nim/b.png,dog\nim/c.png,cat\n",
        "path,kind\n./im/a.png,cat\nim/b.png,dog\nim/c.png,cat\n",
        "im/a.png,cat\nim/b.png,dog\nim/c.png,cat",
        "\ufeffMy labels\r\n\r\nN;Class;File Name\r\nx, y;cat ;im\\a.png\r\n;dog;im/b.png\r\n;;\r\n;CAT;im/c.png\r\n",
        "\tfile\tlabel\n0\tim/a.png\tcat\n1\tim/b.png\tdog\n2\tim/c.png\tcat\n3\tim/c.png\tcat\n",
    ],
)
def test_a_csv_as_people_save_it(text):
    for name in "abc":
        picture(f"set/im/{name}.png", "red")
    Path("set/labels.csv").write_bytes(text.encode())
    data = ready(nlc.Images("set/labels.csv"))
    assert listed(data.train, data.classes) == {"im/a.png": "cat", "im/b.png": "dog", "im/c.png": "cat"}


def test_a_csv_with_splits_and_rows_that_cannot_be_used():
    for name in "abcdef":
        picture(f"{name}.png", "red")
    lines = ["a.png,10,train", "b.png,2.0,", "c.png,2,Test", "d.png,10,trusted", "e.png,,train", "gone.png,2,train"]
    Path("l.csv").write_text("\n".join(["path,label,split", *lines]))
    with pytest.warns(UserWarning, match="2 left out"):
        data = ready(nlc.Images("l.csv", trusted=1))
    assert data.classes == ["2", "10"]
    assert [split.names for split in (data.train, data.source.test, data.trusted)] == [
        ["a.png", "b.png"],
        ["c.png"],
        ["d.png"],
    ]
    assert data.source.skipped == [("gone.png", "no such file"), ("e.png", "no label")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a.png,cat\na.png,dog", "l.csv: a.png is listed twice"),
        ("a.png,cat,7", "l.csv: it does not say which column"),
        ("path,label\na.png,shirt, long", "l.csv: a row has more cells than the header"),
        ('path,label\na.png,"cat\nb.png,dog\nc.png,cat', "l.csv: a quote is opened"),
        ("path,label,split\na.png,cat,train\n./a.png,cat,test", "listed twice"),
        ("x,cat", "l.csv: no row names an image"),
        ("b.png,cat", "l.csv has no readable images; b.png: no such file"),
    ],
)
def test_a_bad_csv_is_refused_with_its_cause(text, cause):
    picture("a.png", "red")
    Path("l.csv").write_text(text)
    assert cause in refusal("fit", "--data=Images", "--data.path=l.csv")


def test_every_kind_of_image_decodes_to_what_a_person_sees():
    grey = np.full((6, 6), 100, dtype=np.uint8)
    kinds = {
        "grey.png": Image.fromarray(grey),
        "palette.gif": Image.fromarray(grey).convert("P"),
        "deep.png": Image.fromarray(grey.astype(np.uint16) * 257),
        "deep.pgm": Image.fromarray(grey.astype(np.uint16) * 257),
        "cmyk.tif": Image.fromarray(grey).convert("CMYK"),
        "alpha.png": Image.new("RGBA", (6, 6), (0, 0, 0, 155)),
    }
    for name, image in kinds.items():
        image.save(name)
        assert decoding.decode(Path(name), 3, 4, 4).tolist() == np.full((4, 4, 3), 100).tolist(), name
    grey[:3] = 255  # bright on top, to be shown turned clockwise
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(grey).save("turned.png", exif=exif)
    assert decoding.decode(Path("turned.png"), 1, 6, 6)[0, :, 0].tolist() == [100] * 3 + [255] * 3


def test_streaming_large_images_equals_the_cache(monkeypatch):
    rng = np.random.default_rng(0)
    for n in range(40):
        Path(f"set/{n % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(50, 256, (4, 5, 3), dtype=np.uint8)).resize((300, 260), 0).save(
            f"set/{n % 2}/{n}.png"
        )

    def epoch():
        torch.manual_seed(0)
        return next(iter(ready(nlc.Images("set")).train_dataloader())).x

    cached = epoch()
    monkeypatch.setattr(files, "CACHE_BYTES", 0)
    assert cached.shape == (36, 3, 224, 224)
    assert cached.equal(epoch())


def test_files_are_decoded_at_the_size_that_the_network_wants():
    class_folders("set/train")
    class_folders("set/test", 1)
    assert fit(nlc.Baseline(image_size=6, epochs=1), nlc.Images("set")).info.shape == [3, 6, 6]
    assert fit(nlc.Baseline(image_size=6, epochs=1), nlc.Images("set", size=8)).info.shape == [3, 8, 8]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("filepaths,labels,data set\na.png,x,train\nb.png,x,test", [("a.png", "x", "train"), ("b.png", "x", "test")]),
        ("path,label,is_valid\na.png,x,False\nb.png,x,True", [("a.png", "x", "train"), ("b.png", "x", "val")]),
        ("path,label\na.dcm,NA\nb.png,1.0E+01", [("a.dcm", "", "train"), ("b.png", "10", "train")]),
        (",path\n0,a.png\n1,b.png", [("a.png", "", "train"), ("b.png", "", "train")]),
    ],
)
def test_the_columns_of_a_csv(text, expected):
    Path("l.csv").write_text(text)
    assert [entry[:3] for entry in from_table(read_rows("l.csv"), Path()).entries] == expected


@pytest.mark.parametrize(
    ("folders", "cause"),
    [
        (["train/cat", "eval/cat"], "seems to hold splits"),
        (["seg_train/cat", "seg_test/cat"], "seems to hold splits"),
        (["train/cat", "test1"], "seems to hold splits"),
        (["train", "test"], "no labelled training samples"),
    ],
)
def test_splits_are_never_taken_for_classes(folders, cause):
    for folder in folders:
        picture(f"set/{folder}/a.png", "red")
    assert cause in refusal("fit", "--data=Images", "--data.path=set")


def test_a_class_may_be_called_train():
    for folder in ("train", "bus"):
        picture(f"set/{folder}/a.png", "red")
    assert ready(nlc.Images("set")).classes == ["bus", "train"]


@pytest.mark.parametrize(
    "links", [{"set/red/up": ".."}, {"set/red/up": "..", "set/=blue/far": "../..", "set/=blue/across": "../red"}]
)
def test_each_folder_is_listed_once_whatever_links_to_it(links):
    class_folders("set", 2)
    picture("elsewhere/green/a.png", "green")
    picture("elsewhere/beside.png", "black")
    before = list(listing.image_names(Path("set")))
    for link, target in (links | {"set/z": "../elsewhere/green", "elsewhere/green/up": ".."}).items():
        Path(link).symlink_to(target)
    assert list(listing.image_names(Path("set"))) == [*before, "z/a.png"]


def test_pixels_with_no_known_range_are_reported():
    Image.fromarray(np.ones((4, 4), dtype=np.float32)).save("float.tif")
    Image.fromarray(np.full((4, 4), 200, dtype=np.uint16)).save("dim.png")
    assert list(decoding.Thumbnails(Path()).unreadable(["float.tif", "dim.png"])) == ["float.tif", "dim.png"]


def test_in_a_large_set_one_damaged_file_is_listed_and_many_stop_the_run(monkeypatch):
    monkeypatch.setattr(images, "MOST_CHECKED", 0)
    class_folders("set")
    command = "fit", "--data=Images", "--data.path=set", "--data.size=8", "--trainer.max_epochs=3"
    Path("set/red/img 0.jpg").write_bytes(b"")
    with pytest.warns(UserWarning, match="counts as a black image"):
        cli(*command, "--out=run")
    assert [row["id"] for row in rows("run/skipped.csv")] == ["red/img 0.jpg"]
    Path("set/red/img 2.jpg").write_bytes(b"")
    with pytest.warns(UserWarning):
        assert "2 files so far" in refusal(*command)


def test_a_name_that_is_not_utf_8_is_written_with_an_escape():
    write_rows(Path("l.csv"), ["id"], [[os.fsdecode(b"caf\xe9.jpg")]])
    assert rows("l.csv") == [{"id": "caf\\udce9.jpg"}]
