import pytest
import torch
from sklearn.datasets import load_digits

from nlc.similarity import copy_groups, nearest, neighbours, standardized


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


def test_the_search_in_cells_misses_few_and_leaves_the_random_state(monkeypatch):
    monkeypatch.setattr(neighbours, "EXACT", 0)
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
    (scenes, labels), clips = clusters(80, 4, width, 2.0), torch.arange(480) // 6
    x = scenes[clips] + jitter * torch.randn(480, width)
    assert torch.equal(copy_groups(x), clips)
    assert torch.equal(copy_groups(in_own_units(x), labels[clips]), clips)


def test_long_clips_that_drift_stay_whole_and_apart():
    (scenes, labels), clips = clusters(20, 4, 64, 1.0), torch.arange(2000) // 100
    x = (scenes[:, None] + 0.08 * torch.randn(20, 100, 64).cumsum(1)).flatten(0, 1)
    assert torch.equal(copy_groups(x, labels[clips]), clips)


@pytest.mark.parametrize(("width", "jitter"), [(2, 0), (8, 0.01), (200, 0.3)])
def test_a_few_copies_are_found(width, jitter):
    originals = torch.cat([torch.arange(1000), torch.arange(20), torch.arange(5)])
    x = clusters(1000, 5, width, 2.0)[0][originals] + jitter * torch.randn(1025, width)
    assert torch.equal(copy_groups(x), originals)


WITHOUT_COPIES = {
    "tight classes": lambda: clusters(1000, 10, 64, 20.0),
    "many tight classes": lambda: clusters(500, 100, 64, 20.0),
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
