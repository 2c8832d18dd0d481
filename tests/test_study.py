"""`nlc study`, and the stages that its cells share."""

import json
import os
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from filelock import FileLock
from lightning import Callback
from scipy import stats

import nlc
from nlc.files import write_text
from nlc.studies import tables
from nlc.studies.grid import read_grid
from nlc.training.stage_store import StageStore
from tests.contract.common import assert_identical, images, state
from tests.contract.test_wandb import records
from tests.helpers import blobs, cli, fit, refusal, rows
from tests.processes import start

pytestmark = pytest.mark.xdist_group("study")

ODD = "=<b>50% & $x_1$|"


def write_study(**spec):
    np.savez("blobs.npz", **blobs(200))
    data = {"Blobs": {"data": "Arrays", "data.path": "blobs.npz", "data.noise": "pair", "data.noise_rate": 0.3}}
    spec = {"seeds": 2, "data": data, "methods": ["Baseline"], "options": {"model.epochs": 2}} | spec
    Path("s.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))


def test_a_study_survives_a_failed_cell_and_is_taken_up_again(capsys):
    methods = {"Baseline": None, ODD: {"model": "GCE"}, "Broken": {"model": "GCE", "model.q": 7}}
    write_study(methods=methods, curves=["val/acc", "stage"])
    assert "2 of the cells failed" in refusal("study", "s.yaml", "--out=out", "--jobs=2")
    assert "q is above 0" in capsys.readouterr().err
    results = rows("out/results.csv")
    assert [(row["method"], row["seed"]) for row in results] == [(m, s) for m in ("Baseline", f"'{ODD}") for s in "01"]
    given = [{row["id"]: row["given"] for row in rows(path)} for path in sorted(Path("out/runs").glob("*/labels.csv"))]
    assert given[0] == given[2] != given[1] == given[3]
    mean = np.mean([float(row["test/acc"]) for row in results[:2]])
    assert f"| Baseline | 2 | {100 * mean:.2f} ± " in Path("out/tables.md").read_text()
    assert r"50\% \& \$x\_1\$" in Path("out/tables.tex").read_text()
    page = Path("out/study.html").read_text()
    assert ("<b>" in page, page.count("<img"), "Broken--seed-0 failed" in page) == (False, 3, True)
    matrices = [[float(row["0"]) for row in rows(path)] for path in Path("out/runs").glob("*Baseline*/transition.csv")]
    averaged = [float(row["0"]) for row in rows("out/matrices/Blobs--Baseline.csv")]
    assert averaged == pytest.approx(np.mean(matrices, axis=0), abs=1e-5)

    record = Path("out/runs/Blobs--Baseline--seed-1/cell.json")  # as a kill before the end would leave it
    record.write_text(json.dumps({"args": json.loads(record.read_text())["args"]}))
    write_study(methods=methods | {"Broken": {"model": "GCE"}})
    cli("study", "s.yaml", "--out=out")
    assert "3 of 6 cells to run" in capsys.readouterr().err
    assert rows("out/results.csv")[:4] == results
    assert "other options" in refusal("study", "s.yaml", "--out=out", "--model.epochs=3")


def test_a_job_array_whose_runs_form_a_group():
    write_study(seeds=1, grid={"model.lr": [0.1, 0.01]}, cluster={"timeout_min": 5})
    result = nlc.study("s.yaml", "out", cluster="local", wandb="demo")
    assert [row["method"] for row in result.rows] == ["Baseline, lr=0.1", "Baseline, lr=0.01"]
    logs = list(Path("out/runs").iterdir())
    assert [next(r.run.run_group for r in records(log) if r.HasField("run")) for log in logs] == ["out", "out"]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"method": 1}, "unknown keys"),
        ({"methods": []}, "names no methods"),
        ({"methods": {"GCE": {"data.noise_rate": 0.1}}}, "the same data"),
        ({"methods": {"GCE": {"config": "none.yaml"}}}, "none.yaml: no such file"),
        ({"methods": {"a b": {"model": "GCE"}, "A-B": {"model": "SCE"}}}, "share a folder"),
        ({"options": {"data.noise_seed": 1}}, "sets itself"),
        ({"options": {"trainer.devices": 2}}, "sets itself"),
        ({"options": {"model": "SCE"}}, "only under methods"),
        ({"seeds": "three"}, "seeds is"),
        ({"seeds": 10**9}, "the limit is"),
        ({"grid": {"model.lr": 1}}, "list of values"),
        ({"baseline": "GCE"}, "not among"),
        ({"methods": ["Baseline", "Froward"]}, "Froward on Blobs: --model: 'Froward' is unknown"),
        ({"grid": {"model.lr": [0.1, "fast"]}}, "--model.lr: Expected a float"),
    ],
)
def test_a_bad_study_is_refused_before_it_starts(spec, cause):
    write_study(**spec)
    message = refusal("study", "s.yaml", "--out=out")
    assert cause in message
    assert "s.yaml" in message
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("text", "cause"), [("methods:\n  GCE: {}\n  GCE: {}", "line 3"), ("seeds: 1\n\tdata: 2", "line 2")]
)
def test_a_typing_mistake_is_refused_with_its_line(text, cause):
    Path("s.yaml").write_text(text)
    assert cause in refusal("study", "s.yaml")


class Waiting(Callback):
    """Reports its threads, and holds up the first cell that it meets."""

    def on_train_epoch_end(self, trainer, method):
        if not Path("cell").exists():
            write_text(Path("cell"), str(torch.get_num_threads()))
            threading.Event().wait(120)


def test_a_killed_study_leaves_no_second_writer():
    write_study(seeds=1, options={"model.epochs": 2, "trainer.callbacks+": f"{__name__}.Waiting"})
    options = "study", "s.yaml", "--out=out", "--jobs=1"
    study = start("nlc", *options)
    try:
        while not Path("cell").exists() and study.is_alive():
            time.sleep(0.05)
        assert Path("cell").read_text() == os.environ["OMP_NUM_THREADS"]
        assert "another command is running this study" in refusal(*options)
    finally:
        study.kill()
        study.join()
    with FileLock("out/.locks/Blobs--Baseline--seed-0", timeout=60):  # free once the cell has ended too
        assert not Path("out/runs/Blobs--Baseline--seed-0/summary.json").exists()
    cli(*options)
    assert [row["epochs"] for row in rows("out/results.csv")] == ["2"]


def test_other_files_are_not_replaced():
    write_study()
    Path("results.csv").write_text("mine")
    assert "no study's folder" in refusal("study", "s.yaml", "--out=.")


def test_a_grid_over_data_options_makes_more_data_sets():
    write_study(seeds=[5], grid={"data.noise_rate": [0.1, 0.2]})
    assert [cell.data for cell in read_grid("s.yaml").cells] == ["Blobs, noise_rate=0.1", "Blobs, noise_rate=0.2"]


def test_the_paired_interval_is_that_of_a_paired_t_test():
    ours, theirs = {0: 91.0, 1: 93.5, 2: 92.0, 9: 50.0}, {2: 91.5, 1: 92.0, 0: 90.0}
    reference = stats.ttest_rel([91.0, 93.5, 92.0], [90.0, 92.0, 91.5]).confidence_interval()
    assert tables.paired_interval(ours, theirs) == pytest.approx((1.0, *reference))


@pytest.mark.parametrize(
    ("first", "second", "trained"),
    [
        (lambda: nlc.Forward(epochs=4), lambda: nlc.Backward(epochs=4, transition="anchor"), 4),
        (lambda: nlc.Importance(epochs=4), lambda: nlc.TRevisionAlpha(epochs=4, revise_batch_size=16), 1),
        (lambda: nlc.Forward(epochs=4), lambda: nlc.TRevision(epochs=4), 5),
        (lambda: nlc.Forward(epochs=4), lambda: nlc.Forward(epochs=4, weight_decay=0.1), 6),
        (lambda: nlc.MLCGR(epochs=4), lambda: nlc.MLCGR(epochs=4, negative_weight=0), 3),
        (lambda: nlc.MLCGR(epochs=4), lambda: nlc.MLCGR(epochs=4, share=0.2), 4),
    ],
)
def test_a_shared_stage_is_skipped_and_changes_nothing(first, second, trained):
    for method in (first(), shared := second()):
        method.stage_store = StageStore("stages")
        fit(method, images())
    alone = fit(second(), images())
    assert shared.trainer.current_epoch == trained
    assert_identical((state(shared), vars(shared.verdict)), (state(alone), vars(alone.verdict)))
    assert shared.summary | {"seconds": 0} == alone.summary | {"seconds": 0}


def test_other_labels_share_no_stage():
    for seed in (0, 1):
        method = nlc.Forward(epochs=2)
        method.stage_store = StageStore("stages")
        assert fit(method, images(noise_seed=seed)).trainer.current_epoch == 3
    assert all(torch.load(path)["progress"]["history"] for path in Path("stages").iterdir())
