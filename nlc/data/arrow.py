"""Hugging Face data sets on disk, and other Parquet files, as a table. Packed images become files in the cache."""

import hashlib
import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from PIL import Image, UnidentifiedImageError

from nlc.data.columns import SPLITS, bare
from nlc.data.listing import image_names, is_image
from nlc.errors import require
from nlc.extras import needed
from nlc.files import replacing
from nlc.tables import PARQUET, as_text, read_rows

ROWS = 256  # held at once, with their images
UNPACKED = "unpacked"  # the folder in the cache
PACKED = re.compile(r"(struct<(.*, )?bytes: |fixed_size_)?(large_)?binary")  # the types of a column of images
UNREAD = ("Audio", "Video", "Pdf")


def shards(path: Path) -> list[Path]:
    """The Parquet or Arrow files that are this data set, those to train on first. Beside images, they are not."""
    if not path.is_dir():
        return [path] if path.suffix.lower() in PARQUET else []
    if any(image_names(path)) and not any(path.glob("data/*-of-*.parquet")):  # a data set's card may have pictures
        return []
    patterns = [f"{depth}{name}" for depth in ("", "*/", "*/*/") for name in ("*.parquet", "data-*.arrow")]
    files = (file for pattern in patterns for file in path.glob(pattern))
    shown = (file for file in files if not any(part.startswith(".") for part in file.relative_to(path).parts))
    return sorted(shown, key=lambda file: (_split(file.relative_to(path)) != "train", file))


def table_rows(path: Path, cache: Path, probing: bool = False) -> tuple[list[list[str]], Path]:
    """The rows of a table in any format, and the folder at which its paths start. `probing` needs only the first."""
    if not (files := shards(path)):
        return read_rows(path), path.parent
    stamp = repr([(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files])
    folder = cache / UNPACKED / hashlib.sha256(stamp.encode()).hexdigest()[:16]
    splits = [_split(file.relative_to(path)) if path.is_dir() else "" for file in files]
    header: list[str] = []
    rows: list[list[Any]] = []
    counts = dict.fromkeys(splits, 0)
    for file, split in zip(files, splits, strict=True):
        for batch in islice(batches(file), int(not rows) if probing else None):
            header = header or batch.schema.names
            require(batch.schema.names == header, f"{file.name} has other columns than {files[0].name}")
            cells = _cells(batch, folder, split, counts[split])
            rows += [[*row, split] for row in zip(*cells, strict=True)]
            counts[split] += len(batch)
    own_splits = "split" in map(bare, header)
    require(not own_splits or len(set(splits)) == 1, "it has a split column, and files named as splits")
    split_head = "split" if any(splits) and not own_splits else ""
    rows = rows if split_head else [row[:-1] for row in rows]
    return as_text([[*header, split_head], *rows]), folder if folder.exists() else path.parent


def _split(shard: Path) -> str:
    """As in data/train-00000-of-00002.parquet or validation/data-00000-of-00001.arrow."""
    return next((SPLITS[word] for word in re.findall("[a-z]+", str(shard).lower()) if word in SPLITS), "")


def batches(file: Path, rows: int = ROWS, heads: list[str] | None = None) -> Iterator[Any]:
    """An Arrow file gives its batches as they were written, with all columns."""
    if file.suffix == ".arrow":
        with needed("pyarrow.ipc", "parquet").open_stream(file) as stream:
            yield from stream
    else:
        # By default it reads ahead, and keeps all that it has read.
        with needed("pyarrow.parquet", "parquet").ParquetFile(file, pre_buffer=False, buffer_size=2**20) as opened:
            yield from opened.iter_batches(rows, columns=heads)


def features_of(schema: Any) -> dict[str, Any]:
    """What Hugging Face says of each column."""
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    return {head: feature for head, feature in features.items() if isinstance(feature, dict)}


def _cells(batch: Any, folder: Path, split: str, start: int) -> list[list[Any]]:
    """Of each column. Packed images are named by their row, and those of a further column by its number too."""
    features, cells, packed = features_of(batch.schema), [], 0
    for field in batch.schema:
        values, kind = batch[field.name].to_pylist(), features.get(field.name, {}).get("_type")
        require(kind not in UNREAD, f"its column {field.name!r} holds {kind}: give features of it, as arrays")
        if kind == "ClassLabel":
            values = [None if n is None or n < 0 else features[field.name]["names"][n] for n in values]
        elif PACKED.match(str(field.type)):
            stem, mark, packed = f"{split}/" * bool(split), f"-{packed + 1}" * bool(packed), packed + 1
            values = [_unpacked(value, folder, f"{stem}{row}{mark}") for row, value in enumerate(values, start)]
        cells.append(values)
    return cells


def _unpacked(value: Any, folder: Path, stem: str) -> Any:
    """The name of a file that holds a packed image."""
    if isinstance(value, dict):
        value = value["bytes"] or value.get("path")
    if not isinstance(value, bytes):
        return value
    try:
        ending = f".{Image.open(io.BytesIO(value)).format}".lower()
    except UnidentifiedImageError:  # it will be listed as unreadable
        ending = ""
    name = stem + (ending if is_image(ending) else ".jpg")
    if not (file := folder / name).exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file) as draft:
            draft.write_bytes(value)
    return name
