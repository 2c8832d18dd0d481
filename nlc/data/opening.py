"""The DataModule for whatever a user names as their data."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset

from nlc.data.arrays import Arrays
from nlc.data.base import NoisyData
from nlc.data.image_table import lists_images
from nlc.data.images import Images
from nlc.data.listing import is_image
from nlc.data.location import HUB, NAME, Location, is_dataset, is_frame, located
from nlc.data.own import from_dataset
from nlc.data.table import Table
from nlc.errors import InputError, require
from nlc.extras import needed
from nlc.training.options import parameters

FOR_IMAGES = ("encoder", "encoder_size", "encoder_arithmetic")


def open_data(samples: Any, labels: Any = None, **options: Any) -> NoisyData:
    """From a path, a Hugging Face data set or its name, a DataFrame, arrays, texts, or a Dataset or its loader."""
    if labels is not None and _are_texts(samples):
        samples = needed("pandas", "pandas").Series(samples).astype(str).to_frame("sample")
        options = (
            options if is_image(samples.iloc[0, 0]) or "images" in options else options | {"text_columns": ["sample"]}
        )
    if labels is not None and is_frame(samples):
        labels = np.asarray(labels, dtype=object).ravel()
        require(len(labels) == len(samples), f"there are {len(samples):,} samples, but {len(labels):,} labels")
        samples, labels, options = samples.assign(label=list(labels)), None, options | {"label_column": "label"}
    place = isinstance(samples, str | os.PathLike) or is_dataset(samples) or is_frame(samples)
    own = isinstance(samples, Dataset | DataLoader | LightningDataModule)
    whole = place or own or isinstance(samples, Mapping)
    require(whole == (labels is None), "an array of samples needs labels, while a path or a dict brings its own")
    if place:
        location = located(samples, options)
        kind = _kind(location, bool(options.get("images")))
        return _made(kind, path=location.path if kind is Arrays else location, **options)
    if own:
        return from_dataset(samples, **options)
    return _made(Arrays, arrays=samples if whole else {"x_train": samples, "y_train": labels}, **options)


def _are_texts(samples: Any) -> bool:
    """Or paths."""
    column = isinstance(samples, list | tuple) or getattr(samples, "ndim", 0) == 1
    return column and isinstance(next(iter(samples), None), str | os.PathLike)


def _kind(location: Location, has_images: bool) -> type[NoisyData]:
    path = location.path
    if not (path.exists() or path.suffix or path.parent.exists()) and NAME.fullmatch(name := HUB + path.as_posix()):
        raise InputError(f"{path}: no such file. A data set of the Hugging Face hub is named {name}")
    if path.suffix.lower() in (".npz", ".npy") and not path.is_dir():
        return Arrays
    if has_images or not location.is_table:
        return Images
    with location.reading():
        return Images if lists_images(*location.rows(probing=True)) else Table


def _made(kind: type[NoisyData], **options: Any) -> NoisyData:
    if kind is Table:
        options = {name: value for name, value in options.items() if name not in FOR_IMAGES}
    unknown = ", ".join(sorted(options.keys() - parameters(kind).keys()))
    require(not unknown, f"this data is read as {kind.__name__}, which has no option {unknown}")
    return kind(**options)
