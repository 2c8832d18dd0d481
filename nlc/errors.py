"""The errors that the command line shows as one message, without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args


class NlcError(Exception):
    """A failure whose message tells the user all they need."""


class InputError(NlcError, ValueError):
    """A file or an option cannot be used."""


class FileError(InputError):
    """A file cannot be used."""

    def __init__(self, path: str | Path, cause: str) -> None:
        super().__init__(path, cause)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.args[0]}: {self.cause}"


class DivergedError(NlcError, FloatingPointError):
    """The loss is no longer finite."""


def require(condition: object, message: str) -> None:
    """Raise an `InputError` unless the condition holds."""
    if not condition:
        raise InputError(message)


def require_one_of(literal: Any, **options: object) -> None:
    """Raise an `InputError` unless each option is a value of the `Literal` type."""
    for name, value in options.items():
        require(value in get_args(literal), f"{name} is {' or '.join(get_args(literal))}, not {value!r}")


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Put the subject before the message of an `InputError` that names no file."""
    try:
        yield
    except FileError:
        raise
    except InputError as error:
        raise InputError(f"{subject}: {str(error).removeprefix(f'{subject}: ')}") from None


@contextmanager
def reading(path: str | Path, kind: str) -> Iterator[None]:
    """Turn any failure to read or accept a file into an `InputError` that names it.

    Decoders raise nearly every type of exception on a damaged file, so none is singled out.
    """
    if not Path(path).exists():
        raise FileError(path, "no such file")
    try:
        yield
    except InputError as error:
        raise FileError(path, str(error)) from None
    except Exception as error:
        cause = str(error).partition("\n")[0].partition(". ")[0] or type(error).__name__
        raise FileError(path, f"cut off, damaged or not {kind} ({cause})") from error


@contextmanager
def writing(path: str | Path) -> Iterator[None]:
    """Turn a full disk, a quota or a missing permission into an `InputError` that names the file."""
    try:
        yield
    except OSError as error:
        raise FileError(path, f"cannot be written ({error.strerror or error})") from error
