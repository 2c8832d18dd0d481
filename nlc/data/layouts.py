"""Folders that look like class folders, and are not."""

import re
from collections.abc import Collection
from pathlib import Path

from nlc.data.columns import SPLITS

SPLIT = re.compile(r"(train|test|val)(ing|id|idation)?[\W_]*(\d*|images?|imgs?|set|data)")
IMAGES = {"images", "image", "imgs", "img", "jpegimages"}
TABLE = "name a table of files and their labels instead"


def other_layout(root: Path, tops: Collection[str], nested: Collection[str]) -> str | None:
    """Why the folders that hold images are no classes. `nested` are those that hold further folders of images."""
    images = [top for top in tops if top.lower() in IMAGES]
    splits = [top for top in tops if SPLIT.fullmatch(top.lower())]
    marks = {
        "COCO": ("[Aa]nnotations/*.json", "*/_annotations.coco.json"),
        "YOLO": ("labels/*.txt", "labels/*/*.txt", "*/labels/*.txt"),
        "Pascal VOC": ("[Aa]nnotations/*.xml",),
    }
    for name, patterns in marks.items() if images or splits else ():
        if mark := next((path for pattern in patterns for path in root.glob(pattern)), None):
            return (
                f"it is a {name} data set ({mark.relative_to(root)}), which labels objects, not whole images: {TABLE}"
            )
    if images and all(top in images or top in splits or re.search("mask|label|annot", top.lower()) for top in tops):
        return f"its folder {images[0]} is no class: name that folder if it holds class folders, or {TABLE}"
    # A class can be called "train" too, but then it holds no further folders.
    odd = len(splits) > 1 or any(re.search(r"(?<![a-z])(train|test|val)", top.lower()) for top in nested)
    if odd and not all(top.lower() in SPLITS for top in tops):
        return (
            f"it seems to hold splits, but has the folders {', '.join(tops)}: name splits train, val, test or trusted, "
            f"and put the class folders inside them, or {TABLE}"
        )
    return None
