"""JPEG files of 500×375 pixels into training batches of 224, beside Pillow alone. It uses a GPU if there is one."""

import argparse
import tempfile
import time
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_sample_image

import nlc
from nlc.data import files, jpeg
from nlc.data.loaders import Place

GPU = torch.cuda.is_available()


def seconds(batches: Iterable) -> float:
    """On a CPU, the time of all cores together."""
    clock = time.perf_counter if GPU else time.process_time
    started = clock()
    for _ in batches:
        pass
    if GPU:
        torch.cuda.synchronize()
    return clock() - started


def compare(name: str, image: Image.Image, count: int, folder: Path) -> None:
    for number in range(count):
        (folder / str(number % 2)).mkdir(exist_ok=True)
        image.save(folder / str(number % 2) / f"{number}.jpg")
    (data := nlc.Images(folder, val_share=0, shift=16, flip=True, cache=folder / ".cache")).setup("fit")
    device = torch.device("cuda:0" if GPU else "cpu")
    loader, rows = replace(data.train_dataloader(), place=Place(device, 0, 1)), torch.arange(count).split(128)
    ways = {"Pillow": patch.object(jpeg, "on_cpu", lambda *_: None)}
    ways["CPU"] = patch.object(jpeg, "has_decoder", lambda _: False)
    ways |= {"nvJPEG": nullcontext()} if jpeg.has_decoder(device) else {}
    best = dict.fromkeys(ways, np.inf)
    for _ in range(3):
        data.train.x._sound[:] = 0
        for way, chosen in ways.items():
            with chosen:
                best[way] = np.minimum(best[way], [seconds(data.train.x.fetch(rows, device)), seconds(loader)])
    for way, times in best.items():
        ratios = best["Pillow"] / times
        print(f"| {name} | {way} |", *(f"{count / t:,.0f} | {r:.2f}x |" for t, r in zip(times, ratios, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2048 if GPU else 256)
    count, files.CACHE_BYTES = parser.parse_args().count, 0
    noise = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)
    print("| Image | Decoder | Decoded a second | Speed | With augmentation | Speed |\n" + "| --- " * 6 + "|")
    for name, pixels in {"Enlarged noise": noise, "A photo": load_sample_image("china.jpg")}.items():
        with tempfile.TemporaryDirectory() as folder:
            compare(name, Image.fromarray(pixels).resize((500, 375)), count, Path(folder))


if __name__ == "__main__":
    main()
