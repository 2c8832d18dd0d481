"""The DataModule for whatever a user names as their data."""

import inspect
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset

from nlc.data.arrays import Arrays
from nlc.data.arrow import shards, table_rows
from nlc.data.base import CACHE, NoisyData
from nlc.data.hub import HUB, NAME, Location, is_dataset, located
from nlc.data.image_table import lists_images
from nlc.data.images import Images
from nlc.data.own import from_dataset
from nlc.data.table import Table
from nlc.errors import require

FOR_IMAGES = ("encoder", "encoder_size")


def open_data(samples: Any, labels: Any = None, **options: Any) -> NoisyData:
    """From a path, a Hugging Face data set or its name, arrays, a DataFrame, or a Dataset or its loader."""
    if isinstance(samples, str | os.PathLike) or is_dataset(samples):
        require(labels is None, "a path or a Hugging Face data set brings its own labels: see the option label_column")
        location = located(samples, options)
        kind = _kind(location, options)
        return _made(kind, path=location.path if kind is Arrays else location, **options)
    frame = callable(getattr(samples, "itertuples", None))
    if frame and labels is not None:
        samples, labels, options = samples.assign(label=list(labels)), None, options | {"label_column": "label"}
    own = isinstance(samples, Dataset | DataLoader | LightningDataModule)
    whole = own or frame or isinstance(samples, Mapping)
    require(whole == (labels is None), "an array of samples needs labels, while a path or a dict brings its own")
    if own:
        return from_dataset(samples, **options)
    if frame:
        return _made(Table, frame=samples, **options)
    return _made(Arrays, arrays=samples if whole else {"x_train": samples, "y_train": labels}, **options)


def _kind(location: Location, options: Mapping[str, Any]) -> type[NoisyData]:
    path = location.path
    if not (path.exists() or path.suffix or (path.parent != Path() and path.parent.exists())):
        name = HUB + path.as_posix()
        require(not NAME.fullmatch(name), f"{path}: no such file. A data set of the Hugging Face hub is named {name}")
    if path.suffix.lower() in (".npz", ".npy"):
        return Arrays
    if options.get("images") or (path.is_dir() and not shards(path)):
        return Images
    with location.reading():
        rows, folder = table_rows(path, Path(options.get("cache", CACHE)).expanduser(), probing=True)
        return Images if lists_images(rows, folder) else Table


def _made(kind: type[NoisyData], **options: Any) -> NoisyData:
    if kind is Table:
        options = {name: value for name, value in options.items() if name not in FOR_IMAGES}
    known = {name for cls in (kind, NoisyData) for name in inspect.signature(cls.__init__).parameters}
    unknown = ", ".join(sorted(options.keys() - known))
    require(not unknown, f"this data is read as {kind.__name__}, which has no option {unknown}")
    return kind(**options)
