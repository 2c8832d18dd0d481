"""What the networks and people see of an image file. Some tests download a ResNet-18 from the model hub."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image, ImageOps

import nlc
from nlc.backbones.views import with_views
from nlc.data import decoding, embedding
from nlc.data.files import Files
from tests.helpers import REPOSITORY, cli, rows, trainer

ENCODER = {"encoder": "timm/resnet18.a1_in1k", "encoder_size": 32, "cache": "cache"}


@pytest.fixture(autouse=True)
def _panoramas():
    """Wide photos whose class shows only at their left edge."""
    rng = np.random.default_rng(0)
    for n in range(16):
        pixels = np.array(Image.fromarray(rng.integers(256, size=(4, 12, 3), dtype=np.uint8)).resize((840, 280)))
        pixels[:, :48] = 255 * (n % 2)
        (folder := Path(f"set/{'train' if n < 12 else 'test'}/{n % 2}")).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{n}.jpg")


def ready(**options):
    (data := nlc.Images("set", val_share=0, **options)).setup("fit")
    return data


def test_networks_and_people_see_the_whole_image():
    data = ready()
    x, y, _ = next(iter(data.scan()))
    assert x.shape[1:] == (3, 224, 224)
    assert torch.allclose(x[..., :8].mean((1, 2, 3)), y.float(), atol=0.02)
    assert torch.allclose(
        data.train.x.thumbnails(torch.arange(12))[:, :, 0].float().mean((1, 2)) / 255, y * 1.0, atol=0.1
    )
    assert [picture.size for picture in data.train.x.pictures(torch.tensor([0]))] == [(448, 149)]
    assert data.train.x.show(0).size == (840, 280)


@pytest.mark.parametrize("options", [{"size": 128}, ENCODER], ids=["pixels", "features"])
def test_the_export_recipe_predicts_as_the_command_does(options):
    flags = [f"--data.{name}={value}" for name, value in options.items()]
    model = "--model=Baseline", "--model.backbone=linear", "--model.lr=3e-5", "--trainer.max_epochs=2"
    cli("fit", *model, "--data=Images", "--data.path=set", *flags, "--data.val_share=0", "--out=run")
    cli("predict", "--ckpt_path=run/checkpoints/best.ckpt", "--out=new")
    method = nlc.Method.load_from_checkpoint("run/checkpoints/best.ckpt")
    names = {"torch": torch, "method": method}
    section = (REPOSITORY / "docs/outputs.md").read_text().partition("## Exporting a model")[2].partition("\n## ")[0]
    for code in re.findall(r"```python\n(.*?)```", section, re.DOTALL):
        exec(code, names)
    predictions = rows("new/predictions.csv")
    x = torch.stack([names["read"](f"set/{row['id']}", names["side"]) for row in predictions])
    confidence, labels = torch.export.load("model.pt2").module()(x).softmax(1).max(1)
    assert [row["predicted"] for row in predictions] == [method.info.classes[label] for label in labels]
    assert [float(row["confidence"]) for row in predictions] == pytest.approx(confidence.tolist(), abs=2e-4)


def test_a_checkpoint_that_names_no_framing_gets_the_zoomed_middle():
    runner = trainer()
    runner.fit(nlc.Baseline(backbone="linear", epochs=1), ready(size=140))
    runner.save_checkpoint("a.ckpt")
    checkpoint = torch.load("a.ckpt")
    del checkpoint["nlc"]["info"]["whole"]
    torch.save(checkpoint, "a.ckpt")
    for run in (trainer().fit, trainer().test):
        data = ready(size=140)
        run(nlc.Baseline(backbone="linear", epochs=1), datamodule=data, ckpt_path="a.ckpt")
        with Image.open(f"set/{data.train.name(0)}") as image:
            middle = ImageOps.fit(image, (160, 160), Image.Resampling.BILINEAR).crop((10, 10, 150, 150))
        assert np.array_equal(data.train.x.take(torch.tensor([0]))[0], middle)


def test_the_cache_keeps_the_framings_apart():
    cropped = ready(**ENCODER)
    whole = cropped.train.x.array
    cropped.frame(replace(cropped.info, whole=False))
    assert not torch.allclose(cropped.train.x.array, whole, atol=0.1)
    assert torch.equal(ready(**ENCODER).train.x.array, whole)


def test_a_transformer_gives_its_class_token_and_the_mean_patch_of_two_blocks():
    model, x = timm.create_model("test_vit", num_classes=0, depth=4, img_size=32).eval(), torch.rand(2, 3, 32, 32)
    tokens = []
    for block in model.blocks:
        block.register_forward_hook(lambda _, __, output: tokens.append(model.norm(output)))
    expected = torch.cat([model(x), tokens[2][:, 1:].mean(1), tokens[3][:, 1:].mean(1)], 1)
    assert torch.allclose(with_views(model, 32)(x), expected, atol=1e-5)


def test_a_model_of_one_view_keeps_to_it():
    views, data = ready(**ENCODER).train.x.array, ready(**ENCODER)
    data.frame(replace(data.info, encoder_views=False))
    assert views.shape[1] == 512 + 256  # a ResNet's last mean is its pooled output
    assert torch.equal(data.train.x.array, views[:, :512])
    trainer().fit(method := nlc.Baseline(backbone="linear", epochs=1), data)
    trainer().test(method, ready(**ENCODER))
    trainer().fit(method, ready(**ENCODER))
    assert method.standalone()(torch.rand(2, 3, 32, 32)).shape == (2, 2)


def test_the_encoder_is_loaded_once_and_a_second_reading_decodes_nothing(monkeypatch):
    def read():
        source = ready(**ENCODER).source
        return [part for x in (source.train.x, source.test.x) for part in (x.array, x.thumbnails(torch.arange(4)))]

    loads, load = [], embedding.encoder_network
    monkeypatch.setattr(embedding, "encoder_network", lambda *args: loads.append(args) or load(*args))
    first = read()
    monkeypatch.setattr(decoding, "upright", None)
    assert all(map(torch.equal, first, read()))
    assert len(loads) == 1


def test_a_file_that_is_damaged_later_is_noticed():
    ready(**ENCODER)
    Path("set/train/0/0.jpg").write_bytes(Path("set/train/0/0.jpg").read_bytes()[:900])
    with pytest.warns(UserWarning, match="0/0.jpg"):
        ready(**ENCODER)
    broken = Files(Path("set"), ["train/0/0.jpg"], [3, 8, 8])
    assert broken.pictures(torch.tensor([0])) == [None]
    assert not broken.thumbnails(torch.tensor([0])).any()
