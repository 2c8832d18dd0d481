"""report.html: the review page as one file that works offline."""

import base64
import hashlib
import heapq
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from PIL import Image

from nlc.data import Images, NoisyData
from nlc.data.cache import Cache
from nlc.data.decisions import Catalogue
from nlc.data.decoding import WORKERS
from nlc.files import write_text
from nlc.reviewing.commands import next_command
from nlc.reviewing.exhibits import Exhibits, jpeg
from nlc.reviewing.lists import Lists
from nlc.reviewing.page import page_content, render
from nlc.reviewing.run import Run

# Limits that keep the file small, however large the data set.
MOST = {"labels": 2_000, "others": 100, "": 250}
MOST_IN_DETAIL = 200  # these get a larger picture, their neighbours, and examples of their classes
LARGE, SMALL = 448, 160
NEIGHBOURS = 3
ANCHORS = 31
DOWNLOAD = "DOWNLOADED_FILE"  # in the command, until the page knows the name


def write_report(folder: Path, summary: dict[str, Any], data: NoisyData) -> None:
    """From the folder's CSV files and config, which must have been written."""
    run = Run(folder, summary)
    test = data.test if (folder / "test_labels.csv").exists() else None
    catalogue = Catalogue(data.classes, data.train, test)
    lists, exhibits = Lists.of(run, catalogue, data.reviews), Exhibits(catalogue)
    content = page_content(run, lists, catalogue, MOST)
    ids = [name for name, *_ in content["samples"]]
    detailed = [lists.samples[name] for name in ids[:MOST_IN_DETAIL]]
    neighbours = exhibits.neighbours([row.id for row in detailed], NEIGHBOURS)
    beside = [
        name for row in detailed for label in (row.given, row.suggested) for name in lists.examples.get(label, ())
    ]
    beside += [name for found in neighbours.values() for name, _ in found]
    sides = dict.fromkeys([*ids, *beside], SMALL) | dict.fromkeys(ids[:MOST_IN_DETAIL], LARGE)
    shown = _shown(exhibits, sides, data).items()
    content |= {
        "served": False,
        "pictures": any("picture" in exhibit for _, exhibit in shown),
        "exhibits": [(name, exhibit) for name, exhibit in shown if exhibit],
        "neighbours": list(neighbours.items()),
        "contents": list(catalogue.contents(ids).values()),
        "anchors": _anchors(catalogue),
        "decisions": data.reviews.rows() + data.reviews.gone,
        "command": next_command(run, f"~/Downloads/{DOWNLOAD}").split(DOWNLOAD),
    }
    write_text(folder / "report.html", render(run, lists, data.title, content))


def _shown(exhibits: Exhibits, sides: dict[str, int], data: NoisyData) -> dict[str, dict[str, object]]:
    """Where the features of image files are cached, so are their pictures."""
    files = isinstance(data, Images)
    cache = Cache(data.cache / "pictures") if files and data.form.encoder else None
    contents = exhibits.catalogue.contents(sides) if cache else {}
    keys = {name: hashlib.sha256(f"{content} {sides[name]}".encode()).digest() for name, content in contents.items()}
    known = cache.get(keys.values()) if cache else {}
    shown: dict[str, object] = {name: known[key] for name, key in keys.items() if key in known}
    missing = [name for name in sides if name not in shown]
    with ThreadPoolExecutor(WORKERS if files else 1) as pool:  # a user's Dataset may not bear more
        shown |= zip(missing, pool.map(lambda name: _packed(exhibits.show(name, sides[name])), missing), strict=True)
    if cache:
        cache.put((keys[name], picture) for name in missing if isinstance(picture := shown[name], bytes))
    return {name: _embedded(shown[name]) for name in sides}


def _packed(exhibit: object) -> object:
    """A picture as JPEG. A tiny one is shown enlarged, with its flaws."""
    return jpeg(exhibit, 92 if max(exhibit.size) < SMALL else 70) if isinstance(exhibit, Image.Image) else exhibit


def _embedded(exhibit: object) -> dict[str, object]:
    if not isinstance(exhibit, bytes):
        return {"value": exhibit} if exhibit else {}
    return {"picture": f"data:image/jpeg;base64,{base64.b64encode(exhibit).decode()}"}


def _anchors(catalogue: Catalogue) -> list[str]:
    """A few samples by which a browser knows the data set again, also once others were added, dropped or relabelled."""
    training = (name for name, (split, _) in catalogue.places.items() if split == "train")
    contents = catalogue.contents(heapq.nsmallest(ANCHORS, training, key=lambda name: zlib.crc32(name.encode())))
    marks = (ascii((content, catalogue.given(name))) for name, content in contents.items())
    return [hashlib.sha256(mark.encode()).hexdigest()[:16] for mark in marks]
