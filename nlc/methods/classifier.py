"""A network that can be evaluated, saved and loaded. `Method` adds its training."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import torch
from lightning import LightningModule
from torch import Tensor, nn
from torch.nn import functional as F
from torchmetrics.functional.classification import multiclass_accuracy

from nlc.backbones import Network, check_backbone, encoder_network, pretrained_side
from nlc.errors import require
from nlc.losses import forward_loss
from nlc.noise.verdict import explain
from nlc.protocol import Batch, Data, Info
from nlc.training import checkpoints, ranks
from nlc.training.limits import check_trainer

SCALE_GAP = 30  # images this much brighter or darker than the training data are on another scale
AUTOCAST = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


class Classifier(LightningModule):
    """The network is built from the data at the start of a fit, or from a checkpoint.

    Args:
        backbone: linear, shallow, mlp, cnn, resnet18, resnet34, preact_resnet18, resnet32, wrn28_10, the pretrained
            resnet50 or timm/NAME, or a module that maps a batch to features. By default cnn for images, and for
            feature vectors linear, or shallow under Relabel.
        image_size: Resize images to this side inside the network.
        normalize: Standardise inputs by the mean and deviation of the training data.
    """

    network: Network
    info: Info
    matrix: Tensor
    vector_backbone = "linear"  # what "auto" means for feature vectors

    def __init__(
        self, backbone: str | nn.Module = "auto", image_size: int | None = None, normalize: bool = True
    ) -> None:
        super().__init__()
        self.save_hyperparameters(ignore=["backbone"], logger=False)
        require(backbone != checkpoints.OWN_BACKBONE, "this checkpoint was trained on your own backbone: pass it again")
        check_backbone(backbone)
        require(image_size is None or image_size > 0, f"image_size must be positive, not {image_size}")
        self.hparams["backbone"] = backbone if isinstance(backbone, str) else checkpoints.OWN_BACKBONE
        self._network_options = (backbone, image_size, normalize)  # a tuple, so that it is no submodule
        self._evaluated: list[tuple[Tensor, ...]] = []
        self._origin: dict[str, Any] = {}  # the data and the Trainer of the fit, for checkpoints
        self._loading = False  # weights from a checkpoint make a download needless
        self.summary: dict[str, Any] = {}

    def build(self, info: Info) -> None:
        """Create the network. A method with more parameters or buffers extends this."""
        backbone, image_size, normalize = self._network_options
        if backbone == "auto":
            backbone = "cnn" if len(info.shape) == 3 else self.vector_backbone
        self.info = info
        self.network = Network(backbone, info, image_size, normalize, download=not self._loading)
        self.register_buffer("matrix", torch.eye(len(info.classes)))

    def wanted_side(self) -> int | None:
        """The side to which the network resizes images, if it does."""
        backbone, image_size, _ = self._network_options
        return image_size or pretrained_side(backbone)

    def assumed_transition(self) -> Tensor | None:
        """The matrix between the network's predictions and the given labels, if the method has one."""
        return None

    @property
    def transition(self) -> Tensor:
        """The method's matrix. For a method without one, the matrix counted at the end of the fit."""
        assumed = self.assumed_transition()
        return (self.matrix if assumed is None else assumed).detach().clone()

    @property
    def origin(self) -> dict[str, Any]:
        """The data, its split and the Trainer of the fit. It is empty before one."""
        return self._origin

    @property
    def data(self) -> Data:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def forward(self, x: Tensor) -> Tensor:
        """The logits of the true classes, for float images (B, C, H, W) in [0, 1] or feature vectors."""
        return self.evaluated()(x)

    def evaluated(self) -> nn.Module:
        """The module whose logits are the method's."""
        return self.network

    def standalone(self) -> nn.Module:
        """A copy of the network alone, from float images in [0, 1] or feature vectors to logits, for export."""
        network = copy.deepcopy(self.evaluated()).cpu()
        for part in network.modules():
            if isinstance(part, Network):
                part.autocast = None
        if not (self.info.encoder and self.info.encoder_size):
            return network.eval()
        encoder = encoder_network(self.info.encoder, self.info.encoder_size, self.info.encoder_views)
        return nn.Sequential(encoder, network).eval()

    def scan(self, compute: Callable[[Tensor], Tensor] | None = None, ids: Tensor | None = None) -> Tensor:
        """The logits, or `compute(x)`, of the training samples in the order of their ids, on every rank."""
        with self.evaluating():
            return ranks.collect([(batch.ids, (compute or self)(batch.x)) for batch in self.data.scan(ids)])[1]

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """No gradients, dropout or BatchNorm updates. Each module gets its own mode back."""
        modes = [(module, module.training) for module in self.modules()]
        self.eval()
        with torch.no_grad(), self.full_precision():
            yield
        for module, mode in modes:
            module.training = mode

    def full_precision(self) -> torch.autocast:
        """Leave Lightning's autocast region. The network enters its own, so all other arithmetic is fp32."""
        return torch.autocast(self.device.type, enabled=False)

    # Evaluation gathers the logits of all ranks, so each sample counts once.

    def setup(self, stage: str) -> None:
        check_trainer(self.trainer)
        require(
            hasattr(self.data, "scan"), "a method needs one of nlc's DataModules; nlc.Arrays takes your own tensors"
        )

    def on_validation_start(self) -> None:
        self._prepare_evaluation(labelled=True)
        require(self.data.classes == self.info.classes, "validation needs data with the classes of the checkpoint")
        ranks.follow_first(self.buffers())  # each rank has its own BatchNorm statistics of the last step

    def on_test_start(self) -> None:
        self._prepare_evaluation(labelled=True)

    def on_predict_start(self) -> None:
        self._prepare_evaluation(labelled=False)

    def _prepare_evaluation(self, labelled: bool) -> None:
        require(hasattr(self, "network"), "the model is untrained: fit it first, or give a ckpt_path")
        if self.info.encoder:
            self.data.embed_as(self.info.encoder, self.info.encoder_size)
        self.data.decode_as(self.info.shape)
        self.data.frame(self.info)
        compared = 1 if self.network.size else None
        require(
            len(self.data.shape) == len(self.info.shape) and self.data.shape[:compared] == self.info.shape[:compared],
            f"the model takes samples of shape {self.info.shape}, but {self.data.title} has {self.data.shape}",
        )
        if len(self.info.shape) == 3 and self.trainer.state.fn != "fit":
            usual, found = math.hypot(*self.info.mean, *self.info.std) / len(self.info.mean) ** 0.5, self.data.level()
            require(
                max(usual, found) <= max(1, SCALE_GAP * min(usual, found)),
                f"the model was trained on pixel values of about {usual:.3g}, but those of {self.data.title} are about "
                f"{found:.3g}: scale them alike (whole numbers up to 255 are divided by 255, others are not)",
            )
        unknown = [name for name in self.data.classes if labelled and name not in self.info.classes]
        require(not unknown, f"{self.data.title} has the classes {unknown}, but the model knows {self.info.classes}")
        self.use_trainer_precision()
        ranks.exit_on_sigterm(self.trainer)
        self._evaluated = []

    def use_trainer_precision(self) -> None:
        for network in self.networks():
            network.autocast = AUTOCAST.get(str(self.trainer.precision))

    def networks(self) -> list[Network]:
        return [module for module in self.modules() if isinstance(module, Network)]

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        with self.full_precision():
            self._evaluated.append((batch.ids, batch.y, self(batch.x)))

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self.validation_step(batch, batch_idx)

    def predict_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """The probability of each class of `info.classes`."""
        with self.full_precision():
            return self(batch.x).softmax(1)

    def on_validation_epoch_end(self) -> None:
        self.validated(*ranks.collect(self._evaluated))

    def validated(self, ids: Tensor, given: Tensor, logits: Tensor) -> float:
        """Report the likelihood of the noisy validation labels, and return it."""
        loss = (self.counted_loss if self.data.val_apart else self.validation_loss)(logits, given)
        results = {"val/loss": float(loss), "val/acc": float(self.accuracy(logits, given))}
        self.record(results)
        if self.trainer.state.fn == "validate":
            self.summary |= results
        return float(loss)

    def validation_loss(self, logits: Tensor, given: Tensor) -> Tensor:
        """`−log (p T)[ỹ]`. Plain cross-entropy would favour the epochs before a method corrects anything.

        A counted matrix explains the labels just as well if the network has swapped classes, so the share of
        labels that it disagrees with is added.
        """
        if (transition := self.assumed_transition()) is not None:
            return forward_loss(logits, given, transition)
        return self.counted_loss(logits, given)

    def counted_loss(self, logits: Tensor, given: Tensor) -> Tensor:
        """The validation loss for labels whose noise is not known."""
        sharpened, counted = explain(logits, given)
        return forward_loss(sharpened, given, counted) + 1 - self.accuracy(logits, given)

    def on_test_epoch_end(self) -> None:
        _, labels, logits, *last = ranks.collect(self._evaluated)
        labels = labels.new_tensor([self.info.classes.index(name) for name in self.data.classes])[labels]
        results = {"test/acc": self.accuracy(logits, labels), "test/loss": F.cross_entropy(logits, labels)}
        if last:
            results["test/acc_last"] = self.accuracy(last[0], labels)
        scalars = {name: float(value) for name, value in results.items()}
        self.record(scalars)
        recalls = self.accuracy(logits, labels, average=None).tolist()
        per_class = {self.info.classes[label]: recalls[label] for label in labels.unique().tolist()}
        self.summary |= {**scalars, "test/acc_per_class": per_class}

    def accuracy(self, logits: Tensor, labels: Tensor, average: Any = "micro") -> Tensor:
        return multiclass_accuracy(logits.argmax(1), labels, len(self.info.classes), average, validate_args=False)

    def record(self, metrics: dict[str, float]) -> None:
        """Log values that are already the same on all ranks."""
        self.log_dict(metrics, sync_dist=True, reduce_fx="max")

    # Checkpoints hold all that it takes to build the module again.

    def recipe(self) -> dict[str, Any]:
        """The options of the fit, as in a config file."""
        others = {name: self._origin[name] for name in ("seed_everything", "data", "trainer")}
        return {"model": checkpoints.describe(self), **others}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        for key in ("hyper_parameters", "datamodule_hyper_parameters"):
            checkpoint[key] = checkpoints.plain(checkpoint.get(key, {}))
        description = {"model": checkpoints.describe(self), "info": asdict(self.info)}
        checkpoint["nlc"] = {"format": checkpoints.FORMAT, **description, "origin": self._origin}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoints.check_format(checkpoint)
        saved = checkpoint["nlc"]
        ours, theirs = checkpoints.describe(self), saved["model"]
        require(
            ours["class_path"] == theirs["class_path"],
            f"the checkpoint holds a {theirs['class_path']}, not a {ours['class_path']}",
        )
        for name in self.fixed_options():
            now, then = ours["init_args"].get(name), theirs["init_args"].get(name)
            require(
                now == then, f"the checkpoint was trained with {name}={then}, so it cannot be used with {name}={now}"
            )
        self._origin = saved["origin"]
        if getattr(self, "info", None) != (info := Info(**saved["info"])):
            self._loading = True
            self.build(info)

    def fixed_options(self) -> list[str]:
        """The options that must equal those of a checkpoint."""
        return ["backbone", "image_size", "normalize"]

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: str | Path, map_location: str | torch.device = "cpu", **options: Any
    ) -> Self:
        """Build the method that the checkpoint holds, in evaluation mode. No code in the file can run."""
        checkpoint = checkpoints.read_checkpoint(checkpoint_path)
        saved = checkpoint["nlc"]["model"]
        method = checkpoints.find_class(saved["class_path"], cls)(**saved["init_args"] | options)
        method.on_load_checkpoint(checkpoint)
        method.load_state_dict(checkpoint["state_dict"])
        return method.to(map_location).eval()
