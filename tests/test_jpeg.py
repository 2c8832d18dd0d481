"""The quick ways to decode a JPEG file, against Pillow."""

import io
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_sample_image

from nlc.data import decoding, files, jpeg
from nlc.data.files import Files

each_framing = pytest.mark.parametrize("whole", [True, False], ids=["whole", "middle"])
USUAL = ["444", "422", "420", "grey", "odd", "large", "tiny", "trailer", *(f"turned {n}" for n in range(1, 10))]
OTHERS = ["progressive", "cmyk", "rgb", "png", "webp", "scrambled", "ends early"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    photo = Image.fromarray(load_sample_image("flower.jpg")).resize((200, 150))

    def saved(image=photo, kind="JPEG", **options):
        image.save(file := io.BytesIO(), kind, **options)
        return file.getvalue()

    def turned(orientation):
        (exif := Image.Exif())[0x0112] = orientation
        return saved(exif=exif)

    usual = saved()
    contents = {name: saved(subsampling=n) for n, name in enumerate(("444", "422", "420"))}
    contents |= {f"turned {n}": turned(n) for n in range(1, 10)} | {
        "grey": saved(photo.convert("L")),
        "odd": saved(photo.resize((131, 177))),
        "large": saved(photo.resize((1000, 752))),
        "tiny": saved(photo.convert("L").resize((5, 3))),
        "trailer": usual + b"a phone's video",
        "progressive": saved(progressive=True),
        "cmyk": saved(photo.convert("CMYK")),
        "rgb": saved(keep_rgb=True),
        "png": saved(kind="PNG"),
        "webp": saved(kind="WEBP"),
        "scrambled": usual[:2000] + bytes(200) + usual[2200:],
        "ends early": usual[:2000] + usual[-2:],
        "cut off": usual[:2000],
    }
    folder = tmp_path_factory.mktemp("jpeg")
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    return folder


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    """On the CPU, Pillow stands in for nvJPEG, and all else is as on a GPU."""

    def decoded(contents, device):
        images = (Image.open(io.BytesIO(content)).convert("RGB") for content in contents)
        return [torch.from_numpy(np.array(image)).permute(2, 0, 1) for image in images]

    monkeypatch.setattr(files, "CACHE_BYTES", 0)
    monkeypatch.setattr(jpeg, "has_decoder", lambda device: True)
    if request.param == "cpu":
        monkeypatch.setattr(jpeg, "_aside", lambda *_: nullcontext())
        monkeypatch.setattr(jpeg, "_decoded", decoded)
    return torch.device(request.param)


def by_pillow(folder, names, whole):
    return {name: decoding.decode(folder / name, 3, 80, 96, whole).astype(int) for name in names}


def read(images, device):
    return dict(zip(images.names, next(images.fetch([torch.arange(len(images))], device)).cpu().numpy(), strict=True))


@each_framing
def test_the_cpu_is_at_most_one_step_from_pillow(folder, whole):
    expected = by_pillow(folder, USUAL + OTHERS, whole)
    for name, image in read(Files(folder, USUAL + OTHERS, [3, 80, 96], whole=whole), torch.device("cpu")).items():
        assert abs(image - expected[name]).max() <= 1, name
    assert all(jpeg.on_cpu(folder / name, jpeg.Frame(80, 96, whole)) for name in [*USUAL, "progressive"])


@each_framing
@pytest.mark.filterwarnings("error:nvJPEG")
def test_after_a_reading_and_a_comparison_nvjpeg_gives_what_the_cpu_did(folder, device, whole, monkeypatch):
    monkeypatch.setattr(jpeg, "MOST_PIXELS", 5 * 1000 * 752)
    images = Files(folder, sorted([*USUAL, *OTHERS, "cut off"]), [3, 80, 96], whole=whole)
    with pytest.warns(UserWarning, match="cut off"):
        first, compared = read(images, device), read(images, device)
    np.testing.assert_equal(compared, first)
    on_cpu, decode = [], images._decode
    monkeypatch.setattr(images, "_decode", lambda row: on_cpu.append(images.names[row]) or decode(row))
    with pytest.warns(UserWarning, match="cut off") as caught:
        second = read(images, device)
    assert sorted(on_cpu) == sorted([*OTHERS, "cut off"]), [str(warning.message) for warning in caught]
    gaps = {name: abs(second[name].astype(int) - first[name]).mean().round(2) for name in first}

    assert not any(gaps[name] for name in on_cpu)
    assert max(gaps.values()) < 2, gaps  # of 255: decoders smooth the colours' edges differently
    assert list(images.failed) == ["cut off"]


def test_a_file_that_is_cut_off_later_is_noticed(folder, device):
    Path("a.jpg").write_bytes((folder / "420").read_bytes())
    images = Files(Path(), ["a.jpg"], [3, 80, 96])
    assert all(read(images, device)["a.jpg"].any() for _ in range(3))
    Path("a.jpg").write_bytes((folder / "cut off").read_bytes())
    with pytest.warns(UserWarning, match="a.jpg: cut off"):
        assert not read(images, device)["a.jpg"].any()


def fail(*_):
    raise RuntimeError("status 6")


@pytest.mark.parametrize(
    ("readings", "name", "fault", "cause"),
    [(2, "_decoded", fail, "status 6"), (1, "_resampled", lambda _, frame: torch.zeros(*frame[:2], 3), "differ")],
)
def test_the_cpu_takes_over_for_good_where_nvjpeg_fails(folder, device, monkeypatch, readings, name, fault, cause):
    images = Files(folder, ["png", "420", "turned 6"], [3, 80, 96])
    first, *_ = (read(images, device) for _ in range(readings))
    monkeypatch.setattr(jpeg, name, fault)
    with pytest.warns(UserWarning, match=f"nvJPEG failed.*{cause}") as caught:
        np.testing.assert_equal([read(images, device) for _ in range(2)], [first, first])
    assert len(caught) == 1


@pytest.mark.gpu
@pytest.mark.filterwarnings("error:nvJPEG")
def test_nvjpeg_overwrites_nothing_that_queued_work_still_reads(folder, monkeypatch):
    monkeypatch.setattr(files, "CACHE_BYTES", 0)
    monkeypatch.setattr(jpeg, "has_decoder", lambda device: True)
    images, device = Files(folder, USUAL, [3, 80, 96]), torch.device("cuda", 0)
    for _ in range(2):
        read(images, device)
    expected = torch.from_numpy(np.stack([*read(images, device).values()])).sum((1, 2, 3))
    orders = [torch.randperm(len(USUAL), generator=torch.Generator().manual_seed(n)) for n in range(30)]
    sums, load = [], torch.ones(4096, 4096, device=device)
    for batch in images.fetch(orders, device):
        torch.mm(load, load)
        sums.append(batch.sum((1, 2, 3)))
    assert torch.stack(sums).cpu().equal(expected[torch.stack(orders)])
