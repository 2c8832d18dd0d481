"""The commands and code of the README and docs/, and the notebooks. Paths that they name are made up here."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest
import torch
from huggingface_hub.constants import HF_HOME

import nlc
import nlc.studies.run
from tests.helpers import REPOSITORY, blobs, cli, summary
from tests.test_downloads import write_fashion
from tests.test_images import class_folders

PAGES = [
    page for page in (REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))) if "```" in page.read_text()
]
SHRUNKEN = {
    "fit": ["--trainer.max_epochs=3", "--model.backbone=cnn"],
    "audit": ["--backbone=timm/resnet18.a1_in1k", "--size=32"],
    "export": ["--review=review.csv"],  # nobody has decided on the page
}


@pytest.fixture(autouse=True)
def _own_home(_own_folder_and_environment, tmp_path):
    os.environ |= {"HF_HOME": HF_HOME, "HOME": str(tmp_path)}


def run_command(words, monkeypatch):
    if words[0] == "study":  # test_configs.py runs the cells of every shipped study
        monkeypatch.setattr(nlc.studies.run, "on_this_machine", lambda *_: [])
        monkeypatch.setattr(nlc.studies.run, "on_cluster", lambda *_: [])
    if words[0] == "review":  # it would serve until it is stopped
        monkeypatch.setattr("socketserver.BaseServer.serve_forever", lambda *_, **__: None)
        words = ["review", words[1] if Path(words[1]).exists() else "runs/a", *words[2:], "--no-browser"]
    resumes = words[0] == "fit" and "--ckpt_path" in words
    cli(*words, *([] if resumes else SHRUNKEN.get(words[0], [])))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_commands_and_code_run(page, monkeypatch):
    """A line with "..." is a pattern and no command."""
    for folder in ("photos", "new"):
        class_folders(folder, 4)
    (fashion := Path(".cache/nlc")).mkdir(parents=True)
    write_fashion(fashion)
    np.savez("mine.npz", **blobs(60))
    Path("review.csv").write_text("id,label\nred/img 0.jpg,red\n")
    Path("configs").symlink_to(REPOSITORY / "configs")
    text = page.read_text().replace("$FASHION", str(fashion))
    if page.name != "README.md":  # the run that the README makes
        cli("fit", "--data=Digits", "--data.train_size=100", "--trainer.max_epochs=2", "--out=runs/a")
    x, given = torch.randn(60, 8), torch.arange(60) % 3
    names = {"nlc": nlc, "torch": torch, "x": x, "given": given, "logits_of_each_epoch": torch.randn(2, 60, 3)}
    blocks = re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        elif language == "yaml":
            Path("my-study.yaml").write_text(code)
        for line in code.replace("\\\n", "").splitlines() if language == "sh" else ():
            if line.startswith("nlc ") and "..." not in line:
                run_command(shlex.split(line, comments=True)[1:], monkeypatch)
            elif line.startswith("python benchmarks/"):
                assert (REPOSITORY / line.split()[1]).is_file()
    assert len(blocks) == text.count("```") // 2


@pytest.mark.parametrize("page", [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("1-noise-and-correction", r"F1 (0\.9|1\.0)"),
        ("2-audit-your-images", r"7\d labels look wrong"),
        ("3-a-new-method", r"\| Drifting \| 2 \|"),
    ],
)
def test_a_notebook_runs(name, expected):
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    notebook = nbformat.read(REPOSITORY / "notebooks" / f"{name}.ipynb", as_version=4)
    nbclient.execute(notebook, timeout=300)
    outputs = str([cell.get("outputs") for cell in notebook.cells])
    assert re.search(expected, outputs)
    assert "image/png" in outputs


def check(*command):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_works_outside_the_checkout(source):
    """Only nlc itself is installed. Its dependencies are those of this environment."""
    ignored = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "runs")
    clone = shutil.copytree(REPOSITORY, Path("clone").absolute(), ignore=ignored)
    pip = sys.executable, "-m", "pip", "--quiet"
    offline = "--no-deps", "--no-index", "--no-build-isolation"
    if source == "git":
        git = "git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@localhost"
        for args in (["init"], ["add", "."], ["commit", "-m", "All files"]):
            check(*git, *args)
        check(*pip, "install", *offline, "--target=site", f"git+{clone.as_uri()}")
    else:
        check(*pip, "wheel", *offline, clone)
        check(*pip, "install", *offline, "--target=site", *Path().glob("nlc-*.whl"))
    shutil.rmtree(clone)

    def files(folder, pattern):
        return {path.relative_to(folder) for path in folder.rglob(pattern) if "__pycache__" not in path.parts}

    assert files(REPOSITORY / "nlc", "*.*") <= files(Path("site/nlc"), "*.*")
    assert files(REPOSITORY / "configs", "*.yaml") == files(Path("site/nlc/configs"), "*.yaml")
    os.environ["PYTHONPATH"] = str(Path("site").absolute())
    assert check(sys.executable, "-c", "import nlc.configs as c; print(c.__file__)").startswith(
        os.environ["PYTHONPATH"]
    )
    assert check("site/bin/nlc", "--version") == f"nlc {nlc.__version__}\n"
    np.savez("mine.npz", **blobs(60))
    if source == "git":
        check("site/bin/nlc", "audit", "mine.npz", "--out=run")
        assert summary("run")["labels/count"] == 60
    else:  # a study's cell is a fit
        small = "--seeds=0", "--data=Digits", "--data.train_size=100", "--trainer.max_epochs=2"
        assert "| Relabel | 1 |" in check("site/bin/nlc", "study", "relabel-memorising", *small)
