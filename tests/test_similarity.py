import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score
from torch.nn import functional as F

from nlc.errors import InputError
from nlc.similarity import cells, copy_groups, near_duplicates, nearest, neighbours, standardized


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def clusters(count, classes, width, spread):
    labels = torch.arange(count) % classes
    return spread * torch.randn(classes, width)[labels] + torch.randn(count, width), labels


def in_own_units(x):
    return x.double() * 10.0 ** (torch.arange(x.shape[1]) % 7 - 3) + 1.7e9 * (torch.arange(x.shape[1]) == 2)


def by_brute_force(x, k, groups):
    distances = torch.cdist(x.double(), x.double(), compute_mode="donot_use_mm_for_euclid_dist")
    return distances.masked_fill(groups[:, None] == groups, torch.inf).topk(k, largest=False)


def test_standardized_columns_forget_their_unit_and_offset():
    x = torch.randn(2000, 8)
    assert torch.allclose(standardized(in_own_units(x)), standardized(x), atol=1e-4)
    assert torch.allclose(standardized(x), (x - x.mean(0)) / x.std(0), atol=0.02)


def test_a_rare_category_weighs_as_much_as_a_common_one_and_a_constant_nothing():
    rows = torch.arange(3000)
    x = torch.stack([rows == 7, rows % 2, 255 * (rows % 10 == 0), torch.full((3000,), 9)], 1).byte()
    z = standardized(x)
    assert torch.allclose(z.amax(0) - z.amin(0), torch.tensor([1.0, 1, 1, 0]))
    assert not standardized(torch.tensor([[0.3], [0.1 + 0.2]], dtype=torch.float64)).any()


@pytest.mark.parametrize("width", [1, 40])
def test_nearest_is_exact_in_a_small_set(width):
    x, groups = torch.randn(500, width) + 100, torch.arange(500) // 5
    distances, rows = nearest(x, 7, groups)
    expected = by_brute_force(x, 7, groups)
    assert torch.allclose(distances, expected.values.float())
    assert torch.allclose((x[:, None] - x[rows]).norm(dim=2), distances)
    assert (groups[rows] != groups[:, None]).all()
    assert torch.equal(nearest(x, 7, groups, of=torch.tensor([9, 3]))[0], distances[[9, 3]])


def test_missing_neighbours_are_marked():
    distances, rows = nearest(torch.tensor([[0.0], [1], [3]]), 3, torch.tensor([0, 0, 1]))
    assert rows.tolist() == [[2, -1, -1], [2, -1, -1], [1, 0, -1]]
    assert torch.equal(distances.isinf(), rows < 0)


def test_a_subset_is_searched_like_a_copy_of_its_rows(monkeypatch):
    monkeypatch.setattr(neighbours, "EXACT", 0)
    x, rows = clusters(3000, 20, 24, 2.0)[0], torch.randperm(3000)[:2000]
    assert all(map(torch.equal, nearest(cells.Subset(x, rows), 3, probes=2), nearest(x[rows], 3, probes=2)))


@pytest.mark.parametrize(("region", "around"), [(cells.REGION, cells.AROUND), (1000, 6)])
def test_the_search_in_cells_misses_few_and_leaves_the_random_state(monkeypatch, region, around):
    monkeypatch.setattr(neighbours, "EXACT", 0)
    monkeypatch.setattr(cells, "REGION", region)
    monkeypatch.setattr(cells, "AROUND", around)
    x = clusters(3000, 20, 24, 2.0)[0]
    x[:1000] = x[0] + 30  # a crowd of one group, which fills all the cells near it
    groups, state = torch.arange(3000).clamp_min(999), torch.get_rng_state()
    distances, rows = nearest(x, 10, groups, probes=2)
    assert torch.isclose(distances, by_brute_force(x, 10, groups).values.float()).float().mean() > 0.95
    assert (groups[rows] != groups[:, None]).all()
    assert (rows.sort(1).values.diff() > 0).all()
    assert torch.equal(rows, nearest(x, 10, groups, probes=2)[1])
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(("width", "jitter"), [(8, 0.01), (64, 0.1), (384, 0.1)])
def test_every_sample_may_be_a_frame_of_a_clip(width, jitter):
    (starts, labels), clips = clusters(80, 4, width, 2.0), torch.arange(480) // 6
    x = starts[clips] + jitter * torch.randn(480, width)
    assert torch.equal(copy_groups(x), clips)
    assert torch.equal(copy_groups(in_own_units(x), labels[clips]), clips)


@pytest.mark.parametrize(("width", "jitter"), [(4, 0.01), (8, 0.05)])
def test_in_few_columns_where_clips_can_touch_nearly_all_are_found(width, jitter):
    (starts, labels), clips = clusters(80, 4, width, 2.0), torch.arange(480) // 6
    groups = copy_groups(starts[clips] + jitter * torch.randn(480, width), labels[clips])
    assert adjusted_rand_score(clips, groups) > 0.95


def test_long_clips_that_drift_stay_whole_and_apart():
    (starts, labels), clips = clusters(20, 4, 64, 1.0), torch.arange(2000) // 100
    x = (starts[:, None] + 0.2 * torch.randn(20, 100, 64).cumsum(1)).flatten(0, 1)
    assert torch.equal(copy_groups(x, labels[clips]), clips)


@pytest.mark.parametrize(("width", "jitter"), [(2, 0), (8, 0.01), (200, 0.3)])
def test_a_few_copies_are_found(width, jitter):
    originals = torch.cat([torch.arange(1000), torch.arange(20), torch.arange(5)])
    x = clusters(1000, 5, width, 2.0)[0][originals] + jitter * torch.randn(1025, width)
    assert torch.equal(copy_groups(x), originals)


WITHOUT_COPIES = {
    "tight classes": lambda: clusters(1000, 10, 64, 20.0),
    "many tight classes": lambda: clusters(500, 100, 64, 20.0),
    "classes of several kinds": lambda: (clusters(1000, 20, 64, 3.0)[0], torch.arange(1000) % 5),
    "a rare tight class": lambda: (torch.randn(1005, 64) + 9 * (torch.arange(1005) < 5)[:, None], None),
    "a line": lambda: clusters(1000, 3, 1, 3.0),
    "a plane": lambda: clusters(1000, 25, 2, 30.0),
    "a plane in many columns": lambda: (torch.randn(1000, 2) @ torch.randn(2, 50), None),
    "five columns": lambda: clusters(1000, 3, 5, 3.0),
    "skewed columns": lambda: (torch.randn(1000, 6).exp(), None),
    "counts": lambda: (torch.randint(4, (1000, 5)), None),
    "one category": lambda: (torch.eye(50)[torch.randint(50, (1000,))], None),
    "categories and a measurement": lambda: (torch.cat([torch.randint(2, (1000, 8)), torch.randn(1000, 1)], 1), None),
    "rounded": lambda: ((5 * torch.randn(1000, 3)).round(), None),
    "digits": lambda: map(torch.tensor, load_digits(return_X_y=True)),
    "all equal": lambda: (torch.ones(9, 3), None),
    "one row": lambda: (torch.ones(1, 3), None),
}


@pytest.mark.parametrize("name", WITHOUT_COPIES)
def test_independent_samples_stay_alone(name):
    groups = copy_groups(*WITHOUT_COPIES[name]())
    assert len(groups.unique()) >= 0.998 * len(groups)


def pairs_of(*args, **options):
    return {tuple(pair) for pair in near_duplicates(*args, **options).pairs.tolist()}


@pytest.mark.parametrize(("width", "jitter"), [(2, 0), (8, 0.01), (300, 0.2)])
def test_duplicates_in_a_table_are_those_planted_whatever_the_units(width, jitter):
    x = torch.randn(3000, width)
    x[2000:2050] = x[:50] + jitter * torch.randn(50, width)
    assert pairs_of(x) == pairs_of(in_own_units(x).numpy()) == {(n, 2000 + n) for n in range(50)}


def test_each_repeat_is_listed_once_with_its_closest_original_in_another_group():
    x = torch.randn(100, 30)
    x[[1, 50, 51]] = x[0] + torch.tensor([0.01, 0.03, 0])[:, None]
    pairs, distances = near_duplicates(x, ["train"] * 50 + ["test"] * 50)
    assert pairs.tolist() == [[0, 51], [1, 50]]
    assert 0 == distances[0] < distances[1] < 0.05


@pytest.mark.parametrize("name", ["counts", "rounded", "many tight classes", "all equal", "one row"])
def test_chance_makes_no_duplicates(name):
    x, labels = WITHOUT_COPIES[name]()
    assert not pairs_of(x, labels=labels)


@pytest.mark.parametrize("dtype", [bool, np.uint16, np.int64, np.float16])
def test_any_type_and_layout_of_numbers_will_do(dtype):
    x = np.random.default_rng(0).integers(2, size=(100, 30)).astype(dtype).T
    x[20] = x[3]
    assert pairs_of(x) == {(3, 20)}


def test_blank_images_match_only_if_they_are_equal():
    assert pairs_of(torch.tensor([0, 1, 2, 1])[:, None, None].expand(4, 8, 8)) == {(1, 3)}


def scenes(count, width=64):
    return F.interpolate(torch.rand(count, 3, 12, 12), (64, width), mode="bicubic").clamp(0, 1)


def test_pixels_confirm_edited_copies_and_refute_lookalikes():
    images, x = scenes(60), torch.randn(60, 100)
    images[50] = F.interpolate(images[:1, :, 3:-1, 5:], (64, 64), mode="bilinear")[0]
    images[51] = images[1].flip(2) * 0.5 + 0.2
    x[50:53] = x[:3] + torch.tensor([0.9, 0.9, 0.2])[:, None] * torch.randn(3, 100)
    as_bytes = (255 * images).byte().permute(0, 2, 3, 1).numpy()
    assert pairs_of(x) == {(2, 52)}
    assert pairs_of(x, images=images) == pairs_of(x, images=lambda rows: as_bytes[rows.numpy()]) == {(0, 50), (1, 51)}


@pytest.mark.parametrize("sharing", [2, 40])
def test_wide_images_that_differ_only_at_their_sides_are_no_duplicates(sharing):
    images = scenes(40, 192)
    images[:sharing, :, :, 64:128] = images[0, :, :, 64:128].clone()
    assert pairs_of(torch.cat([images, images[5:6]])) == {(5, 40)}


@pytest.mark.parametrize(
    ("x", "options", "cause"),
    [
        ([1.0, 2.0], {}, "a vector or an image in each row"),
        (np.zeros((0, 3)), {}, "a vector or an image in each row"),
        ([[1.0], [1.0, 2.0]], {}, "array of numbers"),
        ([["a"], ["b"]], {}, "array of numbers"),
        ([[1.0], [np.nan]], {}, "NaN"),
        (np.eye(3), {"groups": [0, 1]}, "groups needs one value for each of the 3"),
        (np.eye(3), {"images": np.zeros((2, 8, 8))}, "2 images for 3 samples"),
        (np.eye(3), {"images": np.zeros((3, 8))}, "one image for each sample"),
    ],
)
def test_bad_input_is_refused_with_its_cause(x, options, cause):
    with pytest.raises(InputError, match=cause):
        near_duplicates(x, **options)
