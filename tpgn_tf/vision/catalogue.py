"""The backbones that have a name, and where their weights are published."""

import dataclasses
import hashlib
from pathlib import Path

from tpgn_tf.errors import TpgnError
from tpgn_tf.vision.backbone_spec import BackboneSpec

DEFAULT_BACKBONE = "resnet50"
RESNET152_HANDLE = "https://tfhub.dev/google/imagenet/resnet_v1_152/feature_vector/5"
HUGGING_FACE_REPOS = {
    "resnet50": "timm/resnet50.a1_in1k",
    "siglip": "google/siglip-base-patch16-224",
}
BUILT_IN = {
    spec.name: spec
    for spec in [
        BackboneSpec(
            "resnet50",
            "767268603ca0cb0bfe326fa87277f19c419566ef",
            mean=(0.485, 0.456, 0.406),
            std=(0.229, 0.224, 0.225),
        ),
        BackboneSpec(
            "siglip", "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed", mean=(0.5,) * 3, std=(0.5,) * 3
        ),
        BackboneSpec("resnet152", "5"),
        BackboneSpec(
            "vgg16",
            "imagenet",
            mean=(123.68 / 255, 116.779 / 255, 103.939 / 255),
            std=(1 / 255,) * 3,
        ),
    ]
}


def resolve(name: str, size: int | None = None) -> BackboneSpec:
    """Reads a backbone's name: a built-in name, a TensorFlow Hub handle or a SavedModel's folder.

    Args:
      size: The side of the input, for a hub handle or SavedModel that does not take 224.
    """
    aliases = {repo: alias for alias, repo in HUGGING_FACE_REPOS.items()}
    if spec := BUILT_IN.get(aliases.get(name, name)):
        if size not in (None, spec.size):
            raise TpgnError(f"{name} takes {spec.size} pixels. Leave out `image_size`.")
        return spec
    if name.startswith(("https://", "http://", "gs://")):
        spec = BackboneSpec(name)
    elif (Path(name) / "saved_model.pb").is_file():
        spec = BackboneSpec(str(Path(name).resolve()), saved_model_digest(Path(name)))
    else:
        raise TpgnError(
            f"`backbone={name}` is neither a TensorFlow Hub URL, nor a folder with a "
            f"saved_model.pb, nor one of {', '.join(BUILT_IN)}."
        )
    return dataclasses.replace(spec, size=size or spec.size)


def saved_model_digest(folder: Path) -> str:
    """Identifies a SavedModel by its graph and its index of variables, which holds checksums."""
    parts = [folder / "saved_model.pb", folder / "variables" / "variables.index"]
    return hashlib.sha1(b"".join(part.read_bytes() for part in parts if part.exists())).hexdigest()
