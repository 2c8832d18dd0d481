"""Wrong consensus labels: `nlc.audit` beside the majority and cleanlab's CROWDLAB (`pip install cleanlab`).

CROWDLAB gets the same features and majority, and the best strength of its logistic regression by the true labels.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.multiannotator import get_label_quality_multiannotator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import scale

import nlc


def crowdlab(x: np.ndarray, majority: np.ndarray, votes: np.ndarray, strength: float) -> np.ndarray:
    p = cross_val_predict(LogisticRegression(C=strength, max_iter=300), scale(x), majority, method="predict_proba")
    found = get_label_quality_multiannotator(votes, p, return_detailed_quality=False, verbose=False)
    return found["label_quality"]["consensus_label"].to_numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds votes.csv (path, annotator, label) and truth.csv (id, true)")
    folder = parser.parse_args().folder
    audit = nlc.audit(folder / "votes.csv")
    data, votes = audit.data, audit.data.votes
    assert votes
    truth = pd.read_csv(folder / "truth.csv", dtype=str, index_col="id")["true"][data.train.names]
    true, majority = np.array([data.classes.index(name) for name in truth]), data.given.numpy()
    found = pd.DataFrame(audit.consensus).set_index("id").loc[truth.index]
    print(f"{len(true):,} samples, {len(votes.by):,} votes, {len(votes.names)} annotators")
    print(f"majority: {(majority != true).sum()} wrong")
    print(f"nlc: {(found.consensus != truth).sum()} wrong, where it expects {(1 - found.probability).sum():.0f}")
    sure = found.probability > 0.95
    print(f"  of the {sure.sum():,} with a probability above 0.95, {(found.consensus != truth)[sure].sum()} are wrong")
    right = pd.Series(votes.labels.numpy() == true[votes.samples]).groupby(np.array(votes.names)[votes.by]).mean()
    rated = pd.DataFrame(audit.annotators).set_index("annotator")
    for column in ("quality", "with_majority"):
        print(
            f"  an annotator's {column} is off the share of right votes by {(rated[column] - right).abs().mean():.3f}"
        )
    wide = np.full((len(true), len(votes.names)), np.nan)
    wide[votes.samples, votes.by] = votes.labels
    for strength in (1e-4, 1e-3, 1e-2, 1e-1):
        consensus = crowdlab(data.train.x.array.double().numpy(), majority, wide, strength)
        print(f"CROWDLAB, C={strength}: {(consensus != true).sum()} wrong")


if __name__ == "__main__":
    main()
