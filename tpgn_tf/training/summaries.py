"""What a run writes for people to read: TensorBoard's curves and captions, and `history.json`."""

import dataclasses
import html
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from matplotlib import font_manager
from PIL import ImageDraw, ImageFont, ImageOps
from tensorboard.plugins.hparams import api as hparams

from tpgn_tf.data.dataset import Dataset
from tpgn_tf.errors import TpgnError
from tpgn_tf.io.formats import Format
from tpgn_tf.training.config import EXTENDABLE
from tpgn_tf.training.history import TRAIN
from tpgn_tf.training.run import Run
from tpgn_tf.training.validation import Validator
from tpgn_tf.vision.photo_reader import read_photo

FORMAT = Format("tpgn-tf history", 1)
HISTORY_FILE = "history.json"
_STEPS_PER_POINT = 20
_SAMPLE_PHOTOS = 8
_SIDE, _TEXT_HEIGHT, _COLUMNS, _FONT_SIZE, _CHARACTERS = 224, 80, 2, 15, 26


class Summaries(keras.callbacks.Callback):
    """Writes into the run's folder."""

    def __init__(self, run: Run, validator: Validator, dataset: Dataset) -> None:
        super().__init__()
        self._run, self._validator, self._dataset = run, validator, dataset
        self._writer = tf.summary.create_file_writer(str(run.folder))

    def on_train_begin(self, logs: Any = None) -> None:
        run = self._run
        settings = dataclasses.asdict(run.model.spec.config) | dataclasses.asdict(run.config)
        inputs = {"data_dir": self._dataset.folder, "backbone": self._dataset.backbone.name}
        # TensorBoard keeps a run's first settings for good, so those that may change are curves.
        self._scalars("settings", {name: float(settings.pop(name)) for name in EXTENDABLE})
        every = settings | inputs | {"init_from": run.init_from}
        plain = {k: v if isinstance(v, int | float) else str(v) for k, v in every.items()}
        with self._writer.as_default():
            hparams.hparams(plain, trial_id=f"{run.folder} ({run.history.run_id})")
        if run.history.start and not run.history.step:
            self._record_scores()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._run.history.step % _STEPS_PER_POINT == 1:
            self._scalars(
                "train", logs | {"learning_rate": self.model.optimizer.learning_rate.numpy()}
            )

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self._validator.captions:
            self._record_captions()
        self._record_scores()

    def _scalars(self, group: str, values: Mapping[str, Any]) -> None:
        with self._writer.as_default(self._run.history.step):
            for name, value in values.items():
                tf.summary.scalar(f"{group}/{name}", float(value))

    def _record_scores(self) -> None:
        run, history = self._run, self._run.history
        best, scores = history.best_epoch(run.config), history.scores(len(history.epochs))
        self._scalars("validation", {k: v for k, v in scores.items() if not k.startswith(TRAIN)})
        self._scalars("best", {"epoch": best, **history.scores(best)})
        self._writer.flush()
        content = {
            "model": dataclasses.asdict(run.model.spec.config),
            "training": dataclasses.asdict(run.config),
            "best_epoch": best,
            "start": history.start,
            "epochs": history.epochs,
        }
        FORMAT.write(run.folder / HISTORY_FILE, content, indent=2)

    def _record_captions(self) -> None:
        photos = self._validator.photos[:_SAMPLE_PHOTOS]
        texts = [caption.text for caption in self._validator.captions[:_SAMPLE_PHOTOS]]
        rows = [
            "|".join(map(_literal, [photo.name, text, photo.captions[0]]))
            for photo, text in zip(photos, texts, strict=True)
        ]
        sheet = sample_sheet([photo.path for photo in photos if photo.path], texts)
        with self._writer.as_default(self._run.history.step):
            table = ["Photo|Caption|A reference", "---|---|---", *rows]
            tf.summary.text("validation/captions", "\n".join(table))
            if sheet is not None:
                tf.summary.image("validation/photos", sheet[None])


def _literal(text: str) -> str:
    """TensorBoard reads text as Markdown."""
    return re.sub(r"[\\`*_\[\]|\n]", lambda m: f"&#{ord(m[0])};", html.escape(text, quote=False))


def sample_sheet(paths: Sequence[str], captions: Sequence[str]) -> np.ndarray | None:
    """Photos over their captions, as one picture; or None if none can be read any longer."""
    font, tiles = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), _FONT_SIZE), []
    for path, caption in zip(paths, captions, strict=False):
        try:
            photo = ImageOps.pad(read_photo(path), (_SIDE, _SIDE), color="white")
        except TpgnError:
            continue
        tile = ImageOps.expand(photo, (4, 4, 4, _TEXT_HEIGHT), "white")
        text = textwrap.fill(caption, _CHARACTERS, max_lines=4, placeholder="…")
        ImageDraw.Draw(tile).text((4, _SIDE + 8), text, "black", font, spacing=2)
        tiles.append(np.asarray(tile))
    if not tiles:
        return None
    tiles += [np.full_like(tiles[0], 255)] * (-len(tiles) % _COLUMNS)
    return np.vstack([np.hstack(tiles[i : i + _COLUMNS]) for i in range(0, len(tiles), _COLUMNS)])
