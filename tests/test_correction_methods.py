import functools
import inspect
import zipfile

import numpy as np
import pytest
import torch
import yaml

import nlc
from nlc import filters
from nlc.methods.mlc import LabelCorrector
from tests.contract.common import assert_identical, images, state
from tests.helpers import REPOSITORY, blobs, fit


@functools.cache
def memorisable(cls, noise=("pair", 0.35), **options):
    """Enough features for a network to learn its wrong labels by heart, tested at its last epoch."""
    arrays = blobs(600, classes=4, shape=(64,), spread=2.0)
    data = nlc.Arrays(arrays=arrays, noise=noise[0], noise_rate=noise[1], trusted=100)
    return fit(cls(epochs=20, batch_size=32, **options), data)


@pytest.mark.parametrize(
    ("cls", "options"),
    [
        (nlc.MLCGR, {}),
        (nlc.Bootstrapping, {"beta": 0.5}),
        (nlc.Bootstrapping, {"hard": True, "beta": 0.5}),
        (nlc.MCorrection, {}),
        (nlc.CoTeaching, {}),
        (nlc.CoTeaching, {"noise_rate": 0.35}),
        (nlc.MLC, {}),
        (nlc.MSLC, {"warmup_epochs": 4}),
        (nlc.MLNT, {"consistency": 10.0}),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_a_method_beats_the_baseline_under_planted_noise(cls, options):
    result = memorisable(cls, **options).summary
    assert result["test/acc_last"] > memorisable(nlc.Baseline).summary["test/acc_last"] + 0.02
    assert result["trusted_labels"] == (100 if cls in (nlc.MLC, nlc.MSLC) else 0)


@pytest.mark.parametrize("lookahead", ["head", "full"])
def test_it_is_the_meta_step_of_mlcgr_that_corrects_labels(lookahead):
    runs = (memorisable(nlc.MLCGR, ("symmetric", 0.5), meta_lr=rate, lookahead=lookahead) for rate in (None, 1e-12))
    right = [run.progress.history[-1]["targets/accuracy"] for run in runs]
    assert right[0] > right[1] + 0.03


def test_mlcgr_filters_and_corrects():
    method = memorisable(nlc.MLCGR)
    last = method.progress.history[-1]
    assert min(last["subsets/clean_precision"], last["subsets/noisy_precision"]) > 0.9
    assert method.summary["labels/accuracy"] > 0.9


def test_mlc_starts_from_the_given_labels():
    for classes in (2, 10, 100):
        torch.manual_seed(0)
        given = torch.arange(classes)
        assert LabelCorrector(16, classes)(torch.randn(classes, 16), given).argmax(1).equal(given)


def test_the_tuned_settings_are_those_that_0_2_0_stored():
    with zipfile.ZipFile(REPOSITORY / "tests/contract/format-1.zip") as stored:
        then = yaml.safe_load(stored.read("MLCGR/config.yaml"))["model"]["init_args"]
    tuned = nlc.MLCGR(**yaml.safe_load((REPOSITORY / "configs/mlcgr/tuned.yaml").read_text())["model"]["init_args"])
    own = inspect.signature(nlc.MLCGR).parameters.keys() - {"kwargs"}
    assert {name: tuned.hparams[name] for name in own} == {name: then[name] for name in own}
    assert tuned.default_meta_lr() == 1e-5


def test_co_teaching_estimates_the_noise_rate():
    data = nlc.Arrays(arrays=blobs(3000, spread=0.5), noise="symmetric", noise_rate=0.3)
    assert fit(nlc.CoTeaching(epochs=5), data).samples["noise rate"] == pytest.approx(0.3, abs=0.03)


def test_each_switch_of_mlcgr_changes_the_run():
    switches = [{"filter": name} for name in ("gradient_score", "gmm", None)]
    switches += [{"regularizer": 0}, {"negative_weight": 0}, {"meta_view": "weak"}, {"filter_every": 3}]
    switches += [{"use_given": False}, {"train_on_all": False}, {"temperature": 1.0}, {"temperature": 0.5}]
    runs = [
        fit(nlc.MLCGR(epochs=4, batch_size=32, meta_lr=0.1, **switch), images(noise_rate=0.5)) for switch in switches
    ]
    assert len({run.progress.history[-1]["train/loss"] for run in runs}) == len(runs)


class LowConfidence(filters.Filter):
    def __call__(self, logits, given, features=None):
        return self.running_mean("doubt", 1 - logits.softmax(1)[torch.arange(len(given)), given])


def test_a_users_own_filter_is_saved_and_needed_only_to_resume():
    method = fit(nlc.MLCGR(filter=LowConfidence(), epochs=3), images(), callbacks=[nlc.RunFolder("run")])
    assert method.samples["doubt count"] == 2
    assert_identical(nlc.MLCGR.load_from_checkpoint("run/checkpoints/best.ckpt").transition, method.transition)
    with pytest.raises(nlc.InputError, match="your own filter"):
        fit(nlc.MLCGR(filter="own", epochs=3), images(), ckpt_path="run/checkpoints/last.ckpt")
    resumed = fit(nlc.MLCGR(filter=LowConfidence(), epochs=3), images(), ckpt_path="run/checkpoints/last.ckpt")
    assert_identical(state(resumed), state(method))


def test_mlnt_takes_made_up_labels_from_near_neighbours():
    method = nlc.MLNT()
    method.shared_random = np.random.default_rng(0)
    features = torch.arange(40.0)[:, None]
    made_up = method.made_up_labels(features, torch.arange(40))
    assert (made_up != torch.arange(40)[:, None]).sum(0).tolist() == [20] * 10
    assert (made_up - features)[5:35].abs().max() == 5


def test_a_network_with_swapped_classes_has_the_higher_validation_loss():
    data = nlc.Arrays(arrays=blobs(3000), noise="pair", noise_rate=0.45)
    method = fit(nlc.Bootstrapping(epochs=1), data)
    right = 9.0 * torch.nn.functional.one_hot(data.truth.labels)
    losses = [method.validation_loss(logits, data.given) for logits in (right, right.roll(1, dims=1))]
    assert losses[1] > losses[0] + 5 * method.tolerance
