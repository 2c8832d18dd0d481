"""From a path or arrays to a finished audit: read and embed, judge and fit, inspect, write."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from lightning import Trainer, seed_everything
from lightning.pytorch.utilities.seed import isolate_rng

from nlc.auditing.faults import faults
from nlc.auditing.inspection import inspect
from nlc.auditing.result import Audit
from nlc.data import NoisyData, open_data
from nlc.data.contents import contents_of
from nlc.errors import require
from nlc.judging.state import plain_torch
from nlc.methods import Relabel
from nlc.outputs import write_results
from nlc.outputs.quiet import quiet_lightning
from nlc.outputs.run_folder import Checkpoints
from nlc.training.hardware import default_precision

BACKBONE = "timm/vit_small_patch14_dinov2.lvd142m"


@plain_torch()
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

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> x, labels = load_iris(return_X_y=True)
        >>> labels[7] = 2
        >>> nlc.audit(x, labels).labels[0]
        {'id': 7, 'given': '2', 'suggested': '0', ...}
    """
    require(0 <= seed < 2**32, "seed goes from 0 to 2³² − 1")
    options = {"val_share": 0.0, "own_val": False, "encoder": backbone, "encoder_size": size}
    data = open_data(samples, labels, **options | data_options)
    with quiet_lightning(), _seeded(seed):
        method = _fitted(data, out)
    findings = (*inspect(method, data), *faults(data))
    result = replace(method.result, findings=findings).with_summary({f"audit/{f.name}": f.count for f in findings})
    folder, contents = None if out is None else Path(out).expanduser().absolute(), contents_of(data)
    if folder:
        write_results(folder, result, data, contents)
    return Audit(method, data, result, folder, contents)


def _fitted(data: NoisyData, out: str | Path | None) -> Relabel:
    folders = [] if out is None else [Checkpoints(out)]
    for folder in folders:
        folder.check_free("fit")  # before the images are embedded
    trainer = Trainer(
        devices=1,
        precision=default_precision("auto"),
        callbacks=[*folders],
        logger=False,
        enable_checkpointing=bool(folders),
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(method := Relabel(), data)
    if data.has_test:
        trainer.test(method, data, verbose=False)
    return method


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """The caller's random state is left as it was, and so are the variables in which Lightning keeps the seed."""
    before = {name: os.environ.pop(name) for name in ("PL_GLOBAL_SEED", "PL_SEED_WORKERS") if name in os.environ}
    try:
        with isolate_rng():
            seed_everything(seed, verbose=False)
            yield
    finally:
        del os.environ["PL_GLOBAL_SEED"], os.environ["PL_SEED_WORKERS"]
        os.environ |= before
