"""Verdicts on data sets that are imbalanced, full of copies or junk, named twice, or in odd units."""

import os
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits, make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

import nlc
from nlc.data.oddness import oddness
from nlc.data.samples import Inputs
from nlc.noise.read import read_matrix
from tests.helpers import blobs, cli, fit, rows


def classes_of(sizes, width=80, spread=1.5, seed=0):
    centres, y = np.random.default_rng(0).normal(size=(20, width)), np.repeat(np.arange(len(sizes)), sizes)
    return centres[y] + spread * np.random.default_rng(seed + 1).normal(size=(len(y), width)), y


def flipped(true, rate, seed=0):
    rng, count = np.random.default_rng(seed), true.max() + 1
    return np.where(rng.random(len(true)) < rate, (true + rng.integers(1, count, len(true))) % count, true)


def test_a_clean_long_tail_keeps_its_labels_and_its_rarest_class():
    (x, y), (x_test, y_test) = classes_of([3000, 300, 30, 5]), classes_of([50] * 4, seed=1)
    summary = nlc.audit({"x_train": x, "y_train": y, "x_test": x_test, "y_test": y_test}).summary
    assert summary["labels/flagged"] == 0
    assert min(summary["test/acc_per_class"].values()) > 0.6


@pytest.mark.parametrize(("seed", "wrong"), [(0, [5, 40, 77]), (1, [12]), (2, [3, 90])])
def test_a_few_clear_errors_in_a_small_set_do_not_pass_for_an_overlap(seed, wrong):
    arrays = blobs(120, spread=0.3, seed=seed)
    arrays["y_train"][wrong] = (arrays["y_train"][wrong] + 1) % 3
    assert np.flatnonzero(nlc.find_wrong_labels(arrays["x_train"], arrays["y_train"]).flagged).tolist() == wrong


def test_rare_classes_survive_noise_from_scratch():
    x, y = load_digits(return_X_y=True)
    x, trained = (x * 15).astype(np.uint8).reshape(-1, 8, 8), np.arange(1200)
    kept = np.concatenate([trained[y[:1200] == label][: 120 if label < 6 else 10] for label in range(10)])
    arrays = {"x_train": x[kept], "y_train": y[kept], "x_test": x[1200:], "y_test": y[1200:]}
    ours, plain = (
        fit(method, nlc.Arrays(arrays=arrays, noise="symmetric", noise_rate=0.15)).summary
        for method in (nlc.Relabel(), nlc.Baseline())
    )
    assert ours["test/acc"] > plain["test/acc"]
    assert min(ours["test/acc_per_class"].values()) > 0.3


def test_mislabelled_clips_are_found_as_groups():
    x, true = classes_of([20] * 4)
    given = true.copy()
    given[::10] = (given[::10] + 1) % 4
    frames = x.repeat(6, axis=0) + 0.05 * np.random.default_rng(5).normal(size=(480, 80))
    result = nlc.audit(frames, given.repeat(6))
    assert {row["id"] for row in result.labels if row["flagged"]} == {*np.flatnonzero((given != true).repeat(6))}
    assert result.summary["audit/groups"] == 80
    assert {row["group"] for row in result.groups if row["flagged"]} == {*range(1, 9)}


def test_the_members_of_a_users_group_do_not_vouch_for_each_other():
    x, true = classes_of([12] * 3, width=200, spread=1.2)
    given, groups = true.copy(), np.arange(36).repeat(10)
    given[::12] = (given[::12] + 1) % 3
    x = x[groups] + 1.5 * np.random.default_rng(5).normal(size=(360, 200))  # too far apart to be found as copies
    assert nlc.find_wrong_labels(x, given[groups], groups=groups).flagged.tolist() == (given != true)[groups].tolist()


@pytest.mark.parametrize("spread", [1.0, 100.0], ids=["clear", "no evidence"])
def test_identical_samples_with_different_labels_are_never_both_right(spread):
    x, y = classes_of([60] * 3, spread=spread)
    found = nlc.find_wrong_labels(np.concatenate([x, x[:5]]), np.concatenate([y, y[:5] + 1]))
    assert (found.flagged[:5] | found.flagged[-5:]).all()
    assert spread > 1 or not found.flagged[:5].any()


def with_junk():
    """Six classes with some wrong labels, and 80 samples of a seventh under random labels."""
    x, true = classes_of([120] * 6 + [80])
    return x, np.concatenate([flipped(true[:720], 0.1), np.arange(80) % 6]), true


def test_junk_of_one_kind_is_dropped_and_wrong_labels_are_corrected():
    x, given, true = with_junk()
    found = nlc.find_wrong_labels(x, given)
    assert (found.dropped != (true == 6)).sum() <= 4
    assert (found.suggested == true)[:720].mean() > 0.99
    assert (found.p_junk <= found.p_wrong).all()
    assert set(nlc.strays(x, given)[0]) == set(np.flatnonzero(found.dropped))


def test_the_files_suggest_to_drop_junk_and_their_matrix_counts_their_verdicts():
    x, given, _ = with_junk()
    np.savez("a.npz", x=x, y=given)
    cli("audit", "a.npz", "--out=run")
    labels, counts = rows("run/labels.csv"), torch.zeros(6, 6, dtype=torch.float64)
    junk = {row["id"] for row in labels if not row["suggested"]}
    assert len(junk) > 70
    assert junk == {row["id"] for row in rows("run/strays.csv")}
    for row in labels:
        assert row["suggested"] or (row["flagged"] == "True" and float(row["p_junk"]) > 0.25)
        counts[int(row["suggested"] or 0), int(row["given"])] += bool(row["suggested"])
    written = read_matrix("run/transition.csv", list("012345"))
    torch.testing.assert_close(written, counts / counts.sum(1, keepdim=True), atol=1e-5, rtol=0)


def test_static_and_blank_images_are_odd_among_pictures():
    torch.manual_seed(0)
    smooth = torch.nn.functional.interpolate(torch.rand(100, 3, 6, 6), (32, 32), mode="bilinear")
    images = torch.cat([smooth, torch.rand(2, 3, 32, 32), torch.full((1, 3, 32, 32), 0.4)])
    found = oddness(Inputs((255 * images).byte().permute(0, 2, 3, 1)))
    assert found[:100].max() < 3 < 8 < found[100:].min()


def test_two_names_for_one_class_are_one_finding():
    x, true = classes_of([150] * 4)
    names = np.array(["car", "cat", "dog", "ship"], dtype="U10")[given := flipped(true, 0.1)]
    names[(given == 0) & (np.arange(600) % 5 < 2)] = "automobile"
    result = nlc.audit(x, names)
    assert [(row["class"], row["other_class"]) for row in result.merges] == [("automobile", "car")]
    assert len({row["id"] for row in result.labels if row["flagged"]} ^ {*np.flatnonzero(given != true)}) < 5


def test_heavy_noise_between_two_classes_is_no_reason_to_merge_them():
    x, true = classes_of([150] * 4)
    given = np.where((true < 2) & (np.arange(600) % 3 == 0), 1 - true, true)
    found = nlc.find_wrong_labels(x, given)
    assert not found.merges
    assert (found.suggested == true).mean() > 0.98


def test_a_columns_unit_and_offset_change_nothing():
    x, true = classes_of([100] * 3, width=8, spread=0.8)
    other = x * [1000, 1, 1e-4, 1, 1, 1, 1, 1] + [0, 1.7e9, 0, 0, 0, 0, 0, 0]
    first, second = (nlc.find_wrong_labels(table, flipped(true, 0.2)) for table in (x, other))
    assert first.flagged.tolist() == second.flagged.tolist()
    np.testing.assert_allclose(first.p_wrong, second.p_wrong, atol=0.01)


def rings():
    return make_circles(600, noise=0.08, factor=0.6, random_state=0)


def thresholds():
    x = np.random.default_rng(0).normal(size=(800, 8))
    return x, ((x[:, 0] > 0.2) ^ (x[:, 1] > -0.3)) + 2 * (x[:, 2] > 0.5)


@pytest.mark.parametrize("make", [rings, thresholds])
def test_classes_that_no_line_separates(make):
    x, true = make()
    assert nlc.find_wrong_labels(x, true).flagged.mean() < 0.01
    given = flipped(true, 0.15)
    assert (nlc.find_wrong_labels(x, given).flagged != (given != true)).sum() < (given != true).sum() / 3


def test_clean_labels_are_left_alone_where_many_classes_overlap():
    arrays = blobs(900, classes=30, shape=(80,), spread=3.0)
    assert nlc.find_wrong_labels(arrays["x_train"], arrays["y_train"]).flagged.mean() < 0.01


@pytest.mark.parametrize(("size", "rate"), [(40, 0.2), (500, 0.01)])
def test_the_chances_sum_to_the_count(size, rate):
    x, true = classes_of([size] * 5, spread=2.0)
    given = flipped(true, rate)
    assert 0.8 < nlc.find_wrong_labels(x, given).p_wrong.sum() / (given != true).sum() < 1.25


def test_probabilities_that_have_absorbed_the_noise_give_better_labels_than_their_own_best_class():
    x, true = classes_of([200] * 4, width=10, spread=0.7)
    given = np.where(np.arange(800) % 10 < 3, (true + 1) % 4, true)
    chances = cross_val_predict(LogisticRegression(), x, given, method="predict_proba")
    found = nlc.find_wrong_labels(labels=given, pred_probs=chances)
    assert (found.suggested != true).sum() < 2 / 3 * (chances.argmax(1) != true).sum()


def test_a_review_shows_errors_that_look_like_doubt(tmp_path):
    x, true = classes_of([400] * 2, width=8, spread=0.5)
    along = x @ (x[true == 1].mean(0) - x[true == 0].mean(0))
    along = (along - along.mean()) / along.std()
    given = (along + 0.8 * np.random.default_rng(3).normal(size=800) * (abs(along) < 0.9) > 0).astype(int)
    first = nlc.audit(x, given)
    seen = [row["id"] for row in first.labels[:25]]
    Path("review.csv").write_text("id,label\n" + "".join(f"{row},{true[row]}\n" for row in seen))
    second, left = nlc.audit(x, given, review="review.csv"), {*np.flatnonzero(given != true)} - {*seen}
    before, after = (
        len({row["id"] for row in audit.labels if row["flagged"]} - {*seen} ^ left) for audit in (first, second)
    )
    assert after < before / 2
    assert second.summary["labels/expected_wrong"] == pytest.approx(len(left), rel=0.3)


@pytest.mark.parametrize("rate", [0.2, 0.4])
def test_errors_in_one_class_alone_are_found(rate):
    x, true = classes_of([150] * 4, spread=1.0)
    given = np.where((true == 1) & (np.random.default_rng(0).random(600) < rate), 2, true)
    assert nlc.find_wrong_labels(x, given).suggested.tolist() == true.tolist()


@pytest.mark.parametrize("gap", [0, 0.5, 1, 2])
def test_features_that_hardly_tell_two_clean_classes_apart_flag_next_to_nothing(gap):
    x, y = np.random.default_rng(4).normal(size=(600, 8)), np.arange(600) % 2
    x[:, 0] += gap * y
    assert nlc.find_wrong_labels(x, y).flagged.mean() < 0.01


def test_junk_of_one_kind_shows_in_a_set_that_is_otherwise_clean():
    x, true = classes_of([100] * 6 + [60], spread=1.0)
    found = nlc.find_wrong_labels(x, np.where(true == 6, np.arange(660) % 6, true))
    assert (found.dropped != (true == 6)).sum() <= 3


def test_a_class_that_a_review_makes_is_not_merged_away():
    x, true = classes_of([300, 150, 150, 100], spread=1.0)
    found = nlc.find_wrong_labels(x, true % 3, reviewed=dict.fromkeys(range(600, 615), 3))
    assert not found.merges
    assert (found.suggested[:600] == true[:600]).all()


def test_samples_without_a_group_are_on_their_own():
    x, true = classes_of([60] * 3, spread=1.0)
    found = nlc.find_wrong_labels(x, flipped(true, 0.1), groups=["a", "a"] + [None] * 178)
    assert found.suggested.tolist() == true.tolist()


def test_a_test_split_of_one_under_the_callers_own_settings_of_torch():
    x, y = classes_of([20] * 3)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode(), torch.autocast("cpu"):
            result = nlc.audit({"x_train": x, "y_train": y, "x_test": x[:1] + 1, "y_test": y[:1]})
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert not any(row["flagged"] for row in result.labels + result.test_labels)


def test_the_callers_random_state_is_left_alone():
    def draws(call):
        torch.manual_seed(5), np.random.seed(5), random.seed(5)
        call(*classes_of([20] * 3))
        return torch.rand(()).item(), np.random.rand(), random.random(), os.environ.get("PL_GLOBAL_SEED")

    assert draws(nlc.audit) == draws(nlc.find_wrong_labels) == draws(lambda *_: None)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"x": None}, "either x or pred_probs"),
        ({"x": np.ones((5, 2))}, "5 rows, but there are 6"),
        ({"x": np.full((6, 2), np.nan)}, "NaN"),
        ({"x": None, "pred_probs": np.ones((6, 2))}, "sum to 1"),
        ({"labels": [1] * 6}, "only one class"),
        ({"groups": [1, 2]}, "groups has shape"),
        ({"reviewed": {6: 0}}, "outside 0 to 5"),
    ],
)
def test_bad_arrays_are_refused(options, cause):
    with pytest.raises(nlc.InputError, match=cause):
        nlc.find_wrong_labels(**{"x": np.eye(6), "labels": [0, 1] * 3} | options)
