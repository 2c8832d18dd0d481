"""`Relabel` and its strongest rivals on CIFAR from scratch, at two budgets. Run again, it goes on where it stopped.

A budget counts passes: one is a forward and a backward pass of the network over all training images, and a forward
pass alone is a third. Each method tries four settings at the short budget. That with the best accuracy on the noisy
validation labels is reported, and runs again at the long one.
"""

import argparse
import csv
import itertools
import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import nlc
from nlc.judging.settings import SETTINGS
from nlc.methods.relabel import usual_harsh_share
from nlc.studies.cells import LOCKS, folder_of, is_finished, record_of
from nlc.studies.grid import SEED_OPTIONS, Cell
from nlc.studies.launch import on_this_machine


class Entrant(NamedTuple):
    passes: float  # in an epoch
    settings: tuple[str, str]  # of its own main option
    warm_up: float = 0  # the passes in an epoch of its warm-up, if it has one
    fixed: str = ""


ENTRANTS = {
    "Relabel": Entrant(1, ("trust=0.65", "trust=0.3")),  # and a third more where it takes a weak view
    "ProMix": Entrant(8 + 2 / 3, ("share=0.5", "share=0.2"), warm_up=2),
    "DISC": Entrant(4, ("hard_weight=1", "hard_weight=0.2"), warm_up=2),
    "SSR": Entrant(3 + 2 / 3, ("relabel_threshold=0.9", "relabel_threshold=0.8")),
    "ILL": Entrant(2, ("scale=1", "scale=2")),
    "SOP": Entrant(2, ("u_lr=10", "u_lr=1"), fixed="plus=true"),
    "DivideMix": Entrant(6 + 2 / 3, ("unlabelled_weight=0", "unlabelled_weight=25"), warm_up=2),
    "ELR": Entrant(1, ("strength=3", "strength=1")),
    "Baseline": Entrant(1, ("weight_decay=0.3", "weight_decay=1")),
}
RATES = ("lr=0.0015", "lr=0.004")
IMAGES, TRAINING = 50_000, 0.9  # the rest validates
# The options of the download, the name of a file in its place, the noise to plant, and the number of classes.
SETS = {
    "worst": ("CIFAR10 human_labels=worst", "cifar10n-worst", "", 10),
    "aggre": ("CIFAR10 human_labels=aggre", "cifar10n-aggre", "", 10),
    "symmetric-80": ("CIFAR10", "cifar10", "noise=symmetric noise_rate=0.8", 10),
    "cifar100-50": ("CIFAR100", "cifar100", "noise=symmetric noise_rate=0.5", 100),
}


def epochs_within(name: str, budget: float, class_size: float) -> int:
    """The number of epochs whose cost is closest to the budget, and at least two."""
    entrant = ENTRANTS[name]

    def cost(epochs: int) -> float:
        first = getattr(nlc, name)(epochs=epochs).warmup_epochs if entrant.warm_up else 0
        weak = name == "Relabel" and usual_harsh_share(epochs, class_size) >= SETTINGS.consistent_share
        return first * entrant.warm_up + (epochs - first) * (entrant.passes + weak / 3)

    return min(range(2, int(budget) + 3), key=lambda epochs: abs(cost(epochs) - budget))


def cell(args: argparse.Namespace, data: str, name: str, setting: str, budget: float, seed: int) -> Cell:
    download, file, noise, classes = SETS[data]
    epochs = epochs_within(name, budget, TRAINING * (args.size or IMAGES) / classes)
    source, *options = f"{'Arrays' if args.arrays else download} {noise} shift=3 flip=true".split()
    options += [f"path={args.arrays / file}.npz"] if args.arrays else []
    options += [f"train_size={args.size}"] if args.size else []
    model = f"{setting} {ENTRANTS[name].fixed} backbone={args.backbone} batch_size={args.batch}".split()
    model += [f"image_size={args.pixels}"] if args.pixels else []
    flags = [f"--data={source}", *(f"--data.{option}" for option in options), f"--model={name}"]
    flags += [f"--model.{option}" for option in (*model, f"epochs={epochs}")]
    flags += [f"--{option}={seed}" for option in SEED_OPTIONS] + ["--trainer.enable_progress_bar=false"]
    return Cell(data, f"{name} {setting} {budget:g}", seed, tuple(flags))


def run(cells: Iterable[Cell], args: argparse.Namespace) -> None:
    (args.out / LOCKS).mkdir(parents=True, exist_ok=True)
    waiting = [] if args.only_print else [each for each in cells if not is_finished(each, args.out)]
    for each in on_this_machine(waiting, args.out, args.jobs, None) if waiting else ():
        if error := record_of(each, args.out).get("error"):
            print(f"{each.name}: {error}", flush=True)


def validation_accuracy(each: Cell, out: Path) -> float:
    """Of the chosen epoch, on the noisy labels. A run that failed has 0."""
    if not (summary := record_of(each, out).get("summary")):
        return 0
    with (folder_of(each, out) / "metrics.csv").open(encoding="utf-8") as file:
        return float([*csv.DictReader(file)][summary["chosen_epoch"] - 1]["val/acc"])


def score(cells: list[Cell], out: Path) -> str:
    found = [100 * record["summary"]["test/acc"] for each in cells if "summary" in (record := record_of(each, out))]
    spread = f" ± {statistics.stdev(found):.1f}" if len(found) > 1 else ""
    return f"{statistics.mean(found):.1f}{spread}" if len(found) == len(cells) else "failed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=lambda text: Path(text).absolute())
    parser.add_argument("--arrays", type=Path, help="a folder with cifar10.npz, cifar10n-worst.npz and so on")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--methods", nargs="+", choices=ENTRANTS, default=list(ENTRANTS))
    parser.add_argument("--passes", type=float, default=100, help="the long budget; the short one is a tenth")
    parser.add_argument("--size", type=int, help="train on this many images")
    parser.add_argument("--pixels", type=int, help="reduce them to this side")
    parser.add_argument("--backbone", default="fast_resnet")
    parser.add_argument("--batch", type=int, default=512)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--jobs", type=int, help="runs at a time")
    parser.add_argument("--only-print", action="store_true", help="the table of the runs that have ended")
    args = parser.parse_args()
    short, pairs = args.passes / 10, list(itertools.product(args.sets, args.methods))
    grids = {pair: [" ".join(each) for each in itertools.product(RATES, ENTRANTS[pair[1]].settings)] for pair in pairs}
    trials = {pair: {setting: cell(args, *pair, setting, short, 0) for setting in grids[pair]} for pair in pairs}
    run((each for tried in trials.values() for each in tried.values()), args)
    best = {
        pair: max(tried, key=lambda setting: validation_accuracy(tried[setting], args.out))
        for pair, tried in trials.items()
    }
    rows = [(name, budget) for budget in (short, args.passes) for name in args.methods]
    rows += [("Relabel", args.passes / 5)] * ("Relabel" in args.methods)
    table = {
        (data, name, budget): [cell(args, data, name, best[data, name], budget, seed) for seed in range(args.seeds)]
        for data, (name, budget) in itertools.product(args.sets, rows)
    }
    run(itertools.chain(*table.values()), args)
    print("| Method | Passes |", " | ".join(args.sets), "|\n" + "| --- " * (2 + len(args.sets)) + "|")
    for name, budget in rows:
        scores = (score(table[data, name, budget], args.out) for data in args.sets)
        print(f"| `{name}` | {budget:g} |", " | ".join(scores), "|")
    print("\n".join(f"{data}, {name}: {setting}" for (data, name), setting in best.items()))


if __name__ == "__main__":
    main()
