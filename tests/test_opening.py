"""Whatever an audit takes, test and predict take too."""

from pathlib import Path

import pandas as pd

from nlc.data import open_data
from tests.helpers import cli, refusal, rows
from tests.test_export import files, png
from tests.test_export_own import applied


def test_a_checkpoint_of_a_competitions_table_takes_other_forms_of_data():
    """Both folders have a file 0.png, and the review is of neither the class folders nor the test table."""
    names = files("train_images", [f"{n}.png" for n in range(8)])
    files("new/test_images", ["1.png", "0.png"]), files("plain", ["a/x.png", "b/y.png"])
    Path("plain/a/x.png").write_bytes(png(50)), Path("plain/b/y.png").write_bytes(png(51))
    Path("train.csv").write_text("id,ann,bo\n" + "".join(f"{n},{'ab'[n % 2]},{'ab'[n % 2]}\n" for n in range(8)))
    Path("new/test.csv").write_text("id\n0\n1\n")
    Path("review.csv").write_text("id,label\n4.png,b\n")
    data = "--data.path=train.csv", "--data.images=train_images", "--data.annotators=[ann,bo]"
    small = "--model=Baseline", "--model.backbone=cnn", "--trainer.max_epochs=1", "--data.review=review.csv"
    cli("fit", "--data=Images", *data, *small, "--out=run")
    best = "--ckpt_path=run/checkpoints/best.ckpt"
    cli("test", best, "--data.path=plain")
    cli("predict", best, "--data.path=new/test.csv", "--out=table")
    assert [row["id"] for row in rows("table/predictions.csv")] == ["test_images/0.png", "test_images/1.png"]
    cli("predict", best, "--data.path", f"train_images/{next(iter(names))}", "--out=one")
    assert [row["id"] for row in rows("one/predictions.csv")] == ["0.png"]


def test_a_dataframe_or_a_list_names_image_files():
    paths = list(files(".", [f"shots/{n:03}.png" for n in range(6)]))
    frame = pd.DataFrame({"image_id": [f"{n:03}" for n in range(6)], "age": range(20, 26), "sex": [*"ffmmfm"]})
    for data in (open_data(paths, [*"ababab"]), open_data(frame, [*"ababab"])):
        assert (data.train.names, data.given.tolist()) == (paths, [0, 1] * 3)
    fixed = applied(data, "shots/000.png,b,\nshots/001.png,,yes\n")
    assert fixed.equals(frame.assign(label=[*"bbabab"]).drop(1))
    assert open_data(["a fine day", "a foul day"], ["good", "bad"]).source.train.x.codes[0]["kind"] == "text"


def test_the_index_of_a_filtered_frame_is_no_candidate_for_the_labels():
    frame = pd.DataFrame({"file": list(files(".", [f"{n}.png" for n in range(14)])), "kind": [*"ab"] * 7})
    assert open_data(frame[2:]).given.tolist() == [0, 1] * 6


def test_what_is_not_read_is_told_the_way():
    files("set/train", ["a.png"])
    Path("set/train/metadata.csv").write_text("file_name,label\na.png,cat\n")
    assert "such as set/train/metadata.csv" in refusal("audit", "set")
    Path("t.csv.gz").write_bytes(b"\x1f\x8b")
    assert "unpack it" in refusal("audit", "t.csv.gz")
