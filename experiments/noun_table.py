"""Computes the vectors of the bundled nouns and cues, after a change to their lists.

    python -m tpgn_tf.experiments.noun_table --data_dir=data/coco_text

The data set, on SigLIP's features, supplies the mean photo and the ordinary words. A noun takes
about a quarter of a second on one core, unless its vector is in the cache.
"""

from pathlib import Path

import numpy as np

from tpgn_tf import runtime
from tpgn_tf.data.dataset import Dataset
from tpgn_tf.errors import TpgnError
from tpgn_tf.experiments import command, flags
from tpgn_tf.io import files, progress
from tpgn_tf.naming.text_vectors import noun_vectors
from tpgn_tf.vision import catalogue

_DATA_DIR = flags.data_dir()

# A noun's prior follows its log-probability under SigLIP's tokenizer, between these limits.
_RAREST, _COMMONEST, _SCORE_PER_NAT = -30, -10, 0.001


def main(_: list[str]) -> None:
    command.need(_DATA_DIR)
    dataset = Dataset.open(Path(_DATA_DIR.value))
    if dataset.backbone != catalogue.BUILT_IN["siglip"]:
        raise TpgnError(f"{dataset.folder}: has features of {dataset.backbone}, not of siglip.")
    runtime.start_tensorflow(long_job=True)
    from tpgn_tf.naming import cues, nouns
    from tpgn_tf.vision.siglip_text import open_tokenizer

    texts = [noun.text for noun in nouns.read_list(nouns.FOLDER / nouns.LIST_FILE)]
    tokenizer, photos = open_tokenizer(), dataset.features_of(dataset.split("train"))
    log_probs = [sum(map(tokenizer.get_score, tokenizer.encode(text))) for text in texts]
    with files.atomic_writer(nouns.FOLDER / nouns.VECTORS_FILE) as file:
        np.savez_compressed(
            file,
            vectors=noun_vectors(texts).astype(np.float16),
            priors=_SCORE_PER_NAT * (np.clip(log_probs, _RAREST, _COMMONEST) - _COMMONEST),
            mean_photo=(photos / np.linalg.norm(photos, axis=1, keepdims=True)).mean(axis=0),
            ordinary_words=dataset.vocabulary.words,
        )
    with files.atomic_writer(nouns.FOLDER / nouns.CUES_FILE) as file:
        computed = cues.Cues.computed()._asdict()
        np.savez_compressed(file, **{name: x.astype(np.float16) for name, x in computed.items()})
    progress.say(f"Wrote {len(texts):,} nouns and the cues to {nouns.FOLDER}")


if __name__ == "__main__":
    command.run(main)
