"""The peers in PyTorch, with random weights. This is imported only where PyTorch is installed."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from tpgn_tf.data.dataset import Dataset
from tpgn_tf.experiments.benchmarks.timing import SAMPLE_PHOTOS, Job, spread_batches
from tpgn_tf.text.vocabulary import END, PAD, START
from tpgn_tf.training.config import TrainConfig

_UNITS, _WIDTH, _HEADS, _PHOTOS = 512, 768, 12, 16


def lstm(data_dir: Path) -> Job:
    """Trains a CNN-LSTM on the fused `nn.LSTM`, with our batches and no logits for padding."""
    dataset = Dataset.open(data_dir)
    pairs = [
        (photo.row, torch.tensor([START, *dataset.vocabulary.encode(tokens.split(" ")), END]))
        for photo in dataset.split("train")[:SAMPLE_PHOTOS]
        for tokens in photo.tokens
    ]
    size, width = len(dataset.vocabulary), dataset.features.shape[1]
    image, embed, readout = (
        nn.Linear(width, _UNITS),
        nn.Embedding(size, _UNITS),
        nn.Linear(_UNITS, size),
    )
    cell = nn.LSTM(_UNITS, _UNITS, batch_first=True)
    weights = list(nn.ModuleList([image, embed, cell, readout]).parameters())
    optimizer = torch.optim.Adam(weights, fused=True)
    lengths = np.array([len(words) - 1 for _, words in pairs])
    batches = spread_batches(lengths, TrainConfig.batch_size, 8)

    def work() -> None:
        for batch in batches:
            rows, sentences = zip(*(pairs[index] for index in batch), strict=True)
            words = nn.utils.rnn.pad_sequence(list(sentences), batch_first=True)
            photo = image(torch.tensor(dataset.features[list(rows)]))
            outputs = cell(torch.cat([photo[:, None], embed(words[:, :-1])], 1))[0][:, 1:]
            real = words[:, 1:] != PAD
            optimizer.zero_grad()
            functional.cross_entropy(readout(outputs[real]), words[:, 1:][real]).backward()
            nn.utils.clip_grad_norm_(weights, TrainConfig.clip_norm)
            optimizer.step()

    return Job(work, sum(map(len, batches)))


class _Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.LayerNorm(_WIDTH), nn.LayerNorm(_WIDTH)
        self.project, self.mix = nn.Linear(_WIDTH, 3 * _WIDTH), nn.Linear(_WIDTH, _WIDTH)
        self.mlp = nn.Sequential(
            nn.Linear(_WIDTH, 4 * _WIDTH), nn.GELU("tanh"), nn.Linear(4 * _WIDTH, _WIDTH)
        )

    def forward(self, x: Any) -> Any:
        heads = self.project(self.first(x)).unflatten(-1, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.mix(functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2))
        return x + self.mlp(self.second(x))


def precisions() -> list[str]:
    """Without the processor's help, bfloat16 would take many minutes."""
    return ["float32", "bfloat16"] if torch.ops.mkldnn._is_mkldnn_bf16_supported() else ["float32"]


def siglip(precision: str) -> Job:
    """SigLIP's patches and twelve layers alone, with fused attention, on pixels that are ready."""
    dtype = getattr(torch, precision)
    patches = nn.Conv2d(3, _WIDTH, 16, 16).to(dtype)
    layers = nn.Sequential(*(_Layer() for _ in range(12))).to(dtype)
    pixels = torch.randn(_PHOTOS, 3, 224, 224).to(dtype)

    @torch.inference_mode()
    def work() -> None:
        layers(patches(pixels).flatten(2).mT.contiguous())

    return Job(work, _PHOTOS)
