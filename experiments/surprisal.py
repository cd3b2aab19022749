"""Shows how much each rule and each word of a parsed caption surprises an R-RNN, in bits.

    tpgn surprisal --tree='(NP (DT a) (NN dog))' PHOTO
    tpgn surprisal --trees=FILE PHOTO

A costly rule points to an error of grammar, and a costly word to one of meaning. A model that was
trained with --nouse_image takes no photo.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np

import tpgn_tf
from tpgn_tf import TpgnError, runtime
from tpgn_tf.experiments import command, flags
from tpgn_tf.grammar.tree import parse_tree
from tpgn_tf.grammar.tree_file import normalise, read_trees

_MODEL = flags.model()
_BACKBONE_PATH = flags.backbone_path()
_TREE = flags.DEFINE_multi_string("tree", [], "A tree in Penn brackets. May be repeated.")
_TREES = flags.DEFINE_string("trees", None, "A file of trees, such as `tpgn parse` writes.")
_JSON = flags.json_output("one object a tree")
flags.set_default(_MODEL, "flickr8k_rrnn")


def main(photos: list[str]) -> None:
    trees = [normalise(parse_tree(text)) for text in _TREE.value]
    if _TREES.value:
        trees += [keyed.tree for keyed in read_trees(Path(_TREES.value))]
    if not trees or len(photos) > 1:
        raise flags.Error("Give --tree or --trees, and one photo")

    runtime.start_tensorflow()
    from tpgn_tf.models import storage
    from tpgn_tf.models.rrnn import tree_surprisal
    from tpgn_tf.models.rrnn.model import RRNN

    model = storage.load(_MODEL.value)
    if not isinstance(model, RRNN):
        raise TpgnError(
            f"{_MODEL.value}: not an R-RNN. Give one as --model, such as flickr8k_rrnn."
        )
    features = np.zeros((1, model.spec.feature_width), np.float32)
    if model.spec.config.use_image:
        if not photos:
            raise flags.Error(f"{_MODEL.value} judges a caption against its photo. Name the photo")
        features = tpgn_tf.load(_MODEL.value, backbone_path=_BACKBONE_PATH.value).features(photos)
    elif photos or _BACKBONE_PATH.value:
        raise flags.Error(f"{_MODEL.value} sees no photo. Give it neither one nor --backbone_path")

    scored = tree_surprisal.choices(model, trees, features, [0] * len(trees))
    for tree, choices in zip(trees, scored, strict=True):
        report = {
            "tree": str(tree),
            "rule_bits": sum(choice.bits for choice in choices if choice.kind == "rule"),
            "word_bits": sum(choice.bits for choice in choices if choice.kind == "word"),
            "choices": [choice._asdict() for choice in choices],
        }
        print(json.dumps(report) if _JSON.value else _as_table(report))


def _as_table(report: dict[str, Any]) -> str:
    lines = [report["tree"], "   rule   word"]
    for choice in report["choices"]:
        bits = f"{choice['bits']:7.1f}"
        columns = f"{bits}{'':7}  " if choice["kind"] == "rule" else f"{'':7}{bits}    "
        lines.append(columns + choice["text"] + ("" if choice["known"] else "  (unknown)"))
    return "\n".join([*lines, f"{report['rule_bits']:7.1f}{report['word_bits']:7.1f}  in all", ""])


if __name__ == "__main__":
    command.run(main, takes_arguments=True)
