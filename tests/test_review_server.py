"""`nlc review`: who may ask for what, and what becomes of the run folder."""

import argparse
import inspect
import json
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
import pytest

import nlc
from nlc.cli.audit import add_options
from nlc.serving.desk import Desk
from nlc.serving.server import application, listen
from tests.helpers import REPOSITORY, blobs, cli, refusal, rows
from tests.pages import decisions_in, photos, run_folder


@pytest.fixture
def run():
    photos()
    return run_folder("run", nlc.Images("set"), {"cat/0.png": "dog"})


def client_of(folder, **options):
    return application(Desk(folder, **options), "token").test_client()


def send(client, *changes):
    return client.post("/token/decisions", json={"version": "", "changes": changes})


def content_of(client):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', client.get("/token/").text)[1])


def updated(client):
    client.post("/token/update")
    while (state := send(client).json)["updating"]:
        time.sleep(0.02)
    return state


def test_only_the_token_opens_anything_and_only_the_runs_samples(run):
    photos("private")
    client = client_of(run)
    assert client.get("/token/picture?id=cat/1.png").status_code == 200
    for path in ("/", "/other/", "/é/", "/other/picture?id=cat/1.png", "/token/../run/labels.csv"):
        assert client.get(path).status_code == 403
    change = {"version": "", "changes": [["cat/0.png", None, "dog"]]}
    assert client.post("/other/decisions", json=change).status_code == 403
    for name in ("../private/cat/0.png", Path("private/cat/0.png").absolute(), "cat/../cat/1.png", ""):
        assert client.get(f"/token/picture?id={name}").status_code == 404
    assert not (run / "review.csv").exists()


@pytest.mark.parametrize(
    "changes",
    [[["cat/1.png", None, 7]], [["class:cat", None, "dog"], ["class:dog", None, "cat"]]],
)
def test_a_bad_change_leaves_the_file_as_it_was(run, changes):
    client = client_of(run)
    send(client, ["cat/0.png", None, "dog"])
    assert send(client, ["dog/0.png", None, ""], *changes).status_code == 409
    assert decisions_in(run / "review.csv") == dict(send(client).json["decisions"]) == {"cat/0.png": "dog"}


def test_two_servers_lose_none_of_each_others_decisions(run):
    def decide(name, client):
        for n in range(6):
            send(client, [f"{name}/{n}.png", None, "owl"])

    first, second = client_of(run), client_of(run)
    with ThreadPoolExecutor() as pool:
        list(pool.map(decide, ["cat", "dog"], [first, second]))
    assert len(decisions_in(run / "review.csv")) == 12
    send(first, ["owl/0.png", None, "cat"])
    answer = send(second, ["owl/0.png", None, "dog"], ["gone.png", None, "dog"], ["owl/1.png", None, "dog"]).json
    assert answer["refused"] == ["owl/0.png", "gone.png"]
    assert decisions_in(run / "review.csv").items() >= {("owl/0.png", "cat"), ("owl/1.png", "dog")}


def test_an_edited_file_is_heeded_and_a_damaged_one_is_not_replaced(run):
    client = client_of(run)
    (run / "review.csv").write_text("id,label,drop\ncat/1.png,Owl,\ndeleted.png,,1\n")
    with pytest.warns(UserWarning, match="deleted.png"):
        send(client, ["cat/0.png", None, "dog"])
    assert decisions_in(run / "review.csv") == {"cat/1.png": "owl", "cat/0.png": "dog", "deleted.png": ""}
    (run / "review.csv").write_text("half a file")
    assert "no header" in send(client, ["cat/2.png", None, "dog"]).text
    assert (run / "review.csv").read_text() == "half a file"


def test_a_run_starts_from_the_decisions_that_it_was_fitted_with():
    photos()
    Path("r.csv").write_text("id,label,drop\ncat/1.png,,yes\nclass:owl,dog,\n")
    client = client_of(run_folder("run", nlc.Images("set", review="r.csv"), {}))
    assert {each["name"]: each["count"] for each in content_of(client)["lists"]}["earlier"] == 1
    send(client, ["cat/0.png", None, "dog"])
    assert decisions_in("run/review.csv") == {"cat/1.png": "", "class:owl": "dog", "cat/0.png": "dog"}


def test_a_file_that_was_moved_since_the_run_keeps_its_decision(run):
    send(client_of(run), ["cat/0.png", None, "dog"])
    Path("set/cat/0.png").rename("set/dog/was a cat.png")
    client = client_of(run)
    assert content_of(client)["decisions"] == [["dog/was a cat.png", "dog"]]
    assert "1 moved or went since this run" in client.get("/token/").text


def test_arrays_that_were_in_memory_are_named_and_other_ones_refused():
    arrays = blobs(60)
    nlc.audit(arrays, out="run")
    assert "name that with --data" in refusal("review", "run")
    np.savez("other.npz", x_train=arrays["x_train"], y_train=np.roll(arrays["y_train"], 1))
    assert "a run on other data" in refusal("review", "run", "--data=other.npz")
    np.savez("same.npz", **arrays)
    client = client_of("run", data_path="same.npz")
    send(client, ["0", None, ""])
    before = Path("run/labels.csv").read_bytes()
    assert updated(client)["edition"] == content_of(client_of("run", data_path="same.npz"))["edition"] == "1"
    assert (len(rows("run/updates/1/labels.csv")), Path("run/labels.csv").read_bytes()) == (59, before)
    Path("same.npz").unlink()
    assert "same.npz: no such file" in updated(client)["problem"]
    assert content_of(client)["edition"] == "1"


@pytest.mark.parametrize("name", ["audit", "Baseline"])
def test_a_run_of_version_0_2_opens(name):
    shutil.unpack_archive(REPOSITORY / "tests/contract/format-1.zip")
    client = client_of(name, data_path="blobs.npz")
    assert len(content_of(client)["samples"]) >= len(rows(f"{name}/labels.csv")) == 90
    send(client, ["0", None, ""])
    assert updated(client)["problem"] == ""
    assert len(rows(f"{name}/updates/1/labels.csv")) == 89


def test_a_config_can_name_no_other_class(run):
    (run / "config.yaml").write_text("data: {class_path: logging.FileHandler, init_args: {filename: made}}")
    assert "not an imported subclass" in refusal("review", run)
    assert not Path("made").exists()


def test_a_wrong_folder_and_a_taken_port_get_a_message(run):
    assert "not the folder of a finished fit or audit" in refusal("review", "set")
    server, _ = listen(Desk(run))
    with server:
        host, port = server.socket.getsockname()
        assert (host, server.socket.family) == ("127.0.0.1", socket.AF_INET)
        assert f"port {port} cannot be used" in refusal("review", run, f"--port={port}")


def test_the_command_serves_a_fit_until_it_is_stopped_and_prints_the_next():
    noisy = "--data=Digits", "--data.train_size=100", "--data.noise=pair", "--data.noise_rate=0.3"
    cli("fit", "--model=Baseline", *noisy, "--trainer.max_epochs=1", "--out=my run")
    before = {row["id"]: row["given"] for row in rows("my run/labels.csv")}
    name = next(iter(before))
    command = [sys.executable, "-m", "nlc", "review", "my run", "--no-browser"]
    heeding = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}  # a background job ignores it
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **heeding) as server:
        try:
            address = server.stdout.readline().split()[-1]
            body = json.dumps({"version": "", "changes": [[name, None, ""]]}).encode()
            urlopen(Request(f"{address}decisions", body, {"Content-Type": "application/json"})).close()
        finally:
            server.send_signal(signal.SIGINT)
        last = server.stdout.readlines()[-1]
    assert server.returncode == 0
    cli(*shlex.split(last)[1:], "--out=next")
    del before[name]
    assert {row["id"]: row["given"] for row in rows("next/labels.csv")} == before


@pytest.mark.parametrize("cls", [nlc.Images, nlc.Table])
def test_the_audit_command_has_each_option_that_the_page_may_write(cls):
    add_options(parser := argparse.ArgumentParser())
    own = inspect.signature(cls).parameters.keys() - {"frame", "kwargs"}
    assert own <= vars(parser.parse_args(["path"])).keys()


def test_each_finding_of_an_audit_reaches_the_page():
    arrays = blobs(900, shape=(32,), spread=0.7)
    x, y, rng = arrays["x_train"], arrays["y_train"], np.random.default_rng(1)
    y[2::6] = 3  # half of a class under another name
    x[0:18:3], y[0:18:3] = x[0] + 0.01 * rng.normal(size=(6, 32)), 1  # a mislabelled clip
    x[100] = 8 * rng.normal(size=32)
    arrays["x_test"][1], arrays["y_test"][3] = x[301], 1
    np.savez("set.npz", **arrays)
    nlc.audit("set.npz", out="run")
    client = client_of("run")
    content = content_of(client)
    ids = {
        each["name"]: [{content["samples"][n][0] for n in item} for item in each["items"]] for each in content["lists"]
    }
    assert set(map(str, range(0, 18, 3))) in ids["groups"]
    assert {"301", "test:1"} in ids["duplicates"]
    assert ({"100"} in ids["strays"], {"test:3"} in ids["tests"]) == (True, True)
    assert re.search("“[23]” and “[23]” seem to be one class", client.get("/token/").text)
