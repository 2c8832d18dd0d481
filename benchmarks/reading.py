"""The CPU time and memory to read each kind of input, up to where an audit embeds it, and the cost of a Dataset.

python benchmarks/reading.py --rows 1000 100000
"""

import argparse
import contextlib
import io
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import torch
from export import megabytes
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms

import nlc
from nlc.data import open_data

TABLES = ("t.csv", "t.jsonl", "t.parquet", "t.xlsx", "DataFrame", "Dataset", "votes.csv")
INPUTS = (*TABLES, "texts.csv", "folders", "ids.csv", "packed.parquet")


def seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    with contextlib.redirect_stderr(io.StringIO()):
        work()
    return time.process_time() - started


def write(name: str, size: int, folder: Path) -> None:
    """A table has ten columns, a sample three votes, a text 40 words, and an image is a JPEG file of 64 pixels."""
    rng, path = np.random.default_rng(0), folder / name
    frame = pd.DataFrame(rng.normal(size=(size, 8)).round(4), columns=list("abcdefgh"))
    frame = frame.assign(city=rng.choice(list("pqrs"), size), label=rng.integers(10, size=size))
    if name == "votes.csv":
        samples = frame[::3].rename_axis("id").reset_index()
        pd.concat(samples.assign(annotator=who) for who in "abc").to_csv(path, index=False)
    elif name == "texts.csv":
        frame[["label"]].assign(text=[f"word{n} " * 40 for n in range(size)]).to_csv(path, index=False)
    elif name == "t.jsonl":
        frame.to_json(path, orient="records", lines=True)
    elif name in TABLES:
        {"t.csv": frame.to_csv, "t.xlsx": frame.to_excel}.get(name, frame.to_parquet)(path, index=False)
    else:
        Image.fromarray(rng.integers(256, size=(64, 64, 3), dtype=np.uint8)).save(file := io.BytesIO(), "jpeg")
        images = [file.getvalue() + b"%d" % row for row in range(size)]  # so that no two files are equal
        if name == "packed.parquet":
            return frame[["label"]].assign(image=images).to_parquet(path, row_group_size=1000)
        for row, (image, label) in enumerate(zip(images, frame.label, strict=True)):
            (place := folder / "folders" / str(label)).mkdir(parents=True, exist_ok=True)
            (place / f"{row:08x}.jpg").write_bytes(image)
        frame[["label"]].assign(id=[f"{row:08x}" for row in range(size)]).to_csv(folder / "ids.csv", index=False)


def read(name: str, folder: Path) -> tuple[float, float]:
    """Each image is decoded once, and a table's features are computed."""
    given = pd.read_parquet(folder / name) if name in ("DataFrame", "Dataset") else folder / name
    given = datasets.Dataset.from_pandas(given) if name == "Dataset" else given

    def work() -> object:
        samples = open_data(given, cache=folder / "cache").train
        return samples.x.array if name in TABLES else samples

    Path("/proc/self/clear_refs").write_text("5")  # Linux forgets the peak so far
    before = megabytes("VmRSS")
    return seconds(work), megabytes("VmHWM") - before


def own_dataset() -> None:
    rng = np.random.default_rng(0)
    samples = [(Image.fromarray(rng.integers(256, size=(32, 32, 3), dtype=np.uint8)), n % 10) for n in range(5120)]
    weak = transforms.Compose([transforms.RandomCrop(32, 4), transforms.RandomHorizontalFlip(), transforms.ToTensor()])
    plain = DataLoader(samples, 128, True, collate_fn=lambda items: torch.stack([weak(x) for x, _ in items]))
    data = nlc.from_dataset(samples, weak=weak, val_share=0)
    first, usual = seconds(data.setup), min(seconds(lambda: list(plain)) for _ in range(3))
    epoch = min(seconds(lambda: list(data.train_dataloader())) for _ in range(3))
    print(
        f"A Dataset, in epochs of its own DataLoader: the first pass {first / usual:.2f}, an epoch {epoch / usual:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 100_000])
    parser.add_argument("--inputs", nargs="*", choices=INPUTS, default=INPUTS)
    args = parser.parse_args()
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["nlc.auditing", "datasets", "pandas", "pyarrow.parquet", "python_calamine"])
    print("| Input |", " | ".join(f"{size:,} rows" for size in args.rows), "|")
    for name in args.inputs:
        cells = []
        for size in args.rows:
            with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, context) as pool:
                write(name, size, Path(scratch))
                cells.append("{:.2f} s, {:.0f} MB".format(*pool.submit(read, name, Path(scratch)).result()))
        print(f"| {name} |", " | ".join(cells), "|", flush=True)
    own_dataset()


if __name__ == "__main__":
    main()
