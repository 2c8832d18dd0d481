"""The review page in real browsers: as report.html, and as `nlc review` serves it."""

import os
import shlex
import shutil
import socket
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import nlc
from nlc.data.samples import Inputs
from tests.helpers import blobs, cli, rows
from tests.pages import (
    AXE,
    LABELS,
    chromium,
    decisions_in,
    download,
    photos,
    press,
    report_address,
    run_folder,
    serving,
    shown,
)

pytestmark = pytest.mark.xdist_group("browser")

SUSPECTS = {"cat/0.png": "dog", "cat/1.png": "dog", "cat/2.png": "owl", "dog/0.png": "cat", "owl/0.png": ""}
PAIRS = [["id", "other_id"], ["cat/0.png", "dog/5.png"], ["cat/4.png", "dog/4.png"], ["dog/4.png", "owl/4.png"]]
FINDINGS = {
    "duplicates": PAIRS,
    "strays": [["id"], ["owl/5.png"]],
    "groups": [["group", "id"], [0, "cat/0.png"], [0, "cat/1.png"], [0, "cat/3.png"]],
    "merges": [["class", "other_class"], ["cat", "dog"]],
    "metrics": [["epoch", "stage", "train/loss"], [1, "train", 1.0], [2, "train", "nan"], [3, "train", 0.5]],
}
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
in_both_forms = pytest.mark.parametrize("served", [False, True], ids=["file", "served"])


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def servers():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def tab(browser, servers):
    """Opens tabs that share their storage. None may raise, show an alert, or ask another host for anything."""
    context, faults = browser.new_context(), []
    context.set_default_timeout(30_000)
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("dialog", lambda box: box.accept() if box.type == "beforeunload" else faults.append(box.message))
    local = "file:", "data:", "blob:", "http://127.0.0.1:"
    context.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))

    def open_tab(address):
        page = context.new_page()
        page.goto(address)
        return page

    open_tab.context = context
    yield open_tab
    context.close()
    assert not faults


@pytest.fixture
def served():
    return False


@pytest.fixture
def visit(tab, servers, served):
    return lambda folder: tab(servers.enter_context(serving(folder)) if served else report_address(folder))


@pytest.fixture
def run():
    photos()
    return run_folder("run", nlc.Images("set"), SUSPECTS, **FINDINGS)


@pytest.fixture
def page(visit, run):
    return visit(run)


def saved(page, folder="run"):
    """The decisions, as the next run would get them."""
    if page.url.startswith("file:"):
        return decisions_in(download(page))
    expect(page.locator("#saved")).not_to_have_text("Saving…")
    return decisions_in(f"{folder}/review.csv")


def vectors(size, classes=3, suspects=None):
    np.savez("set.npz", x_train=np.arange(size * 2.0).reshape(-1, 2), y_train=np.arange(size) % classes)
    flagged = {str(row): str((row + 1) % classes) for row in range(suspects or size // 2)}
    return run_folder("run", nlc.Arrays("set.npz"), flagged)


# No decision is lost or mixed up.


@in_both_forms
def test_each_key_decides_once_before_any_click(page):
    press(page, "a", "k", "o")
    page.keyboard.type("DO\n")
    for _ in range(5):
        page.keyboard.down("d")  # held, so all but the first are repeats
    page.keyboard.up("d")
    assert saved(page) == {"cat/0.png": "dog", "cat/1.png": "cat", "cat/2.png": "dog", "dog/0.png": ""}
    assert page.inner_text("#status p").startswith("4 of 5 decided. About 2 wrong labels remain")  # 0.9 + 13 × 0.1


def test_the_mouse_does_the_same_and_a_double_click_decides_once(page):
    page.dblclick("#accept")
    page.click("#keep")
    page.click("#other")
    page.click("#matches >> text=dog")
    page.click(".tile:last-child button")
    page.click("#drop")
    assert saved(page) == {"cat/0.png": "dog", "cat/1.png": "cat", "cat/2.png": "dog", "owl/0.png": ""}


@in_both_forms
def test_undo_takes_back_the_last_decision_wherever_one_is(page):
    press(page, "a", "ArrowLeft", "d", "k", "ArrowRight", "ArrowRight", "u")
    assert (shown(page), saved(page)) == (["cat/1.png"], {"cat/0.png": ""})
    page.select_option("#list", "strays")
    page.reload()
    page.click("#undo")
    assert (shown(page), saved(page)) == (["cat/0.png"], {"cat/0.png": "dog"})
    press(page, "c")
    assert saved(page) == {}


def test_a_faulty_image_is_named_and_dropped(page, visit):
    faulty = visit(run_folder("other", nlc.Images("set"), SUSPECTS, faults=[["id", "fault"], ["owl/3.png", "blurred"]]))
    faulty.get_by_text("1 image has a fault").click()
    expect(faulty.locator("#question")).to_have_text("Labelled “owl”, but is blurred")
    press(faulty, "a")
    assert saved(faulty) == {"owl/3.png": ""}


def test_two_data_sets_with_the_same_names_keep_their_own_decisions(page, visit):
    press(page, "a")
    shutil.rmtree("set")
    photos(seed=1)
    other = visit(run_folder("other", nlc.Images("set"), SUSPECTS))
    press(other, "ArrowRight", "d")
    page.reload()
    assert (saved(page), saved(other)) == ({"cat/0.png": "dog"}, {"cat/1.png": ""})


def test_decisions_that_were_never_downloaded_outlast_the_run(page, visit):
    press(page, "a", "d")
    expect(page.locator("#saved")).to_have_text("2 not yet downloaded")
    page.close()
    Path("set").rename("moved")
    photos("moved", seed=1, classes=["yak"], count=2)
    again = visit(run_folder("again", nlc.Images("moved"), {"cat/0.png": "owl", "dog/1.png": "cat"}))
    assert shown(again) == ["dog/1.png"]
    assert saved(again) == {"cat/0.png": "dog", "cat/1.png": ""}
    expect(again.locator("#saved")).to_have_text("All downloaded")


def test_a_download_that_was_edited_has_the_last_word(page, visit):
    press(page, "a", "d")
    file = download(page)
    file.write_text(file.read_text("utf-8").replace('"dog"', '"owl"'), "utf-8")
    again = visit(run_folder("again", nlc.Images("set", review=file), {"dog/0.png": "cat"}))
    press(again, "k")
    assert saved(again) == {"cat/0.png": "owl", "cat/1.png": "", "dog/0.png": "dog"}


@pytest.mark.parametrize(("key", "label"), [("a", "dog"), ("k", "dog"), ("o", "owl")])
def test_a_dropped_sample_stays_dropped_when_its_pair_is_decided(page, key, label):
    press(page, "d")
    page.click("text=3 pairs of duplicates")
    page.click(".tile button")
    press(page, key)
    if key == "o":
        page.keyboard.type("owl\n")
    assert saved(page) == {"cat/0.png": "", "dog/5.png": label}


def test_duplicates_lie_side_by_side_and_are_decided_together(page):
    page.select_option("#list", "duplicates")
    left, right = (image.bounding_box() for image in page.locator("#members img").all())
    assert left["y"] == right["y"]
    assert left["x"] + left["width"] <= right["x"]
    press(page, "a")
    assert saved(page) == {"cat/0.png": "", "dog/5.png": "dog"}
    press(page, "ArrowLeft", "1", "ArrowLeft")
    expect(page.locator("#reason")).to_contain_text("Accept keeps the right one, as “dog”")
    press(page, "k", "2")  # a change of mind on the same pair holds
    assert saved(page) == {"cat/0.png": "cat", "dog/5.png": "dog", "cat/4.png": "", "dog/4.png": "dog"}


def test_a_group_and_a_selection_take_one_decision_and_one_undo(page):
    page.select_option("#list", "groups")
    press(page, "a")
    group = {"cat/0.png": "dog", "cat/1.png": "dog", "cat/3.png": "dog"}
    assert saved(page) == group
    page.select_option("#list", "labels")
    press(page, "s", "k")
    assert saved(page) == group | {"cat/2.png": "cat", "dog/0.png": "dog", "owl/0.png": "owl"}
    press(page, "u", "x", "Shift+ArrowRight")
    page.click(".tile:last-child input")
    assert shown(page) == ["cat/2.png", "dog/0.png", "owl/0.png"]
    page.click("#accept")
    assert saved(page) == group | {"cat/2.png": "owl", "dog/0.png": "cat", "owl/0.png": ""}


def test_a_browser_that_refuses_storage_says_so(tab, run):
    tab.context.add_init_script("Storage.prototype.setItem = () => { throw new Error('refused'); };")
    page = tab(report_address(run))
    expect(page.locator("#warning")).to_be_in_viewport()
    assert "does not store your decisions" in page.inner_text("#warning")
    press(page, "a")
    assert saved(page) == {"cat/0.png": "dog"}


@in_both_forms
def test_two_tabs_do_not_overwrite_each_other(page, tab):
    other = tab(page.url)
    press(page, "a")
    press(other, "ArrowRight", "d")
    expect(page.locator("#progress")).to_have_text("2 of 5 decided.")
    expect(other.locator("#progress")).to_have_text("2 of 5 decided.")
    press(other, "u", "ArrowLeft", "k")
    expect(page.locator(".tile").first).to_contain_text("kept")
    press(page, "u")  # its decision has since been replaced
    assert saved(page) == {"cat/0.png": "cat"}


@pytest.mark.parametrize("served", [True])
def test_decisions_wait_in_the_page_while_they_cannot_be_saved(page):
    page.route("**/decisions", lambda route: route.abort())
    press(page, "a", "d")
    expect(page.locator("#warning")).to_contain_text("Decisions are not being saved")
    page.reload()
    assert decisions_in(download(page)) == {"cat/0.png": "dog", "cat/1.png": ""}
    page.unroute("**/decisions")
    expect(page.locator("#saved")).to_have_text("Saved in review.csv")
    assert saved(page) == {"cat/0.png": "dog", "cat/1.png": ""}


def test_a_key_decides_nothing_that_is_out_of_sight(page):
    page.set_viewport_size({"width": 400, "height": 600})
    page.locator("#classes").scroll_into_view_if_needed()
    press(page, "d", "a")
    assert saved(page) == {"cat/0.png": "dog"}


# One always knows where one is.


@in_both_forms
def test_a_reload_keeps_the_place_and_the_undecided_have_a_view(visit):
    page = visit(vectors(200))
    press(page, *"a" * 30, "]", "ArrowRight")
    page.reload()
    assert (shown(page), page.inner_text("#progress")) == (["49"], "30 of 100 decided.")
    press(page, "n", "k")
    page.reload()
    assert (shown(page), page.inner_text("#shown")) == (["31"], "1–48 of 69")


def test_the_matrix_the_findings_and_the_menus_are_one_filter(page):
    def state():
        menus = [page.inner_text(f"#{name} option:checked") for name in ("list", "given", "suggested")]
        return *menus, page.locator(".tile").count()

    assert page.inner_text("h1") == "5 of 18 labels look wrong (27.8%)"
    assert "2 labelled “cat” look like “dog”" in page.inner_text("#findings")
    page.click("text=1 sample fits no class")
    assert state() == ("Fit no class (1)", "any", "any", 1)
    for cell in page.locator("#matrix button").all():
        cell.click()
        pair = [cell.get_attribute(f"data-{key}") for key in ("given", "suggested")]
        assert state() == ("Wrong labels (5)", *pair, int(cell.inner_text()))
    assert page.locator("#matrix button").all_inner_texts() == ["2", "1", "1"]
    page.select_option("#suggested", label="any")
    page.select_option("#given", label="cat")
    assert state() == ("Wrong labels (5)", "cat", "any", 3)


# Deciding is easy.


@in_both_forms
def test_a_wide_photo_is_shown_whole_and_can_be_zoomed(visit, served):
    photos()
    Image.new("RGB", (1600, 400)).save("set/cat/0.png")
    page = visit(run_folder("run", nlc.Images("set"), SUSPECTS))
    size = "image => image.decode().then(() => [image.naturalWidth, image.naturalHeight])"
    width, height = page.eval_on_selector("#members img", size)
    assert (width / height, width > 400) == (4, True)
    expect(page.locator("#members img")).to_have_css("object-fit", "contain")
    press(page, "z")
    assert page.eval_on_selector("#zoom img", size)[0] == (1600 if served else width)
    before = page.locator("#zoom img").bounding_box()["width"]
    press(page, "+", "a", "Escape")
    page.click("#members img")
    page.click("#zoom img")
    assert page.locator("#zoom img").bounding_box()["width"] == pytest.approx(2 * before, rel=0.05)
    assert page.inner_text("#progress") == "0 of 5 decided."


@in_both_forms
def test_a_table_row_has_examples_and_neighbours_beside_it(visit):
    page = visit(vectors(60, suspects=1))
    expect(page.locator("#members .field")).to_have_text(["column 00.0", "column 11.0"])
    expect(page.locator("#context h3")).to_have_text(["Typical “0”", "Typical “1”", "Most similar, with their labels"])
    beside = page.eval_on_selector_all("#context [data-zoom]", "nodes => nodes.map(node => +node.dataset.zoom)")
    assert ([row % 3 for row in beside[:6]], beside[6:9]) == ([0, 0, 0, 1, 1, 1], [1, 2, 3])


@in_both_forms
def test_a_text_is_shown_as_text(visit, monkeypatch):
    monkeypatch.setattr(Inputs, "show", lambda _, row, side: f"<b>Headline</b> {row}")
    expect(visit(vectors(6)).locator("#members .exhibit")).to_have_text("<b>Headline</b> 0")


@in_both_forms
def test_a_class_is_made_in_sight_of_the_sample_and_two_are_merged(page):
    press(page, "o")
    page.keyboard.type("Red fox\n")  # Enter alone would turn each typing mistake into a class
    image, picker = (page.locator(name).bounding_box() for name in ("#members img", "#picker"))
    assert 0 < image["y"] < image["y"] + image["height"] <= picker["y"]
    press(page, "ArrowDown", "Enter")
    page.click("text=Merge them")
    page.click("#merge-form .first")
    assert page.inner_text("#progress") == "3 of 5 decided."
    saved(page)
    data = nlc.Images("set", review=next(Path().rglob("review*.csv")))
    assert dict(zip(data.classes, data.given.bincount().tolist(), strict=True)) == {"dog": 11, "owl": 6, "Red fox": 1}
    press(page, "m")
    page.click("text=Part them")
    assert page.inner_text("#progress") == "1 of 5 decided."


@in_both_forms
def test_names_stay_text(visit):
    names = "=red", "<img src=x onerror=alert(1)>", '<!--<script> "é", {{ 7 * 7 }}'
    photos(classes=names)
    odd = os.fsdecode(b"=red/caf\xe9 #1 & 100%.png")
    Path("set/=red/0.png").rename(f"set/{odd}")
    page = visit(run_folder("run", nlc.Images("set"), {odd: names[1], f"{names[1]}/0.png": names[2]}))
    assert sorted(page.locator("#matrix [scope=row]").all_inner_texts()) == sorted(names)
    assert page.eval_on_selector("#members img", "image => image.decode().then(() => image.naturalWidth)") == 8
    press(page, "a", "a")
    saved(page)
    file = next(Path().rglob("review*.csv"))
    assert not [cell for row in rows(file) for cell in row.values() if cell.startswith("=")]
    data = nlc.Images("set", review=file)
    assert sorted(data.classes[label] for label in data.given[data.reviewed]) == sorted(names[1:])


@pytest.mark.skipif(not AXE.exists(), reason="needs axe-core, which `make lint` installs")
@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_a_phone_and_a_dark_theme_work_and_axe_finds_no_fault(page, width, scheme):
    page.set_viewport_size({"width": width, "height": 720})
    page.emulate_media(color_scheme=scheme)
    expect(page.locator("body")).to_have_css(
        "background-color", "rgb(21, 24, 30)" if scheme == "dark" else "rgb(255, 255, 255)"
    )
    page.evaluate(AXE.read_text("utf-8"))
    page.click("#accept")
    page.select_option("#list", "duplicates")
    for keys in (["o"], ["Escape", "m"], ["Escape", "z"]):
        press(page, *keys)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        faults = page.evaluate("axe.run().then(({violations}) => violations.map(v => [v.id, v.nodes[0].html]))")
        assert not faults


def test_the_file_of_a_large_set_stays_small(visit):
    page = visit(vectors(50_000, classes=1_000))
    assert Path("run/report.html").stat().st_size < 600_000
    assert page.inner_text("h1").startswith("25,000 of 50,000")
    assert page.inner_text("#shown") == "1–48 of 2,000. labels.csv has more"
    assert page.locator("body *:not(option)").count() < 1_500


@pytest.mark.skipif(not FIREFOX, reason="needs Firefox on PATH")
def test_both_forms_work_in_firefox(run, servers):
    """Playwright drives only its own build of Firefox, so Mozilla's driver drives this one."""
    driver = pytest.importorskip("marionette_driver")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    firefox = driver.marionette.Marionette(
        bin=FIREFOX, app="fxdesktop", port=port, headless=True, gecko_log="firefox.log"
    )
    servers.callback(firefox.cleanup)
    firefox.start_session()
    keys = driver.keys.Keys

    def wait_for(name, text):
        driver.Wait(firefox, timeout=30).until(lambda _: text in firefox.find_element("id", name).text)

    served = servers.enter_context(serving(run))
    for address, status in ((report_address(run), "3 not yet downloaded"), (served, "Saved in review.csv")):
        firefox.navigate(address)
        firefox.actions.sequence("key", "keys").send_keys(f"adkuoOW{keys.ENTER}{keys.ARROW_RIGHT}").perform()
        wait_for("saved", status)
        firefox.refresh()
        wait_for("progress", "3 of 5 decided")
        wait_for("members", "owl/0.png")
        driver.Wait(firefox, timeout=30).until(
            lambda _: firefox.find_element("tag name", "img").get_property("naturalWidth")
        )
    assert decisions_in(run / "review.csv") == {"cat/0.png": "dog", "cat/1.png": "", "cat/2.png": "owl"}


# From a run to the next.


def planted():
    arrays = blobs(300, shape=(16,), spread=0.5)
    arrays["y_train"][:6] = (arrays["y_train"][:6] + 1) % 3
    np.savez("my set.npz", **arrays)


@in_both_forms
def test_the_next_command_continues_an_audit(visit, served, monkeypatch):
    planted()
    cli("audit", "my set.npz", "--seed=3", "--out=run")
    page = visit("run")
    press(page, "a", "a")
    decided = saved(page)
    if served:
        page.click("#update")
        expect(page.locator("h1")).to_contain_text("4 of 300")
        assert page.inner_text("#progress") == "0 of 4 decided."
        cli(*shlex.split(page.inner_text("#export"))[1:])
        exported = np.load(next(Path("cleaned").glob("*.npz")))["y_train"]
        assert (exported != np.load("my set.npz")["y_train"]).nonzero()[0].tolist() == sorted(map(int, decided))
    command = page.inner_text("#command").replace("~", str(Path.cwd()))
    monkeypatch.chdir("run/checkpoints")
    cli(*shlex.split(command)[1:], "--out=next")
    labels = {row["id"]: row for row in rows("next/labels.csv")}
    assert {name: labels[name]["given"] for name in decided} == {name: str(int(name) % 3) for name in decided}
    assert {name for name, row in labels.items() if row["flagged"] == "True"} == set("012345") - decided.keys()
    assert "seed_everything: 3" in Path("next/config.yaml").read_text()


def test_a_test_label_is_reviewed_like_any_other(visit):
    arrays = blobs(30)
    run_folder("run", nlc.Arrays(arrays=arrays), {}, test_labels=[LABELS, ["test:0", "0", "2", 0.9, True]])
    page = visit("run")
    page.click("text=1 test label looks wrong")
    press(page, "a")
    assert nlc.Arrays(arrays=arrays, review=download(page)).test.y[:2].tolist() == [2, 1]
