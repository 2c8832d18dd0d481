"""Where files go, and writing them so that a killed process never leaves half of one."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from pathlib import Path

from nlc.errors import writing


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft to write, and move it over `path` once it is whole."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    with writing(path):
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def new_run_path(name: str) -> Path:
    return Path("runs", f"{time.strftime('%Y%m%d-%H%M%S')}-{name}-{secrets.token_hex(2)}")


def shipped_configs() -> Path:
    return Path(str(resources.files("nlc.configs")))


def or_shipped(name: str, folder: Path = Path()) -> str:
    """The installed copy of a file such as configs/mlcgr/tuned.yaml, if the folder has none. Else the name."""
    shipped = name.startswith("configs/") and not (folder / name).exists()
    return str(copy) if shipped and (copy := shipped_configs() / name.removeprefix("configs/")).is_file() else name
