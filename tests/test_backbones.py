import pytest
import timm
import torch
from torch import nn
from torch.nn import functional as F
from torchvision.transforms.functional import normalize

import nlc
from nlc import InputError
from nlc.backbones import Network, memory
from nlc.backbones.small import QuickDropout
from nlc.protocol import Info
from tests.helpers import fit


def network(backbone, shape, classes=10, **options):
    return Network(backbone, Info(list(map(str, range(classes))), shape, [0.5] * shape[0], [2.0] * shape[0]), **options)


@pytest.mark.parametrize(
    ("backbone", "count"),
    [
        ("resnet18", 11_173_962),
        ("resnet34", 21_282_122),
        ("preact_resnet18", 11_172_170),
        ("resnet32", 464_154),
        ("wrn28_10", 36_479_194),
        ("linear", 3072 * 10 + 10),
    ],
)
def test_parameter_counts(backbone, count):
    assert sum(weight.numel() for weight in network(backbone, [3, 32, 32]).parameters()) == count


def test_the_mlp_is_the_reports():
    layers = list(network("mlp", [1, 32, 32]).body)[1:]
    assert [type(layer) for layer in layers] == [nn.Linear, nn.ReLU, nn.BatchNorm1d, nn.Dropout] * 3
    assert [layer.out_features for layer in layers[::4]] == [2048, 1024, 512]
    assert {layer.p for layer in layers[3::4]} == {0.2}


@pytest.mark.parametrize("backbone", ["linear", "cnn", "fast_resnet", "resnet18", "resnet32"])
@pytest.mark.parametrize("shape", [[1, 8, 8], [3, 33, 20], [1, 1, 50]])
def test_any_image_shape(backbone, shape):
    assert network(backbone, shape, classes=3)(torch.rand(2, *shape)).shape == (2, 3)


def test_preprocessing_is_part_of_the_network():
    x = torch.ones(1, 1, 4, 4)
    assert network("linear", [1, 4, 4], image_size=6).features(x).tolist() == [[0.25] * 36]
    assert network("linear", [1, 4, 4], normalize=False).features(x).tolist() == [[1.0] * 16]


def test_building_leaves_a_users_module_as_it_was():
    body = nn.Sequential(nn.BatchNorm1d(4).eval(), nn.BatchNorm1d(4))
    network(body, [4])
    assert [layer.training for layer in body] == [False, True]
    assert body[1].num_batches_tracked == 0


def test_a_convolution_needs_images():
    with pytest.raises(InputError, match="cnn needs images"):
        network("cnn", [20])


@pytest.mark.parametrize(("backbone", "convolutions"), [("resnet32", 31), ("wrn28_10", 28)])
def test_the_skip_connections_carry_the_signal_past_dead_blocks(backbone, convolutions):
    built = network(backbone, [3, 8, 8]).eval()
    assert sum(isinstance(layer, nn.Conv2d) for layer in built.modules()) == convolutions
    for name, weight in built.named_parameters():
        if "residual" in name:
            nn.init.zeros_(weight)
    first, second = built.features(torch.rand(2, 3, 8, 8) * 9)
    assert not torch.allclose(first, second)


def test_a_pretrained_backbone_brings_its_size_and_normalisation():
    """This one downloads from the model hub."""
    built = network("timm/resnet18.a1_in1k", [1, 28, 28]).eval()
    reference = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    x = torch.rand(1, 1, 28, 28)
    enlarged = F.interpolate(x.expand(-1, 3, -1, -1), 224, mode=reference.pretrained_cfg["interpolation"])
    prepared = normalize(enlarged, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    torch.testing.assert_close(built.features(x), reference(prepared), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(("backbone", "width"), [("resnet50", 2048), ("timm/vit_small_patch14_dinov2.lvd142m", 384)])
def test_a_pretrained_backbone_at_another_size(backbone, width):
    assert network(backbone, [3, 8, 8], image_size=28, download=False).head.in_features == width


@pytest.mark.parametrize("name", ["timm/no_such_model", "timm/resnet18.no_such_tag", "timm/hf-hub:someone/model"])
def test_an_unknown_pretrained_name(name):
    with pytest.raises(InputError, match=r"no pretrained model|unknown backbone"):
        fit(nlc.Baseline(backbone=name), nlc.Digits())


def test_the_checkpoint_of_a_pretrained_backbone_needs_no_download(monkeypatch):
    method = nlc.Baseline(backbone="timm/resnet18.a1_in1k", image_size=32, epochs=1)
    fit(method, nlc.Digits(train_size=20), callbacks=[nlc.RunFolder("run")], limit_test_batches=0)
    body, head = method.trainer.optimizers[0].param_groups
    assert (body["peak_lr"], head["peak_lr"]) == pytest.approx((1e-4, 3e-3))
    monkeypatch.setattr(timm.models._builder, "load_pretrained", None)
    x = torch.rand(2, 1, 8, 8)
    assert nlc.Method.load_from_checkpoint("run/checkpoints/best.ckpt")(x).equal(method(x))


def test_a_timm_model_from_scratch_takes_the_data_as_it_is(monkeypatch):
    monkeypatch.setattr(timm.models._builder, "load_pretrained", None)
    method = fit(nlc.Baseline(backbone="timm/test_resnet", pretrained=False, epochs=8, lr=0.01), nlc.Digits())
    assert (method.network.size, method.network.mean.numel(), method.network.starts_with_features) == (8, 1, False)
    assert method.summary["test/acc"] > 0.8


def test_a_timm_model_that_cannot_change_its_size_gets_its_own():
    built = network("timm/gmlp_ti16_224", [3, 8, 8], image_size=32, download=False)
    assert (built.size, built(torch.rand(1, 3, 8, 8)).shape) == (224, (1, 10))


def test_small_images_that_are_enlarged_inside_are_evaluated_in_pieces():
    backbone, pixels = nn.AdaptiveAvgPool2d(2), []
    backbone.register_forward_hook(lambda module, x, y: None if module.training else pixels.append(x[0].numel()))
    method = fit(nlc.Baseline(backbone=backbone, image_size=128, epochs=1), nlc.Digits(train_size=400))
    assert memory.CORE_BYTES / 8 < 4 * max(pixels) <= memory.CORE_BYTES
    assert len(method.verdict.ids) == 400


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_samples_memory_is_the_peak_of_its_own_tensors(mode):
    """The first layer's output is freed before the third's is made, and no weight counts, also not in 16 bits."""
    layers = nn.Sequential(nn.Linear(10, 1000), nn.ReLU(inplace=True), nn.Linear(1000, 500), nn.Linear(500, 800))
    with mode():
        assert memory.sample_bytes(layers, torch.ones(2, 10)) == 4 * (1000 + 500)
        with torch.autocast("cpu"):
            assert memory.sample_bytes(layers, torch.ones(3, 10)) == 2 * (1000 + 500)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["resnet50", "vit_small_patch16_224"])
def test_the_measured_memory_is_close_to_what_a_gpu_takes(name):
    model, x = timm.create_model(name).cuda().eval(), torch.zeros(128, 3, 224, 224, device="cuda")
    with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, benchmark=False):
        model(x)
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        model(x)
        taken = (torch.cuda.max_memory_allocated() - before) / len(x)
        assert 1 / 2 < memory.sample_bytes(model, x[:2]) / taken < 2


def test_quick_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    first, second = (QuickDropout(0.3)(torch.ones(999, 101)) for _ in range(2))
    assert float((first == 0).float().mean()) == pytest.approx(0.3, abs=0.01)
    assert float(first.mean()) == pytest.approx(1, abs=0.01)
    assert float(((first == 0) & (second == 0)).float().mean()) == pytest.approx(0.09, abs=0.01)
