"""`nlc export`. Its options are parsed before torch is imported."""

import argparse
import signal
from typing import Any


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", help="the run folder of an audit or a fit")
    parser.add_argument("dest", help="a new folder for the corrected data set")
    parser.add_argument("--above", type=float, metavar="P", help="also apply the suggestions above this probability")
    parser.add_argument("--review", metavar="CSV", help="the decisions; by default those of the run folder")
    parser.add_argument("--link", action="store_true", help="link the image files instead of copying them")
    parser.add_argument("--data", metavar="PATH", help="where the run's data is, if it has moved or was in memory")
    parser.add_argument("--images", metavar="FOLDER", help="where the images of its table are, if they have moved")


def run(folder: str, dest: str, **options: Any) -> None:
    from nlc.exporting import export

    before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the draft is cleared
    try:
        done = export(folder, dest, **options)
    finally:
        signal.signal(signal.SIGTERM, before)
    print(f"{done}: see {done.changes_file}")
    print(f"The corrected set is {done.data}" + f", with its images in {done.images}" * bool(done.images))
