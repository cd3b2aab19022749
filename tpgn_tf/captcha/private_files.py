"""Keeps the files that hold answers from the machine's other users."""

import stat
from pathlib import Path

from tpgn_tf.io import progress


def restrict(path: Path) -> None:
    """A file that is open to everyone becomes its owner's alone. One for a group stays so."""
    if path.exists() and (mode := path.stat().st_mode) & stat.S_IRWXO:
        try:
            path.chmod(mode & stat.S_IRWXU)
        except OSError:  # It is another user's, or on a read-only mount.
            progress.warn(f"{path}: anyone on this machine can read it. Run chmod o= on it.")
