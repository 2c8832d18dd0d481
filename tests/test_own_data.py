"""A user's own Dataset, DataLoader and LightningDataModule."""

import random
from pathlib import Path

import lightning as L
import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.utils.rnn import pad_sequence
from torch.utils import data as D
from torchvision import datasets
from torchvision import transforms as T

import nlc
from nlc.data import adapt
from nlc.protocol import Draw, Plan
from tests.helpers import blobs, fit, refusal, rows, summary, trainer


def vectors(size=120, split="train", seed=0):
    arrays = blobs(size, seed=seed)
    return D.TensorDataset(torch.from_numpy(arrays[f"x_{split}"]), torch.from_numpy(arrays[f"y_{split}"]))


def epoch(data, *draws, seed=0):
    loader = data.train_dataloader()
    loader.plan = lambda: Plan(16, seed, draws or (Draw(),))
    return list(loader)


def scanned(data):
    return torch.cat([batch.x for batch in data.scan()])


def sentences(size=90):
    """The first token tells the class."""
    rng = np.random.default_rng(0)
    return [([1 + n % 3, *rng.integers(4, 30, rng.integers(2, 9)).tolist()], n % 3) for n in range(size)]


def padded(items):
    tokens = pad_sequence([torch.tensor(x) for x, _ in items], batch_first=True)
    return {"tokens": tokens, "mask": tokens > 0}, torch.tensor([y for _, y in items])


def folder(root, count, classes=("blue", "green", "red")):
    rng = np.random.default_rng(count)
    for name in classes:
        Path(root, name).mkdir(parents=True)
        for n in range(count):
            pixels = np.asarray(Image.new("RGB", (12, 12), name)) // 2 + rng.integers(100, size=(12, 12, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(Path(root, name, f"{n}.png"))


def test_a_dataset_gives_the_batches_of_the_same_arrays():
    options = {"noise": "symmetric", "noise_rate": 0.3, "train_size": 100}
    ours, theirs = nlc.Arrays(arrays=blobs(120), **options), nlc.from_dataset(vectors(), **options)
    torch.testing.assert_close(epoch(theirs), epoch(ours))
    torch.testing.assert_close(list(theirs.validation()), list(ours.validation()))
    assert (theirs.train.names, theirs.info.mean) == (ours.train.names, ours.info.mean)
    assert theirs.truth.labels.equal(ours.truth.labels)


def test_an_image_folder_from_fit_to_the_run_folder():
    folder("train", 20)
    folder("test", 3, ("green", "red"))  # so torchvision numbers these otherwise
    Path("train/blue/0.png").rename("train/red/was blue.png")
    scale = T.Normalize(0.5, 0.2)
    train = datasets.ImageFolder("train", T.Compose([T.RandomCrop(12, 2), T.ToTensor(), scale]))
    test = datasets.ImageFolder("test", T.Compose([T.ToTensor(), scale]))
    data = nlc.from_dataset(train, test)
    fit(nlc.GCE(batch_size=16, epochs=8), data, callbacks=[nlc.RunFolder("run")])
    worst = rows("run/labels.csv")[0]
    assert (worst["id"], worst["given"], worst["suggested"]) == ("red/was blue.png", "red", "blue")
    assert summary("run")["test/acc_per_class"] == {"green": 1, "red": 1}
    assert Path("run/report.html").exists()
    assert "a Dataset is not stored with a run" in refusal("test", "--ckpt_path=run/checkpoints/best.ckpt")
    assert scanned(data).equal(torch.stack([x for x, _ in datasets.ImageFolder("train", test.transform)]))


def test_each_view_gets_the_users_transform():
    zeros = [(torch.zeros(2) + n / 1000, n % 2) for n in range(32)]
    data = nlc.from_dataset(zeros, weak=lambda x: x + 1, strong=lambda x: x + 2, plain=lambda x: x + 3, val_share=0)
    both, half = epoch(data, Draw(view=("weak", "strong")), Draw(view="strong", strength=0.5))[0]
    assert both.x[:, 0].round().tolist() == [1] * 16 + [2] * 16
    assert (both.x[:, 0] % 1 * 1000).round().tolist() == both.ids.tolist() * 2
    assert half.x[:, 0].round().tolist() == [2] * 8 + [1] * 8
    assert scanned(data).round().unique().tolist() == [3]


def test_the_strong_view_of_normalised_images_keeps_their_range():
    x = torch.rand(32, 3, 8, 8, generator=torch.Generator().manual_seed(0)) * 4 - 2
    batch = epoch(nlc.from_dataset(D.TensorDataset(x, torch.arange(32) % 2)), Draw(view=("weak", "strong")))[0]
    weak, strong = batch.x.split(16)
    assert weak.equal(x[batch.ids]) and not strong.allclose(weak, atol=0.1)
    assert -2.01 < strong.min() < -1.5 and 1.5 < strong.max() < 2.01


def jitter(x):
    return x + torch.rand(()) + np.random.rand() + random.random()


def test_random_transforms_repeat_with_any_number_of_workers_and_differ_between_epochs():
    alone = nlc.from_dataset(vectors(), weak=jitter)
    shared = nlc.from_dataset(D.DataLoader(vectors(), 16, num_workers=1, persistent_workers=True), weak=jitter)
    state = torch.get_rng_state()
    for seed in (0, 1):
        torch.testing.assert_close(epoch(shared, seed=seed), epoch(alone, seed=seed))
    assert scanned(shared).equal(scanned(alone))
    assert torch.get_rng_state().equal(state)
    moves = [batch.x - vectors()[batch.ids][0] for seed in (0, 1) for batch in epoch(alone, seed=seed)[:2]]
    assert len(torch.cat(moves)[:, 0].round(decimals=5).unique()) == 64


def test_the_draws_of_a_step_are_padded_alike():
    texts = sentences()
    data = nlc.from_dataset(texts, collate_fn=padded, trusted=texts[:5])
    assert data.info.shape == []
    for noisy, trusted in epoch(data, Draw(), Draw(trusted=True, share=0.25)):
        joined = torch.cat([noisy.x, trusted.x])
        assert (joined["tokens"][:, 0] - 1).equal(torch.cat([noisy.y, trusted.y]))
        assert joined[16:]["mask"].sum(1).tolist() == [len(texts[data.trusted.name(n)][0]) for n in trusted.ids]


def test_samples_that_are_dicts_with_named_labels():
    data = nlc.from_dataset([{"a": torch.ones(2) * n, "b": n, "label": ["no", "yes"][n % 2]} for n in range(9)])
    assert (data.classes, data.given.tolist()) == (["no", "yes"], [n % 2 for n in range(9)])
    assert list(data.example()) == ["a", "b"]


def test_a_loaders_sampler_decides_which_samples_are_used():
    subset = D.Subset(vectors(), range(20, 120))
    data = adapt(train=D.DataLoader(subset, 8, sampler=D.SubsetRandomSampler(range(0, 100, 2))))
    assert (data.train.names, data.batch_size) == (list(range(20, 120, 2)), 8)
    weights = (vectors().tensors[1] == 1).double()
    data = adapt(train=D.DataLoader(vectors(), 8, sampler=D.WeightedRandomSampler(weights, 120)))
    assert torch.cat([batch.y for batch in epoch(data)]).unique().tolist() == [1]


class Stream(D.IterableDataset):
    def __iter__(self):
        return iter(vectors())


def longest_first(items):
    return padded(sorted(items, key=lambda item: -len(item[0])))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (lambda: D.DataLoader(Stream()), "Stream is an iterable Dataset"),
        (lambda: D.DataLoader(vectors(), batch_sampler=[[0, 1]]), "the batch_sampler list cannot work"),
        (lambda: D.DataLoader(vectors(), sampler=iter(range(9))), "the sampler range_iterator cannot work"),
        (lambda: [D.DataLoader(vectors())] * 2, "it has 2 loaders"),
        (lambda: D.TensorDataset(torch.eye(4)), "its samples have no labels"),
        (lambda: D.TensorDataset(*[torch.eye(4)] * 2), "not one-hot rows"),
        (lambda: D.TensorDataset(*[torch.eye(4)] * 3), "a batch has 3 parts"),
        (lambda: [("a text", 0), ("another", 1)], "not a tuple of str"),
        (lambda: [(torch.ones(n), n % 2) for n in range(9)], "give a transform or a collate_fn"),
        (lambda: D.DataLoader(sentences(), 8, collate_fn=longest_first), "must not reorder, mix or redraw"),
    ],
)
def test_what_cannot_work_is_refused_by_name(given, cause):
    with pytest.raises(nlc.InputError, match=cause):
        epoch(nlc.from_dataset(given()))


class Birds(L.LightningDataModule):
    """Its loaders give the inputs upside down, and only the hook puts that right."""

    def __init__(self, split_seed=0):
        super().__init__()
        self.split_seed, self.calls = split_seed, []

    def setup(self, stage):
        self.calls.append(stage)
        generator = torch.Generator().manual_seed(self.split_seed)
        self.train, self.val = D.random_split(vectors(), [90, 30], generator)

    def train_dataloader(self):
        return D.DataLoader(self.train, 16, shuffle=True)

    def val_dataloader(self):
        return D.DataLoader(self.val, 16)

    def test_dataloader(self):
        return D.DataLoader(vectors(split="test"), 16)

    def on_after_batch_transfer(self, batch, dataloader_idx):
        x, y = batch
        return (200 if self.trainer.training else 100) - x, y


class Watching(nlc.Baseline):
    def forward(self, x):
        self.levels.add((self.training, int(x.mean().round(decimals=-2))))
        return super().forward(x)


def test_every_pass_goes_through_the_hooks_of_a_datamodule_and_only_training_is_called_training():
    method, birds = Watching(epochs=2), Birds()
    method.levels = set()
    data = nlc.from_dataset(birds, noise="pair", noise_rate=0.2)
    fit(method, data)
    assert method.levels == {(True, 200), (False, 100)}
    assert birds.calls == ["fit", "test"]
    assert (len(method.verdict.ids), len(data.train_ids), len(data.val.y)) == (90, 90, 30)


def test_a_datamodule_gives_a_test_curve_that_changes_nothing():
    plain = fit(nlc.GCE(epochs=2), Birds())
    watched = fit(nlc.GCE(epochs=2), Birds(), callbacks=[nlc.TestCurve()])
    assert watched.progress.history[-1]["test/acc"] == pytest.approx(plain.summary["test/acc_last"])
    assert watched.network.head.weight.equal(plain.network.head.weight)


def test_validate_leaves_out_the_trained_samples_of_another_random_split():
    method = nlc.Baseline(epochs=1)
    trainer().fit(method, data := nlc.from_dataset(Birds()))
    with pytest.warns(UserWarning, match="validation samples are not in this data"):
        (runner := trainer()).validate(method, other := nlc.from_dataset(Birds(split_seed=1)), verbose=False)
    scored = {other.val.name(row) for row in runner.val_dataloaders.ids}
    assert scored == set(data.val.names) & set(other.val.names)


def test_predicting_needs_no_labels():
    method = fit(nlc.Baseline(epochs=3), nlc.from_dataset(vectors(), vectors(split="test")))
    x = vectors(split="test").tensors[0]
    predicted = trainer().predict(method, nlc.from_dataset(predict=x))
    torch.testing.assert_close(torch.cat(predicted), method(x).softmax(1))
