"""Files for TensorBoard's embedding projector. Their paths are relative, so the folder can move."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from google.protobuf import text_format
from tensorboard.plugins.projector import ProjectorConfig

from tpgn_tf import files
from tpgn_tf.inspection.words import PARTS_OF_SPEECH, Words

CONFIG_FILE = "projector_config.pbtxt"


def add(
    logdir: Path, group: str, tensors: Mapping[str, np.ndarray], words: Words, cluster: np.ndarray
) -> None:
    """Adds tensors [words, width] under "group/name", in place of any from the same group."""
    columns = {
        "word": words.word,
        "position": words.position,
        "part_of_speech": np.array(PARTS_OF_SPEECH)[words.part],
        "cluster": [f"cluster {label + 1}" for label in cluster],
        "caption": words.caption,
    }
    rows = [columns, *zip(*columns.values(), strict=True)]
    metadata = f"projector/{group}/metadata.tsv"
    files.write_text(logdir / metadata, "".join("\t".join(map(str, row)) + "\n" for row in rows))

    config = ProjectorConfig()
    if (logdir / CONFIG_FILE).exists():
        text_format.Parse((logdir / CONFIG_FILE).read_text("utf-8"), config)
    others = [entry for entry in config.embeddings if entry.metadata_path != metadata]
    config = ProjectorConfig()
    for name, tensor in tensors.items():
        path = f"projector/{group}/{name}.tsv"
        with files.atomic_writer(logdir / path) as file:
            np.savetxt(file, tensor, "%.4g", "\t")
        config.embeddings.add(
            tensor_name=f"{group}/{name}",
            tensor_path=path,
            tensor_shape=tensor.shape,
            metadata_path=metadata,
        )
    config.embeddings.extend(others)  # The projector opens on the first, which is the newest.
    files.write_text(logdir / CONFIG_FILE, text_format.MessageToString(config))
