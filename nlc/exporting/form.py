"""What every form of data offers to an export."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nlc.data.decisions import Catalogue, sample_id
from nlc.data.files import Files
from nlc.data.labels import class_names, class_numbers
from nlc.data.listing import Listing
from nlc.data.samples import Samples
from nlc.errors import require
from nlc.exporting.corrections import Corrections
from nlc.exporting.draft import Draft


class Form(ABC):
    """A data set as it lies now."""

    catalogue: Catalogue
    named = False  # whether ids stay with their samples
    folders: Sequence[Path] = ()  # in which an export would become a part of the source

    @abstractmethod
    def write(self, corrections: Corrections, draft: Draft) -> tuple[Path, Path | None]:
        """Return what to audit, and the folder of its images if that must be named, both relative to the draft."""

    def corrected(self, corrections: Corrections) -> Any:
        """For data that is in memory."""
        raise NotImplementedError


def catalogue_of(listing: Listing) -> tuple[Catalogue, dict[str, str]]:
    """Of the labelled files, of which none is decoded, and the id of each by its name."""
    labelled = [entry for entry in listing.entries if entry.label]
    require(labelled, f"{listing.root}: {listing.no_labels or 'it has no labelled images'}")
    names, labels = [entry.name for entry in labelled], np.array([entry.label for entry in labelled])
    classes = class_names(labels)
    numbers = class_numbers(labels, classes, "the labels", listed=True)
    samples = Samples(Files(listing.root, names, [3, 1, 1]), numbers, names=names)
    return Catalogue(classes, samples, None), {name: sample_id(samples, n, "train") for n, name in enumerate(names)}
