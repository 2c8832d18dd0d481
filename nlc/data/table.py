"""A user's own table of numbers, categories and texts."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from nlc.data import coding, columns
from nlc.data.base import NoisyData
from nlc.data.labels import class_names, class_numbers, group_numbers
from nlc.data.loaders import Place
from nlc.data.location import located
from nlc.data.samples import NO_LABEL, Inputs, Samples, Source
from nlc.data.sentences import ENCODER, embed_texts
from nlc.data.sheet import Sheet, sheet_of
from nlc.data.votes import Tally, present, tally
from nlc.errors import about, require
from nlc.protocol import Info

NO_INPUT = "no column holds numbers, categories or text. If it lists images, name their folder with the option images"


class Table(NoisyData):
    """One sample in each row, with numbers, categories, texts and gaps in its columns.

    Args:
        path: A CSV, Excel, Parquet or JSON lines file. Or a Hugging Face data set: on disk, in memory, or as
            hf://datasets/OWNER/NAME.
        frame: A pandas DataFrame, instead of a file.
        label_column: The head of the labels, unless it is `label` or only one column can be meant.
        id_column: The head of the ids that results use. By default one such as `id`, or else the row numbers.
        group_column: The head of the groups, such as patients. By default `group`.
        text_columns: The heads of the free text. By default the columns that look like it.
        ignore: The heads of columns that are no input.
        text_encoder: The Hugging Face model, or its folder, that turns texts into features.
        exact_labels: Keep Cat and cat apart, and take a cell such as "cat dog" for one class.
        annotators: The head of the column that names the annotator of each row, or the heads of their columns of
            labels. By default `annotator`, or `annotator_1` and the like.
    """

    tests_all = True
    tally: Tally | None = None  # behind the sheet, if it has several annotators

    def __init__(
        self,
        path: str | Path | None = None,
        frame: Any = None,
        label_column: str | None = None,
        id_column: str | None = None,
        group_column: str | None = None,
        text_columns: list[str] | None = None,
        ignore: list[str] | None = None,
        text_encoder: str = ENCODER,
        exact_labels: bool = False,
        annotators: list[str] | None = None,
        **kwargs: Any,
    ) -> None:
        require((path is None) != (frame is None), "Table needs either the path of a file, or a frame")
        location = located(frame if path is None else path, kwargs)
        path = location.stored  # Lightning records the arguments as they are now
        super().__init__(**kwargs)
        self.location, self.hparams["path"] = location, path
        self.heads = {"id": id_column, "label": label_column, "group": group_column}
        self.text_columns, self.ignore, self.text_encoder = text_columns or [], ignore or [], text_encoder
        self.exact_labels, self.annotators = exact_labels, annotators or []

    @property
    def title(self) -> str:
        return self.location.title

    @cached_property
    def sheet(self) -> Sheet:
        with self.location.reading():
            return self._sheet_of(self.location.rows()[0])

    def _sheet_of(self, rows: list[list[str]]) -> Sheet:
        annotators = self.annotators if self._stage == "fit" else present(self.annotators, rows)
        self.tally = votes = tally(rows, self.heads, annotators, self.exact_labels, self.ignore)
        if not votes:
            return sheet_of(rows, self.heads, self.ignore)
        heads = self.heads | {"id": votes.id_head or self.heads["id"], "label": votes.label_head}
        gone = set(map(columns.bare, votes.left_out))
        return sheet_of(votes.rows, heads, [head for head in self.ignore if columns.bare(head) not in gone])

    def read(self) -> Source:
        sheet = self.sheet
        labels = [columns.label_of(cell) for cell in sheet.column("label")]
        labelled = [row for row, label in enumerate(labels) if label]
        with about(self.title):
            if not self.exact_labels:
                columns.refuse_several_labels(labels)
                labels = columns.one_spelling(labels)
            cells = sheet.column("split")
            members = columns.split_rows([columns.split_of(cells[row]) for row in labelled], self.own_val)
            splits = {split: [labelled[n] for n in chosen] for split, chosen in members.items()}
            classes = class_names(np.array([labels[row] for row in splits["train"] or labelled]))
            require(
                len(classes) <= max(20, len(labelled) / 2),
                f"its column {sheet.roles.get('label')!r} has {len(classes):,} values in {len(labelled):,} rows, so "
                "they are no classes: name the labels with the option label_column",
            )
            coder = Coder(sheet, self.title, self.cache, self._place, self._learned(splits["train"] or labelled))
            names: list = sheet.column("id") if "id" in sheet.roles else list(range(len(labels)))
            everything = Samples.without_labels(Rows(coder, list(range(len(labels)))), names)
            if "group" in sheet.roles:
                everything.groups = group_numbers(np.array(sheet.column("group")), "group")
            everything.y[labelled] = class_numbers(np.array(labels)[labelled], classes, "the labels", listed=True)
        train, val, test, trusted = (
            everything.select(torch.tensor(rows)) if rows else None for rows in splits.values()
        )
        skipped = [(str(name), NO_LABEL) for name, label in zip(names, labels, strict=True) if labelled and not label]
        notes, ballots = ([self.tally.note], self.tally.by_id(names)) if self.tally else ([], {})
        notes += _notes(sheet, coder.codes)
        return Source(classes, train, test, everything, trusted, skipped, val, notes, sheet.no_labels, ballots)

    def _learned(self, rows: list[int]) -> list[coding.Code]:
        heads = self.sheet.inputs
        texts = [heads[columns.headed(heads, "text", head) or 0] for head in self.text_columns]
        cells = {head: [self.sheet.cells[head][row] for row in rows] for head in heads}
        return coding.learn(cells, self.text_encoder, texts) if rows else []

    @property
    def info(self) -> Info:
        assert isinstance(self.train.x, Rows)
        return replace(super().info, columns=self.train.x.codes)

    def frame(self, info: Info) -> None:
        require(info.columns, f"the model was not trained on a table, so it cannot read the columns of {self.title}")
        for samples in (*self.source.splits, *self.form.splits):
            assert isinstance(samples.x, Rows)
            samples.x.encode_as(info.columns)


def _notes(sheet: Sheet, codes: list[coding.Code]) -> list[str]:
    if not codes:
        return []
    notes = [f"the {role}s are in {head!r}" for role, head in sheet.roles.items()]
    kinds = {head: "left out" for head in sheet.cells if head not in sheet.roles.values()}
    kinds |= {code["name"]: f"read as {code['kind']}" for code in codes}
    for kind in dict.fromkeys(kinds.values()):
        heads = [head for head, own in kinds.items() if own == kind]
        notes.append(f"{kind}: {columns.listed(heads[:8])}{f' and {len(heads) - 8} more' * (len(heads) > 8)}")
    return notes


@dataclass(frozen=True)
class Coder:
    """Turns rows of a sheet into feature vectors."""

    sheet: Sheet
    title: str
    cache: Path
    place: Callable[[], Place]
    codes: list[coding.Code]  # as its own training rows suggest

    def features(self, rows: list[int], codes: list[coding.Code]) -> Tensor:
        heads = list(self.sheet.cells)
        with about(self.title):
            require(codes, NO_INPUT)
            cells = [self.sheet.cells[heads[columns.headed(heads, "input", code["name"]) or 0]] for code in codes]
            pairs = list(zip(cells, codes, strict=True))
            parts = [
                torch.from_numpy(coding.encode(column, code)[rows]) for column, code in pairs if code["kind"] != "text"
            ]
            if texts := [column for column, code in pairs if code["kind"] == "text"]:
                joined = ["\n".join(column[row] for column in texts) for row in rows]
                parts.append(embed_texts(joined, codes[-1]["encoder"], self.cache, self.place().device))
        return torch.cat(parts, 1)


class Rows(Inputs):
    """Some rows of a sheet, whose features are computed when first used."""

    batch_size = 4096

    def __init__(self, coder: Coder, rows: list[int], codes: list[coding.Code] | None = None) -> None:
        self.coder, self.rows, self.codes, self.failed = coder, rows, codes or coder.codes, {}

    @cached_property
    def array(self) -> Tensor:  # type: ignore[override]
        return self.coder.features(self.rows, self.codes)

    def __len__(self) -> int:
        return len(self.rows)

    def encode_as(self, codes: list[coding.Code]) -> None:
        if codes != self.codes:
            self.codes = codes
            vars(self).pop("array", None)

    def select(self, rows: Tensor) -> "Rows":
        return Rows(self.coder, [self.rows[row] for row in rows.tolist()], self.codes)

    def show(self, row: int, side: int | None = None) -> Image.Image | str | dict[str, object] | None:
        sheet = self.coder.sheet
        shown: dict[str, object] = {head: sheet.cells[head][self.rows[row]] for head in sheet.inputs}
        return str(*shown.values()) if len(shown) == 1 else shown

    def keys(self, rows: Tensor) -> list[bytes]:
        """The order of the columns does not matter, nor whether a whole number was saved as 2 or as 2.0."""
        cells = [self.coder.sheet.cells[head] for head in sorted(self.coder.sheet.inputs)]
        texts = ("\0".join([column[self.rows[row]].removesuffix(".0") for column in cells]) for row in rows.tolist())
        return [hashlib.sha256(text.encode(errors="replace")).digest() for text in texts]

    def digest(self) -> str:
        return hashlib.sha256(b"".join(self.keys(torch.arange(len(self))))).hexdigest()
