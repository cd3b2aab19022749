"""Saves the captions of a run over many photos as they come, so that a stop loses none."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tpgn_tf.io import files, progress
from tpgn_tf.results import Caption
from tpgn_tf.writers import caption_files
from tpgn_tf.writers.journal import Journal


class Saving:
    """`output` appears only when it is whole. Until then the captions gather in a journal.

    Args:
      overwrite: Replace the sidecars that are there.
      settings: See `Journal`.
    """

    def __init__(
        self,
        photos: Sequence[Path],
        output: Path | None,
        sidecars: bool,
        overwrite: bool,
        settings: dict[str, Any],
    ) -> None:
        self._photos, self._output = photos, output
        self._records: list[dict[str, Any]] = []
        paths = caption_files.sidecar_paths(photos) if sidecars else {}
        self._kept = {photo for photo, path in paths.items() if path.exists() and not overwrite}
        self._sidecars = {photo: path for photo, path in paths.items() if photo not in self._kept}
        for folder in {path.parent for path in paths.values()}:
            files.clear_partials(folder)
        # Sidecars that are kept are their own record of what is done.
        beside = output or (photos[0].with_name(".sidecars") if overwrite else None)
        self._journal = beside and Journal(beside.with_name(f"{beside.name}.unfinished"), settings)

    def without_sidecar(self) -> list[Path]:
        return [photo for photo in self._photos if photo not in self._kept]

    def done_before(self, photos: Sequence[Path]) -> dict[Path | None, list[Caption]]:
        """What a stopped run made of these photos."""
        done: dict[Path | None, list[Caption]] = {}
        for photo in photos:
            if self._journal and (captions := self._journal.get(photo)):
                done[photo] = captions
        if done:
            progress.say(f"Going on from a stopped run, which did {len(done):,} of the photos.")
        return done

    def add(
        self, name: str, photo: Path | None, kept: list[Caption], made: list[Caption] | None
    ) -> None:
        """Saves the captions that are `kept`, of those that were `made` just now."""
        if self._output:
            self._records += [caption_files.record(name, caption) for caption in kept]
        if photo and kept and photo in self._sidecars:
            caption_files.write_sidecar(self._sidecars[photo], kept)
        if photo and made and self._journal:
            self._journal.add(photo, made)

    def finish(self) -> None:
        if self._output and self._records:
            caption_files.write(self._output, self._records)
        elif self._output:
            progress.warn(f"there is no caption to save, so {self._output} was not written.")
        if self._journal:
            self._journal.remove()
        if self._kept:
            progress.say(
                f"Kept {len(self._kept):,} text files that were there. `overwrite_sidecars` "
                "replaces them."
            )
