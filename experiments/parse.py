"""Makes a constituency tree for each English caption, for `tpgn prepare --trees`.

    pip install '.[parse]' && python -m nltk.downloader bllip_wsj_no_aux
    tpgn parse --captions=captions.csv --trees=trees.tsv

Stopped and run again, it keeps the trees that it has.
"""

import os
from pathlib import Path

from tpgn_tf.data import tree_making
from tpgn_tf.data.captions.reader import read_captions
from tpgn_tf.experiments import command, flags
from tpgn_tf.grammar import parser
from tpgn_tf.io import files

_CAPTIONS = flags.captions()
_TREES = flags.DEFINE_string("trees", "", "The file to write.")
_OVERWRITE = flags.overwrite("the file of --trees, and the work of a run with another model")
_PARSER_MODEL = flags.DEFINE_string(
    "parser_model",
    None,
    "A BLLIP model's folder. (default: one that NLTK or bllipparser has downloaded)",
)
_OVERPARSING = flags.DEFINE_integer(
    "overparsing", parser.OVERPARSING, "How long to search. 5 takes a fifth of the time.", 1, 1000
)
_JOBS = flags.DEFINE_integer(
    "jobs",
    min(4, os.cpu_count() or 1),
    "How many parsers to run. Each holds the model in memory.",
    lower_bound=1,
    upper_bound=256,
)


def main(_: list[str]) -> None:
    command.need(_CAPTIONS, _TREES)
    sources, path = list(map(Path, _CAPTIONS.value)), Path(_TREES.value)
    files.require_writable(path, "trees", _OVERWRITE.value, sources)
    model = parser.find_model(flags.optional_path(_PARSER_MODEL))
    photos = read_captions(sources, flags.reading())
    trees, without = tree_making.write_trees(
        photos, model, path, _JOBS.value, _OVERPARSING.value, _OVERWRITE.value
    )
    print(f"Wrote {trees:,} trees to {path}. Captions without a tree: {without:,}.")


if __name__ == "__main__":
    command.run(main)
