"""What a training step sends to a device: `python -m tests.contract.steps Relabel SOP:plus=true`."""

import argparse
import warnings
from collections import Counter

import yaml
from lightning import Callback

import nlc
from nlc.outputs.quiet import quiet_lightning
from tests.contract import spare
from tests.helpers import METHODS, blobs, trainer

KINDS = ("operations", "transfers", "waits")


class Steps(Callback):
    """The counts of each stage's last epoch, from its start to the end of its last step, the loader's included."""

    def __init__(self):
        self.means, self.within = {}, {}

    def on_train_epoch_start(self, trainer, method):
        for kind in KINDS:
            getattr(spare.card, kind).clear()

    def on_train_batch_end(self, trainer, method, outputs, batch, number):
        counts = {kind: +getattr(spare.card, kind) for kind in KINDS}
        if not number:
            self._first = counts
        self.means[method.stage_name] = {
            kind: Counter({name: count / (number + 1) for name, count in counts[kind].items()}) for kind in KINDS
        }
        self.within[method.stage_name] = {kind: counts[kind] - self._first[kind] for kind in KINDS}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=[cls.__name__ for cls in METHODS], help="NAME:OPTION=VALUE:...")
    parser.add_argument("--steps", type=int, default=32, help="in an epoch")
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--names", action="store_true", help="list the operations")
    args = parser.parse_args()
    spare.install()
    warnings.simplefilter("ignore")
    print("| Method | Stage | Operations | Transfers | Waits |\n| --- | --- | --- | --- | --- |")
    for given in args.methods:
        name, *options = given.split(":")
        options = {key: yaml.safe_load(value) for key, value in (option.split("=") for option in options)}
        method, steps = getattr(nlc, name)(**{"epochs": 2, "batch_size": args.batch} | options), Steps()
        arrays = blobs(args.steps * args.batch, shape=(8, 8, 3))
        data = nlc.Arrays(arrays=arrays, shift=1, flip=True, val_share=0, noise="pair", noise_rate=0.25, trusted=30)
        with quiet_lightning():
            trainer(accelerator="auto", callbacks=[steps]).fit(method, data)
        for stage, means in steps.means.items():
            print(f"| {given} | {stage} |", *(f"{means[kind].total():.1f} |" for kind in KINDS))
            for kind in KINDS if args.names else ():
                print(f"  {kind}:", ", ".join(f"{name} {count:.1f}" for name, count in means[kind].most_common()))


if __name__ == "__main__":
    main()
