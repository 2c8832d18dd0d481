"""What a method puts into a checkpoint, under the key "nlc": all that it takes to build it again and to resume."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from nlc.backbones import Traits
from nlc.errors import require
from nlc.noise.matrices import packed, unpacked
from nlc.protocol import Info
from nlc.training import checkpoints, migrations, optimizers
from nlc.training.options import check_stored
from nlc.training.stages import Progress

if TYPE_CHECKING:
    from nlc.methods.base import Method

NETWORK_OPTIONS = ("backbone", "image_size", "normalize")  # all others may change once the fit has ended
TRAINING_OBJECTS = ("optimizer", "schedule")

M = TypeVar("M", bound="Method")


def pack_matrix_in_state(method: "Method") -> None:
    """So that with many classes, snapshots and checkpoints hold only the confusions that exist."""
    method.register_state_dict_post_hook(_pack)
    method.register_load_state_dict_pre_hook(_unpack)


def _pack(method: "Method", state: dict[str, Any], prefix: str, *_: Any) -> None:
    if (key := f"{prefix}matrix") in state:
        state[key] = packed(state[key])


def _unpack(method: "Method", state: dict[str, Any], prefix: str, *_: Any) -> None:
    if (key := f"{prefix}matrix") in state:
        state[key] = unpacked(state[key])


def save(method: "Method", checkpoint: dict[str, Any]) -> None:
    state = method.fit_state
    for key in ("hyper_parameters", "datamodule_hyper_parameters"):
        checkpoint[key] = checkpoints.plain(checkpoint.get(key, {}))
    checkpoint["nlc"] = {
        "format": migrations.FORMAT,
        "model": checkpoints.describe(method),
        "info": asdict(method.info),
        "traits": asdict(method.network.traits),
        "optimization": optimizers.described(method.given),
        "origin": state.origin,
        "stage": state.stage_name,
    }
    if "optimizer_states" in checkpoint and state.stages:
        checkpoint["nlc"] |= {"progress": vars(state.progress), "samples": dict(state.samples)}
        checkpoint["nlc"]["finished"] = state.finished


def load(method: "Method", checkpoint: dict[str, Any]) -> None:
    migrations.upgrade(checkpoint)
    saved, state, resuming = checkpoint["nlc"], method.fit_state, method.command == "fit"
    _check_same(method, saved["model"], resuming)
    check_stored(type(method), implied := saved.get("implied", {}))
    method.hparams.update(implied)
    method.prepare(Info(**saved["info"]), Traits(**saved["traits"]))
    if not resuming:
        state.origin, state.stage_name = saved["origin"], saved["stage"]
        if saved.get("finished"):  # such as the one checkpoint of a stock Trainer, which `test` then loads
            checkpoint["state_dict"] = saved["progress"]["chosen"] or checkpoint["state_dict"]
        return
    require("progress" in saved, "this checkpoint holds only weights: resume from last.ckpt")
    state.progress = Progress(**saved["progress"])
    state.samples.update({name: values.to(method.device) for name, values in saved["samples"].items()})
    method.data.frame(method.info)  # that run's encoder may have had other defaults than this machine's
    method.driver.resume(method, saved["origin"])


def _check_same(method: "Method", stored: dict[str, Any], resuming: bool) -> None:
    ours = checkpoints.describe(method)
    require(
        checkpoints.is_named(type(method), stored["class_path"]),
        f"the checkpoint holds a {stored['class_path']}, not a {ours['class_path']}",
    )
    for name, then in stored["init_args"].items():
        now = ours["init_args"].get(name, then)
        if name == "batch_size" and now is None and resuming:
            now = then and method.batch_size
        require(
            now == then or name == "compile" or not (resuming or name in NETWORK_OPTIONS),
            f"the checkpoint was trained with {name}={then}, so it cannot be used with {name}={now}",
        )


def stored_options(checkpoint: dict[str, Any], resuming: bool) -> dict[str, Any]:
    """The method's options. A user's optimiser and scheduler are needed again only to go on training."""
    options = dict(checkpoint["nlc"]["model"]["init_args"])
    needless = () if resuming else TRAINING_OBJECTS
    return {name: value for name, value in options.items() if not (name in needless and value == checkpoints.OWN)}


def rebuild(base: type[M], path: str | Path, options: dict[str, Any]) -> M:
    checkpoint = checkpoints.read_checkpoint(path)
    cls = checkpoints.find_class(checkpoint["nlc"]["model"]["class_path"], base)
    stored = {name: value for name, value in stored_options(checkpoint, False).items() if name not in options}
    check_stored(cls, stored)
    method = cls(**stored, **options)
    method.on_load_checkpoint(checkpoint)
    method.load_state_dict(checkpoint["state_dict"])
    return method
