"""Exports the model or the run that `tpgn serve` is asked for."""

import contextlib
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import filelock
import keras
import tensorflow as tf

from tpgn_tf import layers
from tpgn_tf.io import progress
from tpgn_tf.models import storage
from tpgn_tf.naming import nouns
from tpgn_tf.serving.versions import version_numbers

_KEPT_EXPORTS = 4

Export = Callable[[Path], Path]  # Writes a version into a folder, and returns the version.


@contextlib.contextmanager
def cached(export: Export, models: Sequence[str], inputs: Sequence[object]) -> Iterator[Path]:
    """A version in the user's cache, which no other server removes until the block ends.

    Args:
      inputs: All that decides the graph, beside the models and this package.
    """
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tpgn_tf", "exports")
    cache.mkdir(parents=True, exist_ok=True)
    folder = cache / _digest(models, inputs)
    with filelock.FileLock(cache / ".lock"):
        if not version_numbers(folder):
            progress.say(f"Exporting the model into {folder}. That is done once.")
            export(folder)
        folder.touch()
        by_age = sorted(filter(Path.is_dir, cache.iterdir()), key=os.path.getmtime)
        for old in by_age[:-_KEPT_EXPORTS]:
            shutil.rmtree(old, ignore_errors=True)
        yield folder / "1"


@contextlib.contextmanager
def temporary(export: Export) -> Iterator[Path]:
    """For a model with a user's code in it: no digest could cover all that such code reads."""
    with tempfile.TemporaryDirectory() as folder:
        progress.say("Exporting the model. With `import`, that is done at every start.")
        yield export(Path(folder))


def _digest(models: Sequence[str], inputs: Sequence[object]) -> str:
    """Of the weights, and of the code and the nouns that would write their graph."""
    digest = hashlib.sha1(repr([tf.__version__, keras.__version__, *inputs]).encode())
    packages = Path(__file__).parents[1], Path(layers.__file__).parent  # Apart, in a checkout.
    sources = sorted({path for package in packages for path in package.rglob("*.py")})
    for path in [*map(storage.locate, models), *sources, *sorted(nouns.FOLDER.glob("*.*"))]:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
