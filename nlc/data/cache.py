"""What has been computed from images, kept on disk under a digest of their content."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from nlc.errors import InputError

CHUNK = 2048  # images that are looked up, and decoded ahead, together


@dataclass
class Cache:
    store: sqlite3.Connection

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """The values that are known, of at most `CHUNK` keys."""
        query = f"SELECT key, value FROM features WHERE key IN ({','.join('?' * len(keys))})"
        return dict(self.store.execute(query, keys))

    def put(self, items: Iterable[tuple[bytes, bytes]]) -> None:
        with self.store:
            self.store.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", items)


@contextmanager
def opened(path: Path) -> Iterator[Cache]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=600)) as store:
            store.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, value BLOB)")
            yield Cache(store)
    except (OSError, sqlite3.Error) as error:
        raise InputError(f"{path}: the feature cache cannot be used ({error}): delete it or name another") from error
