"""jsonargparse's errors, cut down from a tree of the types that it tried to the line that matters."""

import inspect
import re

from nlc import data, methods

TREE = "Does not validate against any of the Union subtypes"
NEEDLESS = re.compile(r"Subtypes:|Errors:|Given value|Problem with given|Expected a path|Expected a <class 'NoneType'>")


def short_message(message: str) -> str:
    if message.endswith("required: fit.data"):
        return f"name the data, such as --data Digits. The choices are {_choices('data')}"
    if TREE not in message:
        return message
    keys = re.findall(r'Parser key "([^"]+)"', message)
    lines = (line.strip(" -") for line in message.splitlines())
    causes = [
        line for line in lines if line and TREE not in line and "Parser key" not in line and not NEEDLESS.match(line)
    ]
    cause = re.sub(r"<class '([\w.]+)'>", r"\1", "; ".join(causes)).replace("typing.", "")
    if keys in (["model"], ["data"]) and re.search("dot import path|is abstract", cause):
        given = re.search(r"dot import path string: (.*)", cause)
        cause = f"{f'{given[1]!r} is unknown' if given else 'name a class first'}. The choices are {_choices(keys[0])}"
    return f"--{'.'.join(keys)}: {cause}" if keys else cause


def _choices(key: str) -> str:
    package = methods if key == "model" else data
    return ", ".join(sorted(name for name in package.__all__ if not inspect.isabstract(getattr(package, name))))
