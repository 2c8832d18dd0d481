"""`nlc audit`. Its options are parsed before torch is imported."""

import argparse
import shlex
from functools import partial

from nlc.files import new_run_path

COLUMNS = {"label": "holds the labels", "id": "names the samples", "group": "tells which samples belong together"}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", help="class folders, a table, an .npz file, or hf://datasets/OWNER/NAME")
    parser.add_argument("--out", help="the run folder; by default a new one under runs/")
    parser.add_argument("--review", metavar="CSV", help="the decisions that you downloaded from an earlier report")
    parser.add_argument("--backbone", metavar="timm/NAME", help="embeds the images; by default DINOv2-S")
    parser.add_argument("--size", type=int, help="the side of the images that it sees; by default 112 to 224")
    parser.add_argument(
        "--arithmetic", choices=("int8", "bf16", "fp32"), help="of the backbone; by default the quickest"
    )
    parser.add_argument(
        "--devices", type=int, default=1, help="the GPUs, or else CPU processes, that share the embedding"
    )
    parser.add_argument("--cache", metavar="FOLDER", help="keeps the features; by default ~/.cache/nlc/features")
    parser.add_argument("--images", metavar="FOLDER", help="holds the files that a table names")
    for name, purpose in COLUMNS.items():
        parser.add_argument(f"--{name}_column", metavar="HEAD", help=f"the column of a table that {purpose}")
    parser.add_argument("--annotators", metavar="HEAD", nargs="+", help="the column that names them, or one for each")
    parser.add_argument("--text_columns", metavar="HEAD", nargs="+", help="the columns of a table that hold text")
    parser.add_argument("--text_encoder", metavar="NAME", help="embeds that text")
    parser.add_argument("--ignore", metavar="HEAD", nargs="+", help="the columns of a table that are no features")
    parser.add_argument("--exact_labels", action="store_true", default=None, help="keep Cat and cat apart")
    parser.add_argument("--seed", type=int, default=0, help="by default 0")


def run(path: str, out: str | None, seed: int, devices: int, **options: object) -> None:
    from nlc.auditing import audit
    from nlc.auditing.run import audited_data
    from nlc.auditing.sharing import Rank, embed_share
    from nlc.outputs.console import result_text

    folder = out or new_run_path("audit")
    chosen: dict = {name: value for name, value in options.items() if value is not None}
    if (rank := Rank.launched()).number:
        embed_share(partial(audited_data, path, **chosen), rank)
        return
    print(result_text(audit(path, out=folder, seed=seed, devices=devices, **chosen).summary))
    print(f"Results are in {folder}. To decide on the suspects: nlc review {shlex.quote(str(folder))}")
