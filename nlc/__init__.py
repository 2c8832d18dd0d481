"""Noisy label correction: Lightning modules that train classifiers when some labels are wrong."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nlc.errors import DivergedError, InputError

__version__ = "0.3.0"

if TYPE_CHECKING:
    from nlc.auditing import *  # noqa: F403
    from nlc.data import *  # noqa: F403
    from nlc.exporting import *  # noqa: F403
    from nlc.methods import *  # noqa: F403
    from nlc.outputs import *  # noqa: F403
    from nlc.studies import *  # noqa: F403

_PACKAGES = ("nlc.methods", "nlc.data", "nlc.outputs", "nlc.auditing", "nlc.exporting", "nlc.studies")
_FUNCTIONS = (
    "audit",
    "export",
    "find_wrong_labels",
    "from_dataset",
    "near_duplicates",
    "strays",
    "study",
    "write_results",
)


def __getattr__(name: str) -> Any:
    """Import a class on first use, so that `nlc --help` does not wait for torch."""
    if name == "__all__":
        return [*(name for package in _PACKAGES for name in import_module(package).__all__), *_ERRORS]
    if name[:1].isupper() or name in _FUNCTIONS:
        for package in map(import_module, _PACKAGES):
            if name in package.__all__:
                return getattr(package, name)
    raise AttributeError(f"module 'nlc' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *__getattr__("__all__")]


_ERRORS = (DivergedError.__name__, InputError.__name__)
