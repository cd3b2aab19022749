"""Times `prepare` and `train` on generated data of COCO's size, and of a tenth of it.

    python -m tpgn_tf.experiments.benchmarks.coco_size [text]

With `text`, it times the tenth with a million sentences that have no photo.
It needs 3 GB in the temporary folder. Words follow Zipf's law, and GloVe is fitted on them.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

PHOTOS, FEATURES, CAPTIONS_EACH, WORDS = 123_287, 2048, 5, 8791
STEPS, SENTENCES = 24, 1_000_000

# `tpgn train`, printing the time and the padded length after each step, and ending early.
TIMED_TRAINING = f"""
import os, time
from tpgn_tf import runtime
runtime.start_tensorflow(long_job=True)
from tpgn_tf.experiments import dispatcher
from tpgn_tf.training.step import TrainStep

take_step = TrainStep.__call__
def timed(self, collate, indices, rate, step):
    result = take_step(self, collate, indices, rate, step)
    print(time.time(), collate(indices)["words"].shape[1], flush=True)
    return os._exit(0) if step == {STEPS} else result
TrainStep.__call__ = timed
dispatcher.main()
"""


def generate(folder: Path, photos: int, sentences: int) -> None:
    random = np.random.default_rng(0)
    names, words = (
        [f"{i:012}.jpg" for i in range(photos)],
        np.array([f"w{i}" for i in range(WORDS)]),
    )
    np.savez(folder / "features.npz", names=names, features=random.random((photos, FEATURES), "f4"))
    (folder / "words.txt").write_text("\n".join(words))
    lengths = 8 + random.poisson(2.5, photos * CAPTIONS_EACH)
    shares = 1 / np.arange(1, WORDS + 1)
    tokens = random.choice(words, lengths.sum(), p=shares / shares.sum())
    annotations = [
        {"id": index, "image_id": index // CAPTIONS_EACH, "caption": " ".join(caption)}
        for index, caption in enumerate(np.split(tokens, np.cumsum(lengths)[:-1]))
    ]
    text = random.choice(words, (sentences, 11), p=shares / shares.sum())
    (folder / "text.txt").write_text("\n".join(map(" ".join, text)))
    images = [{"id": index, "file_name": name} for index, name in enumerate(names)]
    (folder / "captions.json").write_text(
        json.dumps({"images": images, "annotations": annotations})
    )


def run(folder: Path, *arguments: str) -> tuple[float, str, float]:
    """Gives a Python process's starting time, its output, and its peak memory in MB."""
    start = time.time()
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.PIPE)
    assert process.stdout is not None
    output = process.stdout.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"A command failed with status {status}.")
    return start, output, usage.ru_maxrss / 1024


def measure(photos: int, sentences: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run(folder, str(Path(__file__).resolve()), str(photos), str(sentences))
        start, _, prepare_mb = run(
            folder,
            *("-m", "tpgn_tf.experiments.prepare", "--captions=captions.json", "--data_dir=data"),
            *("--features=features.npz", "--vocabulary=words.txt"),
            *("--val_share=0.04", "--test_share=0.04"),
            *["--text=text.txt"] * bool(sentences),
        )
        prepare_s = time.time() - start
        start, output, train_mb = run(
            folder, "-c", TIMED_TRAINING, "train", "--data_dir=data", "--run_dir=run"
        )
    times, lengths = np.array([line.split() for line in output.splitlines()], float).T
    return {
        "photos": photos,
        "sentences": sentences,
        "prepare_s": prepare_s,
        "prepare_mb": prepare_mb,
        "first_step_done_s": times[0] - start,
        # Batches differ in length, so each step is scaled to the mean of 11.5 tokens.
        "step_s": statistics.median(np.diff(times) / lengths[1:]) * 11.5,
        "train_mb": train_mb,
    }


if __name__ == "__main__":
    if len(sys.argv) == 3:
        generate(Path.cwd(), *map(int, sys.argv[1:]))
    else:
        text = sys.argv[1:] == ["text"]
        for size in [(PHOTOS // 10, SENTENCES)] if text else [(PHOTOS // 10, 0), (PHOTOS, 0)]:
            print(json.dumps({key: round(value, 2) for key, value in measure(*size).items()}))
