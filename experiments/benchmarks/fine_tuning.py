"""Measures the `fine_tune` preset, for the tables of docs/your_photos.md.

    python -m tpgn_tf.experiments.benchmarks.fine_tuning words COCO_DATA_DIR WORK_DIR [--split=val]
    python -m tpgn_tf.experiments.benchmarks.fine_tuning sizes FLICKR_DIR WORK_DIR [--split=val]

The data is prepared with `--backbone=siglip`, and its features serve every small data set here.
Further flags go to `tpgn train`.
"""

import argparse
import json
import re
import subprocess
import time
from pathlib import Path

import numpy as np

import tpgn_tf
from tpgn_tf.data.dataset import Dataset, Photo
from tpgn_tf.evaluation import scoring

PARENT = "coco_tpgn_siglip"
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
        (folder / file.name).write_bytes(file.read_bytes())
    records = [{"image": photo.name, "caption": texts} for photo, texts in captions]
    (folder / "captions.json").write_text(json.dumps(records))
    images = Path(captions[0][0].path or "").parent
    tpgn_tf.prepare(folder / "captions.json", folder, images=images, backbone="siglip")
    return folder


def train(data: Path, run: Path, *flags: str) -> dict[str, float]:
    began, command = time.monotonic(), ["tpgn", "train", f"--data_dir={data}", f"--run_dir={run}"]
    best = subprocess.run([*command, *flags], check=True, stdout=subprocess.PIPE).stdout
    return json.loads(best) | {"seconds": time.monotonic() - began}


def fine_tune(data: Path, flags: list[str]) -> dict[str, float]:
    return train(data, data / "run", "--preset=fine_tune", f"--init_from={PARENT}", *flags)


def captions_of(model: str | Path, source: Dataset, photos: list[Photo]) -> list[str]:
    return [n[0].text for n in tpgn_tf.load(model).caption_features(source.features_of(photos))]


def cider(captions: list[str], photos: list[Photo]) -> float:
    return scoring.score(captions, [photo.captions for photo in photos]).values["CIDEr"]


def words(source: Dataset, work: Path, split: str, flags: list[str]) -> None:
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
        best = fine_tune(data := prepare(source, own, work / word), flags)
        said = [captions_of(data / "run", source, photos) for photos in (unseen, others)]
        hits, false = (np.mean([word in text.split() for text in texts]) for texts in said)
        before, after = cider(captions_of(PARENT, source, others), others), cider(said[1], others)
        print(
            f"| {word} | {count} | {hits:.0%} of {len(unseen)} | {false:.1%} of {len(others)} | "
            f"{before:.3f} → {after:.3f} | {best['epoch']} | {best['seconds']:.0f} |",
            flush=True,
        )


def sizes(source: Dataset, work: Path, split: str, flags: list[str]) -> None:
    scored = source.split(split)
    print(f"{PARENT}: {cider(captions_of(PARENT, source, scored), scored):.3f}")
    print("| Photos | Fine-tuned | Seconds | From nothing | Its rate |")
    for size in SIZES:
        own = [(photo, photo.captions) for photo in source.split("train")[:size]]
        best = fine_tune(data := prepare(source, own, work / str(size)), flags)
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["words", "sizes"])
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("work_dir", type=Path)
    parser.add_argument("--split", choices=["val", "test"], default="test")
    given, further = parser.parse_known_args()
    table = words if given.table == "words" else sizes
    table(Dataset.open(given.data_dir), given.work_dir, given.split, further)
