"""Relabel against planted noise."""

import numpy as np
import pytest
import torch

import nlc
from nlc.data.augment import cut_out
from nlc.protocol import Batch
from tests.helpers import blobs, fit


@pytest.mark.parametrize("noise", ["symmetric", "pair", "instance"])
def test_it_finds_the_wrong_labels_and_its_chances_are_calibrated(noise):
    data = nlc.Arrays(arrays=blobs(6000, classes=5, shape=(32,), spread=1.5), noise=noise, noise_rate=0.3)
    method = fit(nlc.Relabel(), data)
    wrong, chance = data.given != data.truth.labels, method.verdict.p_wrong
    assert method.summary["labels/f1"] > 0.9
    assert method.summary["transition/rre"] < 0.1
    assert float(chance.sum()) == pytest.approx(float(wrong.sum()), rel=0.1)
    bins = (chance * 10).long()
    assert sum((chance - wrong.float())[bins == n].sum().abs() for n in range(11)) / len(wrong) < 0.05


def test_it_survives_a_network_that_could_memorise():
    ours, plain = (
        fit(cls(epochs=30), nlc.Digits(noise="symmetric", noise_rate=0.4)).summary
        for cls in (nlc.Relabel, nlc.Baseline)
    )
    assert ours["test/acc_last"] > 0.94 > 0.8 > plain["test/acc_last"]
    assert ours["labels/f1"] > 0.93


def test_right_labels_are_left_alone():
    arrays = blobs(3000, classes=5, shape=(32,), spread=1.5)
    ours, plain = (
        fit(cls(backbone="shallow"), nlc.Arrays(arrays=arrays)).summary for cls in (nlc.Relabel, nlc.Baseline)
    )
    assert ours["labels/flagged"] < 30
    assert ours["test/acc"] > plain["test/acc"] - 0.01


def test_rare_classes_are_not_relabelled_away():
    arrays = blobs(12_000, classes=4, shape=(32,), spread=1.5)
    kept = (arrays["y_train"] < 2) | (np.arange(12_000) < 1200)
    arrays |= {name: arrays[name][kept] for name in ("x_train", "y_train")}
    data = nlc.Arrays(arrays=arrays, noise="symmetric", noise_rate=0.3)
    verdict, true = fit(nlc.Relabel(), data).verdict, data.truth.labels
    assert (verdict.suggested == true)[true >= 2].float().mean() > 0.9


def test_a_reviewed_label_is_learned_however_unlikely(tmp_path):
    arrays = blobs(1200, classes=2, shape=(16,), spread=0.5)
    odd = np.arange(0, 80, 2)
    arrays["x_train"][odd, :4] += 0.3
    arrays["y_train"][odd] = 1
    (tmp_path / "review.csv").write_text("id,label\n" + "".join(f"{row},1\n" for row in odd))
    chances = [
        fit(nlc.Relabel(), nlc.Arrays(arrays=arrays, review=review))(torch.tensor(arrays["x_train"][odd])).softmax(1)
        for review in (None, "review.csv")
    ]
    assert chances[1][:, 1].mean() > chances[0][:, 1].mean() + 0.2


def test_cutting_out_blackens_one_rectangle_in_each_image():
    holes = cut_out(torch.ones(50, 3, 28, 20), torch.Generator().manual_seed(0)) == 0
    assert holes.equal(holes.any(2, keepdim=True) & holes.any(3, keepdim=True))
    assert 0.03 < holes.float().mean((1, 2, 3)).min() <= holes.float().mean((1, 2, 3)).max() < 0.25
    assert len(holes.flatten(1).unique(dim=0)) > 40


@pytest.mark.parametrize("rate", [0.0, 0.2])
def test_fewer_vectors_than_dimensions(rate):
    data = nlc.Arrays(arrays=blobs(120, shape=(400,), spread=3.0), noise="symmetric", noise_rate=rate)
    result = fit(nlc.Relabel(), data).summary
    assert min(result["labels/accuracy"], result["test/acc"]) > 0.97


def test_the_weak_view_teaches_the_harsh_one():
    """The harsh view knows nothing and the label is wrong, so only the weak view can bring the true class up."""
    arrays = blobs(300, shape=(8, 8, 3), spread=0.3)
    method = fit(nlc.Relabel(epochs=13, batch_size=32, harsh_share=1.0, trust=1.0), nlc.Arrays(arrays=arrays))
    method.matrix.fill_(0.2).fill_diagonal_(0.6)
    x, y, ids = next(iter(method.data.scan()))
    targets = method.targets(Batch(torch.cat([x, 0 * x]), (y + 1) % 3, ids), torch.zeros(len(y), 3))
    assert method.summary["relabel/consistency"] == 1
    medians = [float(targets.gather(1, (y[:, None] + step) % 3).median()) for step in range(3)]
    assert medians == pytest.approx([0.2 + 0.4, 0.6, 0.2], abs=0.02)


@pytest.mark.parametrize("options", [{"harsh_share": 0.2}, {"harsh_share": 1.0, "consistency": 0.0}])
def test_only_a_harshly_augmented_fit_pays_for_a_weak_view(options):
    method = fit(nlc.Relabel(epochs=3, **options), nlc.Arrays(arrays=blobs(60, shape=(8, 8, 3))))
    assert method.draws()[0].views == ("harsh",)


def test_a_sample_that_no_epoch_has_drawn_is_not_remembered_as_undecided():
    data = nlc.Arrays(arrays=blobs(300, shape=(8, 8, 3)), epoch_size=64, noise="symmetric", noise_rate=0.3)
    method = fit(nlc.Relabel(epochs=3, batch_size=16), data)
    batch, logits = next(iter(data.scan(data.val_ids))), torch.randn(len(data.val_ids), 3)
    unknown = method.targets(batch, logits)
    method.samples["remembered"][batch.ids] = logits
    torch.testing.assert_close(unknown, method.targets(batch, logits))


def test_without_a_weak_view_its_earlier_predictions_teach():
    """The step's logits know nothing and the label is wrong, so only its memory can bring the true class up."""
    arrays = blobs(300, shape=(8, 8, 3), spread=0.3)
    method = fit(nlc.Relabel(epochs=13, batch_size=32, harsh_share=0.0, trust=1.0), nlc.Arrays(arrays=arrays))
    method.matrix.fill_(0.2).fill_diagonal_(0.6)
    x, y, ids = next(iter(method.data.scan(method.data.train_ids)))
    targets = method.targets(Batch(x, (y + 1) % 3, ids), torch.zeros(len(y), 3))
    medians = [float(targets.gather(1, (y[:, None] + step) % 3).median()) for step in range(3)]
    assert medians == pytest.approx([0.2 + 1, 0.6, 0.2], abs=0.05)
