"""The cache of features, pictures and thumbnails."""

import hashlib
import shutil
from pathlib import Path

import pytest

from nlc.data.cache import Cache, shares

FOLDER = Path("cache")
ITEMS = {hashlib.sha256(bytes([n])).digest(): bytes([n]) * (20 + n) for n in range(6)}


def test_writers_keep_to_their_own_files_and_see_those_of_the_others():
    one, other = Cache(FOLDER), Cache(FOLDER)
    for number, item in enumerate(ITEMS.items()):
        (one, other)[number % 2].put([item])
        assert one.get(ITEMS) == other.get(ITEMS) == dict([*ITEMS.items()][: number + 1])
    assert len([*FOLDER.iterdir()]) == 4


@pytest.mark.parametrize("suffix", ["entries", "values"])
@pytest.mark.parametrize(
    "damage", [lambda whole: whole[:-5], lambda whole: whole[:-5] + bytes(5)], ids=["cut", "zeros"]
)
def test_what_is_damaged_is_a_miss_and_is_mended(suffix, damage):
    Cache(FOLDER).put(ITEMS.items())
    path = next(FOLDER.glob(f"*.{suffix}"))
    path.write_bytes(damage(path.read_bytes()))
    *whole, last = ITEMS.items()
    cache = Cache(FOLDER)
    assert cache.get(ITEMS) == dict(whole)
    cache.put([last])
    assert Cache(FOLDER).get(ITEMS) == ITEMS


def test_the_folder_may_be_deleted_at_any_time():
    (cache := Cache(FOLDER)).put(ITEMS.items())
    assert cache.get(ITEMS) == ITEMS
    shutil.rmtree(FOLDER)
    assert not cache.get(ITEMS)
    cache.put(ITEMS.items())
    assert Cache(FOLDER).get(ITEMS) == ITEMS


def test_each_lot_has_one_owner_and_the_others_come_to_it_from_the_end():
    assert [[*shares(5, rank, 3)[0]] for rank in range(3)] == [[0, 3], [1, 4], [2]]
    assert shares(5, 0, 3)[1] == [4, 2, 1]
