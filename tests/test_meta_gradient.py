"""The meta-gradients against a plain double backward, in float64."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import nlc
from nlc.backbones import Network
from nlc.losses import generalization_loss, negative_loss
from nlc.protocol import Info
from nlc.training import meta
from tests.contract.common import images
from tests.helpers import each_method, fit

RATE = 0.3
INFO = Info(list("abc"), [3, 8, 8], [0.0] * 3, [1.0] * 3)


def attention():
    return nn.Sequential(nn.Flatten(2), nn.TransformerEncoderLayer(64, 2, 16, dropout=0.0, batch_first=True))


def example(backbone):
    torch.manual_seed(0)
    network = Network(backbone if isinstance(backbone, str) else backbone(), INFO).double()
    nn.init.normal_(network.head.weight, std=0.05)
    x, meta_x = torch.randn(2, 6, 3, 8, 8, dtype=torch.float64)
    return network, x, meta_x, torch.arange(6) % 3


@pytest.mark.parametrize("backbone", ["cnn", "resnet32", attention])
@pytest.mark.parametrize("lookahead", ["full", "head"])
def test_the_meta_gradient_equals_a_double_backward(lookahead, backbone):
    network, x, meta_x, labels = example(backbone)
    target = torch.randn(6, 3, dtype=torch.float64).softmax(1).requires_grad_()

    def meta_loss(features, logits):
        clean = F.cross_entropy(logits[:3], labels[:3])
        return clean + 0.1 * negative_loss(logits[3:], labels[3:]) + 0.1 * generalization_loss(features, labels, 3)

    def training_loss(features, logits, target):
        penalty = generalization_loss(features, labels, 3)
        return -(target * logits.log_softmax(1)).sum(1).mean() + 0.1 * penalty

    torch.manual_seed(1)  # both sides then draw the same dropout
    step = meta.real_pass(network, x)
    if lookahead == "full":
        loss = training_loss(step.features, step.logits, target.detach())
        fast = meta.full_meta_gradient(network, step, loss, meta_x, meta_loss, RATE)
    else:
        fast = meta.head_meta_gradient(network.head, step, target, network.features(meta_x), meta_loss, RATE)

    torch.manual_seed(1)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        features = network.features(x)
        loss = training_loss(features, network.head(features), target)
        weights = {name: w for name, w in network.named_parameters() if lookahead == "full" or name.startswith("head")}
        gradients = torch.autograd.grad(loss, list(weights.values()), create_graph=True)
        ahead = {name: w - RATE * g for (name, w), g in zip(weights.items(), gradients, strict=True)}
        seen = []
        network.head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
        buffers = {name: buffer.clone() for name, buffer in network.named_buffers()}
        logits = torch.func.functional_call(network, ahead | buffers, meta_x)
        (slow,) = torch.autograd.grad(meta_loss(seen[0], logits), target)
    assert slow.abs().max() > 1e-4
    torch.testing.assert_close(fast, slow, rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize("lookahead", ["full", "head"])
def test_mlnt_has_the_first_order_gradient_of_its_formula(lookahead):
    network, x, _, _ = example(lambda: nn.Sequential(nn.Conv2d(3, 2, 3), nn.Tanh()))
    method = nlc.MLNT(relabellings=4, inner_lr=RATE, lookahead=lookahead)
    method.network = network
    labels, teacher = torch.randint(3, (6, 4)), torch.randn(6, 3, dtype=torch.float64).log_softmax(1)
    fast = getattr(method, f"{lookahead}_disagreement")(meta.real_pass(network, x), labels, teacher)
    weights = {name: w for name, w in network.named_parameters() if lookahead == "full" or name.startswith("head")}
    slow = 0
    for column in labels.T:
        gradients = torch.autograd.grad(F.cross_entropy(network(x), column), list(weights.values()))
        ahead = {name: w - RATE * g for (name, w), g in zip(weights.items(), gradients, strict=True)}
        log_p = torch.func.functional_call(network, ahead, x).log_softmax(1)
        slow = slow + F.kl_div(log_p, teacher, log_target=True, reduction="batchmean") / 4
    torch.testing.assert_close(fast, slow)
    torch.testing.assert_close(*(torch.autograd.grad(loss, list(network.parameters())) for loss in (fast, slow)))


@each_method
def test_batch_norm_moves_once_in_each_real_step(cls):
    for options in [{}, {"lookahead": "full"}] if "lookahead" in cls().hparams else [{}]:
        method = fit(cls(epochs=2, batch_size=32, **options), images(), limit_val_batches=0)
        restarted = 3 * method.stages()[0].epochs if any(stage.fresh for stage in method.stages()) else 0
        # Some methods have further real passes, for mixed batches or for their targets, as in their authors' code.
        further = {nlc.DISC: 1, nlc.DivideMix: 1, nlc.MCorrection: 1, nlc.SSR: 2, nlc.ProMix: 2}.get(cls, 0)
        steps = method.progress.stage_epochs * method.trainer.num_training_batches
        assert method.network.body[2].num_batches_tracked == method.global_step - restarted + further * steps
