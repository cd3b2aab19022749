"""The scores file: one record for each finished run, and the data that all of them used."""

from pathlib import Path
from typing import Any

from tpgn_tf.errors import TpgnError
from tpgn_tf.io import files
from tpgn_tf.io.formats import Format

FORMAT = Format("tpgn-tf reproduction", 1)


def read(path: Path, inputs: str | None = None) -> dict[str, Any]:
    """The records by their run's name. Those of other `inputs` are refused, never mixed in."""
    if not path.exists():
        return {}
    content = FORMAT.read(path)
    if inputs not in (None, content["inputs"]):
        raise TpgnError(
            f"{path}: holds scores on {content['inputs']}, and this run has {inputs}. "
            "Give the same --data_dir and --glove, or another --scores file."
        )
    return content["runs"]


def add(path: Path, inputs: str, name: str, record: dict[str, Any]) -> None:
    """Adds one run's record. Several processes may share the file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.blocking_lock(path):
        runs = read(path, inputs) | {name: _rounded(record)}
        FORMAT.write(path, {"inputs": inputs, "runs": dict(sorted(runs.items()))}, indent=1)


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(item) for item in value]
    return round(value, 5) if isinstance(value, float) else value
