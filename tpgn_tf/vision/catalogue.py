"""The backbones, by name. A built-in one's network is imported only when it is wanted."""

import dataclasses
import hashlib
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.vision.backbone_spec import EXTERNAL, BackboneSpec
from tpgn_tf.vision.weights import PublishedWeights

Build = TypeVar("Build", bound=Callable[..., Any])

DEFAULT_BACKBONE = "siglip"
RESNET152_HANDLE = "https://tfhub.dev/google/imagenet/resnet_v1_152/feature_vector/5"
_URL_SCHEMES = ("https://", "http://", "gs://")
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Entry(NamedTuple):
    """`build` makes the network. For a built-in one, it is "module:name" in this package."""

    spec: BackboneSpec
    build: str | Callable[..., Any]
    weights: PublishedWeights | None = None


def _published(name: str, build: str, weights: PublishedWeights, mean: Any, std: Any) -> Entry:
    return Entry(BackboneSpec(name, weights.revision, 224, mean, std), build, weights)


SIGLIP_WIDTH = 768
SIGLIP_WEIGHTS = PublishedWeights(
    "google/siglip-base-patch16-224",
    "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "89850951e5b57d1446b847d41cc1bbb5290aa0cf75d58d6df26b9ad3245cb632",
    prefix="vision_model.",
)
_RESNET50_WEIGHTS = PublishedWeights(
    "timm/resnet50.a1_in1k",
    "767268603ca0cb0bfe326fa87277f19c419566ef",
    "6731f7437ea0bfa2e33167fa0193305074ba2a3727dde169ee77884c6000eb36",
)
_VGG16_WEIGHTS = PublishedWeights(
    "timm/vgg16.tv_in1k",
    "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "a6916335a2cb37c9114d11927c70f2b81388727b65ec38e94fb120f585888b8a",
)
_ENTRIES = {
    "siglip": _published("siglip", "siglip:SigLIP", SIGLIP_WEIGHTS, (0.5,) * 3, (0.5,) * 3),
    "resnet50": _published("resnet50", "resnet50:ResNet50", _RESNET50_WEIGHTS, *_IMAGENET),
    "vgg16": _published("vgg16", "vgg16:VGG16", _VGG16_WEIGHTS, *_IMAGENET),
}
BUILT_IN = {name: entry.spec for name, entry in _ENTRIES.items()}
BUILT_IN["resnet152"] = BackboneSpec("resnet152", "5")


def register_backbone(
    name: str,
    revision: str,
    *,
    repo: str = "",
    sha256: str = "",
    size: int = 224,
    mean: Sequence[float] = (0.0, 0.0, 0.0),
    std: Sequence[float] = (1.0, 1.0, 1.0),
) -> Callable[[Build], Build]:
    """A decorator, after which data is prepared, and its models caption, with `backbone=name`.

    It goes on a function or a class that makes a Keras layer. The layer maps RGB pixels
    [batch, size, size, 3], scaled to (x / 255 - mean) / std, to features [batch, width].

    Args:
      revision: Stored with data and models, so that features of two revisions are never mixed.
      repo: A repository of the Hugging Face hub, whose commit is `revision`. The function then gets
        its `model.safetensors`, as `safetensors.safe_open` opens it. Otherwise it gets nothing.
      sha256: Lets `backbone_path` stand in for that download. The error without it gives the value.
    """
    if name in (*BUILT_IN, EXTERNAL) or not re.fullmatch(r"[\w.-]+", name):
        raise UsageError(f"A backbone cannot be called {name!r}. Give yours a new, plain name.")
    if repo and not re.fullmatch(r"[0-9a-f]{40}", revision):
        raise UsageError(f"{name}: the revision must be a whole commit of {repo}, not a branch.")
    spec = BackboneSpec(name, revision, size, tuple(mean), tuple(std))
    weights = PublishedWeights(repo, revision, sha256) if repo else None

    def register(build: Build) -> Build:
        _ENTRIES[name] = Entry(spec, build, weights)
        return build

    return register


def resolve(name: str, size: int | None = None, local_copy: Path | None = None) -> BackboneSpec:
    """Reads a backbone's name: one of ours, a TensorFlow Hub URL or a SavedModel's folder.

    Args:
      size: The side of the input, for a URL or SavedModel that does not take 224.
      local_copy: The weights that will be used. TensorFlow Hub publishes no checksums, so a copy
        of one of its models is recorded by its own digest.
    """
    named = BUILT_IN | {key: entry.spec for key, entry in _ENTRIES.items()}
    by_repo = {entry.weights.repo: entry.spec for entry in _ENTRIES.values() if entry.weights}
    if spec := named.get(name) or by_repo.get(name):
        if size not in (None, spec.size):
            raise TpgnError(f"{name} takes {spec.size} pixels. Leave out `image_size`.")
    elif name.startswith(_URL_SCHEMES):
        spec = BackboneSpec(name)
    elif (Path(name) / "saved_model.pb").is_file():
        spec = BackboneSpec(str(Path(name).resolve()), saved_model_digest(Path(name)))
    else:
        raise TpgnError(
            f"`backbone={name}` is neither a TensorFlow Hub URL, nor a folder with a "
            f"saved_model.pb, nor one of {', '.join(named)}. If a module of yours registers it, "
            "load that with `import`."
        )
    if local_copy and hub_handle(spec) and not os.path.isabs(spec.name):
        spec = dataclasses.replace(spec, revision=saved_model_digest(local_copy))
    return dataclasses.replace(spec, size=size or spec.size)


def entry(spec: BackboneSpec) -> Entry:
    """The named backbone that computes exactly these features."""
    if spec.name not in _ENTRIES:
        raise TpgnError(
            f"The backbone {spec.name} is not built in. Load the module that registers it with "
            "`import`."
        )
    if (found := _ENTRIES[spec.name]).spec != spec:
        raise TpgnError(
            f"These features are of {spec!r}, and the backbone of that name is now {found.spec!r}. "
            "Register it as it was, or prepare and train again."
        )
    return found


def hub_handle(spec: BackboneSpec) -> str | None:
    """The URL or the folder of a backbone that is a SavedModel."""
    if spec.name == "resnet152":
        return RESNET152_HANDLE
    return spec.name if spec.name.startswith(_URL_SCHEMES) or os.path.isabs(spec.name) else None


def saved_model_digest(folder: Path) -> str:
    """Identifies a SavedModel by its graph and its index of variables, which holds checksums."""
    parts = [folder / "saved_model.pb", folder / "variables" / "variables.index"]
    return hashlib.sha1(b"".join(part.read_bytes() for part in parts if part.exists())).hexdigest()
