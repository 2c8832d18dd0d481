"""Groups, the validation split, and how a run finds its own validation samples again."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import nlc
from nlc.data import files, holding_out
from nlc.data.samples import Inputs
from tests.helpers import blobs, cli, refusal, summary, trainer

BEST = "--ckpt_path=run/checkpoints/best.ckpt"


def partition(numbers):
    return {frozenset(np.flatnonzero(np.asarray(numbers) == number).tolist()) for number in np.unique(numbers)}


def straddling(data):
    return set(data.groups[data.val_ids].tolist()) & set(data.groups[data.train_ids].tolist())


def photos(root, count, seed=0):
    """Smooth random images in two class folders."""
    rng = np.random.default_rng(seed)
    for n in range(count):
        Path(root, "ab"[n % 2]).mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(rng.integers(256, size=(6, 6, 3), dtype=np.uint8)).resize((24, 24))
        image.save(Path(root, "ab"[n % 2], f"{n:02}.png"))


@pytest.mark.parametrize("shape", [(32,), (12, 12, 3)])
def test_the_frames_of_a_clip_are_one_group_on_one_side_of_the_split(shape):
    arrays, clip = blobs(80, shape=shape), np.arange(480) % 80
    x = arrays["x_train"][clip] / (1 if len(shape) == 1 else 255)
    x = x + np.random.default_rng(0).normal(size=x.shape) * x.std() / 50
    data = nlc.Arrays(arrays={"x": x, "y": arrays["y_train"][clip]})
    assert partition(data.groups) == partition(clip)
    assert data.groups.unique().tolist() == list(range(80))
    assert (len(data.val_ids), straddling(data)) == (48, set())


def test_the_users_groups_are_joined_with_the_copies():
    arrays = blobs(60, shape=(32,))
    arrays["x_train"][2] = arrays["x_train"][1]
    names = ["p", "p", "q", "q", "r", "r"] + [""] * 54
    found = partition(nlc.Arrays(arrays=arrays | {"groups": names}).groups)
    assert {group for group in found if len(group) > 1} == {frozenset(range(4)), frozenset((4, 5))}


def test_groups_follow_their_samples_into_a_subset():
    data = nlc.Arrays(arrays=blobs(300, shape=(32,)) | {"group_train": np.arange(300) // 10}, train_size=200)
    assert partition(data.groups) == partition(np.array(data.train.names) // 10)
    assert len(data.val_ids) and not straddling(data)


def test_one_group_is_held_out_if_all_are_larger_than_the_share():
    data = nlc.Arrays(arrays=blobs(300) | {"groups": np.arange(300) // 75})
    assert (len(data.val_ids), straddling(data)) == (75, set())


@pytest.mark.parametrize("most_decoded", [1000, 0])
def test_copied_files_and_the_group_column(most_decoded, monkeypatch):
    monkeypatch.setattr(files, "MOST_SKETCHED", most_decoded)
    photos("set", 30)
    Path("set/b/01.png").write_bytes(Path("set/a/00.png").read_bytes())
    lines = [f"{'ab'[n % 2]}/{n:02}.png,{'ab'[n % 2]},{'burst' if n in (1, 2) else ''}" for n in range(30)]
    Path("set/l.csv").write_text("\n".join(["path,label,Group", *lines]))
    assert partition(nlc.Images("set/l.csv").groups) == partition([0, 0, 0, *range(1, 28)])


def test_a_rare_class_keeps_its_samples_for_training():
    labels = torch.tensor([0] * 3000 + [1] * 5 + [2] * 100)
    held = [
        labels[holding_out.whole_groups(order, 0.2, torch.arange(3105), labels)].bincount(minlength=3)
        for order in (torch.randperm(3105, generator=torch.Generator().manual_seed(seed)) for seed in range(10))
    ]
    assert all(counts.sum() == 621 and counts[1] == 0 and counts[2] > 0 for counts in held)


class Seen(nlc.Baseline):
    def validation_step(self, batch, batch_idx):
        self.seen |= {row.numpy().tobytes() for row in batch.x}
        super().validation_step(batch, batch_idx)


@pytest.mark.filterwarnings("ignore:.*validation samples are not in this data")
@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (np.arange(1, 300), {}),
        (np.arange(301), {}),
        (np.arange(300)[::-1], {}),
        (np.arange(300), {"train_size": 200}),
        (np.arange(300), {"split_seed": 1, "val_share": 0.5}),
    ],
)
def test_validate_scores_only_what_the_run_held_out(rows, options):
    arrays = blobs(301)
    x, y = arrays["x_train"], arrays["y_train"]
    method, data = Seen(epochs=1), nlc.Arrays(arrays={"x": x[:300], "y": y[:300]})
    method.seen = set()
    trainer().fit(method, data)
    held_out, method.seen = method.seen, set()
    other = nlc.Arrays(arrays={"x": x[rows], "y": y[rows]}, **options)
    trainer().validate(method, other, verbose=False)
    assert len(held_out) == 30
    assert method.seen == held_out & {row.numpy().tobytes() for row in other.train.x.array}


@pytest.mark.filterwarnings("ignore:.*validation samples are not in this data")
def test_a_trained_row_that_equals_a_held_out_one_by_chance_is_not_taken_for_it():
    x = Inputs(torch.tensor([[0.0], [1], [2], [1], [3]]))
    record = holding_out.record(x, torch.tensor([1, 2]))
    assert holding_out.find_again(x, record).tolist() == [1, 2]
    assert holding_out.find_again(x.select(torch.tensor([2, 3, 4])), record).tolist() == [0]


def test_validate_follows_renamed_files_and_refuses_other_data():
    photos("set", 40)
    cli("fit", "--model=Baseline", "--model.epochs=1", "--data=Images", "--data.path=set", "--out=run")
    cli("validate", BEST, "--out=before")
    for folder in Path("set").iterdir():  # the same names, on other files
        contents = {path: path.read_bytes() for path in folder.iterdir()}
        for path, content in zip(contents, reversed(contents.values()), strict=True):
            path.write_bytes(content)
    cli("validate", BEST, "--out=after")
    assert summary("after") == pytest.approx(summary("before"))
    photos("set", 40, seed=1)
    assert "none of the samples that the run held out" in refusal("validate", BEST)


def test_a_run_without_a_record_of_its_split_has_the_plain_random_one():
    """The digest is the one that release 0.2.0 stored for these arrays."""
    arrays = {"x": np.arange(120.0).reshape(60, 2), "y": np.arange(60) % 2, "groups": np.arange(60) // 3}
    data = nlc.Arrays(arrays=arrays)
    digest = "5a1af7d02a4245ef1c362d4f61182a4ea6cb3cf03d570e8e3b2bbd084ee2a292"
    fingerprint = data.fingerprint() | {"validation split": digest}
    assert not straddling(data)
    data.resume({"fingerprint": fingerprint})
    assert data.val_ids.tolist() == [8, 10, 12, 15, 41, 49]
    assert len(data.train_ids) == 54 and not torch.isin(data.train_ids, data.val_ids).any()


def test_a_val_folder_validates_and_is_not_trained_on():
    for seed, (split, count) in enumerate({"train": 20, "val": 6, "test": 4}.items()):
        photos(f"set/{split}", count, seed)
    method, data = Seen(epochs=2), nlc.Images("set")
    method.seen = set()
    trainer().fit(method, data)
    assert [data.train.name(row)[:5] for row in data.train_ids] == ["train"] * 20
    assert method.seen == {row.numpy().tobytes() for batch in data.validation() for row in batch.x}
    assert (len(method.seen), len(method.verdict.ids)) == (6, 20)

    joined = nlc.Images("set", own_val=False)
    assert len(joined.given) == 26
    data.resume({"fingerprint": joined.fingerprint(), "held_out": joined.held_out()})
    assert data.train.names == joined.train.names
