"""Times `prepare` and `train` on generated data of COCO's size, or of any other.

    tpgn benchmark coco_size [--photos=12328] [--sentences=1000000]

It needs 3 GB in the temporary folder. Words follow Zipf's law, and GloVe is fitted on them.
"""

import contextlib
import json
import tempfile
import time
from pathlib import Path

import numpy as np

import tpgn_tf
from tpgn_tf import runtime
from tpgn_tf.experiments import command, flags
from tpgn_tf.experiments.benchmarks.timing import isolated

_PHOTOS = flags.DEFINE_integer("photos", 123_287, "Photos, each with five captions.", 100)
_SENTENCES = flags.DEFINE_integer("sentences", 0, "Captions without a photo.", 0)

_FEATURES, _CAPTIONS_EACH, _WORDS = 2048, 5, 8791
_STEPS = 48  # Batches differ in length, so the mean needs this many.


class _Enough(Exception):
    """Ends training once its steps are timed."""


def main(_: list[str]) -> None:
    photos, sentences = _PHOTOS.value, _SENTENCES.value
    with tempfile.TemporaryDirectory() as name:
        _generate(folder := Path(name), photos, sentences)
        start = time.time()
        _, prepare_mb = isolated("prepare", _prepare, folder, bool(sentences))
        prepared = time.time()
        times, train_mb = isolated("training", _train, folder)
    figures = {
        "photos": photos,
        "sentences": sentences,
        "prepare_s": prepared - start,
        "prepare_mb": prepare_mb,
        "first_step_done_s": times[0] - prepared,
        "step_s": float(np.diff(times).mean()),
        "train_mb": train_mb,
    }
    print(json.dumps({key: round(value, 2) for key, value in figures.items()}))


def _generate(folder: Path, photos: int, sentences: int) -> None:
    random = np.random.default_rng(0)
    names = [f"{index:012}.jpg" for index in range(photos)]
    features = random.random((photos, _FEATURES), "f4")
    np.savez(folder / "features.npz", names=names, features=features)

    words, shares = np.array([f"w{i}" for i in range(_WORDS)]), 1 / np.arange(1, _WORDS + 1)
    lengths = 8 + random.poisson(2.5, photos * _CAPTIONS_EACH)
    tokens = random.choice(words, lengths.sum(), p=shares / shares.sum())
    annotations = [
        {"id": index, "image_id": index // _CAPTIONS_EACH, "caption": " ".join(caption)}
        for index, caption in enumerate(np.split(tokens, np.cumsum(lengths)[:-1]))
    ]
    images = [{"id": index, "file_name": name} for index, name in enumerate(names)]
    text = random.choice(words, (sentences, 11), p=shares / shares.sum())
    for name, content in {
        "captions.json": json.dumps({"images": images, "annotations": annotations}),
        "text.txt": "\n".join(map(" ".join, text)),
        "words.txt": "\n".join(words),
    }.items():
        (folder / name).write_text(content, "utf-8")


def _prepare(folder: Path, with_text: bool) -> None:
    tpgn_tf.prepare(
        folder / "captions.json",
        folder / "data",
        features=folder / "features.npz",
        vocabulary=folder / "words.txt",
        text=[folder / "text.txt"] if with_text else [],
        val_share=0.04,
        test_share=0.04,
    )


def _train(folder: Path) -> list[float]:
    """The time at the end of each step."""
    runtime.start_tensorflow(long_job=True)
    import keras

    times = []

    def note_time(batch: int, logs: object = None) -> None:
        times.append(time.time())
        if len(times) > _STEPS:
            raise _Enough

    timer = keras.callbacks.LambdaCallback(on_train_batch_end=note_time)
    with contextlib.suppress(_Enough):
        tpgn_tf.train(folder / "data", folder / "run", epochs=1, callbacks=[timer])
    return times


if __name__ == "__main__":
    command.run(main)
