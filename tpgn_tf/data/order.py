"""The order of the data: a pure function of the seed and the epoch, so a run can resume in it."""

import numpy as np

_BATCHES_PER_POOL = 32


def epoch_items(has_photo: np.ndarray, text_share: float, seed: int, epoch: int) -> np.ndarray:
    """Every item that has a photo, and this epoch's turn of the others."""
    text = np.random.default_rng(seed).permutation(np.flatnonzero(~has_photo))
    count = round(text_share * len(text))
    return np.sort(np.append(np.flatnonzero(has_photo), np.roll(text, -epoch * count)[:count]))


def epoch_batches(lengths: np.ndarray, batch_size: int, seed: int, epoch: int) -> list[np.ndarray]:
    """Deals every example into one batch, with others of about its length.

    Sorting pools of 32 batches, and not the whole epoch, keeps the padding to a few percent while
    an example still meets new neighbours in each epoch.
    """
    random = np.random.default_rng([seed, epoch])
    shuffled, batches = random.permutation(len(lengths)), []
    for start in range(0, len(shuffled), batch_size * _BATCHES_PER_POOL):
        pool = shuffled[start : start + batch_size * _BATCHES_PER_POOL]
        batches += by_length(lengths, batch_size, pool)
    return [batches[index] for index in random.permutation(len(batches))]


def by_length(lengths: np.ndarray, batch_size: int, indices: np.ndarray) -> list[np.ndarray]:
    """Cuts the examples into batches, shortest first. The last batch may not be full."""
    indices = indices[np.argsort(lengths[indices], kind="stable")]
    return [indices[start : start + batch_size] for start in range(0, len(indices), batch_size)]
