"""What the public sets of photos share that have no download: the user unpacks them, and lists name their files."""

from pathlib import Path
from typing import Any

from nlc.data.base import NoisyData
from nlc.data.files import Files
from nlc.errors import reading, require

PROBES = 100  # files looked for in each list before the start


class Unpacked(NoisyData):
    """Image files with noisy labels and a clean test split. There is no download.

    Args:
        root: The folder into which the set was unpacked.
        size: The side of the crop. By default the backbone's own, or else the set's usual one.
        flip: Augment images by mirroring them.
    """

    whole = False  # as in the published recipes: resize to 256, crop 224
    side = 224

    def __init__(self, root: str | Path, size: int | None = None, flip: bool = True, **kwargs: Any) -> None:
        super().__init__(flip=flip, **kwargs)
        self.root = Path(root).expanduser()
        self.choose_size(size)

    def files(self, folder: Path, names: list[str], listed_in: str = "a list") -> Files:
        for name in names[:: max(1, len(names) // PROBES)]:
            require((folder / name).exists(), f"{folder / name}: no such file, though {listed_in} names it")
        return Files(folder, names, [3, self.size or self.side, self.size or self.side], whole=self.whole)


def lines_of(path: Path) -> list[str]:
    with reading(path, "a text file"), path.open(encoding="utf-8-sig") as file:
        return [stripped for line in file if (stripped := line.strip())]
