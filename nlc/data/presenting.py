"""The form in which a model gets images: their size, their framing, or an encoder's features."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from nlc.backbones.integers import has_fast_int8
from nlc.backbones.pretrained import QUICK_SIDES, timm_name
from nlc.data.embedding import Embedded, Encoder
from nlc.data.loaders import Place
from nlc.data.samples import Samples
from nlc.protocol import Arithmetic
from nlc.training.hardware import has_fast_bf16

SMALL_SIDE = 112  # images up to this side are embedded at it, and others by default at twice that


@dataclass
class Presentation:
    """Keeps all splits of a data set in one form, also those that join later."""

    cache: Path
    place: Callable[[], Place]
    whole: bool = True  # whether files are resized whole, or else cut to their middle
    backbone: str | None = None  # that embeds the images
    side: int | None = None  # at which it sees them
    arithmetic: Arithmetic | None = None
    views: bool = True
    shape: list[int] = field(default_factory=list)  # of decoded files; empty for their own
    encoder: Encoder | None = None  # once there are images to embed
    splits: list[Samples] = field(default_factory=list)

    def add(self, samples: Samples) -> Samples:
        self.splits.append(samples)
        self._apply(samples)
        return samples

    def change(self, **form: object) -> None:
        """Set some of `whole`, `backbone`, `side`, `arithmetic`, `views` and `shape`."""
        vars(self).update(form)
        for samples in self.splits:
            self._apply(samples)

    def _apply(self, samples: Samples) -> None:
        samples.x.frame(self.whole)
        images = samples.x.images if isinstance(samples.x, Embedded) else samples.x
        if not self.backbone:
            images.decode_as(self.shape)
        elif len(images.shape) == 3:
            self.side = self.side or self._usual_side(min(images.shape[1:]))
            self.arithmetic = self.arithmetic or self._quickest_arithmetic()
            wanted = Encoder(self.backbone, self.side, self.views, self.arithmetic, self.cache, self.place)
            self.encoder = self.encoder if self.encoder == wanted else wanted  # which may have loaded its network
            if not (isinstance(samples.x, Embedded) and samples.x.encoder is self.encoder):
                samples.x = Embedded(images, self.encoder or wanted)

    def _usual_side(self, own: int) -> int:
        quick = self.place().device.type == "cpu" and QUICK_SIDES.get(str(timm_name(self.backbone)))
        return SMALL_SIDE if own <= SMALL_SIDE else quick or 2 * SMALL_SIDE

    def _quickest_arithmetic(self) -> Arithmetic:
        if has_fast_bf16((device := self.place().device).type):
            return "bf16"
        return "int8" if has_fast_int8(device) and timm_name(self.backbone) in QUICK_SIDES else "fp32"
