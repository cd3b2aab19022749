"""The record of where a data set's or a model's features come from."""

import dataclasses

EXTERNAL = "external"


@dataclasses.dataclass(frozen=True)
class BackboneSpec:
    """All that is needed to compute the same features again.

    A photo is squashed to `size` × `size`, and each channel is scaled to (x / 255 - mean) / std.

    Attributes:
      name: A named backbone, a TensorFlow Hub handle, a SavedModel's folder, or "external" for
        features that the user computed elsewhere.
      revision: The commit of the published weights, or a digest of local ones.
    """

    name: str
    revision: str = ""
    size: int = 224
    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    std: tuple[float, ...] = (1.0, 1.0, 1.0)

    def __post_init__(self) -> None:
        # JSON gives lists, which would compare unequal to tuples.
        object.__setattr__(self, "mean", tuple(self.mean))
        object.__setattr__(self, "std", tuple(self.std))

    def __str__(self) -> str:
        if self.name == EXTERNAL:
            return self.name
        revision = f"{self.revision[:8]}, " if self.revision else ""
        return f"{self.name} ({revision}{self.size} pixels)"
