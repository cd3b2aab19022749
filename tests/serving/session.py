"""Runs an export as the server does: in a session, with none of the Python objects behind it."""

import numpy as np
import tensorflow as tf


class Session:
    def __init__(self, version):
        self.version, self._session = version, tf.compat.v1.Session(graph=tf.Graph())
        with self._session.graph.as_default():
            self.meta_graph = tf.compat.v1.saved_model.load(self._session, ["serve"], str(version))

    def __call__(self, rows, signature="serving_default", **others):
        """Gives each output as a list, with text decoded. An input that is left out is empty."""
        definition = self.meta_graph.signature_def[signature]
        others |= {"image_bytes": rows, "features": rows}
        fed = {t.name: others.get(name, [""] * len(rows)) for name, t in definition.inputs.items()}
        wanted = {name: tensor.name for name, tensor in definition.outputs.items()}
        outputs = self._session.run(wanted, fed)
        decode = np.vectorize(bytes.decode, [object])
        return {k: (decode(v) if v.dtype == object else v).tolist() for k, v in outputs.items()}
