"""Brings the files of the repository's root into the site, so that their links work in both places."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
OUTSIDE = ("README.md", "CHANGELOG.md", "CONTRIBUTING.md", "notebooks/*.ipynb")


def on_files(files: Files, config: MkDocsConfig) -> None:
    for path in (path for pattern in OUTSIDE for path in ROOT.glob(pattern)):
        files.append(File.generated(config, path.relative_to(ROOT).as_posix(), abs_src_path=str(path)))


def on_page_markdown(markdown: str, **_: object) -> str:
    """In the site, docs/ and the root are one folder."""
    return re.sub(r"(?<=\]\()docs/|\.\./(?=README|CHANGELOG|CONTRIBUTING|notebooks)", "", markdown)
