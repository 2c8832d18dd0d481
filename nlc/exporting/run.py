"""From a run and its decisions to the corrected data set."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from nlc.data import Arrays, FromDataset, Images, NoisyData, Table
from nlc.data.contents import Content, why_no_export
from nlc.data.decisions import DROP, Decision, read_decisions, write_decisions
from nlc.data.location import Location
from nlc.errors import reading, require
from nlc.exporting.arrays import ArrayForm
from nlc.exporting.corrections import Change, Corrections, Matcher, suggestions_above
from nlc.exporting.draft import check_free, drafting
from nlc.exporting.folders import ClassFolders
from nlc.exporting.form import Form
from nlc.exporting.own import OwnForm
from nlc.exporting.tables import ImageTable, SampleTable
from nlc.reviewing.run import Run
from nlc.tables import JSON, PARQUET, SHEETS, write_rows

FILE_TYPES = (".csv", ".tsv", ".npz", *JSON, *PARQUET, *SHEETS)
WHOLE = {"review": None, "classes": None, "encoder": None}  # options under which data is read as it lies


@dataclass(frozen=True)
class Export:
    """A corrected data set."""

    data: Any  # the path to audit or train on, or a new object for data that was in memory
    changes: list[dict[str, Any]]
    unapplied: list[Decision]
    images: Path | None = None  # for the option of that name, if the source needed it
    changes_file: Path | None = None

    def __repr__(self) -> str:
        counts = Counter((change["label"] == DROP, change["reason"]) for change in self.changes)
        parts = [
            f"{count:,} {'dropped' if dropped else 'relabelled'} by {reason}"
            for (dropped, reason), count in sorted(counts.items())
        ]
        parts += [f"{len(self.unapplied):,} not applied"] * bool(self.unapplied)
        return ", ".join(parts) or "Nothing changed"


def export(
    run: str | Path,
    dest: str | Path,
    *,
    above: float | None = None,
    review: str | Path | None = None,
    link: bool = False,
    data: str | Path | None = None,
    images: str | Path | None = None,
) -> Export:
    """Write the data of a run with its corrections, in the form in which it came.

    Args:
        run: The folder of an audit or a fit.
        dest: A new folder.
        above: Also apply the suggestions for training samples whose probability is above this.
        review: A file of decisions. By default the run's review.csv, or else the one that it was started with.
        link: Link the image files instead of copying them.
        data: Where the run's data is, if it has moved or was in memory.
        images: Where the images of its table are, if they have moved.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> flowers = load_iris(as_frame=True).frame
        >>> flowers.loc[7, "target"] = 2
        >>> flowers.to_csv("iris.csv", index=False)
        >>> result = nlc.audit("iris.csv", out="runs/iris")
        >>> nlc.export("runs/iris", "cleaned", above=0.5).changes[0]
        {'id': '7', 'given': '2', 'label': '0', 'reason': 'suggestion', ...}
    """
    first = Run.finished(Path(run).expanduser().absolute(), Path(data).expanduser().absolute() if data else None)
    review = review or review_of_run(first.folder, first.data_options.get("review"))
    require(not images or first.data_name == "nlc.Images", f"{run} is not a run on image files, so it takes no images")
    source = first.data("call apply() on the audit's result", **WHOLE, **({"images": images} if images else {}))
    newest = first if above is None else first.newest()
    then = [Content(**row) for row in newest.table("contents")]
    labels = [] if above is None else newest.table("labels")
    return apply(source, dest, review=review, above=above, link=link, labels=labels, then=then)


def reopened(data: NoisyData) -> NoisyData:
    """The same data, to be read again as it is now."""
    require(not (cause := why_no_export(data)), cause)
    options: dict[str, Any] = dict(data.hparams) | WHOLE
    if isinstance(data, Images | Table):
        options |= {"path": data.location}
    elif isinstance(data, Arrays | FromDataset):
        options |= {"arrays": data.arrays} if isinstance(data, Arrays) else {"own": data.own}
    return type(data)(**options)


def review_of_run(folder: Path | None, earlier: str | Path | None) -> str | Path | None:
    """A run's own review.csv starts from the decisions that the run was given."""
    return folder / "review.csv" if folder and (folder / "review.csv").exists() else earlier


def apply(
    data: NoisyData,
    dest: str | Path | None,
    *,
    review: str | Path | None,
    above: float | None,
    link: bool,
    labels: Iterable[Mapping[str, Any]],
    then: Sequence[Content],
) -> Export:
    """`data` has not been read yet, `labels` are the rows of labels.csv, and `then` those of contents.csv."""
    require(not (cause := why_no_export(data)), cause)
    location = data.location if isinstance(data, Images | Table) else None
    if location and location.dataset is not None and not dest:
        options: dict[str, Any] = {"review": review, "above": above, "link": False, "labels": labels, "then": then}
        return _through_cache(location, partial(apply, data, **options))
    in_memory = not data.hparams.get("path")
    require(dest or in_memory, f"name a new folder for the corrected copy of {data.title}")
    returned = in_memory and not isinstance(data, FromDataset)
    require(not (dest and returned), "data that was in memory is returned, so it takes no folder")
    require(above is None or 0 <= above < 1, f"above is a probability from 0 to below 1, not {above}")
    require(review or above is not None, "nothing was reviewed: name a review file, or apply suggestions with above")
    suggested = {} if above is None else suggestions_above(labels, above)
    require(then or not suggested, "the run did not record its samples, which suggestions need: run it again")
    dest = Path(dest).expanduser() if dest else None
    if dest:
        require(dest.suffix.lower() not in FILE_TYPES, f"an export is a folder, with a list of changes: not {dest}")
        check_free(dest)
    stamp, form = _stamp(data), form_of(data)
    corrections = _corrections(Matcher(then, form.catalogue, form.named), review, suggested)
    if not dest:
        return _result(form.corrected(corrections), corrections)
    for folder in form.folders:
        require(not dest.resolve().is_relative_to(folder.resolve()), f"{dest} is inside the source, {folder}")
    with drafting(dest, link) as draft:
        path, images = form.write(corrections, draft)
        require(_stamp(data) == stamp, f"{data.title} changed during the export: try again")
        write_rows(listed := draft.unused("changes.csv"), Change._fields, corrections.changes.values())
        if corrections.unapplied:
            write_decisions(draft.unused("unapplied.csv"), corrections.unapplied)
    return replace(_result(dest / path, corrections), images=images and dest / images, changes_file=dest / listed.name)


def _through_cache(location: Location, write: Callable[[Path], Export]) -> Export:
    """A Hugging Face data set maps its rows from files, so the corrected one needs some."""
    done: list[Export] = []
    folder = location.keep(lambda draft: done.append(write(draft)))
    return replace(done[0], data=location.loaded(folder), changes_file=None)


def form_of(data: NoisyData) -> Form:
    if isinstance(data, FromDataset):
        return OwnForm(data)
    if isinstance(data, Images):
        listing = data.listing()
        return ImageTable(data, listing) if listing.body else ClassFolders(listing)
    assert isinstance(data, Table | Arrays)
    return SampleTable(data) if isinstance(data, Table) else ArrayForm(data)


def _corrections(matcher: Matcher, review: str | Path | None, suggested: Mapping[Decision, float]) -> Corrections:
    if not review:
        return matcher.corrections([], suggested)
    with reading(path := Path(review).expanduser(), "a CSV file of decisions"):
        return matcher.corrections(read_decisions(path), suggested)


def _stamp(data: NoisyData) -> tuple[int, int] | None:
    path = data.hparams.get("path")
    return (path.stat().st_size, path.stat().st_mtime_ns) if isinstance(path, Path) and path.is_file() else None


def _result(data: Any, corrections: Corrections) -> Export:
    if unapplied := corrections.unapplied:
        warnings.warn(
            f"{len(unapplied):,} decisions were not applied, such as that on {unapplied[0].id}: their samples have "
            "changed, gone, or moved among equal ones.",
            stacklevel=1,
        )
    return Export(data, [change._asdict() for change in corrections.changes.values()], unapplied)
