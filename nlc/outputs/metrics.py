"""The metrics that need true labels. No other code sees those."""

from typing import Any

from lightning import Trainer
from torch import Tensor
from torchmetrics.functional.classification import binary_f1_score, binary_precision, binary_recall

from nlc.data import NoisyData
from nlc.filters import CLEAN, NOISY
from nlc.noise.matrices import relative_error
from nlc.noise.verdict import Verdict


def label_metrics(verdict: Verdict, true: Tensor, prefix: str) -> dict[str, float]:
    """How well the wrong labels were found, and the share of right labels after correction."""
    true = true[verdict.ids]
    wrong = verdict.given != true
    # With nothing wrong and nothing flagged, the finding is perfect.
    empty = 0 if wrong.any() or verdict.flagged.any() else 1
    return {
        f"{prefix}/precision": float(binary_precision(verdict.flagged, wrong, zero_division=empty)),
        f"{prefix}/recall": float(binary_recall(verdict.flagged, wrong, zero_division=empty)),
        f"{prefix}/f1": float(binary_f1_score(verdict.flagged, wrong, zero_division=empty)),
        f"{prefix}/accuracy": float((verdict.suggested == true).double().mean()),
    }


def state_metrics(samples: dict[str, Tensor], true: Tensor, given: Tensor, ids: Tensor) -> dict[str, float]:
    """How right the subsets and soft labels are that a method trains on, if it keeps any."""
    shares = {}
    wrong = (given != true)[ids]
    if "subset" in samples:
        clean, noisy = (samples["subset"].cpu()[ids] == subset for subset in (CLEAN, NOISY))
        shares["subsets/clean_precision"] = binary_precision(clean, ~wrong)
        shares["subsets/noisy_precision"] = binary_precision(noisy, wrong)
        shares["subsets/noisy_recall"] = binary_recall(noisy, wrong)
    if "targets" in samples:
        shares["targets/accuracy"] = (samples["targets"].argmax(1).cpu() == true)[ids].double().mean()
    return {name: float(share) for name, share in shares.items()}


def of_epoch(interim: Verdict | None, samples: dict[str, Tensor], data: NoisyData) -> dict[str, float]:
    """Nothing, unless the data knows the truth."""
    if not (truth := data.truth):
        return {}
    found = label_metrics(interim, truth.labels, "filter") if interim else {}
    if interim:
        found["transition/rre"] = relative_error(interim.transition, truth.transition)
    return found | state_metrics(samples, truth.labels, data.given, data.train_ids)


def of_fit(verdict: Verdict, data: NoisyData) -> dict[str, Any]:
    numbers: dict[str, Any] = {
        "labels/count": len(verdict.ids),
        "labels/flagged": int(verdict.flagged.sum()),
        "labels/expected_wrong": float(verdict.p_wrong.double().sum()),
    }
    if truth := data.truth:
        numbers |= label_metrics(verdict, truth.labels, "labels")
        numbers["labels/noise_rate"] = float((verdict.given != truth.labels).double().mean())
        numbers["transition/rre"] = relative_error(verdict.transition, truth.transition)
    return numbers


def log_options(trainer: Trainer, model: dict[str, Any], origin: dict[str, Any]) -> None:
    """Under the same names for every method, so that runs can be compared."""
    parts = {"method": model, "dataset": origin["data"]}
    config = {name: part["class_path"].rpartition(".")[2] for name, part in parts.items()}
    config |= {"model": model["init_args"], "data": origin["data"]["init_args"], "trainer": origin["trainer"]}
    for logger in trainer.loggers if trainer.enable_autolog_hparams else ():
        logger.log_hyperparams(config)
