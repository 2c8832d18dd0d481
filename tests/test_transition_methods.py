import functools

import pytest
import torch
from lightning import Callback
from torch import nn

import nlc
from nlc.protocol import Info
from nlc.training.stages import Progress, Stage
from tests.helpers import blobs, fit

REVISIONS = [nlc.TRevision, nlc.TRevisionAlpha, nlc.TRevisionSoftmax]
START = torch.tensor([[0.7, 0.3, 0.0], [0.0, 0.7, 0.3], [0.3, 0.0, 0.7]])


def pair_noise(**options):
    return nlc.Arrays(arrays=blobs(3000, spread=0.5), noise="pair", noise_rate=0.3, **options)


@functools.cache
def on_digits(cls):
    return fit(cls(), nlc.Digits(noise="pair", noise_rate=0.35)).summary


@pytest.mark.parametrize("cls", [nlc.Forward, nlc.Backward, nlc.Importance, *REVISIONS])
def test_with_its_own_estimate_a_method_beats_the_baseline(cls):
    for metric in ("test/acc", "labels/f1"):
        assert on_digits(cls)[metric] > on_digits(nlc.Baseline)[metric] + 0.02


WRONG = [[0.55, 0.35, 0.1], [0.1, 0.55, 0.35], [0.35, 0.1, 0.55]]


def test_alpha_says_how_far_the_matrix_moves():
    runs = (fit(cls(transition=WRONG, epochs=2), pair_noise()) for cls in (nlc.TRevision, nlc.TRevisionAlpha))
    free, held = ((run.transition - torch.tensor(WRONG)).norm() for run in runs)
    assert float(held / free) == pytest.approx(0.01, rel=0.2)


@pytest.mark.parametrize("cls", REVISIONS)
def test_revision_repairs_a_wrong_matrix(cls):
    options = {"alpha": 1.0} if cls is nlc.TRevisionAlpha else {}
    method = fit(cls(transition=WRONG, lr=0.1, revise_epochs=15, **options), pair_noise())
    assert method.progress.history[0]["transition/rre"] > 0.2
    assert method.summary["transition/rre"] < (0.075 if cls is nlc.TRevisionSoftmax else 0.025)
    assert method.transition.min() >= 0
    torch.testing.assert_close(method.transition.sum(1), torch.ones(3))


@pytest.mark.parametrize("cls", [nlc.TRevision, nlc.TRevisionSoftmax])
def test_a_revision_from_memorised_labels_is_undone(cls):
    def revised(**options):
        arrays = blobs(2000, classes=4, shape=(256,), spread=4.0)
        data = nlc.Arrays(arrays=arrays, noise="symmetric", noise_rate=0.6, **options)
        return fit(cls(transition="known", epochs=8, revise_epochs=12), data).summary

    unchecked, checked = revised(val_share=0), revised(val_share=0.25)
    assert unchecked["transition/rre"] > 0.1
    assert checked["transition/rre"] == pytest.approx(0, abs=1e-5)
    assert (unchecked["revision_undone"], checked["revision_undone"]) == (False, True)


def test_an_undone_revision_is_also_gone_from_an_earlier_chosen_epoch():
    data = nlc.Arrays(arrays=blobs(2000, 4, (256,), spread=4.0), noise="symmetric", noise_rate=0.6, val_share=0.25)
    options = {"backbone": "shallow", "transition": "known", "epochs": 4, "revise_epochs": 12, "revise_lr": 3e-3}
    result = fit(nlc.TRevision(**options), data).summary
    assert result["revision_undone"] and result["chosen_epoch"] < 8
    assert result["transition/rre"] == pytest.approx(0, abs=1e-5)


def with_slack(method, slack):
    method.build(Info(list("abc"), [2], [0, 0], [1, 1]))
    method.use_matrix(START)
    method.slack.data = slack
    return method.revised()


@pytest.mark.parametrize("cls", REVISIONS)
def test_revision_starts_at_the_first_matrix(cls):
    torch.testing.assert_close(with_slack(cls(), torch.zeros(3, 3)), START, atol=2e-4, rtol=0)


def test_the_formulas_as_reported():
    slack = torch.linspace(-4, 4, 9).view(3, 3)
    expected = [START + slack, (START + 0.01 * slack).clamp_min(0), (START + slack).softmax(1)]
    for cls, matrix in zip(REVISIONS, expected, strict=True):
        torch.testing.assert_close(with_slack(cls(as_reported=True), slack), matrix)


def test_the_second_stage_starts_afresh_and_the_third_goes_on():
    heads = {}

    class Watch(Callback):
        def on_train_epoch_start(self, trainer, method):
            heads.setdefault(method.stage_name, (bool(method.network.head.weight.any()), trainer.num_training_batches))

    fit(nlc.TRevision(epochs=2, batch_size=100, revise_batch_size=900), pair_noise(), callbacks=[Watch()])
    assert heads == {"estimate": (False, 27), "correct": (False, 27), "revise": (True, 3)}


def test_a_given_matrix_needs_no_estimating_stage():
    method = fit(nlc.Forward(transition="known", epochs=2), pair_noise())
    assert [row["stage"] for row in method.progress.history] == ["correct"] * 2
    assert method.summary["transition/source"] == "known"
    torch.testing.assert_close(method.transition, START)


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        (lambda: nlc.Backward(transition=[[1 / 3] * 3] * 3), "singular"),
        (lambda: nlc.Forward(transition=[[1, 0, 0]] * 3), "no sample is labelled 1"),
        (lambda: nlc.Forward(transition="known"), "no known transition matrix"),
        (lambda: nlc.Forward(transition="ankers"), "unknown transition"),
    ],
)
def test_a_matrix_that_cannot_work_is_refused(method, cause):
    with pytest.raises(nlc.InputError, match=cause):
        fit(method(), nlc.Arrays(arrays=blobs()))


def test_a_memorising_stage_stops_early_on_its_best_weights():
    data = nlc.Digits(noise="symmetric", noise_rate=0.6, train_size=400, val_share=0.3)
    method = fit(nlc.Baseline(epochs=100, patience=3, tolerance=0, schedule="constant", lr=2e-3), data)
    losses = [row["val/loss"] for row in method.progress.history]
    assert len(losses) - 3 == losses.index(min(losses)) + 1 == method.summary["chosen_epoch"]
    ids = data.val_ids
    assert nn.functional.cross_entropy(method.scan(ids=ids), data.given[ids]) == pytest.approx(min(losses))
    assert method.summary["test/acc_last"] != method.summary["test/acc"]


def test_the_latest_epoch_within_the_tolerance_is_chosen():
    progress = Progress(seed=0)
    for loss in (1.0, 0.5, 0.6, 0.505, 0.52):
        progress.observe(loss, nn.Linear(1, 1), tolerance=0.01)
        progress.history.append({})
    assert progress.chosen_epoch == 4
    assert [progress.is_over(Stage("a", 9), patience) for patience in (3, 4, None)] == [True, False, False]
