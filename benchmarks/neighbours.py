"""The time and recall of `nearest`, and the time of `copy_groups`, as a set of feature vectors grows.

python benchmarks/neighbours.py cifar10-features.npz 5000 50000
"""

import argparse
import time

import numpy as np
import torch

from nlc.similarity import copy_groups, nearest, standardized

K = 20

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("features", help="an .npz file with x_train and y_train")
parser.add_argument("sizes", type=int, nargs="+", help="beyond the file's own, rows are blends of two of a class")
args = parser.parse_args()
torch.manual_seed(0)
with np.load(args.features) as arrays:
    features, classes = torch.tensor(arrays["x_train"]).float(), torch.tensor(arrays["y_train"]).long()

print(f"| Rows | `nearest`, CPU s | Recall of the {K} nearest | `copy_groups`, CPU s | Rows in groups |")
print("| --- | --- | --- | --- | --- |")
for size in args.sizes:
    x, labels = features[torch.arange(size) % len(features)], classes[torch.arange(size) % len(features)]
    for label in classes.unique():
        added, members = (labels == label) & (torch.arange(size) >= len(features)), features[classes == label]
        x[added] = (x[added] + members[torch.randint(len(members), (int(added.sum()),))]) / 2
    x = standardized(x)
    start = time.process_time()
    rows = nearest(x, K)[1]
    middle = time.process_time()
    groups = copy_groups(x, labels)
    end = time.process_time()
    probed = torch.randperm(size)[:200]
    exact = torch.cdist(x[probed], x).scatter_(1, probed[:, None], torch.inf).topk(K, largest=False).indices
    recall = (exact[:, :, None] == rows[probed, None]).any(2).float().mean()
    grouped = int((groups.bincount()[groups] > 1).sum())
    print(f"| {size:,} | {middle - start:.1f} | {recall:.3f} | {end - middle:.1f} | {grouped:,} |", flush=True)
