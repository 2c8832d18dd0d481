"""Samples as people look at them, and which ones to look at side by side."""

import io
import threading
from collections.abc import Sequence
from functools import cached_property

import torch
from PIL import Image
from torch import Tensor

from nlc.data.decisions import Catalogue
from nlc.similarity import nearest, standardized
from nlc.similarity.scaling import together

WIDEST_TABLE = 32  # longer vectors are taken for embeddings, whose numbers tell a reader nothing


class Exhibits:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self._searching = threading.Lock()

    def show(self, name: str, side: int | None = None) -> Image.Image | str | dict[str, object] | None:
        split, row = self.catalogue.places[name]
        x = self.catalogue.splits[split].x
        shown = x.show(row, side)
        if isinstance(shown, Image.Image) and side and max(shown.size) > side:
            shown = shown.copy()  # it may be the user's own
            shown.thumbnail((side, side))
        elif shown is None and len(x.shape) == 1 and x.shape[0] <= WIDEST_TABLE:
            return {f"column {n}": str(value) for n, value in enumerate(x.take(torch.tensor([row]))[0].numpy())}
        return shown

    def neighbours(self, names: Sequence[str], count: int) -> dict[str, list[tuple[str, str]]]:
        """The id and label of the samples nearest to each. Only feature vectors have any: pixels say too little."""
        with self._searching:
            if self._features is None or not names:
                return {}
            _, found = nearest(self._features, count, of=torch.tensor([self._rows[name] for name in names]))
        ids = self._ids
        return {
            name: [(ids[row], self.catalogue.given(ids[row])) for row in rows if row >= 0]
            for name, rows in zip(names, found.tolist(), strict=True)
        }

    @cached_property
    def _features(self) -> Tensor | None:
        inputs = [samples.x for samples in self.catalogue.splits.values()]
        if len(inputs[0].shape) != 1:
            return None
        return standardized(together([x.array for x in inputs]))

    @cached_property
    def _ids(self) -> list[str]:
        return list(self.catalogue.places)

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self._ids)}


def jpeg(picture: Image.Image, quality: int) -> bytes:
    picture.convert("RGB").save(file := io.BytesIO(), "JPEG", quality=quality, subsampling=0)
    return file.getvalue()
