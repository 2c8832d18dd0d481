"""The options that a checkpoint stores. They reach a constructor only as plain values of known names and types."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from nlc.errors import require


def parameters(cls: type) -> dict[str, inspect.Parameter]:
    """The options of a class: its own first, then those of the bases to which it passes `**kwargs`."""
    found: dict[str, inspect.Parameter] = {}
    for base in cls.__mro__[:-1]:
        if "__init__" not in vars(base):
            continue
        _, *own = _signature(vars(base)["__init__"]).parameters.values()
        found |= {p.name: p for p in own if p.name not in found and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
        if not any(p.kind == p.VAR_KEYWORD for p in own):
            break
    return found


def _signature(function: Callable) -> inspect.Signature:
    try:
        return inspect.signature(function, eval_str=True)
    except NameError:  # a type that is imported only for a type checker
        return inspect.signature(function)


def check_stored(cls: type, options: Any) -> None:
    require(isinstance(options, dict), f"the checkpoint's options of {cls.__name__} are no mapping")
    known = parameters(cls)
    for name, value in options.items():
        require(name in known, f"the checkpoint has the option {name!r}, which {cls.__name__} does not take")
        require(
            is_plain(value, known[name].annotation) or value == known[name].default,
            f"the checkpoint's {name} is not a plain value that {cls.__name__} takes: pass that option again",
        )


def is_plain(value: Any, kind: Any) -> bool:
    """Whether a value is of this type, and made of nothing but numbers, text, None, lists and dicts."""
    origin, args = get_origin(kind) or kind, get_args(kind)
    if kind in (Any, inspect.Parameter.empty) or isinstance(kind, str):
        return is_plain(value, float | str | list | dict | None)
    if origin in (Union, UnionType):
        return any(is_plain(value, member) for member in args)
    if origin is Literal:
        return is_plain(value, float | str | None) and value in args
    if origin in (list, tuple, Sequence):
        members = [member for member in args if member is not ...] or [Any]
        return isinstance(value, list) and all(any(is_plain(item, member) for member in members) for item in value)
    if origin in (dict, Mapping):
        return isinstance(value, dict) and all(is_plain(item, args[1] if args else Any) for item in value.values())
    if origin in (bool, int, float):
        return isinstance(value, int | float)
    if isinstance(origin, type) and issubclass(origin, str | os.PathLike):
        return isinstance(value, str)
    return origin in (None, NoneType) and value is None
