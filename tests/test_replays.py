"""CUDA graphs against the plain passes."""

import copy

import pytest
import torch
from torch.func import functional_call

import nlc
from nlc.backbones import fast
from nlc.backbones.replays import Replays
from tests.contract.common import images
from tests.helpers import each_method, fit

pytestmark = pytest.mark.gpu


def test_replays_give_the_outputs_gradients_and_statistics_of_the_module():
    torch.manual_seed(0)
    plain = fast.fast_resnet([3, 8, 8]).double().cuda()
    replays = Replays(replayed := copy.deepcopy(plain))
    for step, (first, second) in enumerate(torch.randn(12, 2, 16, 3, 8, 8, dtype=torch.float64, device="cuda")):
        seen = []
        for module, call in ((plain, plain), (replayed, replays)):
            loss = (call(first) - call(second)).square().mean()
            early = torch.autograd.grad(2 * loss, list(module.parameters()), retain_graph=True)
            loss.backward()
            with torch.no_grad():
                module.eval()
                seen.append([loss.detach(), early, call(first), [w.grad.clone() for w in module.parameters()]])
                module.train()
                if step % 2:  # gradients accumulate over two steps
                    torch.optim.SGD(module.parameters(), 0.01).step()
                    module.zero_grad()
            del loss
        torch.testing.assert_close(*seen)
    torch.testing.assert_close(replayed.state_dict(), plain.state_dict())
    assert len(replays.recordings) == 3


def test_other_weights_and_copies_are_not_replayed():
    network = nlc.backbones.Network("cnn", nlc.protocol.Info(["a", "b"], [3, 8, 8], [0.0] * 3, [1.0] * 3)).cuda().eval()
    network.replay(True)
    torch.nn.init.ones_(network.head.weight)
    x, zeros = torch.rand(4, 3, 8, 8, device="cuda"), {n: 0 * w for n, w in network.body.named_parameters("body")}
    with torch.no_grad():
        assert all(network(x).all() for _ in range(5))
        assert network.replays.recordings
        assert not functional_call(network, zeros, (x,)).any()
    assert copy.deepcopy(network).replays is None


@each_method
def test_a_fit_ends_alike_with_and_without_them(cls):
    options = {"backbone": "fast_resnet", "epochs": 3, "batch_size": 16, "optimizer": "sgd", "lr": 0.002}
    options |= {"lookahead": "head"} if cls().hparams.get("lookahead") else {}
    plain, replayed = (
        fit(cls(**options, compile=choice), images(200), accelerator="cuda").summary for choice in (False, "graphs")
    )
    assert replayed["test/loss"] == pytest.approx(plain["test/loss"], abs=0.03)
