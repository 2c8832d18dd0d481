"""Three benchmarks whose labels come from web searches, in the layouts in which their authors give them out."""

from pathlib import Path

import torch

from nlc.data.listing import image_names
from nlc.data.samples import Samples, Source
from nlc.data.unpacked import Unpacked, lines_of
from nlc.errors import reading, require

ANIMALS = ["cat", "lynx", "wolf", "coyote", "cheetah", "jaguar", "chimpanzee", "orangutan", "hamster", "guinea pig"]
WEBVISION_CLASSES = 50


class WebImages(Unpacked):
    def samples(self, folder: Path, labels: dict[str, str], classes: list[str]) -> Samples:
        """`labels` has the class of each file below the folder."""
        names, numbers = list(labels), {name: number for number, name in enumerate(classes)}
        require(names, f"{folder} has no images of {self.title}")
        for name, label in labels.items():
            require(label in numbers, f"{folder / name}: {self.title} has no class {label!r}")
        given = torch.tensor([numbers[label] for label in labels.values()])
        return Samples(self.files(folder, names), given, names=names)


class Animal10N(WebImages):
    """Five pairs of similar animals (Song et al. 2019) in training/ and testing/. A name starts with the class."""

    side = 64

    def read(self) -> Source:
        return Source(ANIMALS, self._split("training"), self._split("testing"))

    def _split(self, split: str) -> Samples:
        labels = {name: Path(name).name.partition("_")[0] for name in image_names(self.root / split)}
        return self.samples(self.root / split, labels, [str(number) for number in range(len(ANIMALS))])


class Food101N(WebImages):
    """101 dishes (Lee et al. 2018), in Food-101N_release/. A food-101/ beside that gives the test split."""

    def read(self) -> Source:
        release = self.root / "Food-101N_release" if (self.root / "Food-101N_release").is_dir() else self.root
        labels = _by_folder([key for key in lines_of(release / "meta/imagelist.tsv") if key != "class_name/key"])
        classes, clean, test = sorted(set(labels.values())), release.absolute().parent / "food-101", None
        if clean.is_dir():
            keys = [f"{key}.jpg" for key in lines_of(clean / "meta/test.txt")]
            test = self.samples(clean / "images", _by_folder(keys), classes)
        return Source(classes, self.samples(release / "images", labels, classes), test)


class WebVision50(WebImages):
    """The first 50 classes of WebVision 1.0's Google images (Li et al. 2017). The test split is its validation set."""

    def read(self) -> Source:
        classes = [line.partition(",")[0] for line in lines_of(self.root / "info/synsets.txt")[:WEBVISION_CLASSES]]
        train = self._listed("train_filelist_google.txt", self.root, classes)
        return Source(classes, train, self._listed("val_filelist.txt", self.root / "val_images_256", classes))

    def _listed(self, name: str, folder: Path, classes: list[str]) -> Samples:
        lines = lines_of(path := self.root / "info" / name)
        with reading(path, "lines of a path and a label"):
            pairs = [(file, int(label)) for file, label in (line.rsplit(maxsplit=1) for line in lines)]
        return self.samples(folder, {file: classes[n] for file, n in pairs if 0 <= n < len(classes)}, classes)


def _by_folder(keys: list[str]) -> dict[str, str]:
    return {key: key.partition("/")[0] for key in keys}
