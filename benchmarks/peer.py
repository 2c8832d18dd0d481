"""cleanlab (`pip install cleanlab`) at its best: the truth chooses its filter and the strength of its regression."""

import time
import warnings

import numpy as np
from cleanlab.filter import find_label_issues
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import scale

FILTERS = ("prune_by_noise_rate", "prune_by_class", "both", "confident_learning", "predicted_neq_given")


def best_of_cleanlab(x: np.ndarray, given: np.ndarray, wrong: np.ndarray, strengths: list[float]) -> tuple[int, float]:
    """Its fewest mistakes, and the CPU seconds of that one choice."""
    given, results = np.unique(given, return_inverse=True)[1], []
    folds = 5 if np.bincount(given).max() >= 5 else KFold(5)
    with warnings.catch_warnings(action="ignore"):
        for strength in strengths:
            started = time.process_time()
            p = cross_val_predict(LogisticRegression(C=strength), scale(x), given, cv=folds, method="predict_proba")
            fitting = time.process_time() - started
            for name in FILTERS:
                started = time.process_time()
                flagged = find_label_issues(given, p, filter_by=name, n_jobs=1)
                results.append((int((flagged != wrong).sum()), fitting + time.process_time() - started))
    return min(results)
