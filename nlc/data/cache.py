"""What has been computed from images and texts, kept on disk under a digest of their content.

Each writer appends to two files of its own, one of values and one of entries, and reads those of all. That needs no
lock, so it is safe on a network file system. A checksum turns whatever is cut off or damaged into a mere miss.
"""

import os
import secrets
import struct
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from nlc.errors import InputError

CHUNK = 2048  # samples that are looked up together
KEY = 16  # bytes of a digest that are kept
ENTRY = struct.Struct(f"<{KEY}sQII")  # a key, and the offset, length and checksum of its value


class Cache:
    """Writes to the first of the folders, and reads all."""

    def __init__(self, *folders: Path) -> None:
        self.folders, self._token = folders, secrets.token_hex(8)
        self._entries: dict[Path, bytearray] = defaultdict(bytearray)  # of each file of values, as far as they are read
        self._places: dict[bytes, tuple[Path, int]] = {}  # the file of each key, and where among those its entry is

    def get(self, keys: Collection[bytes]) -> dict[bytes, bytes]:
        """The values that are known by now."""
        if any(key[:KEY] not in self._places for key in keys):
            self._read_entries()
        wanted, found = defaultdict(list), {}
        for key in keys:
            if place := self._places.get(key[:KEY]):
                wanted[place[0]].append((key, ENTRY.unpack_from(self._entries[place[0]], place[1])))
        for path, entries in wanted.items():
            with suppress(OSError), path.open("rb") as file:
                for key, (_, offset, length, checksum) in entries:
                    file.seek(offset)
                    if _checksum(key, value := file.read(length)) == checksum:
                        found[key] = value
        return found

    def put(self, items: Iterable[tuple[bytes, bytes]]) -> None:
        """An empty key, which is that of a file that cannot be opened, is left out."""
        if not (items := [(key, value) for key, value in items if key]):
            return
        own, entries = self.folders[0] / f"{self._token}-{os.getpid()}", bytearray()  # a fork has the same token
        try:
            own.parent.mkdir(parents=True, exist_ok=True)
            with own.with_suffix(".values").open("ab") as file:
                for key, value in items:
                    entries += ENTRY.pack(key, file.tell(), len(value), _checksum(key, value))
                    file.write(value)
            with own.with_suffix(".entries").open("ab") as file:
                file.write(entries)
        except OSError as error:
            self._token = secrets.token_hex(8)  # its files may now end in half an entry
            cause = error.strerror or error
            raise InputError(f"{own.parent}: the cache cannot be written ({cause}): name another") from error

    def _read_entries(self) -> None:
        """Those that are new. The latest file wins, so that a value that was made again replaces a damaged one."""
        with suppress(OSError):  # the folder may be deleted at any time
            sizes = {path: path.stat() for folder in self.folders for path in folder.glob("*.entries")}
            for path, status in sorted(sizes.items(), key=lambda item: item[1].st_mtime_ns):
                known = self._entries[values := path.with_suffix(".values")]
                if (new := (status.st_size - len(known)) // ENTRY.size * ENTRY.size) > 0:
                    with path.open("rb") as file:
                        file.seek(len(known))
                        read = file.read(new)
                    starts = range(0, len(read) - ENTRY.size + 1, ENTRY.size)
                    self._places |= {read[start : start + KEY]: (values, len(known) + start) for start in starts}
                    known += read[: len(starts) * ENTRY.size]


def _checksum(key: bytes, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key[:KEY]))


def shares(count: int, rank: int, ranks: int) -> tuple[Sequence[int], Sequence[int]]:
    """Of so many lots of work, those of this rank, and those of the others.

    The others' come from the end, so a rank that goes on with them meets their owners and finds the rest in the cache.
    """
    return range(rank, count, ranks), [lot for lot in reversed(range(count)) if lot % ranks != rank]
