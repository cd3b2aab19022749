"""Measures the `fine_tune` preset, for the tables of docs/your_photos.md.

    tpgn benchmark fine_tuning words --data_dir=COCO [--split=val] [--train_flag=--epochs=6]
    tpgn benchmark fine_tuning sizes --data_dir=FLICKR8K

`words` teaches a new word with 100 photos, and `sizes` compares with training from nothing. The
data is prepared with SigLIP, and its features serve every small data set here.
"""

import json
import re
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

import tpgn_tf
from tpgn_tf.data.dataset import Dataset, Photo
from tpgn_tf.evaluation import scoring
from tpgn_tf.experiments import command, flags
from tpgn_tf.saved_models import DEFAULT_MODEL

_DATA_DIR = flags.data_dir()
_SPLIT = flags.DEFINE_enum("split", "test", ["val", "test"], "Which photos to score.")
_TRAIN_FLAGS = flags.DEFINE_multi_string(
    "train_flag", [], "A flag that overrides the preset. May be repeated."
)

# Each new word, what it replaces in people's captions, and how many of the 100 photos show that.
WORDS = {
    "twiga": (r"\bgiraffes?\b", 15),
    "hund": (r"\b(dogs?|pupp(y|ies))\b", 15),
    "loco": (r"\b(trains?|locomotives?)\b", 15),
    "lahmacun": (r"\bpizzas?\b", 100),
}
SIZES = (100, 500, 2000)
SCRATCH_RATES = (1e-3, 2e-3, 4e-3)


def prepare(source: Dataset, captions: list[tuple[Photo, list[str]]], folder: Path) -> Path:
    """Prepares these captions with the defaults, as a user would, but computes no feature again."""
    folder.mkdir(parents=True)
    for file in source.folder.glob("features.*"):
        shutil.copy(file, folder)
    records = [{"image": photo.name, "caption": texts} for photo, texts in captions]
    (folder / "captions.json").write_text(json.dumps(records))
    images = Path(captions[0][0].path or "").parent
    tpgn_tf.prepare(folder / "captions.json", folder, images=images, backbone="siglip")
    return folder


def train(data: Path, run: Path, *settings: str) -> dict[str, float]:
    """In a process of its own, so that the time is that of the whole command."""
    began, paths = time.monotonic(), [f"--data_dir={data}", f"--run_dir={run}"]
    scores = command.run_training(["train", *paths, *settings])
    return scores | {"seconds": time.monotonic() - began}


def fine_tune(data: Path) -> dict[str, float]:
    start = ["--preset=fine_tune", f"--init_from={DEFAULT_MODEL}"]
    return train(data, data / "run", *start, *_TRAIN_FLAGS.value)


def captions_of(model: str | Path, source: Dataset, photos: list[Photo]) -> list[str]:
    return [n[0].text for n in tpgn_tf.load(model).caption_features(source.features_of(photos))]


def cider(captions: list[str], photos: list[Photo]) -> float:
    return scoring.score(captions, [photo.captions for photo in photos]).values["CIDEr"]


def words(source: Dataset, work: Path, split: str) -> None:
    """The user's other photos come from the held-out split that is not scored."""
    print("| Word | Photos of the kind | Unseen ones | Others | Their CIDEr | Epoch | Seconds |")
    for word, (pattern, count) in WORDS.items():
        kind, random = re.compile(pattern, re.I), np.random.default_rng(len(split))
        share = {p.name: np.mean([bool(kind.search(c)) for c in p.captions]) for p in source.photos}
        alike = [photo for photo in source.split("train") if share[photo.name] > 0.5]
        unseen = alike[count:] + [p for p in source.split(split) if share[p.name] > 0.5]
        spare, others = (
            [photo for photo in source.split(name) if not share[photo.name]]
            for name in ({"val": "test", "test": "val"}[split], split)
        )
        own = [(p, [kind.sub(word, next(filter(kind.search, p.captions)))]) for p in alike[:count]]
        chosen = random.permutation(len(spare))[: 100 - len(own)]
        own += [(spare[index], spare[index].captions[:1]) for index in chosen]
        best = fine_tune(data := prepare(source, own, work / word))
        said = [captions_of(data / "run", source, photos) for photos in (unseen, others)]
        hits, false = (np.mean([word in text.split() for text in texts]) for texts in said)
        before, after = (
            cider(captions_of(DEFAULT_MODEL, source, others), others),
            cider(said[1], others),
        )
        print(
            f"| {word} | {count} | {hits:.0%} of {len(unseen)} | {false:.1%} of {len(others)} | "
            f"{before:.3f} → {after:.3f} | {best['epoch']} | {best['seconds']:.0f} |",
            flush=True,
        )


def sizes(source: Dataset, work: Path, split: str) -> None:
    scored = source.split(split)
    print(f"{DEFAULT_MODEL}: {cider(captions_of(DEFAULT_MODEL, source, scored), scored):.3f}")
    print("| Photos | Fine-tuned | Seconds | From nothing | Its rate |")
    for size in SIZES:
        own = [(photo, photo.captions) for photo in source.split("train")[:size]]
        best = fine_tune(data := prepare(source, own, work / str(size)))
        fresh = ["--batch_size=32", "--epochs=12", "--patience=2", "--length_penalty=0.7"]
        trials = {
            rate: train(data, data / str(rate), *fresh, f"--learning_rate={rate}")["cider"]
            for rate in SCRATCH_RATES
        }
        rate = max(trials, key=trials.__getitem__)
        tuned, scratch = (
            cider(captions_of(data / run, source, scored), scored) for run in ("run", str(rate))
        )
        print(
            f"| {size} | {tuned:.3f} | {best['seconds']:.0f} | {scratch:.3f} | {rate} |", flush=True
        )


def main(arguments: list[str]) -> None:
    if arguments not in (["words"], ["sizes"]):
        raise flags.Error("Name the table: words or sizes")
    command.need(_DATA_DIR)
    source, table = Dataset.open(Path(_DATA_DIR.value)), words if "words" in arguments else sizes
    with tempfile.TemporaryDirectory() as work:
        table(source, Path(work), _SPLIT.value)


if __name__ == "__main__":
    command.run(main, takes_arguments=True)
