"""From a path or arrays to a finished audit: read and embed, judge and fit, inspect, write."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from lightning import Trainer, seed_everything
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.seed import isolate_rng

from nlc.auditing.faults import faults
from nlc.auditing.inspection import inspect
from nlc.auditing.result import Audit
from nlc.auditing.sharing import embed_together
from nlc.backbones.pretrained import DINO
from nlc.data import NoisyData, open_data
from nlc.data.contents import contents_of
from nlc.errors import require
from nlc.judging.state import plain_torch
from nlc.methods import Relabel
from nlc.outputs import write_results
from nlc.outputs.quiet import quiet_lightning
from nlc.outputs.run_folder import Checkpoints
from nlc.protocol import Arithmetic
from nlc.training.hardware import default_precision

BACKBONE = f"timm/{DINO}"


@plain_torch()
def audit(
    samples: Any,
    labels: Any = None,
    *,
    out: str | Path | None = None,
    backbone: str = BACKBONE,
    size: int | None = None,
    seed: int = 0,
    arithmetic: Arithmetic | None = None,
    devices: int = 1,
    **data_options: Any,
) -> Audit:
    """Find the wrong labels, near-duplicates and strays of a data set, and fit a classifier on its features.

    Args:
        samples: A folder of class folders, a CSV file of paths and labels, an .npz file, a dict with the keys of
            such a file, or an array of images or feature vectors.
        labels: The labels of such an array.
        out: The run folder to write. By default none.
        backbone: The pretrained backbone that embeds the images. Feature vectors need none.
        size: The side of the images that it sees. By default 224, or 112 for images that are no larger. On a CPU,
            the default backbone sees 140 in place of 224.
        seed: Of the training.
        arithmetic: In which the backbone computes: int8, bf16 or fp32. By default the quickest that suits it here.
        devices: The GPUs, or else processes on the CPU, that share the embedding.
        data_options: Those of every data set, such as `review`, `classes` and `cache`.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> x, labels = load_iris(return_X_y=True)
        >>> labels[7] = 2
        >>> nlc.audit(x, labels).labels[0]
        {'id': 7, 'given': '2', 'suggested': '0', ...}
    """
    require(0 <= seed < 2**32, "seed goes from 0 to 2³² − 1")
    data = (opened := partial(audited_data, samples, labels, backbone, size, arithmetic, **data_options))()
    folders = [] if out is None else [Checkpoints(out)]
    for checkpoints in folders:
        checkpoints.check_free("fit")  # before the images are embedded
    embed_together(data, opened, devices)
    with quiet_lightning(), _seeded(seed):
        method = _fitted(data, folders)
    findings = (*inspect(method, data), *faults(data))
    result = replace(method.result, findings=findings).with_summary({f"audit/{f.name}": f.count for f in findings})
    folder, contents = None if out is None else Path(out).expanduser().absolute(), contents_of(data)
    if folder:
        write_results(folder, result, data, contents)
    return Audit(method, data, result, folder, contents)


def audited_data(
    samples: Any,
    labels: Any = None,
    backbone: str = BACKBONE,
    size: int | None = None,
    arithmetic: Arithmetic | None = None,
    **data_options: Any,
) -> NoisyData:
    require(backbone, "an audit needs a backbone for images: leave it out, or name one as timm/NAME")
    options = {"encoder": backbone, "encoder_size": size, "encoder_arithmetic": arithmetic}
    return open_data(samples, labels, **{"val_share": 0.0, "own_val": False} | options | data_options)


def _fitted(data: NoisyData, folders: list[Checkpoints]) -> Relabel:
    trainer = Trainer(
        devices=1,
        precision=default_precision("auto"),
        callbacks=[*folders],
        plugins=[LightningEnvironment()],  # the fit is this process's alone, whatever launched it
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
