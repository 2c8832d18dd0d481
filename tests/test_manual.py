"""The commands and code of the README and docs/, and the notebooks. Paths that they name are made up here."""

import doctest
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
import yaml
from huggingface_hub.constants import HF_HOME

import nlc
import nlc.demo
import nlc.studies.run
from nlc.studies.grid import read_grid
from tests.helpers import METHODS, REPOSITORY, blobs, cli, summary
from tests.test_downloads import write_fashion
from tests.test_images import class_folders

PAGES = [*sorted(REPOSITORY.glob("*.md")), *sorted(REPOSITORY.glob("docs/**/*.md"))]
SHRUNKEN = {
    "fit": ["--trainer.max_epochs=3", "--model.backbone=cnn"],
    "audit": ["--size=28", "--arithmetic=int8"],
    "export": ["--review=review.csv"],  # nobody has decided on the page
    "study": ["--seeds=0", "--trainer.max_epochs=2", "--data.train_size=60"],
}


@pytest.fixture(autouse=True)
def _own_home(_own_folder_and_environment, tmp_path):
    os.environ |= {"HF_HOME": HF_HOME, "HOME": str(tmp_path)}


def run_command(words, monkeypatch):
    if words[0] == "review":  # it would serve until it is stopped
        monkeypatch.setattr("socketserver.BaseServer.serve_forever", lambda *_, **__: None)
        words = ["review", words[1] if Path(words[1]).exists() else "runs/a", *words[2:], "--no-browser"]
    resumes = words[0] == "fit" and "--ckpt_path" in words
    cli(*words, *([] if resumes else SHRUNKEN.get(words[0], [])), *["--data.train_size=100"] * ("Digits" in words))


def wording(text):
    """Each line without its numbers, which differ between machines."""
    return {" ".join(re.findall("[A-Za-z]+", line)) for line in text.splitlines()}


@pytest.mark.parametrize("page", [page for page in PAGES if "```" in page.read_text()], ids=lambda page: page.stem)
def test_a_pages_commands_and_code_run(page, monkeypatch, capsys):
    """A line with "..." is a pattern and no command. The text blocks of a guide are what it prints."""
    for folder in ("photos", "new"):
        class_folders(folder, 4)
    (fashion := Path(".cache/nlc")).mkdir(parents=True)
    write_fashion(fashion)
    np.savez("mine.npz", **blobs(60))
    Path("review.csv").write_text("id,label\nred/img 0.jpg,red\n")
    monkeypatch.setattr(sys, "path", [*sys.path])
    if page.stem != "compare":  # test_configs.py runs the cells of every shipped study
        monkeypatch.setattr(nlc.studies.run, "on_this_machine", lambda *_: [])
        monkeypatch.setattr(nlc.studies.run, "on_cluster", lambda *_: [])
    text = page.read_text().replace("$FASHION", str(fashion))
    if page.stem == "review" or "runs/a/" in text:
        cli("fit", "--data=Digits", "--data.train_size=100", "--trainer.max_epochs=2", "--out=runs/a")
    x, given = torch.randn(60, 8), torch.arange(60) % 3
    names = {"nlc": nlc, "torch": torch, "x": x, "given": given, "logits_of_each_epoch": torch.randn(2, 60, 3)}
    guide = page.parent.name == "guides"
    names = {} if guide else names
    blocks = re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)
    for language, code in blocks:
        if language == "python" and (file := re.match(r"# (\w+\.py)\n", code)):
            Path(file[1]).write_text(code)
        elif language == "python":
            exec(code, names)
        elif language == "yaml":
            Path("my-study.yaml").write_text(code)
            assert read_grid("my-study.yaml").cells
        elif language == "text" and guide:
            assert wording(code) <= wording(capsys.readouterr().out)
        for line in code.replace("\\\n", "").splitlines() if language == "sh" else ():
            if line.startswith("nlc ") and "..." not in line:
                run_command(shlex.split(line, comments=True)[1:], monkeypatch)
            elif line.startswith("python benchmarks/"):
                assert (REPOSITORY / line.split()[1]).is_file()
    assert len(blocks) == text.count("```") // 2


def test_links_lead_somewhere_in_the_repository():
    """`make docs` checks their anchors, and that they work in the site."""
    links = [(page, path) for page in PAGES for path in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())]
    assert len(links) > 100
    assert [(page.name, path) for page, path in links if not (page.parent / path).exists()] == []


@pytest.mark.parametrize("name", [name for name in nlc.__all__ if name.islower()])
def test_a_public_function_has_an_example_that_runs(name):
    example = doctest.DocTestParser().get_doctest(getattr(nlc, name).__doc__, {"nlc": nlc}, name, None, None)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert tried
    assert not failed


def test_every_method_is_in_the_table_for_choosing():
    listed = re.findall(r"^\| \[(.*?)\]", (REPOSITORY / "docs/choosing.md").read_text(), re.MULTILINE)
    assert sorted(re.findall(r"\w+", " ".join(listed))) == sorted(cls.__name__ for cls in METHODS)


def test_the_version_is_the_same_everywhere():
    assert yaml.safe_load((REPOSITORY / "CITATION.cff").read_text())["version"] == nlc.__version__


def test_the_demo_cleans_its_digits_and_leaves_a_page(capsys):
    nlc.demo.main()
    printed = capsys.readouterr().out
    before, after = map(int, re.findall(r"(\d+) of [\d,]+ images are in the wrong folder", printed))
    assert after < before / 10
    assert Path(re.search("Open file://(.*)", printed)[1]).is_file()


def test_a_config_of_ones_own_wins_over_the_shipped_one(capsys):
    def printed():
        with pytest.raises(SystemExit):
            cli("fit", "--config=configs/baselines/gce.yaml", "--print_config")
        return capsys.readouterr().out

    assert "nlc.GCE" in printed()
    Path("configs/baselines").mkdir(parents=True)
    Path("configs/baselines/gce.yaml").write_text("{model: SCE, data: Digits}")
    assert "nlc.SCE" in printed()


def test_the_notebooks_run():
    """In one kernel, which imports torch once and forgets its names between them."""
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    notebooks = [nbformat.read(path, as_version=4) for path in sorted(REPOSITORY.glob("notebooks/*.ipynb"))]
    joined = nbformat.v4.new_notebook(metadata=notebooks[0].metadata)
    for notebook in notebooks:
        joined.cells += [nbformat.v4.new_code_cell("%reset_selective -f ."), *notebook.cells]
    nbclient.execute(joined, timeout=300)
    expected = r"F1 (0\.9|1\.0)", r"Afterwards, \d\d? of", r"\| Drifting \| 2 \|"
    for notebook, result in zip(notebooks, expected, strict=True):
        outputs = str([cell.get("outputs") for cell in notebook.cells])
        assert re.search(result, outputs)
        assert re.search("image/png|data:image/", outputs)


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
        without = "import sys; sys.modules.update(wandb=None, jsonargparse=None)"  # which only the commands need
        check(sys.executable, "-c", f"{without}; import nlc; nlc.audit('mine.npz', out='run')")
        assert summary("run")["labels/count"] == 60
    else:  # a study's cell is a fit
        small = "--seeds=0", "--data=Digits", "--data.train_size=100", "--trainer.max_epochs=2"
        assert "| Relabel | 1 |" in check("site/bin/nlc", "study", "relabel-memorising", *small)
