"""report.html in headless Chromium, and the review that comes out of it."""

import os
import shutil
from pathlib import Path

import pytest
import torch
from playwright.sync_api import sync_playwright

import nlc
from nlc.noise.verdict import Verdict
from nlc.outputs.report import report_page
from tests.helpers import blobs, cli, rows
from tests.test_images import picture

pytestmark = pytest.mark.xdist_group("browser")

MARKUP = "<img src=x onerror=alert(1)>"
COLOURS = {"=red": "red", MARKUP: "green", 'blue, "deep" é': "blue"}
RED, GREEN, BLUE = COLOURS


@pytest.fixture
def page():
    if not (browser := os.environ.get("CHROMIUM") or shutil.which("chromium")):
        pytest.skip("needs chromium on PATH, or named by CHROMIUM")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser).new_page()
        page.set_default_timeout(20_000)
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on(
            "request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or faults.append(request)
        )
        yield page
        assert not faults


def visit(page, path):
    page.goto(Path(path).absolute().as_uri())


def test_a_review_by_keyboard_survives_a_reload_and_is_read_back(page):
    for name, colour in COLOURS.items():
        for n in range(30):
            picture(f"set/{name}/{n}.png", colour)
    for n in range(5):
        picture(f"set/{RED}/odd{n}.png", "green" if n < 4 else "blue")
    command = "fit", "--model=Forward", "--data=Images", "--data.path=set", "--model.batch_size=16"
    matrix = "--model.transition=[[0.9,0.05,0.05],[0.05,0.9,0.05],[0.05,0.05,0.9]]"
    cli(*command, matrix, "--out=run")
    visit(page, "run/report.html")
    assert page.inner_text("h1") == "5 of 95 labels look wrong (5.3%)"
    assert page.locator("#classes th").all_inner_texts() == ["Label", RED, MARKUP, BLUE]
    assert page.eval_on_selector_all(".card img", "images => images.map(image => image.naturalWidth)") == [10] * 5

    page.select_option("#suggested", label=GREEN)
    ids = page.locator(".card .note").all_inner_texts()
    assert sorted(ids) == [f"{RED}/odd{n}.png" for n in range(4)]
    page.locator(".card").first.focus()
    for key in ("d", "ArrowLeft", "u", "a", "k", "o"):
        page.keyboard.press(key)
    page.keyboard.type("no such class\n")
    page.fill("#choice", BLUE)
    page.keyboard.press("Enter")
    page.keyboard.press("d")

    page.reload()
    page.select_option("#suggested", label=GREEN)
    assert page.locator(".decision").all_inner_texts() == [f"now: {GREEN}", f"kept: {RED}", f"now: {BLUE}", "dropped"]
    with page.expect_download() as download:
        page.click("#download")
    download.value.save_as("review.csv")
    assert '"=' not in Path("review.csv").read_text()

    cli(*command, matrix, "--data.review=review.csv", "--out=again")
    after = {row["id"].removeprefix("'"): row for row in rows("again/labels.csv")}
    assert [after[name]["given"] for name in ids[:3]] == [GREEN, f"'{RED}", BLUE]
    assert {(after[name]["flagged"], after[name]["p_wrong"]) for name in ids[:3]} == {("False", "0.0")}
    assert ids[3] not in after
    visit(page, "again/report.html")
    assert page.inner_text("#download") == "Download decisions (4)"
    assert page.locator(".card .note").all_inner_texts() == [f"{RED}/odd4.png"]


def test_the_page_of_a_million_samples_stays_small(page):
    size, classes = 1_000_000, 1_000
    given = torch.arange(size) % classes
    data = nlc.Arrays(
        arrays={"x": torch.zeros(size, 1), "y": given, "classes": ["</script>", *map(str, range(1, classes))]}
    )
    data.setup("fit")
    verdict = Verdict(torch.arange(size), given, given.roll(1), torch.linspace(0.6, 1, size), torch.eye(classes))
    Path("report.html").write_text(report_page(verdict, data, [], {"method": "Forward"}))
    assert Path("report.html").stat().st_size < 300_000
    visit(page, "report.html")
    assert page.inner_text("h1").startswith("1,000,000 of 1,000,000")
    assert page.locator(".card").count() == 60
    page.locator(".card").last.press("ArrowRight")
    assert page.locator(".card").count() == 120


def test_the_other_findings_of_an_audit_are_reviewed_in_the_same_gallery(page):
    arrays = blobs(600, shape=(32,))
    arrays["x_test"][0] = arrays["x_train"][3]
    nlc.audit(arrays, out="run")
    visit(page, "run/report.html")
    page.click("text=Near-duplicates that differ in label or split: 1 >> nth=0")
    assert page.locator(".card .note").all_inner_texts() == ["3", "test:0"]
    page.locator(".card").last.press("d")
    with page.expect_download() as download:
        page.click("#download")
    download.value.save_as("review.csv")
    again = nlc.audit(arrays, review="review.csv")
    assert (again.duplicates, len(again.test_labels)) == ([], len(arrays["y_test"]) - 1)
