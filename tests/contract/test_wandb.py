"""The real client in offline mode. The tests read back the file that it would upload."""

import json
import sys
from pathlib import Path

import pytest
import wandb
import yaml
from lightning.pytorch.loggers import WandbLogger
from wandb.proto.wandb_internal_pb2 import Record

import nlc
from tests.contract.common import command, images
from tests.helpers import REPOSITORY, cli, each_family, fit, rows, summary

pytestmark = pytest.mark.xdist_group("wandb")

BLOCK, FILE_HEADER, CHUNK_HEADER = 32768, 7, 7


@pytest.fixture(autouse=True)
def _wandb_stays_in_the_folder(_own_folder_and_environment, tmp_path, monkeypatch):
    for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    yield
    wandb.teardown()


def records(folder):
    """A .wandb file is a LevelDB log of protocol buffers."""
    wandb.finish()
    wandb.teardown()  # the file is whole only once the service has ended
    for path in sorted(Path(folder).glob("wandb/offline-run-*/*.wandb")):
        content, position, record = path.read_bytes(), FILE_HEADER, b""
        while position + CHUNK_HEADER <= len(content):
            size, kind = int.from_bytes(content[position + 4 : position + 6], "little"), content[position + 6]
            position += CHUNK_HEADER + size
            record += content[position - size : position]
            if kind in (1, 4):  # a whole record, or its last part
                yield Record.FromString(record)
                record = b""
            if -position % BLOCK < CHUNK_HEADER:
                position += -position % BLOCK


def items(entries):
    return {entry.key or ".".join(entry.nested_key): json.loads(entry.value_json) for entry in entries}


def history(folder):
    return [items(record.history.item) for record in records(folder) if record.HasField("history")]


def series(logged, name):
    return [row[name] for row in logged if name in row]


@each_family
def test_the_dashboard_of_a_users_own_logger(cls):
    method = fit(cls(), images(), max_epochs=3, logger=WandbLogger(project="demo"))
    logged = history(".")
    for name in ("train/loss", "val/loss", "val/acc", "transition/rre", "filter/precision", "filter/recall"):
        assert series(logged, name)[:3] == pytest.approx([row[name] for row in method.progress.history])
    assert max(series(logged, "stage")) == len(method.stages()) - 1
    assert series(logged, "transition/matrix._type") == ["image-file"] * 4
    assert len(series(logged, "filter/p_wrong.values")) == 3
    assert sum(*series(logged, "labels/p_wrong.values")) == 100
    config = items(entry for record in records(".") for entry in record.config.update)
    assert (config["method"], config["model"]["optimizer"], config["data"]["noise"]) == (cls.__name__, "adamw", "pair")


def uploads(folder):
    return [record.artifact for record in records(folder) if record.artifact.type == "model"]


def test_the_table_of_suspects_is_the_top_of_labels_csv():
    cli(*command(nlc.Forward), "--trainer.max_epochs=4", "--wandb=demo", "--out=run")
    assert not uploads("run")
    (path,) = Path("run/wandb/latest-run/files/media/table").rglob("*.json")
    table = json.loads(path.read_text())
    shown = [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]
    for ours, theirs in zip(rows("run/labels.csv"), shown, strict=True):
        assert all(ours[name] == theirs[name] for name in ("id", "given", "suggested"))
    assert any("media/images" in file.path for r in records("run") for file in r.artifact.manifest.contents)
    assert series(history("run"), "test/acc") == [pytest.approx(summary("run")["test/acc"])]


def test_a_resumed_run_goes_on_and_uploads_checkpoints_on_request():
    cli(*command(nlc.Baseline), "--trainer.max_epochs=2", "--wandb=demo", "--out=run")
    wandb.teardown()
    cli("fit", "--ckpt_path=run/checkpoints/last.ckpt", "--trainer.max_epochs=3")
    resume = ["fit", "--ckpt_path=run/checkpoints/last.ckpt", "--trainer.max_epochs=4"]
    cli(*resume, "--wandb=demo", "--wandb_checkpoints=true")
    ids = [record.run.run_id for record in records("run") if record.HasField("run")]
    assert len(ids) >= 2
    assert len(set(ids)) == 1
    assert any("best" in artifact.aliases for artifact in uploads("run"))


def test_without_the_option_wandb_is_not_even_imported(monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    cli(*command(nlc.Baseline), "--trainer.max_epochs=1", "--out=run")
    assert not list(Path().rglob("wandb"))


def test_the_sweep_config_gives_a_command_that_logs_its_metric():
    sweep = yaml.safe_load((REPOSITORY / "configs/sweeps/wandb.yaml").read_text())
    drawn = [f"--{name}={spec.get('min') or spec['values'][0]}" for name, spec in sweep["parameters"].items()]
    cli(*sweep["command"][2:-1], *drawn, "--data=Digits", "--trainer.max_epochs=3", "--out=run")
    assert len(series(history("run"), sweep["metric"]["name"])) == 3
