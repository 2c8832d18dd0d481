"""Clothing1M (Xiao et al. 2015), which its authors give out on request."""

from pathlib import Path
from typing import Any

import torch

from nlc.data.listing import image_names
from nlc.data.samples import Samples, Source
from nlc.data.unpacked import Unpacked, lines_of
from nlc.errors import InputError, reading, require

CLASSES = "T-Shirt Shirt Knitwear Chiffon Sweater Hoodie Windbreaker Jacket Downcoat Suit Shawl Dress Vest Underwear"


class Clothing1M(Unpacked):
    """A million shop photos in 14 classes, labelled from the text around them.

    The test split is clean_test, and `trusted` draws from clean_train. Validation uses noisy labels, as everywhere.

    Args:
        root: The folder with the key lists (or annotations/ with them), or with noisy_train/ and clean_test/ as
            class folders 0 to 13.
        size: The side of the crop. By default the backbone's own, or else 224.
        val_share: The share of training samples held out, with their noisy labels, to choose a checkpoint.
        flip: Augment images by mirroring them.
    """

    def __init__(
        self, root: str | Path, size: int | None = None, val_share: float = 0.01, flip: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(root, size, flip, val_share=val_share, **kwargs)

    def read(self) -> Source:
        require(self.root.is_dir(), f"{self.root}: no such folder. Clothing1M has no download: ask its authors for it")
        lists = self.root / "annotations" if (self.root / "annotations").is_dir() else self.root
        names = lists / "category_names_eng.txt"
        classes = lines_of(names) if names.exists() else CLASSES.split()
        train: Samples | None
        test: Samples | None
        if any(lists.glob("*_key_list.txt")):
            train = self._listed(lists, "noisy", "train", len(classes))
            test = self._listed(lists, "clean", "test", len(classes))
            trusted = self._listed(lists, "clean", "train", len(classes)) if self.trusted_count else None
        else:
            train = self._in_folders("noisy_train" if (self.root / "noisy_train").is_dir() else "", len(classes))
            require(
                train and len(train.y.unique()) == len(classes),
                f"{self.root} has neither the key lists nor images in class folders 0 to {len(classes) - 1}",
            )
            test, trusted = (self._in_folders(folder, len(classes)) for folder in ("clean_test", "clean_train"))
        return Source(classes, train, test, trusted=trusted)

    def _listed(self, lists: Path, kind: str, split: str, count: int) -> Samples:
        """An image can be in both label files, with different labels, so each list has its own."""
        path = lists / f"{kind}_label_kv.txt"
        with reading(path, "lines of a key and a label"), path.open(encoding="utf-8-sig") as file:
            pairs = (line.rsplit(maxsplit=1) for line in file if line.strip())
            label_of = {key.removeprefix("images/"): int(label) for key, label in pairs}
        keys = lines_of(lists / f"{kind}_{split}_key_list.txt")
        require(keys, f"{lists / f'{kind}_{split}_key_list.txt'} is empty")
        files = [key.removeprefix("images/") for key in keys]
        try:
            labels = [label_of[name] for name in files]
        except KeyError as error:
            raise InputError(f"{path} has no label for {error.args[0]}") from None
        require(min(labels) >= 0 and max(labels) < count, f"{path} has a label outside 0 to {count - 1}")
        folder = self.root / "images" if (self.root / "images").is_dir() else self.root
        return Samples(self.files(folder, files, f"the {split} list"), torch.tensor(labels), names=keys)

    def _in_folders(self, split: str, count: int) -> Samples | None:
        names = [f"{split}/{name}" if split else name for name in image_names(self.root / split)]
        numbers = {str(number): number for number in range(count)}  # folder 10 is class 10, though it sorts third
        try:
            labels = [numbers[name.split("/")[bool(split)]] for name in names]
        except KeyError as error:
            raise InputError(
                f"{self.root / split / error.args[0]} is not a class folder from 0 to {count - 1}"
            ) from None
        return Samples(self.files(self.root, names), torch.tensor(labels), names=names) if names else None
