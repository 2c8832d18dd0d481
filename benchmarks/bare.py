"""The least that a tuned PyTorch loop does for the work of `nlc.Baseline`: no Lightning, metrics or checkpoints."""

import time
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from work import Work

from nlc.data.augment import crop_and_flip
from nlc.training.hardware import has_fast_bf16


def epoch_seconds(work: Work, scratch: Path) -> list[float]:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    images = F.pad(torch.from_numpy(work.images), (0, 0, 1, 1, 1, 1)).to(device)
    labels, held_out = torch.from_numpy(work.labels).to(device), work.size // 10
    network: nn.Module = work.network().to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), 4e-3, weight_decay=0.3, fused=True)
    generator, bf16 = torch.Generator(device), has_fast_bf16(device)

    def loss(x: Tensor, y: Tensor) -> Tensor:
        with torch.autocast(device, torch.bfloat16, bf16):
            return F.cross_entropy(network((x.permute(0, 3, 1, 2) / 255 - 0.5) / 0.29), y)

    seconds = []
    for _ in range(work.epochs):
        started = time.perf_counter()
        network.train()
        for rows in (held_out + torch.randperm(work.size - held_out, device=device)).split(work.batch):
            loss(crop_and_flip(images[rows], 1, True, generator), labels[rows]).backward()
            optimizer.step()
            optimizer.zero_grad()
        network.eval()
        with torch.no_grad():
            parts = torch.arange(held_out, device=device).split(256 if device == "cpu" else 4096)
            float(sum(loss(images[rows, 1:-1, 1:-1], labels[rows]) for rows in parts))
        seconds.append(time.perf_counter() - started)
    return seconds
