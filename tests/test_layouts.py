"""Tables and folders of images as people have them."""

import sys
import unicodedata
from pathlib import Path

import pandas as pd
import pytest

import nlc
from nlc.data.columns import refuse_several_labels
from nlc.tables import read_rows
from tests.helpers import blobs, cli, fit, refusal, summary, trainer
from tests.test_images import class_folders, listed, picture

FRAME = pd.DataFrame({"path": ["a.png", "b.png", "c.png"], "label": ["thé", "niño", None], "n": [1, None, 2.5]})
DECOMPOSED = unicodedata.normalize("NFD", "café")


def files(*names):
    for name in names:
        if name.endswith((".png", ".jpg")):
            picture(name, "red")
        else:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).touch()


def labels(path, text=None, **options):
    if text:
        files(path)
        Path(path).write_text(text, encoding="utf-8")
    data = nlc.Images(path, **options)
    return listed(data.train, data.classes)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("t.csv", lambda name: FRAME.to_csv(name, index=False, encoding="cp1252", sep=";")),
        ("t.txt", lambda name: FRAME.to_csv(name, index=False, encoding="utf-16", sep="\t")),
        ("t.xlsx", lambda name: FRAME.to_excel(name, index=False, startrow=2, startcol=1)),
        ("t.parquet", FRAME.to_parquet),
        ("t.jsonl", lambda name: FRAME.to_json(name, orient="records", lines=True)),
        ("t.json", lambda name: FRAME.to_json(name, orient="records")),
    ],
)
def test_each_format_gives_the_same_rows(name, save):
    save(name)
    found = read_rows(name)
    assert [row[:2] for row in found] == [["path", "label"], ["a.png", "thé"], ["b.png", "niño"], ["c.png", ""]]
    assert [float(row[2] or 0) for row in found[1:]] == [1, 0, 2.5]


def test_a_missing_extra_is_named_with_its_command(monkeypatch):
    FRAME.to_parquet("t.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    assert "pip install 'nlc[parquet]'" in refusal("fit", "--data=Images", "--data.path=t.parquet")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("image_id,label\n000a1b,1\n00012,0\n", {"images": "train_images"}),
        ("image_id,label\n000a1b,1\n12,0\n", {}),
        ("id_code,diagnosis\n000a1b.png,1\n00012.jpg,0\n", {}),
        (",Id,Kind\n0,000a1b,1\n1,00012,0\n", {}),
        ("age,id,ill\n50,000a1b,1\n60,00012,0\n", {"label_column": "ill"}),
        ("id,0,1\n000a1b,0,1\n00012,1,0\n", {}),
    ],
)
def test_a_competitions_table(text, options, capsys):
    files("train_images/000a1b.png", "train_images/00012.jpg", "test_images/000c.jpg")
    found = labels("train.csv", text, **options)
    assert {Path(name).name: label for name, label in found.items()} == {"000a1b.png": "1", "00012.jpg": "0"}
    assert "train_images/000a1b.png" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,label\n1,a\n2,b", "1 could be test/1.png or train/1.png .* option images"),
        ("id,other,label\n1,2,a\n2,1,b", "several columns could name the images, 'id', 'other'"),
        ("id,age,sex\ntrain/1,50,m\ntrain/2,60,f", "name one of 'age', 'sex' with the option label_column"),
        ("id,label\n7,a\n8,b", "no row names an image file"),
        ("id,cat,dog\ntrain/1,1,1\ntrain/2,0,1", "gives train/1 several labels"),
        ("id,label\ntrain/1,cat\ntrain/2,dog\ntest/1,cat;dog", "several labels in one cell, such as 'cat;dog'"),
        ("id,verified\ntrain/1,1\ntrain/2,0", "'verified' seems to judge labels"),
    ],
)
def test_a_table_with_several_readings_is_refused(text, cause):
    files("train/1.png", "train/2.png", "test/1.png")
    with pytest.raises(nlc.InputError, match=f"t.csv: .*{cause}"):
        labels("t.csv", text)


def test_classes_of_several_words_are_not_several_labels():
    refuse_several_labels(["dog", "hot dog", "tench, Tinca tinca", "other"])
    refuse_several_labels(["other", *(f"{a} {b}" for a in ("red", "blue", "black") for b in ("hat", "cap", "tie"))])
    with pytest.raises(nlc.InputError):
        refuse_several_labels(["['a', 'b']", "['c']"])


def test_the_layouts_of_public_noisy_sets():
    files("food/images/pie/k1.jpg", "food/images/soup/k2.jpg")
    text = "class_name/key\tverification_label\npie/k1.jpg\t0\nsoup/k2.jpg\t1\n"
    assert labels("food/meta/verified_train.tsv", text) == {"images/pie/k1.jpg": "pie", "images/soup/k2.jpg": "soup"}
    files("web/google/q1/a b.jpg", "web/google/q2/c.jpg")
    text = "google/q1/a b.jpg 0\ngoogle/q2/c.jpg 1\n"
    assert labels("web/info/train_filelist_google.txt", text) == {"google/q1/a b.jpg": "0", "google/q2/c.jpg": "1"}
    files("animal/training/3_img_12.jpg", "animal/training/0_img_1.jpg", "animal/testing/3_img_5.jpg")
    assert labels("animal") == {"training/0_img_1.jpg": "0", "training/3_img_12.jpg": "3"}
    assert nlc.Images("animal").test.names == ["testing/3_img_5.jpg"]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["annotations/instances.json", "train2017/a.jpg", "val2017/b.jpg"], "COCO"),
        (["train/_annotations.coco.json", "train/a.jpg", "valid/b.jpg"], "COCO"),
        (["images/train/a.jpg", "images/val/b.jpg", "labels/train/a.txt"], "YOLO"),
        (["train/images/a.jpg", "valid/images/b.jpg", "train/labels/a.txt"], "YOLO"),
        (["JPEGImages/a.jpg", "SegmentationClass/a.png", "Annotations/a.xml"], "Pascal VOC"),
        (["images/a.jpg", "masks/a.png"], "images is no class"),
        (["train_images/a.jpg", "test_images/b.jpg"], "seems to hold splits"),
    ],
)
def test_other_layouts_are_refused_by_name_but_can_be_predicted(names, cause):
    files(*(f"set/{name}" for name in names))
    with pytest.raises(nlc.InputError, match=cause):
        labels("set")
    assert len(nlc.Images("set").to_predict.y) == 2


def test_one_class_in_two_spellings():
    files("set/Cat/a.png", "set/cat/b.png", "set/cat/c.png", "set/A/a.png", "set/a/a.png", f"set/{DECOMPOSED}/é.png")
    assert nlc.Images("set").classes == ["A", "a", "café", "cat"]
    picture(f"{DECOMPOSED}.png", "red")
    text = f"path,label\ncafé.png,café\nset/Cat/a.png,{DECOMPOSED}\nset/A/a.png,tea"
    assert labels("t.csv", text) == {f"{DECOMPOSED}.png": "café", "set/Cat/a.png": "café", "set/A/a.png": "tea"}

    apart, data = nlc.Images("set", exact_labels=True, val_share=0), nlc.Images("set", val_share=0)
    data.resume({"fingerprint": apart.fingerprint()})
    assert data.classes == ["A", "Cat", "a", DECOMPOSED, "cat"]


@pytest.mark.filterwarnings("ignore:.*no validation split")
def test_plain_class_folders_are_tested_on_unless_they_were_trained_on():
    class_folders("set")
    picture("new/red/a.png", (200, 40, 40))
    picture("new/red/b.png", (40, 40, 200))
    cli("fit", "--model=Baseline", "--model.epochs=30", "--data=Images", "--data.path=set", "--out=run")
    best = "--ckpt_path=run/checkpoints/best.ckpt"
    cli("test", best, "--data.path=new", "--out=tested")
    assert summary("tested")["test/acc"] == 0.5
    assert "The model was trained on those" in refusal("test", best)
    Path("set").rename("moved")
    assert "The model was trained on those" in refusal("test", best, "--data.path=moved")


def test_plain_arrays_are_tested_on_unless_they_were_trained_on():
    arrays = blobs()
    method = fit(nlc.Baseline(epochs=1), nlc.Arrays(arrays=arrays))
    test, train = (nlc.Arrays(arrays={"x": arrays[f"x_{s}"], "y": arrays[f"y_{s}"]}) for s in ("test", "train"))
    expected = method.summary["test/acc"]
    assert trainer().test(method, test, verbose=False)[0]["test/acc"] == expected
    with pytest.raises(nlc.InputError, match="trained on"):
        trainer().test(method, train, verbose=False)
