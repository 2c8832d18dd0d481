"""Why wrong labels that follow the inputs stay unflagged, and how far reviews help. The true labels are used freely."""

import argparse
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import cross_val_predict

import nlc


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="an .npz file of x_train, y_train and y_train_true, with class numbers")
    arrays = np.load(parser.parse_args().path)
    x, given, true = arrays["x_train"].astype(np.float32), arrays["y_train"], arrays["y_train_true"]
    wrong = given != true
    of_given, of_true = (
        cross_val_predict(LogisticRegression(max_iter=200), x, y, method="predict_proba") for y in (given, true)
    )
    repeats = of_given.argmax(1) == given
    print(f"A held-out model predicts {repeats.mean():.1%} of the labels, and {repeats[wrong].mean():.1%} of the wrong")
    print(f"Trained on the true labels, it predicts {(of_true.argmax(1) == true).mean():.1%} of those")
    joint = of_true * confusion_matrix(true, given, normalize="true")[:, given].T
    flagged = joint[np.arange(len(x)), given] < joint.sum(1) / 2
    print(f"With that model and the true matrix: {(flagged != wrong).sum():,} mistakes")
    found = nlc.find_wrong_labels(x, given)
    print(f"nlc: {(found.flagged != wrong).sum():,} mistakes with {found.flagged.sum():,} flags")
    order = np.argsort(-found.p_wrong, kind="stable")
    by_cut = wrong.sum() + np.cumsum(1 - 2 * wrong[order])
    print(f"Its list, cut at the best place: {by_cut.min():,} mistakes with {by_cut.argmin() + 1:,} flags")
    print(f"Given the true labels, it has {nlc.find_wrong_labels(x, true).flagged.sum():,} flags")
    rows = np.random.default_rng(0).choice(len(x), 200, replace=False).tolist()
    found = nlc.find_wrong_labels(x, given, reviewed=dict(zip(rows, true[rows], strict=True)))
    print(f"After 200 random reviews: {np.delete(found.flagged != wrong, rows).sum():,} mistakes among the others")


if __name__ == "__main__":
    main()
