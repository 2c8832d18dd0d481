"""Generated trees in the layouts of Animal-10N, Food-101N and WebVision. An image's red tells its class."""

from pathlib import Path

import pytest

import nlc
from tests.helpers import cli, rows, summary
from tests.test_clothing import classes_seen
from tests.test_images import picture


def write(path, lines):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("\n".join(lines) + "\n")


def animals():
    for n in range(30):
        picture(Path(f"set/{'training' if n < 20 else 'testing'}/{n % 10}_img_{n}.jpg"), (n % 10 * 18, 0, 0))
    return 20, 10


def food():
    keys = [f"{dish}/{n}" for n in range(8) for dish in ("apple_pie", "pho")]
    for n, key in enumerate(keys):
        picture(Path(f"set/{'Food-101N_release' if n < 12 else 'food-101'}/images/{key}.jpg"), (n % 2 * 18, 0, 0))
    write("set/Food-101N_release/meta/imagelist.tsv", ["class_name/key", *(f"{key}.jpg" for key in keys[:12])])
    write("set/food-101/meta/test.txt", keys[12:])
    return 12, 4


def webvision():
    """The images of the later classes need not be there."""
    for n in range(12):
        picture(Path(f"set/google/q{n:04}/a.jpg"), (n * 18, 0, 0))
        picture(Path(f"set/val_images_256/val{n}.jpg"), (n * 18, 0, 0))
    write("set/info/synsets.txt", [f"n{n:08} kind {n}, other name" for n in range(60)])
    write("set/info/train_filelist_google.txt", [f"google/q{n:04}/a.jpg {n}" for n in (*range(12), 50, 59)])
    write("set/info/val_filelist.txt", [f"val{n}.jpg {n}" for n in (*range(5), 50)])
    return 12, 5


each_set = pytest.mark.parametrize(
    ("name", "tree", "second"),
    [("Animal10N", animals, "lynx"), ("Food101N", food, "pho"), ("WebVision50", webvision, "n00000001 kind 1")],
)


@each_set
def test_each_image_has_its_class_and_a_run_tests_from_its_checkpoint(name, tree, second):
    sizes, data = tree(), getattr(nlc, name)("set", size=8)
    assert data.classes[1] == second
    for samples, size in zip((data.train, data.test), sizes, strict=True):
        assert (classes_seen(samples), len(samples.y)) == (samples.y.tolist(), size)
    small = ["--data.size=8", "--model=Baseline", "--model.epochs=1"]
    cli("fit", f"--data={name}", "--data.root=set", *small, "--out=run")
    cli("test", "--ckpt_path=run/checkpoints/best.ckpt", "--out=again")
    assert len(rows("run/labels.csv")) == sizes[0]
    assert summary("again")["test/loss"] == pytest.approx(summary("run")["test/loss"])


@pytest.mark.parametrize("name", ["Animal10N", "Food101N", "WebVision50"])
def test_a_wrong_folder_is_named(name):
    with pytest.raises(nlc.InputError, match="elsewhere"):
        getattr(nlc, name)("elsewhere").setup("fit")


def test_a_file_without_a_class_and_a_missing_file_are_named():
    animals(), food()
    picture(Path("set/training/dog.jpg"), (0, 0, 0))
    with pytest.raises(nlc.InputError, match=r"training/dog\.jpg: Animal10N has no class"):
        nlc.Animal10N("set").setup("fit")
    Path("set/food-101/images/pho/7.jpg").unlink()
    with pytest.raises(nlc.InputError, match=r"pho/7\.jpg: no such file"):
        nlc.Food101N("set/Food-101N_release").setup("fit")
