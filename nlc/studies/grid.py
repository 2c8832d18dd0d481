"""A study's YAML file, and the cells that it stands for."""

import itertools
import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from nlc.errors import InputError, reading, require
from nlc.files import or_shipped, shipped_configs

KEYS = ("title", "methods", "data", "seeds", "grid", "options", "baseline", "curves", "cluster")
SEED_OPTIONS = ("seed_everything", "data.noise_seed", "data.split_seed")
RESERVED = (*SEED_OPTIONS, "seed", "out", "ckpt_path", "shared_stages", "trainer.devices", "trainer.num_nodes")
MOST_CELLS = 100_000


def slug(*parts: str) -> str:
    """Names as one file name."""
    return "--".join(re.sub(r"[^\w.+=]+", "-", part).strip("-.") for part in parts)


@dataclass(frozen=True)
class Cell:
    """One `nlc fit`."""

    data: str
    method: str  # with the values that the grid gives it
    seed: int
    args: tuple[str, ...]

    @property
    def name(self) -> str:
        return slug(self.data, self.method, f"seed {self.seed}")


@dataclass(frozen=True)
class Grid:
    """The cells of a study, in an order that lets later methods find the stages of earlier ones."""

    title: str
    cells: list[Cell]
    baseline: str  # the method that the others are compared with
    curves: list[str]  # columns of metrics.csv to plot
    cluster: dict[str, Any]  # submitit's parameters


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped_configs().glob("studies/*.yaml"))}


def read_grid(config: str | Path, extra: Sequence[str] = (), seeds: Sequence[int] | None = None) -> Grid:
    """`config` is a file or the name of a shipped study. `extra` goes to every cell, after all else."""
    file = Path(or_shipped(str(config)))
    path = file if file.is_file() else shipped().get(str(config))
    require(path, f"{config} is neither a file nor a shipped study: {', '.join(shipped())}")
    assert path
    for arg in extra:
        require(arg.lstrip("-").partition("=")[0] not in RESERVED, f"a study sets {arg} itself")
    with reading(path, "a YAML study"):
        spec = _load(path)
        require(isinstance(spec, dict), "it should hold the keys methods and data")
        unknown = [key for key in spec if key not in KEYS]
        require(not unknown, f"it has the unknown keys {unknown}: choose from {', '.join(KEYS)}")
        return _grid(spec, path, extra, seeds)


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: Any, deep: bool = False) -> dict:
        """YAML would silently keep the last of two methods with one name."""
        names = [key.value for key, _ in node.value]
        for number, (key, _) in enumerate(node.value):
            require(key.value not in names[:number], f"line {key.start_mark.line + 1} repeats the key {key.value}")
        return super().construct_mapping(node, deep)


def _load(path: Path) -> Any:
    try:
        return yaml.load(path.read_text(encoding="utf-8"), _Loader)
    except yaml.MarkedYAMLError as error:
        raise InputError(f"line {error.problem_mark and error.problem_mark.line + 1}: {error.problem}") from error


def _grid(spec: dict[str, Any], path: Path, extra: Sequence[str], seeds: Sequence[int] | None) -> Grid:
    methods, sets = (_entries(spec, key, path.parent) for key in ("methods", "data"))
    seeds = seeds or spec.get("seeds", 3)
    seeds = range(seeds) if isinstance(seeds, int) else seeds
    require(
        isinstance(seeds, Sequence) and seeds and all(isinstance(seed, int) for seed in seeds[:MOST_CELLS]),
        "seeds is a positive number or a list of whole numbers",
    )
    assert seeds
    axes = _mapping(spec.get("grid"), "grid")
    for name, values in axes.items():
        require(isinstance(values, list) and values, f"the grid needs a list of values for {name}")
    count = math.prod(map(len, (methods, sets, seeds, *axes.values())))
    require(count <= MOST_CELLS, f"it has {count:,} cells; the limit is {MOST_CELLS:,}")
    options = _mapping(spec.get("options"), "options")
    require(not {"model", "data"} & {*options, *axes}, "a class can be named only under methods and data")
    shared = _flags(options)
    points = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    cells = []
    for method, point, data, seed in itertools.product(methods, points, sets, seeds):
        (model, model_options), (source, data_options) = methods[method], sets[data]
        seeded = [f"--{name}={seed}" for name in SEED_OPTIONS]
        args = (*model, *source, *shared, *data_options, *model_options, *_flags(point), *extra, *seeded)
        cells.append(Cell(_labelled(data, point, True), _labelled(method, point, False), seed, args))
    names = [cell.name.casefold() for cell in cells]
    require(len(set(names)) == len(names), "two cells would share a folder: a seed repeats, or two names are too alike")
    baseline = str(spec.get("baseline", cells[0].method))
    labels = list(dict.fromkeys(cell.method for cell in cells))
    require(baseline in labels, f"the baseline {baseline!r} is not among the methods {labels}")
    curves = spec.get("curves", [])
    require(isinstance(curves, list), "curves is a list of columns of metrics.csv")
    return Grid(str(spec.get("title", path.stem)), cells, baseline, curves, _mapping(spec.get("cluster"), "cluster"))


def _entries(spec: dict[str, Any], key: str, folder: Path) -> dict[str, tuple[list[str], list[str]]]:
    """For each name, the flags that choose its class, and those of its further options."""
    entries, part = spec.get(key, {}), "model" if key == "methods" else "data"
    require(entries, f"it names no {key}")
    names_only = isinstance(entries, list) and all(isinstance(entry, str) for entry in entries)
    entries = dict.fromkeys(entries) if names_only else _mapping(entries, key)
    found = {}
    for name, entry in entries.items():
        options = _mapping(entry, str(name))
        chosen = options.pop(part, name)
        if "config" in options:
            config = folder / or_shipped(options.pop("config"), folder)
            with reading(config, f"a YAML config with the key {part}"):
                chosen = _load(config)[part]
        for option in options if part == "model" else ():
            require(
                not option.startswith("data") or option == "data.trusted",
                f"the method {name} sets {option}, but all methods must get the same data",
            )
        found[str(name)] = _flags({part: chosen}), _flags(options)
    return found


def _mapping(value: Any, name: str) -> dict[str, Any]:
    require(value is None or isinstance(value, dict), f"{name} should map names to values, but is {value!r}")
    return dict(value or {})


def _flags(options: Mapping[str, Any]) -> list[str]:
    for name in options:
        require(name not in RESERVED, f"it sets {name}, which a study sets itself")
    return [f"--{name}={_text(value)}" for name, value in options.items()]


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _labelled(name: str, point: dict[str, Any], of_data: bool) -> str:
    own = {key: value for key, value in point.items() if key.startswith("data.") == of_data}
    return ", ".join([name, *(f"{key.rpartition('.')[2]}={_text(value)}" for key, value in own.items())])
