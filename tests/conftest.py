import functools
import gc
import logging
import os

import pytest
import torch
from hypothesis import settings
from lightning.fabric.utilities import registry
from lightning.pytorch.trainer.connectors.logger_connector.result import _ResultMetric

os.environ |= {"OMP_NUM_THREADS": "1", "WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
torch.set_num_threads(1)
logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")
# A third of a small fit would go into two things that concern no test: each Trainer reads the metadata of all installed
# packages, and each seeding formats the whole stack for a GPU that may start later.
registry.entry_points = functools.cache(registry.entry_points)
if not torch.accelerator.is_available():  # each new metric would copy all others, to move them to the CPU
    _ResultMetric.to = lambda self, *args, **options: self
for absent in (module for module in (torch.cuda, torch.xpu, torch.mtia) if not module.is_available()):
    absent.manual_seed_all = lambda seed: None


@pytest.fixture(autouse=True)
def _own_folder_and_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = dict(os.environ)
    yield
    os.environ.clear()
    os.environ.update(before)


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks through all that was imported


def pytest_runtest_setup(item):
    for mark in item.iter_markers("gpu"):
        if torch.cuda.device_count() < (needed := mark.kwargs.get("devices", 1)):
            pytest.skip(f"needs {needed} CUDA device(s)")
