"""Parts of speech of English words, under the names of Universal Dependencies.

The tagger is Pattern's, in TextBlob. It goes by the word alone, and takes "sink" and "bear" for
verbs. So a bare verb after a determiner, an adjective or a possessive counts as a noun.
"""

from collections.abc import Sequence

TAGS = ("DET", "ADJ", "NOUN", "VERB", "ADP", "CCONJ", "NUM", "PRON", "ADV", "X")
_BY_PENN_PREFIX = {
    **{"DT": "DET", "JJ": "ADJ", "NN": "NOUN", "VB": "VERB", "MD": "VERB", "IN": "ADP"},
    **{"TO": "ADP", "CC": "CCONJ", "CD": "NUM", "PR": "PRON", "WP": "PRON"},
    **{"RB": "ADV", "RP": "ADV"},
}


def from_penn(penn_tag: str) -> str:
    """One of TAGS, for a tag of the Penn Treebank."""
    return _BY_PENN_PREFIX.get(penn_tag[:2], "X")


def tag(words: Sequence[str]) -> list[str]:
    """One of TAGS for each word."""
    import textblob.en  # It takes a second.

    penn = [penn_tag for _, penn_tag in textblob.en.parser.find_tags(list(words))]
    return [
        "NOUN" if own in ("VB", "VBP") and before in ("DT", "JJ", "PRP$") else from_penn(own)
        for before, own in zip(["", *penn], penn, strict=False)
    ]


def knows(word: str) -> bool:
    """Whether the word is in the tagger's lexicon. It guesses the others from their endings."""
    import textblob.en

    return word in textblob.en.lexicon


def dictionary() -> list[str]:
    """The lower-case words of that lexicon."""
    import textblob.en

    return [word for word in textblob.en.lexicon if word == word.lower()]
