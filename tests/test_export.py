"""`nlc export`. Each run is written from a made-up verdict, so that nothing is embedded or trained."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from filelock import FileLock
from PIL import Image

import nlc
from nlc.data import open_data
from nlc.data.contents import CONTENT_COLUMNS, contents_of
from nlc.exporting.draft import Draft
from nlc.tables import write_rows
from tests.helpers import cli, refusal, rows

PETS = ["cat", "dog", "fox"] * 4
REVIEW = "0,dog,\n1,,yes\n3,cat,\n4,=owl,\nclass:=owl,=owl,\nclass:fox,dog,\n"
AFTER = ["dog", "dog", "cat", "=owl", "dog", "cat", "dog", "dog", "cat", "dog", "dog"]
KEPT = [0, *range(2, 12)]


def run_on(path, review=None, suggestions=(), **options):
    """A run folder with these decisions, and with suggestions of an id, a label, p_wrong and p_junk."""
    data = open_data(path, own_val=False, cache="cache", **options)
    shutil.rmtree("run", ignore_errors=True)
    Path("run").mkdir()
    stored = json.loads(json.dumps(dict(data.hparams), default=str))
    config = {"data": {"class_path": f"nlc.{type(data).__name__}", "init_args": stored}}
    Path("run/config.yaml").write_text(yaml.safe_dump(config))
    Path("run/summary.json").write_text('{"audit/strays": 0}')
    header = ["id", "suggested", "p_wrong", "p_junk", "flagged"]
    write_rows(Path("run/labels.csv"), header, [(*row, True) for row in suggestions])
    write_rows(Path("run/contents.csv"), CONTENT_COLUMNS, contents_of(data))
    if review is not None:
        Path("run/review.csv").write_text(f"id,label,drop\n{review}", encoding="utf-8")


def labels_in(path, **options):
    """As another audit would read them."""
    data = open_data(path, own_val=False, cache="cache", **options)
    return [data.classes[label] for label in data.given]


def png(seed):
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)).save(file := io.BytesIO(), "png")
    return file.getvalue()


def files(root, names):
    for seed, name in enumerate(names):
        Path(root, name).parent.mkdir(parents=True, exist_ok=True)
        Path(root, name).write_bytes(png(seed))
    return dict(zip(names, map(png, range(len(names))), strict=True))


def tree(root):
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in Path(root).rglob("*") if path.is_file()}


def frame():
    return pd.DataFrame({"size": np.arange(12) * 1.5, "zip": ["007", "=1+1", " é,\n"] * 4, "label": PETS})


# Class folders.


@pytest.mark.parametrize("link", [False, True])
def test_files_go_to_their_classes_and_none_is_lost(link, capsys):
    names = ["cat/a.png", "cat/b.png", "cat/c.png", "cat/old/d.png", "dog/A.png", "dog/a-2.png", "fox/a.png"]
    names = [*(f"train/{name}" for name in names), "test/cat/a.png", "test/fox/e.png", "train/cat/a.txt"]
    old = files("set", [*names, "train/fox/notes.md", "train/cat/b.txt", "LICENSE"])
    review = "train/cat/a.png,dog,\ntrain/cat/b.png,,yes\ntrain/cat/old/d.png,owl,\nclass:owl,owl,\nclass:fox,dog,\n"
    run_on("set", f"{review}train/cat/c.png,cat,\n")
    cli("export", "run", "clean", *["--link"] * link)
    moved = {
        "train/cat/a.png": "train/dog/a-3.png",
        "train/cat/a.txt": "train/dog/a-3.txt",
        "train/cat/old/d.png": "train/owl/old/d.png",
        "train/fox/a.png": "train/dog/a-4.png",
        "train/fox/notes.md": "train/dog/notes.md",
        "test/fox/e.png": "test/dog/e.png",
    }
    new = tree("clean")
    del new["changes.csv"]
    assert new == {moved.get(name, name): content for name, content in old.items() if "cat/b." not in name}
    assert tree("set") == old
    assert Path("clean/train/dog/A.png").is_symlink() == link
    assert {row["id"]: (row["label"], row["reason"], row["moved_to"]) for row in rows("clean/changes.csv")} == {
        "train/cat/a.png": ("dog", "review", "train/dog/a-3.png"),
        "train/cat/b.png": ("", "review", ""),
        "train/cat/old/d.png": ("owl", "review", "train/owl/old/d.png"),
        "train/fox/a.png": ("dog", "merge", "train/dog/a-4.png"),
        "test/fox/e.png": ("dog", "merge", "test/dog/e.png"),
    }
    assert "2 relabelled by merge, 2 relabelled by review, 1 dropped by review" in capsys.readouterr().out
    assert labels_in("clean") == ["cat", "dog", "dog", "dog", "dog", "owl"]


def test_a_file_that_keeps_its_label_through_a_merge_is_written_once():
    files("set", ["cat/a.png", "dog/b.png", "fox/c.png"])
    run_on("set", "class:fox,dog,\nfox/c.png,fox,\n")
    nlc.export("run", "clean")
    assert sorted(tree("clean")) == ["cat/a.png", "changes.csv", "dog/b.png", "dog/c.png"]


def test_labels_in_file_names():
    files("set", ["training/0_img_1.png", "training/0_img_2.png", "training/1_img_1.png"])
    run_on("set", "training/0_img_1.png,1,\n")
    assert labels_in(nlc.export("run", "clean").data) == ["0", "1", "1"]


def test_suggestions_are_applied_only_when_asked_for_and_never_over_a_decision():
    files("set", [*(f"cat/{n}.png" for n in range(5)), "dog/5.png"])
    suggestions = [("cat/0.png", "dog", 0.99, 0), ("cat/1.png", "dog", 0.8, 0), ("cat/2.png", "dog", 0.99, 0)]
    run_on("set", "cat/2.png,cat,\n", [*suggestions, ("cat/3.png", "", 0.99, 0.95), ("cat/4.png", "", 0.99, 0.6)])
    assert nlc.export("run", "reviewed").changes == []
    changes = nlc.export("run", "sure", above=0.9).changes
    assert [(row["id"], row["label"], row["probability"]) for row in changes] == [
        ("cat/0.png", "dog", 0.99),
        ("cat/3.png", "", 0.95),
    ]


def test_decisions_follow_files_and_spare_those_that_took_their_names():
    old = files("set", [*(f"cat/{n}.png" for n in range(5)), "dog/9.png"])
    run_on("set", "cat/0.png,dog,\ncat/1.png,,yes\ncat/4.png,dog,\n", [("cat/2.png", "dog", 1, 0)])
    Path("set/cat/0.png").rename("set/cat/renamed.png")
    for n in range(3):
        Path(f"set/cat/{n}.png").write_bytes(png(100 + n))
    with pytest.warns(UserWarning, match="not applied"):
        changes = nlc.export("run", "clean", above=0.5).changes
    assert [row["id"] for row in changes] == ["cat/4.png", "cat/renamed.png"]
    assert tree("clean")["dog/renamed.png"] == old["cat/0.png"]
    assert [row["id"] for row in rows("clean/unapplied.csv")] == ["cat/1.png"]


def test_a_dropped_copy_that_was_deleted_does_not_take_its_twin_along():
    files("set", ["cat/a.png", "dog/b.png"])
    shutil.copy("set/cat/a.png", "set/cat/copy.png")
    run_on("set", "cat/copy.png,,yes\n")
    Path("set/cat/copy.png").unlink()
    with pytest.warns(UserWarning, match="not applied"):
        nlc.export("run", "clean")
    assert "cat/a.png" in tree("clean")


def test_refusals_leave_everything_as_it_was():
    files("set", ["cat/a.png", "cat/b.png", "dog/c.png"])
    files("taken", ["mine.png"])
    run_on("set", "cat/a.png,../owl,\nclass:../owl,../owl,\n")
    before = tree(".")
    assert "overwrites nothing" in refusal("export", "run", "taken")
    assert "inside the source" in refusal("export", "run", "set/clean")
    assert "is a folder" in refusal("export", "run", "clean.csv")
    assert "probability" in refusal("export", "run", "clean", "--above=90")
    assert "no such file" in refusal("export", "run", "clean", "--review=typo.csv")
    assert "cannot be the name of a folder" in refusal("export", "run", "clean")
    assert "finished" in refusal("export", "set", "clean")
    assert tree(".") == before
    run_on("set")
    assert "nothing was reviewed" in refusal("export", "run", "clean")
    run_on("set", "", noise="pair", noise_rate=0.2)
    assert "planted" in refusal("export", "run", "clean")


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_an_interrupted_export_leaves_nothing(failure, monkeypatch):
    files("set", ["cat/a.png", "cat/b.png", "dog/c.png"])
    run_on("set", "cat/a.png,dog,\n")
    carry, before = Draft.carry, sorted(Path().iterdir())

    def failing(draft, source, name):
        if any(draft.folder.iterdir()):
            assert not Path("clean").exists()
            raise failure
        carry(draft, source, name)

    monkeypatch.setattr(Draft, "carry", failing)
    with pytest.raises(SystemExit):
        cli("export", "run", "clean")
    assert sorted(Path().iterdir()) == before


def test_the_draft_of_a_killed_export_is_cleared_but_not_that_of_a_running_one():
    files("set", ["cat/a.png", "dog/c.png"])
    files(".clean.nlc-part/set", ["cat/half.png"])
    run_on("set", "")
    with FileLock(".clean.nlc-part/lock"):
        assert "another export" in refusal("export", "run", "clean")
    assert Path(".clean.nlc-part/set/cat/half.png").exists()
    nlc.export("run", "clean")
    assert sorted(tree("clean")) == ["cat/a.png", "changes.csv", "dog/c.png"]
    assert not Path(".clean.nlc-part").exists()


def test_an_export_of_an_export_keeps_both_lists_and_the_classes_that_were_not_audited():
    files("set", ["cat/a.png", "dog/b.png", "dog/c.png", "fox/d.png", "changes.csv"])
    run_on("set", "dog/b.png,cat,\n", classes=["cat", "dog"])
    assert nlc.export("run", "clean").changes_file == Path("clean/changes-2.csv")
    assert {"changes.csv", "fox/d.png", "cat/b.png"} < tree("clean").keys()


# Tables.


@pytest.mark.filterwarnings("ignore:.*1 left out")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_csv_file_changes_only_where_it_must(encoding):
    head = 'sep=;\r\nMy pets;;;\r\n;size;"note";label\r\n'
    lines = [';1,50;"é;\r\nb";+\r\n', ';2;"=1+1";Cat\r\n', ";;;\r\n", ';3;"x";cat\r\n', ";4;x;cat\r\n", ";5;y;NA\r\n"]
    Path("t.csv").write_bytes("".join([head, *lines, ";6;y;cat\r\n;7;z;cat"]).encode(encoding))
    run_on("t.csv", "0,cat,\n2,,yes\n3,+,\n6,=owl,\nclass:=owl,=owl,\n")
    lines[0], lines[3], lines[4] = ';1,50;"é;\r\nb";cat\r\n', "", ";4;x;+\r\n"
    expected = "".join([head, *lines, ";6;y;cat\r\n;7;z;'=owl"]).encode(encoding)
    assert nlc.export("run", "clean").data.read_bytes() == expected
    assert labels_in("clean/t.csv") == ["cat", "cat", "+", "cat", "=owl"]


FORMATS = {
    "t.parquet": (lambda table, path: table.to_parquet(path), pd.read_parquet),
    "c.parquet": (lambda table, path: table.astype({"label": "category"}).to_parquet(path), pd.read_parquet),
    "t.jsonl": (
        lambda table, path: table.to_json(path, orient="records", lines=True),
        lambda path: pd.read_json(path, lines=True, dtype=False),
    ),
    "t.json": (lambda table, path: table.to_json(path, orient="records"), lambda path: pd.read_json(path, dtype=False)),
}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("numbers", [False, True])
def test_typed_tables_keep_their_other_columns(name, numbers):
    write, read = FORMATS[name]
    table = frame().assign(label=[0, 1, 2] * 4) if numbers else frame()
    table.loc[12] = None  # an empty row, which reading passes over
    write(table.iloc[[0, 12, *range(1, 12)]].reset_index(drop=True), name)
    run_on(name, "0,1,\n1,,yes\n4,7,\nclass:7,7,\n" if numbers else REVIEW)
    before, after = read(name), read(nlc.export("run", "clean").data)
    pd.testing.assert_frame_equal(after[["size", "zip"]], before[["size", "zip"]].drop(2).reset_index(drop=True))
    assert after.label.dropna().tolist() == ([1, 2, 0, 7, 2, 0, 1, 2, 0, 1, 2] if numbers else AFTER)
    assert after.label.dtype.name == before.label.dtype.name


def test_a_named_class_turns_a_column_of_numbers_into_text():
    frame().assign(label=pd.array([0, 1, 2] * 4, "Int64")).to_parquet("t.parquet")
    run_on("t.parquet", "0,owl,\nclass:owl,owl,\n")
    assert pd.read_parquet(nlc.export("run", "clean").data).label.tolist()[:3] == ["owl", "1", "2"]


def test_a_workbook_keeps_its_sheets_styles_links_and_text():
    book = openpyxl.Workbook()
    sheet = book.active
    for row, values in enumerate([["size", "note", "label"], *([n * 1.5, f"={n}", PETS[n]] for n in range(12))], 3):
        for column, value in enumerate(values, 2):
            sheet.cell(row, column, value).data_type = "s" if isinstance(value, str) else "n"
    sheet["C15"].font, sheet["C14"].hyperlink = openpyxl.styles.Font(bold=True), "notes.txt"
    book.create_sheet("notes").append(["kept"])
    book.save("t.xlsx")
    with pytest.warns(UserWarning, match="Only the first"):
        run_on("t.xlsx", f"{REVIEW}8,,yes\n9,,yes\n")
        book = openpyxl.load_workbook(nlc.export("run", "clean").data)
    sheet, kept = book.active, [(n, label) for n, label in zip(KEPT, AFTER, strict=True) if n not in (8, 9)]
    assert [row[1:] for row in sheet.values][3:] == [(n * 1.5, f"={n}", label) for n, label in kept]
    assert {cell.data_type for row in sheet["C4:D12"] for cell in row} == {"s"}
    assert sheet["C12"].font.bold and sheet["C11"].hyperlink.target == "notes.txt"
    assert book["notes"]["A1"].value == "kept"


def test_rows_that_moved_keep_their_decisions():
    frame().to_csv("t.csv", index=False)
    run_on("t.csv", "0,dog,\n1,,yes\n", [("2", "cat", 1, 0)])
    frame()[::-1].to_csv("t.csv", index=False)
    after = pd.read_csv(nlc.export("run", "clean", above=0.5).data)
    assert after[["size", "label"]].values.tolist()[-3:] == [[4.5, "cat"], [3, "cat"], [0, "dog"]]


def test_a_decision_does_not_slip_to_an_equal_row():
    lines = ["size,label", "9,fox", "5,cat", "5,dog", "7,cat", "8,dog"]
    Path("t.csv").write_text("\n".join(lines))
    run_on("t.csv", "1,,yes\n")
    assert nlc.export("run", "first").data.read_text().split() == [*lines[:2], *lines[3:]]
    Path("t.csv").write_text("\n".join(lines[:1] + lines[2:]))
    with pytest.warns(UserWarning, match="not applied"):
        assert "5,dog" in nlc.export("run", "second").data.read_text()


@pytest.mark.parametrize(
    ("table", "cell", "images"),
    [
        ("train.csv", "{}", "pics"),
        ("train.csv", "pics/{}.png", None),
        ("lists/train.csv", "../pics/{}.png", None),
        ("meta/train.csv", "pics/{}.png", None),
    ],
)
def test_a_table_takes_its_images_along(table, cell, images):
    old = files("set/pics", ["a1.png", "a2.png", "a3.png", "a4.png"])
    Path("set", table).parent.mkdir(exist_ok=True)
    lines = [f"{cell.format(f'a{n}')},{label},00{n}" for n, label in enumerate(["cat", "cat", "dog", "dog"], 1)]
    Path("set", table).write_text("\n".join(["image,label,camera", *lines]))
    name = "{}.png" if images else cell
    options = {"images": f"set/{images}"} if images else {}
    run_on(f"set/{table}", f"{name.format('a1')},dog,\n{name.format('a3')},,yes\n", **options)
    done = nlc.export("run", "clean")
    assert done.data == Path("clean", table)
    assert done.data.read_text().split()[1:] == [lines[0].replace("cat", "dog"), lines[1], lines[3]]
    assert tree("clean/pics") == {name: content for name, content in old.items() if name != "a3.png"}
    shutil.rmtree("set")
    assert labels_in(done.data, **{"images": done.images} if images else {}) == ["dog", "cat", "dog"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("image,cat,dog\na.png,1,0\nb.png,1,0\nc.png,0,1\n", "image,cat,dog\na.png,0,1\nb.png,1,0\nc.png,0,1\n"),
        ("a.png cat\nb.png cat\nc.png dog\n", "a.png dog\nb.png cat\nc.png dog\n"),
        ("a.png,cat\nb.png,cat\nc.png,dog\na.png,cat\n", "a.png,dog\nb.png,cat\nc.png,dog\na.png,dog\n"),
    ],
)
def test_other_ways_to_list_labels(before, after):
    files(".", ["a.png", "b.png", "c.png"])
    Path("t.txt").write_text(before)
    run_on("t.txt", "a.png,dog,\n")
    assert nlc.export("run", "clean").data.read_text() == after


@pytest.mark.parametrize("saved", [True, False], ids=["save_to_disk", "hub"])
def test_a_hugging_face_set(saved):
    features = {"image": {"_type": "Image"}, "label": {"names": ["fox", "cat", "dog"], "_type": "ClassLabel"}}
    images = [{"bytes": png(n), "path": None} for n in range(12)]
    table = pa.table({"image": images, "label": [1, 2, 0] * 4})
    table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    names = [f"train/data-0000{n}-of-00002.arrow" if saved else f"data/train-0000{n}.parquet" for n in range(2)]
    for name, part in zip(names, (table[:4], table[4:]), strict=True):
        Path("set", name).parent.mkdir(parents=True, exist_ok=True)
        with (pa.ipc.new_stream if saved else pq.ParquetWriter)(Path("set", name), table.schema) as writer:
            writer.write_table(part)
    Path("set/dataset_info.json").write_text(json.dumps({"features": features, "splits": {"train": 12}}))
    Path("set/README.md").write_text("---\nlicense: mit\ndataset_info:\n  splits: 12\n---\nPets")
    run_on("set", "train/0.png,dog,\ntrain/1.png,,yes\ntrain/4.png,=owl,\nclass:=owl,=owl,\nclass:fox,dog,\n")
    assert labels_in(nlc.export("run", "clean").data) == AFTER
    read = (lambda path: pa.ipc.open_stream(path).read_all()) if saved else pq.read_table
    after = pa.concat_tables(read(Path("clean", name)) for name in names)
    assert after["image"].to_pylist() == [images[n] for n in KEPT]
    features["label"]["names"] = ["cat", "dog", "=owl"]
    assert json.loads(Path("clean/dataset_info.json").read_text()) == {"features": features}
    assert Path("clean/README.md").read_text() == "---\nlicense: mit\n---\nPets"


# Arrays.


def test_arrays_keep_their_keys_and_types():
    x, y = np.random.default_rng(0).integers(0, 256, (12, 4, 4), np.uint8), np.array([1, 2, 0] * 4, np.uint8)
    own = {"names": np.arange(12).astype(str), "version": np.array(3), "classes": np.array(["fox", "cat", "dog"])}
    np.savez_compressed("a.npz", Xtr=x, Str=y[:, None], Xts=x[:3] // 2, Yts=y[:3], x_val=x[:3], y_val=y[:3], **own)
    run_on("a.npz", f"{REVIEW}test:0,,yes\n")
    after = np.load(nlc.export("run", "clean").data)
    assert list(after) == list(np.load("a.npz"))
    assert after["classes"].tolist() == ["cat", "dog", "=owl"]
    assert (after["Str"].dtype, after["Str"].shape) == (np.uint8, (11, 1))
    assert (after["Xtr"] == x[KEPT]).all() and after["names"].tolist() == list(map(str, KEPT))
    assert (after["Yts"].tolist(), len(after["Xts"]), after["y_val"].tolist()) == ([1, 1], 2, [0, 1, 1])
    assert labels_in("clean/a.npz") == AFTER


def test_other_arrays_under_the_same_name_are_refused():
    rng = np.random.default_rng(0)
    np.savez("a.npz", x=rng.normal(size=(12, 4)), y=PETS)
    run_on("a.npz", REVIEW)
    assert labels_in(nlc.export("run", "first").data) == AFTER
    np.savez("a.npz", x=rng.normal(size=(12, 4)), y=PETS)
    assert "other data" in refusal("export", "run", "second")
