"""Heavy libraries that only some inputs need."""

from importlib import import_module
from typing import Any

from nlc.errors import InputError


def needed(module: str, extra: str) -> Any:
    """Import a module that this extra of nlc installs."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"this needs {error.name}: run pip install 'nlc[{extra}]'") from error
