"""Published weights: from the Hugging Face hub, or from a local copy that is checked."""

import contextlib
import dataclasses
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tpgn_tf.errors import TpgnError
from tpgn_tf.io import files, progress

FILE = "model.safetensors"


@dataclasses.dataclass(frozen=True)
class PublishedWeights:
    """The tensors of a repository's `model.safetensors` whose names begin with `prefix`.

    Attributes:
      revision: The commit.
      sha256: Of those tensors' bytes, in the order of their names. It holds for any file that has
        them, whatever else is in it.
    """

    repo: str
    revision: str
    sha256: str = ""
    prefix: str = ""

    @contextlib.contextmanager
    def open(self, local_copy: Path | None = None) -> Iterator[Any]:
        """Yields a `safetensors.safe_open`. The hub vouches for a download; a copy is hashed."""
        import safetensors

        path = local_copy or self.download(FILE)
        if path.is_dir():
            path /= FILE
        try:
            with safetensors.safe_open(path, "np") as tensors:
                if local_copy and (digest := self._digest(tensors)) != self.sha256:
                    raise self._not_these(path, f"its tensors have sha256={digest}")
                yield tensors
        except (OSError, safetensors.SafetensorError) as error:
            raise self._not_these(path, str(error)) from None

    def download(self, file: str) -> Path:
        """A file of the repository, from the hub's cache if it is there."""
        os.environ.setdefault("HF_HUB_VERBOSITY", "error")
        import huggingface_hub as hub

        if not hub.try_to_load_from_cache(self.repo, file, revision=self.revision):
            progress.say(f"Downloading {file} of {self.repo}. That is done once.")
        try:
            return Path(hub.hf_hub_download(self.repo, file, revision=self.revision))
        except Exception as error:  # What a dead network raises depends on the hub's version.
            if getattr(error, "errno", None) in files.NO_ROOM:
                raise
            raise TpgnError(
                f"{file} of {self.repo} is not cached, and could not be downloaded "
                f"({type(error).__name__}). Fetch {self.url(file)} on another machine, and point "
                "at its folder with `backbone_path=DIR`."
            ) from None

    def url(self, file: str = FILE) -> str:
        return f"https://huggingface.co/{self.repo}/resolve/{self.revision}/{file}"

    def _digest(self, tensors: Any) -> str:
        digest = hashlib.sha256()
        for name in sorted(tensors.keys()):
            if name.startswith(self.prefix):
                digest.update(tensors.get_tensor(name).tobytes())
        return digest.hexdigest()

    def _not_these(self, path: Path, cause: str) -> TpgnError:
        return TpgnError(
            f"{path}: not the weights of {self.repo} at revision {self.revision[:8]} ({cause}). "
            f"Point `backbone_path` at a copy of {self.url()}"
        )
