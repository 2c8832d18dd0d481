"""Tables of numbers, categories and texts, and Hugging Face data sets on disk."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from PIL import Image
from pyarrow import parquet

import nlc
from nlc.data import coding, open_data, sentences
from tests.helpers import cli, refusal, rows, summary
from tests.test_images import picture
from tests.test_own_data import vectors

BEST = "--ckpt_path=run/checkpoints/best.ckpt"


def patients(size=300, seed=0):
    """Ill are those from the north, and the old."""
    rng = np.random.default_rng(seed)
    age, city = rng.choice([20, 30, 70, 80], size) + rng.random(size), rng.choice(["North", "South", "West"], size)
    return pd.DataFrame(
        {
            "PatientId": [f"p{seed}-{n}" for n in range(size)],
            "name": [f"Person {n}" for n in range(size)],
            "age": age,
            "city": city,
            "weight": np.where(rng.random(size) < 0.2, np.nan, rng.normal(70_000, 9000, size)),
            "ill": np.where((age > 50) | (city == "North"), "yes", "no"),
        }
    )


def test_a_table_from_fit_to_predict(capsys):
    frame = patients()
    frame.loc[7, "ill"] = {"yes": "no", "no": "yes"}[frame.ill[7]]
    frame.to_csv("train.csv")
    command = "fit", "--model=GCE", "--model.batch_size=32", "--data=Table", "--data.path=train.csv"
    assert "name one of 'city', 'ill' with the option label_column" in refusal(*command)
    cli(*command, "--data.label_column=ill", "--out=run")
    assert "left out: 'name'; read as number: 'age', 'weight'; read as category: 'city'" in capsys.readouterr().err
    assert (rows("run/labels.csv")[0]["id"], summary("run")["labels/flagged"]) == ("p0-7", 1)

    new = patients(60, seed=1).query("city != 'South'")
    new[new.columns[::-1]].to_csv("new.csv", sep=";", decimal=",", index=False)
    cli("test", BEST, "--data.path=new.csv", "--out=tested")
    assert summary("tested")["test/acc"] == 1
    new.drop(columns="ill")[:1].to_excel("one.xlsx", index=False)
    cli("predict", BEST, "--data.path=one.xlsx", "--out=one")
    assert [(row["id"], row["predicted"]) for row in rows("one/predictions.csv")] == [tuple(new.iloc[0, [0, -1]])]
    new.drop(columns="age").to_csv("less.csv")
    assert "less.csv: it has no column 'age'" in refusal("predict", BEST, "--data.path=less.csv")


def test_the_features_of_a_frame():
    frame = pd.DataFrame(
        {
            "n": [1.0, None, 3, 4, 10, 3],
            "kind": ["a", "B", "b", "a", None, "b"],
            "row": range(6),
            "same": 5,
            "when": pd.to_datetime([1_700_000_000 + n for n in (0, 1, 2, 2, 3, 4)], unit="s"),
            "label": ["no", "yes", "no", "yes", "no", "No"],
        },
        index=list("uvwxyz"),
    )
    data = nlc.Table(frame=frame)
    expected = [[-2, 0, 0, 1, 7, 0], [0, 1, 0, 0, 0, 0], [1, 0, 0, 1, 0, 0], [0, 1, 1, 0, 0, 1], [-2, -1, 0, 0, 1, 2]]
    assert data.train.x.array.T.tolist() == expected
    assert (data.train.names, data.classes) == (list("uvwxyz"), ["no", "yes"])


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "1.234,25", "7"], [1.5, 1234.25, 7]),
        (["1,234", "$950", "2,000.5"], [1234, 950, 2000.5]),
        (["0,125", "1,250", "?"], [0.125, 1.25, np.nan]),
        (["12 500,5", "1'000", "−2"], [12500.5, 1000, -2]),
        (["12%", "-1", "inf"], [12, -1, np.nan]),
    ],
)
def test_numbers_as_people_write_them(cells, values):
    np.testing.assert_array_equal(coding.numbers(cells), values)


def test_splits_groups_and_rows_without_a_label():
    frame = patients(60).rename(columns={"ill": "label"}).drop(columns="PatientId")
    frame = frame.assign(group=np.arange(60) // 3, part=["train"] * 48 + ["val"] * 6 + ["test"] * 6)
    frame.loc[0, "label"] = None
    with pytest.warns(UserWarning, match="1 left out"):
        data = nlc.Table(frame=frame, ignore=["weight"])
        assert [split.names for split in (data.val, data.test)] == [list(range(48, 54)), list(range(54, 60))]
    assert data.groups.tolist() == [n // 3 for n in range(1, 48)]
    assert [code["name"] for code in data.info.columns] == ["age", "city"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b,label\n1,2,x\n3,4,5,y", "more cells than the header"),
        ("a,a,label\n1,2,x\n3,4,y", "has 'a' twice"),
        ("id,label\nk1,x\nk2,y\nk3,x", "name their folder with the option images"),
        ("a,target\n" + "\n".join(f"{n % 3},{n}.5" for n in range(30)), "30 values in 30 rows, so they are no classes"),
    ],
)
def test_a_table_that_cannot_be_used(text, cause):
    Path("t.csv").write_text(text)
    with pytest.raises(nlc.InputError, match=f"t.csv: .*{cause}"):
        nlc.Table("t.csv", val_share=0).info  # noqa: B018


def test_texts_are_embedded_once_and_alike_in_any_batch(monkeypatch):
    texts = [
        "The striker scored twice.",
        "A late goal won the match for the home team.",
        "Shares fell.",
        "Banks cut rates.",
    ]
    frame = pd.DataFrame({"Headline": texts, "Topic": ["sport", "sport", "money", "money"]})
    x = nlc.Table(frame=frame, cache="cache").train.x.array.float()
    assert (x @ x.T).fill_diagonal_(-1).argmax(1).tolist() == [1, 0, 3, 2]
    alone = sentences.embed_texts(texts[2:3], sentences.ENCODER, Path("other"), torch.device("cpu"))
    torch.testing.assert_close(alone.float(), x[2:3], atol=1e-3, rtol=0)
    monkeypatch.delattr(sentences, "_batches")
    again = nlc.Table(frame=frame, cache="cache").train.x
    assert again.array.float().equal(x) and again.show(2) == texts[2]


def hub_table(colours, labels):
    """As the library `datasets` stores an Image and a ClassLabel."""
    images = []
    for colour in colours:
        Image.new("RGB", (8, 8), colour).save(packed := io.BytesIO(), "PNG")
        images.append({"bytes": packed.getvalue(), "path": None})
    features = {"image": {"_type": "Image"}, "label": {"names": ["warm", "cold"], "_type": "ClassLabel"}}
    return pa.table(
        {"image": images, "label": labels}, metadata={"huggingface": json.dumps({"info": {"features": features}})}
    )


@pytest.mark.parametrize("name", ["data/{}-0000{}-of-00002.parquet", "{}/data-0000{}-of-00002.arrow"])
def test_a_hugging_face_set_with_packed_images(name):
    parts = {("train", 0): (["red", "blue"], [0, 1]), ("train", 1): (["red"], [0]), ("test", 0): (["blue"], [1])}
    for place, content in parts.items():
        (file := Path("set", name.format(*place))).parent.mkdir(parents=True, exist_ok=True)
        table = hub_table(*content)
        with (parquet.ParquetWriter if file.suffix == ".parquet" else pa.ipc.new_stream)(file, table.schema) as writer:
            writer.write_table(table)
    data = open_data("set", cache="cache")
    assert (data.train.names, data.test.names) == (["train/0.png", "train/1.png", "train/2.png"], ["test/0.png"])
    assert [data.classes[label] for label in data.given] == ["warm", "cold", "warm"]
    assert data.train.x.take(torch.arange(3))[:, 0, 0].tolist() == [[255, 0, 0], [0, 0, 255], [255, 0, 0]]


def test_each_kind_of_data_finds_its_class():
    picture("photos/k1.png", "red")
    picture("photos/k2.png", "red")
    Path("ids.csv").write_text("id,label\nk1,a\nk2,b")
    Path("paths.csv").write_text("path,age,sex,label\nphotos/k1.png,1,m,a\nphotos/k2.png,2,f,b")
    patients(9).to_parquet("t.parquet")
    given = "photos", "ids.csv", "paths.csv", "t.parquet", patients(9), "a.npz", vectors()
    kinds = [type(open_data(each, encoder="resnet50")).__name__ for each in given]
    assert kinds == ["Images"] * 3 + ["Table"] * 2 + ["Arrays", "FromDataset"]
    with pytest.raises(nlc.InputError, match="read as Arrays, which has no option label_column"):
        open_data("a.npz", label_column="y")


def test_a_second_spelling_of_the_label_is_no_input_and_follows_an_export():
    kinds = ["ash", "elm", "oak"] * 5
    frame = pd.DataFrame({"x": np.arange(15.0) ** 2, "tree": kinds, "tree_id": [7, 8, 9] * 5, "park": [*"pqr"] * 5})
    audit = nlc.audit(frame, label_column="tree")
    assert [code["name"] for code in audit.data.info.columns] == ["x"]
    Path("review.csv").write_text("id,label\n0,oak\n")
    assert audit.apply(review="review.csv").data.iloc[0].tolist() == [0, "oak", 9, "p"]
