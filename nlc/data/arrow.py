"""Hugging Face data sets on disk, and other Parquet files, as a table. Packed images become files in the cache."""

import hashlib
import io
import json
import re
from collections.abc import Iterator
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


def shards(path: Path) -> list[Path]:
    """The Parquet or Arrow files that are this data set. Beside image files, they are not."""
    if not path.is_dir():
        return [path] if path.suffix.lower() in PARQUET else []
    if any(image_names(path)):
        return []
    patterns = [f"{depth}{name}" for depth in ("", "*/", "*/*/") for name in ("*.parquet", "data-*.arrow")]
    return sorted(file for pattern in patterns for file in path.glob(pattern))


def table_rows(path: Path, cache: Path) -> tuple[list[list[str]], Path]:
    """The rows of a table in any format, and the folder at which its paths start."""
    if not (files := shards(path)):
        return read_rows(path), path.parent
    stamp = repr([(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files])
    folder = cache / UNPACKED / hashlib.sha256(stamp.encode()).hexdigest()[:16]
    splits = [_split(file.relative_to(path)) if path.is_dir() else "" for file in files]
    header: list[str] = []
    rows: list[list[Any]] = []
    counts = dict.fromkeys(splits, 0)
    for file, split in zip(files, splits, strict=True):
        for batch in batches(file):
            header = header or batch.schema.names
            require(batch.schema.names == header, f"{file.name} has other columns than {files[0].name}")
            stems = [folder / split / str(counts[split] + n) for n in range(len(batch))]
            cells = [_cells(batch, name, stems, folder) for name in header]
            rows += [[*row, split] for row in zip(*cells, strict=True)]
            counts[split] += len(batch)
    split_head = "split" if any(splits) else ""
    require(not (split_head and "split" in map(bare, header)), "it has a split column, and files named as splits")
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


def _cells(batch: Any, name: str, stems: list[Path], folder: Path) -> list[Any]:
    described = json.loads((batch.schema.metadata or {}).get(b"huggingface", "{}"))
    feature, values = described.get("info", {}).get("features", {}).get(name), batch[name].to_pylist()
    if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
        return [None if number is None or number < 0 else feature["names"][number] for number in values]
    return [_unpacked(value, stem, folder) for value, stem in zip(values, stems, strict=True)]


def _unpacked(value: Any, stem: Path, folder: Path) -> Any:
    """The name of a file that holds a packed image. Any other value stays as it is."""
    if isinstance(value, dict) and "bytes" in value:
        value = value["bytes"] or value.get("path")
    if not isinstance(value, bytes):
        return value
    try:
        ending = f".{Image.open(io.BytesIO(value)).format}".lower()
    except UnidentifiedImageError:  # it will be listed as unreadable
        ending = ""
    file = stem.with_suffix(ending if is_image(ending) else ".jpg")
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file) as draft:
            draft.write_bytes(value)
    return file.relative_to(folder).as_posix()
