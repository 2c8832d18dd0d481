"""Public data sets, from a loopback server with small files in the real formats."""

import functools
import gzip
import hashlib
import http.server
import io
import os
import pickle
import struct
import tarfile
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torchvision import datasets

import nlc
from nlc.data.download import downloading
from tests.helpers import cli, refusal, summary


def md5(content):
    return hashlib.md5(content).hexdigest()


@pytest.fixture
def served(tmp_path):
    """A folder, and the address at which it is served."""
    folder = tmp_path / "served"
    folder.mkdir()
    os.environ["no_proxy"] = "127.0.0.1"
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def ready(data):
    data.prepare_data()
    data.setup("fit")
    return data


def write_fashion(folder):
    for prefix, count in (("train", 200), ("t10k", 20)):
        labels = (np.arange(count) % 10).astype(np.uint8)
        images = np.broadcast_to(labels[:, None, None] * 20, (count, 28, 28))
        for name, array in (("images-idx3", images), ("labels-idx1", labels)):
            header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
            (folder / f"{prefix}-{name}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))


@pytest.fixture
def fashion(served, monkeypatch):
    folder, address = served
    write_fashion(folder)
    monkeypatch.setattr(datasets.FashionMNIST, "mirrors", [address])
    monkeypatch.setattr(datasets.FashionMNIST, "resources", [(p.name, md5(p.read_bytes())) for p in folder.iterdir()])
    return folder


@pytest.mark.parametrize(
    ("cls", "first_row"),
    [(nlc.FashionMNIST, [20] + [0] * 9), (nlc.FashionMNIST03, [14, 6, 0, 0]), (nlc.FashionMNIST06, [8, 4, 4, 4])],
)
def test_fashion_downloads(fashion, cls, first_row):
    data = ready(cls(root="root"))
    assert data.info.classes[:2] == ["T-shirt/top", "Trouser"]
    assert data.train.x.array[:, 5, 5, 0].equal(data.truth.labels.byte() * 20)
    assert torch.bincount(data.given[data.truth.labels == 0], minlength=len(first_row)).tolist() == first_row


def test_a_cut_off_download_is_named_and_a_retry_repairs_it(fashion):
    path = fashion / "train-images-idx3-ubyte.gz"
    whole = path.read_bytes()
    path.write_bytes(whole[:50])
    command = ("fit", "--data=FashionMNIST03", "--data.root=root", "--trainer.max_epochs=3", "--out=run")
    assert f"{path.name}: missing or cut off" in refusal(*command)
    path.write_bytes(whole)
    cli(*command)
    assert summary("run")["labels/count"] == 80


def test_a_second_run_waits_for_a_download_that_has_begun(fashion):
    path = Path("root/FashionMNIST/raw/train-images-idx3-ubyte.gz")
    second = threading.Thread(target=nlc.FashionMNIST(root="root").prepare_data)
    with downloading(path):
        path.write_bytes(b"half")
        second.start()
        second.join(0.5)
        assert second.is_alive() and path.read_bytes() == b"half"
    second.join()
    assert path.read_bytes() == (fashion / path.name).read_bytes()


def test_a_root_with_the_four_files_is_only_read(fashion, tmp_path):
    root = tmp_path / "root"
    root.mkdir()
    write_fashion(root)
    assert len(ready(nlc.FashionMNIST(root=root)).given) == 200
    assert len(list(root.iterdir())) == 4
    path = root / "t10k-labels-idx1-ubyte.gz"
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(nlc.InputError, match=f"{path.name}: cut off"):
        ready(nlc.FashionMNIST(root=root))
    path.unlink()
    with pytest.raises(nlc.InputError, match=f"{path.name}: no such file"):
        ready(nlc.FashionMNIST(root=root))


def save_as_numpy_1(sets, path):
    """The real label files name the module numpy.core, which NumPy 2 has renamed."""
    saved = io.BytesIO()
    torch.save(sets, saved)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"numpy._core", b"numpy.core"))


@pytest.fixture(params=[(nlc.CIFAR10, 10, "worst", "worse_label"), (nlc.CIFAR100, 100, "noisy", "noisy_label")])
def cifar(request, served, monkeypatch):
    (cls, count, label_set, key), (folder, address) = request.param, served
    reader, labels = getattr(datasets, cls.__name__), np.arange(100) % count
    pixels = np.repeat(np.array([[10, 20, 30]] * 100, dtype=np.uint8), 1024, axis=1)  # the planes R, G and B
    batch = pickle.dumps({"data": pixels, "labels" if count == 10 else "fine_labels": labels.tolist()})
    files = {name: batch for name, _ in reader.train_list + reader.test_list}
    files[reader.meta["filename"]] = meta = pickle.dumps({reader.meta["key"]: [f"c{n}" for n in range(count)]})
    with tarfile.open(folder / reader.filename, "w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"{reader.base_folder}/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    for listing in ("train_list", "test_list"):
        monkeypatch.setattr(reader, listing, [(name, md5(batch)) for name, _ in getattr(reader, listing)])
    monkeypatch.setattr(reader, "meta", reader.meta | {"md5": md5(meta)})
    monkeypatch.setattr(reader, "url", address + reader.filename)
    monkeypatch.setattr(reader, "tgz_md5", md5((folder / reader.filename).read_bytes()))
    true = np.tile(labels, len(reader.train_list))
    save_as_numpy_1({"clean_label": true, key: np.roll(true, 1)}, folder / cls.human_name)
    monkeypatch.setattr(nlc.data.cifar, "HUMAN_URL", address)
    monkeypatch.setattr(cls, "human_md5", md5((folder / cls.human_name).read_bytes()))
    return functools.partial(cls, root="root", human_labels=label_set), key, true


def test_cifar_with_human_labels(cifar):
    make, _, true = cifar
    data = ready(make())
    assert data.train.x.array[0, 0, 0].tolist() == [10, 20, 30]
    assert (data.given.tolist(), data.truth.labels.tolist()) == (np.roll(true, 1).tolist(), true.tolist())
    assert ready(make(human_labels=None)).given.tolist() == true.tolist()


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def test_a_human_label_file_is_checked_and_runs_no_code(cifar):
    make, key, true = cifar
    torch.save({"clean_label": true[::-1].copy(), key: true}, "ordered.pt")
    with pytest.raises(nlc.InputError, match=r"ordered\.pt: .*another order"):
        ready(make(human_file="ordered.pt"))
    torch.save({"clean_label": true, key: Trap()}, "trap.pt")
    with pytest.raises(nlc.InputError, match=r"trap\.pt: "):
        ready(make(human_file="trap.pt"))
    assert not Path("sprung").exists()
