"""Pools of Flickr8k's captions, whose copies hold only their photo's number."""

from tpgn_tf.captcha.pool.pool import Pool, PoolPhoto
from tpgn_tf.data.captions.reader import read_captions


def captions(real_data):
    return [photo.captions for photo in read_captions([real_data / "flickr8k/Flickr8k.token.txt"])]


def pool(folder, references, waiting=0):
    every = [*references, *[[]] * waiting]
    photos = [PoolPhoto(f"{n:040x}", f"{n}.jpg", n, texts) for n, texts in enumerate(every)]
    made = Pool(
        folder, gamma1=1, photos=photos[: len(references)], waiting=photos[len(references) :]
    )
    (folder / "copies").mkdir(parents=True)
    for number, photo in enumerate(photos):
        made.path(photo).write_text(str(number))
    made.save()
    return made
