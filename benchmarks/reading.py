"""CPU seconds to read each kind of table and to find its groups, and the cost of a user's Dataset."""

import contextlib
import io
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms

import nlc
from nlc.data.image_table import from_table
from nlc.tables import read_rows

SIZES = (1000, 100_000)


def seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    with contextlib.redirect_stderr(io.StringIO()):
        work()
    return time.process_time() - started


def tables(size: int, folder: Path) -> dict[str, float]:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(size, 8)).round(4), columns=list("abcdefgh"))
    frame = frame.assign(city=rng.choice(list("pqrs"), size), label=rng.integers(10, size=size))
    frame.to_csv(folder / "t.csv", index=False)
    frame.to_parquet(folder / "t.parquet")
    frame.to_excel(folder / "t.xlsx", index=False)
    frame.to_json(folder / "t.jsonl", orient="records", lines=True)
    found = {}
    for path in sorted(folder.glob("t.*")):
        data = nlc.Table(path)
        found[f"A table of 10 columns, {path.suffix}"] = seconds(lambda data=data: data.train.x.array)
    found["Its groups"] = seconds(lambda: data.groups)

    (folder / "images").mkdir()
    for row in range(size):
        (folder / "images" / f"{row:08x}.jpg").touch()
    pd.DataFrame({"id": [f"{row:08x}" for row in range(size)], "label": frame.label}).to_csv(folder / "ids.csv")
    return found | {"Ids without folder or ending": seconds(lambda: from_table(read_rows(folder / "ids.csv"), folder))}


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
    columns = []
    for size in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            columns.append(tables(size, Path(scratch)))
    print("| Rows |", " | ".join(f"{size:,}" for size in SIZES), "|")
    for name in columns[0]:
        print(f"| {name} |", " | ".join(f"{column[name]:.2f} s" for column in columns), "|")
    own_dataset()


if __name__ == "__main__":
    main()
