"""What a run's samples were, so that an export can tell whether an id still means the same one."""

from collections.abc import Iterable
from typing import NamedTuple

from nlc.data.arrays import Arrays
from nlc.data.base import NoisyData
from nlc.data.decisions import Catalogue, sample_id
from nlc.data.images import Images
from nlc.data.own import FromDataset
from nlc.data.table import Table


class Content(NamedTuple):
    id: str
    given: str  # before any review
    content: str


CONTENT_COLUMNS = Content._fields


def why_no_export(data: NoisyData) -> str:
    """Empty if the data can be written again with other labels."""
    if not isinstance(data, Images | Table | Arrays | FromDataset):
        return f"only your own data can be exported, not {data.title}"
    return "its noise was planted, so the data does not have the labels that were judged" * bool(
        data.hparams["noise"] or data.hparams["open_rate"]
    )


def contents_of(data: NoisyData, rows: Iterable[int] | None = None) -> list[Content]:
    """Of these training rows, or else of all labelled samples."""
    if why_no_export(data):
        return []
    catalogue = Catalogue(data.source.classes, data.source.train, data.source.test, data.source.val)
    names = catalogue.places if rows is None else [sample_id(data.train, row, "train") for row in rows]
    return [Content(name, catalogue.given(name), content) for name, content in catalogue.contents(names).items()]
