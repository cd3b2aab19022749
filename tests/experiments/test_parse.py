import os

import pytest

from tpgn_tf.data.tree_index import TreeIndex
from tpgn_tf.grammar.tree_file import read_trees

# Logs each sentence, finds no tree for "gibberish", and dies at the word that CRASH_AT names.
STAND_IN = """
import os, types

class RerankingParser:
    @classmethod
    def from_unified_model_dir(cls, folder):
        return cls()

    def set_parser_options(self, overparsing):
        assert overparsing == 21

    def parse(self, tokens):
        if os.environ.get("CRASH_AT") in tokens:
            os._exit(9)
        with open("parsed.log", "a", encoding="ascii") as log:
            print(*tokens, file=log)
        tree = "(S1 (NP %s))" % " ".join(f"(NN {token})" for token in tokens)
        return [] if "gibberish" in tokens else [types.SimpleNamespace(ptb_parse=tree)]
"""
CAPTIONS = ['Zoë\'s "cat" (wet).', "Gibberish", "A hen", "A hen.", "so " * 101]


@pytest.fixture
def parse(tpgn, tmp_path):
    (tmp_path / "bllipparser.py").write_text(STAND_IN)
    (tmp_path / "model/parser").mkdir(parents=True)
    (tmp_path / "model/parser/terms.txt").touch()
    lines = (f"a.jpg#{number}\t{text}\n" for number, text in enumerate(CAPTIONS))
    (tmp_path / "captions.txt").write_text("".join(lines), "utf-8")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))

    def parse(*more, status=0, **env):
        flags = ["--captions=captions.txt", "--trees=trees.tsv", "--parser_model=model", "--jobs=1"]
        env["PYTHONPATH"] = path
        return tpgn("parse", *flags, *more, status=status, env=env, cwd=tmp_path)

    return parse


def test_a_crash_loses_nothing_and_the_trees_fit_the_captions(parse, tmp_path):
    (trees := tmp_path / "trees.tsv").write_text("(ROOT (RB earlier))")
    assert "exists" in parse(status=2).stderr
    (stopped := tmp_path / "trees.tsv.unfinished").mkdir()  # As the first journals were.
    (stopped / "trees.tsv").write_text(f"{(tmp_path / 'model').resolve()}\ngibberish\t\na h")
    assert "crashed" in parse("--overwrite", status=1, CRASH_AT="hen").stderr
    assert trees.read_text() == "(ROOT (RB earlier))"

    assert "Wrote 3 trees to trees.tsv. Captions without a tree: 2." in parse("--overwrite").stdout
    parsed = (tmp_path / "parsed.log").read_text().splitlines()
    assert parsed == ["zox 's `` cat '' -LRB- wet -RRB-", "a hen"]
    assert not (tmp_path / "trees.tsv.unfinished").exists()
    tokens = ["zoë", "'s", '"', "cat", '"', "(", "wet", ")"]
    assert next(read_trees(trees)).tree.words() == tokens
    tree = TreeIndex(read_trees(trees)).find("a.jpg", ["a", "hen"])
    assert tree == "(ROOT (NP (NN a) (NN hen)))"


def test_a_missing_model_says_how_to_get_one(parse):
    assert "nltk.downloader" in parse("--parser_model=nowhere", status=1).stderr


def test_the_captions_are_never_overwritten(parse):
    assert "overwrite" in parse("--trees=./captions.txt", "--overwrite", status=2).stderr
