"""pyproject.toml names every package that is imported, and none that is not."""

import ast
import sys
import tomllib
from functools import cache
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.helpers import REPOSITORY

PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = dict(PROJECT["optional-dependencies"])
DEV = EXTRAS.pop("dev")
FOR_USERS = [*PROJECT["dependencies"], *(requirement for extra in EXTRAS.values() for requirement in extra)]
distributions = cache(packages_distributions)


def names(requirements):
    return {canonicalize_name(Requirement(requirement).name) for requirement in requirements}


def modules(node):
    match node:
        case ast.Import():
            return [alias.name for alias in node.names]
        case ast.ImportFrom(level=0):
            return [node.module]
        case ast.Call(func=ast.Name("needed") | ast.Attribute(attr="importorskip"), args=[ast.Constant(name), *_]):
            return [name]
    return []


def imported(folder, nodes=ast.walk):
    """For each module of another package, the packages that may bring it."""
    trees = (ast.parse(path.read_bytes()) for path in (REPOSITORY / folder).rglob("*.py"))
    tops = {module.partition(".")[0] for tree in trees for node in nodes(tree) for module in modules(node)}
    others = tops - sys.stdlib_module_names - {"nlc", "tests"}
    return {top: set(map(canonicalize_name, distributions().get(top, [top]))) for top in others}


def undeclared(found, requirements):
    return {module for module, packages in found.items() if not packages & names(requirements)}


def test_what_is_imported_is_declared():
    assert not undeclared(imported("nlc", lambda tree: tree.body), PROJECT["dependencies"])
    assert not undeclared(imported("nlc"), FOR_USERS)
    assert not undeclared(imported("tests"), [*PROJECT["dependencies"], *DEV])


def test_what_users_install_is_imported_and_has_a_lowest_version():
    assert names(FOR_USERS) <= set().union(*imported("nlc").values())
    assert all(">=" in requirement for requirement in FOR_USERS)
