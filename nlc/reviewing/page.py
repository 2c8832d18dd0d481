"""The page as one text: the template, the style sheet, the script's modules and the run's content."""

import base64
import hashlib
import json
import math
from functools import cache
from importlib import resources
from typing import Any

import jinja2

from nlc.data.decisions import DROP, Catalogue
from nlc.reviewing.lists import Lists
from nlc.reviewing.run import Run

CURVES = ("train/loss", "val/loss", "val/acc")


def page_content(run: Run, lists: Lists, catalogue: Catalogue, most: dict[str, int]) -> dict[str, Any]:
    """What the script reads. `most` has the greatest length of each list by name, and that of any other under ""."""
    shown = [each.items[: most.get(each.name, most[""])] for each in lists.listings]
    samples = [
        lists.samples[name] for name in dict.fromkeys(name for items in shown for item in items for name in item)
    ]
    labels = dict.fromkeys(
        [DROP, *catalogue.classes, *(name for row in samples for name in (row.given, row.suggested))]
    )
    label, position = ({name: n for n, name in enumerate(names)} for names in (labels, (row.id for row in samples)))
    in_test = {row.id: catalogue.places[row.id][0] == "test" for row in samples}
    return {
        "classes": catalogue.classes,
        "labels": list(labels),
        "samples": [
            (row.id, label[row.given], label[row.suggested], round(row.p_wrong, 4), int(in_test[row.id]))
            for row in samples
        ],
        "lists": [
            each._asdict() | {"count": len(each.items), "items": [[position[name] for name in item] for item in items]}
            for each, items in zip(lists.listings, shown, strict=True)
        ],
        "expectedWrong": lists.overview.expected_wrong,
        "examples": list(lists.examples.items()),
        "faults": [(name, fault) for name, fault in lists.faults.items() if name in position],
        "history": [_epoch(row) for row in run.table("metrics")],
    }


def render(run: Run, lists: Lists, title: str, content: dict[str, Any]) -> str:
    """The browser imports the modules from the page itself, so there is no build step and no second file."""
    folder = resources.files(__package__) / "page"
    modules = {
        f"nlc/{file.name}": f"data:text/javascript;base64,{base64.b64encode(file.read_bytes()).decode()}"
        for file in sorted(folder.iterdir(), key=lambda file: file.name)
        if file.name.endswith(".js")
    }
    data = json.dumps(content, separators=(",", ":")).replace("<", "\\u003c")  # so that no name can end its element
    page = _template().render(
        title=title,
        method=run.summary.get("method"),
        skipped=len(run.table("skipped")),
        lists=lists,
        overview=lists.overview,
        sizes={each.name: len(each.items) for each in lists.listings},
        served=content["served"],
        export=content.get("export"),
        imports={"imports": modules},
        data=data,
        nonce=hashlib.sha256(data.encode()).hexdigest(),  # which no name in the data can hold
    )
    return page.encode(errors="backslashreplace").decode()


@cache
def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(str(__package__), "page"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.filters["count"] = "{:,}".format
    return templates.get_template("page.html")


def _epoch(row: dict[str, str]) -> dict[str, object]:
    values = {name: float(row[name]) for name in CURVES if row.get(name)}
    return {"stage": row["stage"], **{name: value for name, value in values.items() if math.isfinite(value)}}
