"""Times an export in a TensorFlow session, which is how TF Serving runs it, without the network.

    python benchmarks/serving.py saved_models/flickr8k_tpgn/1 PHOTO_DIR

The folder needs 16 JPEG or PNG photos.
"""

import sys
from typing import Any

import tpgn_tf
from tpgn_tf import runtime
from tpgn_tf.data.photos.photo_reader import find_photos
from tpgn_tf.experiments.speed.timing import rate

BATCH, REPEATS = 16, 7


def main(export: str, folder: str, model: str = tpgn_tf.DEFAULT_MODEL) -> None:
    runtime.start_tensorflow()
    import tensorflow as tf

    photos = [path.read_bytes() for path in find_photos([folder])[:BATCH]]
    features = tpgn_tf.load(model).features(photos)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        signatures = tf.compat.v1.saved_model.load(session, ["serve"], export).signature_def

        def milliseconds(name: str, rows: Any) -> float:
            [given] = signatures[name].inputs.values()
            caption = signatures[name].outputs["caption"].name
            calls = rate(lambda: session.run(caption, {given.name: rows}), 1, REPEATS)
            median, low, high = (1000 / calls[key] for key in ("median", "max", "min"))
            print(f"{name}, batch {len(rows)}: {median:.0f} ms ({low:.0f} to {high:.0f})")
            return median

        milliseconds("serving_default", photos[:1])
        whole = milliseconds("serving_default", photos)
        search = milliseconds("from_features", features)
    print(f"{1000 * len(photos) / whole:.1f} photos/s; search adds {search / (whole - search):.0%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
