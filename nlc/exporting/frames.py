"""DataFrames."""

from typing import Any

from nlc.data import Images, Table
from nlc.data.columns import label_of
from nlc.data.votes import Tally
from nlc.exporting.corrections import Corrections
from nlc.exporting.edits import Edits
from nlc.tables import cell_text


def corrected_frame(data: Images | Table, edits: Edits) -> Any:
    """A new one, with the index and the types of the old."""
    frame = data.location.frame
    frame = _tallied(frame, data.tally) if data.tally else frame
    places = {row: row - 1 for row in range(1, len(edits.rows))}
    if len(places) != len(frame):
        places = edits.places(frame.astype(object).where(frame.notna(), None).itertuples(index=False), first=1)
    heads, frame = edits.heads(frame.columns), frame.copy()
    stored = {column: frame[head].tolist() for column, head in heads.items()}
    cells = {places[row]: edits.cells(row, lambda r, c: stored[c][places[r]]) for row in edits.relabelled}
    for column, head in heads.items():
        values = [cells[place][column] if place in cells else old for place, old in enumerate(stored[column])]
        frame[head] = _like(frame[head], values, edits.corrections)
    return frame.iloc[sorted(set(range(len(frame))) - {places[row] for row in edits.dropped})]


def _tallied(frame: Any, tally: Tally) -> Any:
    """A DataFrame of votes with a row for each sample, and the majority's label."""
    filled = [
        n
        for n, cells in enumerate(frame.astype(object).where(frame.notna(), None).itertuples(index=False))
        if any(map(cell_text, cells))
    ]
    kept = [head for head in frame.columns if cell_text(head) in tally.rows[0][:-1]]
    voted = [head for head in frame.columns if cell_text(head) in tally.vote_heads]
    typed = {label_of(cell_text(cell)): cell for head in voted for cell in frame[head].dropna().unique().tolist()}
    labels = [typed.get(row[-1], row[-1]) if row[-1] else None for row in tally.rows[1:]]
    return frame.iloc[[filled[row] for row in tally.firsts]][kept].assign(**{tally.label_head: labels})


def _like(old: Any, values: list[Any], corrections: Corrections) -> Any:
    """A pandas column of the old one's type, if that can hold the values, and else of text."""
    new = type(old)(values, index=old.index, dtype=object)
    if old.dtype == "category":
        kept = [name for name in old.cat.categories if corrections.review.merged(cell_text(name)) == cell_text(name)]
        return new.astype(type(old.dtype)(list(dict.fromkeys([*kept, *new.dropna()])), old.cat.ordered))
    if old.dtype.kind in "biuf" and any(isinstance(value, str) for value in values):
        return new.map(cell_text, na_action="ignore")
    return new.astype(old.dtype)
