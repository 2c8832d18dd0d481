"""Mistakes in finding wrong labels, and the CPU time it takes: `nlc.find_wrong_labels` beside cleanlab.

A mistake is a wrong label that is missed, or a right one that is flagged.
"""

import argparse
import csv
import time
from pathlib import Path

import numpy as np
from peer import best_of_cleanlab
from sklearn.metrics import average_precision_score

import nlc
from nlc.auditing.run import BACKBONE

COLUMNS = "Set", "Wrong", "cleanlab", "Ours", "AP", "Σ p_wrong / wrong", "cleanlab, s", "Ours, s"


def read(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The features, the given labels and the true ones. A sample that fits no class has an empty one."""
    if not path.is_dir():
        arrays = np.load(path)
        return arrays["x_train"], arrays["y_train"], arrays["y_train_true"]
    data = nlc.Images(path / "labels.csv", encoder=BACKBONE, encoder_size=224, encoder_arithmetic="fp32")
    with (path / "truth.csv").open(encoding="utf-8") as file:
        truth = {row["id"]: row["true"] for row in csv.DictReader(file)}
    true = np.array([truth[name] for name in data.train.names])
    return data.train.x.array.numpy(), np.array(data.classes)[data.given.numpy()], true


def review(x: np.ndarray, given: np.ndarray, true: np.ndarray, rounds: int, size: int) -> str:
    """The wrong labels that a reader meets who works down one list, and one who updates it after each round."""
    wrong, decided = given != true, {}
    first = found = nlc.find_wrong_labels(x, given)
    for _ in range(rounds):
        rows = [row for row in np.argsort(-found.p_wrong, kind="stable").tolist() if row not in decided][:size]
        decided |= {row: None if true[row] == "" else true[row] for row in rows}
        found = nlc.find_wrong_labels(x, given, reviewed=decided)
    once, updated = wrong[np.argsort(-first.p_wrong, kind="stable")[: len(decided)]].sum(), wrong[list(decided)].sum()
    left = f"{wrong.sum() - updated} are left, and {found.p_wrong.sum():.0f} expected"
    return f"{len(decided)} reviews find {once} from one list and {updated} with updates; {left}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    about = ".npz files of x_train, y_train and y_train_true, or folders with labels.csv and truth.csv (id, true)"
    parser.add_argument("sets", type=Path, nargs="+", help=about)
    parser.add_argument("--first", type=int, help="take only so many samples")
    parser.add_argument("--strengths", type=float, nargs="+", default=[0.001, 0.01], help="for cleanlab")
    parser.add_argument("--reviews", type=int, nargs=2, metavar=("ROUNDS", "SIZE"), help="also act as a reviewer")
    args = parser.parse_args()
    print(f"| {' | '.join(COLUMNS)} |\n" + "| --- " * len(COLUMNS) + "|")
    for path in args.sets:
        x, given, true = (column[: args.first] for column in read(path))
        started, wrong = time.process_time(), given != true
        found = nlc.find_wrong_labels(x, given)
        seconds = time.process_time() - started
        theirs, their_seconds = best_of_cleanlab(x.astype(np.float32), given, wrong, args.strengths)
        print(
            f"| {path.stem} | {wrong.sum():,} | {theirs:,} | {(found.flagged != wrong).sum():,} "
            f"| {average_precision_score(wrong, found.p_wrong):.2f} | {found.p_wrong.sum() / wrong.sum():.2f} "
            f"| {their_seconds:.1f} | {seconds:.1f} |",
            flush=True,
        )
        if args.reviews:
            print(review(x, given, true, *args.reviews), flush=True)


if __name__ == "__main__":
    main()
