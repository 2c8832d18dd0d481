"""report.html: one file that works offline, in which the reader reviews the suspects."""

import base64
import hashlib
import io
import json
import math
from collections.abc import Sequence
from importlib import resources
from string import Template
from typing import Any

import torch
from PIL import Image

from nlc.data import NoisyData
from nlc.noise.verdict import Verdict
from nlc.outputs.findings import Card, Finding

# Limits that keep the page small and quick, however large the data set.
MOST_SUSPECTS = 2_000
MOST_CLASSES = 20
THUMBNAIL = 128


def report_page(
    verdict: Verdict,
    data: NoisyData,
    history: list[dict[str, Any]],
    summary: dict[str, Any],
    findings: Sequence[Finding] = (),
) -> str:
    suspects = _gallery("Wrong labels", "labels.csv", int(verdict.flagged.sum()), _suspects(verdict, data))
    others = [_gallery(found.title, f"{found.name}.csv", found.count, found.cards) for found in findings]
    content = {
        "key": hashlib.sha256(repr(data.fingerprint()).encode()).hexdigest()[:16],  # where the browser keeps decisions
        "classes": data.classes,
        "total": len(verdict.ids),
        "flagged": int(verdict.flagged.sum()),
        "facts": _facts(data, summary),
        "worst": _worst_classes(verdict),
        "history": [{k: v for k, v in row.items() if isinstance(v, str) or math.isfinite(v)} for row in history],
        "galleries": [suspects, *others],
        "reviewed": [row[:2] for row in data.reviews.rows()],
    }
    folder = resources.files(__package__) / "page"
    page, style, script = (folder.joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js"))
    # With no "<" in it, no name can end the script element that holds the data.
    return Template(page).substitute(style=style, script=script, data=json.dumps(content).replace("<", "\\u003c"))


def _facts(data: NoisyData, summary: dict[str, Any]) -> list[str]:
    facts = [f"{summary['method']} on {data.title}"]
    if data.decisions:
        facts.append(f"{len(data.decisions):,} reviewed earlier")
    if skipped := data.skipped():
        facts.append(f"{len(skipped):,} could not be used: see skipped.csv")
    return facts


def _worst_classes(verdict: Verdict) -> list[dict[str, Any]]:
    """The given labels with most flags, in class order, each with its row of the matrix among them."""
    count = len(verdict.transition)
    sizes, flags = (torch.bincount(given, minlength=count) for given in (verdict.given, verdict.given[verdict.flagged]))
    labels = flags.argsort(descending=True, stable=True)[:MOST_CLASSES].sort().values
    rows = verdict.transition[labels][:, labels].tolist()
    return [
        {"label": label, "samples": int(sizes[label]), "flagged": int(flags[label]), "shares": row}
        for label, row in zip(labels.tolist(), rows, strict=True)
    ]


def _suspects(verdict: Verdict, data: NoisyData) -> list[Card]:
    rows = verdict.flagged_first()[:MOST_SUSPECTS]
    columns = (
        column.tolist() for column in (rows, verdict.given[rows], verdict.suggested[rows], verdict.p_wrong[rows])
    )
    return [
        Card(str(data.train.name(row)), data.train.x, row, given, suggested, f"{p_wrong:.0%} wrong")
        for row, given, suggested, p_wrong in zip(*columns, strict=True)
    ]


def _gallery(title: str, file: str, count: int, cards: list[Card]) -> dict[str, Any]:
    images = {}
    for inputs in {card.inputs for card in cards}:
        for rows in torch.tensor([card.row for card in cards if card.inputs is inputs]).split(100):
            for row, picture in zip(rows.tolist(), inputs.pictures(rows), strict=True):
                images[inputs, row] = picture and _thumbnail(picture)
    shown = [
        {"id": name, "given": given, "suggested": suggested, "reason": reason, "image": images[inputs, row]}
        for name, inputs, row, given, suggested, reason in cards
    ]
    return {"title": f"{title}: {count:,}", "file": file, "whole": len(cards) >= count, "cards": shown}


def _thumbnail(picture: Image.Image) -> str:
    picture.thumbnail((THUMBNAIL, THUMBNAIL))
    picture.convert("RGB").save(encoded := io.BytesIO(), "JPEG", quality=90)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
