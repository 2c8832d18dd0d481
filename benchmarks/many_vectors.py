"""The CPU time and peak memory of a whole `nlc audit` of generated feature vectors, as their number grows."""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

WRONG, SPREAD = 0.1, 3.0


def write(path: Path, size: int, classes: int, width: int) -> np.ndarray:
    """Returns whether each label is wrong."""
    random = np.random.default_rng(0)
    centres, true = random.standard_normal((classes, width), np.float32), random.integers(classes, size=size)
    x = np.empty((size, width), np.float16)
    for rows in np.array_split(np.arange(size), size // 10_000 + 1):
        x[rows] = centres[true[rows]] + SPREAD * random.standard_normal((len(rows), width), np.float32)
    given = np.where(random.random(size) < WRONG, random.integers(classes, size=size), true)
    np.savez(path, x_train=x, y_train=given)
    return given != true


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="+")
    parser.add_argument("--classes", type=int, default=1000)
    parser.add_argument("--width", type=int, default=384)
    args = parser.parse_args()
    print("| Vectors | Wrong | Mistakes | CPU s | Peak, GB |\n" + "| --- " * 5 + "|")
    for size in args.sizes:
        with tempfile.TemporaryDirectory() as scratch:
            wrong = write(data := Path(scratch, "x.npz"), size, args.classes, args.width)
            command = [sys.executable, "-m", "nlc", "audit", data, f"--out={scratch}/run"]
            usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)[2]
            with Path(scratch, "run", "labels.csv").open(encoding="utf-8-sig") as file:
                flagged = {int(row["id"]) for row in csv.DictReader(file) if row["flagged"] == "True"}
        mistakes, seconds = len(flagged ^ {*np.flatnonzero(wrong).tolist()}), usage.ru_utime + usage.ru_stime
        peak = usage.ru_maxrss * 1024 / 1e9  # Linux counts in KiB
        print(f"| {size:,} | {wrong.sum():,} | {mistakes:,} | {seconds:.0f} | {peak:.2f} |", flush=True)


if __name__ == "__main__":
    main()
