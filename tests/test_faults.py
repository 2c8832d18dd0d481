"""Faults of images, planted in crops of the two photos that come with scikit-learn."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter
from sklearn.datasets import load_digits, load_sample_image

from nlc.data import decoding
from nlc.data.faults import find_faults, measured

PLANTED = {
    "blank": lambda photo: Image.new("RGB", photo.size, "teal"),
    "dark": lambda photo: photo.point(lambda value: value // 7),
    "bright": lambda photo: photo.point(lambda value: 220 + value // 8),
    "blurred": lambda photo: photo.filter(ImageFilter.GaussianBlur(4)),
    "tiny": lambda photo: photo.resize((30, 30)),
    "oddly shaped": lambda photo: photo.crop((0, 0, 280, 70)),
}


def photos(count=30):
    whole = Image.fromarray(load_sample_image("china.jpg"))
    corners = np.random.default_rng(0).integers(0, (360, 140), (count, 2)).tolist()
    return [whole.crop((left, top, left + 280, top + 280)) for left, top in corners]


def saved(images):
    for number, image in enumerate(images):
        image.save(f"{number}.jpg")
    return [f"{number}.jpg" for number in range(len(images))]


def faults(measures, labels=None):
    labels = np.zeros(len(measures), int) if labels is None else np.array(labels)
    return {row: fault for row, fault, _ in find_faults(measures, labels)}


def test_each_fault_is_named_and_the_cache_keeps_the_measures(monkeypatch):
    good = photos()
    names = saved([*(plant(photo) for plant, photo in zip(PLANTED.values(), good, strict=False)), *good])
    Path("broken.jpg").write_text("no image")
    first = decoding.Thumbnails(Path(), Path("cache")).measures([*names, "broken.jpg"])
    assert faults(first) == dict(enumerate(PLANTED))
    assert first[0, :2].tolist() == [280, 280]  # though it was decoded at half that
    monkeypatch.setattr(decoding, "upright", None)
    assert (decoding.Thumbnails(Path(), Path("cache")).measures(names) == first[:-1]).all()


@pytest.mark.parametrize("fault", PLANTED)
def test_what_a_whole_set_or_class_has_is_no_fault(fault):
    good = photos()
    measures = decoding.Thumbnails(Path()).measures(saved([*map(PLANTED[fault], good[:8]), *good]))
    assert faults(measures[:8]) == {}
    assert faults(measures, [0] * 8 + [1] * 30) == {}
    assert faults(measures, np.arange(38) % 2) == dict.fromkeys(range(8), fault)


@pytest.mark.parametrize("scale", [None, (1 / 255, 0), (1 / 64, -2)])
def test_arrays_in_any_range(scale):
    good = photos()
    kinds = ["blank", "dark", "bright", "blurred"]
    x = torch.from_numpy(np.stack([*(PLANTED[kind](good[0]) for kind in kinds), *good]))
    assert faults(measured(x if scale is None else x * scale[0] + scale[1])) == dict(enumerate(kinds))


def test_small_digits_on_black_have_no_faults_but_an_empty_one():
    digits = load_digits()
    x = torch.from_numpy(digits.images[..., None]).byte()
    x[5] = 0
    assert faults(measured(x), digits.target) == {5: "blank"}
