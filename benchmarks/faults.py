"""Plant faults in a folder of photos, and compare the audit's check with cleanvision's on one core.

pip install cleanvision
python benchmarks/faults.py photos/ --skip 300
"""

import argparse
import contextlib
import io
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from cleanvision import Imagelab
from PIL import Image, ImageFilter

from nlc.data.decoding import Thumbnails, upright
from nlc.data.faults import RULES, find_faults
from nlc.data.listing import image_names

THEIRS = {
    "low_information": "blank",
    "odd_size": "tiny",
    "odd_aspect_ratio": "oddly shaped",
    "dark": "dark",
    "light": "bright",
    "blurry": "blurred",
}
EVERY = 5 * len(RULES)  # one photo in so many gets each fault


def planted(photo: Image.Image, fault: str, rng: np.random.Generator) -> Image.Image:
    """Each fault has a range of strengths, from plain to see to extreme."""
    pixels, (width, height) = np.asarray(photo, np.float32), photo.size
    if fault == "blurred":
        return photo.filter(ImageFilter.GaussianBlur(rng.uniform(0.01, 0.04) * min(photo.size)))
    if fault == "tiny":
        scale = rng.uniform(0.03, 0.2)
        return photo.resize((max(1, round(scale * width)), max(1, round(scale * height))))
    if fault == "oddly shaped":
        ratio = rng.uniform(3, 8)
        return photo.crop((0, 0, width, width / ratio) if width >= height else (0, 0, height / ratio, height))
    if fault == "blank":
        pixels = rng.uniform(0, 255, 3) + rng.normal(0, rng.uniform(0, 2), pixels.shape)
    else:
        left = rng.uniform(0.04, 0.25)
        pixels = pixels * left if fault == "dark" else 255 - (255 - pixels) * left
    return Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8))


def ours(folder: Path) -> dict[str, set[str]]:
    names = list(image_names(folder))
    measures = Thumbnails(folder).measures(names)
    return {names[row]: {fault} for row, fault, _ in find_faults(measures, np.zeros(len(names), int))}


def theirs(folder: Path) -> dict[str, set[str]]:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        lab = Imagelab(data_path=str(folder))
        lab.find_issues({name: {} for name in THEIRS}, n_jobs=1, verbose=False)
    rows = lab.issues.to_dict("index").items()
    return {Path(path).name: {fault for name, fault in THEIRS.items() if row[f"is_{name}_issue"]} for path, row in rows}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photos", type=Path, help="a folder of photos without faults")
parser.add_argument("--skip", type=int, default=0, help="leave out the first photos")
parser.add_argument("--count", type=int, help="use only so many")
parser.add_argument("--side", type=int, help="first resize them to this longer side")
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

rng, truth = np.random.default_rng(args.seed), {}
with tempfile.TemporaryDirectory() as folder:
    for number, name in enumerate(rng.permutation(list(image_names(args.photos))[args.skip :][: args.count])):
        photo, fault = upright(args.photos / name), dict(enumerate(RULES)).get(number % EVERY, "")
        photo = photo.resize([side * args.side // max(photo.size) for side in photo.size]) if args.side else photo
        (planted(photo, fault, rng) if fault else photo).save(Path(folder, f"{number}.jpg"), quality=90)
        truth[f"{number}.jpg"] = fault
    groups = {fault: [name for name in truth if truth[name] == fault] for fault in (*RULES, "")}
    print("| |", " | ".join(f"{fault or 'untouched'} ({len(names)})" for fault, names in groups.items()), end="")
    print(" | named rightly | CPU s |\n|" + " --- |" * (len(groups) + 3))
    for title, check in (("nlc", ours), ("cleanvision", theirs)):
        start = time.process_time() + sum(os.times()[2:4])
        found = check(Path(folder))
        seconds = time.process_time() + sum(os.times()[2:4]) - start
        counts = [sum(bool(found.get(name)) for name in names) for names in groups.values()]
        right = sum(fault in found.get(name, ()) for name, fault in truth.items())
        print(f"| {title} |", " | ".join(map(str, counts)), f"| {right} | {seconds:.2f} |")
