"""review.csv: each decision reaches the sample that it was made on, and no other."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import nlc
from nlc.data.decisions import Catalogue, Decision, write_decisions
from nlc.errors import InputError
from tests.helpers import blobs, fit, refusal
from tests.pages import photos


def decide(data, labels):
    """Write r.csv as the page does."""
    source = data.read()
    catalogue = Catalogue(source.classes, source.train, source.test)
    contents = catalogue.contents(labels)
    rows = [Decision(name, label, catalogue.given(name), contents[name]) for name, label in labels.items()]
    write_decisions(Path("r.csv"), rows)


def labels_of(data):
    """The label of each training sample, and the ids of the reviewed ones."""
    data.setup("fit")
    ids = [str(data.train.name(row)) for row in range(len(data.given))]
    labels = {name: data.classes[label] for name, label in zip(ids, data.given, strict=True)}
    return labels, {name for name, reviewed in zip(ids, data.reviewed, strict=True) if reviewed}


def typed(text, classes=("a", "b", "c"), **options):
    Path("r.csv").write_text(text, encoding="utf-8")
    return nlc.Arrays(arrays=blobs(30, len(classes)) | {"classes": list(classes)}, review="r.csv", **options)


@pytest.mark.parametrize("labels", [{"1": "2", "5": "0"}, {"1": ""}, {"test:1": "0"}])
def test_the_review_of_other_arrays_is_refused(labels):
    decide(nlc.Arrays(arrays=blobs(30)), labels)
    with pytest.raises(InputError, match=r"r\.csv: it is the review of other data"):
        nlc.Arrays(arrays=blobs(30, seed=1), review="r.csv").setup("fit")


def test_the_review_of_other_files_with_the_same_names_is_refused():
    photos("set"), photos("other", seed=1)
    decide(nlc.Images("set"), {"cat/0.png": "dog"})
    assert "review of other data" in refusal("fit", "--data=Images", "--data.path=other", "--data.review=r.csv")


def test_decisions_follow_rows_that_were_shuffled_and_deleted():
    arrays = blobs(30)
    decide(nlc.Arrays(arrays=arrays), {"0": "", "1": "2", "2": "", "3": "1"})
    order = np.arange(1, 30)[::-1]  # row 0 is deleted, and row n becomes row 29 - n
    changed = {key: arrays[key][order] for key in ("x_train", "y_train")}
    with pytest.warns(UserWarning, match="reviews 1 that the data no longer has"):
        labels, reviewed = labels_of(nlc.Arrays(arrays=changed, review="r.csv"))
    assert (labels["28"], labels["26"], reviewed) == ("2", "1", {"28", "26"})
    assert set(map(str, range(29))) - labels.keys() == {"27"}


def test_decisions_follow_files_that_were_moved_and_renamed():
    photos()
    decide(nlc.Images("set"), {"cat/0.png": "dog", "cat/1.png": "owl", "dog/1.png": "", "owl/0.png": "cat"})
    for old, new in {"cat/0": "dog/was a cat", "cat/1": "cat/b", "dog/1": "dog/c", "cat/2": "cat/0"}.items():
        Path(f"set/{old}.png").rename(f"set/{new}.png")
    labels, reviewed = labels_of(nlc.Images("set", review="r.csv"))
    assert {name: labels[name] for name in reviewed} == {
        "dog/was a cat.png": "dog",
        "cat/b.png": "owl",
        "owl/0.png": "cat",
    }
    assert ("dog/c.png" in labels, labels["cat/0.png"]) == (False, "cat")


def test_a_typed_decision_follows_a_file_into_its_right_folder():
    photos()
    Path("r.csv").write_text("id,label\nCat\\0.png,dog\n")
    assert labels_of(nlc.Images("set", review="r.csv"))[1] == {"cat/0.png"}
    Path("r.csv").write_text("id,label\ncat/odd.png,dog\n")
    Path("set/cat/0.png").rename("set/dog/odd.png")
    assert labels_of(nlc.Images("set", review="r.csv"))[1] == {"dog/odd.png"}


def test_a_dropped_and_deleted_copy_leaves_its_twin_alone():
    photos()
    shutil.copy("set/cat/0.png", "set/dog/copy.png")
    decide(nlc.Images("set"), {"dog/copy.png": ""})
    Path("set/dog/copy.png").unlink()
    with pytest.warns(UserWarning, match="dog/copy.png"):
        assert len(labels_of(nlc.Images("set", review="r.csv"))[0]) == 18


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("002", "2"),
        ("2", "2.0"),
        ("1.50", '"1,5"'),
        ("1e3", "1.00E+03"),
        ("1234", '"1,234"'),
        ("false", "FALSE"),
        ("dog", "Dog"),
        ("cafe\u0301", "caf\u00e9"),
        ("3-4", "04-Mar"),
        ("3-4", "3-Apr"),
        ("3/4", "03/04/2027"),
        ("3-4", "2027-03-04 00:00:00"),
        ("10-50", "Oct-50"),
        ("SEPT2", "2-Sep"),
    ],
)
def test_a_label_that_a_spreadsheet_rewrote_is_read(name, cell):
    assert labels_of(typed(f"id,label\n0,{cell}\n", ["other", name, "5-6", "7"]))[0]["0"] == name


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_a_review_in_the_encodings_of_excel(encoding):
    data = typed("", ["thé", "café"])
    Path("r.csv").write_text("id\tlabel\r\n0\tcafé\r\n", encoding)
    assert labels_of(data)[0]["0"] == "café"


def test_a_review_as_a_spreadsheet_saves_it():
    labels, reviewed = labels_of(typed("Checked today\n\nDrop;ID;Label\nYES;0;\n1;2;\n0;1.0;c\n"))
    assert (labels["1"], reviewed, len(labels)) == ("c", {"1"}, 28)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,label\n9999,a", "reviews 9999, which is not among"),
        ("id,label\n1,cat", "'cat', which is not a class"),
        ("id,label\n1,6-5", "'6-5', which is not a class"),
        ("id,label\n1,04-Mar", "'04-Mar' could mean '3-4' or '4-3'"),
        ("id,label\n1,2", "'2' could mean '02' or '002'"),
        ("id,label,drop\n1,,", "1 has no label, and is not dropped"),
        ("id,label,drop\n1,a,maybe", "drop is 'maybe'"),
        ("id,label\n1,a\n1.0,02", "two different decisions"),
        ("id,label\nclass:a,cat", "'cat', which is not a class"),
        ("id,label\nclass:a,02\nclass:02,a", "merges in a circle: a into 02 into a"),
        ("a,b\n1,0", "no header"),
    ],
)
def test_a_bad_review_is_refused(text, cause):
    with pytest.raises(InputError, match=rf"r\.csv: .*{cause}"):
        typed(text, ["a", "3-4", "4-3", "02", "002", "5-6"]).setup("fit")


def test_classes_are_merged_and_made_in_all_splits():
    text = "id,label\nclass:a,b\nclass:b,d\nclass:fox,fox\nclass:unused,unused\n2,fox\n3,a\n6,b\ntest:0,fox\n"
    data = typed(text, "abcd")
    labels, reviewed = labels_of(data)
    assert data.classes == ["c", "d", "fox"]
    assert [labels[str(row)] for row in range(8)] == ["d", "d", "fox", "d", "d", "d", "d", "d"]
    assert (labels["10"], reviewed) == ("c", {"2", "3", "6"})
    assert len(fit(nlc.Baseline(epochs=1), data).summary["test/acc_per_class"]) == 3
    assert [data.classes[label] for label in data.test.y[:4]] == ["fox", "d", "c", "d"]


def test_a_merge_still_holds_once_the_folders_are_merged():
    photos()
    shutil.move("set/owl", "set/cat/owl")
    Path("r.csv").write_text("id,label\nclass:owl,cat\ndog/0.png,owl\n")
    data = nlc.Images("set", review="r.csv")
    assert (labels_of(data)[0]["dog/0.png"], data.classes) == ("cat", ["cat", "dog"])


def test_a_review_of_the_whole_set_serves_a_part_of_it():
    arrays = blobs(30)
    decide(nlc.Arrays(arrays=arrays), {"0": "1", "1": "2", "2": "2"})
    labels, reviewed = labels_of(nlc.Arrays(arrays=arrays, review="r.csv", classes=[0, 1]))
    assert (labels["0"], reviewed, "1" in labels, len(labels)) == ("1", {"0"}, False, 19)


def test_a_review_leaves_the_planted_noise_of_the_others_as_it_was():
    noise = {"noise": "symmetric", "noise_rate": 0.4}
    before, after = (labels_of(typed(f"id,label\n{rows}", **noise))[0] for rows in ("", "0,b\nclass:c,b"))
    assert after == {name: "b" if label == "c" or name == "0" else label for name, label in before.items()}
