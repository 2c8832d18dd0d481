"""The CPU time of a whole `nlc audit` of new images and of a second one, beside a timm loop with cleanlab's Datalab.

Each runs as a process of its own, so imports count. The peer needs `pip install "cleanlab[datalab]"`.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ENCODER, SIDE, BATCH = "vit_small_patch14_dinov2.lvd142m", 224, 32


def read(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def peer(folder: Path, count: int | None, out: Path) -> None:
    import numpy as np
    import timm
    import torch
    from cleanlab import Datalab
    from PIL import Image
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    rows, device = read(folder / "labels.csv")[:count], "cuda" if torch.cuda.is_available() else "cpu"
    model = timm.create_model(ENCODER, pretrained=True, num_classes=0, img_size=SIDE).eval().to(device)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model) | {"input_size": SIDE})
    images = (transform(Image.open(folder / row["path"]).convert("RGB")) for row in rows)
    with torch.inference_mode():
        batches = (torch.stack([next(images) for _ in rows[start:][:BATCH]]) for start in range(0, len(rows), BATCH))
        x = np.concatenate([model(batch.to(device)).cpu().numpy() for batch in batches])
    labels = [row["label"] for row in rows]
    lab = Datalab({"label": labels}, label_name="label", verbosity=0)
    lab.find_issues(
        features=x, pred_probs=cross_val_predict(LogisticRegression(C=0.01), x, labels, method="predict_proba")
    )
    out.mkdir()
    flags = lab.get_issues("label").assign(id=[row["path"] for row in rows], flagged=lambda found: found.is_label_issue)
    flags.to_csv(out / "labels.csv")


def cpu_seconds(*words: object) -> float:
    before = os.times()
    subprocess.run([sys.executable, *map(str, words)], check=True, stdout=subprocess.DEVNULL)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with labels.csv (path, label) and truth.csv (id, true)")
    parser.add_argument("--first", type=int, help="take only so many images")
    parser.add_argument("--alone", action="store_true", help="leave out the peer")
    parser.add_argument("--peer_out", type=Path, help=argparse.SUPPRESS)
    args, options = parser.parse_known_args()  # the rest go to `nlc audit`
    if args.peer_out:
        return peer(args.folder, args.first, args.peer_out)
    rows = read(args.folder / "labels.csv")[: args.first]
    true = {row["id"]: row["true"] for row in read(args.folder / "truth.csv")}
    wrong = {row["path"] for row in rows if row["label"] != true[row["path"]]}
    print(f"{len(rows):,} images, {len(wrong)} wrong labels\n\n| Command | CPU s | Mistakes |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, "table.csv")
        table.write_text("path,label\n" + "".join(f"{row['path']},{row['label']}\n" for row in rows), encoding="utf-8")
        ours = "-m", "nlc", "audit", table, "--images", args.folder, f"--cache={scratch}/cache", *options, "--out"
        theirs = __file__, args.folder, f"--first={len(rows)}", "--peer_out"
        commands = {"nlc audit": ours, "the same again": ours} | ({} if args.alone else {"timm and Datalab": theirs})
        for name, words in commands.items():
            seconds = cpu_seconds(*words, out := Path(scratch, name))
            flagged = {row["id"] for row in read(out / "labels.csv") if row["flagged"].lower() == "true"}
            print(f"| {name} | {seconds:.1f} | {len(flagged ^ wrong)} |", flush=True)


if __name__ == "__main__":
    main()
