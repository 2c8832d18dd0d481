import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import nlc
from nlc.noise.read import read_matrix
from tests.helpers import REPOSITORY, blobs, cli, fit, refusal, rows, summary

CLASSES = ["=cmd()", "chat é", "a,b"]
FIT = ("fit", "--model=Forward", "--data=Arrays", "--data.path=a.npz", "--data.noise=pair", "--data.noise_rate=0.3")
BEST = "--ckpt_path=run/checkpoints/best.ckpt"


@pytest.fixture(autouse=True)
def arrays(_own_folder_and_environment):
    arrays = blobs(900, spread=0.4)
    np.savez("a.npz", **arrays, classes=CLASSES)
    return arrays


@pytest.fixture
def run(arrays):
    cli(*FIT, "--model.epochs=6", "--model.lr=0.1", "--out=run")
    return Path("run")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_fit_writes_the_run_folder(capsys, run, arrays):
    names = {str(path.relative_to(run)) for path in contents(run)}
    assert names == {
        "config.yaml",
        "metrics.csv",
        "labels.csv",
        "transition.csv",
        "summary.json",
        "report.html",
        "checkpoints/best.ckpt",
        "checkpoints/last.ckpt",
    }
    result, labels = summary(run), rows(run / "labels.csv")
    assert result["test/acc"] > 0.95
    assert result["labels/noise_rate"] == pytest.approx(0.3)
    assert (result["transition/source"], result["trusted_labels"]) == ("estimated (anchors)", 0)
    assert sorted(int(row["id"]) for row in labels) == list(range(900))
    scores = [float(row["p_wrong"]) for row in labels]
    assert scores == sorted(scores, reverse=True)

    written = ["'=cmd()", *CLASSES[1:]]
    wrong = {row["id"] for row in labels if row["given"] != written[arrays["y_train"][int(row["id"])]]}
    flagged = {row["id"] for row in labels if row["flagged"] == "True"}
    assert result["labels/f1"] == pytest.approx(2 * len(wrong & flagged) / (len(wrong) + len(flagged)))
    assert result["labels/f1"] > 0.9

    saved = nlc.Forward.load_from_checkpoint(run / "checkpoints/best.ckpt").transition
    torch.testing.assert_close(read_matrix(run / "transition.csv", CLASSES).float(), saved)
    assert [row["stage"] for row in rows(run / "metrics.csv")] == ["estimate"] * 3 + ["correct"] * 6
    shown = capsys.readouterr()
    assert f"test accuracy  {result['test/acc']:.2%}" in shown.out
    assert "epoch 9 (correct)" in shown.err


def test_the_saved_config_repeats_the_run(run):
    cli("fit", "--config", run / "config.yaml")
    (again,) = Path("runs").iterdir()
    assert (again / "labels.csv").read_text() == (run / "labels.csv").read_text()


def test_a_checkpoint_is_all_that_test_and_validate_need(run, monkeypatch):
    before, checkpoint = contents(run), (run / "checkpoints/best.ckpt").absolute()
    expected = summary(run)
    chosen = rows(run / "metrics.csv")[expected["chosen_epoch"] - 1]
    cli("test", BEST)
    assert contents(run) == before
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    cli("test", "--ckpt_path", checkpoint, "--out=test")
    cli("validate", "--ckpt_path", checkpoint, "--out=validate")
    assert summary("test")["test/loss"] == expected["test/loss"]
    assert summary("validate")["val/loss"] == float(chosen["val/loss"])


def test_predict_needs_no_training_data(run, arrays):
    Path("a.npz").unlink()
    np.savez("new.npz", x=arrays["x_test"][1:3])
    cli("predict", BEST, "--data=Arrays", "--data.path=new.npz", "--out=new")
    assert [(row["id"], row["predicted"]) for row in rows("new/predictions.csv")] == [("0", "chat é"), ("1", "a,b")]
    assert "holds another run" in refusal("predict", BEST, "--data=Arrays", "--data.path=new.npz", "--out=new")
    np.savez("new.npz", x=np.ones((2, 5)))
    assert "shape [8], but new.npz has [5]" in refusal("predict", BEST, "--data=Arrays", "--data.path=new.npz")


def test_a_test_set_is_matched_to_the_model_by_class_name(run, arrays):
    keep = arrays["y_test"] > 0
    np.savez("t.npz", x_test=arrays["x_test"][keep], y_test=np.array(CLASSES)[arrays["y_test"][keep]])
    cli("test", BEST, "--data=Arrays", "--data.path=t.npz", "--out=t")
    assert summary("t")["test/acc_per_class"].items() < summary(run)["test/acc_per_class"].items()


def test_another_run_is_never_overwritten(run):
    before = contents(run)
    assert "holds another run" in refusal(*FIT, "--out=run")
    assert "holds another run" in refusal("test", BEST, "--out=run")
    cli(*FIT, "--trainer.max_epochs=2", "--out=other")
    assert "holds another run" in refusal("fit", "--ckpt_path=other/checkpoints/last.ckpt", "--out=run")
    assert contents(run) == before


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--model.transition=[[1,0],[0,1]]", "2 rows of 2 numbers, but the data has 3 classes"),
        ("--model.transition=[[1,0,0],[0,1,0],[0,0,0.5]]", "sums to 0.5"),
        ("--model.transition=t.csv", "t.csv: no such file"),
        ("--model.backbone=resnet", "unknown backbone 'resnet'"),
        ("--model.epochs=0", "epochs must be positive"),
        ("--model.epoks=3", "--model: Option 'epoks' is not accepted"),
        ("--model.lr=fast", "--model.lr: Expected a float"),
        ("--model=Froward", "'Froward' is unknown. The choices are Backward, Baseline"),
        ("--data.path=b.npz", "b.npz: no such file"),
        ("--config=c.yaml", "c.yaml: no such file"),
        ("--ckpt_path=a.npz", "a.npz: cut off, damaged or not a checkpoint"),
        ("--trainer.max_epochs=1", "max_epochs is 1, but each stage needs an epoch"),
        ("--trainer.strategy=dpp", "dpp"),
        ("--trainer.strategy=ddp_notebook", "strategy 'ddp'"),
        ("--trainer.val_check_interval=100", "only 7 batches"),
        ("--trainer.accumulate_grad_batches=0", "accumulate_grad_batches"),
        ("--seed_everything=-1", "seed_everything"),
        ("--model=Method", "name a class first"),
        ("--model=MLC", "needs trusted labels"),
        ("--out=a.npz", "a.npz: "),
    ],
)
def test_bad_input_gets_one_message_and_leaves_no_folder(option, cause):
    assert cause in refusal(*FIT, "--out=run", option)
    assert not Path("run").exists()


def test_an_option_beside_a_checkpoint_wins_or_is_refused_by_name(run):
    assert "backbone=mlp" in refusal("test", BEST, "--model.backbone=mlp")
    assert "not a nlc.Backward" in refusal("test", BEST, "--model=Backward")
    last = "--ckpt_path=run/checkpoints/last.ckpt"
    assert "lr=0.5" in refusal("fit", last, "--model.lr=0.5")
    assert "seed_everything=0" in refusal("fit", last, "--seed_everything=1")
    assert "in its labels" in refusal("fit", last, "--data.noise_seed=1")
    assert "resume from last.ckpt" in refusal("fit", BEST, "--out=again")
    cli("fit", last, "--trainer.max_epochs=12")
    assert summary(run)["epochs"] == 11  # the last stage has grown to its share of 12


def test_a_set_without_test_samples_still_gets_its_list(arrays):
    np.savez("a.npz", x=arrays["x_train"], y=arrays["y_train"])
    cli("fit", "--data=Arrays", "--data.path=a.npz", "--data.val_share=0", "--model.epochs=2", "--out=run")
    assert len(rows("run/labels.csv")) == 900
    assert not {"test/acc", "labels/f1", "transition/rre"} & summary("run").keys()


def test_running_out_of_memory_gets_a_message(monkeypatch):
    monkeypatch.setattr(nlc.Forward, "final_logits", lambda self: torch.empty(2**60))
    assert "out of memory" in refusal(*FIT, "--model.epochs=1", "--out=run")


def test_print_config(capsys):
    with pytest.raises(SystemExit, match="0"):
        cli(*FIT, "--print_config")
    model = yaml.safe_load(capsys.readouterr().out)["model"]
    assert (model["class_path"], model["init_args"]["transition"]) == ("nlc.Forward", "anchors")


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def test_help_does_not_import_torch():
    code = "import sys, nlc.cli\ntry: nlc.cli.main(['--help'])\nfinally: print('torch' in sys.modules)"
    assert python(code).endswith("False\n")


def test_configs_and_redirected_output_are_utf_8_where_the_system_prefers_cp1252(monkeypatch):
    def as_on_windows(file, mode="r", *args, usual=open, **options):
        return usual(file, mode, *args, **({} if "b" in mode or args else {"encoding": "cp1252"}) | options)

    Path("c.yaml").write_text("data: {class_path: Arrays, init_args: {classes: [chat é, 猫]}}", encoding="utf-8")
    with monkeypatch.context() as windows, pytest.raises(SystemExit, match="0"):
        windows.setattr("builtins.open", as_on_windows)
        windows.setattr(sys, "stdout", output := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
        cli("fit", "-c", "c.yaml", "--print_config")
    assert yaml.safe_load(output.buffer.getvalue())["data"]["init_args"]["classes"] == ["chat é", "猫"]


@pytest.mark.parametrize("config", sorted((REPOSITORY / "configs/t-revision").glob("*.yaml")), ids=lambda p: p.stem)
def test_the_reports_configs_run(config):
    np.savez("images.npz", **blobs(60, shape=(8, 8)))
    data = ("--data=Arrays", "--data.path=images.npz", "--data.noise=pair", "--data.noise_rate=0.3")
    cli("fit", "-c", config, *data, "--model.backbone=cnn", "--trainer.max_epochs=3", "--out=run")
    assert {row["lr"] for row in rows("run/metrics.csv")} <= {"0.0005", "5e-07"}
    assert summary("run")["method"].lower() == config.stem.replace("-", "")


@pytest.mark.parametrize("config", sorted((REPOSITORY / "configs/t-revision/data").iterdir()), ids=lambda p: p.stem)
def test_the_reports_data_configs_parse(config, capsys):
    with pytest.raises(SystemExit, match="0"):
        cli("fit", "-c", REPOSITORY / "configs/t-revision/forward.yaml", "-c", config, "--print_config")
    options = yaml.safe_load(capsys.readouterr().out)
    assert (options["data"]["init_args"]["val_share"], options["model"]["init_args"]["batch_size"]) == (0.2, 32)


def test_images_on_another_scale_are_refused():
    arrays = blobs(30, shape=(8, 8))
    np.savez("bytes.npz", **arrays)
    np.savez("floats.npz", **arrays | {key: arrays[key] * 0.999 for key in ("x_train", "x_test")})
    for trained, tested in (("bytes", "floats"), ("floats", "bytes")):
        cli("fit", "--data=Arrays", f"--data.path={trained}.npz", "--trainer.max_epochs=3", f"--out={trained}")
        checkpoint = f"--ckpt_path={trained}/checkpoints/best.ckpt"
        assert "scale them alike" in refusal("predict", checkpoint, f"--data.path={tested}.npz")


def test_the_config_of_a_python_run_repeats_it():
    method = fit(nlc.Baseline(epochs=2), nlc.Arrays("a.npz"), seed=7, callbacks=[nlc.RunFolder("run")])
    method.trainer.test(nlc.Method.load_from_checkpoint("run/checkpoints/best.ckpt"), method.data, verbose=False)
    cli("fit", "--config=run/config.yaml", "--out=again")
    assert summary("again") | {"seconds": 0} == summary("run") | {"seconds": 0}


def test_dark_images_with_bright_points_are_on_no_other_scale():
    x = np.zeros((30, 64, 64), dtype=np.uint8)
    x[range(30), 0, np.arange(30) % 2 * 32] = 255
    arrays = {"x_train": x, "y_train": np.arange(30) % 2, "x_test": x[:4], "y_test": [0, 1, 0, 1]}
    assert fit(nlc.Baseline(backbone="linear", epochs=3), nlc.Arrays(arrays=arrays, shift=0)).summary["test/acc"] == 1


@pytest.mark.parametrize(("flags", "tuned"), [([], True), (["--trainer.benchmark=false"], False)])
def test_a_fit_lets_cudnn_choose_its_kernels(flags, tuned, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", not tuned)
    cli("fit", "--model=Baseline", "--data=Digits", "--trainer.fast_dev_run=true", "--model.compile=graphs", *flags)
    assert torch.backends.cudnn.benchmark == tuned
