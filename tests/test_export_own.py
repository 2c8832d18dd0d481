"""`result.apply()` on a user's own Dataset."""

from pathlib import Path

import lightning as L
import pytest
import torch
from torch.utils.data import DataLoader, Subset, TensorDataset
from torchvision.datasets import ImageFolder

import nlc
from nlc.data import open_data
from nlc.data.contents import contents_of
from nlc.exporting.run import apply, reopened
from tests.helpers import blobs
from tests.test_export import files, tree


def applied(data, decisions, dest=None):
    Path("review.csv").write_text(f"id,label,drop\n{decisions}")
    data.setup()
    options = {"above": None, "link": False, "labels": []}
    return apply(reopened(data), dest, review="review.csv", then=contents_of(data), **options).data


def test_a_loader_of_a_subset_comes_back_as_a_corrected_dataset():
    arrays = blobs(120, spread=0.3)
    x, true = torch.from_numpy(arrays["x_train"]), torch.from_numpy(arrays["y_train"])
    given = true.index_fill(0, torch.tensor([31, 65]), 0)
    fixed = nlc.audit(DataLoader(Subset(TensorDataset(x, given), range(20, 120)), 16, True)).apply(above=0.5)
    assert {change["id"] for change in fixed.changes} == {"31", "65"}
    new_x, new_y = next(iter(DataLoader(fixed.data, 100)))
    assert torch.equal(new_x, x[20:])
    assert torch.equal(new_y, true[20:])
    assert given[31] == 0


def test_dicts_keep_their_fields_and_a_datamodule_its_splits():
    samples = [{"x": torch.tensor([n, 1.0]), "label": "ab"[n % 2]} for n in range(8)]

    class Module(L.LightningDataModule):
        def train_dataloader(self):
            return DataLoader(samples[:6])

        def test_dataloader(self):
            return DataLoader(samples[6:])

    data = open_data(Module())
    data.setup("test")
    fixed = applied(data, "0,b,\n1,,yes\ntest:1,c,\nclass:c,c,\n")
    assert [(int(item["x"][0]), item["label"]) for item in fixed["train"]][:3] == [(0, "b"), (2, "a"), (3, "b")]
    assert [item["label"] for item in fixed["test"]] == ["a", "c"]


def test_an_image_folder_is_returned_or_written():
    names = [f"{kind}/{n}.png" for kind in ("cat", "dog") for n in range(2)]
    before, _ = files("train", names), files("test", names)
    decisions = "cat/0.png,owl,\ncat/1.png,dog,\ndog/0.png,,yes\nclass:owl,owl,\n"
    fixed = applied(open_data(ImageFolder("train"), test=ImageFolder("test")), decisions)
    assert [fixed["train"].classes[label] for _, label in fixed["train"]] == ["owl", "dog", "dog"]
    assert fixed["test"].targets == [0, 0, 1, 1]  # though its files have the same paths
    after = tree(applied(open_data(ImageFolder("train")), decisions, "cleaned"))
    assert after.keys() == {"owl/0.png", "dog/1.png", "dog/1-2.png", "changes.csv"}
    assert after["dog/1-2.png"] == before["cat/1.png"]


def test_a_label_that_only_the_collate_fn_finds_is_refused():
    def collate(items):
        return torch.stack([x for _, x in items]), torch.tensor([y for y, _ in items])

    loader = DataLoader([(n % 2, torch.tensor([n, 1.0])) for n in range(6)], 2, collate_fn=collate)
    with pytest.raises(nlc.InputError, match=r"only samples that are \(x, y\)"):
        applied(open_data(loader), "0,1,\n")
