"""CPU seconds and memory until the first training step, on a generated Clothing1M tree with 1,000,000 keys."""

import resource
import tempfile
import time
from pathlib import Path

import lightning as L
from PIL import Image

import nlc

KEYS, FILES = 1_000_000, 1_000


def write_tree(root: Path) -> None:
    """A thousand links to one folder of a thousand images give a million keys of the real length."""
    folder = root / "pictures"
    folder.mkdir()
    (root / "images").mkdir()
    for number in range(FILES):
        Image.new("RGB", (300, 400), (number % 256, 0, 0)).save(folder / f"{number:010},{number:010}.jpg")
        (root / "images" / f"{number:04}").symlink_to(folder)
    for kind, split, count in (("noisy", "train", KEYS), ("clean", "test", 10_526)):
        with (
            (root / f"{kind}_label_kv.txt").open("w") as labels,
            (root / f"{kind}_{split}_key_list.txt").open("w") as keys,
        ):
            for number in range(count):
                key = f"images/{number // FILES:04}/{number % FILES:010},{number % FILES:010}.jpg"
                print(key, number % 14, file=labels)
                print(key, file=keys)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts in KiB


class FirstStep(L.Callback):
    def on_train_batch_start(self, *_: object) -> None:
        raise InterruptedError


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_tree(Path(scratch))
        data = nlc.Clothing1M(scratch, balanced=True, epoch_size=32_000)
        trainer = L.Trainer(devices=1, default_root_dir=scratch, callbacks=[FirstStep()], enable_progress_bar=False)
        before, started = peak_megabytes(), time.process_time()
        data.setup("fit")
        index = peak_megabytes() - before
        try:
            trainer.fit(nlc.Baseline(batch_size=32), data)
        except InterruptedError:
            print(f"first step after {time.process_time() - started:.1f} CPU s; the index peaked at {index:.0f} MB")


if __name__ == "__main__":
    main()
