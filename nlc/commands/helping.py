"""`--model.help` and `--data.help`: a class's own options first, and no list of every class that could fill one."""

import inspect
import textwrap

import docstring_parser

from nlc.training.options import parameters

WIDTH = 120


def class_help(cls: type, flag: str) -> str:
    docs = [docstring_parser.parse(vars(base).get("__doc__") or "") for base in cls.__mro__ if _is_documented(base)]
    texts = {option.arg_name: option.description or "" for doc in reversed(docs) for option in doc.params}
    about = "\n\n".join(filter(None, [docs[0].short_description, docs[0].long_description])) if docs else ""
    lines = [f"--{flag} {cls.__name__}", "", about, ""]
    for name, parameter in parameters(cls).items():
        default = parameter.default
        shown = (
            "required" if default is inspect.Parameter.empty else f"default: {'null' if default is None else default}"
        )
        lines.append(f"  --{flag}.{name} ({shown})")
        lines += textwrap.wrap(texts.get(name, ""), WIDTH, initial_indent=" " * 6, subsequent_indent=" " * 6)
    return "\n".join(lines)


def _is_documented(base: type) -> bool:
    """Lightning's and torch's bases have no options."""
    return base.__module__.partition(".")[0] not in ("lightning", "torch", "abc", "builtins")
