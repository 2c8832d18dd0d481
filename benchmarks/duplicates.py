"""How many known test-to-train duplicates `near_duplicates` lists, by features alone and with the pixels.

python benchmarks/duplicates.py cifar10.npz cifar10-features.npz cifair10.csv
"""

import argparse
import time

import numpy as np

from nlc.similarity import near_duplicates

FIRST = 550

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("images", help="an .npz file with x_train, y_train, x_test and y_test")
parser.add_argument("features", help="the same with feature vectors")
parser.add_argument("known", help="a CSV file with a header, then a test row and a training row on each line")
args = parser.parse_args()


def joined(path: str, key: str) -> np.ndarray:
    with np.load(path) as arrays:
        return np.concatenate([arrays[f"{key}_train"], arrays[f"{key}_test"]])


images, x, labels = joined(args.images, "x"), joined(args.features, "x"), joined(args.features, "y")
trained = len(np.load(args.features)["y_train"])
known = np.loadtxt(args.known, int, delimiter=",", skiprows=1, usecols=(0, 1)).tolist()
groups = 2 * labels.astype(int) + (np.arange(len(x)) >= trained)  # as in an audit

print(f"| Evidence | Listed | Of {len(known)} known | In the first {FIRST} | With the known partner | CPU s |")
print("| --- | --- | --- | --- | --- | --- |")
for name, pixels in (("Features", None), ("Features and pixels", images)):
    start = time.process_time()
    pairs = near_duplicates(x, groups, labels=labels, images=pixels).pairs.tolist()
    seconds = time.process_time() - start
    partner = {later - trained: earlier for earlier, later in pairs if earlier < trained <= later}
    tests = {test for test, _ in known}
    found = len(tests & partner.keys()), len(tests.intersection([*partner][:FIRST]))
    same = sum(partner.get(test) == train for test, train in known)
    print(f"| {name} | {len(partner)} | {found[0]} | {found[1]} | {same} | {seconds:.0f} |")
