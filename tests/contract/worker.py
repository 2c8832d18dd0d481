"""One rank of the DDP tests, started by torchrun: `worker FOLDER ACCELERATOR DEVICES NODES VARIANT...`."""

import functools
import logging
import shutil
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

import torch
from lightning import Callback
from lightning.pytorch.callbacks import EarlyStopping, WeightAveraging
from torch import nn

import nlc
from tests.contract.common import images, state, vectors
from tests.helpers import METHODS, fit, trainer


class Averaged(nlc.Forward):
    """With callbacks of Lightning's and a module of its own."""

    def build(self, info):
        super().build(info)
        self.shift = nn.Parameter(torch.zeros(len(info.classes)))

    def corrected_loss(self, logits, given):
        return super().corrected_loss(logits + self.shift, given)

    def configure_callbacks(self):
        return [WeightAveraging(), EarlyStopping("val/loss", min_delta=9, patience=2)]


# Beside every method with its defaults, the meta steps that average whole gradients over the ranks.
# Each part of a batch of 48 has to divide among two ranks and among three.
VARIANTS = {cls.__name__: cls for cls in METHODS} | {
    "MLCGR-full": functools.partial(nlc.MLCGR, lookahead="full", temperature=1.0, meta_lr=1e-3, share=1 / 8),
    "MLNT-full": functools.partial(nlc.MLNT, lookahead="full", relabellings=2),
    "Averaged": Averaged,
}


class States(Callback):
    """The state at the end of every epoch, and of the fit."""

    def __init__(self):
        self.seen = []

    def on_validation_end(self, trainer, method):
        if not trainer.sanity_checking:
            self.seen.append(state(method))

    def on_fit_end(self, trainer, method):
        self.seen.append(state(method))


@dataclass
class Copy(Callback):
    """Of a run folder, as a kill would leave it at the start of the third epoch, or of the last if there are fewer."""

    source: Path
    target: Path

    def on_train_epoch_start(self, trainer, method):
        if trainer.current_epoch <= 2 and trainer.is_global_zero:
            shutil.copytree(self.source, self.target, dirs_exist_ok=True)


class SumsInAnyOrder(Callback):
    """DDP adds three gradients in another order in a process's first step. In 64 bits, that does not show."""

    def on_fit_start(self, trainer, method):
        def mean(_, bucket):
            summed = torch.distributed.all_reduce(bucket.buffer().double(), async_op=True).get_future()
            return summed.then(lambda done: (done.value()[0] / trainer.world_size).float())

        if trainer.world_size > 2:
            trainer.strategy.model.register_comm_hook(None, mean)


def deterministic(cls, ranks, **options):
    """A fit with no dropout, BatchNorm or augmentation, at the same total batch on any number of ranks."""
    torch.manual_seed(0)
    backbone = nn.Sequential(nn.Linear(8, 16), nn.Tanh())
    method = cls(backbone=backbone, batch_size=48 // ranks, optimizer="sgd", epochs=4)
    return fit(method, vectors(203), **options)


def main(folder, accelerator, devices, nodes, *names):
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    ddp = {"accelerator": accelerator, "devices": int(devices), "num_nodes": int(nodes), "strategy": "ddp"}
    ranks = int(devices) * int(nodes)
    for name in names:
        cls, out, states = VARIANTS[name], Path(folder, name), States()

        def staged(run, *callbacks, cls=cls, out=out, ckpt_path=None):
            method = cls(epochs=4, batch_size=8, patience=1, tolerance=0, lr=0.03)
            callbacks = [nlc.RunFolder(out / run), SumsInAnyOrder(), *callbacks]
            return fit(method, images(), callbacks=callbacks, ckpt_path=ckpt_path, **ddp)

        method = staged("whole", states, Copy(out / "whole", out / "resumed"))
        trainer(callbacks=[nlc.RunFolder(out / "whole")], **ddp).predict(method, images())
        staged("resumed", ckpt_path=out / "resumed/checkpoints/last.ckpt")
        plain = deterministic(cls, ranks, **ddp)
        result = {"states": states.seen, "plain": state(plain), "summary": plain.summary}
        torch.save(result, out / f"rank{plain.global_rank}.pt")


if __name__ == "__main__":
    main(*sys.argv[1:])
