"""Fetches published weights from the Hugging Face hub, once."""

import hashlib
import json
import os
from pathlib import Path
from typing import IO, Any

from tpgn_tf.errors import TpgnError
from tpgn_tf.io import files, progress

FILE = "model.safetensors"
# Of a file that also holds a text tower: the tensors that are needed, and their SHA-256.
PARTS = {
    "google/siglip-base-patch16-224": (
        "vision_model.",
        "89850951e5b57d1446b847d41cc1bbb5290aa0cf75d58d6df26b9ad3245cb632",
    )
}
_BLOCK_BYTES = 2**24
_PATIENCE_SECONDS = 5


def address(repo: str, revision: str) -> str:
    return f"https://huggingface.co/{repo}/resolve/{revision}/{FILE}"


def fetch(repo: str, revision: str) -> Path:
    """The cached file. A whole one that another program has fetched serves too."""
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    import huggingface_hub as hub
    from huggingface_hub import constants

    if isinstance(whole := hub.try_to_load_from_cache(repo, FILE, revision=revision), str):
        return Path(whole)
    part = Path(constants.HF_ASSETS_CACHE, "tpgn_tf", repo, revision, FILE)
    if part.exists():
        return part
    try:
        # One quick question first, since a download would try for half a minute in silence.
        url = hub.hf_hub_url(repo, FILE, revision=revision)
        hub.get_hf_file_metadata(url, timeout=_PATIENCE_SECONDS)
        progress.say(f"Downloading the backbone's weights from {repo}. That is done once.")
        if repo not in PARTS:
            return Path(hub.hf_hub_download(repo, FILE, revision=revision))
        with hub.HfFileSystem().open(f"{repo}@{revision}/{FILE}", cache_type="none") as remote:
            copy_part(remote, part, *PARTS[repo])
        return part
    except Exception as error:  # Which errors a dead network raises depends on the hub's version.
        if getattr(error, "errno", None) in files.NO_ROOM:
            raise
        raise TpgnError(
            f"The backbone's weights, {FILE} of {repo}, are not cached and could not be "
            f"downloaded ({type(error).__name__}). Fetch {address(repo, revision)} on another "
            "machine, and point at the copy with `backbone_path=FILE`."
        ) from None


def copy_part(source: IO[bytes], path: Path, prefix: str, sha256: str) -> None:
    """Writes a safetensors file of those tensors, which lie side by side, whose names begin so."""
    length = int.from_bytes(source.read(8), "little")
    tensors: dict[str, Any] = json.loads(source.read(length))
    tensors = {name: about for name, about in tensors.items() if name.startswith(prefix)}
    offsets = [offset for about in tensors.values() for offset in about["data_offsets"]]
    start, size = min(offsets), max(offsets) - min(offsets)
    for about in tensors.values():
        about["data_offsets"] = [offset - start for offset in about["data_offsets"]]
    header, digest = json.dumps(tensors).encode(), hashlib.sha256()
    header += b" " * (-len(header) % 64 + 56)  # So that the values are aligned.
    source.seek(8 + length + start)
    with (
        files.atomic_writer(path) as file,
        progress.bar(total=size, unit="B", unit_scale=True) as bar,
    ):
        file.write(len(header).to_bytes(8, "little") + header)
        for done in range(0, size, _BLOCK_BYTES):
            digest.update(block := source.read(min(_BLOCK_BYTES, size - done)))
            bar.update(file.write(block))
        if digest.hexdigest() != sha256:
            raise ValueError("The download is damaged.")
