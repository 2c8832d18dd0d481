"""The files of a result, written by plain calls."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nlc.data import NoisyData
from nlc.data.contents import CONTENT_COLUMNS, Content, contents_of
from nlc.files import write_text
from nlc.outputs.labels import LABEL_COLUMNS, label_rows, write_matrix
from nlc.outputs.report import write_report
from nlc.outputs.result import Result
from nlc.tables import write_records, write_rows


def write_results(folder: str | Path, result: Result, data: NoisyData, contents: Sequence[Content] = ()) -> None:
    """All of a run folder but its config and checkpoints. summary.json comes last, and marks a finished run.

    Examples:
        >>> import lightning as L
        >>> method, data = nlc.GCE(epochs=1), nlc.Digits(train_size=100)
        >>> L.Trainer(devices=1, enable_progress_bar=False, enable_model_summary=False).fit(method, data)
        >>> nlc.write_results("runs/gce", method.result, data)
        >>> from pathlib import Path
        >>> Path("runs/gce/labels.csv").read_text().split()[0]
        'id,given,suggested,p_wrong,flagged,p_junk'
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    write_metrics(folder, result.history)
    write_rows(folder / "labels.csv", LABEL_COLUMNS, label_rows(result.verdict, result.classes, data.train.name))
    for finding in result.findings:
        write_rows(folder / f"{finding.name}.csv", finding.header, finding.rows)
    write_matrix(folder / "transition.csv", result.transition, result.classes)
    flagged = result.verdict.ids[result.verdict.flagged].tolist()
    if contents := contents or contents_of(data, flagged):
        write_rows(folder / "contents.csv", CONTENT_COLUMNS, contents)
    write_report(folder, result.summary, data)
    write_summary(folder, result.summary)


def write_metrics(folder: Path, history: Sequence[Mapping[str, Any]]) -> None:
    write_records(folder / "metrics.csv", history, first=("epoch", "stage"))


def write_skipped(path: Path, skipped: Mapping[str, str]) -> None:
    if skipped:
        write_rows(path, ["id", "cause"], skipped.items())


def write_summary(folder: Path, summary: dict[str, Any]) -> None:
    write_text(folder / "summary.json", json.dumps(summary, indent=2, ensure_ascii=False) + "\n")
