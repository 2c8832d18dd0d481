"""How soon the page of `nlc review` answers on a large set: python benchmarks/review_page.py [SAMPLES] [CLASSES]."""

import json
import shutil
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import yaml
from playwright.sync_api import sync_playwright

from nlc.serving.desk import Desk
from nlc.serving.server import listen
from nlc.tables import write_rows

PRESSES = 100
# From the key's event to the end of the frame that shows the decision.
TIMING = """
window.delays = [];
addEventListener("keydown", ({ timeStamp }) =>
  requestAnimationFrame(() => setTimeout(() => delays.push(performance.now() - timeStamp))), true);
"""


def write_run(folder: Path, size: int, classes: int) -> None:
    """Small random images, of which 40% are flagged. Nothing is trained."""
    rng = np.random.default_rng(0)
    given, flagged = np.arange(size) % classes, np.arange(size) < 0.4 * size
    suggested = (given + flagged * rng.integers(1, classes, size)) % classes
    np.savez(folder / "set.npz", x_train=rng.integers(256, size=(size, 16, 16, 3), dtype=np.uint8), y_train=given)
    columns = np.arange(size), given, suggested, np.where(flagged, 0.9, 0.01), flagged
    rows = zip(*(column.tolist() for column in columns), strict=True)
    write_rows(folder / "labels.csv", ["id", "given", "suggested", "p_wrong", "flagged"], rows)
    data = {"class_path": "nlc.Arrays", "init_args": {"path": str(folder / "set.npz")}}
    (folder / "config.yaml").write_text(yaml.safe_dump({"data": data}))
    (folder / "summary.json").write_text(json.dumps({"method": "chance"}))


def main(size: int = 100_000, classes: int = 1_000) -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        write_run(Path(folder), size, classes)
        server, address = listen(Desk(folder))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.perf_counter()
        page.goto(address)
        print(f"{size:,} samples, {classes:,} classes: the page opens in {time.perf_counter() - start:.1f} s")
        page.evaluate(TIMING)
        meter = page.context.new_cdp_session(page)
        meter.send("Performance.enable", {"timeDomain": "threadTicks"})
        for _ in range(PRESSES):
            page.keyboard.press("a")
            page.wait_for_timeout(250)
        work = {each["name"]: each["value"] for each in meter.send("Performance.getMetrics")["metrics"]}
        print(f"the page's thread works for {1000 * work['TaskDuration'] / PRESSES:.0f} ms of CPU time a decision")
        delays = page.evaluate("delays")
        median, late = statistics.median(delays), statistics.quantiles(delays, n=20)[-1]
        print(f"a decision shows after {median:.0f} ms, and 95% of {len(delays)} within {late:.0f} ms")
        page.click("#select-all")
        start = time.perf_counter()
        page.keyboard.press("a")
        page.wait_for_selector("text=Saved in review.csv", timeout=0)
        print(f"accepting all the rest is saved in {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
