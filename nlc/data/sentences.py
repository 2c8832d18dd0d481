"""Texts as the features of a frozen sentence encoder, computed once and kept in a cache."""

import hashlib
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F
from tqdm import tqdm

from nlc.data.cache import Cache
from nlc.errors import InputError
from nlc.extras import needed

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MOST_TOKENS = 256
BATCH = 32


def embed_texts(texts: Sequence[str], encoder: str, cache: Path, device: torch.device) -> Tensor:
    """The features (N, d) in 16 bits. The encoder is loaded only if the cache lacks a text."""
    keys = [hashlib.sha256(text.encode(errors="replace")).digest() for text in texts]
    store = Cache(cache / re.sub(r"[^\w.-]+", "--", encoder))
    found = store.get(keys)
    if missing := {text: key for text, key in zip(texts, keys, strict=True) if key not in found}:
        for batch, features in _batches(sorted(missing, key=len), encoder, device):  # so that little is padding
            fresh = {missing[text]: row.tobytes() for text, row in zip(batch, features.numpy(), strict=True)}
            store.put(fresh.items())
            found |= fresh
    return torch.frombuffer(bytearray().join(found[key] for key in keys), dtype=torch.float16).view(len(keys), -1)


@torch.no_grad()
def _batches(texts: list[str], encoder: str, device: torch.device) -> Iterator[tuple[list[str], Tensor]]:
    """The mean of each text's tokens in the last layer, at length 1."""
    transformers = needed("transformers", "text")
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(encoder, trust_remote_code=False)
        with torch.random.fork_rng(devices=[]):  # or a run would depend on what the cache holds
            model = transformers.AutoModel.from_pretrained(encoder, trust_remote_code=False).to(device)
    except (OSError, ValueError) as error:
        raise InputError(f"the text encoder {encoder} cannot be loaded: {str(error).splitlines()[0]}") from error
    for start in tqdm(range(0, len(texts), BATCH), desc="embedding", delay=1, disable=not sys.stderr.isatty()):
        batch = texts[start : start + BATCH]
        tokens = tokenizer(batch, padding=True, truncation=True, max_length=MOST_TOKENS, return_tensors="pt").to(device)
        total = (model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(1)
        yield batch, F.normalize(total.float()).half().cpu()
