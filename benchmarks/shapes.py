"""`Relabel` on sets of many shapes, beside `Baseline`, cleanlab and flagging nothing. The worst cells come last.

Each seed draws a cell: its source, size, classes, imbalance, noise, copies and junk. A mistake is a wrong label that is
missed, or a right one that is flagged. Accuracy weighs the classes as the training set does, or else alike.
"""

import argparse
import logging
import warnings
from dataclasses import dataclass
from pathlib import Path

import lightning as L
import numpy as np
import torch
from peer import best_of_cleanlab

import nlc
from nlc.data.planting import Noise
from nlc.data.samples import Inputs, Samples

Arrays = dict[str, np.ndarray]
FRAMES = 4  # of a clip
LEARNED = 0.3  # a class is lost if `Baseline` recalls this much of it, and we a third of that


@dataclass
class Cell:
    source: str
    size: int
    classes: int
    imbalance: int
    noise: str
    rate: float
    clips: bool
    junk: float

    def __str__(self) -> str:
        extras = ", clips" * self.clips + f", {self.junk:.0%} junk" * bool(self.junk)
        noise = f"{self.rate:.0%} {self.noise}" if self.rate else "clean"
        return f"{self.source}: {self.size:,} in {self.classes} classes, {self.imbalance}:1, {noise}{extras}"


def table(random: np.random.Generator, size: int = 60_000) -> Arrays:
    """Columns in their own units, and up to 8 classes by a rule of thresholds."""
    z = random.normal(size=(size, 8))
    cuts = z[:, :4] > random.uniform(-0.4, 0.4, 4)
    y = (cuts[:, 0] ^ cuts[:, 1]) + 2 * cuts[:, 2] + 4 * cuts[:, 3]
    z[:, ::3] = np.exp(z[:, ::3] / 2)
    x = z * 10 ** random.uniform(-2, 4, 8) + 10 ** random.uniform(0, 9, 8)
    return {"x_train": x[4000:], "y_train": y[4000:], "x_test": x[:4000], "y_test": y[:4000]}


def draw(random: np.random.Generator, source: str, pool: Arrays, largest: int) -> tuple[Cell, Arrays]:
    available = int(pool["y_train"].max()) + 1
    classes = min(available, int(random.choice([2, 3, 5, 8, 10] if available <= 10 else [20, 50, 100])))
    junk = float(random.choice([0, 0, 0.05])) * (classes < available and source != "table")
    noise = str(random.choice(["symmetric", "pair", "instance"]))
    rate = min(
        float(random.choice([0, 0, 0.01, 0.05, 0.2, 0.35, 0.5])), 0.5 if noise == "symmetric" and classes > 2 else 0.35
    )
    size = int(np.exp(random.uniform(np.log(max(200, 10 * classes)), np.log(largest))))
    cell = Cell(source, size, classes, int(random.choice([1, 1, 10, 300])), noise, rate, random.random() < 0.2, junk)
    order, shares = random.permutation(available), np.geomspace(1, 1 / cell.imbalance, classes)
    number, counts = order.argsort(), np.maximum(5, size / FRAMES**cell.clips * shares / shares.sum()).astype(int)
    true, members = number[pool["y_train"]], random.permutation(len(pool["y_train"]))
    rows = np.concatenate([members[true[members] == label][:count] for label, count in enumerate(counts)])
    x, true = pool["x_train"][rows], true[rows]
    plain = torch.tensor(x if x.ndim > 2 else (x - x.mean(0, dtype=float)) / x.astype(float).std(0))
    planted = Noise(noise, rate, int(random.integers(2**31))).plant(
        Samples(Inputs(plain), torch.tensor(true)), range(classes)
    )
    foreign = members[number[pool["y_train"]][members] >= classes][: int(junk * len(rows))]
    given = np.concatenate([planted[0].y.numpy(), random.choice(true, len(foreign))])
    x, true = np.concatenate([x, pool["x_train"][foreign]]), np.concatenate([true, np.full(len(foreign), -1)])
    if cell.clips:
        x, given, true = (column.repeat(FRAMES, axis=0) for column in (x, given, true))
        spread = 2 if x.ndim > 2 else x.astype(float).std(0) * (0.01 if source == "table" else 0.1)
        moved = x + spread * random.normal(size=x.shape)
        x = (moved.clip(0, 255) if x.ndim > 2 else moved).astype(x.dtype)
    cell.size, tested = len(x), number[pool["y_test"]] < classes
    test = {"x_test": pool["x_test"][tested], "y_test": number[pool["y_test"]][tested]}
    return cell, {"x_train": x, "y_train": given, "true": true, "classes": np.arange(classes), **test}


def recalls(method: nlc.Method, arrays: Arrays) -> np.ndarray:
    L.seed_everything(0, verbose=False)
    data = nlc.Arrays(arrays={key: value for key, value in arrays.items() if key != "true"})
    trainer = L.Trainer(
        devices=1, logger=False, enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False
    )
    trainer.fit(method, data)
    trainer.test(method, data, verbose=False)
    return np.array(list(method.summary["test/acc_per_class"].values()))


def measure(arrays: Arrays, strengths: list[float]) -> dict[str, float]:
    ours, plain = recalls(method := nlc.Relabel(), arrays), recalls(nlc.Baseline(), arrays)
    x, given, true = arrays["x_train"], arrays["y_train"], arrays["true"]
    wrong, shares = given != true, np.bincount(true[true >= 0]) / (true >= 0).sum()
    return {
        "Accuracy": 100 * ours @ shares,
        "Gain": 100 * (ours - plain) @ shares,
        "By class": 100 * ours.mean(),
        "Gain by class": 100 * (ours - plain).mean(),
        "Classes lost": ((plain >= LEARNED) & (ours < LEARNED / 3)).sum(),
        "Wrong": wrong.sum(),
        "Mistakes": (method.verdict.flagged.numpy() != wrong).sum(),
        "cleanlab's": best_of_cleanlab(x.astype(float), given, wrong, strengths)[0] if x.ndim == 2 else np.nan,
        "Σ p_wrong": float(method.verdict.p_wrong.sum()),
    }


def worst(results: dict[str, dict[str, float]]) -> None:
    margins = {
        "Accuracy above Baseline's": lambda row: row["Gain"],
        "Accuracy by class above Baseline's": lambda row: row["Gain by class"],
        "Classes lost, negated": lambda row: -row["Classes lost"],
        "Mistakes below cleanlab's": lambda row: row["cleanlab's"] - row["Mistakes"],
        "Mistakes below flagging nothing": lambda row: row["Wrong"] - row["Mistakes"],
    }
    print("\n| Margin | Median | Cells below 0 | Worst | In the cell |\n" + "| --- " * 5 + "|")
    for title, margin in margins.items():
        values = {cell: value for cell, row in results.items() if np.isfinite(value := margin(row))}
        if values:
            cell, below = min(values, key=values.get), sum(value < 0 for value in values.values())
            median = np.median([*values.values()])
            print(f"| {title} | {median:.1f} | {below} of {len(values)} | {values[cell]:.1f} | {cell} |")
    ratios = np.array([row["Σ p_wrong"] / row["Wrong"] for row in results.values() if row["Wrong"] >= 20])
    fair = (abs(np.log(ratios)) <= np.log(1.25)).sum()
    print(f"\nΣ p_wrong is 0.8 to 1.25 of the count in {fair} of {len(ratios)} cells with 20 wrong labels or more.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="*", help=".npz files of images or features with right labels")
    parser.add_argument("--seeds", type=int, nargs=2, default=[0, 30], metavar=("FIRST", "END"))
    parser.add_argument("--largest", type=int, default=50_000)
    parser.add_argument("--largest_images", type=int, default=4000)
    parser.add_argument("--strengths", type=float, nargs="+", default=[0.001, 0.01, 1.0], help="for cleanlab")
    args = parser.parse_args()
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    pools, results = {file.stem: dict(np.load(file)) for file in args.files}, {}
    for seed in range(*args.seeds):
        random = np.random.default_rng(seed)
        source = str(random.choice([*pools, "table"]))
        pool = pools.get(source) or table(random)
        cell, arrays = draw(random, source, pool, args.largest if pool["x_train"].ndim == 2 else args.largest_images)
        row = results[f"{seed}, {cell}"] = measure(arrays, args.strengths)
        if len(results) == 1:
            print(f"| Cell | {' | '.join(row)} |\n" + "| --- " * (len(row) + 1) + "|")
        print(f"| {seed}, {cell} | {' | '.join(f'{round(value, 1):g}' for value in row.values())} |", flush=True)
    worst(results)


if __name__ == "__main__":
    main()
