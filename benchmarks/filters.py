"""How well each filter ranks the wrong labels after a warm-up, and what it remembers. All watch the same run."""

import argparse
import logging
import statistics
import warnings
from collections import defaultdict
from pathlib import Path

import lightning as L
import torch
from torchmetrics.functional.classification import binary_auroc

import nlc
from nlc.filters import CLEAN, FILTERS, NOISY, split_by_score


class Watch(L.Callback):
    def __init__(self) -> None:
        self.filters = {name: kind() for name, kind in FILTERS.items()}

    def on_train_epoch_end(self, trainer: L.Trainer, method: nlc.Method) -> None:
        ids = method.data.train_ids
        features, given = method.scan(method.network.features, ids), method.data.given[ids].to(method.device)
        with torch.no_grad():
            logits = method.network.head(features)
        self.scores = {name: score(logits, given, features).cpu() for name, score in self.filters.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the folder with Fashion-MNIST's four idx.gz files")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--size", type=int, default=4000, help="training images")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    print("| Data | Filter | AUC | Clean 10% right | Noisy 10% wrong | Bytes a sample |\n|" + " --- |" * 6)
    for kind in (nlc.FashionMNIST03, nlc.FashionMNIST06):
        results = defaultdict(list)
        for seed in args.seeds:
            L.seed_everything(seed, verbose=False)
            data, watch = kind(root=args.root, train_size=args.size, noise_seed=seed, split_seed=seed), Watch()
            quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
            L.Trainer(devices=1, callbacks=[watch], enable_model_summary=False, **quiet).fit(
                nlc.Baseline(epochs=args.epochs, image_size=14), data
            )
            given, wrong = data.given[data.train_ids], (data.given != data.truth.labels)[data.train_ids]
            for name, scores in watch.scores.items():
                subsets, kept = split_by_score(scores, given, 0.1), watch.filters[name].state.values()
                purity = (~wrong)[subsets == CLEAN].double().mean(), wrong[subsets == NOISY].double().mean()
                results[name].append([binary_auroc(scores, wrong), *purity, sum(t.nbytes for t in kept) / len(given)])
        for name, runs in results.items():
            auc, clean, noisy, size = (statistics.mean(map(float, column)) for column in zip(*runs, strict=True))
            print(f"| {kind.__name__} | {name} | {auc:.3f} | {clean:.1%} | {noisy:.1%} | {size:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
