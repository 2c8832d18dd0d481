"""The commands themselves."""

import hashlib
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NoReturn

import jsonargparse
import yaml
from lightning import Callback, LightningDataModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException
from lightning.pytorch.utilities.memory import is_oom_error

from nlc.commands import recall
from nlc.commands.helping import class_help
from nlc.commands.messages import short_message
from nlc.commands.peeking import Component, peek
from nlc.errors import InputError, require
from nlc.files import new_run_path, or_shipped
from nlc.methods import Method
from nlc.outputs import RunFolder, SampleHistory, TestCurve
from nlc.outputs.access import data_of
from nlc.outputs.console import StageBar, result_text
from nlc.outputs.dashboard import saved_run_id
from nlc.outputs.quiet import quiet_lightning
from nlc.training.checkpoints import class_name, plain, read_checkpoint, subclasses
from nlc.training.hardware import default_precision
from nlc.training.limits import check_trainer
from nlc.training.stage_store import StageStore

DEFAULT_METHOD = "Relabel"
TRAINER_DEFAULTS = {"devices": 1, "num_sanity_val_steps": 0, "enable_model_summary": False}
OUT_OF_MEMORY = (
    "out of memory. A step needs less with a lower batch_size or image_size, and the passes over all samples take "
    "about 8 bytes for each sample and class. A fit resumes from its last.ckpt"
)
BASES: dict[str, type] = {"model": Method, "data": LightningDataModule}


@quiet_lightning()
def run(command: str, args: list[str]) -> "Cli":
    args = [option + equals + or_shipped(value) for option, equals, value in (arg.rpartition("=") for arg in args)]
    named = peek(args)
    _answer_help(args)
    checkpoint = read_checkpoint(named.ckpt_path) if named.ckpt_path else None
    stored = recall.components(command, checkpoint, named) if checkpoint else {}
    implied = recall.implied_args(command, checkpoint, stored) if checkpoint else [f"--model={DEFAULT_METHOD}"]
    try:
        return Cli(command, [*implied, *args], checkpoint, stored)
    except MisconfigurationException as error:
        raise InputError(str(error)) from error
    except RuntimeError as error:
        if not is_oom_error(error):
            raise
        raise InputError(OUT_OF_MEMORY) from error
    except SIGTERMException:  # Lightning would exit with 0, as if the run had finished
        sys.exit(128 + signal.SIGTERM)


@quiet_lightning()
def check_spelling(args: list[str]) -> None:
    """Refuse the options of a fit if they name a class or an option that does not exist."""
    peek(args)
    with suppress(_Parsed):
        _OnlyParsing("fit", args, None, {})


def _answer_help(args: list[str]) -> None:
    """An unknown name is left to the parser, which says so."""
    words = [word for arg in args for word in arg.split("=", 1)]
    for flag, base in BASES.items():
        if f"--{flag}.help" in words:
            following = words[words.index(f"--{flag}.help") + 1 :]
            name = following[0] if following else peek(args).components[flag].class_path or DEFAULT_METHOD
            Component(name).load()
            known: list[type] = [*subclasses(base)]
            for cls in known:
                if name in (cls.__name__, class_name(cls)):
                    print(class_help(cls, flag))
                    sys.exit(0)


@contextmanager
def _configs_in_utf8() -> Iterator[None]:
    """jsonargparse has no option for it, and reads them in the system's encoding, which on Windows is another."""
    paths: Any = jsonargparse.Path
    usual = paths.read_text
    paths.read_text = lambda path: file.read_text("utf-8") if (file := Path(path.absolute)).is_file() else usual(path)
    try:
        yield
    finally:
        paths.read_text = usual


class Parser(LightningArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        if not self.exit_on_error:  # jsonargparse is only trying one reading of a value
            super().error(message, ex)
        raise InputError(short_message(message)) from ex


class Cli(LightningCLI):
    model: Method

    def __init__(
        self, command: str, args: list[str], checkpoint: dict[str, Any] | None, stored: dict[str, recall.Stored]
    ) -> None:
        self.command, self.checkpoint, self.stored = command, checkpoint, stored
        super().__init__(
            save_config_callback=None,
            seed_everything_default=0,
            parser_class=Parser,
            parser_kwargs={"prog": "nlc"},
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
            args=[command, *args],
        )

    def subcommands(self) -> dict[str, set[str]]:  # type: ignore[override]
        return {self.command: super().subcommands()[self.command]}

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_lightning_class_args(Trainer, "trainer")
        parser.set_defaults({f"trainer.{name}": value for name, value in TRAINER_DEFAULTS.items()})
        for flag, base in BASES.items():
            stored = set(self.stored[flag].options) if flag in self.stored else None
            parser.add_subclass_arguments(base, flag, skip=stored, required=True, fail_untyped=False)

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        self.command_parser = parser
        parser.add_optimizer_args()
        parser.add_lr_scheduler_args()
        parser.add_argument("--out", type=str | None, help="The run folder. By default a new one under runs/.")
        parser.add_argument("--test_curve", type=bool, default=False, help="Score the test split after each epoch.")
        parser.add_argument("--sample_history", type=bool, default=False, help="Write each sample's loss by epoch.")
        parser.add_argument("--wandb", type=str | None, metavar="PROJECT", help="Log to this W&B project.")
        parser.add_argument("--wandb_checkpoints", type=bool, default=False, help="Also upload the checkpoints.")
        parser.add_argument(
            "--shared_stages", type=str | None, metavar="FOLDER", help="Fits with a stage in common train it only once."
        )

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        with _configs_in_utf8():
            super().parse_arguments(parser, args)
        require(0 <= self.options.seed_everything < 2**32, "seed_everything goes from 0 to 2³² − 1")
        # Hidden for a moment, or Lightning would send the checkpoint's options through the parser. See `recall`.
        self.ckpt_path, self.options.ckpt_path = self.options.ckpt_path, None

    @property
    def options(self) -> Any:
        return self.config[self.command]

    def before_instantiate_classes(self) -> None:
        options, checkpoint = self.options, self.checkpoint
        require(checkpoint or self.command == "fit", f"{self.command} needs --ckpt_path")
        require(options.wandb or not options.wandb_checkpoints, "--wandb_checkpoints needs --wandb PROJECT")
        options.ckpt_path, options.weights_only = self.ckpt_path, True
        if options.trainer.precision is None and not options.trainer.plugins:
            trained_in_full = checkpoint and checkpoint["nlc"]["origin"]["trainer"]["precision"] == "32-true"
            options.trainer.precision = "32-true" if trained_in_full else default_precision(options.trainer.accelerator)
        if checkpoint and self.command == "fit":
            seed = checkpoint["nlc"]["origin"]["seed_everything"]
            require(options.seed_everything in (seed, False), f"the run was started with seed_everything={seed}")
            if run_id := saved_run_id(checkpoint):
                os.environ["WANDB_RUN_ID"] = run_id

    def instantiate_classes(self) -> None:
        builders: Any = [(partial(self._build, flag), base, True) for flag, base in BASES.items()]
        try:
            self.config_init = self.parser.instantiate(self.config, instantiators=builders)
            self.model, self.datamodule = (self.config_init[self.command][flag] for flag in BASES)
            self.trainer = self.instantiate_trainer()
        except ValueError as error:  # jsonargparse buries a constructor's message in one about types
            cause: BaseException | None = error
            while cause and not isinstance(cause, InputError):
                cause = cause.__cause__
            raise InputError(short_message(str(cause or error))) from error

    def _build(self, flag: str, cls: type, /, **options: Any) -> Any:
        if flag in self.stored and cls is self.stored[flag].cls:
            options = self.stored[flag].options | options
        for name, option in recall.OPTIMIZATION.items() if flag == "model" else ():
            if chosen := self.options[name]:
                options[option] = partial(resolve_name(chosen.class_path), **chosen.get("init_args", {}))
        return cls(**options)

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        options, given = self.options, self.config_init[self.command].trainer
        self.out = self._folder()
        loggers = _listed(given.logger)
        if options.wandb:
            require(loggers != [True], "--wandb cannot be combined with trainer.logger=true: name the other logger")
            place = self.out or Path()
            loggers.append(
                WandbLogger(place.name or None, place, project=options.wandb, log_model=options.wandb_checkpoints)
            )
        logger = loggers == [True] or loggers or False
        if self.command == "fit" and given.benchmark is None:  # all training batches have one shape
            kwargs["benchmark"] = not given.deterministic
        try:
            return super().instantiate_trainer(callbacks=self._callbacks(given), logger=logger, **kwargs)
        except RuntimeError as error:  # such as SLURM settings that don't match the devices. It says what to change
            raise InputError(" ".join(str(error).split())) from error

    def _callbacks(self, given: Any) -> list[Callback]:
        callbacks, fitting = _listed(given.callbacks), self.command == "fit"
        if self.out:
            saves = given.enable_checkpointing is not False
            require(saves, "enable_checkpointing cannot be off: a run needs its checkpoints")
            callbacks.append(RunFolder(self.out, self._config_text()))
        if fitting and self.options.test_curve:
            callbacks.append(TestCurve())
        if fitting and self.options.sample_history and self.out:
            callbacks.append(SampleHistory(self.out / "history"))
        if given.enable_progress_bar is not False and not any(isinstance(c, ProgressBar) for c in callbacks):
            callbacks.append(StageBar())
        return callbacks

    def after_instantiate_classes(self) -> None:
        check_trainer(self.trainer)  # before a strategy starts processes
        if self.options.shared_stages:
            self.model.stage_store = StageStore(self.options.shared_stages)

    def _folder(self) -> Path | None:
        options = self.options
        if options.trainer.fast_dev_run:
            return None
        if options.out:
            return Path(options.out)
        if self.command in ("validate", "test"):
            return None
        resumed = Path(options.ckpt_path or "").absolute()
        if self.command == "fit" and resumed.parts[-2:] == ("checkpoints", "last.ckpt"):
            return resumed.parents[1]
        root = Path(options.trainer.default_root_dir or "")
        if self.command != "fit":
            return root / new_run_path(self.command)
        name = type(self.model).__name__
        if job := os.environ.get("SLURM_JOB_ID"):  # so that the job finds its folder again when it is requeued
            name += f"-job{job}-{hashlib.sha256(self._config_text().encode()).hexdigest()[:6]}"
            if int(os.environ.get("SLURM_RESTART_COUNT", 0)) and (earlier := sorted(root.glob(f"runs/*-{name}-*"))):
                return earlier[-1]
        return root / new_run_path(name)

    def _config_text(self) -> str:
        """The options that repeat this run in a new folder. Sending it to W&B is for each command to ask."""
        options = self.options.clone()
        options.out = options.ckpt_path = options.wandb = options.shared_stages = None
        options.wandb_checkpoints = False
        config = yaml.safe_load(self.command_parser.dump(options, skip_unset=False))
        for flag, stored in self.stored.items():
            config[flag]["init_args"] = plain(stored.options) | config[flag].get("init_args", {})
        return yaml.safe_dump(config, sort_keys=False, allow_unicode=True)

    def fit(self, **kwargs: Any) -> None:
        self.trainer.fit(**kwargs)
        if (data := data_of(self.trainer)).has_test:
            self.trainer.test(self.model, data, verbose=False)
        self._report()

    def validate(self, verbose: bool, **kwargs: Any) -> None:
        self.trainer.validate(**kwargs, verbose=False)
        require("val/loss" in self.model.summary, "there is no validation split: val_share or limit_val_batches is 0")
        self._report()

    def test(self, verbose: bool, **kwargs: Any) -> None:
        self.trainer.test(**kwargs, verbose=False)
        self._report()

    def predict(self, return_predictions: bool | None, **kwargs: Any) -> None:
        self.trainer.predict(**kwargs, return_predictions=False)
        self._report()

    def _report(self) -> None:
        if self.trainer.is_global_zero:
            for logger in self.trainer.loggers:
                if isinstance(logger, WandbLogger):
                    logger.experiment.finish()
            lines = [result_text(self.model.summary), f"Results are in {self.out}" if self.out else ""]
            print("\n".join(filter(None, lines)))


class _Parsed(Exception):
    pass


class _OnlyParsing(Cli):
    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        with _configs_in_utf8():
            super().parse_arguments(parser, args)
        raise _Parsed


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value] if value else []
