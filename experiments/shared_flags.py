"""Flags that several commands take. A command calls the ones that it wants, and has only those."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from absl import flags

import tpgn_tf
from tpgn_tf import runtime
from tpgn_tf.data.captions.reading import Reading, ReadingOptions
from tpgn_tf.experiments import plugins, setting_flags

if TYPE_CHECKING:
    from tpgn_tf.api.pipeline import Pipeline


def model() -> flags.FlagHolder[str]:
    plugins.define_flag()
    return flags.DEFINE_string(
        "model", tpgn_tf.DEFAULT_MODEL, "A run folder, or the name of a bundled model."
    )


def ensemble(default: str = tpgn_tf.DEFAULT_MODEL) -> flags.FlagHolder[list[str]]:
    plugins.define_flag()
    return flags.DEFINE_multi_string(
        "model",
        [default],
        "A run folder, or the name of a bundled model. Repeat it for an ensemble.",
    )


def captioner(
    names: flags.FlagHolder[list[str]], weights: flags.FlagHolder[str | None]
) -> "Pipeline":
    """Opens the models that these flags name, which must caption photos."""
    runtime.start_tensorflow()
    from tpgn_tf.api.pipeline import open_captioner

    return open_captioner(names.value, weights.value, flags.FLAGS.precision)


def models(purpose: str) -> flags.FlagHolder[list[str]]:
    plugins.define_flag()
    return flags.DEFINE_multi_string(
        "model", [], f"A run folder or bundled model {purpose}. May be repeated."
    )


def backbone_path() -> flags.FlagHolder[str | None]:
    return flags.DEFINE_string(
        "backbone_path", None, "A local copy of the backbone's weights, in place of a download."
    )


def precision() -> flags.FlagHolder[str]:
    return flags.DEFINE_enum("precision", "auto", runtime.PRECISIONS, runtime.PRECISION_HELP)


def data_dir() -> flags.FlagHolder[str]:
    return flags.DEFINE_string("data_dir", "", "The folder of a prepared data set.")


def split(default: str) -> flags.FlagHolder[str]:
    return flags.DEFINE_enum("split", default, ["train", "val", "test"], "Which photos to use.")


def captions() -> flags.FlagHolder[list[str]]:
    """Also defines the flags that `reading` takes."""
    for field in ReadingOptions.fields().values():
        setting_flags.define(field)
    return flags.DEFINE_multi_string(
        "captions",
        [],
        "A file of captions in any usual form, or a folder with a .txt for each photo or a "
        "metadata.jsonl. May be repeated.",
    )


def reading(**known: Any) -> Reading:
    return Reading(ReadingOptions(**setting_flags.given(ReadingOptions.fields())), **known)


def images() -> flags.FlagHolder[list[str]]:
    return flags.DEFINE_multi_string(
        "images", [], "A folder of photos, searched recursively. May be repeated."
    )


def glove() -> flags.FlagHolder[str | None]:
    return flags.DEFINE_string(
        "glove", None, "TPGN's word vectors, as text or zipped. By default, fitted on the captions."
    )


def seed() -> flags.FlagHolder[int]:
    return flags.DEFINE_integer(
        "seed", 0, "Seeds every random choice.", lower_bound=0, upper_bound=2**31 - 1
    )


def json_output(what: str) -> flags.FlagHolder[bool]:
    return flags.DEFINE_bool("json", False, f"Print {what}.")


def host() -> flags.FlagHolder[str]:
    return flags.DEFINE_string(
        "host", "127.0.0.1", "The address to listen on. 0.0.0.0 lets other machines in."
    )


def port(default: int) -> flags.FlagHolder[int]:
    return flags.DEFINE_integer(
        "port", default, "The port; 0 takes any free one.", lower_bound=0, upper_bound=65535
    )


def optional_path(holder: flags.FlagHolder[str | None]) -> Path | None:
    """The value of a flag that may name a file."""
    return Path(holder.value) if holder.value else None
