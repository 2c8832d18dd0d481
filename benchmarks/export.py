"""The CPU time and memory of `nlc export` for each form of data, with 4% of the samples relabelled and 1% dropped.

python benchmarks/export.py --rows 1000 100000
"""

import argparse
import io
import json
import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from PIL import Image

import nlc
from nlc.data.contents import CONTENT_COLUMNS
from nlc.data.decisions import DROP, Decision, write_decisions
from nlc.exporting.run import form_of
from nlc.tables import write_rows

FORMS = ("folders", "csv", "jsonl", "parquet", "xlsx", "packed", "npz")
CLASSES = 10


def made(form: str, count: int, folder: Path) -> nlc.NoisyData:
    """Tables have 10 columns of numbers, and an image has 3 kB."""
    rng = np.random.default_rng(0)
    labels, path = [f"class{n % CLASSES}" for n in range(count)], folder / f"set.{form}"
    x = rng.integers(0, 256, (count, 32, 32, 3), np.uint8)
    if form == "npz":
        np.savez(path, x_train=x, y_train=labels)
        return nlc.Arrays(path)
    if form == "folders":
        for n, label in enumerate(labels):
            (path / label).mkdir(parents=True, exist_ok=True)
            (path / label / f"{n}.ppm").write_bytes(ppm(x[n]))
        return nlc.Images(path)
    if form == "packed":
        path = path.with_suffix(".parquet")
        pd.DataFrame({"image": map(ppm, x), "label": labels}).to_parquet(path, row_group_size=1000)
        return nlc.Images(path, cache=folder / "cache")
    table = pd.DataFrame(rng.normal(size=(count, 10)).round(4)).add_prefix("x").assign(label=labels)
    writers = {"csv": table.to_csv, "parquet": table.to_parquet, "xlsx": table.to_excel}
    writers[form](path, index=False) if form in writers else table.to_json(path, orient="records", lines=True)
    return nlc.Table(path)


def ppm(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), "ppm")
    return file.getvalue()


def reviewed(data: nlc.NoisyData, run: Path) -> None:
    """As much of an audit's folder as an export reads."""
    options = json.loads(json.dumps(dict(data.hparams), default=str))
    config = {"data": {"class_path": f"nlc.{type(data).__name__}", "init_args": options}}
    run.mkdir()
    (run / "config.yaml").write_text(yaml.safe_dump(config))
    (run / "summary.json").write_text("{}")
    (run / "labels.csv").touch()
    samples = form_of(data).catalogue  # which decodes no image
    contents = [(name, samples.given(name), content) for name, content in samples.contents(samples.places).items()]
    write_rows(run / "contents.csv", CONTENT_COLUMNS, contents)
    others = {name: samples.classes[n - 1] for n, name in enumerate(samples.classes)}
    decided = enumerate(contents[::20])
    write_decisions(run / "review.csv", (Decision(i, others[y] if n % 5 else DROP, y, c) for n, (i, y, c) in decided))


def megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def exported(folder: Path) -> tuple[float, float, int]:
    Path("/proc/self/clear_refs").write_text("5")  # Linux forgets the peak so far
    before, start = megabytes("VmRSS"), time.process_time()
    changes = nlc.export(folder / "run", folder / "clean").changes
    return time.process_time() - start, megabytes("VmHWM") - before, len(changes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 100_000])
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    args = parser.parse_args()
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["nlc.auditing", "nlc.exporting", "nlc.studies", "pandas", "pyarrow.parquet", "openpyxl"]
    )
    print("| Form | Rows | CPU s | Added MB |\n| --- | --- | --- | --- |")
    for form in args.forms:
        for count in args.rows:
            with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1, context) as pool:
                reviewed(made(form, count, Path(name)), Path(name, "run"))
                seconds, memory, changes = pool.submit(exported, Path(name)).result()
            assert changes == len(range(0, count, 20))
            print(f"| {form} | {count:,} | {seconds:.2f} | {memory:.0f} |", flush=True)
