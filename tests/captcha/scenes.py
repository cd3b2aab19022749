"""Made-up photos and captions, in which each photo has a colour, an animal and a place."""

import itertools
import json
from types import SimpleNamespace

import numpy as np
from PIL import Image

from tpgn_tf import Caption, TpgnError
from tpgn_tf.captcha.pool.pool import Pool, PoolPhoto

COLOURS = ["black", "white", "brown", "yellow", "spotted"]
ANIMALS = ["horse", "rabbit", "elephant", "penguin", "tiger", "monkey"]
PLACES = ["beach", "forest", "kitchen", "bridge"]
SCENES = list(itertools.product(COLOURS, ANIMALS, PLACES))
WRONG = "nothing that I can make out"
FEATURES = np.eye(len(SCENES), dtype=np.float32)  # A scene resembles only itself.


def name(index):
    return f"private-name-{index}.jpg"


def references(index):
    colour, animal, place = SCENES[index]
    return [
        f"A {colour} {animal} runs in the {place}.",
        f"The {animal} at the {place} is {colour}",
        f"There is a {place} with one {colour} {animal} in it",
    ]


def answer(index):
    """A good answer that is none of the references."""
    return "I see some {} {} near that {}".format(*SCENES[index])


def write_photos(folder, indexes):
    """Writes photos whose metadata holds their names."""
    folder.mkdir(exist_ok=True)
    for index in indexes:
        pixels = np.random.default_rng(index).integers(256, size=(3, 4, 3), dtype=np.uint8)
        exif = Image.Exif()
        exif[0x010E] = name(index)  # ImageDescription
        photo = Image.fromarray(pixels).resize((64, 48))
        secret = name(index).encode()
        photo.save(folder / name(index), exif=exif, comment=secret, xmp=secret, icc_profile=secret)
    return folder


def write_captions(path, indexes, count=3):
    rows = [{"image": name(i), "caption": text} for i in indexes for text in references(i)[:count]]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_results(path, good, otherwise=WRONG):
    """A captioner that describes the photos in `good`, and says nothing useful of the others."""
    texts = [answer(i) if i in good else otherwise for i in range(len(SCENES))]
    rows = [{"image_id": name(i), "caption": text} for i, text in enumerate(texts)]
    path.write_text(json.dumps(rows))
    return path


def pool_in_memory(folder, **settings):
    photos = [PoolPhoto(f"{i:040x}", name(i), name(i), references(i)) for i in range(len(SCENES))]
    return Pool(folder, photos=photos, **settings)


class SeeingModel:
    """Stands where a loaded model does. It describes some scenes, and may have tags for some."""

    def __init__(self, pool, describes=None, tags_of=None, width=None):
        every = [*pool.photos, *pool.waiting]
        self._scenes = {pool.path(photo): int(photo.name[13:-4]) for photo in every}
        self._describes, self._tags, self._width, self.seen = describes, tags_of, width, []
        self.keras_model = SimpleNamespace(spec=SimpleNamespace(feature_width=len(SCENES)))

    def features(self, paths):
        self.seen += (indexes := [self._scenes[path] for path in paths])
        return FEATURES[indexes, : self._width]

    def caption_features(self, rows):
        knows = self._describes
        texts = [answer(i) if knows is None or i in knows else WRONG for i in rows.argmax(axis=1)]
        return [[Caption(text, 0)] for text in texts]

    def tags(self, row, n):
        if self._tags is None:
            raise TpgnError("This model has no tags.")
        words = SCENES[row.argmax()] if row.argmax() in self._tags else ["blur"]
        return [(word, 1.0) for word in words[:n]]
