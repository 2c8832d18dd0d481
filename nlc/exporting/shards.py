"""Parquet and Arrow files, a part at a time, and the files that describe a Hugging Face data set."""

import json
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from nlc.data.arrow import batches, features_of
from nlc.data.listing import file_names
from nlc.exporting.draft import Draft
from nlc.exporting.edits import Edits
from nlc.extras import needed
from nlc.tables import cell_text

BYTES = 2**24  # of the rows that are held at once
STALE = re.compile(r"cache-.*\.arrow|dataset_infos\.json")  # computed from the old rows
CARD = re.compile(r"\A---\r?\n(.*?)^---", re.DOTALL | re.MULTILINE)
TEXT = {"dtype": "string", "_type": "Value"}


@dataclass(frozen=True)
class Column:
    """A column of labels after the edits."""

    values: Any  # of all shards
    feature: dict[str, Any] | None  # what Hugging Face is to know of it, if that changes


def write_shards(source: Path, files: list[Path], draft: Draft, name: Path, edits: Edits) -> None:
    """`source` is the one file, or the folder of all. It is written under `name`."""
    arrow = needed("pyarrow", "parquet")
    heads = edits.heads(_schema(files[0]).names)
    old = {column: _column(files, head) for column, head in heads.items()}
    counts = [_count(file) for file in files]
    places = {row: row - 1 for row in range(1, len(edits.rows))}
    if sum(counts) != len(places):
        places = edits.places((row.values() for file in files for part in batches(file) for row in part.to_pylist()), 1)
    kept = [True] * sum(counts)
    for row in edits.dropped:
        kept[places[row]] = False
    stored = {column: values.to_pylist() for column, values in old.items()}
    cells = {places[row]: edits.cells(row, lambda r, c: stored[c][places[r]]) for row in edits.relabelled}
    features = features_of(_schema(files[0]))
    new = {}
    for column, head in heads.items():
        if features.get(head, {}).get("_type") == "ClassLabel" and column in edits.columns:
            labels = {places[row]: edits.labels[row] for row in edits.relabelled}
            new[head] = _numbered(old[column], features[head], labels, edits)
        else:
            new[head] = _plain(old[column], {place: each[column] for place, each in cells.items()})
    start, mask = 0, arrow.array(kept, arrow.bool_())
    for file in files:
        schema = _described(_schema(file), new)
        with _writer(file, draft.new(name / file.relative_to(source)), schema) as writer:
            for part in batches(file, _rows_at_once(file)):
                rows = slice(start, start := start + len(part))
                arrays = [new[head].values[rows] if head in new else part[head] for head in schema.names]
                if len(left := arrow.record_batch(arrays, schema=schema).filter(mask[rows])):
                    writer.write_batch(left)
    for other in sorted(set(file_names(source)) - {f.relative_to(source).as_posix() for f in files}):
        _carry(source / other, draft, name / other, new)


def _schema(file: Path) -> Any:
    if file.suffix == ".arrow":
        with needed("pyarrow.ipc", "parquet").open_stream(file) as stream:
            return stream.schema
    return needed("pyarrow.parquet", "parquet").read_schema(file)


def _count(file: Path) -> int:
    if file.suffix == ".arrow":
        return sum(map(len, batches(file)))
    return needed("pyarrow.parquet", "parquet").read_metadata(file).num_rows


def _column(files: list[Path], head: str) -> Any:
    """Copied out of its batches, which would otherwise all stay in memory with their images."""
    arrow = needed("pyarrow", "parquet")
    parts = [arrow.concat_arrays([part[head]]) for file in files for part in batches(file, 2**16, [head])]
    return arrow.chunked_array(parts).combine_chunks()


def _rows_at_once(file: Path) -> int:
    return max(1, BYTES * _count(file) // file.stat().st_size) if file.suffix != ".arrow" else 1


def _plain(old: Any, cells: dict[int, Any]) -> Column:
    """A column of numbers becomes text if a new class has a name."""
    arrow = needed("pyarrow", "parquet")
    values = [cells.get(place, value) for place, value in enumerate(old.to_pylist())]
    try:
        if not arrow.types.is_dictionary(old.type):
            return Column(arrow.array(values, old.type), None)
        known = {value: None for value in (*old.dictionary.to_pylist(), *values) if value is not None}
        numbers = {value: number for number, value in enumerate(known)}
        indices = arrow.array(map(numbers.get, values), old.type.index_type)
        names = arrow.array(known, old.type.value_type)
        return Column(arrow.DictionaryArray.from_arrays(indices, names, ordered=old.type.ordered), None)
    except (arrow.ArrowException, OverflowError):
        return Column(arrow.array([cell_text(value) or None for value in values], arrow.string()), TEXT)


def _numbered(old: Any, feature: dict[str, Any], labels: dict[int, str], edits: Edits) -> Column:
    """A ClassLabel holds positions in its list of names."""
    before = feature["names"]
    own = {cell_text(name): name for name in before}
    names = [own.get(name, name) for name in edits.corrections.class_list(list(own))]
    numbers = {cell_text(name): number for number, name in enumerate(names)}
    values = [n if n is None or n < 0 else numbers.get(cell_text(before[n]), -1) for n in old.to_pylist()]
    for place, label in labels.items():
        values[place] = numbers[label]
    return Column(needed("pyarrow", "parquet").array(values, old.type), {"names": names, "_type": "ClassLabel"})


def _described(schema: Any, new: dict[str, Column]) -> Any:
    """With the new types, also where pandas and Hugging Face keep theirs."""
    metadata = dict(schema.metadata or {})
    for head, column in new.items():
        schema = schema.set(schema.get_field_index(head), schema.field(head).with_type(column.values.type))
    if b"huggingface" in metadata:
        described = json.loads(metadata[b"huggingface"])
        metadata[b"huggingface"] = json.dumps({"info": _info(described.get("info", {}), new)})
    if b"pandas" in metadata:
        described = json.loads(metadata[b"pandas"])
        retyped = [head for head, column in new.items() if column.feature]
        described["columns"] = [each for each in described["columns"] if each["field_name"] not in retyped]
        metadata[b"pandas"] = json.dumps(described)
    return schema.with_metadata(metadata)


def _info(info: dict[str, Any], new: dict[str, Column]) -> dict[str, Any]:
    """Without the sizes of the old rows, against which loading would check the new."""
    info = {key: value for key, value in info.items() if key != "splits" and not re.search("size|checksums", key)}
    if info.get("features"):
        info["features"] |= {head: column.feature for head, column in new.items() if column.feature}
    return info


@contextmanager
def _writer(source: Path, target: Path, schema: Any) -> Iterator[Any]:
    if source.suffix == ".arrow":
        writer = needed("pyarrow.ipc", "parquet").new_stream(target, schema)
    else:
        parquet = needed("pyarrow.parquet", "parquet")
        facts = parquet.read_metadata(source)
        codec = facts.row_group(0).column(0).compression if facts.num_row_groups else "SNAPPY"
        writer = parquet.ParquetWriter(target, schema, compression=codec.replace("UNCOMPRESSED", "NONE"))
    with writer:
        yield writer


def _carry(file: Path, draft: Draft, name: Path, new: dict[str, Column]) -> None:
    if STALE.fullmatch(file.name):
        return
    if file.name not in ("dataset_info.json", "state.json", "README.md"):
        return draft.carry(file, name)
    text = file.read_text(encoding="utf-8")
    if file.name == "dataset_info.json":
        text = json.dumps(_info(json.loads(text), new), indent=2)
    elif file.name == "state.json":  # under the old fingerprint, map() could answer from the cache of the old rows
        text = json.dumps(json.loads(text) | {"_fingerprint": secrets.token_hex(8)}, indent=2)
    elif (card := CARD.match(text)) and "dataset_info" in (facts := yaml.safe_load(card[1]) or {}):
        del facts["dataset_info"]  # its sizes and class names would overrule those of the files
        text = f"---\n{yaml.safe_dump(facts, sort_keys=False, allow_unicode=True)}---{text[card.end() :]}"
    draft.new(name).write_text(text, encoding="utf-8")
