"""Precision, seeds, honesty and the fast path."""

import collections
import functools

import pytest
import torch
from lightning import Callback
from lightning.pytorch.plugins import MixedPrecision
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import nlc
from nlc.methods import base
from nlc.noise import verdict
from tests.contract.common import assert_identical, images, state, vectors
from tests.helpers import METHODS, blobs, each_device, each_family, each_method, fit


def small_mlp():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 32), nn.BatchNorm1d(32), nn.ReLU())


@functools.cache
def in_precision(cls, accelerator, precision):
    options = {"precision": precision}
    if (accelerator, precision) == ("cpu", "16-mixed"):  # Lightning would fall back to bf16, with no loss scale
        options = {"plugins": MixedPrecision(precision, "cpu", torch.amp.GradScaler("cpu"))}
    backbone, seen = small_mlp(), set()
    backbone[0].register_forward_hook(lambda module, x, y: seen.add(y.dtype) if module.training else None)
    method = cls(backbone=backbone, epochs=8, lr=0.02, batch_size=64)
    return fit(method, vectors(600), accelerator=accelerator, gradient_clip_val=5, **options), seen


# The loss scale matters where a method has parameters beside one network, or takes gradients of its own.
SCALED = [nlc.Relabel, nlc.TRevision, nlc.VolMinNet, nlc.SOP, nlc.DivideMix, nlc.MLC, nlc.MLCGR, nlc.MLNT, nlc.MSLC]


@each_device
@pytest.mark.parametrize(
    ("cls", "precision", "dtype"),
    [(cls, "bf16-mixed", torch.bfloat16) for cls in METHODS] + [(cls, "16-mixed", torch.float16) for cls in SCALED],
)
def test_mixed_precision_is_close_to_fp32_and_keeps_state_in_fp32(cls, accelerator, precision, dtype):
    (full, _), (mixed, seen) = (in_precision(cls, accelerator, name) for name in ("32-true", precision))
    assert dtype in seen
    assert mixed.summary["test/acc"] == pytest.approx(full.summary["test/acc"], abs=0.03)
    assert mixed.summary["labels/f1"] == pytest.approx(full.summary["labels/f1"], abs=0.06)
    tensors = [*state(mixed).values(), mixed.transition, mixed.verdict.p_wrong]
    assert {tensor.dtype for tensor in tensors if tensor.is_floating_point()} == {torch.float32}
    assert not mixed.network.body[0].weight.equal(small_mlp()[0].weight)


def test_sgd_follows_the_loss_scale_also_when_its_first_step_overflows(request):
    """Fused, it would leave its momentum unset. In deterministic mode, torch fills unset memory with NaN."""
    request.addfinalizer(lambda: torch.use_deterministic_algorithms(False))
    plugin = MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu", init_scale=2.0**24))
    methods = (
        nlc.Baseline(backbone=small_mlp().append(nn.Linear(32, 3)), optimizer="sgd", batch_size=16) for _ in range(2)
    )
    mixed, full = fit(next(methods), vectors(), plugins=plugin, deterministic=True), fit(next(methods), vectors())
    assert plugin.scaler.get_scale() < 2**24
    assert mixed.summary["test/acc"] == pytest.approx(full.summary["test/acc"], abs=0.03)


@each_device
def test_scan_after_the_fit_has_returned(accelerator):
    method = fit(nlc.Baseline(epochs=1), data := vectors(), accelerator=accelerator)
    torch.testing.assert_close(method.scan(), method(data.train.x.array.cpu()))


class Poison(Callback):
    def on_train_batch_start(self, trainer, method, batch, batch_idx):
        if method.in_last_stage and batch_idx == 1:
            method.network.head.bias.data[0] = torch.nan


@each_device
@each_family
def test_a_loss_that_is_not_finite_stops_the_run_before_it_is_saved(cls, accelerator):
    with pytest.raises(nlc.DivergedError, match=r"nan at step 2 of epoch \d+ .* diverged: lower lr"):
        fit(cls(epochs=2), vectors(), callbacks=[Poison(), nlc.RunFolder("run")], accelerator=accelerator)
    assert nlc.Method.load_from_checkpoint("run/checkpoints/last.ckpt").network.head.bias.isfinite().all()


@each_family
def test_the_seed_decides_the_run(cls):
    first, again, other = (fit(cls(epochs=2, batch_size=32), images(), seed) for seed in (0, 0, 1))
    assert_identical(state(first), state(again))
    assert not first.network.head.weight.equal(other.network.head.weight)
    assert_identical(first.verdict.given, other.verdict.given)


def with_trusted(arrays):
    return arrays | {"x_trusted": arrays["x_train"][:9], "y_trusted": arrays["y_train"][:9]}


@each_method
def test_true_labels_and_test_data_steer_nothing(cls):
    def run(seed):
        others = blobs(200, seed=seed)
        arrays = blobs(200) | {"x_test": others["x_test"], "y_train_true": (others["y_train"] + seed) % 3}
        return fit(cls(epochs=4, patience=1), nlc.Arrays(arrays=with_trusted(arrays), trusted=9))

    first, second = run(0), run(1)
    assert first.summary["labels/accuracy"] != second.summary["labels/accuracy"]
    assert_identical((state(first), vars(first.verdict)), (state(second), vars(second.verdict)))


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts = collections.Counter()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        masked = operation.__name__.startswith("index") and any(
            getattr(index, "dtype", None) == torch.bool for index in (args[1] if isinstance(args[1], list) else ())
        )
        self.counts["nonzero" if masked else operation.__name__.split(".")[0]] += 1
        return operation(*args, **kwargs or {})


class StepWatch(Callback):
    """Records the operations of the second step of each stage, the making of its batch included."""

    def __init__(self):
        self.stages = {}

    def on_train_batch_end(self, trainer, method, outputs, batch, batch_idx):
        if batch_idx == 0:
            self.mode = Operations().__enter__()
        elif batch_idx == 1:
            self.mode.__exit__(None, None, None)
            self.stages[method.stage_name] = self.mode.counts


# On a GPU, each of these makes the host wait for the device.
SYNCS = {"_local_scalar_dense", "nonzero", "masked_select", "_unique2", "bincount", "equal", "repeat_interleave"}


@each_method
def test_a_step_has_no_host_sync_and_no_loop_over_samples(cls):
    small, large = StepWatch(), StepWatch()
    for watch, size in ((small, 16), (large, 40)):
        fit(cls(epochs=2, batch_size=size), images(), callbacks=[watch], limit_train_batches=2, limit_val_batches=0)
    assert small.stages == large.stages
    for counts in small.stages.values():
        assert counts["convolution_backward"]
        assert not SYNCS & counts.keys()


@pytest.mark.gpu
@each_method
def test_a_step_never_waits_for_the_gpu(cls):
    class Strict(Callback):
        steps = 0

        def on_train_batch_end(self, trainer, method, outputs, batch, batch_idx):
            torch.cuda.set_sync_debug_mode("error" if batch_idx == 1 else "default")
            self.steps += batch_idx == 2

    strict, data = Strict(), images()
    try:
        fit(cls(epochs=2, batch_size=16), data, accelerator="cuda", callbacks=[strict])
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert strict.steps
    assert (data.train.x.array.is_cuda, data.train.x.array.dtype) == (True, torch.uint8)


@each_method
def test_the_smallest_data_set_trains(cls):
    """A class of one sample, a last batch of one sample, and BatchNorm."""
    arrays = blobs(9, classes=2)
    arrays["y_train"][0] = 2
    method = fit(cls(backbone=small_mlp(), epochs=2, batch_size=7), nlc.Arrays(arrays=with_trusted(arrays), trusted=9))
    torch.testing.assert_close(method.transition.sum(1), torch.ones(3))
    assert method.verdict.p_wrong.isfinite().all()


# These draw from NumPy, replay dropout or take a gradient of their own inside the step, between passes of the network.
NOT_ONE_GRAPH = (nlc.MLC, nlc.MLCGR, nlc.MLNT, nlc.MSLC, nlc.SOP, nlc.MCorrection, nlc.DivideMix)
NOT_ONE_GRAPH += (nlc.ProMix, nlc.DISC, nlc.SSR)


@pytest.mark.parametrize("cls", [cls for cls in METHODS if cls not in NOT_ONE_GRAPH], ids=lambda cls: cls.__name__)
def test_a_step_has_no_graph_break(cls):
    method, graphs = fit(cls(epochs=3, batch_size=32), images()).train(), []
    torch.compiler.reset()
    step = torch.compile(method.loss, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph.forward)
    batch = next(iter(method.data.scan()))
    assert step(batch._replace(x=batch.x.repeat(len(method.draws()[0].views), 1, 1, 1))).isfinite()
    assert len(graphs) == 1


@each_device
@pytest.mark.parametrize(("cls", "parts"), [(nlc.Relabel, 1), (nlc.MLCGR, 1), (nlc.DivideMix, 1), (nlc.Baseline, 2)])
def test_a_compiled_network_is_one_graph_and_changes_no_result(cls, parts, accelerator, monkeypatch):
    """On a CPU the graphs are traced and not built, which would need a C++ compiler and minutes."""
    graphs = []
    if accelerator == "cpu":
        traced = {"fullgraph": True, "backend": lambda graph, _: graphs.append(graph) or graph.forward}
        monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, **traced))
    torch.compiler.reset()
    options = {"accelerator": accelerator, "accumulate_grad_batches": parts}
    plain, compiled = (
        fit(cls(backbone=small_mlp(), epochs=4, compile=option), vectors(), **options) for option in (False, True)
    )
    assert compiled.summary["test/loss"] == pytest.approx(plain.summary["test/loss"], rel=1e-3)
    assert accelerator == "cuda" or 1 <= len(graphs) <= 2


@pytest.mark.parametrize("cls", [nlc.Baseline, nlc.Forward])
def test_logits_that_are_too_many_to_hold_give_the_same_verdict(cls, monkeypatch):
    held, scanned, scan = fit(cls(epochs=2), vectors()), [], nlc.Method.scan
    monkeypatch.setattr(base, "MOST_LOGITS", 0)
    for name, logits in {"FETCHED": 150, "PIECE": 60}.items():
        monkeypatch.setattr(verdict, name, logits)
    monkeypatch.setattr(nlc.Method, "scan", lambda self, ids: scanned.append(len(ids)) or scan(self, ids=ids))
    torch.testing.assert_close(vars(held.final_verdict()), vars(held.verdict))
    assert scanned[-4:] == [50] * 4
