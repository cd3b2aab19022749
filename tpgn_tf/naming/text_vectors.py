"""Nouns' vectors from SigLIP's text tower. Each is computed once, and cached."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tpgn_tf.io import files, progress
from tpgn_tf.vision.catalogue import SIGLIP_WEIGHTS

PROMPT = "a photo of a {}"
_BATCH_SIZE = 16


def noun_vectors(nouns: Sequence[str], backbone_path: Path | None = None) -> np.ndarray:
    """[nouns, 768], at unit length. The tower is loaded only if a noun is not in the cache."""
    from huggingface_hub import constants

    folder = Path(constants.HF_ASSETS_CACHE, "tpgn_tf", "text_vectors", SIGLIP_WEIGHTS.revision)
    texts = [PROMPT.format(noun) for noun in nouns]
    paths = {text: folder / f"{hashlib.sha1(text.encode()).hexdigest()}.npy" for text in texts}
    if missing := [text for text, path in paths.items() if not path.exists()]:
        from tpgn_tf.vision.siglip_text import TextTower

        tower = TextTower(backbone_path)
        with progress.bar(total=len(missing), desc="New nouns", unit="noun") as bar:
            for start in range(0, len(missing), _BATCH_SIZE):
                batch = missing[start : start + _BATCH_SIZE]
                for text, vector in zip(batch, tower.vectors(batch), strict=True):
                    with files.atomic_writer(paths[text], sweep=False) as file:
                        np.save(file, vector)
                bar.update(len(batch))
    return np.array([np.load(paths[text]) for text in texts])
