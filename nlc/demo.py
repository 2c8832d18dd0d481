"""`python -m nlc.demo`: clean a folder of handwritten digits, some of which are filed under the wrong class.

It trains from scratch, where `nlc audit` would use a pretrained backbone, so that it needs no download.
"""

import shlex
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from nlc.cli import main as command
from nlc.files import new_run_path


def write_digits(folder: str | Path, noise_rate: float = 0.2) -> None:
    """Write scikit-learn's 1,797 digits into class folders, this share of them into a wrong one.

    A file's name ends in its true class, as in `0017-true-7.png`. Only `misfiled` reads that.
    """
    digits, random = load_digits(), np.random.default_rng(0)
    for number, (pixels, true) in enumerate(zip(digits.images, digits.target, strict=True)):
        given = (true + random.integers(1, 10)) % 10 if random.random() < noise_rate else true
        path = Path(folder, str(given), f"{number:04}-true-{true}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(255 - pixels * 255 / 16)).save(path)


def misfiled(folder: str | Path) -> str:
    """Say how many of those digits lie in a wrong folder."""
    wrong = [path.stem[-1] != path.parent.name for path in Path(folder).glob("*/*.png")]
    return f"{sum(wrong):,} of {len(wrong):,} images are in the wrong folder"


def main() -> None:
    noisy, run, cleaned = map(new_run_path("demo").joinpath, ("digits", "run", "cleaned"))
    write_digits(noisy)
    print(f"Before: {misfiled(noisy)}.")
    _show("fit", "--data", "Images", "--data.path", noisy, "--out", run, "--trainer.enable_progress_bar", "false")
    _show("export", run, cleaned, "--above", 0.5)
    print(f"\nAfter: {misfiled(cleaned)}.\nOpen {(run / 'report.html').absolute().as_uri()}")


def _show(*words: object) -> None:
    args = list(map(str, words))
    print(f"\n$ nlc {shlex.join(args)}", flush=True)
    command(args)


if __name__ == "__main__":
    main()
