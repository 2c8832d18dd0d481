"""The usual way to train an image classifier with Lightning: a torchvision Dataset with per-sample transforms."""

import time
from pathlib import Path
from typing import Any

import lightning as L
import torch
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms
from work import Work


class Pictures(Dataset):
    def __init__(self, work: Work, rows: slice, steps: list[Any]) -> None:
        self.images, self.labels, self.transform = work.images[rows], work.labels[rows], transforms.Compose(steps)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        return self.transform(Image.fromarray(self.images[row].squeeze())), int(self.labels[row])


class Stock(L.LightningModule):
    """The same layers, optimiser and batch as `nlc.Baseline`."""

    def __init__(self, network: nn.Sequential) -> None:
        super().__init__()
        self.network, layers = network, network[0][0]
        if isinstance(layers[-1], nn.Dropout):  # torch's own
            layers[-1] = nn.Dropout(layers[-1].p)
        self.seconds: list[float] = []

    def training_step(self, batch: tuple[Tensor, Tensor], batch_idx: int) -> Tensor:
        loss = nn.functional.cross_entropy(self.network(batch[0]), batch[1])
        self.log("train/loss", loss)
        return loss

    def validation_step(self, batch: tuple[Tensor, Tensor], batch_idx: int) -> None:
        self.log("val/loss", nn.functional.cross_entropy(self.network(batch[0]), batch[1]))

    def configure_optimizers(self) -> Any:
        return torch.optim.AdamW(self.parameters(), lr=4e-3, weight_decay=0.3)

    def on_train_epoch_start(self) -> None:
        self.started = time.perf_counter()

    def on_train_epoch_end(self) -> None:
        self.seconds.append(time.perf_counter() - self.started)


def epoch_seconds(work: Work, scratch: Path, workers: int) -> list[float]:
    plain = [transforms.ToTensor(), transforms.Normalize(0.5, 0.29)]
    augmented = [transforms.RandomCrop(work.shape[:2], padding=1), transforms.RandomHorizontalFlip(), *plain]
    options = {"num_workers": workers, "persistent_workers": workers > 0, "pin_memory": torch.cuda.is_available()}
    train = DataLoader(Pictures(work, slice(work.size // 10, None), augmented), work.batch, True, **options)
    val = DataLoader(Pictures(work, slice(work.size // 10), plain), work.batch, **options)
    model, quiet = Stock(work.network()), {"enable_progress_bar": False, "enable_model_summary": False}
    L.Trainer(max_epochs=work.epochs, devices=1, default_root_dir=scratch, **quiet).fit(model, train, val)
    return model.seconds
