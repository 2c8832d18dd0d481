"""Run folders with verdicts of our choosing, and a browser to open them in."""

import json
import os
import shutil
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from nlc.data.decisions import read_decisions
from nlc.outputs.report import write_report
from nlc.serving.desk import Desk
from nlc.serving.server import listen
from nlc.tables import write_rows
from nlc.training.checkpoints import describe

AXE = Path(sys.prefix, "node_modules/axe-core/axe.min.js")  # the Makefile installs it
LABELS = ["id", "given", "suggested", "p_wrong", "flagged"]
CLASSES = ("cat", "dog", "owl")
expect.set_options(timeout=30_000)


def photos(root="set", seed=0, classes=CLASSES, count=6):
    """Files that all differ, under the same names in each class."""
    rng = np.random.default_rng(seed)
    for name in classes:
        Path(root, name).mkdir(parents=True, exist_ok=True)
        for n in range(count):
            Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype=np.uint8)).save(f"{root}/{name}/{n}.png")


def run_folder(folder, data, suspects, **tables):
    """A run that flags these ids with 0.9 and their suggestions, and has 0.1 of doubt in each other label."""
    (folder := Path(folder)).mkdir()
    given = {str(data.train.name(row)): data.classes[label] for row, label in enumerate(data.given.tolist())}
    flagged = [(name, given.pop(name), label, 0.9, True) for name, label in suspects.items() if name in given]
    others = [(name, label, label, 0.1, False) for name, label in given.items()]
    for name, (header, *rows) in {"labels": [LABELS, *flagged, *others], **tables}.items():
        write_rows(folder / f"{name}.csv", header, rows)
    config = {"model": {"class_path": "nlc.Baseline"}, "data": describe(data), "seed_everything": 0}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    (folder / "summary.json").write_text(json.dumps({"method": "Baseline"}))
    write_report(folder, {"method": "Baseline"}, data)
    return folder


def report_address(folder):
    return Path(folder, "report.html").absolute().as_uri()


@contextmanager
def serving(folder, **options):
    server, address = listen(Desk(folder, **options))
    thread = threading.Thread(target=server.serve_forever, args=[0.01])
    thread.start()
    try:
        yield address
    finally:
        server.shutdown()
        thread.join()


@contextmanager
def chromium():
    if not (program := os.environ.get("CHROMIUM") or shutil.which("chromium")):
        pytest.skip("needs chromium on PATH, or named by CHROMIUM")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield browser


def decisions_in(path):
    return {row.id: row.label for row in read_decisions(path)} if Path(path).exists() else {}


def download(page):
    with page.expect_download() as started:
        page.click("#download")
    started.value.save_as(path := Path("Downloads", started.value.suggested_filename))
    return path


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def shown(page):
    """The ids of the samples that a decision would be about."""
    return page.eval_on_selector_all("#members [data-zoom]", "nodes => nodes.map(node => node.dataset.zoom)")
