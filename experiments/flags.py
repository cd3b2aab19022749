"""The commands' flags: absl's own definers, flags made from settings, and flags that are shared.

A setting holds its default, help and range. A command calls for the flags that it wants, and has
only those.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from absl.flags import *  # noqa: F403  So that a command needs one `flags`.
from absl.flags import (
    FLAGS,
    DEFINE_bool,
    DEFINE_enum,
    DEFINE_integer,
    DEFINE_multi_string,
    DEFINE_string,
    FlagHolder,
)

from tpgn_tf import runtime
from tpgn_tf.data.captions.base import Reading, ReadingOptions
from tpgn_tf.decoding.options import FROM_MODEL, DecodingOptions
from tpgn_tf.errors import UsageError
from tpgn_tf.experiments import plugins
from tpgn_tf.saved_models import DEFAULT_MODEL
from tpgn_tf.settings import Settings, define_flag

if TYPE_CHECKING:
    from tpgn_tf.api.pipeline import Pipeline


def given(names: Iterable[str]) -> dict[str, Any]:
    """The values of those flags that the user set."""
    return {name: FLAGS[name].value for name in names if name in FLAGS and FLAGS[name].present}


def refuse(names: Iterable[str], reason: str) -> None:
    """No flag is ignored: one of these that is given is an error, which `reason` goes on with."""
    for name, value in given(names).items():
        if value is not False or FLAGS[name].default:  # --nojson asks for nothing.
            raise UsageError(f"--{name} {reason}")


def settings(*kinds: type[Settings]) -> list[str]:
    """Defines those flags of these settings that the command lacks, and gives all their names."""
    fields = {name: field for kind in kinds for name, field in kind.fields().items()}
    for name, field in fields.items():
        if name not in FLAGS:
            define_flag(field)
    return list(fields)


def decoding(names: Iterable[str] = tuple(DecodingOptions.fields())) -> list[str]:
    """Defines the flags of these decoding options, by default all, and gives their names."""
    names = list(names)
    for name in names:
        field = DecodingOptions.fields()[name]
        if name in FROM_MODEL:
            define_flag(field, "(default: the model's own)", has_default=False)
        else:
            define_flag(field)
    return names


def beam_search() -> list[str]:
    """The same, for plain and diverse beam search alone."""
    DEFINE_enum("decoder", "beam", ["beam", "diverse_beam"], "The search.")
    return ["decoder", *decoding([*FROM_MODEL, "groups", "diversity"])]


def model() -> FlagHolder[str]:
    plugins.define_flag()
    return DEFINE_string("model", DEFAULT_MODEL, "A run folder, or the name of a bundled model.")


def ensemble(export: str = "") -> FlagHolder[list[str]]:
    """`export` is the kind of export that the command also opens, as in "an export"."""
    plugins.define_flag()
    other = f", {export}" if export else ""
    return DEFINE_multi_string(
        "model",
        [DEFAULT_MODEL],
        f"A run folder{other}, or the name of a bundled model. Repeat it for an ensemble.",
    )


def captioner(names: FlagHolder[list[str]], weights: FlagHolder[str | None]) -> "Pipeline":
    """Opens the models that these flags name, which must caption photos.

    The command also has the flags of `precision` and `words`.
    """
    runtime.start_tensorflow()
    from tpgn_tf.api.pipeline import open_captioner

    return open_captioner(names.value, weights.value, FLAGS.precision, FLAGS.words)


def words() -> FlagHolder[str | None]:
    return DEFINE_string(
        "words", None, "A file of your own nouns, one on each line, to use beside the bundled ones."
    )


def models(purpose: str) -> FlagHolder[list[str]]:
    plugins.define_flag()
    return DEFINE_multi_string(
        "model", [], f"A run folder or bundled model {purpose}. May be repeated."
    )


def backbone_path() -> FlagHolder[str | None]:
    return DEFINE_string(
        "backbone_path", None, "A local copy of the backbone's weights, in place of a download."
    )


def precision() -> FlagHolder[str]:
    return DEFINE_enum("precision", "auto", runtime.PRECISIONS, runtime.PRECISION_HELP)


def data_dir() -> FlagHolder[str]:
    return DEFINE_string("data_dir", "", "The folder of a prepared data set.")


def split(default: str) -> FlagHolder[str]:
    return DEFINE_enum("split", default, ["train", "val", "test"], "Which photos to use.")


def captions() -> FlagHolder[list[str]]:
    """Also defines the flags that `reading` takes."""
    settings(ReadingOptions)
    return DEFINE_multi_string(
        "captions",
        [],
        "A file of captions in any usual form, or a folder with a .txt for each photo or a "
        "metadata.jsonl. May be repeated.",
    )


def reading(**known: Any) -> Reading:
    return Reading(ReadingOptions(**given(ReadingOptions.fields())), **known)


def images() -> FlagHolder[list[str]]:
    return DEFINE_multi_string(
        "images", [], "A folder of photos, searched recursively. May be repeated."
    )


def glove() -> FlagHolder[str | None]:
    return DEFINE_string(
        "glove", None, "TPGN's word vectors, as text or zipped. By default, fitted on the captions."
    )


def seed() -> FlagHolder[int]:
    return DEFINE_integer(
        "seed", 0, "Seeds every random choice.", lower_bound=0, upper_bound=2**31 - 1
    )


def json_output(what: str) -> FlagHolder[bool]:
    return DEFINE_bool("json", False, f"Print {what}.")


def overwrite(what: str) -> FlagHolder[bool]:
    return DEFINE_bool("overwrite", False, f"Replace {what}.")


def host() -> FlagHolder[str]:
    return DEFINE_string(
        "host", "127.0.0.1", "The address to listen on. 0.0.0.0 lets other machines in."
    )


def port(default: int) -> FlagHolder[int]:
    return DEFINE_integer(
        "port", default, "The port; 0 takes any free one.", lower_bound=0, upper_bound=65535
    )


def optional_path(holder: FlagHolder[str | None]) -> Path | None:
    """The value of a flag that may name a file."""
    return Path(holder.value) if holder.value else None
