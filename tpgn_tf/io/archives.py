"""Lets a path choose one member of an archive, as `glove.6B.zip/glove.6B.50d.txt` does."""

from pathlib import Path

from tpgn_tf.errors import TpgnError


def split_member(path: Path) -> tuple[Path, str | None]:
    """Gives the file that `path` is or leads into, and the name of the member inside it."""
    if path.exists():
        return path, None
    for parent in path.parents:
        if parent.is_file():
            return parent, path.relative_to(parent).as_posix()
    raise TpgnError(f"{path}: no such file. Check the path.")


def choose_member(archive: Path, members: list[str], chosen: str | None) -> str:
    """Gives the member that was chosen, or the only one."""
    if chosen in members or (chosen is None and len(members) == 1):
        return chosen or members[0]
    if not members:
        raise TpgnError(f"{archive}: holds no vectors. Check that it is the right file.")
    raise TpgnError(
        f"{archive}: holds {', '.join(members[:8])}{f', but no {chosen}' if chosen else ''}. "
        f"Choose one by writing it after the path, as in {archive / members[0]}"
    )
