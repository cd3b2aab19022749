"""The PTB tokenizer as pycocoevalcap runs it, but through pipes, with no file beside the jar."""

from collections.abc import Sequence

import regex
from pycocoevalcap.tokenizer import ptbtokenizer

from tpgn_tf.evaluation import java
from tpgn_tf.text.cleaning import clean_caption
from tpgn_tf.text.tokenizer import UNSPACED

_ARGUMENTS = ("edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase")
_PUNCTUATION = frozenset(ptbtokenizer.PUNCTUATIONS)
# The jar drops or splits off many letters and marks that are not Latin, so they pass it as digits.
_FOREIGN = regex.compile(r"(?V1)[[\p{L}\p{Nd}]--[\0-\u036f\p{Latin}]][\p{M}\u200c\u200d]*")
_ESCAPE = regex.compile(r"qzx([0-9a-f]{6})")


def tokenize(captions: Sequence[str]) -> list[str]:
    """Gives each caption's lower-case tokens, without punctuation and joined by spaces."""
    jar = java.jar("tokenizer", ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR)
    with java.JavaProcess("the PTB tokenizer", ["-cp", jar, *_ARGUMENTS]) as process:
        lines = process.ask([*map(_escaped, captions), "end"], len(captions) + 1, last=True)
        if lines.pop() != "end":
            process.fail("gave more lines than it was sent")
    lines = [_ESCAPE.sub(lambda code: chr(int(code[1], 16)), line) for line in lines]
    return [
        " ".join(token for token in line.rstrip().split(" ") if token not in _PUNCTUATION)
        for line in lines
    ]


def _escaped(caption: str) -> str:
    caption = clean_caption(caption)
    if caption.isascii() or not _FOREIGN.search(caption):
        return caption
    caption = regex.sub(
        r"(?V1)[\p{P}--[\0-\u036f\u2000-\u206f]]", " ", UNSPACED.sub(r" \g<0> ", caption.lower())
    )
    return _FOREIGN.sub(lambda found: "".join(f"qzx{ord(c):06x}" for c in found[0]), caption)


def tokenize_groups(groups: Sequence[Sequence[str]]) -> list[list[str]]:
    """Tokenizes several captions a photo."""
    lines = iter(tokenize([caption for group in groups for caption in group]))
    return [[next(lines) for _ in group] for group in groups]
