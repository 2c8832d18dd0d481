"""The `nlc` command. This file imports nothing heavy, so that help and typing mistakes answer at once."""

import argparse
import gc
import io
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from nlc import __version__
from nlc.cli import audit, export, review, study
from nlc.errors import NlcError

COMMANDS = {
    "fit": "train a method, test it and write a run folder",
    "validate": "score a checkpoint on the noisy validation split",
    "test": "score a checkpoint on the test split",
    "predict": "label new samples with a checkpoint",
}
OWN_COMMANDS = {
    "audit": (audit, "list the wrong labels of your own images or feature vectors"),
    "review": (review, "decide on a run's suspect labels in the browser"),
    "export": (export, "write the corrected data set in the form in which it came"),
    "study": (study, "run a grid of methods, data, options and seeds, and compare them"),
}
EXAMPLES = """examples:
  nlc audit photos/ --out runs/c
  nlc review runs/c
  nlc export runs/c cleaned/
  nlc fit --model Forward --data FashionMNIST06 --out runs/a
  nlc fit --data Arrays --data.path mine.npz
  nlc test --ckpt_path runs/a/checkpoints/best.ckpt
  nlc study t-revision --out runs/d
  nlc fit --model.help Forward"""


def main(args: Sequence[str] | None = None) -> None:
    args = list(sys.argv[1:] if args is None else args)
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():  # Windows would write a file in cp1252
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    parser = argparse.ArgumentParser(
        prog="nlc",
        description="Train classifiers when some labels are wrong, and list the wrong labels.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"nlc {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, purpose in COMMANDS.items():
        commands.add_parser(name, help=purpose)
    for name, (module, purpose) in OWN_COMMANDS.items():
        module.add_options(
            commands.add_parser(name, allow_abbrev=False, help=purpose, description=f"{purpose.capitalize()}.")
        )
    parsed, rest = parser.parse_known_args(args[:1] if args and args[0] in COMMANDS else args or ["--help"])
    options = vars(parsed)
    if "options" in options:  # a study passes on what it does not know
        options["options"] = rest
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    command = options.pop("command")
    try:
        _import_lightning()
        if command in OWN_COMMANDS:
            OWN_COMMANDS[command][0].run(**options)
        else:
            from nlc.commands.lightning_cli import run

            run(command, args[1:])
    except NlcError as error:
        sys.exit(f"nlc: error: {error}")
    except KeyboardInterrupt:
        print("\nnlc: interrupted." + " The same command goes on." * (command == "study"), file=sys.stderr)
        sys.exit(128 + signal.SIGINT)


def _import_lightning() -> None:
    """Out of the garbage collector's sight: going through its objects again and again takes a quarter of the time."""
    if gc.isenabled() and "lightning" not in sys.modules:
        gc.disable()
        try:
            import_module("lightning")
            gc.freeze()
        finally:
            gc.enable()
