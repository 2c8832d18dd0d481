"""What a method defines, and what it can use. The objects in `parts` run it, evaluate it and save it."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from lightning import Callback, Trainer
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn

from nlc.backbones import Network, Traits, check_backbone, encoder_network
from nlc.backbones.own import eval_mode
from nlc.errors import require
from nlc.losses import forward_loss, one_hot
from nlc.methods.parts import saving
from nlc.methods.parts.driver import Driver
from nlc.methods.parts.evaluator import Evaluator
from nlc.noise.verdict import LazyLogits, Logits, Verdict, judge
from nlc.outputs import Result
from nlc.outputs.dashboard import Dashboard
from nlc.protocol import Batch, Data, Draw, Info, Plan, derive_seed
from nlc.training import internals, optimizers, ranks
from nlc.training.checkpoints import OWN
from nlc.training.optimizers import Groups, OptimizerCallable, SchedulerCallable
from nlc.training.samples import SampleState
from nlc.training.scores import accuracy, counted_loss
from nlc.training.stage_store import StageStore
from nlc.training.stages import FitState, Progress, Stage

BATCH_SIZE = 128
MOST_LOGITS = 2**26  # that the final pass holds. With more, it may have to run the network twice


class Method(internals.Module, ABC):
    """The base of all methods. The least that one defines is `loss`.

    Args:
        backbone: linear, shallow, mlp, cnn, fast_resnet, fast_resnet_wide, resnet18, resnet34, preact_resnet18,
            resnet32, wrn28_10, the pretrained resnet50 or timm/NAME, or a module that returns features or logits. By
            default cnn for images, and for feature vectors linear, or shallow under Relabel.
        epochs: The length of the main stage; other stages keep their proportion to it. The Trainer's
            max_epochs instead fixes the length of all stages together.
        batch_size: Samples in a step on each device. By default that of your own loader, or else 128.
        optimizer: adamw, adam, sgd (with a momentum of 0.9), or a callable from parameters to an optimiser.
        lr: The peak learning rate. By default one that suits the backbone and the optimiser.
        weight_decay: By default 0.3 for adamw, 5e-4 for sgd, and 0 for adam.
        schedule: The rate over each stage: triangle (up for a tenth, then down to 0), cosine, plateau, constant, the
            shares of the stage at which it falls tenfold, or a callable from an optimiser to a scheduler. By default
            triangle, or constant with your own optimiser.
        patience: End a stage once its validation loss has not fallen for this many epochs.
        tolerance: A stage keeps its latest epoch whose validation loss is this close to the lowest, since
            noisy labels cannot tell such epochs apart.
        compile: True compiles the network's training pass, which is slow to start. "graphs" only replays the passes
            of our own image backbones as CUDA graphs, which starts at once and runs no hooks on their layers.
        image_size: Resize images to this side inside the network.
        normalize: Standardise inputs by the mean and deviation of the training data. A pretrained module that
            returns logits gets them as they are.
        pretrained: Whether the backbone has learned its features. False trains a timm model from scratch. By default
            your own module's weights show it.
        head_lr_factor: The head of a pretrained backbone learns this many times as fast.
    """

    network: Network
    matrix: Tensor
    vector_backbone = "linear"  # what "auto" means for feature vectors
    transition_source = "counted from the final predictions"
    needs_trusted = False  # whether it draws samples with true labels
    set_aside: tuple[str, ...] = ()  # the modules and parameters that `parameter_groups` leaves to the subclass

    def __init__(
        self,
        backbone: str | nn.Module = "auto",
        epochs: int = 15,
        batch_size: int | None = None,
        optimizer: str | OptimizerCallable = "adamw",
        lr: float | None = None,
        weight_decay: float | None = None,
        schedule: str | list[float] | SchedulerCallable | None = None,
        patience: int | None = None,
        tolerance: float = 0.01,
        compile: bool | Literal["graphs"] = False,
        image_size: int | None = None,
        normalize: bool = True,
        pretrained: bool | None = None,
        head_lr_factor: float = 30.0,
    ) -> None:
        super().__init__()
        if schedule is None:
            schedule = "constant" if callable(optimizer) else "triangle"
        # What may be a user's object. It is kept out of the submodules and of the checkpoints.
        self.given: dict[str, Any] = {"backbone": backbone, "optimizer": optimizer, "schedule": schedule}
        self.save_hyperparameters(ignore=list(self.given), logger=False)
        for name, value in self.given.items():
            require(value != OWN, f"this checkpoint was trained with your own {name}: pass it again")
            self.hparams[name] = OWN if callable(value) else value
        check_backbone(backbone, pretrained)
        optimizers.check_choices(optimizer, schedule, weight_decay)
        self.require_positive(epochs=epochs, batch_size=batch_size, lr=lr, patience=patience)
        self.require_positive(image_size=image_size, head_lr_factor=head_lr_factor)
        require(min(weight_decay or 0, tolerance) >= 0, "weight_decay and tolerance cannot be negative")
        require(compile in (True, False, "graphs"), f"compile is true, false or graphs, not {compile!r}")
        self.epochs, self.patience, self.tolerance = epochs, patience, tolerance
        self.fit_state, self.driver, self.evaluator = FitState(), Driver(), Evaluator()
        self.stage_store: StageStore | None = None
        self.shared_random = np.random.default_rng()  # alike on all ranks, and seeded for each epoch
        self._info: Info | None = None
        self._traits: Traits | None = None
        self.register_module("network", None)
        self.register_buffer("matrix", None)
        saving.pack_matrix_in_state(self)

    # What a method defines.

    @abstractmethod
    def loss(self, batch: Any) -> Tensor:
        """The mean loss of a `Batch`, or of a tuple with one `Batch` for each of several draws."""

    def build(self, info: Info) -> None:
        """Create the network. A method with more modules, parameters or buffers extends this."""
        backbone = self.given["backbone"]
        if backbone == "auto":
            backbone = "cnn" if len(info.shape) == 3 else self.vector_backbone
        options = {name: self.hparams[name] for name in ("image_size", "normalize", "pretrained")}
        example = self.data.example() if self.command == "fit" and not self._traits else None
        self._info = info
        self.network = Network(
            backbone, info, **options, download=not self._traits, example=example, traits=self._traits
        )
        self.matrix = torch.eye(len(info.classes))

    def stages(self) -> list[Stage]:
        """The stages of a fit, in order."""
        return [Stage("train", self.epochs)]

    def draws(self) -> tuple[Draw, ...]:
        """The batches that each step of the coming epoch needs."""
        return (Draw(),)

    def parameter_groups(self) -> Groups:
        """What the running stage trains, as groups for the optimiser. A later group takes over an earlier's."""
        others = (w for name, w in self.named_parameters() if name.split(".")[0] not in ("network", *self.set_aside))
        return [*self.groups_of(self.network), {"params": [weight for weight in others if weight.requires_grad]}]

    def start_fit(self) -> None:
        """Called once before the first stage, and not on resume."""

    def end_epoch(self) -> None:
        """Called after each epoch that is not the last, before its checkpoint."""

    def end_stage(self) -> None:
        """Called when a stage that is not the last has ended, with its chosen weights in place."""

    def stage_identity(self, stage: Stage) -> object:
        """Plain values that two methods have equal only if this stage does the same in both. None shares nothing."""
        return None

    def evaluated(self) -> nn.Module:
        """The module whose logits are the method's."""
        return self.network

    def assumed_transition(self) -> Tensor | None:
        """The matrix between the network's predictions and the given labels, if the method has one."""
        return None

    def validation_loss(self, logits: Tensor, given: Tensor) -> Tensor:
        """`−log (p T)[ỹ]`. Plain cross-entropy would favour the epochs before a method corrects anything."""
        transition = self.assumed_transition()
        return counted_loss(logits, given) if transition is None else forward_loss(logits, given, transition)

    def final_logits(self) -> Logits:
        """The evidence on the true class of all samples, which the final pass weighs against their labels."""
        shape = len(self.data.given), len(self.info.classes)
        return self.scan() if math.prod(shape) <= MOST_LOGITS else LazyLogits(lambda ids: self.scan(ids=ids), shape)

    def unquestioned(self) -> Tensor:
        """For each sample, whether its label is never flagged."""
        return self.data.reviewed

    def judge(self, ids: Tensor, logits: Any, given: Tensor) -> Verdict:
        """The verdict on the validation split after an epoch, or on all samples from their `final_logits`."""
        assumed = self.assumed_transition()
        verdict = judge(ids, logits, given, assumed)
        if assumed is None:
            self.matrix.copy_(verdict.transition)
        return verdict.trusting(self.unquestioned()[verdict.ids])

    def final_verdict(self) -> Verdict:
        """On all training samples, at the end of the fit."""
        given = self.data.given.to(self.device)
        return self.judge(torch.arange(len(given)), self.final_logits(), given)

    def choices(self) -> dict[str, Any]:
        """What the method decided by itself, as plain values for the summary."""
        return {}

    # What a method can use.

    @property
    def info(self) -> Info:
        require(self._info, "the model is untrained: fit it first, or give a ckpt_path")
        assert self._info is not None
        return self._info

    @property
    def data(self) -> Data:
        return self.trainer.datamodule

    @property
    def samples(self) -> SampleState:
        return self.fit_state.samples

    @property
    def progress(self) -> Progress:
        return self.fit_state.progress

    @property
    def origin(self) -> dict[str, Any]:
        return self.fit_state.origin

    @property
    def stage(self) -> Stage:
        return self.fit_state.stage

    @property
    def stage_name(self) -> str:
        return self.fit_state.stage_name

    @property
    def stage_point(self) -> float:
        return self.fit_state.point

    @property
    def in_last_stage(self) -> bool:
        return self.fit_state.in_last_stage

    @property
    def batch_size(self) -> int:
        return self.hparams["batch_size"] or (self.command and self.data.batch_size) or BATCH_SIZE

    @property
    def lr(self) -> float:
        optimizer = self.given["optimizer"]
        default = optimizers.own_rate(optimizer) if callable(optimizer) else self.network.default_lr(optimizer == "sgd")
        return self.hparams["lr"] or default

    @lr.setter
    def lr(self, rate: float) -> None:
        self.hparams["lr"] = rate

    def groups_of(self, network: Network) -> Groups:
        factor = self.hparams["head_lr_factor"] if network.pretrained else 1
        head = {"params": list(network.head.parameters()), "lr": (self.stage.lr or self.lr) * factor}
        return [{"params": list(network.parameters())}, *[head] * (factor != 1)]

    def networks(self) -> list[Network]:
        return [module for module in self.modules() if isinstance(module, Network)]

    def one_hot(self, labels: Tensor) -> Tensor:
        return one_hot(labels, self.network.head.out_features)

    def scan(self, compute: Callable[[Tensor], Tensor] | None = None, ids: Tensor | None = None) -> Tensor:
        """The logits, or `compute(x)`, of the training samples in the order of their ids, on every rank."""
        return self.run_over(self.data.scan(ids), compute)[2]

    def run_over(self, batches: Iterable[Batch], compute: Callable[[Tensor], Tensor] | None = None) -> list[Tensor]:
        """The ids, the labels and the logits or `compute(x)` of the batches of all ranks, sorted by id."""
        with self.evaluating():
            seen = (internals.delivered(self, batch) for batch in batches)
            here = ([part.to(self.device) for part in batch] for batch in seen)  # after a fit, that is the CPU
            return ranks.collect([(ids, y, self.network.piecewise(compute or self, x)) for x, y, ids in here])

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """No gradients, dropout or BatchNorm updates."""
        with eval_mode(self), self.full_precision():
            yield

    def full_precision(self) -> torch.autocast:
        """Leave Lightning's autocast region. The network enters its own, so all other arithmetic is fp32."""
        return torch.autocast(self.device.type, enabled=False)

    def record(self, metrics: dict[str, float]) -> None:
        """Log values that are already the same on all ranks. During a fit they also go into the epoch's row."""
        self.log_dict(metrics, sync_dist=True, reduce_fx="max")
        if self.command == "fit" and not self.trainer.sanity_checking:
            self.driver.row |= metrics

    accuracy = staticmethod(accuracy)

    @staticmethod
    def require_positive(**options: float | None) -> None:
        for name, value in options.items():
            require(value is None or value > 0, f"{name} must be positive, not {value}")

    # What a user gets.

    def forward(self, x: Tensor) -> Tensor:
        """The logits of the true classes, for float images (B, C, H, W) in [0, 1], or whatever the data holds."""
        return self.evaluated()(x)

    @property
    def result(self) -> Result:
        """Of the fit, with the scores of the tests since."""
        require(self.driver.result, "there is no result until a fit of this model has ended")
        assert self.driver.result
        return self.driver.result.with_summary(self.evaluator.scores)

    @property
    def verdict(self) -> Verdict:
        """On all training samples."""
        return self.result.verdict

    @property
    def interim(self) -> Verdict | None:
        """On the validation split, in an epoch that was validated."""
        return self.driver.interim

    @property
    def summary(self) -> dict[str, Any]:
        return self.result.summary if self.driver.result else dict(self.evaluator.scores)

    @property
    def transition(self) -> Tensor:
        """The method's matrix. For a method without one, the matrix counted at the end of the fit."""
        assumed = self.assumed_transition()
        return (self.matrix if assumed is None else assumed).detach().clone()

    def standalone(self) -> nn.Module:
        """A copy of the network alone, from float images in [0, 1] or feature vectors to logits, for export."""
        network = copy.deepcopy(self.evaluated()).cpu()
        for part in network.modules():
            if isinstance(part, Network):
                part.autocast = None
        if not (self.info.encoder and self.info.encoder_size):
            return network.eval()
        encoder = encoder_network(
            self.info.encoder, self.info.encoder_size, self.info.encoder_views, self.info.encoder_arithmetic
        )
        return nn.Sequential(encoder, network).eval()

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: str | Path, map_location: str | torch.device = "cpu", **options: Any
    ) -> Self:
        """Build the method that the checkpoint holds, in evaluation mode. No code in the file can run."""
        return saving.rebuild(cls, checkpoint_path, options).to(map_location).eval()

    # What Lightning and the DataModule call.

    def attach(self, trainer: Trainer) -> None:
        self.driver.join(trainer, self, self._info.classes if self._info else None)

    def prepare(self, info: Info, traits: Traits | None = None) -> None:
        """Build the method for a fit, unless it is built. With the traits of a checkpoint, build it as that was."""
        if self._info is None or (traits and (info, traits) != (self._info, self.network.traits)):
            self._traits = traits
            self.build(info)

    def plan(self) -> Plan:
        """What the DataModule asks at the start of each epoch."""
        seed = derive_seed(self.progress.seed, self.progress.epochs)
        return Plan(self.stage.batch_size or self.batch_size, seed, self.draws())

    def configure_callbacks(self) -> list[Callback]:
        return [] if any(isinstance(callback, Dashboard) for callback in self.trainer.callbacks) else [Dashboard()]

    def configure_optimizers(self) -> OptimizerLRScheduler:
        """Called at the start of each stage."""
        trainer, choice = self.trainer, self.given["optimizer"]
        fused = optimizers.can_fuse(choice, str(trainer.precision), bool(trainer.gradient_clip_val))
        groups = optimizers.distinct(self.parameter_groups(), frozen=not self.driver.guests.unfreeze)
        rate, decay = self.stage.lr or self.lr, self.hparams["weight_decay"]
        optimizer = optimizers.make_optimizer(choice, groups, rate, decay, fused)
        return optimizers.with_scheduler(optimizer, self.given["schedule"])

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        with self.full_precision():
            return self.driver.stepped(self.loss(batch))

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self.evaluator.add(self, batch)

    def on_validation_epoch_end(self) -> None:
        self.evaluator.end_validation(self)

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self.evaluator.add(self, batch, self.driver.last_weights)

    def on_test_epoch_end(self) -> None:
        self.evaluator.end_test(self)

    def predict_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """The probability of each class of `info.classes`."""
        with self.full_precision():
            return self.network.piecewise(self, batch.x).softmax(1)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saving.save(self, checkpoint)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saving.load(self, checkpoint)
