"""What a run writes for people to read: TensorBoard's curves and captions, and `history.json`."""

import dataclasses
import html
import re
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorboard.plugins.hparams import api as hparams

from tpgn_tf.io.formats import Format
from tpgn_tf.models import registry
from tpgn_tf.training.config import TrainConfig
from tpgn_tf.training.history import History
from tpgn_tf.training.sample_sheet import sample_sheet
from tpgn_tf.training.validation import Validation

FORMAT = Format("tpgn-tf history", 1)
HISTORY_FILE = "history.json"
_SAMPLE_PHOTOS = 8


class Summaries:
    """Writes into one run folder."""

    def __init__(self, run_dir: Path) -> None:
        self._run_dir = run_dir
        self._writer = tf.summary.create_file_writer(str(run_dir))

    def scalars(self, group: str, values: dict[str, float], step: int) -> None:
        """Adds a point to each curve."""
        with self._writer.as_default(step):
            for name, value in values.items():
                tf.summary.scalar(f"{group}/{name}", value)

    def epoch(self, history: History, config: TrainConfig, validation: Validation) -> None:
        """Records the epoch that has just been judged."""
        scores = history.scores(len(history.epochs)).copy()
        scores.pop("train_loss", None)
        self.scalars("validation", scores, history.step)
        rows = [
            "|".join(map(_literal, [photo.name, caption.text, photo.captions[0]]))
            for photo, caption in zip(
                validation.photos[:_SAMPLE_PHOTOS], validation.captions, strict=False
            )
        ]
        if rows:
            with self._writer.as_default(history.step):
                table = ["Photo|Caption|A reference", "---|---|---", *rows]
                tf.summary.text("validation/captions", "\n".join(table))
        paths = [photo.path for photo in validation.photos[:_SAMPLE_PHOTOS] if photo.path]
        if (sheet := sample_sheet(paths, [c.text for c in validation.captions])) is not None:
            with self._writer.as_default(history.step):
                tf.summary.image("validation/photos", sheet[None])
        best = history.best_epoch(config)
        self.scalars("best", {"epoch": best, **history.scores(best)}, history.step)
        # Programs read the same keys from every run, so other architectures' defaults stand too.
        unused = {name: field.default for name, field in registry.fields().items()}
        content: dict[str, Any] = {
            "model": unused | dataclasses.asdict(validation.model.spec.config),
            "training": dataclasses.asdict(config),
            "best_epoch": best,
            "start": history.start,
            "epochs": history.epochs,
        }
        with self._writer.as_default():
            settings = (content["model"] | content["training"]).items()
            plain = {k: v if isinstance(v, int | float) else str(v) for k, v in settings}
            hparams.hparams(plain, trial_id=str(self._run_dir))
        self._writer.flush()
        FORMAT.write(self._run_dir / HISTORY_FILE, content, indent=2)


def _literal(text: str) -> str:
    """TensorBoard reads text as Markdown."""
    return re.sub(r"[\\`*_\[\]|\n]", lambda m: f"&#{ord(m[0])};", html.escape(text, quote=False))
