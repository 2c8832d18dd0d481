"""From a path or arrays to a finished audit."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer, seed_everything

from nlc.auditing.inspection import Inspection
from nlc.data import NoisyData, open_data
from nlc.errors import require
from nlc.methods import Relabel
from nlc.outputs import RunFolder
from nlc.outputs.labels import LABEL_COLUMNS, label_rows
from nlc.outputs.quiet import quiet_lightning
from nlc.training.hardware import default_precision

BACKBONE = "timm/vit_small_patch14_dinov2.lvd142m"

Records = list[dict[str, object]]


@dataclass(frozen=True)
class Audit:
    """The result. Each list holds the rows of the CSV file of that name, as dicts, worst first."""

    method: Relabel
    data: NoisyData

    @property
    def summary(self) -> dict[str, Any]:
        return self.method.summary

    @property
    def labels(self) -> Records:
        rows = label_rows(self.method.verdict, self.data.classes, self.data.train.name)
        return [dict(zip(LABEL_COLUMNS, row, strict=True)) for row in rows]

    @property
    def test_labels(self) -> Records:
        return self._records("test_labels")

    @property
    def duplicates(self) -> Records:
        return self._records("duplicates")

    @property
    def strays(self) -> Records:
        return self._records("strays")

    @property
    def skipped(self) -> Records:
        return [{"id": name, "cause": cause} for name, cause in self.data.skipped().items()]

    def _records(self, name: str) -> Records:
        return [
            record for finding in self.method.result.findings if finding.name == name for record in finding.records()
        ]


def audit(
    samples: Any,
    labels: Any = None,
    *,
    out: str | Path | None = None,
    backbone: str = BACKBONE,
    size: int | None = None,
    seed: int = 0,
    **data_options: Any,
) -> Audit:
    """Find the wrong labels, near-duplicates and strays of a data set, and fit a classifier on its features.

    Args:
        samples: A folder of class folders, a CSV file of paths and labels, an .npz file, a dict with the keys of
            such a file, or an array of images or feature vectors.
        labels: The labels of such an array.
        out: The run folder to write. By default none.
        backbone: The pretrained backbone that embeds the images. Feature vectors need none.
        size: The side of the images that it sees. By default 224, or 112 for images that are no larger.
        seed: Of the training.
        data_options: Those of every data set, such as `review`, `classes` and `cache`.
    """
    require(0 <= seed < 2**32, "seed goes from 0 to 2³² − 1")
    options = {"val_share": 0.0, "own_val": False, "encoder": backbone, "encoder_size": size}
    data = open_data(samples, labels, **options | data_options)
    callbacks: list[Callback] = [Inspection()]
    if out is not None:
        callbacks.append(folder := RunFolder(out))
        folder.check_free("fit")  # before the images are embedded
    with quiet_lightning():
        seed_everything(seed, verbose=False)
        trainer = Trainer(
            devices=1,
            precision=default_precision("auto"),
            callbacks=callbacks,
            logger=False,
            enable_checkpointing=out is not None,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        trainer.fit(method := Relabel(), data)
        if data.source and data.source.test:
            trainer.test(method, data, verbose=False)
    return Audit(method, data)
