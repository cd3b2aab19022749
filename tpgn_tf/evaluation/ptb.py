"""The PTB tokenizer as pycocoevalcap runs it, but through pipes, with no file beside the jar."""

from collections.abc import Sequence

from pycocoevalcap.tokenizer import ptbtokenizer

from tpgn_tf.data.captions.reader import clean_caption
from tpgn_tf.evaluation import java

_PUNCTUATION = frozenset(ptbtokenizer.PUNCTUATIONS)


def tokenize(captions: Sequence[str]) -> list[str]:
    """Gives each caption's lower-case tokens, without punctuation and joined by spaces."""
    jar = java.jar("tokenizer", ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR)
    arguments = [
        "-cp",
        jar,
        "edu.stanford.nlp.process.PTBTokenizer",
        "-preserveLines",
        "-lowerCase",
    ]
    with java.JavaProcess("the PTB tokenizer", arguments) as process:
        lines = process.ask([*map(clean_caption, captions), "end"], len(captions) + 1, last=True)
        if lines.pop() != "end":
            process.fail("gave more lines than it was sent")
    return [
        " ".join(token for token in line.rstrip().split(" ") if token not in _PUNCTUATION)
        for line in lines
    ]


def tokenize_groups(groups: Sequence[Sequence[str]]) -> list[list[str]]:
    """Tokenizes several captions a photo."""
    lines = iter(tokenize([caption for group in groups for caption in group]))
    return [[next(lines) for _ in group] for group in groups]
