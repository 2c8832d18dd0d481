from pathlib import Path

import numpy as np
import pytest
import torch

import nlc
from nlc.data.augment import crop_and_flip
from nlc.data.loaders import Place, TrainLoader
from nlc.data.scanning import ScanLoader
from nlc.protocol import Draw, Plan
from tests.helpers import blobs, fit, trainer


def ready(arrays, **options):
    data = nlc.Arrays(arrays=arrays, **options)
    data.setup("fit")
    return data


def first_batch(data):
    return next(iter(data.scan())).x


@pytest.mark.parametrize("keys", [("X_tr", "S_tr", "X_ts", "Y_ts"), ("Xtr", "Str", "Xts", "Yts")])
@pytest.mark.parametrize(
    ("stored", "shape"), [((28, 28), [1, 28, 28]), ((784,), [1, 28, 28]), ((32, 32, 3), [3, 32, 32])]
)
def test_the_reports_arrays(keys, stored, shape):
    x, y = (
        np.random.default_rng(0).integers(256, size=(12, *stored), dtype=np.uint8),
        np.arange(12, dtype=np.uint8) % 4,
    )
    np.savez("a.npz", **dict(zip(keys, (x, y, x[:4], y[:4]), strict=True)))
    data = nlc.Arrays("a.npz")
    data.setup("fit")
    assert (data.info.shape, data.info.classes, data.given.tolist()) == (shape, list("0123"), y.tolist())
    assert data.train.x.array.dtype == torch.uint8
    assert data.truth is None


def test_one_set_of_images_gives_one_batch_however_it_is_stored():
    arrays = blobs(12, shape=(6, 5, 3))
    x, y = arrays["x_train"], arrays["y_train"]
    expected = torch.from_numpy(x).permute(0, 3, 1, 2) / 255
    for stored in (x, x.astype(np.int64), x.astype(np.float64), x / 255, x.transpose(0, 3, 1, 2), torch.from_numpy(x)):
        torch.testing.assert_close(first_batch(ready({"x_train": stored, "y_train": y})), expected)


@pytest.mark.parametrize(
    ("labels", "classes", "numbers"),
    [
        ([10, 2, 2, 7], ["2", "7", "10"], [2, 0, 0, 1]),
        (["10", "2", "2", "7"], ["2", "7", "10"], [2, 0, 0, 1]),
        (["dog", "cat", "cat ", "dog"], ["cat", "dog"], [1, 0, 0, 1]),
        ([[1.0], [0.0], [0.0], [1.0]], ["0", "1"], [1, 0, 0, 1]),
    ],
)
def test_labels_as_people_have_them(labels, classes, numbers):
    data = ready({"x": np.eye(4), "y": labels})
    assert (data.info.classes, data.given.tolist()) == (classes, numbers)


def with_value(array, row, value):
    array = array.astype(type(value))
    array[row] = value
    return array


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda a: {"y_train": a["y_train"][:-1]}, "y_train has 29 labels, but x_train has 30 samples"),
        (lambda a: {"y_train": with_value(a["y_train"], 4, -1)}, "-1 in row 4 of y_train is out of range"),
        (lambda a: {"y_test": with_value(a["y_test"], 2, 9)}, "9 in row 2 of y_test is out of range"),
        (lambda a: {"classes": np.array(["a", "b"])}, "2 in row 2 of y_train is out of range: there are 2"),
        (lambda a: {"y_train": with_value(a["y_train"], 1, 0.5)}, "0.5 in row 1 of y_train is not a whole number"),
        (lambda a: {"y_train": np.array(["a", "nan", "b"] * 10)}, "'nan' in row 1 of y_train stands for a missing"),
        (lambda a: {"y_train": np.eye(3)[a["y_train"]]}, "one-hot"),
        (lambda a: {"x_train": with_value(a["x_train"], 7, np.nan)}, "x_train holds NaN or infinity, first in row 7"),
        (lambda a: {"x_test": a["x_test"][:, :3]}, "differ in shape"),
        (lambda a: {"y_train": a["y_train"].astype(object)}, "Object arrays cannot be loaded"),
    ],
)
def test_bad_arrays_are_refused_with_their_file_and_cause(change, cause):
    arrays = blobs(30)
    np.savez("bad.npz", **arrays | change(arrays))
    with pytest.raises(nlc.InputError, match=f"bad.npz: .*{cause}"):
        nlc.Arrays("bad.npz").setup("fit")


def test_a_missing_or_cut_off_file():
    with pytest.raises(nlc.InputError, match=r"a\.npz: no such file"):
        nlc.Arrays("a.npz").setup("fit")
    np.savez("a.npz", **blobs())
    Path("a.npz").write_bytes(Path("a.npz").read_bytes()[:999])
    with pytest.raises(nlc.InputError, match=r"a\.npz: cut off"):
        nlc.Arrays("a.npz").setup("fit")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"noise": "pair"}, "needs a noise_rate"),
        ({"noise_rate": 0.2}, "noise_rate needs noise"),
        ({"noise": "pair", "noise_rate": 40}, "from 0 to 1"),
        ({"noise": "symetric", "noise_rate": 0.2}, "unknown noise 'symetric'"),
        ({"classes": [0, 5]}, "has no class 5"),
        ({"classes": [0]}, "only one class"),
        ({"val_share": 20}, "val_share"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(nlc.InputError, match=cause):
        ready(blobs(), **options)


def test_a_subset_of_classes_keeps_their_order_and_the_users_ids():
    data = ready(blobs(30) | {"classes": np.array(["a", "b", "c"])}, classes=["c", 0])
    assert data.info.classes == ["c", "a"]
    assert [(data.train.name(n), int(data.given[n])) for n in range(3)] == [(0, 1), (2, 0), (3, 1)]


@pytest.mark.parametrize("as_file", [False, True])
def test_a_users_matrix_is_planted_exactly(as_file):
    matrix = [[0.8, 0.2, 0], [0, 1, 0], [0.25, 0.25, 0.5]]
    np.savetxt("t.csv", matrix, delimiter=",")
    data = ready(blobs(300), noise="t.csv" if as_file else matrix)
    assert torch.bincount(data.truth.labels * 3 + data.given).tolist() == [80, 20, 0, 0, 100, 0, 25, 25, 50]
    torch.testing.assert_close(data.known_transition(), torch.tensor(matrix))


@pytest.mark.parametrize("noise", ["symmetric", "instance"])
def test_noise_and_split_have_their_own_seeds(noise):
    def made(training_seed, **seeds):
        torch.manual_seed(training_seed)
        data = ready(blobs(), noise=noise, noise_rate=0.3, **seeds)
        return data.given.tolist(), data.val_ids.tolist()

    first = made(0)
    assert made(1) == first
    assert [a == b for a, b in zip(made(0, noise_seed=1), first, strict=True)] == [False, True]
    assert [a == b for a, b in zip(made(0, split_seed=1), first, strict=True)] == [True, False]


def test_a_training_batch_holds_given_labels_and_no_validation_sample():
    data = ready(blobs(), noise="pair", noise_rate=0.4, val_share=0.2)
    batches = list(data.train_dataloader())
    assert all(batch.y.equal(data.given[batch.ids]) for batch in batches)
    assert torch.cat([batch.ids for batch in batches]).unique().equal(data.train_ids)
    assert len(data.val_ids) == 60
    assert not torch.isin(data.val_ids, data.train_ids).any()


@pytest.mark.parametrize("subset", [None, torch.tensor([5])])
def test_every_training_batch_is_full(subset):
    data = ready(blobs(33), val_share=0)
    plan = Plan(8, 0, (Draw(subset),))
    loader = TrainLoader(data.train, data.train_ids, lambda: plan, Place(torch.device("cpu"), 0, 1))
    assert [len(batch.y) for batch in loader] == [8] * len(loader) == [8] * 5


def test_ranks_scan_each_sample_once_in_as_many_batches():
    data = ready(blobs(50))
    shares = [
        list(ScanLoader(data.train, torch.arange(50), 8, Place(torch.device("cpu"), rank, 3))) for rank in range(3)
    ]
    assert [len(share) for share in shares] == [3] * 3
    assert sorted(n for share in shares for batch in share for n in batch.ids.tolist()) == list(range(50))


def test_each_image_gets_its_own_shift_and_flip():
    image = torch.randint(1, 256, (6, 7, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    padded = np.pad(image.numpy(), ((1, 1), (1, 1), (0, 0)))
    crops = [padded[top : top + 6, left : left + 7] for top in range(3) for left in range(3)]
    possible = {view.tobytes() for crop in crops for view in (crop, crop[:, ::-1])}
    batch = crop_and_flip(torch.from_numpy(padded).expand(400, -1, -1, -1), 1, True, torch.Generator().manual_seed(0))
    assert {view.numpy().tobytes() for view in batch} == possible


def test_features_are_standardised_at_any_scale():
    arrays = blobs()
    small = ready(arrays | {"x_train": arrays["x_train"] * 1e-8})
    assert small.info.std == pytest.approx([std * 1e-8 for std in ready(arrays).info.std], rel=1e-4, abs=0)


@pytest.mark.parametrize(
    "change",
    [lambda c: 1.7e9 + c, lambda c: 1.7e15 + c, lambda c: (1.7e18 + c * 1e6).astype(np.int64), lambda c: c * 1e21],
)
def test_the_offset_and_unit_of_a_column_change_nothing(change):
    rng = np.random.default_rng(0)
    x = rng.integers(5000, size=(300, 3)).astype(np.float64)
    y = (x[:, 0] > 2500).astype(int)
    moved = np.column_stack([change(x[:, 0]), x[:, 1:]])
    plain, other = (
        fit(nlc.Baseline(epochs=3), nlc.Arrays(arrays={"x": a, "y": y, "x_test": a, "y_test": y}), callbacks=[folder])
        for a, folder in ((x, nlc.RunFolder("plain")), (moved, nlc.RunFolder("other")))
    )
    torch.testing.assert_close(other.verdict.p_wrong, plain.verdict.p_wrong, atol=1e-4, rtol=0)
    expected = plain.standalone()(torch.from_numpy(x).float())
    loaded = nlc.Baseline.load_from_checkpoint("other/checkpoints/best.ckpt")
    torch.testing.assert_close(loaded.standalone()(torch.from_numpy(moved)), expected, atol=1e-4, rtol=0)
    (one_row,) = trainer().predict(loaded, nlc.Arrays(arrays={"x": moved[:1]}))
    torch.testing.assert_close(one_row, expected[:1].softmax(1), atol=1e-4, rtol=0)


def test_columns_are_stored_in_64_bits_only_where_32_would_lose_them():
    x, y = np.random.default_rng(0).normal(size=(50, 20)), np.arange(50) % 2
    stored = [ready({"x": a, "y": y}).train.x.array.dtype for a in (x, x + 1e9, x.astype(np.float16))]
    assert stored == [torch.float32, torch.float64, torch.float16]


def test_half_precision_columns_are_measured_in_full():
    x = (60_000 + 32 * np.arange(100.0)).astype(np.float16)[:, None]
    info = ready({"x": x, "y": np.arange(100) % 2}, val_share=0).info
    assert [*info.mean, *info.std] == pytest.approx([x.mean(dtype=float), x.std(dtype=float, ddof=1)])


def test_a_planted_long_tail():
    data = ready(blobs(1200, classes=3), imbalance=100, noise="pair", noise_rate=0.25)
    assert data.truth.labels.bincount().tolist() == [400, 40, 4]
    assert int((data.given != data.truth.labels).sum()) == 111


def test_planted_samples_of_no_class_come_from_the_classes_left_out():
    arrays = blobs(400, classes=4)
    data = ready(arrays, classes=[0, 1], open_rate=0.2, noise="pair", noise_rate=0.1)
    outside = data.truth.labels == -1
    assert (int(outside.sum()), len(outside)) == (50, 250)
    assert ((arrays["y_train"][data.train.names] > 1) == outside.numpy()).all()
    assert data.given[outside].unique().tolist() == data.source.test.y.unique().tolist() == [0, 1]
    assert int((data.given != data.truth.labels).sum()) == 50 + 20
    with pytest.raises(nlc.InputError, match="takes 100 samples of other classes, but the option classes leaves out 0"):
        ready(arrays, open_rate=0.2)


def test_a_true_label_of_minus_one_stays_no_class_in_a_subset_of_classes():
    data = ready({"x": np.eye(5), "y": [0, 1, 2, 2, 1], "y_train_true": [0, -1, 2, 0, 1]}, classes=[1, 2])
    assert data.truth.labels.tolist() == [-1, 1, -1, 0]


def test_the_labels_before_a_review_are_kept():
    Path("review.csv").write_text("id,label,drop\n0,,yes\n2,0,\n")
    data = ready(blobs(6), review="review.csv", val_share=0)
    assert (data.given.tolist(), data.unreviewed.tolist()) == ([1, 0, 0, 1, 2], [1, 2, 0, 1, 2])


def test_what_a_review_dropped_is_known_unless_it_was_a_copy():
    arrays = blobs(60, shape=(32,))
    arrays["x_train"][3] = arrays["x_train"][9]
    Path("review.csv").write_text("id,label,drop\n3,,yes\n5,,yes\nclass:0,1,\n")
    data = ready(arrays, review="review.csv")
    x, y = data.dropped_vectors()
    assert data.sets.training.dropped.names == [3, 5]
    assert (x.tolist(), data.classes[y]) == (arrays["x_train"][5:6].tolist(), "2")


def test_balanced_epochs_of_a_given_size():
    data = ready({"x": np.eye(100), "y": [0] * 90 + [1] * 10}, balanced=True, epoch_size=256, val_share=0)
    assert [torch.bincount(batch.y).tolist() for batch in data.train_dataloader()] == [[64, 64]] * 2


def test_trusted_samples_have_true_labels_and_change_nothing_else():
    plain, data = (ready(blobs(), noise="pair", noise_rate=0.4, trusted=count) for count in (0, 50))
    assert data.trusted.y.equal(data.truth.labels[data.trusted.names])
    assert len(data.trusted.y) == 50
    assert not torch.isin(torch.tensor(data.trusted.names), data.val_ids).any()
    assert data.given.equal(plain.given)
    with pytest.raises(nlc.InputError, match="has no true labels"):
        ready(blobs(), trusted=5)
