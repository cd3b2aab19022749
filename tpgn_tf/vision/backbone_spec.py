"""The record of where a data set's or a model's features come from."""

import dataclasses

EXTERNAL = "external"


@dataclasses.dataclass(frozen=True)
class BackboneSpec:
    """All that is needed to compute the same features again.

    A photo is squashed to `size` × `size`, and each channel is scaled to (x / 255 - mean) / std.

    Attributes:
      name: A built-in backbone, a TensorFlow Hub handle, a SavedModel's folder, or "external" for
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
        details = [self.revision[:8]] * bool(self.revision) + [f"{self.size} pixels"]
        return self.name if self.name == EXTERNAL else f"{self.name} ({', '.join(details)})"
