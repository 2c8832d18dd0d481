"""The commands that go on from a review: the run again with the decisions, and the export."""

import inspect
import os
import shlex
import subprocess
from pathlib import Path
from typing import Any

from nlc.data import NoisyData
from nlc.reviewing.run import Run

# From the data's options to those of an audit.
RENAMED = {"encoder": "backbone", "encoder_size": "size", "encoder_arithmetic": "arithmetic"}
SET_BY_AUDIT = {"review", "val_share", "own_val"}
ONLY_IN_PYTHON = inspect.signature(NoisyData).parameters.keys() - {"cache"}  # `nlc audit` has no such options


def next_command(run: Run, review: str) -> str:
    """A shell command, or a line of Python if the run cannot be repeated without one."""
    if not run.is_audit:
        if run.needs_python:
            return f"review={review!r}  # give this to the data, and fit again"
        return f"{_joined(['nlc', *fit_words(run), '--data.review'])} {_path(review)}"
    options = audit_options(run)
    path = options.pop("path", None)
    if path and not options.keys() & ONLY_IN_PYTHON:
        flags = [word for name, value in options.items() for word in _flag(name, value)]
        return f"{_joined(['nlc', 'audit', path, *flags, '--review'])} {_path(review)}"
    named = ", ".join(f"{name}={value!r}" for name, value in {**options, "review": review}.items())
    return f"nlc.audit({repr(path) if path else 'samples, labels'}, {named})"


def export_command(run: Run) -> str:
    data = [f"--data={run.data_path}"] if run.data_path else []
    return _joined(["nlc", "export", str(run.folder), "cleaned", *data])


def fit_words(run: Run) -> list[str]:
    data = [f"--data.path={run.data_path}"] if run.data_path else []
    return ["fit", "--config", str(run.folder.absolute() / "config.yaml"), *data]


def audit_options(run: Run) -> dict[str, Any]:
    """The arguments of `nlc.audit` that differ from the data's defaults. The config has all."""
    parents = [NoisyData] if run.in_memory else [cls for cls in run.data_class.mro() if issubclass(cls, NoisyData)]
    defaults = {name: each.default for cls in parents for name, each in inspect.signature(cls).parameters.items()}
    defaults |= {"cache": str(Path(defaults["cache"]).expanduser()), "seed": 0}
    options = run.data_options | {"seed": run.config.get("seed_everything", 0)}
    chosen = {name: value for name, value in options.items() if value != defaults.get(name)}
    return {RENAMED.get(name, name): value for name, value in chosen.items() if name not in SET_BY_AUDIT}


def _flag(name: str, value: object) -> list[str]:
    if isinstance(value, list):
        return [f"--{name}", *map(str, value)]
    return [f"--{name}" if value is True else f"--{name}={value}"]


def _joined(words: list[str]) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def _path(path: str) -> str:
    """Quoting would keep a shell from expanding the home folder."""
    return path if path.startswith("~") else _joined([path])
