"""What the columns of a user's table mean, and what its labels say."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from nlc.errors import InputError, require

SPLITS = {
    **dict.fromkeys(("train", "training", ""), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    "trusted": "trusted",
}
HEADS = {
    "label": ("label", "labels", "class", "classname", "category", "given", "target"),
    "split": ("split", "set", "subset", "isvalid"),
    "group": ("group", "groups", "groupid"),
}
FEWEST_MIRRORED = 12  # rows, with fewer of which a column may follow the labels by chance
IS_VALID = {"true": "val", "false": "train"}  # the column of fastai's data sets
MISSING = re.compile(r"NA|N/A|n/a|[Nn]a[Nn]|NULL|null|None|<NA>|-1([.,]0+)?|#[A-Z/0]+[!?]?")


def bare(head: str) -> str:
    """A header's cell, such that `Image ID` is `image_id`."""
    return re.sub(r"[\W_]", "", head).lower()


def headed(header: Sequence[str], key: str, chosen: str | None = None) -> int | None:
    """The column that the user chose as this one, or else the one that has a usual head for it."""
    if chosen:
        found = [n for n, cell in enumerate(header) if cell == chosen] or [
            n for n, cell in enumerate(header) if bare(cell) == bare(chosen)
        ]
        require(found, f"it has no column {chosen!r}, only {listed(header)}")
    else:
        found = [n for n, cell in enumerate(header) if bare(cell) in HEADS.get(key, ())]
    advice = f": name one with the option {key}_column" if key != "split" else ""
    require(len(found) <= 1, f"several columns could be the {key}, {listed(header[n] for n in found)}{advice}")
    return found[0] if found else None


def listed(heads: Iterable[str]) -> str:
    return ", ".join(map(repr, heads))


def split_of(cell: str) -> str:
    split = IS_VALID.get(cell.lower(), cell.lower())
    require(split in SPLITS, f"the split {cell!r} is not train, val, test or trusted")
    return SPLITS[split]


def split_rows(splits: Sequence[str], own_val: bool) -> dict[str, list[int]]:
    """The rows of each split. Without test rows, results are reported on val, which then must choose nothing."""
    val_as = ("val" if own_val else "train") if "test" in splits else "test"
    rows: dict[str, list[int]] = {"train": [], "val": [], "test": [], "trusted": []}
    for row, split in enumerate(splits):
        rows[val_as if split == "val" else split].append(row)
    return rows


def holds_splits(cells: Iterable[str]) -> bool:
    values = {cell.lower() for cell in set(cells)}
    return bool(values & {"train", "training"}) and values <= SPLITS.keys()


def label_of(cell: str) -> str:
    """Empty if the cell stands for no label."""
    if MISSING.fullmatch(cell):
        return ""
    whole = re.fullmatch(r"\d+([.,]\d+([eE]\+\d+)?|[eE]\+\d+)", cell) and float(cell.replace(",", ".")).is_integer()
    return str(int(float(cell.replace(",", ".")))) if whole else cell  # as pandas and NumPy write whole numbers


def one_spelling(labels: Sequence[str]) -> list[str]:
    """Give Cat and cat, or café in both of Unicode's forms, the commoner spelling.

    Single letters keep their case, as classes of characters do.
    """
    commonest: dict[str, str] = {}
    spelt = {}
    for label, _ in Counter(labels).most_common():
        composed = unicodedata.normalize("NFC", label)
        spelt[label] = commonest.setdefault(composed.casefold() if len(composed) > 1 else composed, composed)
    return [spelt[label] for label in labels]


def mirrors(cells: Sequence[str], labels: Sequence[str]) -> bool:
    """Whether a column only spells the labels in another way, as `label_text` does beside `label`."""
    spelling: dict[str, str] = {}
    if any(label and spelling.setdefault(label, cell) != cell for cell, label in zip(cells, labels, strict=True)):
        return False
    enough = sum(map(bool, labels)) >= max(FEWEST_MIRRORED, 2 * len(spelling))
    return enough and len(set(spelling.values())) == len(spelling) > 1


def refuse_several_labels(labels: Iterable[str]) -> None:
    """Cells such as "cat dog" give themselves away by combining few words into many labels."""
    parts = {label: re.findall(r"""[^\s,;|\[\](){}'"]+""", label) for label in set(labels) if label}
    words, alone = {w for each in parts.values() for w in each}, {each[0] for each in parts.values() if len(each) == 1}
    combined = sorted(label for label, each in parts.items() if len(each) > 1 and set(each) <= alone)
    lists = sorted(label for label, each in parts.items() if len(each) > 1 and re.fullmatch(r"\[.*,.*\]", label))
    varied = len(parts) > 3 * len(words) and len({len(each) for each in parts.values()}) > 2
    if lists or varied or (combined and len(parts) > len(words)):
        example = (lists or combined or [max(sorted(parts), key=len)])[0]
        raise InputError(
            f"it has several labels in one cell, such as {example!r}, but a sample has one class here. If each such "
            "cell is a class, set the option exact_labels"
        )
