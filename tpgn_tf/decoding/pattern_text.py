"""Reads `pattern` and `like` into ids. Imports no TensorFlow."""

import difflib
import re
from collections.abc import Sequence

from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.grammar import rules
from tpgn_tf.grammar.tree import Tree, parse_tree
from tpgn_tf.grammar.tree_file import normalise
from tpgn_tf.models.config import MAX_DEPTH
from tpgn_tf.models.spec import ModelSpec
from tpgn_tf.text import tagger
from tpgn_tf.text.tokenizer import tokenize
from tpgn_tf.word_vectors.word_classes import WordClasses

_BLANK = "_"
_EMPTY_LEAF = re.compile(r"\(\s*+([^\s()]++)\s*+\)")


def allowed_tags(
    grammar: rules.Grammar | None, roles: WordClasses | None = None
) -> tuple[str, ...]:
    """The tags that a pattern may have: none, for a model that follows no pattern."""
    if grammar:
        return tuple(dict.fromkeys([*tagger.TAGS, *parts_of_speech(grammar)]))
    return tuple(roles.names[:-1]) if roles else ()


def parts_of_speech(grammar: rules.Grammar) -> list[str]:
    return [tag for tag, expansion in grammar.rules if not expansion]


def read_pattern(
    spec: ModelSpec, roles: WordClasses | None, options: DecodingOptions
) -> tuple[list[int], list[int]]:
    """The `tags` or the `derivation` of `Constraints`, if the options give either."""
    if not (options.pattern or options.like):
        return [], []
    name, text = ("pattern", options.pattern) if options.pattern else ("like", options.like)
    if not (tags := allowed_tags(spec.grammar, roles)):
        raise UsageError(
            f"`{name}` needs an R-RNN, or one model with trained roles, such as coco_tpgn_siglip. "
            "An ensemble has none, and a TPGN gets them from training with `interchange=0.3`."
        )
    if text.lstrip().startswith("("):
        if not spec.grammar:
            raise UsageError(f"`{name}` is a tree, which only an R-RNN can follow.")
        tree = _read_tree(name, text)
        options.require_room(spec, name, len(tree.words()))
        return [], derivation(spec, tree, name, keep_words=name == "pattern")

    wanted = text.upper().split() if name == "pattern" else tokenize(text, spec.vocabulary)
    options.require_room(spec, name, len(wanted))
    if name == "like":
        wanted = _tags_of(spec, roles, wanted)
    for tag in wanted:
        if tag not in tags:
            close = difflib.get_close_matches(tag, tags, n=1)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise UsageError(
                f"`pattern` has the unknown tag {tag[:40]}.{hint} This model has: {' '.join(tags)}."
            )
    return [tags.index(tag) + 1 for tag in wanted], []


def _tags_of(spec: ModelSpec, roles: WordClasses | None, words: Sequence[str]) -> list[str]:
    """A word that the model knows has the class that it was trained with."""
    if not roles:
        return tagger.tag(words)
    tags = [roles.names[roles.of_word[word]] for word in spec.vocabulary.encode(words)]
    if not (unknown := [word for word in words if word not in spec.vocabulary]):
        return tags
    if not roles.are_tags:
        raise UsageError(f"`like` has words that the model does not know: {', '.join(unknown)}.")
    guesses = zip(words, tags, tagger.tag(words), strict=True)
    return [guess if word in unknown else tag for word, tag, guess in guesses]


def derivation(spec: ModelSpec, tree: Tree, option: str, keep_words: bool) -> list[int]:
    """An R-RNN's actions for a tree, with 0 for any word; or an error about `option`."""
    grammar, vocabulary, actions = spec.grammar, spec.vocabulary, []
    assert grammar is not None
    for node in tree.preorder():
        expansion = grammar.expansion_id(rule := rules.rule_at(node))
        if expansion == rules.UNKNOWN and node.word:
            raise UsageError(
                f"`{option}` has a leaf under {node.label}. Give that node its children, or "
                f"one of the model's parts of speech: {' '.join(parts_of_speech(grammar))}."
            )
        if expansion == rules.UNKNOWN:
            raise UsageError(
                f"`{option}` needs {rules.rule_text(rule)}, a rule that the model lacks."
            )
        if node.word is None:
            actions.append(len(vocabulary) + expansion)
        elif node.word == _BLANK or not keep_words:
            actions.append(0)
        elif node.word in vocabulary:
            actions += vocabulary.encode([node.word])
        else:
            raise UsageError(f"`{option}` has a word that the model does not know: {node.word}.")
    return actions


def _read_tree(option: str, text: str) -> Tree:
    """Reads Penn brackets in which a leaf may be empty, as in (NP (DT) (NN dog))."""
    try:
        tree = normalise(parse_tree(_EMPTY_LEAF.sub(rf"(\1 {_BLANK})", text)))
    except TpgnError as error:
        raise UsageError(f"`{option}`: {error}") from None
    level: tuple[Tree, ...] = (tree,)
    for _ in range(MAX_DEPTH):
        level = tuple(child for node in level for child in node.children)
    if level:
        raise UsageError(f"`{option}` is a tree of more than {MAX_DEPTH} levels. Flatten it.")
    return tree
