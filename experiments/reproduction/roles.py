"""The runs that test the interchange loss on COCO's pairs, and their tables. They need no Java."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tpgn_tf.experiments.reproduction import tables as table
from tpgn_tf.experiments.reproduction.plan import SEEDS, Records, Run, Table

_BUNDLED = "coco_tpgn_siglip"
_WITHOUT, _WITH = "--interchange=0", "--interchange=0.3 --word_classes="


class _Arm(NamedTuple):
    label: str
    flags: str
    seeds: tuple[int, ...] = SEEDS[:1]


_ARMS = {
    "plain": _Arm("TPGN, likelihood alone", f"--preset=coco_roles {_WITHOUT}", SEEDS),
    "tagger": _Arm("TPGN with the loss", f"--preset=coco_roles {_WITH}tagger", SEEDS),
    "clusters": _Arm("The same, with clusters for tags", f"--preset=coco_roles {_WITH}clusters"),
    "lstm_plain": _Arm("CNN-LSTM, likelihood alone", f"--preset=coco_roles_cnn_lstm {_WITHOUT}"),
    "lstm_tagger": _Arm("CNN-LSTM with the loss", f"--preset=coco_roles_cnn_lstm {_WITH}tagger"),
}


def runs(records: Records) -> Iterator[Run]:
    """Every arm's first seed comes first, so that a plan that is cut short still compares them."""
    yield Run(_BUNDLED, "", _BUNDLED, study="interventions")
    for seed in SEEDS:
        for key, arm in _ARMS.items():
            if seed in arm.seeds:
                name, command = f"{key}_seed{seed}", f"train {arm.flags} --seed={seed}"
                is_tpgn = not key.startswith("lstm")
                yield Run(
                    name, command, name, reads_glove=is_tpgn, study="interventions", minutes=6
                )


def _bundled(done: Records) -> dict[str, list[Any]]:
    return {f"`{_BUNDLED}`": [done[_BUNDLED]["interventions"]] if _BUNDLED in done else []}


def _arms(done: Records) -> dict[str, list[Any]]:
    return {
        arm.label: [record["interventions"] for record in table.seeds(done, key)]
        for key, arm in _ARMS.items()
    }


TABLES = {
    "bundled_edits": Table(
        "Edits of u in the bundled model", _BUNDLED, lambda done: table.edits(_bundled(done))
    ),
    "bundled_patterns": Table(
        "Patterns in the bundled model", _BUNDLED, lambda done: table.patterns(_bundled(done))
    ),
    "edits": Table(
        "Edits of u, with and without the loss", "*_seed?", lambda done: table.edits(_arms(done))
    ),
    "patterns": Table(
        "Patterns, with and without the loss", "*_seed?", lambda done: table.patterns(_arms(done))
    ),
}
