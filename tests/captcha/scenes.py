"""Made-up photos and captions, in which each photo has a colour, an animal and a place."""

import itertools
import json

import numpy as np
from PIL import Image

from tpgn_tf.captcha.pool.pool import Pool, PoolPhoto

COLOURS = ["black", "white", "brown", "yellow", "spotted"]
ANIMALS = ["horse", "rabbit", "elephant", "penguin", "tiger", "monkey"]
PLACES = ["beach", "forest", "kitchen", "bridge"]
SCENES = list(itertools.product(COLOURS, ANIMALS, PLACES))
WRONG = "nothing that I can make out"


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
