"""What a command line and its config files name, found before they are parsed in full."""

import argparse
import re
import sys
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import yaml

from nlc.errors import InputError, reading

COMPONENTS = ("model", "data", "optimizer", "lr_scheduler")
CLASS_PATH = re.compile(r"(?<![\w./-])([A-Za-z_]\w*)(?:\.\w+)*\.[A-Z]\w*(?![\w./])")


@dataclass
class Component:
    """What the user says of the method, the data, the optimiser or the scheduler."""

    class_path: str | None = None
    options: set[str] = field(default_factory=set)
    path: str | None = None  # of the data

    def take(self, value: Any) -> None:
        if isinstance(value, str) and Path(value).suffix in (".yaml", ".yml", ".json"):
            value = _read(value)
        if isinstance(value, dict):
            self.class_path = value.get("class_path", self.class_path)
            self.path = value.get("path") or value.get("init_args.path") or self.path
            nested = (name for key in ("init_args", "dict_kwargs") for name in value.get(key) or ())
            self.options |= {name.removeprefix("init_args.").split(".")[0] for name in (*value, *nested)}
        elif value:
            self.class_path = str(value)

    def load(self) -> None:
        """Import the module that the user has named."""
        if module := (self.class_path or "").rpartition(".")[0]:
            try:
                import_module(module)
            except ModuleNotFoundError as error:
                raise InputError(f"{self.class_path}: {error}") from error


@dataclass
class Named:
    ckpt_path: str | None = None
    components: dict[str, Component] = field(default_factory=lambda: {name: Component() for name in COMPONENTS})


def peek(args: list[str]) -> Named:
    parser = argparse.ArgumentParser(prog="nlc", add_help=False, allow_abbrev=False)
    parser.add_argument("-c", "--config", action="append", default=[])
    for name in ("ckpt_path", "data.path", "data.init_args.path", *COMPONENTS):
        parser.add_argument(f"--{name}", action="append", default=[])
    given, named = vars(parser.parse_known_args(args)[0]), Named()
    configs = [_read(path) for path in given.pop("config")]
    _reach_working_folder(f"{configs} {args}")
    settings = [item for config in configs for item in config.items()]
    settings += [(key, _inline(value)) for key, values in given.items() for value in values]
    settings += [(arg[2:].partition("=")[0].rstrip("+"), None) for arg in args if arg.startswith("--")]
    for key, value in settings:
        name, _, option = str(key).partition(".")
        if name == "ckpt_path":
            named.ckpt_path = value or named.ckpt_path
        elif name in COMPONENTS:
            named.components[name].take({option: value} if option else value)
    return named


def _read(path: str) -> dict[str, Any]:
    with reading(path, "a YAML config"):
        return dict(yaml.safe_load(Path(path).read_text(encoding="utf-8")) or {})


def _inline(value: str) -> Any:
    try:
        return yaml.safe_load(value) if value.lstrip().startswith("{") else value
    except yaml.YAMLError:  # the full parser says what is wrong
        return None


def _reach_working_folder(text: str) -> None:
    """Make it importable, as `python -m` does, but only if the user names a class in one of its files."""
    folder = str(Path.cwd())
    if folder not in sys.path and any(
        Path(f"{top}.py").exists() or Path(top).is_dir() for top in CLASS_PATH.findall(text)
    ):
        sys.path.append(folder)
